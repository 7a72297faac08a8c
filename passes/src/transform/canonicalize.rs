//! Constant folding and identities, in one sweep: each op sees operands that are already simplified.

use tegula_ir::{Module, Op, OpKind, Region, Results, Role, Value};

use super::fold::{fold, fold_shape_query};
use super::{bodies, trip_count};

/// Folds constants with the interpreter's own arithmetic, applies integer and shape identities, takes constant
/// branches, and removes true asserts and masks, empty loops and carried values that never change.
///
/// What it leaves unused is for [`dce`](super::dce) to remove.
pub fn canonicalize(module: &mut Module) {
    module.assume_divisors();
    bodies(module).into_iter().for_each(|body| region(module, body));
}

fn region(m: &mut Module, region: Region) {
    let mut next = m.ops(region).next();
    while let Some(op) = next {
        next = match m.kind(op) {
            OpKind::If if let Some(condition) = m.constant_int(m.operands(op)[0]) => {
                take_branch(m, op, condition != 0)
            }
            _ => {
                let next = m.next_op(op);
                simplify(m, op);
                next
            }
        };
    }
}

fn simplify(m: &mut Module, op: Op) {
    let is_true = |value: Value| m.constant_int(value) == Some(-1);
    match m.kind(op) {
        OpKind::For if trip_count(m, op) == Some(0) => {
            let inits = m.group(op, Role::Values).to_vec();
            m.replace(op, &inits);
        }
        OpKind::For | OpKind::Loop => {
            // Before, so that the body sees the initial values; after, for what the body turned out not to change.
            forward_unchanged(m, op);
            region(m, m.regions(op)[0]);
            forward_unchanged(m, op);
        }
        OpKind::If => {
            m.regions(op).to_vec().into_iter().for_each(|inner| region(m, inner));
            forward_common(m, op);
        }
        OpKind::Reduce | OpKind::Scan => region(m, m.regions(op)[0]),
        OpKind::Assert if is_true(m.operands(op)[0]) => m.erase(op),
        OpKind::GetIndexSpaceShape | OpKind::GetTensorShape => fold_shape_query(m, op),
        kind if m.mask(op).is_some_and(is_true) => {
            [Role::Mask, Role::Padding]
                .into_iter()
                .filter(|&role| kind.has_role(role))
                .for_each(|role| m.set_group(op, role, &[]));
        }
        kind if kind.info().results == Results::One => {
            if let Some(value) = fold(m, op) {
                m.replace(op, &[value]);
            }
        }
        _ => {}
    }
}

/// Puts one region of an `if` in its place, and gives the op to go on with.
fn take_branch(m: &mut Module, op: Op, condition: bool) -> Option<Op> {
    let (taken, parent, previous) = (m.regions(op)[usize::from(!condition)], m.parent(op), m.previous_op(op));
    m.inline_branch(op, taken);
    previous.map_or_else(|| m.ops(parent).next(), |previous| m.next_op(previous))
}

/// A carried value that every `continue` hands on as it is, or sets to its initial value, is that value.
fn forward_unchanged(m: &mut Module, op: Op) {
    let (body, inits) = (m.regions(op)[0], m.group(op, Role::Values).to_vec());
    let args = m.args(body)[m.args(body).len() - inits.len()..].to_vec();
    let continues: Vec<_> =
        m.exits(body).into_iter().filter(|&exit| m.kind(exit) == OpKind::Continue).collect();
    for (position, (init, arg)) in inits.into_iter().zip(args).enumerate() {
        if continues.iter().all(|&exit| [init, arg].contains(&m.operands(exit)[position])) {
            m.replace_all_uses(arg, init);
            if m.kind(op) == OpKind::For {
                m.replace_all_uses(m.results(op)[position], init);
            }
        }
    }
}

/// A result that both regions of an `if` yield the same value for is that value.
fn forward_common(m: &mut Module, op: Op) {
    let ends = [0, 1].map(|side| m.terminator(m.regions(op)[side]));
    if ends.iter().all(|&end| m.kind(end) == OpKind::Yield) {
        for position in 0..m.results(op).len() {
            let [then, otherwise] = ends.map(|end| m.operands(end)[position]);
            if then == otherwise {
                m.replace_all_uses(m.results(op)[position], then);
            }
        }
    }
}
