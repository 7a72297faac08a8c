//! Exponentials and hyperbolic functions.

use std::f64::consts::LN_2;

use super::coefficients::TANH_REACH;
use super::real::Real;
use crate::thread::Ty::{F32, S32, U32};
use crate::thread::{Cmp, FloatOp, Round};

fn hardware_exp2<'a, 'b>(x: Real<'a, 'b>) -> Real<'a, 'b> {
    x.apply(FloatOp::Ex2, Round::Approx.ftz(true), &[])
}

/// The `f32` exponential in eight instructions: `2^k * ex2(x * log2(e) - k)`. Where `k` is clamped the
/// second factor makes up the difference, and so overflow, underflow and NaN need no tests. Rounding `k` down gives
/// `ex2` the arguments that it has under PyTorch, and so the same results.
pub(super) fn fast_exp<'a, 'b>(x: Real<'a, 'b>) -> Real<'a, 'b> {
    let (math, [log2e, log2e_rest]) = (x.math, x.math.table.log2e);
    let biased = math.rounder() + 127.0;
    // Saturation clamps at no cost, so `k` goes from -126 to 126 as this does from 0 to 1.
    let share = x.apply(FloatOp::FmaSat, Round::Rn, &[math.constant(log2e / 252.0), math.constant(0.5)]);
    let field = share.apply(FloatOp::Fma, Round::Rm, &[math.constant(252.0), math.constant(biased - 126.0)]);
    let fraction = x.fma(log2e_rest, x.fma(log2e, -(field - biased)));
    hardware_exp2(fraction) * math.real(math.with(|b| b.shl(U32, field.operand, 23)))
}

/// `x` cut to where `2^(x / unit)` has just overflowed or vanished; a NaN stays.
fn clamp<'a, 'b>(x: Real<'a, 'b>, unit: f64) -> Real<'a, 'b> {
    let limit = 1.5 * f64::from(x.math.bias) * unit;
    x.unless(x.is(Cmp::Gt, limit), limit).unless(x.is(Cmp::Lt, -limit), -limit)
}

/// `exp(r) * 2^(k + shift)`, with `k` in the low bits of `rounded`. Two factors reach the subnormals.
fn scaled_exp<'a, 'b>(r: Real<'a, 'b>, rounded: Real<'a, 'b>, shift: i32) -> Real<'a, 'b> {
    let (math, bits, rounder) = (r.math, rounded.low_word(), r.math.constant(r.math.rounder()).low_word());
    let halves = math.with(|b| {
        let k = b.sub(S32, bits, rounder);
        let exponent = b.add(S32, k, shift);
        let half = b.shr(S32, exponent, 1);
        [half, b.sub(S32, exponent, half)]
    });
    ((r * r).fma(r.polynomial(math.table.exp), r) + 1.0)
        * math.power_of_two(halves[0])
        * math.power_of_two(halves[1])
}

/// `exp(x + rest) * 2^shift`, where `rest` is below the last bit of `x`.
pub(super) fn exp<'a, 'b>(x: Real<'a, 'b>, rest: Option<Real<'a, 'b>>, shift: i32) -> Real<'a, 'b> {
    let (math, [ln2, ln2_rest]) = (x.math, x.math.table.ln2);
    let clamped = clamp(x, LN_2);
    let rounded = clamped.fma(math.table.log2e[0], math.rounder());
    let k = rounded - math.rounder();
    let reduced = k.fma(-ln2, clamped);
    let r = match rest {
        Some(rest) => reduced + k.fma(-ln2_rest, rest.unless(clamped.is(Cmp::Ne, x), 0.0)),
        None => k.fma(-ln2_rest, reduced),
    };
    scaled_exp(r, rounded, shift)
}

pub(super) fn exp2<'a, 'b>(x: Real<'a, 'b>) -> Real<'a, 'b> {
    let clamped = clamp(x, 1.0);
    let rounded = clamped + x.math.rounder();
    scaled_exp((clamped - (rounded - x.math.rounder())) * LN_2, rounded, 0)
}

/// `(exp(a) + sign * exp(-a)) / 2`. Halving first keeps the last binade from overflowing.
fn half_sum<'a, 'b>(a: Real<'a, 'b>, sign: f64) -> Real<'a, 'b> {
    let half = exp(a, None, -1);
    half.reciprocal().fma(0.25 * sign, half)
}

pub(super) fn cosh<'a, 'b>(x: Real<'a, 'b>) -> Real<'a, 'b> {
    half_sum(x.abs(), 1.0)
}

pub(super) fn sinh<'a, 'b>(x: Real<'a, 'b>) -> Real<'a, 'b> {
    let a = x.abs();
    half_sum(a, -1.0).unless(a.is(Cmp::Lt, 1.0), a.odd_series(x.math.table.sinh)).times_sign_of(x)
}

pub(super) fn tanh<'a, 'b>(x: Real<'a, 'b>) -> Real<'a, 'b> {
    let (math, a) = (x.math, x.abs());
    let large = if math.ty == F32 {
        (hardware_exp2(a * (2.0 * math.table.log2e[0])) + 1.0).reciprocal().fma(-2.0, 1.0)
    } else {
        // The same, corrected for the roundings of the sum and the reciprocal. From 20 on it is 1.
        let (sum, sum_error) =
            exp(a.unless(a.is(Cmp::Gt, 20.0), 20.0) * 2.0, None, -1).exact_sum(math.constant(0.5));
        let r = sum.reciprocal();
        let (rough, rough_error) = math.constant(1.0).exact_sum(-r);
        rough + r.fma(r.fma(sum_error, r.fma(sum, -1.0)), rough_error)
    };
    large.unless(a.is(Cmp::Lt, TANH_REACH), a.odd_series(math.table.tanh)).times_sign_of(x)
}
