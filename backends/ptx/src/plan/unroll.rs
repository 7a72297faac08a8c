//! Loops that load small tiles straight from global memory are unrolled, so that several loads are in flight.

use rustc_hash::FxHashSet;
use tegula_ir::{Op, OpKind, Region, Role, Value};
use tegula_passes::analysis::flow::{is_loop, is_mma, nested};
use tegula_passes::transform::trip_count;

use super::choice::{Choices, Reason, require};
use super::partition::Partition;
use super::request::Request;

/// With these, the distance that the copies cover fits the counter.
const MAX_COPIES: u32 = 16;
const MAX_STEP: i64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Unrolling {
    pub copies: u32,
    /// The loads that need no carried value, with the arithmetic for their addresses. All copies run them first.
    pub ahead: Vec<Op>,
}

fn ahead(r: &Request, consumer: &Partition, op: Op) -> Vec<Op> {
    let (m, body) = (r.m, r.m.regions(op)[0]);
    let mut known = FxHashSet::from_iter([m.args(body)[0]]);
    let mut ahead = Vec::new();
    for inner in m.ops(body).filter(|&inner| consumer.placement.runs(inner)) {
        let is_known =
            |value: &Value| m.is_token(*value) || m.def_region(*value) != body || known.contains(value);
        let is_load = r.tokens.may_run_early(m, inner);
        let is_index =
            |&result: &Value| !consumer.placement.in_registers(result) || m.element_count(result) == 1;
        if m.operands(inner).iter().all(is_known)
            && (is_load || m.kind(inner).effects().is_none() && m.results(inner).iter().all(is_index))
        {
            ahead.push(inner);
            known.extend(m.results(inner).iter().filter(|_| !is_load));
        }
    }
    ahead
}

/// The trips that are left over run one at a time, so there are more copies than `usual` only if none are.
fn copies(trips: Option<u64>, most: u32, usual: u32) -> Result<u32, Reason> {
    require(trips.is_none_or(|trips| trips >= usual.into()), "it has too few trips")?;
    let divisor =
        (usual..=most).rev().find(|&copies| trips.is_some_and(|trips| trips.is_multiple_of(copies.into())));
    Ok(divisor.unwrap_or(1 << most.min(usual).ilog2()))
}

fn unrolling(
    r: &Request,
    consumer: &Partition,
    op: Op,
    registers: u32,
    loaded: u32,
) -> Result<Unrolling, Reason> {
    let (m, tuned) = (r.m, r.target.tuned);
    let is_plain = |inner: Op| {
        !is_loop(m, inner)
            && !is_mma(m, inner)
            && !matches!(m.kind(inner), OpKind::If | OpKind::Assert | OpKind::GdcWait)
    };
    let step = m.constant_int(m.operand(op, Role::Step));
    require(step.is_some_and(|step| (1..MAX_STEP).contains(&step)), "its step is no small constant")?;
    require(nested(m, op).nth(tuned.most_unrolled_ops).is_none(), "its body is long")?;
    require(nested(m, op).all(is_plain), "its body has control flow, an MMA or an `assert`")?;
    let copies = match r.overrides.unroll {
        Some(copies) => copies.min(MAX_COPIES),
        None => {
            require(r.opt_level >= 2, "that needs -O2")?;
            // Blocks of one warp are too small to fill a multiprocessor, and so have registers to spare.
            let budget = tuned.unrolled_registers << u32::from(consumer.warps == 1);
            let fitting = 1 + budget.saturating_sub(registers) / loaded;
            require(fitting > 1, "the loads would take too many registers")?;
            copies(trip_count(m, op), fitting.min(MAX_COPIES), tuned.unrolled_copies)?
        }
    };
    require(copies > 1, "overridden")?;
    Ok(Unrolling { copies, ahead: ahead(r, consumer, op) })
}

/// The registers that a thread needs for those loads of `region` that could all be in flight together.
pub fn loaded_words(r: &Request, consumer: &Partition, region: Region) -> u32 {
    // However narrow a vector is, it arrives in a register of its own.
    let words = |load: Op| {
        let (layout, access) = (consumer.layouts.working.get(&load)?, &r.accesses[&load]);
        let vector = access.vector_in(layout).len();
        Some((layout.per_thread() >> vector) as u32 * (access.width << vector).div_ceil(32))
    };
    r.m.ops(region).filter(|&op| r.tokens.may_run_early(r.m, op)).filter_map(words).sum()
}

/// For a kernel without a pipeline, in whose threads tiles take `registers`.
pub fn choose(r: &Request, consumer: &Partition, registers: u32) -> Choices<Unrolling> {
    let decide = |op: Op| {
        let loaded = loaded_words(r, consumer, r.m.regions(op)[0]);
        (loaded > 0).then(|| (op, unrolling(r, consumer, op, registers, loaded)))
    };
    r.all(OpKind::For).filter_map(decide).collect()
}
