//! Works out one piece of a tile, from the pieces of its operands that it needs.

use tegula_ir::ScalarType::F4E2M1FN;
use tegula_ir::{Assumption, Attr, Comparison, Op, OpKind, Role, Value};
use tegula_passes::analysis::flow::{index_bits, result_map, source_map};
use tegula_passes::layout::bits::BitMap;

use super::context::{Context, Home};
use super::piece::Piece;
use super::{Result, Setback, access, control, products, scratch};

pub(super) fn evaluate(cx: &mut Context, tile: Value, piece: &Piece) -> Result {
    if !cx.is_large(tile) && piece.fixed() == 0 {
        return Ok(cx.map.get(tile));
    }
    if let Some(value) = cx.known.get(tile, piece) {
        return Ok(value);
    }
    let (old, home) = (cx.old, cx.homes.get(&tile).cloned());
    let value = match (home, old.def_op(tile)) {
        (Some(Home::Held(held, value)), _) if held == *piece => value,
        (Some(Home::Held(..)), _) => {
            return Err(Setback::Refused("a block would need another's elements".into()));
        }
        (Some(Home::Scratch { buffer, .. }), _) => {
            let stored = scratch::read_as_stored(cx, buffer, tile, piece);
            scratch::restore(cx, stored, old.element(tile))
        }
        (None, Some(op)) if cx.is_large(tile) || is_better_redone(cx, op, piece) => {
            let place = std::mem::replace(&mut cx.w.place, op);
            let value = compute(cx, op, tile, piece)?;
            cx.w.place = place;
            value
        }
        _ => cx.w.cut_out(cx.map.get(tile), piece.all(), piece, &piece.shape(old.shape(tile))),
    };
    cx.known.learn(tile, piece, value);
    Ok(value)
}

/// For an op that gives a small tile. An `extract` from it would go through shared memory, and hide from the axis
/// analysis that addresses are contiguous.
fn is_better_redone(cx: &Context, op: Op, piece: &Piece) -> bool {
    let tile = cx.old.result(op);
    match cx.old.kind(op) {
        OpKind::Reshape | OpKind::Broadcast => true,
        OpKind::LoadView if !piece.is_box(cx.old.shape(tile)) => false,
        _ => cx.demands.cheap.contains(&tile),
    }
}

/// `tile` is a result of `op`.
pub(super) fn compute(cx: &mut Context, op: Op, tile: Value, piece: &Piece) -> Result {
    let (old, kind) = (cx.old, cx.old.kind(op));
    let (shape, element, operands) = (piece.shape(old.shape(tile)), old.element(tile), old.operands(op));
    if let needed @ 1.. = inseparable(cx, op, piece) {
        let wider = piece.clone().keeping(needed);
        let value = compute(cx, op, tile, &wider)?;
        return Ok(cx.w.cut_out(value, wider.kept(), piece, &shape));
    }
    Ok(match kind {
        OpKind::Constant if let Some(elements) = old.dense(op).filter(|elements| !elements.is_splat()) => {
            scratch::read_constant(cx, tile, elements, piece)
        }
        OpKind::Iota => {
            let indices = cx.w.numbers(piece, piece.all(), &shape);
            cx.w.resize(indices, element.storage())
        }
        OpKind::LoadPtr | OpKind::LoadView => {
            let before = old.token(op).map(|token| cx.map.get(token));
            let load = access::on_piece(cx, op, piece, before)?;
            cx.w.m.result(load)
        }
        OpKind::MmaF | OpKind::MmaI => products::for_user(cx, op, piece)?,
        OpKind::For => control::separated(cx, op, tile, piece)?,
        OpKind::Assume => {
            let source = evaluate(cx, operands[0], piece)?;
            let promise = old.assumption(op).and_then(|promise| for_piece(cx, promise, tile, piece));
            promise.map_or(source, |promise| {
                cx.w.tile(kind, &[source], &[Attr::Assumption(promise)], &shape, element)
            })
        }
        OpKind::Extract => {
            let (source, bits) = (operands[0], index_bits(old, operands[0]));
            let slices = bits.beyond(&index_bits(old, tile));
            let around = piece.through(&BitMap::dropping(bits.all(), slices).inverse());
            evaluate(cx, source, &with_indices(cx, op, around, source, slices))?
        }
        OpKind::Cat => {
            let second = index_bits(old, tile).beyond(&index_bits(old, operands[0]));
            let [first, other] =
                [repeated(cx, op, operands[0], piece)?, repeated(cx, op, operands[1], piece)?];
            let zero = cx.w.int(0);
            overlay(cx, piece, second, zero, [first, other])
        }
        OpKind::Insert => {
            let (part, rest) = (old.operand(op, Role::Source), old.operand(op, Role::Destination));
            let slices = index_bits(old, tile).beyond(&index_bits(old, part));
            let chosen = with_indices(cx, op, Piece::whole(piece.all()), tile, slices);
            let (chosen, parts) =
                (cx.w.number(&chosen, slices), [repeated(cx, op, part, piece)?, evaluate(cx, rest, piece)?]);
            overlay(cx, piece, slices, chosen, parts)
        }
        _ => {
            let source = |&operand: &Value| {
                let map = source_map(old, op, operand).or_else(|| Some(result_map(old, op)?.inverse()));
                evaluate(
                    cx,
                    operand,
                    &piece.through(&map.ok_or(Setback::Refused(format!("`{kind}` has no pieces").into()))?),
                )
            };
            let sources: Vec<Value> = operands.iter().map(source).collect::<Result<_>>()?;
            cx.w.tile(kind, &sources, old.attrs(op), &shape, element)
        }
    })
}

