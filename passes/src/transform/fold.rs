//! What one op without regions is equal to.

use tegula_ir::OpKind::*;
use tegula_ir::scalar::Elementwise;
use tegula_ir::{
    Attr, Comparison, Dense, Module, Op, OpKind, Role, Rounding, ScalarType, Signedness, Tiling, Value,
};

use super::{constant_before, splat_before};

/// Listed constants up to this size are folded. Each fold makes a new one, so this bounds memory too.
const MAX_FOLDED_ELEMENTS: usize = 256;

/// The value that the first and only result of `op` equals. It may instead change `op` to an equal one.
pub(super) fn fold(m: &mut Module, op: Op) -> Option<Value> {
    if let Some(elements) = evaluate(m, op) {
        return Some(constant_before(m, op, m.result(op), elements));
    }
    match m.kind(op) {
        AddI | AndI | DivI | MaxI | MinI | MulI | OrI | RemI | ShlI | ShrI | SubI | XorI => {
            integer_identity(m, op)
        }
        CmpI if m.operands(op)[0] == m.operands(op)[1] => {
            let holds = matches!(
                m.comparison(op),
                Comparison::Equal | Comparison::LessThanOrEqual | Comparison::GreaterThanOrEqual
            );
            Some(splat_before(m, op, m.result(op), holds.into()))
        }
        Select => select(m, op),
        Offset => (m.constant_int(m.operand(op, Role::Offset))? == 0).then(|| m.operand(op, Role::Pointer)),
        NegI => source_of(m, m.operands(op)[0], NegI),
        TruncI => source_of(m, m.operands(op)[0], ExtI).filter(|&source| m.ty(source) == m.ty(m.result(op))),
        Bitcast | Broadcast | PtrToPtr | Reshape => chain(m, op),
        Extract => Some(m.operands(op)[0]).filter(|&source| m.ty(source) == m.ty(m.result(op))),
        Permute => permute(m, op),
        Assume => {
            let source = m.operands(op)[0];
            let is_repeated = m.def_op(source).is_some_and(|inner| m.assumption(inner) == m.assumption(op));
            is_repeated.then_some(source)
        }
        _ => None,
    }
}

/// Whether every executor gives the same bits for `op`. They differ in the last place for functions such as `exp`.
fn is_exact(m: &Module, op: Op) -> bool {
    let is_function = matches!(
        m.kind(op),
        Atan2 | Cos | CosH | Exp | Exp2 | FPowF | FPowI | Log | Log2 | Rsqrt | Sin | SinH | Tan | TanH
    );
    !is_function && !matches!(m.rounding(op), Rounding::Approx | Rounding::Full)
}

/// The elements of the result of `op`, if constants give them.
fn evaluate(m: &Module, op: Op) -> Option<Dense> {
    let (operands, result) = (m.operands(op), m.result(op));
    let first = m.constant(*operands.first()?)?;
    let element = m.element(result).scalar().filter(|&element| element != ScalarType::I4)?;
    match m.kind(op) {
        Reshape if first.stored_count() <= MAX_FOLDED_ELEMENTS => return Some(first.clone()),
        // A constant says more than any assumption about it.
        Assume | Broadcast | Extract | Permute => return first.is_splat().then(|| first.clone()),

        _ => {}
    }
    let function = Elementwise::of(m, op).filter(|_| is_exact(m, op))?;
    let inputs: Vec<_> = operands.iter().map(|&operand| m.constant(operand)).collect::<Option<_>>()?;
    let count = inputs
        .iter()
        .map(|input| input.stored_count())
        .max()
        .filter(|&count| count <= MAX_FOLDED_ELEMENTS)?;
    let keeps_bits = matches!(m.kind(op), Bitcast | Select);
    let bits = (0..count).map(|index| {
        let inputs = [0, 1, 2].map(|position| inputs.get(position).map_or(0, |input| input.bits(index)));
        let bits = function.undefined(inputs).is_none().then(|| function.apply(inputs))?;
        // Executors differ in which NaN they give.
        (keeps_bits || element.float().is_none_or(|format| !format.is_nan(bits))).then_some(bits)
    });
    Some(Dense::new(element, bits.collect::<Option<Vec<_>>>()?))
}

