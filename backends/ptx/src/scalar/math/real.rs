//! Float expressions in ordinary notation, for code that is the same in `f32` and `f64`.

use std::cell::RefCell;
use std::ops::{Add, Mul, Neg, Sub};

use super::{Coefficients, coefficients};
use crate::thread::Ty::{F32, F64, U32, U64};
use crate::thread::{Builder, Class, Cmp, FloatOp, Mode, Operand, Operands, Round, Ty};

pub(super) struct Math<'b> {
    builder: RefCell<&'b mut Builder>,
    pub ty: Ty,
    pub table: &'static Coefficients,
    pub fraction_bits: u32,
    pub bias: i32,
}

#[derive(Clone, Copy)]
pub(super) struct Real<'a, 'b> {
    pub math: &'a Math<'b>,
    pub operand: Operand,
}

/// A value or a constant.
pub(super) trait Term: Copy {
    fn operand(self, ty: Ty) -> Operand;
}

impl Term for Real<'_, '_> {
    fn operand(self, _: Ty) -> Operand {
        self.operand
    }
}

impl Term for f64 {
    fn operand(self, ty: Ty) -> Operand {
        if ty == F32 { (self as f32).into() } else { self.into() }
    }
}

impl<'b> Math<'b> {
    pub fn new(builder: &'b mut Builder, ty: Ty) -> Math<'b> {
        let (table, fraction_bits, bias) =
            if ty == F32 { (&coefficients::SINGLE, 23, 127) } else { (&coefficients::DOUBLE, 52, 1023) };
        Math { builder: RefCell::new(builder), ty, table, fraction_bits, bias }
    }

    pub fn with<T>(&self, emit: impl FnOnce(&mut Builder) -> T) -> T {
        emit(&mut self.builder.borrow_mut())
    }

    pub fn real(&self, operand: Operand) -> Real<'_, 'b> {
        Real { math: self, operand }
    }

    pub fn constant(&self, value: impl Term) -> Real<'_, 'b> {
        self.real(value.operand(self.ty))
    }

    /// Adding this rounds to a whole number, and leaves that in the low bits.
    pub fn rounder(&self) -> f64 {
        (3u64 << (self.fraction_bits - 1)) as f64
    }

    /// Two to an `S32` power in the normal range.
    pub fn power_of_two(&self, exponent: Operand) -> Real<'_, 'b> {
        self.real(self.with(|b| {
            let field = b.add(U32, exponent, self.bias);
            let high = b.shl(U32, field, self.fraction_bits % 32);
            if self.ty == F64 { b.join(Class::B64, 0, high) } else { high }
        }))
    }

    pub fn both(&self, p: Operand, q: Operand) -> Operand {
        self.with(|b| b.and(Class::Pred, p, q))
    }

    pub fn either(&self, p: Operand, q: Operand) -> Operand {
        self.with(|b| b.or(Class::Pred, p, q))
    }
}

impl<'a, 'b> Real<'a, 'b> {
    fn emit(self, emit: impl FnOnce(&mut Builder, Ty) -> Operand) -> Self {
        self.math.real(self.math.with(|b| emit(b, self.math.ty)))
    }

    pub fn apply(self, op: FloatOp, mode: impl Into<Mode>, others: &[Self]) -> Self {
        let operands: Operands = [&self].into_iter().chain(others).map(|real| real.operand).collect();
        self.emit(|b, ty| b.float(op, ty, mode, &operands))
    }

    pub fn fma(self, factor: impl Term, addend: impl Term) -> Self {
        self.apply(FloatOp::Fma, Round::Rn, &[self.math.constant(factor), self.math.constant(addend)])
    }

    pub fn abs(self) -> Self {
        self.apply(FloatOp::Abs, Round::Exact, &[])
    }

    /// Passes over a NaN.
    pub fn min(self, other: impl Term) -> Self {
        self.apply(FloatOp::Min, Round::Exact, &[self.math.constant(other)])
    }

    /// Passes over a NaN.
    pub fn max(self, other: impl Term) -> Self {
        self.apply(FloatOp::Max, Round::Exact, &[self.math.constant(other)])
    }

    /// Within an ulp; in `f32` subnormals are flushed.
    pub fn reciprocal(self) -> Self {
        self.apply(
            FloatOp::Rcp,
            if self.math.ty == F32 { Round::Approx.ftz(true) } else { Round::Rn.into() },
            &[],
        )
    }

    pub fn whole(self, round: Round) -> Self {
        self.emit(|b, ty| b.cvt_float(ty, ty, round, &[self.operand]))
    }

    pub fn is(self, cmp: Cmp, other: impl Term) -> Operand {
        self.math.with(|b| b.setp(cmp, self.math.ty, self.operand, other.operand(self.math.ty)))
    }

    pub fn has_sign_bit(self) -> Operand {
        self.math.with(|b| b.setp(Cmp::Lt, self.math.ty.class().signed(), self.operand, 0))
    }

    /// Itself, or `other` where `condition` holds.
    pub fn unless(self, condition: Operand, other: impl Term) -> Self {
        self.emit(|b, ty| b.selp(ty, condition, other.operand(ty), self.operand))
    }

    pub fn times_sign_of(self, other: Self) -> Self {
        self.emit(|b, ty| {
            let sign = b.and(ty, other.operand, 1u64 << (ty.bits() - 1));
            b.xor(ty, self.operand, sign)
        })
    }

    /// The low 32 of its bits.
    pub fn low_word(self) -> Operand {
        if self.math.ty == F32 { self.operand } else { self.math.with(|b| b.cvt(U32, U64, self.operand)) }
    }

    /// Horner's rule.
    pub fn polynomial(self, coefficients: &[f64]) -> Self {
        let mut terms = coefficients.iter().rev();
        let highest = self.math.constant(*terms.next().unwrap_or(&0.0));
        terms.fold(highest, |sum, &coefficient| self.fma(sum, coefficient))
    }

    /// `x + x³ P(x²)`.
    pub fn odd_series(self, coefficients: &[f64]) -> Self {
        let square = self * self;
        (square * square.polynomial(coefficients)).fma(self, self)
    }

    /// The same, with the cube rounded rather than the product with `P`.
    pub fn cubic_series(self, coefficients: &[f64]) -> Self {
        let square = self * self;
        (square * self).fma(square.polynomial(coefficients), self)
    }

    /// A sum and its rounding error, given that `self` is zero or the larger.
    pub fn exact_sum(self, smaller: Self) -> (Self, Self) {
        let sum = self + smaller;
        (sum, (self - sum) + smaller)
    }

    /// A product and its rounding error.
    pub fn exact_product(self, other: impl Term) -> (Self, Self) {
        let product = self * other;
        (product, self.fma(other, -product))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Term> $name<T> for Real<'_, '_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.apply(FloatOp::$name, Round::Rn, &[self.math.constant(other)])
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul);

impl Neg for Real<'_, '_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(FloatOp::Neg, Round::Exact, &[])
    }
}
