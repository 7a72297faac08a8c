//! Matrix products.
//!
//! Sums are kept in `f64` and rounded once. That is exact for integers, and closer than any order of `f32` sums.

use tegula_ir::{Op, OpKind, Role, Signedness, Value};

use crate::block::{Block, Outcome};
use crate::value::{Lanes, Tile};

/// How many multiplications cost as much as one step.
const PRODUCTS_PER_STEP: usize = 16;

#[derive(Clone, Copy)]
struct Sizes {
    batch: usize,
    m: usize,
    n: usize,
    k: usize,
}

/// Adds `lhs @ rhs` to `sums`.
fn multiply(Sizes { m, n, k, .. }: Sizes, lhs: &[f64], rhs: &[f64], sums: &mut [f64]) {
    for (row, (factors, sums)) in lhs.chunks_exact(k).zip(sums.chunks_exact_mut(n)).enumerate() {
        let rhs = &rhs[row / m * k * n..][..k * n];
        for (factor, terms) in factors.iter().zip(rhs.chunks_exact(n)) {
            for (sum, term) in sums.iter_mut().zip(terms) {
                *sum += factor * term;
            }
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
        let (mut rows, mut columns) = (vec![lhs], vec![rhs]);
        if module.kind(op) == OpKind::MmaFScaled {
            let scales = [Role::LhsScale, Role::RhsScale].map(|role| module.operand(op, role));
            let [left_scales, right_scales] = scales.map(|scale| self.numbers(scale, Signedness::Signed));
            let (left_run, right_run) = (left.len() / left_scales.len(), right.len() / right_scales.len());
            left.iter_mut().enumerate().for_each(|(i, x)| *x *= left_scales[i / left_run]);
            right.iter_mut().enumerate().for_each(|(i, x)| *x *= right_scales[i / n / right_run * n + i % n]);
            rows.push(scales[0]);
            columns.push(scales[1]);
        }
        let mut sums = self.numbers(acc, Signedness::Signed);
        multiply(sizes, &left, &right, &mut sums);
        let ty = module.scalar_type(acc);
        let bits = Lanes::from_fn(count, |i| match ty.float() {
            Some(format) => format.from_f64(sums[i]),
            None => sums[i] as i64 as u64 & ty.mask(),
        });
        Ok(Tile { bits, taint: self.product_taint(sizes, &rows, &columns, self.tile(acc)) })
    }

    fn numbers(&self, value: Value, signedness: Signedness) -> Vec<f64> {
        let (bits, ty) = (&self.tile(value).bits, self.module.scalar_type(value));
        let indices = 0..self.module.element_count(value);
        match ty.float() {
            Some(format) => indices.map(|i| format.to_f64(bits.get(i))).collect(),
            None => indices
                .map(|i| ty.int().value(bits.get(i), signedness == Signedness::Signed) as i64 as f64)
                .collect(),
        }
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
        Lanes::from_fn(batch * m * n, |i| {
            acc.taint.get(i).max(rows[i / n]).max(columns[i / (m * n) * n + i % n])
        })
    }
}
