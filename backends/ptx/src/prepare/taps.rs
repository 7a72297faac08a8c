//! Unrolls loops over the taps of a stencil. Only in one body can the taps share the elements that they have in common.

use rustc_hash::FxHashSet;
use tegula_ir::{Module, Op, OpKind, Region};
use tegula_passes::analysis::axis::Axes;
use tegula_passes::analysis::flow::{all_bits, nested};
use tegula_passes::layout::bits::ones;
use tegula_passes::transform::{trip_count, unroll_where};

use crate::target::Tuned;

pub(super) fn unroll(m: &mut Module, body: Region, tuned: &Tuned) {
    let is_short = |&op: &Op| {
        m.kind(op) == OpKind::For
            && trip_count(m, op).is_some_and(|trips| trips <= tuned.most_unrolled_taps)
            && nested(m, op).any(|inner| m.kind(inner) == OpKind::LoadPtr)
    };
    let mut loops: Vec<Op> = m.walk(body).filter(is_short).collect();
    if !loops.is_empty() {
        let axes = Axes::of(m, body);
        loops.retain(|&op| slides_an_index(m, &axes, op));
        unroll_where(m, body, tuned.most_stencil_ops, |op, _| loops.contains(&op));
    }
}

/// Whether the loop adds its counter, not scaled up, to indices that count up by one.
fn slides_an_index(m: &Module, axes: &Axes, op: Op) -> bool {
    use OpKind::*;
    let mut small = FxHashSet::from_iter([m.args(m.regions(op)[0])[0]]);
    m.constant_int(m.operands(op)[2]) == Some(1)
        && nested(m, op).any(|inner| {
            let keeps_small =
                matches!(m.kind(inner), AddI | SubI | DivI | RemI | Select | ExtI | Reshape | Broadcast);
            if !keeps_small || !m.operands(inner).iter().any(|operand| small.contains(operand)) {
                return false;
            }
            let result = m.result(inner);
            small.insert(result);
            ones(all_bits(m, result)).any(|bit| axes[result].step(bit) == Some(1))
        })
}
