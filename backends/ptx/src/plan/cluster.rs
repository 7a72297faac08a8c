//! Whether two thread blocks share a tile block. They split the rows of its MMAs.

use tegula_ir::{Effects, MemoryOrder, Op, OpKind};
use tegula_passes::analysis::flow::{index_bits, result_map};
use tegula_passes::layout::Layout;

use super::attempt::Setback;
use super::choice::{Choice, Reason, require};
use super::engines::{A, B, Mmas};
use super::partition::Partition;
use super::request::Request;
use super::staging::Staging;
use super::tiled_mma::TiledMmas;

/// Two blocks, if the tiles are too large for one, or if the hint asks.
pub fn choose(
    r: &Request,
    allowed: &Choice,
    mmas: &Mmas,
    staging: &Staging,
    pressure: u32,
) -> Result<u32, Reason> {
    let (m, tuned) = (r.m, r.target.tuned);
    r.cut.cluster.as_ref().map(Choice::required).transpose()?;
    allowed.required()?;
    let largest = mmas.values().map(|mma| mma.accumulator_elements()).max().unwrap_or(0);
    let is_hinted = r.hint("num_cta_in_cga").is_some_and(|blocks| blocks > 1);
    let would_spill = largest > tuned.most_accumulator_elements
        || (!mmas.is_empty() && pressure > tuned.most_block_registers);
    match r.overrides.cluster {
        Some(blocks) => require(blocks > 1, "overridden")?,
        None => require(is_hinted || would_spill, "one block holds the tiles")?,
    }
    require(staging.is_all_tma(), "that needs every staged load to go by TMA")?;
    require(staging.handovers.is_empty(), "the producer would have to wait for both blocks")?;
    let runs_once = |&op: &Op| {
        matches!(m.kind(op).effects(), Effects::ReadWrite | Effects::External | Effects::Allocate)
            || m.memory_order(op) != MemoryOrder::Weak
    };
    if let Some(op) = r.ops().find(runs_once) {
        return Err(format!("both blocks would run the `{}`", m.kind(op)).into());
    }
    require(
        mmas.values().all(|mma| mma.is_wgmma() && mma.has_rows_for_two()),
        "an MMA has under 128 rows, or no `wgmma`",
    )?;
    Ok(2)
}

/// Each block keeps its half of a split tile: no element may have to cross over.
pub fn check(r: &Request, consumer: &Partition, mmas: &TiledMmas) -> Result<(), Setback> {
    let (m, layouts) = (r.m, &consumer.layouts);
    let crosses = |from: &Layout, to: &Layout| from.block() != 0 && from.block() != to.block();
    let moved =
        layouts.conversions.iter().filter(|moved| crosses(&moved.from, &moved.to)).map(|moved| moved.op);
    let folded = layouts.working.iter().filter(|&(&op, layout)| {
        result_map(m, op).is_some_and(|map| {
            let axis = if m.kind(op) == OpKind::Scan {
                index_bits(m, m.result(op)).dim(m.dim(op))
            } else {
                map.dropped()
            };
            axis & layout.block() != 0
        })
    });
    let multiplied = mmas.iter().filter(|(_, mma)| {
        let own = |operand: usize| layouts.tiles.get(&mma.operands[operand].value);
        [A, B]
            .into_iter()
            .any(|operand| own(operand).is_some_and(|own| crosses(own, &mma.fragments[operand])))
    });
    match moved.chain(folded.map(|found| *found.0)).chain(multiplied.map(|found| *found.0)).min() {
        Some(op) => {
            Err(Setback::Cluster(format!("a `{}` needs elements from both blocks", m.kind(op)).into()))
        }
        None => Ok(()),
    }
}
