//! How many warps compute, and how many thread blocks share a tile block.

use rustc_hash::FxHashMap;
use tegula_ir::{Effects, MemoryOrder, Op, OpKind};

use super::mma::{Engine, Mma};
use super::pipeline::Pipeline;
use super::role::Role;
use super::{Facts, Setback};

/// The most accumulator elements that one block holds without spilling.
const MAX_ACCUMULATOR: u32 = 128 * 256;
/// The most words of all tiles together that it does.
const MAX_PRESSURE: u32 = 256 * 232;

/// Two blocks share a tile block whose tiles are too large for one, or if the hint asks and halves are
/// still large enough to be fast.
pub(super) fn cluster_size(facts: &Facts, mmas: &FxHashMap<Op, Mma>, pressure: u32) -> Result<u32, Setback> {
    let m = facts.m;
    let largest = mmas.values().map(|mma| mma.acc.elements()).max().unwrap_or(0);
    let hinted =
        facts.hint("num_cta_in_cga").is_some_and(|blocks| blocks > 1) && 2 * largest > MAX_ACCUMULATOR;
    let is_crowded = largest > MAX_ACCUMULATOR || (!mmas.is_empty() && pressure > MAX_PRESSURE);
    if !facts.request.tuning.cluster.map_or(hinted || is_crowded, |blocks| blocks > 1) {
        return Ok(1);
    }
    let runs_once = |&op: &Op| {
        matches!(m.kind(op).effects(), Effects::ReadWrite | Effects::External | Effects::Allocate)
            || m.memory_order(op) != MemoryOrder::Weak
    };
    if let Some(op) = facts.ops().find(runs_once) {
        return Err(Setback::Cluster(format!("both blocks would run the `{}`", m.kind(op))));
    }
    match mmas.values().all(|mma| mma.engine == Engine::Warpgroup && mma.rows.len() >= 7) {
        true => Ok(2),
        false => Err(Setback::Cluster("a product has fewer than 128 rows, or cannot use `wgmma`".into())),
    }
}

pub(super) fn compute_warps(
    facts: &Facts,
    role: &Role,
    mmas: &FxHashMap<Op, Mma>,
    pressure: u32,
    pipeline: &Pipeline,
) -> Result<u32, Setback> {
    let m = facts.m;
    if let [(value, first), rest @ ..] = facts.request.pins {
        let most = if pipeline.is_empty() { 32 } else { 16 };
        return match rest.iter().find(|pin| pin.1.warp_count() != first.warp_count()) {
            None if first.warp_count() <= most => Ok(first.warp_count()),
            None => Err(Setback::Pipeline("a pinned layout leaves no threads for it".into())),
            Some((_, other)) => {
                let message =
                    format!("pinned layouts have {} and {} warps", first.warp_count(), other.warp_count());
                Err(Setback::Fatal(match m.def_op(*value) {
                    Some(op) => m.error(op, message),
                    None => m.entry_error(facts.entry, message),
                }))
            }
        };
    }
    let uses = |engine| mmas.iter().any(|(op, mma)| mma.engine == engine && role.slice.runs(*op));
    let fewest = if uses(Engine::Warpgroup) { 4 } else { 1 };
    if let Some(warps) = facts.request.tuning.warps {
        return Ok(warps.next_power_of_two().clamp(fewest, if pipeline.is_empty() { 32 } else { 16 }));
    }
    let fits = |warps: u32, registers: u32| pressure <= 32 * warps * registers;
    if uses(Engine::Warpgroup) {
        let is_alone = facts.expected_residents() == Some(1) && mmas.values().all(|mma| mma.rows.len() >= 7);
        // With few rows a second warpgroup splits the columns, and then both need the whole left factor.
        let is_narrow = mmas.values().all(|mma| mma.rows.len() < 7);
        return Ok(if fits(4, if is_narrow { 200 } else { 144 }) && !is_alone { 4 } else { 8 });
    }
    if !mmas.is_empty() {
        let largest = mmas.values().map(|mma| mma.acc.elements()).max().unwrap_or(0);
        // Multiply-adds hold several steps of both factors beside the accumulator.
        return Ok(if fits(4, if uses(Engine::Scalar) { 72 } else { 144 }) {
            (largest / 256).clamp(1, 4)
        } else {
            8
        });
    }
    let tiles = role.held(facts).chain(facts.accesses.values().map(|access| access.tile));
    let folded = facts
        .ops()
        .filter(|&op| matches!(m.kind(op), OpKind::Reduce | OpKind::Scan))
        .map(|op| m.operands(op)[0]);
    let largest = tiles.chain(folded).map(|tile| m.element_count(tile)).max().unwrap_or(1) as u32;
    let least = (largest / 256).clamp(1, 4);
    let least = if facts.expected_residents().is_some_and(|blocks| blocks <= 2) {
        (largest / if pipeline.is_empty() { 512 } else { 256 }).clamp(least, 16)
    } else {
        least
    };
    let roomy = [(least, 48), (8, 64), (16, 80)]
        .into_iter()
        .find(|&(warps, most)| warps >= least && fits(warps, most) && largest <= 32 * warps * 2 * most);
    // Beside a producer, sixteen warps have 96 registers each. Eight can have more between them.
    let most = match pipeline.is_empty() {
        true => 32,
        false if fits(16, 60) => 16,
        false => 8,
    };
    Ok(roomy.map_or(32, |found| found.0).min(most))
}

/// As many of the `wanted` warps as let `blocks` be resident.
pub(super) fn within_occupancy(
    facts: &Facts,
    mmas: &FxHashMap<Op, Mma>,
    wanted: std::ops::RangeInclusive<u32>,
    blocks: u32,
) -> Result<u32, Setback> {
    let most = 1 << (facts.request.target.multiprocessors.threads / 32 / blocks).ilog2();
    let least = facts.request.pins.first().map_or(*wanted.start(), |pin| pin.1.warp_count());
    if most < least {
        Err(Setback::Occupancy(format!("their tiles need {least} warps")))
    } else if most < 4 && mmas.values().any(|mma| mma.engine == Engine::Warpgroup) {
        Err(Setback::Wgmma)
    } else {
        Ok(most.min(*wanted.end()))
    }
}