/// The fixed bits of `piece` along which `op` cannot be cut: the parts of one element, and pairs of `f4E2M1FN`.
fn inseparable(cx: &Context, op: Op, piece: &Piece) -> u32 {
    let old = cx.old;
    let needed = |&operand: &Value| match source_map(old, op, operand) {
        Some(map) if matches!(old.kind(op), OpKind::Pack | OpKind::Unpack) => map.dropped(),
        Some(map) if old.element(operand) == F4E2M1FN.into() && map.apply(piece.kept()) == 0 => {
            map.inverse().apply(1)
        }
        _ => 0,
    };
    old.operands(op)
        .iter()
        .filter(|&&operand| old.is_tile(operand))
        .map(needed)
        .fold(0, |all, bits| all | bits)
        & piece.fixed()
}

/// `piece` of `whole`, with the bits that number its `slices` fixed to the indices of `op`.
fn with_indices(cx: &Context, op: Op, piece: Piece, whole: Value, slices: u32) -> Piece {
    let bits = index_bits(cx.old, whole);
    let indices = cx.old.indices(op).iter().zip(bits.dims());
    indices.fold(piece, |piece, (&index, dim)| piece.fixing(dim & slices, cx.map.get(index)))
}

/// `piece` of the result of `op`, if copies of `part` filled all of it.
fn repeated(cx: &mut Context, op: Op, part: Value, piece: &Piece) -> Result {
    let whole = cx.old.result(op);
    let added = index_bits(cx.old, whole).beyond(&index_bits(cx.old, part));
    let value = evaluate(cx, part, &piece.through(&BitMap::dropping(piece.all(), added)))?;
    Ok(cx.w.repeat_along(value, piece.kept(), added, &piece.shape(cx.old.shape(whole))))
}

/// The first of `parts` where the bits of `mask` spell `chosen`, and the second elsewhere.
fn overlay(cx: &mut Context, piece: &Piece, mask: u32, chosen: Value, parts: [Value; 2]) -> Value {
    let shape = cx.w.shape(parts[0]);
    let (own, chosen) = (cx.w.numbers(piece, mask, &shape), cx.w.spread(chosen, &shape));
    let is_chosen = cx.w.compare(Comparison::Equal, own, chosen);
    // `select` takes no 4-bit elements.
    let (element, [first, second]) =
        (cx.w.m.element(parts[0]), parts.map(|part| scratch::storable(cx, part)));
    let selected = cx.w.select(is_chosen, first, second);
    scratch::restore(cx, selected, element)
}

/// What a promise about `tile` says of a piece.
fn for_piece(cx: &Context, promise: &Assumption, tile: Value, piece: &Piece) -> Option<Assumption> {
    let (whole, element) = (cx.old.shape(tile), cx.old.element(tile));
    let shape = piece.shape(whole);
    let clipped = |dim: usize, run: i64| {
        (piece.is_box(whole) && run.count_ones() == 1).then(|| run.min(shape[dim] as i64))
    };
    Some(match *promise {
        Assumption::DivBy { divisor, every: Some(run), along: Some(dim) } => {
            let (every, unit) = (
                clipped(dim as usize, run)?,
                element.pointee().map_or(8, |pointee| pointee.bits().next_power_of_two()),
            );
            let divisor =
                if every < run { divisor.min(every as u64 * u64::from(unit) / 8).max(1) } else { divisor };
            Assumption::DivBy { divisor, every: Some(every), along: Some(dim) }
        }
        Assumption::SameElements(ref runs) => Assumption::SameElements(
            runs.iter().enumerate().map(|(dim, &run)| clipped(dim, run).unwrap_or(1)).collect(),
        ),
        _ => promise.clone(),
    })
}
