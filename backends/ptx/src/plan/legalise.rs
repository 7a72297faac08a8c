//! Rewrites the ops that have no lowering of their own in terms of those that do.

use tegula_ir::{Module, Op, OpKind, Role, ScalarType, Value};

pub fn is_needed(m: &Module) -> bool {
    m.walk_all().any(|op| m.kind(op) == OpKind::MmaFScaled)
}

pub fn run(m: &mut Module) {
    let scaled: Vec<Op> = m.walk_all().filter(|&op| m.kind(op) == OpKind::MmaFScaled).collect();
    for op in scaled {
        let rank = m.shape(m.result(op)).len();
        let left = scaled_factor(m, op, Role::Lhs, Role::LhsScale, rank - 1);
        let right = scaled_factor(m, op, Role::Rhs, Role::RhsScale, rank - 2);
        let (acc, shape) = (m.operand(op, Role::Acc), m.shape(m.result(op)).to_vec());
        let product = insert(m, op, OpKind::MmaF, &[left, right, acc], &shape, ScalarType::F32);
        m.replace_all_uses(m.result(op), product);
        m.erase(op);
    }
}

/// A factor times its scales. The two have at most six significant bits between them, so bf16 holds the product.
fn scaled_factor(m: &mut Module, op: Op, factor: Role, scales: Role, depth: usize) -> Value {
    use ScalarType::{BF16, F32};
    let (factor, scales) = (m.operand(op, factor), m.operand(op, scales));
    let (shape, blocks) = (m.shape(factor).to_vec(), m.shape(scales).to_vec());
    let in_runs = |run: usize| [&blocks[..=depth], &[run], &blocks[depth + 1..]].concat();
    let scales = insert(m, op, OpKind::FToF, &[scales], &blocks, F32);
    let scales = insert(m, op, OpKind::Reshape, &[scales], &in_runs(1), F32);
    let scales = insert(m, op, OpKind::Broadcast, &[scales], &in_runs(shape[depth] / blocks[depth]), F32);
    let scales = insert(m, op, OpKind::Reshape, &[scales], &shape, F32);
    let factor = insert(m, op, OpKind::FToF, &[factor], &shape, F32);
    let product = insert(m, op, OpKind::MulF, &[factor, scales], &shape, F32);
    insert(m, op, OpKind::FToF, &[product], &shape, BF16)
}

fn insert(
    m: &mut Module,
    before: Op,
    kind: OpKind,
    operands: &[Value],
    shape: &[usize],
    element: ScalarType,
) -> Value {
    let (ty, groups) = (m.tile_type(shape, element), operands.chunks(1).collect::<Vec<_>>());
    let op = m.new_op(kind, &groups, &[], &[ty], &[]);
    m.set_location(op, m.location(before));
    m.set_origin(op, m.origin(before));
    m.insert_before(before, op);
    m.result(op)
}
