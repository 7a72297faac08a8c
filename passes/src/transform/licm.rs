//! Loop-invariant code motion.

use tegula_ir::{Effects, Module, Op, OpKind, Overflow};

use super::{innermost_first, trip_count};

/// Moves pure ops whose operands a loop does not change to just before it.
///
/// An op that is undefined for some operands, or carries a promise, moves only if the loop is sure to run it.
pub fn licm(module: &mut Module) {
    let m = module;
    for op in innermost_first(m, &[OpKind::For, OpKind::Loop]) {
        let body = m.regions(op)[0];
        let mut is_sure_to_run =
            m.kind(op) == OpKind::Loop || trip_count(m, op).is_some_and(|trips| trips > 0);
        for inner in m.ops(body).collect::<Vec<_>>() {
            let effects = m.kind(inner).effects();
            is_sure_to_run &= !matches!(effects, Effects::Nested | Effects::External);
            let is_invariant = m.operands(inner).iter().all(|&operand| m.def_region(operand) != body);
            if effects.is_none() && is_invariant && (is_sure_to_run || is_always_defined(m, inner)) {
                m.insert_before(op, inner);
            }
        }
    }
}

fn is_always_defined(m: &Module, op: Op) -> bool {
    match m.kind(op) {
        OpKind::DivI | OpKind::RemI => m.constant_int(m.operands(op)[1]).is_some_and(|divisor| divisor > 0),
        OpKind::FToI => m.saturating(op),
        kind => kind.effects() == Effects::Pure && m.overflow(op) == Overflow::None,
    }
}
