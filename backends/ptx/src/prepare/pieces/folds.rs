//! Reductions and scans of large tiles.

use tegula_ir::{Attr, Op, OpKind, Region, Type, Value};
use tegula_passes::analysis::flow::index_bits;
use tegula_passes::layout::bits::BitMap;

use super::context::Context;
use super::evaluate::evaluate;
use super::piece::Piece;
use super::{Result, Setback, scratch};
use crate::emit::commutative_op;

/// The most bytes of partial results that the blocks of a cluster send each other, over all reductions.
const MOST_EXCHANGED_BYTES: usize = 16 << 10;
/// One word holds the phases of their barriers.
const MOST_EXCHANGES: usize = 32;

fn operand_pieces(cx: &mut Context, op: Op, piece: &Piece) -> Result<Vec<Value>> {
    cx.old.operands(op).iter().map(|&operand| evaluate(cx, operand, piece)).collect()
}

/// `op` on other tiles.
fn fold(cx: &mut Context, op: Op, tiles: &[Value]) -> Vec<Value> {
    let mut shape = cx.w.shape(tiles[0]);
    if cx.old.kind(op) == OpKind::Reduce {
        shape.remove(cx.old.dim(op));
    }
    let copy = cx.like(op, &[tiles], &shape);
    cx.w.m.results(copy).to_vec()
}

/// The body of `op` on whole tiles, as a reduction over pairs. On the first `trip` nothing is earlier. The identities
/// are left alone, as everywhere in the back end.
fn combine(cx: &mut Context, op: Op, trip: Value, earlier: &[Value], later: &[Value]) -> Vec<Value> {
    let (old, shape) = (cx.old, cx.w.shape(later[0]));
    let pair = |(&earlier, &later): (&Value, &Value)| {
        let halves = [earlier, later].map(|half| cx.w.reshape(half, &[&[1], &shape[..]].concat()));
        cx.w.tile(OpKind::Cat, &halves, &[Attr::Dim(0)], &[&[2], &shape[..]].concat(), cx.w.m.element(later))
    };
    let pairs: Vec<Value> = earlier.iter().zip(later).map(pair).collect();
    let types: Vec<Type> = later.iter().map(|&tile| cx.w.m.ty(tile)).collect();
    let body: Region = cx.w.m.clone_region(old.regions(op)[0], &mut cx.map);
    let attrs = [Attr::Dim(0), Attr::Identities(old.identities(op).into())];
    let (combined, is_first) =
        (cx.w.op(OpKind::Reduce, &[&pairs], &attrs, &types, &[body]), cx.w.is_zero(trip));
    (0..later.len()).map(|at| cx.w.select(is_first, later[at], cx.w.m.results(combined)[at])).collect()
}

/// Something to carry into the first trip, for each operand of `op`.
fn placeholders(cx: &mut Context, op: Op, shape: &[usize]) -> Vec<Value> {
    cx.old.operands(op).iter().map(|&operand| cx.w.splat(shape, cx.old.scalar_type(operand), 0)).collect()
}

/// Gives `op` its results, for which `pieces` gives a box each time that it is called with a setting of the bits `fixed`.
pub(super) fn collect(
    cx: &mut Context,
    op: Op,
    fixed: u32,
    pieces: impl FnOnce(&mut Context, Value) -> Result<Vec<Value>>,
) -> Result<()> {
    let (old, results) = (cx.old, cx.old.results(op));
    let (bits, is_large) = (index_bits(old, results[0]), cx.is_large(results[0]));
    let empty = |&result: &Value| cx.w.splat(old.shape(result), old.scalar_type(result), 0);
    let empty: Vec<Value> = results.iter().filter(|_| !is_large).map(empty).collect();
    let filled = cx.repeat(fixed, &empty, |cx, counter, wholes| {
        let (parts, piece) = (pieces(cx, counter)?, Piece::whole(bits.all()).fixing(fixed, counter));
        if is_large {
            results.iter().zip(parts).for_each(|(&result, part)| scratch::keep(cx, result, &piece, part));
            return Ok(Vec::new());
        } else if fixed == 0 {
            return Ok(parts);
        }
        let indices: Vec<Value> = bits.dims().iter().map(|dim| cx.w.number(&piece, dim & fixed)).collect();
        let insert = |(&part, &whole): (&Value, &Value)| {
            let op = cx.w.op(OpKind::Insert, &[&[part], &[whole], &indices], &[], &[cx.w.m.ty(whole)], &[]);
            cx.w.m.result(op)
        };
        Ok(parts.iter().zip(wholes).map(insert).collect())
    })?;
    cx.map.insert(results, &filled);
    Ok(())
}

