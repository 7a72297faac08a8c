//! Loads, stores and atomics of large tiles.

use tegula_ir::ScalarType::{I32, I64};
use tegula_ir::{Op, OpKind, Role, TiledView, Tiling, TypeData, Value};
use tegula_passes::analysis::flow::{dim_map, index_bits};
use tegula_passes::analysis::tokens::acts_as_write;

use super::context::Context;
use super::evaluate::evaluate;
use super::piece::Piece;
use super::{Result, Setback, folds, scratch};

fn accessed_tile(cx: &Context, op: Op) -> Value {
    cx.old.optional(op, Role::Value).unwrap_or_else(|| cx.old.result(op))
}

/// The token that `op` waits for. A write also waits for the late loads, which its own token no longer tells of.
pub(super) fn token_before(cx: &mut Context, op: Op) -> Option<Value> {
    let own = cx.map.get(cx.old.token(op)?);
    let waits = acts_as_write(cx.old, op) && !cx.demands.late_loads.is_empty();
    Some(if waits { cx.w.join(own, cx.scratch.token) } else { own })
}

/// `copy` stands for `op`, or for a piece of it.
pub(super) fn note_if_late(cx: &mut Context, op: Op, copy: Op) {
    if cx.demands.late_loads.contains(&op) {
        cx.scratch.token = cx.w.join(cx.scratch.token, cx.w.m.results(copy)[1]);
    }
}

/// Makes the access where it stands, for every piece. No token orders the pieces, as none orders the elements.
pub(super) fn in_place(cx: &mut Context, op: Op) -> Result<()> {
    let (old, tile, before, none) = (cx.old, accessed_tile(cx, op), token_before(cx, op), cx.w.token());
    let (&token, results) =
        old.results(op).split_last().ok_or(Setback::Refused("an access has no token".into()))?;
    let body = |cx: &mut Context, piece: &Piece, done: &[Value]| {
        let copy = on_piece(cx, op, piece, before)?;
        cx.spread.iter_mut().for_each(|spread| spread.divided.extend([copy]));
        results.iter().for_each(|&result| scratch::keep(cx, result, piece, cx.w.m.result(copy)));
        Ok(vec![cx.w.join(done[0], cx.w.m.results(copy)[results.len()])])
    };
    let done = match cx.demands.scans.get(&op) {
        Some(&scan) => folds::scan(cx, scan, &[none], body)?,
        None => cx.each_piece(op, tile, &[none], body)?,
    };
    cx.map.insert(&[token], &done);
    Ok(())
}

pub(super) fn on_piece(cx: &mut Context, op: Op, piece: &Piece, before: Option<Value>) -> Result<Op> {
    let (old, tile) = (cx.old, accessed_tile(cx, op));
    let view = old.optional(op, Role::View).map(|view| view_of_piece(cx, op, view, piece)).transpose()?;
    let group = |(role, operands): (Role, &[Value])| match (role, &view) {
        (Role::Token, _) => Ok(Vec::from_iter(before)),
        (Role::View, Some((view, _))) => Ok(vec![*view]),
        (Role::Indices, Some((_, indices))) => Ok(indices.clone()),
        _ => operands.iter().map(|&operand| evaluate(cx, operand, piece)).collect(),
    };
    let groups: Vec<Vec<Value>> = old.groups(op).map(group).collect::<Result<_>>()?;
    let copy =
        cx.like(op, &groups.iter().map(Vec::as_slice).collect::<Vec<_>>(), &piece.shape(old.shape(tile)));
    note_if_late(cx, op, copy);
    Ok(copy)
}

