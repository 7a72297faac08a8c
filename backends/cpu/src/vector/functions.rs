//! Elementary functions, which are the host's `f64` ones rounded to the format.
//!
//! The host's library does not vectorise. So a series gives bounds on the result, and the library is asked only where
//! those round apart, which is rare, or where the series gives a NaN.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

use bytemuck::{cast_slice, cast_slice_mut};
use multiversion::multiversion;
use tegula_ir::OpKind;

use super::format::Format;
use super::{Lane, Loop, unary};

/// Adding it to a small `f64` rounds that to an integer, which is then in the low bits.
pub(super) const ROUNDER: f64 = (3u64 << 51) as f64;

/// Each series errs by less than a quarter of this.
const MARGIN: f64 = 1.0 / (1u64 << 34) as f64;

pub(super) fn of<F: Format>(kind: OpKind) -> Option<Loop> {
    use OpKind::*;
    macro_rules! by_series {
        ($library:expr, |$x:ident| $series:expr) => {
            by_series::<F>(
                $library,
                #[inline(always)]
                move |$x| $series,
            )
        };
    }
    Some(match kind {
        Exp | Exp2 => {
            let (library, scale): (fn(f64) -> f64, _) =
                if kind == Exp { (f64::exp, LOG2_E) } else { (f64::exp2, 1.0) };
            by_series!(library, |x| exp2(x * scale))
        }
        Log | Log2 => {
            let (library, scale): (fn(f64) -> f64, _) =
                if kind == Log { (f64::ln, 1.0) } else { (f64::log2, LOG2_E) };
            by_series!(library, |x| ln(x) * scale)
        }
        Sin | Cos => {
            let (library, quarters): (fn(f64) -> f64, _) =
                if kind == Sin { (f64::sin, 0) } else { (f64::cos, 1) };
            by_series!(library, |x| sine(x, quarters))
        }
        TanH => by_series!(f64::tanh, |x| tanh(x)),
        CosH => by_library::<F>(f64::cosh),
        SinH => by_library::<F>(f64::sinh),
        Tan => by_library::<F>(f64::tan),
        _ => return None,
    })
}

fn by_library<F: Format>(function: fn(f64) -> f64) -> Loop {
    unary(move |a| F::from_f64(function(F::value(a).into())))
}

fn by_series<F: Format>(library: fn(f64) -> f64, series: impl Fn(f64) -> f64 + Lane) -> Loop {
    if size_of::<F::Bits>() == 8 {
        return by_library::<F>(library);
    }
    Loop(Box::new(move |operands, result| {
        let results: &mut [F::Bits] = cast_slice_mut(result);
        bound::<F, _>(cast_slice(operands[0]), results, series);
        let unsure = F::from_f32(f32::NAN);
        for (results, operands) in results.chunks_mut(32).zip(cast_slice(operands[0]).chunks(32)) {
            if results.iter().fold(false, |any, &result| any | (result == unsure)) {
                for (result, &a) in results.iter_mut().zip(operands).filter(|(result, _)| **result == unsure)
                {
                    *result = F::from_f64(library(F::value(a).into()));
                }
            }
        }
    }))
}

/// Gives a NaN where the bounds round apart. Unlike the simpler loops, it is not bound by memory, so wider vectors pay.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2+fma"))]
fn bound<F: Format, S: Fn(f64) -> f64>(operands: &[F::Bits], results: &mut [F::Bits], series: S) {
    for (result, &operand) in results.iter_mut().zip(operands) {
        let value = series(F::value(operand).into());
        let (low, high) = (F::from_f64(value * (1.0 - MARGIN)), F::from_f64(value * (1.0 + MARGIN)));
        *result = if low == high { low } else { F::from_f32(f32::NAN) };
    }
}

/// The sum of `x^i / divisors[i]`, by pairs of terms, which halves the chain of dependent operations.
#[inline(always)]
fn polynomial<const PAIRS: usize>(x: f64, divisors: [[f64; 2]; PAIRS]) -> f64 {
    let pairs = divisors.map(|[even, odd]| even.recip() + odd.recip() * x);
    pairs[..PAIRS - 1].iter().rfold(pairs[PAIRS - 1], |sum, pair| sum * (x * x) + pair)
}

/// `2^power` as a power of two, and the natural logarithm of the rest.
#[inline(always)]
fn split_power(power: f64) -> (f64, f64) {
    let power = power.clamp(-200.0, 200.0);
    let rounded = power + ROUNDER;
    (f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52), (power - (rounded - ROUNDER)) * LN_2)
}

#[inline(always)]
fn exp2(power: f64) -> f64 {
    let (whole, rest) = split_power(power);
    whole * polynomial(rest, [[1.0, 1.0], [2.0, 6.0], [24.0, 120.0], [720.0, 5040.0], [40320.0, 362880.0]])
}

/// From `e^2x - 1`, whose series leaves out the 1 so that nothing cancels near 0.
#[inline(always)]
fn tanh(x: f64) -> f64 {
    let (whole, rest) = split_power(2.0 * LOG2_E * x.abs());
    let factorials = [[1.0, 2.0], [6.0, 24.0], [120.0, 720.0], [5040.0, 40320.0], [362880.0, 3628800.0]];
    let less_one = whole * rest * polynomial(rest, factorials) + (whole - 1.0);
    (less_one / (less_one + 2.0)).copysign(x)
}

/// `x` is a power of two times `m`, near 1, and `ln m = 2 atanh((m - 1) / (m + 1))`.
#[inline(always)]
fn ln(x: f64) -> f64 {
    let biased = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
    let m = f64::from_bits(x.to_bits().wrapping_add(1f64.to_bits()).wrapping_sub(biased << 52));
    let exponent = f64::from_bits(ROUNDER.to_bits() + biased) - (ROUNDER + 1023.0);
    let ratio = (m - 1.0) / (m + 1.0);
    let atanh = ratio * polynomial(ratio * ratio, [[1.0, 3.0], [5.0, 7.0], [9.0, 11.0], [13.0, 15.0]]);
    if (x > 0.0) & (x < f64::INFINITY) { exponent * LN_2 + 2.0 * atanh } else { f64::NAN }
}

/// The sine of `x` and this many quarter turns.
#[inline(always)]
fn sine(x: f64, quarters: u64) -> f64 {
    /// A quarter turn in two parts, of which the first times the count of them is exact.
    const HIGH: f64 = f64::from_bits(FRAC_PI_2.to_bits() >> 20 << 20);
    const LOW: f64 = FRAC_PI_2 - HIGH + 6.123233995736766e-17;
    let rounded = x * FRAC_2_PI + ROUNDER;
    let (count, quadrant) = (rounded - ROUNDER, rounded.to_bits().wrapping_add(quarters));
    let rest = x - count * HIGH - count * LOW;
    let sine = rest
        * polynomial(
            -rest * rest,
            [[1.0, 6.0], [120.0, 5040.0], [362880.0, 39916800.0], [6227020800.0, 1307674368000.0]],
        );
    let cosine = polynomial(
        -rest * rest,
        [[1.0, 2.0], [24.0, 720.0], [40320.0, 3628800.0], [479001600.0, 87178291200.0]],
    );
    let value = if quadrant & 1 == 0 { sine } else { cosine };
    // The rest is off by under 2^-84 for each quarter turn, which must be small beside it.
    let is_sure = (count.abs() < 1e6) & (rest.abs() >= count.abs() / (1u64 << 44) as f64);
    if is_sure { f64::from_bits(value.to_bits() ^ (quadrant & 2) << 62) } else { f64::NAN }
}
