//! Float arithmetic that rounds to the nearest.

use num_traits::Float;
use tegula_ir::scalar::Rounding;
use tegula_ir::{Module, NanOrdering, Op, OpKind, ScalarType};

use super::format::{BF16, F16, F32, F64, FlushedF32, Format, Real};
use super::{Lane, Vectorised, binary, commutative, compare, functions, ternary, unary};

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
        kind => functions::of::<F>(kind)?,
    };
    Some(apply.into())
}

/// +0 is above -0.
#[inline(always)]
fn greater<R: Real>(a: R, b: R, propagate_nan: bool) -> R {
    let nan_wins = if propagate_nan { a.is_nan() } else { b.is_nan() };
    if (a > b) | (a == b) & b.is_sign_negative() | nan_wins { a } else { b }
}
