//! Reductions, scans and small matrix products.

use tegula_ir::OpKind::*;
use tegula_ir::ScalarType::{self, *};
use tegula_ir::{Attr, AttrKey, Builder, Comparison, Number, Signedness, Value};

use crate::smith::{Made, Smith};

/// The types that a product takes and gives.
pub(crate) const PRODUCTS: [(ScalarType, ScalarType); 12] = [
    (F16, F32),
    (BF16, F32),
    (TF32, F32),
    (F8E4M3FN, F32),
    (I8, I32),
    (F16, F32),
    (BF16, F32),
    (F16, F16),
    (F8E5M2, F32),
    (F8E4M3FN, F16),
    (F32, F32),
    (F64, F64),
];

type Pair = [Value; 2];

/// Of two (value, position) pairs, the greater value, and the earlier of equal ones.
fn argmax(b: &mut Builder, [x, i]: Pair, [y, j]: Pair) -> Made<Pair> {
    let greater = b.cmpi(Comparison::GreaterThan, x, y, Signedness::Signed)?;
    let equal = b.cmpi(Comparison::Equal, x, y, Signedness::Signed)?;
    let earlier = b.cmpi(Comparison::LessThan, i, j, Signedness::Signed)?;
    let tie = b.andi(equal, earlier)?;
    let first = b.ori(greater, tie)?;
    Ok([b.select(first, x, y)?, b.select(first, i, j)?])
}

/// Composes maps `t -> scale * t + shift`, which is associative and not commutative.
fn compose(b: &mut Builder, [scale, shift]: Pair, [next_scale, next_shift]: Pair) -> Made<Pair> {
    let carried = b.muli(shift, next_scale)?;
    Ok([b.muli(scale, next_scale)?, b.addi(carried, next_shift)?])
}

