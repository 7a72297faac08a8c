//! Kernels in the form of attention with a running softmax, or of its backward pass.
//!
//! Scores are integers and exponents are clamped, so each weight is one of a few powers of two and all sums are exact.

use tegula_ir::ScalarType::{BF16, F8E4M3FN, F16, F32};
use tegula_ir::{AtomicMode, Attr, Comparison, OpKind, Signedness, Value};

use crate::calls;
use crate::operand::Matrix;
use crate::smith::{Made, Smith};

/// Queries and keys for each step, and the size of a head.
const TILES: [[usize; 3]; 9] = [
    [64, 64, 64],
    [128, 64, 64],
    [64, 32, 32],
    [128, 128, 64],
    [64, 64, 128],
    [128, 128, 128],
    [16, 64, 64],
    [32, 16, 16],
    [128, 128, 256],
];

/// Below every score.
const MASKED: f64 = -1024.0;

pub(crate) fn kernel(smith: &mut Smith) -> Made<()> {
    let (ty, [m, n, d]) = (smith.dice.pick(&[F16, BF16, F8E4M3FN]), smith.dice.pick(&TILES));
    let (trips, blocks) = (smith.dice.pick(&[2, 1, 3, 4, 5, 0]), 1 + smith.dice.below(2));
    let (rows, columns) = (smith.extent(m, blocks), smith.extent(n, trips));
    let queries = smith.input(ty, [rows, d], [m, d], 1)?;
    // The size of a value.
    let e = d.min(128);
    let (keys, values) =
        (smith.input(ty, [d, columns], [d, n], 1)?, smith.input(ty, [columns, e], [n, e], 1)?);
    let stored = if ty == F8E4M3FN { BF16 } else { ty };
    let out = smith.output(stored, [rows, e], [m, e])?;
    let causal = smith.dice.one_in(2);
    if smith.dice.one_in(3) && e == d && ty == stored {
        return backward(smith, [&queries, &keys, &values, &out], [m, n, d], [blocks, trips], causal);
    }

    // Each trip takes two more bits of the accumulator, of which fp8 tensor cores keep few.
    let is_fast = ty == F8E4M3FN && trips <= 2;

    smith.for_each_tile([blocks, 1], |smith, [i, zero]| {
        let query = load_query(smith, &queries, [i, zero])?;
        let first = [
            smith.b.splat(&[m, e], 0f32)?,
            smith.b.splat(&[m, 1], MASKED as f32)?,
            smith.b.splat(&[m, 1], 1f32)?,
        ];
        let trips = smith.maybe_known(trips)?;
        let last = smith.repeat(trips, &first, |smith, step, carried| {
            calls::beside_pipeline(smith, step)?;
            let (key, zeros) = (smith.read(&keys, [zero, step])?, smith.b.splat(&[m, n], 0f32)?);
            let mut scores = smith.b.mmaf(query, key, zeros)?;
            if causal {
                scores = mask_future(smith, scores, i, step)?;
            }
            let row_max = smith.b.reduce(scores, 1, f32::NEG_INFINITY, |b, x, y| b.maxf(x, y))?;
            let row_max = smith.b.reshape(row_max, &[m, 1])?;
            let max = smith.b.maxf(carried[1], row_max)?;
            let (weights, decay) =
                (powers_of_two(smith, scores, max, -3.0)?, powers_of_two(smith, carried[1], max, -2.0)?);
            let row_sum = smith.b.reduce(weights, 1, 0f32, |b, x, y| b.addf(x, y))?;
            let row_sum = smith.b.reshape(row_sum, &[m, 1])?;
            let total = smith.b.fma(carried[2], decay, row_sum)?;
            let acc = by_row(smith, OpKind::MulF, carried[0], decay)?;
            let (weights, value) = (smith.b.ftof(weights, ty)?, smith.read(&values, [step, zero])?);
            let b = if is_fast { smith.b.with(Attr::FastAcc) } else { &mut smith.b };
            Ok(vec![b.mmaf(weights, value, acc)?, max, total])
        })?;
        let result = by_row(smith, OpKind::DivF, last[0], last[2])?;
        let result = smith.b.ftof(result, stored)?;
        smith.write(&out, [i, zero], result, None).map(drop)
    })
}

/// Loads a tile of queries. Some are doubled, in registers or in place, and so cannot be fetched ahead.
fn load_query(smith: &mut Smith, queries: &Matrix, at: [Value; 2]) -> Made {
    let [query, read] = smith.read_after(queries, at, None)?;
    match smith.dice.below(4) {
        _ if smith.b.module().scalar_type(query) == F8E4M3FN => Ok(query),
        2 if queries.is_writable() => {
            let doubled = smith.by(OpKind::MulF, query, 2)?;
            let written = smith.write(queries, at, doubled, Some(read))?;
            smith.read_after(queries, at, Some(written)).map(|[query, _]| query)
        }
        3 => smith.by(OpKind::MulF, query, 2),
        _ => Ok(query),
    }
}