/// The operand of the op that gives `value`, if that is of this kind.
fn source_of(m: &Module, value: Value, kind: OpKind) -> Option<Value> {
    m.def_op(value).filter(|&op| m.kind(op) == kind).map(|op| m.operands(op)[0])
}

fn integer_identity(m: &mut Module, op: Op) -> Option<Value> {
    let (kind, &[mut lhs, mut rhs]) = (m.kind(op), m.operands(op)) else { return None };
    // With constants on the right, `cse` sees more ops as equal.
    if matches!(kind, AddI | AndI | MaxI | MinI | MulI | OrI | XorI)
        && m.constant(lhs).is_some()
        && m.constant(rhs).is_none()
    {
        (lhs, rhs) = (rhs, lhs);
        m.set_operand(op, 0, lhs);
        m.set_operand(op, 1, rhs);
    }
    let is_unsigned_one =
        m.signedness(op) == Signedness::Unsigned && m.constant(rhs).and_then(Dense::splat_bits) == Some(1);
    match (kind, if is_unsigned_one { Some(1) } else { m.constant_int(rhs) }) {
        (AndI | MaxI | MinI | OrI, _) if lhs == rhs => Some(lhs),
        (SubI | XorI, _) if lhs == rhs => Some(splat_before(m, op, lhs, 0)),
        (AddI | OrI | ShlI | ShrI | SubI | XorI, Some(0)) | (DivI | MulI, Some(1)) | (AndI, Some(-1)) => {
            Some(lhs)
        }
        (AndI | MulI, Some(0)) | (OrI, Some(-1)) => Some(rhs),
        (RemI, Some(1)) => Some(splat_before(m, op, lhs, 0)),
        _ => None,
    }
}

fn select(m: &Module, op: Op) -> Option<Value> {
    let &[condition, lhs, rhs] = m.operands(op) else { return None };
    let is_condition =
        m.ty(lhs) == m.ty(condition) && (m.constant_int(lhs), m.constant_int(rhs)) == (Some(-1), Some(0));
    match m.constant_int(condition) {
        Some(0) => Some(rhs),
        Some(_) => Some(lhs),
        None if lhs == rhs => Some(lhs),
        None => is_condition.then_some(condition),
    }
}

/// Ops of which two in a row are one, and one to the same type is none.
fn chain(m: &mut Module, op: Op) -> Option<Value> {
    let operand = m.operands(op)[0];
    let source = source_of(m, operand, m.kind(op)).unwrap_or(operand);
    m.set_operand(op, 0, source);
    (m.ty(source) == m.ty(m.result(op))).then_some(source)
}

fn permute(m: &mut Module, op: Op) -> Option<Value> {
    if let Some(inner) = m.def_op(m.operands(op)[0]).filter(|&inner| m.kind(inner) == Permute) {
        let order = m.permutation(op).iter().map(|&dim| m.permutation(inner)[dim]).collect();
        m.set_attr(op, Attr::Permutation(order));
        m.set_operand(op, 0, m.operands(inner)[0]);
    }
    m.permutation(op).is_sorted().then(|| m.operands(op)[0])
}

/// Replaces the results of a shape query that the view's type gives.
pub(super) fn fold_shape_query(m: &mut Module, op: Op) {
    let view = m.operand(op, Role::View);
    for (dim, result) in m.results(op).to_vec().into_iter().enumerate() {
        let count = match m.tiled_view(view) {
            Some(tiled) if tiled.tiling == Tiling::Partition => tiled.tensor.shape[tiled.dim_map[dim]]
                .map(|extent| (extent as u64).div_ceil(tiled.step(dim) as u64)),
            Some(_) => None,
            None => m.tensor_view(view).and_then(|tensor| tensor.shape[dim]).map(|extent| extent as u64),
        };
        if let Some(count) =
            count.filter(|&count| m.is_used(result) && count <= m.scalar_type(result).mask() / 2)
        {
            let constant = splat_before(m, op, result, count);
            m.replace_all_uses(result, constant);
        }
    }
}
