//! The shared memory that ops pass their own data through: conversions, reductions and MMA operands.

use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::{Op, OpKind, Value};
use tegula_passes::analysis::flow::{giver, nested, result_map, tile_bytes};
use tegula_passes::analysis::tokens::acts_as_write;
use tegula_passes::layout::bits::BitMap;
use tegula_passes::layout::lowering::{Conversion, Method};

use super::attempt::Setback;
use super::choice::Choices;
use super::multistage::Multistage;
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
    let moved = partition.layouts.conversions.iter().filter(|moved| !stores.is_taken(moved.op));
    for_exchanges(r, partition, moved, |_| true)
}

/// For the conversions that are `moved`, and the reductions and scans that are `counted`.
fn for_exchanges<'a>(
    r: &Request,
    partition: &Partition,
    moved: impl Iterator<Item = &'a Conversion>,
    counted: impl Fn(Op) -> bool,
) -> u32 {
    let m = r.m;
    let bytes = |tile: Value| tile_bytes(m, tile).min(r.target.shared_bytes as usize) as u32;
    let folds = partition.layouts.working.iter().filter(|(op, _)| counted(**op)).filter(|(op, layout)| {
        let crosses = |map: BitMap| map.dropped() & !layout.register_mask() & !layout.lane_mask() != 0;
        matches!(m.kind(**op), OpKind::Scan | OpKind::Extract) || result_map(m, **op).is_some_and(crosses)
    });
    let folds = folds.map(|(&op, _)| {
        (bytes(m.result(op)) * partition.warps * 2).min(r.target.tuned.most_fold_scratch_bytes)
    });
    moved.map(|moved| bytes(moved.value)).chain(folds).max().unwrap_or(0)
}

/// For the operands of the consumer's MMAs that are `counted`.
fn for_operands(consumer: &Partition, mmas: &PlacedMmas, counted: impl Fn(Op) -> bool) -> ScratchNeeds {
    let mut needs = ScratchNeeds::default();
    for (_, mma) in mmas.iter().filter(|&(&op, _)| counted(op) && consumer.placement.runs(op)) {
        needs.least_operands = needs.least_operands.max(mma.scratch_bytes(mma.least_k_bits()));
        needs.whole_operands = needs.whole_operands.max(mma.scratch_bytes(mma.k_bits()));
    }
    needs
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
    let buffered = double_buffered(overlaps);
    ScratchNeeds {
        conversions: for_conversions(r, consumer, stores),
        producer: producer.map_or(0, |producer| for_conversions(r, producer, stores)),
        double_buffer: for_operands(consumer, mmas, |op| buffered.contains(&op)).whole_operands,
        ..for_operands(consumer, mmas, |op| !buffered.contains(&op))
    }
}

/// What the ops in multistage mainloops need. It is often nothing, and the stages may then take all.
pub fn in_mainloops(
    r: &Request,
    consumer: &Partition,
    mmas: &PlacedMmas,
    multistage: &Multistage,
) -> ScratchNeeds {
    let m = r.m;
    let inside: FxHashSet<Op> = multistage.mainloops.keys().flat_map(|&op| nested(m, op)).collect();
    let end = inside.iter().map(|&op| r.position(op)).max().unwrap_or(0);
    // A conversion is listed where it is first needed, so a loop that comes later may need it again.
    let may_be_inside = |moved: &&Conversion| {
        let is_hoisted =
            consumer.layouts.hoisted.get(&moved.value).is_some_and(|all| all.contains(&moved.to));
        let is_at_definition = is_hoisted || m.def_op(moved.value) == Some(moved.op);
        let is_defined_inside = giver(m, moved.value).is_some_and(|op| inside.contains(&op));
        moved.method == Method::SharedMemory
            && if is_at_definition { is_defined_inside } else { r.position(moved.op) <= end }
    };
    let moved = consumer.layouts.conversions.iter().filter(may_be_inside);
    // One thread makes such an access, and tells the others.
    let shares =
        |op: &Op| r.accesses.contains_key(op) && m.kind(*op).effects().reads() && acts_as_write(m, *op);
    let conversions = for_exchanges(r, consumer, moved, |op| inside.contains(&op));
    ScratchNeeds {
        conversions: conversions.max(inside.iter().any(shares).into()),
        ..for_operands(consumer, mmas, |op| inside.contains(&op))
    }
}

/// For each MMA, the bits of K of the deepest slices whose operands fit the `bytes` of scratch that it has.
pub fn k_slices(
    r: &Request,
    consumer: &Partition,
    mmas: &PlacedMmas,
    overlaps: &Choices<Overlap>,
    bytes: impl Fn(Op) -> u32,
) -> Result<FxHashMap<Op, usize>, Setback> {
    let buffered = double_buffered(overlaps);
    let deepest = |(&op, mma): (&Op, &PlacedMma)| {
        let fits = |&k_bits: &usize| buffered.contains(&op) || mma.scratch_bytes(k_bits) <= bytes(op);
        let error =
            || Setback::Fatal(r.m.error(op, "its operands do not fit in shared memory; use smaller tiles"));
        Ok((op, (mma.least_k_bits()..=mma.k_bits()).rev().find(fits).ok_or_else(error)?))
    };
    mmas.iter().filter(|(op, _)| consumer.placement.runs(**op)).map(deepest).collect()
}
