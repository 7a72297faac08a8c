//! The first or last position at which a test holds, among a thread's registers.
//!
//! A program says that as a minimum or maximum of `select(test, position, none)`. The positions are one register plus
//! constants, so their order is known, and one select of a constant for each does all the work.

use crate::thread::{Builder, IntOp, Op, Operand, Ty, eval};

/// The `Min` or `Max` of 32-bit `elements`, if they have that form.
pub(super) fn first_hit(b: &mut Builder, op: IntOp, ty: Ty, elements: &[Operand]) -> Option<Operand> {
    let parts = |&element: &Operand| match b.definition(element).map(|inst| (inst.op, &inst.src[..]))? {
        (Op::Selp, &[position, Operand::Imm(none), test]) => {
            let (base, offset) = position.as_imm().map_or(b.split_offset(position), |at| (Operand::ZERO, at));
            Some(((base, none), (offset, test)))
        }
        _ => None,
    };
    let (shared, mut hits): (Vec<_>, Vec<_>) = elements.iter().map(parts).collect::<Option<_>>()?;
    hits.sort_unstable();
    let (base, none) = shared[0];
    let highest = b.possible_ones(base) + hits[hits.len() - 1].0;
    let beats_none = |position: u64| eval::int(op, ty, position, none, 0) == position;
    if shared.iter().any(|&other| other != shared[0])
        || highest > i32::MAX as u64
        || !beats_none(0)
        || !beats_none(highest)
    {
        return None;
    }
    if op == IntOp::Min {
        hits.reverse();
    }
    let miss = b.difference(ty, none.into(), base);
    let offset = hits.into_iter().fold(miss, |other, (offset, test)| b.selp(ty, test, offset, other));
    Some(b.add(ty, offset, base))
}
