//! Elementwise ops, with the short cuts that take a view of the whole tile.

use smallvec::SmallVec;
use tegula_ir::{Op, OpKind, Rounding, ScalarType, Signedness, Value};
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{ones, subsets};
use tegula_passes::layout::lowering::Method;

use super::context::Context;
use super::{Result, Tile, conversions};
use crate::scalar;
use crate::thread::{Class, Operand};

pub(super) fn elementwise(cx: &mut Context, op: Op, layout: &Layout) -> Result<Tile> {
    let (m, result) = (cx.m, cx.m.result(op));
    let working = dealt_out(cx, op, layout).unwrap_or(*layout);
    let mut operands = SmallVec::<[Tile; 3]>::new();
    for &operand in m.operands(op) {
        let mut elements = cx.get(operand, layout)?;
        if matches!(m.kind(op), OpKind::DivI | OpKind::RemI) {
            elements = without_signs(cx, operand, elements);
        }
        operands.push(conversions::convert(cx, m.scalar_type(operand), &elements, layout, &working));
    }
    if let Some(quotients) = by_shared_divisors(cx, op, &working, &operands) {
        return Ok(conversions::convert(cx, m.scalar_type(result), &quotients, &working, layout));
    }
    let elements = by_steps(cx, result, &working, |cx, at| {
        let elements: SmallVec<[Operand; 3]> = operands.iter().map(|tile| tile[at]).collect();
        if converts_signed_bytes(cx, op) {
            let (from, to) = (m.scalar_type(m.operands(op)[0]), m.scalar_type(result));
            let byte = scalar::convert(cx.b, from, ScalarType::I8, true, elements[0]);
            return Ok(scalar::convert(cx.b, ScalarType::I8, to, true, byte));
        }
        scalar::elementwise(cx.b, m, op, &elements)
    })?;
    Ok(conversions::convert(cx, m.scalar_type(result), &elements, &working, layout))
}

/// The result of `op`, if it is an exact `divf` of `f32` in which many of a thread's elements have one divisor.
fn by_shared_divisors(cx: &mut Context, op: Op, layout: &Layout, operands: &[Tile]) -> Option<Tile> {
    let (m, r) = (cx.m, cx.plan.request);
    let is_exact_division = m.kind(op) == OpKind::DivF && m.rounding(op) == Rounding::NearestEven;
    if !is_exact_division || m.scalar_type(m.result(op)) != ScalarType::F32 || r.opt_level < 2 {
        return None;
    }
    let shared = layout.register_mask() & r.axes[m.operands(op)[1]].uniform();
    // A power of two is better multiplied by.
    let is_power = operands[1][0].as_imm().is_some_and(|bits| bits.trailing_zeros() >= 23);
    if 1 << shared.count_ones() < scalar::LEAST_SHARING_DIVIDENDS
        || shared & r.axes[m.result(op)].uniform() != 0
        || is_power
    {
        return None;
    }
    let mut elements = vec![Operand::ZERO; layout.per_thread()];
    for first in subsets(layout.register_mask() & !shared) {
        let places: Vec<usize> = subsets(shared).map(|slot| layout.register_of(first | slot)).collect();
        let dividends: Vec<Operand> = places.iter().map(|&at| operands[0][at]).collect();
        let quotients = scalar::quotients(cx.b, &dividends, operands[1][places[0]], m.flush_to_zero(op));
        places.into_iter().zip(quotients).for_each(|(at, quotient)| elements[at] = quotient);
    }
    Some(elements.into())
}

/// Lanes that hold copies would each repeat a costly op. In this layout they share the work, and shuffle its results.
fn dealt_out(cx: &Context, op: Op, layout: &Layout) -> Option<Layout> {
    use OpKind::*;
    let (m, r) = (cx.m, cx.plan.request);
    let is_costly = match m.kind(op) {
        DivI | RemI => m.constant(m.operands(op)[1]).is_none(),
        DivF | Sqrt | Exp | TanH => m.rounding(op) != Rounding::Approx,
        kind => matches!(kind, Atan2 | Cos | CosH | FPowF | FPowI | Log | Log2 | RemF | Sin | SinH | Tan),
    };
    if !is_costly || r.opt_level < 2 {
        return None;
    }
    let dealt = layout.dealing(!r.axes[m.result(op)].known());
    (layout.per_thread() / dealt.per_thread() >= r.target.tuned.least_sharing_lanes
        && Method::between(&dealt, layout) == Method::Shuffle)
        .then_some(dealt)
}

/// Whether `op` makes 16-bit floats of integers that a byte would hold, such as quantised weights less their zero point. The
/// builder sees for itself where they are not negative.
fn converts_signed_bytes(cx: &Context, op: Op) -> bool {
    let (m, r) = (cx.m, cx.plan.request);
    m.kind(op) == OpKind::IToF
        && r.opt_level > 0
        && m.signedness(op) == Signedness::Signed
        && m.scalar_type(m.result(op)).bits() == 16
        && r.ranges
            .get(m.operands(op)[0])
            .is_some_and(|range| (-128..0).contains(&range.min) && range.max < 128)
}

/// Tells the builder if `tile` has no negative elements, which makes a division much shorter.
fn without_signs(cx: &mut Context, tile: Value, elements: Tile) -> Tile {
    let (r, element) = (cx.plan.request, cx.m.scalar_type(tile));
    match r.ranges.get(tile).filter(|range| range.min >= 0 && r.opt_level > 0) {
        Some(_) => elements
            .iter()
            .map(|&each| cx.b.and(scalar::class_of(element), each, element.mask() >> 1))
            .collect(),
        None => elements,
    }
}

/// Computes only the elements that do not follow from another by a known step. The rest are that one plus a
/// constant, which ends up in an address's offset, or the very same operand.
pub(super) fn by_steps(
    cx: &mut Context,
    tile: Value,
    layout: &Layout,
    mut compute: impl FnMut(&mut Context, usize) -> Result<Operand>,
) -> Result<Tile> {
    let (axis, class) = (&cx.plan.request.axes[tile], scalar::class_of(cx.m.element(tile)));
    let is_widened = cx.m.def_op(tile).is_some_and(|op| cx.m.kind(op) == OpKind::ExtI);
    let derived = match cx.plan.request.opt_level {
        0 => 0,
        // The taps of a stencil find their common elements only if each address and mask is spelled out.
        _ if !cx.plan.request.stencils.is_empty() && matches!(class, Class::Pred | Class::B64) => 0,
        // The builder does best with a widened number if it sees the narrow one.
        _ if cx.m.scalar_type(tile).bits() < 32 || is_widened => axis.uniform(),
        _ => axis.known(),
    };
    let mut elements: Vec<Operand> = Vec::with_capacity(layout.per_thread());
    for (at, slot) in layout.slots().enumerate() {
        let distance = ones(slot & derived).filter_map(|bit| axis.step(bit)).fold(0, i64::wrapping_add);
        elements.push(match (slot & derived, distance) {
            (0, _) => compute(cx, at)?,
            (_, 0) => elements[layout.register_of(slot & !derived)],
            _ => cx.b.add(class.unsigned(), elements[layout.register_of(slot & !derived)], distance),
        });
    }
    Ok(elements.into())
}
