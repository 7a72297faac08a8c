//! Float formats as the host's `f32` and `f64`, with no branches. Rounding is to the nearest, ties to even.

use std::marker::PhantomData;

use bytemuck::Pod;
use num_traits::{AsPrimitive, Float};

/// A float type of the host.
pub(super) trait Real: Float + Into<f64> + 'static {
    fn to<F: Format>(self) -> F::Bits;
}

impl Real for f32 {
    #[inline(always)]
    fn to<F: Format>(self) -> F::Bits {
        F::from_f32(self)
    }
}

impl Real for f64 {
    #[inline(always)]
    fn to<F: Format>(self) -> F::Bits {
        F::from_f64(self)
    }
}

pub(super) trait Format: Sized + 'static {
    type Bits: Pod + Eq;
    /// The format itself, or one with over twice its precision: the five basic operations may then round twice.
    type Real: Real;

    fn value(bits: Self::Bits) -> Self::Real;
    fn from_f32(value: f32) -> Self::Bits;
    fn from_f64(value: f64) -> Self::Bits;

    #[inline(always)]
    fn fma(a: Self::Real, b: Self::Real, c: Self::Real) -> Self::Bits {
        a.mul_add(b, c).to::<Self>()
    }
}

pub(super) struct F64;

impl Format for F64 {
    type Bits = u64;
    type Real = f64;

    #[inline(always)]
    fn value(bits: u64) -> f64 {
        f64::from_bits(bits)
    }

    #[inline(always)]
    fn from_f32(value: f32) -> u64 {
        F64::from_f64(value.into())
    }

    #[inline(always)]
    fn from_f64(value: f64) -> u64 {
        if value.is_nan() { u64::MAX >> 1 } else { value.to_bits() }
    }
}

pub(super) type F32 = Single<false>;
/// Subnormal operands and results count as zero.
pub(super) type FlushedF32 = Single<true>;

pub(super) struct Single<const FLUSH: bool>;

impl<const FLUSH: bool> Single<FLUSH> {
    #[inline(always)]
    fn flush(bits: u32) -> u32 {
        if FLUSH && bits & INFINITY == 0 { bits & SIGN } else { bits }
    }
}

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = f32::INFINITY.to_bits();

impl<const FLUSH: bool> Format for Single<FLUSH> {
    type Bits = u32;
    type Real = f32;

    #[inline(always)]
    fn value(bits: u32) -> f32 {
        f32::from_bits(Self::flush(bits))
    }

    #[inline(always)]
    fn from_f32(value: f32) -> u32 {
        if value.is_nan() { !SIGN } else { Self::flush(value.to_bits()) }
    }

    #[inline(always)]
    fn from_f64(value: f64) -> u32 {
        Self::from_f32(value as f32)
    }
}

pub(super) type F16 = Narrow<u16, 5, 10, 0x7c00>;
pub(super) type BF16 = Narrow<u16, 8, 7, 0x7f80>;
pub(super) type TF32 = Narrow<u32, 8, 10, 0x3fc00>;
/// The 8-bit formats saturate, and are only rounded to: tables read them.
pub(super) type E4M3 = Narrow<u8, 4, 3, 0x7e>;
pub(super) type E5M2 = Narrow<u8, 5, 2, 0x7b>;

/// `OVERFLOW` is the exponent and fraction fields of what is too large.
pub(super) struct Narrow<Bits, const EXPONENT: u32, const FRACTION: u32, const OVERFLOW: u32>(
    PhantomData<Bits>,
);

impl<Bits, const EXPONENT: u32, const FRACTION: u32, const OVERFLOW: u32>
    Narrow<Bits, EXPONENT, FRACTION, OVERFLOW>
{
    const WIDTH: u32 = 8 * size_of::<Bits>() as u32;
    const PADDING: u32 = Self::WIDTH - 1 - EXPONENT - FRACTION;
    const ALL_ONES: u32 = (1 << (EXPONENT + FRACTION)) - 1;
    /// The fraction bits of an `f32` that it lacks.
    const DROPPED: u32 = 23 - FRACTION;
    /// How much greater the exponent field of an `f32` is.
    const REBIAS: u32 = 128 - (1 << (EXPONENT - 1));
    /// The `f32` whose last place is worth the least subnormal, so that adding to it counts those.
    const SUBNORMAL_COUNTER: f32 = f32::from_bits((Self::REBIAS + 1 + Self::DROPPED) << 23);
}

/// `value + error` as an `f32` whose last bit is set unless it is exact, which a later rounding cannot get wrong.
#[inline(always)]
fn round_to_odd(value: f64, error: f64) -> f32 {
    let nearest = value as f32;
    let rest = (value - f64::from(nearest)) + error;
    let outward = if nearest.is_sign_negative() { -rest } else { rest };
    f32::from_bits((nearest.to_bits() - u32::from(outward < 0.0)) | u32::from(outward.abs() > 0.0))
}

impl<Bits, const EXPONENT: u32, const FRACTION: u32, const OVERFLOW: u32> Format
    for Narrow<Bits, EXPONENT, FRACTION, OVERFLOW>
where
    Bits: Pod + Eq + Into<u32>,
    u32: AsPrimitive<Bits>,
{
    type Bits = Bits;
    type Real = f32;

    #[inline(always)]
    fn value(bits: Bits) -> f32 {
        let (sign, code) =
            (bits.into() << (32 - Self::WIDTH) & SIGN, bits.into() >> Self::PADDING & Self::ALL_ONES);
        let magnitude = if Self::REBIAS == 0 {
            code << Self::DROPPED
        } else if code >= OVERFLOW {
            code << Self::DROPPED | INFINITY
        } else if code >> FRACTION == 0 {
            (f32::from_bits(Self::SUBNORMAL_COUNTER.to_bits() + code) - Self::SUBNORMAL_COUNTER).to_bits()
        } else {
            (code << Self::DROPPED) + (Self::REBIAS << 23)
        };
        f32::from_bits(sign | magnitude)
    }

    #[inline(always)]
    fn from_f32(value: f32) -> Bits {
        let (sign, magnitude) = ((value.to_bits() & SIGN) >> (32 - Self::WIDTH), value.to_bits() & !SIGN);
        let code = if Self::REBIAS != 0 && magnitude >> 23 <= Self::REBIAS {
            (value.abs() + Self::SUBNORMAL_COUNTER).to_bits().wrapping_sub(Self::SUBNORMAL_COUNTER.to_bits())
        } else {
            let nearly_half = (1 << (Self::DROPPED - 1)) - 1 + (magnitude >> Self::DROPPED & 1);
            (magnitude + nearly_half).wrapping_sub(Self::REBIAS << 23) >> Self::DROPPED
        };
        if value.is_nan() {
            Self::ALL_ONES << Self::PADDING
        } else {
            sign | code.min(OVERFLOW) << Self::PADDING
        }
        .as_()
    }

    #[inline(always)]
    fn from_f64(value: f64) -> Bits {
        Self::from_f32(round_to_odd(value, 0.0))
    }

    /// The product is exact in `f64`, and so is the error of the sum (Knuth's two-sum).
    #[inline(always)]
    fn fma(a: f32, b: f32, c: f32) -> Bits {
        let (product, c) = (f64::from(a) * f64::from(b), f64::from(c));
        let sum = product + c;
        let share = sum - product;
        Self::from_f32(round_to_odd(sum, (product - (sum - share)) + (c - share)))
    }
}