pub(super) fn reduce(cx: &mut Context, op: Op) -> Result<()> {
    let (old, source) = (cx.old, cx.old.operands(op)[0]);
    let bits = index_bits(old, source);
    let (axis, all) = (bits.dim(old.dim(op)), bits.all());
    let to_result = BitMap::dropping(all, axis);
    if let Some(own) = cx.own_piece(source)? {
        return reduce_in_cluster(cx, op, &own, &to_result);
    }
    let fixed = all & !cx.kept(op, source);
    collect(cx, op, to_result.apply(fixed), |cx, line| {
        let piece = |trip| Piece::whole(all).fixing(fixed & !axis, line).fixing(fixed & axis, trip);
        // Where order is free, threads keep to their own elements until the last piece is in.
        let is_folded_last = commutative_op(old, op).is_some();
        let mut shape = piece(line).shape(old.shape(source));
        if !is_folded_last {
            shape.remove(old.dim(op));
        }
        let inits = placeholders(cx, op, &shape);
        let totals = cx.repeat(fixed & axis, &inits, |cx, trip, totals| {
            let pieces = operand_pieces(cx, op, &piece(trip))?;
            let pieces = if is_folded_last { pieces } else { fold(cx, op, &pieces) };
            Ok(if fixed & axis == 0 { pieces } else { combine(cx, op, trip, totals, &pieces) })
        })?;
        Ok(if is_folded_last { fold(cx, op, &totals) } else { totals })
    })
}

/// Each block reduces its own piece. If they divide the reduced dimension, the emitter then has them combine their results.
fn reduce_in_cluster(cx: &mut Context, op: Op, own: &Piece, to_result: &BitMap) -> Result<()> {
    let (results, is_divided) = (cx.old.results(op), own.fixed() & to_result.dropped() != 0);
    let pieces = operand_pieces(cx, op, own)?;
    let (totals, is_large) = (fold(cx, op, &pieces), cx.is_large(results[0]));
    if is_large == is_divided {
        return Err(Setback::Refused("a reduction would leave its results in the wrong blocks".into()));
    } else if is_large {
        results
            .iter()
            .zip(totals)
            .for_each(|(&result, total)| scratch::keep(cx, result, &own.through(to_result), total));
        return Ok(());
    }
    cx.map.insert(results, &totals);
    let Some((spread, copy)) = cx.spread.as_mut().zip(cx.w.m.def_op(totals[0])) else { return Ok(()) };
    spread.exchanges.insert(copy, (spread.exchanges.len() as u32, spread.exchanged_bytes));
    spread.exchanged_bytes +=
        (results.iter().map(|&result| spread.exchange_bytes(cx.old, result))).sum::<u32>();
    match spread.exchanged_bytes as usize {
        ..=MOST_EXCHANGED_BYTES if spread.exchanges.len() <= MOST_EXCHANGES => Ok(()),
        _ => Err(Setback::Refused("the blocks would exchange too many partial results".into())),
    }
}

/// Goes through the pieces of the results of the scan `op` in order. `user` is called for each, when it is known.
pub(super) fn scan(
    cx: &mut Context,
    op: Op,
    inits: &[Value],
    user: impl FnOnce(&mut Context, &Piece, &[Value]) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let (old, source, dim) = (cx.old, cx.old.operands(op)[0], cx.old.dim(op));
    let bits = index_bits(old, source);
    let fixed = bits.all() & !cx.kept(op, source);
    let along = fixed & bits.dim(dim);
    cx.repeat(fixed & !along, inits, |cx, line, carried| {
        let piece = |position| Piece::whole(bits.all()).fixing(fixed & !along, line).fixing(along, position);
        let shape = piece(line).shape(old.shape(source));
        let (mut end_shape, mut end) = (shape.clone(), vec![cx.w.int(0); shape.len()]);
        (end_shape[dim], end[dim]) = (1, cx.w.int(if old.reverse(op) { 0 } else { shape[dim] as u32 - 1 }));
        let inits = [carried, &placeholders(cx, op, &end_shape)].concat();
        let last = cx.repeat(along, &inits, |cx, trip, state| {
            let (carried, totals) = state.split_at(carried.len());
            let last_trip = if old.reverse(op) { (1 << along.count_ones()) - 1 } else { 0 };
            let piece = piece(cx.w.by(OpKind::XorI, trip, last_trip));
            let pieces = operand_pieces(cx, op, &piece)?;
            let mut prefixes = fold(cx, op, &pieces);
            if along != 0 {
                let before: Vec<Value> = totals.iter().map(|&total| cx.w.broadcast(total, &shape)).collect();
                prefixes = combine(cx, op, trip, &before, &prefixes);
            }
            old.results(op)
                .iter()
                .zip(&prefixes)
                .for_each(|(&result, &prefix)| cx.known.learn(result, &piece, prefix));
            let mut next = user(cx, &piece, carried)?;
            next.extend(prefixes.iter().map(|&prefix| cx.w.extract(prefix, &end, &end_shape)));
            Ok(next)
        })?;
        Ok(last[..carried.len()].to_vec())
    })
}
