//! Fusion of products and sums.

use tegula_ir::{Module, Op, OpKind, Value};

/// Turns `a * b + c`, `a * b - c` and `c - a * b` into one `fma`, where the product has no other use and both ops
/// round and flush alike.
///
/// The product is then not rounded, so results change. No pipeline runs this unless it is asked to.
pub fn fuse_fma(module: &mut Module) {
    let m = module;
    for sum in
        m.walk_all().filter(|&op| matches!(m.kind(op), OpKind::AddF | OpKind::SubF)).collect::<Vec<_>>()
    {
        let is_fusable = |product: Op| {
            m.kind(product) == OpKind::MulF
                && m.attrs(product) == m.attrs(sum)
                && m.uses(m.result(product)).nth(1).is_none()
        };
        let product_on =
            |side: usize| m.def_op(m.operands(sum)[side]).filter(|&op| is_fusable(op)).map(|op| (side, op));
        let Some((side, product)) = product_on(0).or_else(|| product_on(1)) else { continue };
        let [mut a, b, mut c] = [m.operands(product)[0], m.operands(product)[1], m.operands(sum)[1 - side]];
        if m.kind(sum) == OpKind::SubF {
            let subtracted = if side == 0 { &mut c } else { &mut a };
            *subtracted = emit(m, sum, OpKind::NegF, &[&[*subtracted]]);
        }
        let fused = emit(m, sum, OpKind::Fma, &[&[a], &[b], &[c]]);
        m.replace(sum, &[fused]);
        m.erase(product);
    }
}

/// A new op before `sum`, of its type and with those of its attributes that the op takes.
fn emit(m: &mut Module, sum: Op, kind: OpKind, groups: &[&[Value]]) -> Value {
    let attrs: Vec<_> =
        m.attrs(sum).iter().filter(|attr| kind.attr_spec(attr.key()).is_some()).cloned().collect();
    let op = m.insert_new(sum, kind, groups, &attrs, &[m.ty(m.result(sum))]);
    m.result(op)
}
