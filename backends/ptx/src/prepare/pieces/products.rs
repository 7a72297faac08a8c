//! MMAs with a large operand or result: a loop along K for each piece of the result.

use tegula_ir::{Op, Value};
use tegula_passes::analysis::flow::{all_bits, index_bits};
use tegula_passes::layout::bits::{BitMap, ones};

use super::context::Context;
use super::evaluate::evaluate;
use super::piece::{Piece, lowest};
use super::{Result, Setback, folds};

/// The bits of K that one step should have at least, for the sake of the tensor cores.
const GOOD_DEPTH_BITS: u32 = 4;

/// A or B.
struct Factor {
    tile: Value,
    k: u32,
    from_result: BitMap,
}

fn factors(cx: &Context, op: Op) -> [Factor; 2] {
    let result = index_bits(cx.old, cx.old.result(op));
    let rank = result.dims().len();
    [(0, rank - 1), (1, rank - 2)].map(|(which, depth)| {
        let tile = cx.old.operands(op)[which];
        let bits = index_bits(cx.old, tile);
        let (to_shared, from_shared) = (
            BitMap::dropping(result.all(), result.dim(depth)),
            BitMap::dropping(bits.all(), bits.dim(depth)).inverse(),
        );
        let columns = ones(result.all()).map(|bit| from_shared.apply(to_shared.apply(bit)));
        Factor { tile, k: bits.dim(depth), from_result: BitMap::new(columns, bits.all()) }
    })
}

/// The bits of K that fit a step beside the bits `kept` of the result, if each operand may have half a piece's elements.
fn depth_bits(cx: &Context, factors: &[Factor; 2], kept: u32) -> u32 {
    let widest = factors.iter().map(|factor| factor.from_result.apply(kept).count_ones()).max().unwrap_or(0);
    let room = if cx.quarter.is_some() { u32::MAX } else { (cx.limit.ilog2() - 1).saturating_sub(widest) };
    room.min(factors[0].k.count_ones())
}

fn is_deep_enough(cx: &Context, factors: &[Factor; 2], kept: u32) -> bool {
    depth_bits(cx, factors, kept)
        >= factors[0].k.count_ones().min(GOOD_DEPTH_BITS).min(cx.limit.ilog2() / 2 - 1)
}

/// A piece that a user of the product asks for.
pub(super) fn for_user(cx: &mut Context, op: Op, piece: &Piece) -> Result {
    let result = cx.old.result(op);
    if is_deep_enough(cx, &factors(cx, op), piece.kept()) || cx.demands.tied.contains(&result) {
        product(cx, op, piece)
    } else {
        Err(Setback::MustStore(result))
    }
}

/// Works out the whole result where `op` stands, in pieces that suit the product.
pub(super) fn in_place(cx: &mut Context, op: Op) -> Result<()> {
    let (result, factors) = (cx.old.result(op), factors(cx, op));
    let (all, mut kept) = (all_bits(cx.old, result), cx.kept(op, result));
    while !is_deep_enough(cx, &factors, kept) {
        let bits = index_bits(cx.old, result);
        let (batch, matrix) = bits.dims().split_at(bits.dims().len() - 2);
        let longer = matrix.iter().map(|dim| dim & kept).max_by_key(|dim| dim.count_ones());
        kept -= 1
            << batch.iter().map(|dim| dim & kept).chain(longer).find(|&dim| dim != 0).unwrap_or(kept).ilog2();
    }
    let fixed = all & !kept;
    folds::collect(cx, op, fixed, |cx, counter| {
        Ok(vec![product(cx, op, &Piece::whole(all).fixing(fixed, counter))?])
    })
}

fn product(cx: &mut Context, op: Op, piece: &Piece) -> Result {
    let factors = factors(cx, op);
    let depth = depth_bits(cx, &factors, piece.kept());
    let steps = |factor: &Factor| factor.k & !lowest(factor.k, depth);
    let first = evaluate(cx, cx.old.operands(op)[2], piece)?;
    let sum = cx.repeat(steps(&factors[0]), &[first], |cx, step, sum| {
        let [lhs, rhs] = factors.each_ref().map(|factor| {
            evaluate(cx, factor.tile, &piece.through(&factor.from_result).fixing(steps(factor), step))
        });
        let copy = cx.like(op, &[&[lhs?], &[rhs?], sum], &cx.w.shape(first));
        Ok(vec![cx.w.m.result(copy)])
    })?;
    Ok(sum[0])
}
