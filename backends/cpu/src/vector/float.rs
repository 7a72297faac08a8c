//! Float arithmetic that rounds to the nearest.

use std::f64::consts::{LN_2, LOG2_E};

use bytemuck::{cast_slice, cast_slice_mut};
use num_traits::Float;
use tegula_ir::scalar::Rounding;
use tegula_ir::{Module, NanOrdering, Op, OpKind, ScalarType};

use super::format::{BF16, F16, F32, F64, FlushedF32, Format, Real};
use super::{Lane, Loop, Vectorised, binary, commutative, compare, ternary, unary};

/// Adding it to a small `f64` rounds that to an integer, which is then in the low bits.
pub(super) const ROUNDER: f64 = (3u64 << 51) as f64;

pub(super) fn of(module: &Module, op: Op) -> Option<Vectorised> {
    if Rounding::from(module.rounding(op)) != Rounding::NearestEven {
        return None;
    }
    match (module.scalar_type(module.operands(op)[0]), module.flush_to_zero(op)) {
        (ScalarType::F16, false) => in_format::<F16>(module, op),
        (ScalarType::BF16, false) => in_format::<BF16>(module, op),
        (ScalarType::F32, false) => in_format::<F32>(module, op),
        (ScalarType::F32, true) => in_format::<FlushedF32>(module, op),
        (ScalarType::F64, false) => in_format::<F64>(module, op),
        _ => None,
    }
}

fn on_bits<F: Format>(
    function: impl Fn(F::Real, F::Real) -> F::Real + Lane,
) -> impl Fn(F::Bits, F::Bits) -> F::Bits + Lane {
    #[inline(always)]
    move |a, b| function(F::value(a), F::value(b)).to::<F>()
}

fn in_format<F: Format>(module: &Module, op: Op) -> Option<Vectorised> {
    use OpKind::*;
    let propagate_nan = module.propagate_nan(op);
    let apply = match module.kind(op) {
        AddF => return Some(commutative(on_bits::<F>(|a, b| a + b))),
        MulF => return Some(commutative(on_bits::<F>(|a, b| a * b))),
        MaxF => return Some(commutative(on_bits::<F>(move |a, b| greater(a, b, propagate_nan)))),
        MinF => return Some(commutative(on_bits::<F>(move |a, b| -greater(-a, -b, propagate_nan)))),
        SubF => binary(on_bits::<F>(|a, b| a - b)),
        DivF => binary(on_bits::<F>(|a, b| a / b)),
        Fma => ternary(
            #[inline(always)]
            |a, b, c| F::fma(F::value(a), F::value(b), F::value(c)),
        ),
        Sqrt => unary(
            #[inline(always)]
            |a| F::value(a).sqrt().to::<F>(),
        ),
        Ceil => unary(
            #[inline(always)]
            |a| F::value(a).ceil().to::<F>(),
        ),
        Floor => unary(
            #[inline(always)]
            |a| F::value(a).floor().to::<F>(),
        ),
        Rsqrt => unary(
            #[inline(always)]
            |a| F::from_f64(F::value(a).into().sqrt().recip()),
        ),
        CmpF => compare(module.comparison(op), module.nan_ordering(op) == NanOrdering::Unordered, F::value),
        Exp => exponential::<F>(LOG2_E, f64::exp),
        Exp2 => exponential::<F>(1.0, f64::exp2),
        Cos => by_library::<F>(f64::cos),
        CosH => by_library::<F>(f64::cosh),
        Log => by_library::<F>(f64::ln),
        Log2 => by_library::<F>(f64::log2),
        Sin => by_library::<F>(f64::sin),
        SinH => by_library::<F>(f64::sinh),
        Tan => by_library::<F>(f64::tan),
        TanH => by_library::<F>(f64::tanh),
        _ => return None,
    };
    Some(apply.into())
}

/// +0 is above -0.
#[inline(always)]
fn greater<R: Real>(a: R, b: R, propagate_nan: bool) -> R {
    let nan_wins = if propagate_nan { a.is_nan() } else { b.is_nan() };
    if (a > b) | (a == b) & b.is_sign_negative() | nan_wins { a } else { b }
}

fn by_library<F: Format>(function: fn(f64) -> f64) -> Loop {
    unary(move |a| F::from_f64(function(F::value(a).into())))
}

/// `2^(scale * x)`, of which `library` is the host's function.
///
/// A series gives bounds on the result. Where they round apart, which is rare, the library is asked.
fn exponential<F: Format>(scale: f64, library: fn(f64) -> f64) -> Loop {
    /// The series errs by less than a quarter of this.
    const MARGIN: f64 = 1.0 / (1u64 << 34) as f64;
    const FACTORIALS: [[f64; 2]; 5] =
        [[1.0, 1.0], [2.0, 6.0], [24.0, 120.0], [720.0, 5040.0], [40320.0, 362880.0]];
    if size_of::<F::Bits>() == 8 {
        return by_library::<F>(library);
    }
    let series = unary(
        #[inline(always)]
        move |a| {
            let power = (F::value(a).into() * scale).clamp(-200.0, 200.0);
            let rounded = power + ROUNDER;
            let rest = (power - (rounded - ROUNDER)) * LN_2;
            // By pairs of terms, which halves the chain of dependent operations.
            let pairs = FACTORIALS.map(|[even, odd]| even.recip() + odd.recip() * rest);
            let fraction = pairs[..4].iter().rfold(pairs[4], |sum, pair| sum * (rest * rest) + pair);
            let value = fraction * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
            let (low, high) = (F::from_f64(value * (1.0 - MARGIN)), F::from_f64(value * (1.0 + MARGIN)));
            if low == high { low } else { F::from_f32(f32::NAN) }
        },
    );
    Loop(Box::new(move |operands, result| {
        series.run(operands, result);
        let results: &mut [F::Bits] = cast_slice_mut(result);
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
