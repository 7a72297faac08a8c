//! The shared memory that ops pass their own data through: conversions, reductions and MMA operands.

use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::{Op, OpKind, Value};
use tegula_passes::analysis::flow::{result_map, tile_bytes};
use tegula_passes::layout::bits::BitMap;

use super::attempt::Setback;
use super::choice::Choices;
use super::operands::{PlacedMma, PlacedMmas};
use super::overlap::Overlap;
use super::partition::Partition;
use super::request::Request;
use super::tma_stores::TmaStore;

/// In bytes.
#[derive(Clone, Copy, Default)]
pub struct ScratchNeeds {
    /// With which no conversion or reduction of the consumers takes several rounds.
    pub conversions: u32,
    /// The same for the producer.
    pub producer: u32,
    /// For MMA operands, a slice of K at a time.
    pub least_operands: u32,
    /// For all of K at once.
    pub whole_operands: u32,
    /// Each half of the buffer for the operands of MMAs that run on into the next iteration.
    pub double_buffer: u32,
}

fn for_conversions(r: &Request, partition: &Partition, stores: &Choices<TmaStore>) -> u32 {
    let m = r.m;
    let bytes = |tile: Value| tile_bytes(m, tile).min(r.target.shared_bytes as usize) as u32;
    let moved = partition.layouts.conversions.iter().filter(|moved| !stores.is_taken(moved.op));
    let folds = partition.layouts.working.iter().filter(|(op, layout)| {
        let crosses = |map: BitMap| map.dropped() & !layout.register_mask() & !layout.lane_mask() != 0;
        matches!(m.kind(**op), OpKind::Scan | OpKind::Extract) || result_map(m, **op).is_some_and(crosses)
    });
    let folds = folds.map(|(&op, _)| {
        (bytes(m.result(op)) * partition.warps * 2).min(r.target.tuned.most_fold_scratch_bytes)
    });
    moved.map(|moved| bytes(moved.value)).chain(folds).max().unwrap_or(0)
}

/// An MMA that runs on cannot leave its operands in the scratch, which any later op may want.
fn double_buffered(overlaps: &Choices<Overlap>) -> FxHashSet<Op> {
    overlaps.taken().flat_map(|(_, overlap)| &overlap.running_on).copied().collect()
}

pub fn needs(
    r: &Request,
    (consumer, producer): (&Partition, Option<&Partition>),
    mmas: &PlacedMmas,
    overlaps: &Choices<Overlap>,
    stores: &Choices<TmaStore>,
) -> ScratchNeeds {
    let mut needs = ScratchNeeds {
        conversions: for_conversions(r, consumer, stores),
        producer: producer.map_or(0, |producer| for_conversions(r, producer, stores)),
        ..ScratchNeeds::default()
    };
    let buffered = double_buffered(overlaps);
    for (op, mma) in mmas.iter().filter(|(op, _)| consumer.placement.runs(**op)) {
        let whole = mma.scratch_bytes(mma.k_bits());
        if buffered.contains(op) {
            needs.double_buffer = needs.double_buffer.max(whole);
        } else {
            needs.least_operands = needs.least_operands.max(mma.scratch_bytes(mma.least_k_bits()));
            needs.whole_operands = needs.whole_operands.max(whole);
        }
    }
    needs
}

/// For each MMA, the bits of K of the deepest slices whose operands fit `bytes` of scratch.
pub fn k_slices(
    r: &Request,
    consumer: &Partition,
    mmas: &PlacedMmas,
    overlaps: &Choices<Overlap>,
    bytes: u32,
) -> Result<FxHashMap<Op, usize>, Setback> {
    let buffered = double_buffered(overlaps);
    let deepest = |(&op, mma): (&Op, &PlacedMma)| {
        let fits = |&k_bits: &usize| buffered.contains(&op) || mma.scratch_bytes(k_bits) <= bytes;
        let error =
            || Setback::Fatal(r.m.error(op, "its operands do not fit in shared memory; use smaller tiles"));
        Ok((op, (mma.least_k_bits()..=mma.k_bits()).rev().find(fits).ok_or_else(error)?))
    };
    mmas.iter().filter(|(op, _)| consumer.placement.runs(**op)).map(deepest).collect()
}
