//! Loops that load small tiles straight from global memory are unrolled, so that several loads are in flight.

use rustc_hash::FxHashSet;
use tegula_ir::{Op, OpKind, Role, Value};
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
    let copies = r.overrides.unroll.map_or(tuned.unrolled_copies, |copies| copies.min(MAX_COPIES));
    if r.overrides.unroll.is_none() {
        require(r.opt_level >= 2, "that needs -O2")?;
        require(trip_count(m, op).is_none_or(|trips| trips >= copies.into()), "it has too few trips")?;
        require(
            registers + (copies - 1) * loaded <= tuned.unrolled_registers,
            "the loads would take too many registers",
        )?;
    }
    require(copies > 1, "overridden")?;
    Ok(Unrolling { copies, ahead: ahead(r, consumer, op) })
}

/// For a kernel without a pipeline, in whose threads tiles take `registers`.
pub fn choose(r: &Request, consumer: &Partition, registers: u32) -> Choices<Unrolling> {
    let m = r.m;
    let decide = |op: Op| {
        let loads = m.ops(m.regions(op)[0]).filter(|&inner| r.tokens.may_run_early(m, inner));
        let words = |load: Op| {
            Some(
                (consumer.layouts.working.get(&load)?.per_thread() as u32 * r.accesses[&load].width)
                    .div_ceil(32),
            )
        };
        let loaded: u32 = loads.filter_map(words).sum();
        (loaded > 0).then(|| (op, unrolling(r, consumer, op, registers, loaded)))
    };
    r.all(OpKind::For).filter_map(decide).collect()
}
