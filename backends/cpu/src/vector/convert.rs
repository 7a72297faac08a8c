//! Conversions.

use bytemuck::cast_slice_mut;
use tegula_ir::scalar::{Elementwise, Rounding};
use tegula_ir::{Module, Op, OpKind, Overflow, ScalarType, Signedness};

use super::format::{BF16, E4M3, E5M2, F16, F32, F64, Format, Real, TF32};
use super::functions::ROUNDER;
use super::{Loop, Vectorised, unary};

/// Evaluates `$body` with `$T` as the type on the right of the pattern that matches.
macro_rules! with_type {
    ($T:ident = match $key:expr; $($pattern:pat => $ty:ty),+; $body:expr) => {
        match $key {
            $($pattern => {
                type $T = $ty;
                Some($body)
            })+
            _ => None,
        }
    };
}

/// `$T` is the unsigned integer that holds an element of type `$ty`.
macro_rules! with_word {
    ($T:ident = $ty:expr; $body:expr) => {
        with_type!($T = match $ty.bytes(); 1 => u8, 2 => u16, 4 => u32, 8 => u64; $body)
    };
}

/// `$T` is the host's integer with the values of `$ty`.
macro_rules! with_integer {
    ($T:ident = $ty:expr, $signed:expr; $body:expr) => {
        with_type!($T = match ($ty.bits(), $signed);
            (..=8, false) => u8, (16, false) => u16, (32, false) => u32, (64, false) => u64,
            (8, true) => i8, (16, true) => i16, (32, true) => i32, (64, true) => i64; $body)
    };
}

/// `$F` is the format of `$ty`, if arithmetic is done in that.
macro_rules! with_format {
    ($F:ident = $ty:expr; $body:expr) => {
        with_type!($F = match $ty;
            ScalarType::F16 => F16, ScalarType::BF16 => BF16, ScalarType::F32 => F32, ScalarType::F64 => F64; $body)
    };
}

pub(super) fn of(module: &Module, op: Op, exact: Elementwise) -> Option<Vectorised> {
    let [from, to] = [module.operands(op)[0], module.result(op)].map(|value| module.element(value).storage());
    let (signed, mode) = (module.signedness(op) == Signedness::Signed, Rounding::from(module.rounding(op)));
    let apply = match (module.kind(op), mode) {
        (OpKind::FToI, Rounding::Zero) if to.bits() >= 8 => return float_to_integer(from, to, signed),
        (OpKind::FToI, _) => return None,
        (OpKind::FToF, Rounding::NearestEven) => between_floats(from, to),
        (OpKind::IToF, Rounding::NearestEven) => integer_to_float(from, to, signed),
        (OpKind::FToF | OpKind::IToF, _) => None,
        _ if module.overflow(op) != Overflow::None => return None,
        _ => between_integers(from, to, signed),
    };
    apply.or_else(|| by_table(from, to, |bits| exact.apply([bits; 3]))).map(Vectorised::from)
}

/// Exact for floats, and for integers of up to 32 bits.
pub(crate) fn to_f64(ty: ScalarType, signed: bool) -> Loop {
    let (direct, value): (_, &dyn Fn(u64) -> f64) = match ty.float() {
        Some(format) => (between_floats(ty, ScalarType::F64), &move |bits| format.to_f64(bits)),
        None => (integer_to_float(ty, ScalarType::F64, signed), &|bits| ty.int().value(bits, signed) as f64),
    };
    let table = || by_table(ty, ScalarType::F64, |bits| value(bits).to_bits());
    direct.or_else(table).expect("every type wider than a byte has a loop")
}

/// To the type of a product's sums. An integer wraps.
pub(crate) fn from_f64(ty: ScalarType) -> Loop {
    between_floats(ScalarType::F64, ty).unwrap_or_else(|| unary(|sum: f64| sum as i64 as u32))
}

/// For a source of at most a byte.
fn by_table(from: ScalarType, to: ScalarType, convert: impl Fn(u64) -> u64) -> Option<Loop> {
    let table: [u64; 256] =
        (from.bytes() == 1).then(|| std::array::from_fn(|bits| convert(bits as u64 & from.mask())))?;
    with_word!(T = to; Loop(Box::new(move |[source, ..], result| {
        let results: &mut [T] = cast_slice_mut(result);
        results.iter_mut().zip(source).for_each(|(to, &from)| *to = table[usize::from(from)] as T);
    })))
}