impl Smith<'_> {
    pub(crate) fn reduction(&mut self) -> Made<()> {
        let tile = self.recent_array()?;
        let shape = self.shape(tile);
        let (dim, scans) = (self.dice.below(shape.len()), self.dice.one_in(3));
        let reverse = scans && self.dice.one_in(3);
        if self.dice.one_in(5) {
            let pair = self.combine_pairs(tile, dim, scans, reverse)?;
            self.pool.extend(pair);
            return Ok(());
        }
        let mut result = self.combine(tile, dim, scans, reverse)?;
        if !scans && self.dice.one_in(2) {
            let mut thin = shape.clone();
            thin[dim] = 1;
            result = self.b.reshape(result, &thin)?;
            result = self.b.broadcast(result, &shape)?;
            let tile = self.convert(tile, self.ty(result))?;
            result = self.op(if self.ty(tile).is_float() { SubF } else { XorI }, &[tile, result], &[])?;
        }
        self.pool.push(result);
        Ok(())
    }

    fn combine(&mut self, mut tile: Value, dim: usize, scans: bool, reverse: bool) -> Made {
        let (mut ty, signedness) = (self.ty(tile), self.signedness());
        let kind = self.dice.pick(if ty.is_float() {
            &[AddF, MaxF, MinF]
        } else {
            &[AddI, MaxI, MinI, XorI, AndI, OrI, MulI]
        });
        if kind == AddF {
            // Every partial sum must be exact.
            let exact =
                ty.float().is_some_and(|format| self.shape(tile)[dim] as u64 <= 1 << format.fraction_bits());
            ty = if exact { ty } else { F32 };
            tile = self.small(tile, ty)?;
        } else if kind == MulI {
            tile = self.by(OrI, tile, 1)?;
        } else {
            tile = self.without_nans(tile)?;
        }
        let (least, greatest) = ty.int().range(signedness == Signedness::Signed);
        let identity = match kind {
            MaxF => Number::from_f64(ty, f64::NEG_INFINITY),
            MinF => Number::from_f64(ty, f64::INFINITY),
            MaxI => Number::from_bits(ty, least as u64),
            MinI => Number::from_bits(ty, greatest as u64),
            AndI => Number::from_f64(ty, -1.0),
            MulI => Number::from_f64(ty, 1.0),
            _ => Number::from_f64(ty, 0.0),
        };
        let attr = kind.attr_spec(AttrKey::Signedness).map(|_| Attr::from(signedness));
        let body = |b: &mut Builder, x, y| {
            b.infer(kind, &[&[x], &[y]], attr.as_slice()).map(|op| b.module().result(op))
        };
        if reverse {
            self.b.with(Attr::Reverse);
        }
        if scans { self.b.scan(tile, dim, identity, body) } else { self.b.reduce(tile, dim, identity, body) }
    }

    fn combine_pairs(&mut self, tile: Value, dim: usize, scans: bool, reverse: bool) -> Made<Pair> {
        let (shape, ty) = (self.shape(tile), self.dice.pick(&[I32, I8, I64, I16]));
        let values = self.convert(tile, ty)?;
        if !scans {
            let positions = self.coordinates(&shape, dim)?;
            let identities = [Number::from_bits(ty, 1 << (ty.bits() - 1)), i32::MAX.into()];
            return self.b.reduce_many([values, positions], dim, &identities, argmax);
        }
        let pair = [self.by(OrI, values, 1)?, self.tile(&shape, ty)?];
        if reverse {
            self.b.with(Attr::Reverse);
        }
        self.b.scan_many(pair, dim, &[Number::from_f64(ty, 1.0), Number::from_f64(ty, 0.0)], compose)
    }

    pub(crate) fn product(&mut self, lhs: Value, rhs: Value, acc: Value) -> Made {
        if self.ty(lhs) == I8 {
            let signedness = [self.signedness(), self.signedness()];
            return self.b.mmai(lhs, rhs, acc, signedness);
        }
        if self.ty(lhs).bits() == 8 && self.dice.one_in(2) {
            self.b.with(Attr::FastAcc);
        }
        self.b.mmaf(lhs, rhs, acc)
    }

    /// A product of narrow floats, with a scale for each run of elements along K.
    ///
    /// The two sides' scales are from 1/2 to 4, times powers of two that cancel and may reach the ends of their range.
    fn scaled_product(&mut self) -> Made {
        let (ty, scale, run) = self.dice.pick(&[
            (F8E4M3FN, F8E8M0FNU, 32),
            (F8E5M2, F8E8M0FNU, 32),
            (F4E2M1FN, F8E8M0FNU, 32),
            (F4E2M1FN, F8E8M0FNU, 16),
            (F4E2M1FN, F8E4M3FN, 16),
            (F4E2M1FN, F8E5M3FNU, 16),
        ]);
        let ([m, n], k) = ([(); 2].map(|()| self.dice.pick(&[16, 8, 32, 64, 2])), self.dice.pick(&[32, 64]));
        let power: i32 = if scale == F8E8M0FNU { self.dice.pick(&[0, 125, -125, 120, -60]) } else { 0 };
        let mut scales = |shape: [usize; 2], power: i32| {
            let tile = self.tile(&shape, I32)?;
            let exponents = self.small(tile, I8)?;
            let biased = self.by(AddI, exponents, (127 + power) as usize)?;
            let powers = self.b.bitcast(biased, F8E8M0FNU)?;
            if scale == F8E8M0FNU {
                Ok(powers)
            } else {
                self.b.ftof(powers, F32).and_then(|wide| self.b.ftof(wide, scale))
            }
        };
        let scales = [scales([m, k / run], power)?, scales([k / run, n], -power)?];
        let factor = if ty == F4E2M1FN { 1 } else { self.dice.pick(&[1, 16]) };
        let mut operand = |shape: [usize; 2], ty| {
            let tile = self.tile(&shape, I32)?;
            let small = self.small(tile, F32)?;
            let scaled = self.by(MulF, small, factor)?;
            self.convert(scaled, ty)
        };
        let (lhs, rhs, acc) = (operand([m, k], ty)?, operand([k, n], ty)?, operand([m, n], F32)?);
        let product = self.b.mmaf_scaled(lhs, rhs, acc, scales)?;
        self.by(AddF, product, 0)
    }

    /// A product of tiles from the pool, in any shape.
    pub(crate) fn small_product(&mut self) -> Made {
        if self.dice.one_in(5) {
            return self.scaled_product();
        }
        let (ty, sum) = self.dice.pick(&PRODUCTS);
        let [m, n, k] = [(); 3].map(|()| self.dice.pick(&[16, 8, 32, 64, 16, 32, 1, 2, 4]));
        let batch: &[usize] = self.dice.pick(&[&[][..], &[], &[], &[1], &[2]]);
        let mut operand = |extents: [usize; 2], ty| {
            let tile = self.tile(&[batch, &extents].concat(), I32)?;
            self.small(tile, ty)
        };
        let (lhs, rhs, acc) = (operand([m, k], ty)?, operand([k, n], ty)?, operand([m, n], sum)?);
        let product = self.product(lhs, rhs, acc)?;
        // Adding zero settles the sign of a zero.
        if sum.is_float() { self.by(AddF, product, 0) } else { Ok(product) }
    }
}
