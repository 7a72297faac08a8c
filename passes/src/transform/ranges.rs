//! Folding by integer ranges.

use tegula_ir::{Module, OpKind, ScalarType};

use super::{canonicalize, splat_before};
use crate::analysis::range::Ranges;

/// What the result of an op is equal to.
enum Equal {
    Number(i64),
    Operand(usize),
}

/// Replaces each integer op whose [range](Ranges) is one number with that number, and each minimum or maximum that
/// its operands' ranges settle. Then it runs [`canonicalize`], which removes the asserts, masks and branches that
/// have become constant.
pub fn fold_ranges(module: &mut Module) {
    let (ranges, m) = (Ranges::of(module), module);
    let mut changes = Vec::new();
    for op in m
        .walk_all()
        .filter(|&op| m.kind(op).is_elementwise() && m.element(m.result(op)) != ScalarType::I4.into())
    {
        match (ranges.get(m.result(op)), m.kind(op)) {
            (Some(range), _) if range.min == range.max => changes.push((op, Equal::Number(range.min))),
            (_, OpKind::MaxI | OpKind::MinI) => {
                changes.extend(ranges.chosen_operand(m, op).map(|side| (op, Equal::Operand(side))))
            }
            _ => {}
        }
    }
    for (op, change) in changes {
        let value = match change {
            Equal::Number(number) => splat_before(m, op, m.result(op), number as u64),
            Equal::Operand(side) => m.operands(op)[side],
        };
        m.replace(op, &[value]);
    }
    canonicalize(m);
}