fn between_integers(from: ScalarType, to: ScalarType, signed: bool) -> Option<Loop> {
    // Flipping the sign bit and then taking it away spreads it over the higher bits.
    let (sign, mask) = (u64::from(signed && from.bits() < to.bits()) << (from.bits() - 1), to.mask());
    with_word!(A = from; with_word!(R = to; unary(move |a: A| (a as R ^ sign as R).wrapping_sub(sign as R) & mask as R)))?
}

fn between_floats(from: ScalarType, to: ScalarType) -> Option<Loop> {
    fn convert<A: Format, R: Format>() -> Loop {
        unary(
            #[inline(always)]
            |a| A::value(a).to::<R>(),
        )
    }
    fn convert_to<A: Format>(to: ScalarType) -> Option<Loop> {
        match to {
            ScalarType::TF32 => Some(convert::<A, TF32>()),
            ScalarType::F8E4M3FN => Some(convert::<A, E4M3>()),
            ScalarType::F8E5M2 => Some(convert::<A, E5M2>()),
            _ => with_format!(R = to; convert::<A, R>()),
        }
    }
    match from {
        ScalarType::TF32 => with_format!(R = to; convert::<TF32, R>()),
        _ => with_format!(A = from; convert_to::<A>(to))?,
    }
}

fn integer_to_float(from: ScalarType, to: ScalarType, signed: bool) -> Option<Loop> {
    match to {
        ScalarType::F32 => with_integer!(A = from, signed; unary(|a: A| a as f32)),
        ScalarType::F64 => with_integer!(A = from, signed; unary(|a: A| a as f64)),
        // An `f32` holds every integer that does not overflow an `f16`.
        ScalarType::F16 => with_integer!(A = from, signed; unary(|a: A| F16::from_f32(a as f32))),
        ScalarType::BF16 if from.bits() <= 32 => {
            with_integer!(A = from, signed; unary(|a: A| BF16::from_f64(a as f64)))
        }
        _ => None,
    }
}

/// The bits of an `f32` as an `i32`, in twice as many lanes as the way through `f64` has.
#[inline(always)]
fn truncate(bits: u32) -> i32 {
    let (magnitude, sign) = (bits << 1 >> 1, bits as i32 >> 31);
    let whole = (bits << 8 | 1 << 31).unbounded_shr(158u32.wrapping_sub(magnitude >> 23));
    match magnitude {
        _ if magnitude > f32::INFINITY.to_bits() => 0,
        _ if magnitude >> 23 >= 158 => i32::MAX ^ sign,
        _ => (whole as i32 ^ sign).wrapping_sub(sign),
    }
}

/// Truncates. What is out of range is clamped, and a NaN gives 0.
fn float_to_integer(from: ScalarType, to: ScalarType, signed: bool) -> Option<Vectorised> {
    fn convert<F: Format>(to: ScalarType, signed: bool) -> Option<Vectorised> {
        let (least, greatest) = to.int().range(signed);
        let (least, greatest) = (least as f64, greatest as f64);
        let value = |a| -> f64 { F::value(a).into() };
        let apply = match (to.bits(), signed) {
            (64, true) => unary(move |a| value(a) as i64),
            (64, false) => unary(move |a| value(a) as u64),
            // A cast would do the same as these two, but does not vectorise.
            (32, true) if size_of::<F::Real>() == 4 => unary(
                #[inline(always)]
                |a| truncate(F::value(a).to::<F32>()),
            ),
            (bits, _) => {
                with_type!(R = match bits; 8 => u8, 16 => u16, 32 => u32; unary(#[inline(always)] move |a| {
                    let whole = if value(a).is_nan() { 0.0 } else { value(a).trunc() };
                    let whole = if whole < least { least } else { whole };
                    (if whole > greatest { greatest } else { whole } + ROUNDER).to_bits() as R
                }))?
            }
        };
        let doubt = unary(
            #[inline(always)]
            move |a| u8::from(!((value(a) >= least) & (value(a) < greatest + 1.0))),
        );
        Some(Vectorised::from(apply).doubting(Some(doubt)))
    }
    with_format!(F = from; convert::<F>(to, signed))?
}
