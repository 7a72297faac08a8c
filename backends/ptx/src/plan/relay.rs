//! Two teams of compute warps in one block, which take its tile blocks in turn.
//!
//! One multiplies while the other stores. Two resident blocks would overlap as much, but with half the ring each and
//! twice as many tile blocks contending for the cache, which is slower on large matrices.

use rustc_hash::FxHashMap;
use tegula_ir::{Op, OpKind};

use super::Facts;
use super::copies::Copy;
use super::mma::Mma;
use super::overlap::Overlap;
use super::pipeline::Pipeline;
use super::role::Role;
use tegula_passes::analysis::flow::{ancestor_in, nested};

/// Accumulator elements times bytes along K, in one iteration. With less, one warpgroup cannot issue fast enough.
const MIN_WORK: u64 = 128 * 128 * 64;

/// If a relay suits a persistent kernel: the op of its body after which a team hands the rings over.
pub(super) fn choose(
    facts: &Facts,
    compute: &Role,
    mmas: &FxHashMap<Op, Mma>,
    pipeline: &Pipeline,
    overlaps: &FxHashMap<Op, Overlap>,
) -> Option<Op> {
    let (m, body) = (facts.m, facts.entry.body);
    let work = |mma: &Mma| u64::from(mma.acc.elements() * mma.element_bytes()) << mma.factors[0].depth.len();
    let is_heavy = |&op: &Op| {
        m.ops(m.regions(op)[0]).filter_map(|inner| mmas.get(&inner)).map(work).sum::<u64>() >= MIN_WORK
    };
    let last_load = facts.ops().filter(|op| pipeline.loads.contains_key(op)).last()?;
    let handover = ancestor_in(m, last_load, body)?;
    // Stores that come before the handover would overlap with nothing. Where loads go through registers, the
    // producer needs those that a second team would take.
    let is_fed = pipeline.rings.iter().all(|ring| ring.copy != Copy::Registers);
    let is_wanted = facts.request.tuning.teams.map_or_else(
        || {
            is_fed
                && overlaps.keys().all(is_heavy)
                && !nested(m, handover).any(|op| m.kind(op).effects().writes())
        },
        |teams| teams > 1,
    );
    let is_legal = compute.warps == 4
        && facts.request.tuning.resident.is_none()
        && facts.hint("occupancy").and(facts.expected_residents()).is_none_or(|blocks| blocks == 1)
        && facts.may_rebalance_registers()
        && !overlaps.is_empty()
        && overlaps.values().all(|overlap| *overlap == Overlap::Accumulate)
        && facts.all(OpKind::Return).all(|op| m.parent(op) == body);
    (is_wanted && is_legal).then_some(handover)
}
