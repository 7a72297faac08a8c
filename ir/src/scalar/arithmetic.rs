//! Correctly rounded float arithmetic.
//!
//! Nearest-even results come from the host's `f64`: it has more than twice the precision of any narrower format, so
//! rounding twice is harmless for the five basic operations. Other modes work on exact integers, and leave
//! to the host only the cases that need no rounding.

use std::cmp::Ordering;

use super::format::{Magnitude, shift_right_sticky};
use super::{Float, Rounding};

/// An exact `±significand * 2^exponent`.
#[derive(Clone, Copy)]
struct Term {
    negative: bool,
    significand: u128,
    exponent: i32,
}

impl Term {
    fn times(self, other: Term) -> Term {
        Term {
            negative: self.negative != other.negative,
            significand: self.significand * other.significand,
            exponent: self.exponent + other.exponent,
        }
    }

    /// The same nonzero value with its leading bit at `position`, which must not be below where it is.
    fn leading_at(self, position: u32) -> Term {
        let shift = self.significand.leading_zeros() - (127 - position);
        Term { significand: self.significand << shift, exponent: self.exponent - shift as i32, ..self }
    }
}

impl Float {
    fn finite(self, bits: u64) -> Option<Term> {
        match self.magnitude(bits) {
            Magnitude::Finite { significand, exponent } => {
                Some(Term { negative: self.is_negative(bits), significand: significand.into(), exponent })
            }
            Magnitude::Nan | Magnitude::Infinite => None,
        }
    }

    fn nonzero(self, bits: u64) -> Option<Term> {
        self.finite(bits).filter(|term| term.significand != 0)
    }

    fn round_term(self, term: Term, mode: Rounding) -> u64 {
        self.round_wide(term.negative, term.significand, term.exponent, mode)
    }

    fn round_sum(self, a: Term, b: Term, mode: Rounding) -> u64 {
        let cancelled = self.zero(if a.negative == b.negative { a.negative } else { mode == Rounding::Down });
        match (a.significand, b.significand) {
            (0, 0) => return cancelled,
            (0, _) => return self.round_term(b, mode),
            (_, 0) => return self.round_term(a, mode),
            _ => {}
        }
        let (a, b) = (a.leading_at(125), b.leading_at(125));
        let (large, small) =
            if (a.exponent, a.significand) >= (b.exponent, b.significand) { (a, b) } else { (b, a) };
        let aligned = shift_right_sticky(small.significand, (large.exponent - small.exponent) as u32);
        let significand =
            if a.negative == b.negative { large.significand + aligned } else { large.significand - aligned };
        if significand == 0 { cancelled } else { self.round_term(Term { significand, ..large }, mode) }
    }

    #[inline]
    fn on_host(self, a: u64, b: u64, operation: impl Fn(f64, f64) -> f64) -> u64 {
        self.from_f64(operation(self.to_f64(a), self.to_f64(b)))
    }

    /// `a + b`.
    #[inline]
    pub fn add(self, a: u64, b: u64, mode: Rounding) -> u64 {
        if mode != Rounding::NearestEven
            && let (Some(a), Some(b)) = (self.finite(a), self.finite(b))
        {
            return self.round_sum(a, b, mode);
        }
        self.on_host(a, b, |a, b| a + b)
    }

    /// `a - b`.
    #[inline]
    pub fn sub(self, a: u64, b: u64, mode: Rounding) -> u64 {
        self.add(a, self.neg(b), mode)
    }

    /// `a * b`.
    #[inline]
    pub fn mul(self, a: u64, b: u64, mode: Rounding) -> u64 {
        if mode != Rounding::NearestEven
            && let (Some(a), Some(b)) = (self.finite(a), self.finite(b))
        {
            return self.round_term(a.times(b), mode);
        }
        self.on_host(a, b, |a, b| a * b)
    }

    /// `a / b`.
    #[inline]
    pub fn div(self, a: u64, b: u64, mode: Rounding) -> u64 {
        if mode != Rounding::NearestEven
            && let (Some(a), Some(b)) = (self.nonzero(a), self.nonzero(b))
        {
            let a = a.leading_at(126);
            let quotient = (a.significand / b.significand) | u128::from(a.significand % b.significand != 0);
            return self.round_wide(a.negative != b.negative, quotient, a.exponent - b.exponent, mode);
        }
        self.on_host(a, b, |a, b| a / b)
    }

    /// `a * b + c`, rounded once.
    #[inline]
    pub fn fma(self, a: u64, b: u64, c: u64, mode: Rounding) -> u64 {
        if (self, mode) == (Float::F32, Rounding::NearestEven) {
            let [a, b, c] = [a, b, c].map(|bits| f32::from_bits(bits as u32));
            return self.from_f64(a.mul_add(b, c).into());
        }
        if (self, mode) != (Float::F64, Rounding::NearestEven)
            && let (Some(a), Some(b), Some(c)) = (self.finite(a), self.finite(b), self.finite(c))
        {
            return self.round_sum(a.times(b), c, mode);
        }
        self.on_host(a, b, |a, b| a.mul_add(b, self.to_f64(c)))
    }

    /// The square root.
    pub fn sqrt(self, a: u64, mode: Rounding) -> u64 {
        if mode != Rounding::NearestEven
            && let Some(a) = self.nonzero(a).filter(|a| !a.negative)
        {
            let a = a.leading_at(125);
            let odd = a.exponent & 1;
            let square = a.significand << odd;
            let root = square.isqrt();
            return self.round_wide(
                false,
                root | u128::from(root * root != square),
                (a.exponent - odd) / 2,
                mode,
            );
        }
        self.from_f64(self.to_f64(a).sqrt())
    }

    /// The remainder of truncating division, which is exact and has the sign of `a`.
    pub fn rem(self, a: u64, b: u64) -> u64 {
        self.on_host(a, b, |a, b| a % b)
    }

    /// Flips the sign bit.
    #[inline]
    pub const fn neg(self, a: u64) -> u64 {
        a ^ self.sign_bit()
    }

    /// Clears the sign bit.
    #[inline]
    pub const fn abs(self, a: u64) -> u64 {
        a & !self.sign_bit()
    }

    /// Orders two values; `None` if either is a NaN. The two zeros are equal.
    #[inline]
    pub fn compare(self, a: u64, b: u64) -> Option<Ordering> {
        self.to_f64(a).partial_cmp(&self.to_f64(b))
    }

    /// The lesser value, with -0 below +0. One NaN is passed over unless `propagate_nan`.
    #[inline]
    pub fn min(self, a: u64, b: u64, propagate_nan: bool) -> u64 {
        self.extreme(a, b, propagate_nan, Ordering::Less)
    }

    /// The greater value, with +0 above -0. One NaN is passed over unless `propagate_nan`.
    #[inline]
    pub fn max(self, a: u64, b: u64, propagate_nan: bool) -> u64 {
        self.extreme(a, b, propagate_nan, Ordering::Greater)
    }

    #[inline]
    fn extreme(self, a: u64, b: u64, propagate_nan: bool, wanted: Ordering) -> u64 {
        let (x, y) = (self.to_f64(a), self.to_f64(b));
        match (x.is_nan(), y.is_nan()) {
            (false, false) if x.total_cmp(&y) == wanted => a,
            (false, false) => b,
            (false, true) if !propagate_nan => a,
            (true, false) if !propagate_nan => b,
            _ => self.nan(),
        }
    }
}