/// A view of the same tensor whose tiles are pieces, and the indices of `piece` in it.
fn view_of_piece(cx: &mut Context, op: Op, view: Value, piece: &Piece) -> Result<(Value, Vec<Value>)> {
    let (old, tile) = (cx.old, accessed_tile(cx, op));
    let maker = old.def_op(view).filter(|&maker| old.kind(maker).has_role(Role::View));
    let (Some(maker), Some(whole)) = (maker, old.tiled_view(view)) else {
        return Err(Setback::Refused("a view does not come straight from `make_tensor_view`".into()));
    };
    if !piece.is_box(old.shape(tile)) {
        return Err(Setback::MustStore(cx.demands.scans.get(&op).map_or(tile, |&scan| old.result(scan))));
    }
    let (bits, shape, given) = (index_bits(old, tile), piece.shape(old.shape(tile)), old.indices(op));
    // The longest step that reaches both every tile and every piece of one.
    let step = |dim: usize| match bits.dim(dim) & piece.fixed() {
        0 => whole.step(dim),
        _ => shape[dim].min(1 << whole.step(dim).trailing_zeros()),
    };
    let dense = || (0..shape.len()).filter(|&dim| whole.sparse_dim() != Some(dim));
    let is_near = |dim: usize| {
        let last = |max: i64| {
            (max as i128 * whole.step(dim) as i128 + whole.tile_shape[dim] as i128) / step(dim) as i128
        };
        bits.dim(dim) & piece.fixed() == 0
            || cx
                .ranges
                .get(given[dim])
                .is_some_and(|range| range.min >= 0 && last(range.max) <= i32::MAX.into())
    };
    // Where extents have 32 bits, an index that is held at the end of its range is still outside.
    let tensor = old.def_op(old.operands(maker)[0]).filter(|&op| old.kind(op) == OpKind::MakeTensorView);
    let is_short = tensor
        .is_some_and(|op| old.group(op, Role::Shape).iter().all(|&extent| old.scalar_type(extent) == I32))
        && whole.tensor.shape.iter().flatten().all(|&extent| extent <= u32::MAX.into());
    let fits =
        |dim: usize| old.scalar_type(given[dim]) == I32 && (is_near(dim) || (is_short && step(dim) >= 4));
    let ty = if dense().all(fits) { I32 } else { I64 };
    let index = |dim: usize| {
        if whole.sparse_dim() == Some(dim) {
            return evaluate(cx, given[dim], &piece.through(&dim_map(&bits, dim)));
        }
        let mut index = cx.w.resize(cx.map.get(given[dim]), ty);
        if bits.dim(dim) & piece.fixed() == 0 {
            return Ok(index);
        }
        // An index far outside the tensor must not wrap around into it.
        let last = match ty {
            I32 => (!is_near(dim)).then(|| {
                (i32::MAX as u64 - whole.tile_shape[dim] as u64) / (whole.step(dim) / step(dim)) as u64
            }),
            _ => (old.scalar_type(given[dim]) == I64)
                .then(|| (u64::MAX - whole.tile_shape[dim] as u64) / whole.step(dim) as u64),
        };
        index = last.map_or(index, |last| cx.w.by(OpKind::MinI, index, last));
        let (first, within) = (
            cx.w.by(OpKind::MulI, index, (whole.step(dim) / step(dim)) as u64),
            cx.w.number(piece, bits.dim(dim) & piece.fixed()),
        );
        let within = cx.w.by(OpKind::MulI, within, (shape[dim] / step(dim)) as u64);
        let within = cx.w.resize(within, ty);
        Ok(cx.w.binary(OpKind::AddI, first, within))
    };
    let indices = (0..shape.len()).map(index).collect::<Result<_>>()?;
    let mut cut: TiledView = whole.clone();
    cut.tile_shape = shape[..].into();
    if let Tiling::Strided { traversal_strides } = &mut cut.tiling {
        *traversal_strides = (0..shape.len()).map(step).collect();
    }
    let (ty, tensor) = (cx.w.m.intern(TypeData::TiledView(cut)), cx.map.get(old.operands(maker)[0]));
    let view = cx.w.op(old.kind(maker), &[&[tensor]], &[], &[ty], &[]);
    Ok((cx.w.m.result(view), indices))
}
