//! Loops that load small tiles straight from global memory are unrolled, so that several loads are in flight.

use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::{Op, OpKind, Role as Operand, Value};

use super::Facts;
use super::role::Role;
use tegula_passes::analysis::flow::{is_loop, nested};
use tegula_passes::transform::trip_count;

const COPIES: u32 = 4;
/// Registers that tiles and early loads may take together before fewer resident blocks cost more than is gained.
const MAX_REGISTERS: u32 = 60;
const MAX_BODY_OPS: usize = 64;

#[derive(Clone, Debug)]
pub struct Unrolling {
    pub copies: u32,
    /// The loads that need no carried value, with the arithmetic for their addresses. All copies run them first.
    pub ahead: Vec<Op>,
}

fn ahead(facts: &Facts, compute: &Role, op: Op) -> Vec<Op> {
    let (m, body) = (facts.m, facts.m.regions(op)[0]);
    let mut known = FxHashSet::from_iter([m.args(body)[0]]);
    let mut ahead = Vec::new();
    for inner in m.ops(body).filter(|&inner| compute.slice.runs(inner)) {
        let is_known =
            |value: &Value| m.is_token(*value) || m.def_region(*value) != body || known.contains(value);
        let is_load = facts.tokens.may_run_early(m, inner);
        let is_index = |&result: &Value| !compute.is_held(result) || m.element_count(result) == 1;
        if m.operands(inner).iter().all(is_known)
            && (is_load || m.kind(inner).effects().is_none() && m.results(inner).iter().all(is_index))
        {
            ahead.push(inner);
            known.extend(m.results(inner).iter().filter(|_| !is_load));
        }
    }
    ahead
}

/// How to unroll each such loop of a kernel without a pipeline.
pub(super) fn choose(facts: &Facts, compute: &Role, pressure: u32) -> FxHashMap<Op, Unrolling> {
    let m = facts.m;
    let copies = |op: Op| {
        let is_plain = |inner: Op| {
            !is_loop(m, inner)
                && !matches!(
                    m.kind(inner),
                    OpKind::If | OpKind::MmaF | OpKind::MmaI | OpKind::Assert | OpKind::GdcWait
                )
        };
        let loads = nested(m, op).filter(|&inner| facts.tokens.may_run_early(m, inner));
        let loads = loads.filter_map(|load| {
            Some((compute.working.get(&load)?.per_thread() as u32 * facts.accesses[&load].width).div_ceil(32))
        });
        let loaded: u32 = loads.sum();
        let has_room = pressure / (32 * compute.warps) + (COPIES - 1) * loaded <= MAX_REGISTERS;
        let is_simple =
            m.constant_int(m.operand(op, Operand::Step)).is_some_and(|step| (1..1 << 20).contains(&step))
                && nested(m, op).nth(MAX_BODY_OPS).is_none()
                && nested(m, op).all(is_plain);
        let is_long = trip_count(m, op).is_none_or(|trips| trips >= COPIES.into());
        let copies = facts
            .request
            .tuning
            .unroll
            .unwrap_or(if has_room && is_long && facts.request.opt_level >= 2 { COPIES } else { 1 });
        (is_simple && loaded > 0 && copies > 1)
            .then(|| (op, Unrolling { copies: copies.min(16), ahead: ahead(facts, compute, op) }))
    };
    facts.all(OpKind::For).filter(|&op| compute.slice.runs(op)).filter_map(copies).collect()
}

/// Left alone, the assembler moves early loads back down to save registers. Asking for no more blocks than half
/// fill a multiprocessor leaves each thread 64.
pub(super) fn resident_blocks(warps: u32) -> u32 {
    (32 / warps).min(16)
}
