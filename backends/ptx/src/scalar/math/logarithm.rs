//! Logarithms and powers.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::exponential::exp;
use super::real::Real;
use crate::thread::Ty::{F32, S32};
use crate::thread::{Cmp, Round};

/// A positive finite `x` as `(1 + f) * 2^e`, with `1 + f` between `lowest` and twice that.
fn decompose<'a, 'b>(x: Real<'a, 'b>, lowest: f64) -> (Real<'a, 'b>, Real<'a, 'b>) {
    let math = x.math;
    let (int, lift) = (math.ty.class().signed(), math.fraction_bits);
    let subnormal = x.is(Cmp::Lt, 2f64.powi(1 - math.bias));
    let (normal, lowest) = (x.unless(subnormal, x * (1u64 << lift) as f64), math.constant(lowest));
    let [significand, exponent] = math.with(|b| {
        let above = b.sub(int, normal.operand, lowest.operand);
        let (exponent, field) = (b.shr(int, above, lift), b.and(int, above, u64::MAX << lift));
        let (exponent, lifted) = (b.cvt(S32, int, exponent), b.selp(S32, subnormal, lift, 0));
        let exponent = b.sub(S32, exponent, lifted);
        [b.sub(int, normal.operand, field), b.cvt_float(math.ty, S32, Round::Rn, &[exponent])]
    });
    (math.real(significand) - 1.0, math.real(exponent))
}

/// `result`, unless `x` is no positive finite number.
fn with_special_cases<'a, 'b>(x: Real<'a, 'b>, result: Real<'a, 'b>) -> Real<'a, 'b> {
    let result = result.unless(x.is(Cmp::Eq, f64::INFINITY), x).unless(x.is(Cmp::Eq, 0.0), f64::NEG_INFINITY);
    result.unless(x.is(Cmp::Ltu, 0.0), f64::NAN)
}

/// The logarithm of a positive finite `x` as a sum of two floats, good to some ten bits more than one.
/// It is `e ln 2 + 2 atanh(s)` with `s = f / (2 + f)`.
fn long_log<'a, 'b>(x: Real<'a, 'b>) -> (Real<'a, 'b>, Real<'a, 'b>) {
    let (math, table, (f, e)) = (x.math, x.math.table, decompose(x, FRAC_1_SQRT_2));
    let (divisor, divisor_rest) = math.constant(2.0).exact_sum(f);
    let reciprocal = divisor.reciprocal();
    let s = f * reciprocal;
    let s_rest = (-s).fma(divisor_rest, (-s).fma(divisor, f)) * reciprocal;

    let (square, square_rest) = s.exact_product(s);
    let square_rest = (s + s).fma(s_rest, square_rest);
    let (cube, cube_rest) = square.exact_product(s);
    let cube_rest = square.fma(s_rest, square_rest.fma(s, cube_rest));
    let slope = square.polynomial(table.atanh);
    let (series, series_rest) = math.constant(table.two_thirds[0]).exact_sum(square * slope);
    let series_rest = square_rest.fma(slope, series_rest + table.two_thirds[1]);
    let (tail, tail_rest) = cube.exact_product(series);
    let tail_rest = cube.fma(series_rest, cube_rest.fma(series, tail_rest));

    let (head, first_error) = (e * table.ln2[0]).exact_sum(s + s);
    let (sum, second_error) = head.exact_sum(tail);
    sum.exact_sum(e.fma(table.ln2[1], s_rest.fma(2.0, tail_rest) + (first_error + second_error)))
}

pub(super) fn log<'a, 'b>(x: Real<'a, 'b>, base_two: bool) -> Real<'a, 'b> {
    let [log2e, log2e_rest] = x.math.table.log2e;
    let result = if x.math.ty == F32 && base_two {
        let (f, e) = decompose(x, FRAC_1_SQRT_2);
        f.fma(log2e, f * (f * f.polynomial(x.math.table.log2))) + e
    } else if x.math.ty == F32 {
        let (f, e) = decompose(x, 2.0 / 3.0);
        e.fma(LN_2, (f * f.polynomial(x.math.table.log)).fma(f, f))
    } else {
        let (log, rest) = long_log(x);
        if base_two { log.fma(log2e, log.fma(log2e_rest, rest * log2e)) } else { log }
    };
    with_special_cases(x, result)
}

/// With the special cases of C's `pow`.
pub(super) fn pow<'a, 'b>(x: Real<'a, 'b>, y: Real<'a, 'b>) -> Real<'a, 'b> {
    let (math, base) = (x.math, x.abs());
    let (log, log_rest) = long_log(base);
    let (product, product_rest) = with_special_cases(base, log).exact_product(y);
    let magnitude = exp(product, Some(log_rest.fma(y, product_rest)), 0);
    let unit_base = math.both(base.is(Cmp::Eq, 1.0), y.is(Cmp::Eq, y));
    let magnitude =
        magnitude.unless(math.either(unit_base, math.either(x.is(Cmp::Eq, 1.0), y.is(Cmp::Eq, 0.0))), 1.0);

    let odd = (y * 0.5).whole(Round::Rzi).fma(-2.0, y).abs().is(Cmp::Eq, 1.0);
    let finite_negative = math.both(x.is(Cmp::Lt, 0.0), x.is(Cmp::Gt, f64::NEG_INFINITY));
    let complex = math.both(finite_negative, y.whole(Round::Rzi).is(Cmp::Ne, y));
    magnitude.unless(odd, magnitude.times_sign_of(x)).unless(complex, f64::NAN)
}
