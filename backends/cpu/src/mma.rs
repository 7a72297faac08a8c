//! Matrix products.
//!
//! Sums are kept in `f64` and rounded once. That is exact for integers, and closer than any order of `f32` sums.

use bytemuck::{cast_slice, cast_slice_mut};
use multiversion::multiversion;
use tegula_ir::{Op, OpKind, Role, Signedness, Value};

use crate::block::{Block, Outcome};
use crate::lanes::{Lanes, Packed};
use crate::value::{TAINT_WIDTH, Tile};
use crate::vector::convert;

/// How many multiplications cost as much as one step.
const PRODUCTS_PER_STEP: usize = 64;

#[derive(Clone, Copy)]
struct Sizes {
    batch: usize,
    m: usize,
    n: usize,
    k: usize,
}

/// Adds `lhs @ rhs` to `sums`. Each sum takes its terms in order, whatever the shape.
#[multiversion(targets("x86_64+avx2+fma"))]
fn multiply(sizes: Sizes, lhs: &[f64], rhs: &[f64], sums: &mut [f64]) {
    let Sizes { m, n, k, .. } = sizes;
    for ((lhs, rhs), sums) in lhs.chunks(m * k).zip(rhs.chunks(k * n)).zip(sums.chunks_mut(m * n)) {
        match (m, n) {
            (4.., 8..) => multiply_in_blocks::<4, 8>(sizes, lhs, rhs, sums),
            (_, 16..) => multiply_in_blocks::<1, 16>(sizes, lhs, rhs, sums),
            (4.., _) => multiply_in_blocks::<4, 1>(sizes, lhs, rhs, sums),
            _ => multiply_in_blocks::<1, 1>(sizes, lhs, rhs, sums),
        }
    }
}

/// One product, a block of sums that fits the registers at a time. Extents are powers of two, so blocks are whole.
#[inline(always)]
fn multiply_in_blocks<const ROWS: usize, const COLUMNS: usize>(
    Sizes { n, k, .. }: Sizes,
    lhs: &[f64],
    rhs: &[f64],
    sums: &mut [f64],
) {
    let (rhs, blocks) = (rhs.as_chunks::<COLUMNS>().0, n / COLUMNS);
    for (lhs, sums) in lhs.chunks(ROWS * k).zip(sums.as_chunks_mut::<COLUMNS>().0.chunks_mut(ROWS * blocks)) {
        let factors: [&[f64]; ROWS] = std::array::from_fn(|row| &lhs[row * k..][..k]);
        for column in 0..blocks {
            let mut block: [_; ROWS] = std::array::from_fn(|row| sums[row * blocks + column]);
            for depth in 0..k {
                let terms = rhs[depth * blocks + column];
                for (sums, factors) in block.iter_mut().zip(factors) {
                    let factor = factors[depth];
                    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
                }
            }
            (0..ROWS).for_each(|row| sums[row * blocks + column] = block[row]);
        }
    }
}

impl Block<'_> {
    pub(crate) fn mma(&mut self, op: Op) -> Outcome<Tile> {
        let module = self.module;
        let [lhs, rhs, acc] = [Role::Lhs, Role::Rhs, Role::Acc].map(|role| module.operand(op, role));
        let last = |value, back: usize| module.shape(value)[module.shape(value).len() - back];
        let (m, n, k) = (last(acc, 2), last(acc, 1), last(lhs, 1));
        let count = module.element_count(acc);
        let sizes = Sizes { batch: count / (m * n), m, n, k };
        self.spend(op, (count * k / PRODUCTS_PER_STEP) as u64)?;

        let (mut left, mut right) =
            (self.numbers(lhs, module.signedness(op)), self.numbers(rhs, module.rhs_signedness(op)));
        let [left, right]: [&mut [f64]; 2] =
            [&mut left, &mut right].map(|side| cast_slice_mut(side.bytes_mut()));
        let (mut rows, mut columns) = (vec![lhs], vec![rhs]);
        if module.kind(op) == OpKind::MmaFScaled {
            let scales = [Role::LhsScale, Role::RhsScale].map(|role| module.operand(op, role));
            let numbers = scales.map(|scale| self.numbers(scale, Signedness::Signed));
            let [left_scales, right_scales]: [&[f64]; 2] =
                numbers.each_ref().map(|side| cast_slice(side.bytes()));
            let (left_run, right_run) = (left.len() / left_scales.len(), right.len() / right_scales.len());
            left.iter_mut().enumerate().for_each(|(i, x)| *x *= left_scales[i / left_run]);
            right.iter_mut().enumerate().for_each(|(i, x)| *x *= right_scales[i / n / right_run * n + i % n]);
            rows.push(scales[0]);
            columns.push(scales[1]);
        }
        let mut sums = self.numbers(acc, Signedness::Signed);
        multiply(sizes, left, right, cast_slice_mut(sums.bytes_mut()));
        let mut rounded = Packed::unfilled(self.width(acc), count);
        convert::from_f64(module.scalar_type(acc)).run([sums.bytes(); 3], rounded.bytes_mut());
        Ok(Tile { bits: rounded.into(), taint: self.product_taint(sizes, &rows, &columns, self.tile(acc)) })
    }

    /// The elements of a tile, as `f64`.
    fn numbers(&self, value: Value, signedness: Signedness) -> Packed {
        let (ty, count) = (self.module.scalar_type(value), self.module.element_count(value));
        let (bits, mut numbers) =
            (self.tile(value).bits.packed(ty.bytes(), count), Packed::unfilled(8, count));
        convert::to_f64(ty, signedness == Signedness::Signed).run([bits.bytes(); 3], numbers.bytes_mut());
        numbers
    }

    /// An undefined element spoils its whole row or column, even against zeros, since it may be a NaN.
    fn product_taint(
        &self,
        Sizes { batch, m, n, .. }: Sizes,
        rows: &[Value],
        columns: &[Value],
        acc: &Tile,
    ) -> Lanes {
        if rows.iter().chain(columns).all(|&value| self.tile(value).is_defined()) {
            return acc.taint.clone();
        }
        let spoiled = |values: &[Value], lines: usize, line_of: &dyn Fn(usize, usize) -> usize| {
            let mut taints = vec![0; lines];
            for &value in values {
                let count = self.module.element_count(value);
                for i in 0..count {
                    let line = &mut taints[line_of(i, count)];
                    *line = self.tile(value).taint.get(i).max(*line);
                }
            }
            taints
        };
        let rows = spoiled(rows, batch * m, &|i, count| i / (count / (batch * m)));
        let columns = spoiled(columns, batch * n, &|i, count| i / (count / batch) * n + i % n);
        Lanes::from_fn(TAINT_WIDTH, batch * m * n, |i| {
            acc.taint.get(i).max(rows[i / n]).max(columns[i / (m * n) * n + i % n])
        })
    }
}
