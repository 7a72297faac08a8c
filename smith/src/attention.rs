//! Kernels in the form of attention with a running softmax, or of its backward pass.
//!
//! Scores are integers and exponents are clamped, so each weight is one of a few powers of two and all sums are exact.

use tegula_ir::ScalarType::{BF16, F16};
use tegula_ir::{Comparison, OpKind, Signedness, Value};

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

impl Smith<'_> {
    pub(crate) fn attention(&mut self) -> Made<()> {
        let (ty, [m, n, d]) = (self.dice.pick(&[F16, BF16]), self.dice.pick(&TILES));
        let (trips, blocks) = (self.dice.pick(&[2, 1, 3, 4, 5, 0]), 1 + self.dice.below(2));
        let (rows, columns) = (self.extent(m, blocks), self.extent(n, trips));
        let queries = self.input(ty, [rows, d], [m, d], 1)?;
        // The size of a value.
        let e = d.min(128);
        let (keys, values) =
            (self.input(ty, [d, columns], [d, n], 1)?, self.input(ty, [columns, e], [n, e], 1)?);
        let out = self.output(ty, [rows, e], [m, e])?;
        let causal = self.dice.one_in(2);
        if self.dice.one_in(3) && e == d {
            return self.backward([&queries, &keys, &values, &out], [m, n, d], [blocks, trips], causal);
        }

        self.for_each_tile([blocks, 1], |smith, [i, zero]| {
            let query = smith.query(&queries, [i, zero])?;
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
                    scores = smith.mask_future(scores, i, step)?;
                }
                let row_max = smith.b.reduce(scores, 1, f32::NEG_INFINITY, |b, x, y| b.maxf(x, y))?;
                let row_max = smith.b.reshape(row_max, &[m, 1])?;
                let max = smith.b.maxf(carried[1], row_max)?;
                let (weights, decay) =
                    (smith.weights(scores, max, -3.0)?, smith.weights(carried[1], max, -2.0)?);
                let row_sum = smith.b.reduce(weights, 1, 0f32, |b, x, y| b.addf(x, y))?;
                let row_sum = smith.b.reshape(row_sum, &[m, 1])?;
                let total = smith.b.fma(carried[2], decay, row_sum)?;
                let acc = smith.by_row(OpKind::MulF, carried[0], decay)?;
                let (weights, value) = (smith.b.ftof(weights, ty)?, smith.read(&values, [step, zero])?);
                Ok(vec![smith.b.mmaf(weights, value, acc)?, max, total])
            })?;
            let result = smith.by_row(OpKind::DivF, last[0], last[2])?;
            let result = smith.b.ftof(result, ty)?;
            smith.write(&out, [i, zero], result, None).map(drop)
        })
    }

    /// Loads a tile of queries. Some are doubled, in registers or in place, and so cannot be fetched ahead.
    fn query(&mut self, queries: &Matrix, at: [Value; 2]) -> Made {
        let [query, read] = self.read_after(queries, at, None)?;
        match self.dice.below(4) {
            2 if queries.is_writable() => {
                let doubled = self.by(OpKind::MulF, query, 2)?;
                let written = self.write(queries, at, doubled, Some(read))?;
                self.read_after(queries, at, Some(written)).map(|[query, _]| query)
            }
            3 => self.by(OpKind::MulF, query, 2),
            _ => Ok(query),
        }
    }

    /// Two products meet elementwise and feed a third, with no softmax between. The first may feed a fourth.
    fn backward(
        &mut self,
        [queries, keys, values, out]: [&Matrix; 4],
        [m, n, d]: [usize; 3],
        [blocks, trips]: [usize; 2],
        causal: bool,
    ) -> Made<()> {
        let (has_two_sums, loads_again) = (self.dice.one_in(2), self.dice.one_in(2));
        self.for_each_tile([blocks, 1], |smith, [i, zero]| {
            let (query, start) = (smith.query(queries, [i, zero])?, smith.b.splat(&[m, d], 0f32)?);
            let (ty, trips) = (smith.b.module().scalar_type(query), smith.maybe_known(trips)?);
            let last = smith.repeat(trips, &[start; 2], |smith, step, carried| {
                let (key, value) = (smith.read(keys, [zero, step])?, smith.read(values, [step, zero])?);
                let zeros = smith.b.splat(&[m, n], 0f32)?;
                let mut scores = smith.b.mmaf(query, key, zeros)?;
                if causal {
                    scores = smith.mask_future(scores, i, step)?;
                }
                let (weights, mut other) = (smith.clamped(scores)?, carried[1]);
                if has_two_sums {
                    let narrow = smith.b.ftof(weights, ty)?;
                    other = smith.b.mmaf(narrow, value, other)?;
                }
                let again = if loads_again { smith.read(values, [step, zero])? } else { value };
                let turned = smith.b.permute(again, &[1, 0])?;
                let slopes = smith.b.mmaf(query, turned, zeros).and_then(|slopes| smith.clamped(slopes))?;
                let factor = smith.b.mulf(weights, slopes).and_then(|factor| smith.b.ftof(factor, ty))?;
                let turned = smith.b.permute(key, &[1, 0])?;
                Ok(vec![smith.b.mmaf(factor, turned, carried[0])?, other])
            })?;
            let result = smith.b.addf(last[0], last[1]).and_then(|sum| smith.b.ftof(sum, ty))?;
            smith.write(out, [i, zero], result, None).map(drop)
        })
    }

    fn clamped(&mut self, tile: Value) -> Made {
        let (least, most) = (self.like(tile, -2.0)?, self.like(tile, 2.0)?);
        self.b.maxf(tile, least).and_then(|tile| self.b.minf(tile, most))
    }

    fn by_row(&mut self, kind: OpKind, tile: Value, column: Value) -> Made {
        let spread = self.b.broadcast(column, &self.shape(tile))?;
        self.op(kind, &[tile, spread], &[])
    }

    /// `2^(scores - max)`, but no less than `2^floor`.
    fn weights(&mut self, scores: Value, max: Value, floor: f64) -> Made {
        let (exponents, floor) = (self.by_row(OpKind::SubF, scores, max)?, self.like(scores, floor)?);
        let clamped = self.b.maxf(exponents, floor)?;
        self.b.exp2(clamped)
    }

    /// Masks the keys that come after their query, from the second step on.
    fn mask_future(&mut self, scores: Value, block: Value, step: Value) -> Made {
        let (shape, first) = (self.shape(scores), self.index(0)?);
        let is_later = self.b.cmpi(Comparison::GreaterThan, step, first, Signedness::Signed)?;
        let masked = self.when(is_later, &[scores], |smith| {
            let (rows, columns) = (smith.coordinates(&shape, 0)?, smith.coordinates(&shape, 1)?);
            let (rows, columns) =
                (smith.shifted(rows, block, shape[0])?, smith.shifted(columns, step, shape[1] / 2)?);
            let seen = smith.b.cmpi(Comparison::GreaterThanOrEqual, rows, columns, Signedness::Signed)?;
            let masked = smith.like(scores, MASKED)?;
            Ok(vec![smith.b.select(seen, scores, masked)?])
        })?;
        Ok(masked[0])
    }
}