/// Two products meet elementwise and feed a third, with no softmax between. The first may feed a fourth.
fn backward(
    smith: &mut Smith,
    [queries, keys, values, out]: [&Matrix; 4],
    [m, n, d]: [usize; 3],
    [blocks, trips]: [usize; 2],
    causal: bool,
) -> Made<()> {
    let (has_two_sums, loads_again) = (smith.dice.one_in(2), smith.dice.one_in(2));
    // As for the queries' gradient, every block adds a product to the same tiles, each trip after the one before.
    let shared = smith
        .dice
        .one_in(2)
        .then(|| smith.output(F32, [2 * m, d], [m, d]))
        .transpose()?
        .filter(Matrix::is_plain);
    smith.for_each_tile([blocks, 1], |smith, [i, zero]| {
        let (query, start) = (load_query(smith, queries, [i, zero])?, smith.b.splat(&[m, d], 0f32)?);
        let (ty, trips) = (smith.b.module().scalar_type(query), smith.maybe_known(trips)?);
        let first = [start, start, smith.b.make_token()?];
        let last = smith.repeat(trips, &first, |smith, step, carried| {
            let (key, value) = (smith.read(keys, [zero, step])?, smith.read(values, [step, zero])?);
            let zeros = smith.b.splat(&[m, n], 0f32)?;
            let mut scores = smith.b.mmaf(query, key, zeros)?;
            if causal {
                scores = mask_future(smith, scores, i, step)?;
            }
            let (weights, mut other) = (clamped(smith, scores)?, carried[1]);
            if has_two_sums {
                let narrow = smith.b.ftof(weights, ty)?;
                other = smith.b.mmaf(narrow, value, other)?;
            }
            let again = if loads_again { smith.read(values, [step, zero])? } else { value };
            let turned = smith.b.permute(again, &[1, 0])?;
            let slopes = smith.b.mmaf(query, turned, zeros).and_then(|slopes| clamped(smith, slopes))?;
            let factor = smith.b.mulf(weights, slopes).and_then(|factor| smith.b.ftof(factor, ty))?;
            let turned = smith.b.permute(key, &[1, 0])?;
            let (sum, mut token) = (smith.b.mmaf(factor, turned, carried[0])?, carried[2]);
            if let Some(shared) = &shared {
                let (part, row) = (smith.b.mmaf(factor, value, start)?, smith.by(OpKind::AndI, step, 1)?);
                token = smith.reduce_into(shared, [row, zero], AtomicMode::AddF, part, Some(token))?;
            }
            Ok(vec![sum, other, token])
        })?;
        let result = smith.b.addf(last[0], last[1]).and_then(|sum| smith.b.ftof(sum, ty))?;
        smith.write(out, [i, zero], result, None).map(drop)
    })
}

fn clamped(smith: &mut Smith, tile: Value) -> Made {
    let (least, most) = (smith.like(tile, -2.0)?, smith.like(tile, 2.0)?);
    smith.b.maxf(tile, least).and_then(|tile| smith.b.minf(tile, most))
}

fn by_row(smith: &mut Smith, kind: OpKind, tile: Value, column: Value) -> Made {
    let spread = smith.b.broadcast(column, &smith.shape(tile))?;
    smith.op(kind, &[tile, spread], &[])
}

/// `2^(scores - max)`, but no less than `2^floor`.
fn powers_of_two(smith: &mut Smith, scores: Value, max: Value, floor: f64) -> Made {
    let (exponents, floor) = (by_row(smith, OpKind::SubF, scores, max)?, smith.like(scores, floor)?);
    let clamped = smith.b.maxf(exponents, floor)?;
    smith.b.exp2(clamped)
}

/// Masks the keys that come after their query, from the second step on.
fn mask_future(smith: &mut Smith, scores: Value, block: Value, step: Value) -> Made {
    let (shape, first) = (smith.shape(scores), smith.index(0)?);
    let is_later = smith.b.cmpi(Comparison::GreaterThan, step, first, Signedness::Signed)?;
    let masked = smith.when(is_later, &[scores], |smith| {
        let (rows, columns) = (smith.coordinates(&shape, 0)?, smith.coordinates(&shape, 1)?);
        let (rows, columns) =
            (smith.shifted(rows, block, shape[0])?, smith.shifted(columns, step, shape[1] / 2)?);
        let seen = smith.b.cmpi(Comparison::GreaterThanOrEqual, rows, columns, Signedness::Signed)?;
        let masked = smith.like(scores, MASKED)?;
        Ok(vec![smith.b.select(seen, scores, masked)?])
    })?;
    Ok(masked[0])
}
