//! Conversions between number types.

use tegula_ir::scalar::{Float, Int, Rounding};
use tegula_ir::{Module, Op, OpKind, ScalarType};

use super::integer::{extend, truncate};
use super::narrow::{modifier, narrow, round_to_odd, to_f16, widen};
use super::{integer_ty, is_signed, small_integers};
use crate::thread::Ty::{F16, F32, F64, U32};
use crate::thread::{Builder, Class, Cmp, FloatOp, Operand, Round, Ty};

/// Converts between any two number types. Floats round to nearest even, and towards zero on their way
/// to an integer; `signed` says how integers are read.
pub fn convert(b: &mut Builder, from: ScalarType, to: ScalarType, signed: bool, value: Operand) -> Operand {
    convert_rounding(b, from, to, signed, Rounding::NearestEven, value)
}

pub(super) fn emit(b: &mut Builder, module: &Module, op: Op, value: Operand) -> Operand {
    let [from, to] = [module.operands(op)[0], module.result(op)].map(|value| module.element(value).storage());
    if matches!(module.kind(op), OpKind::Bitcast | OpKind::IntToPtr | OpKind::PtrToInt | OpKind::PtrToPtr) {
        return value;
    }
    if let (Some(from), ScalarType::I1, false) = (from.float(), to, module.saturating(op)) {
        let (ty, value) = comparable(b, from, value);
        return b.setp(Cmp::Neu, ty, value, Operand::ZERO);
    }
    let result = convert_rounding(b, from, to, is_signed(module, op), module.rounding(op).into(), value);
    // `cvt` gives zero for a NaN only when neither side has 64 bits.
    match from.float() {
        Some(from) if module.saturating(op) && from.bits().max(to.bits()) == 64 => {
            let (ty, value) = comparable(b, from, value);
            let is_nan = b.setp(Cmp::Nan, ty, value, value);
            b.selp(super::class_of(to), is_nan, 0, result)
        }
        _ => result,
    }
}

/// `value` in a type that every float instruction takes.
fn comparable(b: &mut Builder, from: Float, value: Operand) -> (Ty, Operand) {
    if from == Float::F64 { (F64, value) } else { (F32, widen(b, from, value)) }
}

fn convert_rounding(
    b: &mut Builder,
    from: ScalarType,
    to: ScalarType,
    signed: bool,
    mode: Rounding,
    value: Operand,
) -> Operand {
    match (from.float(), to.float()) {
        _ if from == to => b.snapshot(value),
        (Some(from), Some(to)) => float_to_float(b, from, to, mode, value),
        (Some(from), None) => float_to_int(b, from, to, signed, value),
        (None, Some(to)) => int_to_float(b, from, to, signed, mode, value),
        (None, None) => {
            let class = Class::holding(to.bits());
            let extended = extend(b, from, value, integer_ty(class, signed));
            truncate(b, class, extended, to)
        }
    }
}

fn float_to_float(b: &mut Builder, from: Float, to: Float, mode: Rounding, value: Operand) -> Operand {
    let saturate = to.bits() <= 8;
    if let Operand::Imm(bits) = value {
        return if saturate { to.convert_saturating(from, bits, mode) } else { to.convert(from, bits, mode) }
            .into();
    }
    if to == Float::F16
        && let Some(half) = to_f16(b, from, value)
    {
        return half;
    }
    let single = match (from, to, modifier(mode)) {
        (Float::F64, Float::F32, Some(round)) => return b.cvt_float(F32, F64, round, &[value]),
        (Float::F64, Float::F32, None) => return nearest_away_f32(b, value),
        (Float::F64, Float::F16, Some(round)) => return b.cvt_float(F16, F64, round, &[value]),
        (Float::F64, ..) => round_to_odd(b, |b, round| b.cvt_float(F32, F64, round, &[value])),
        _ => widen(b, from, value),
    };
    if to == Float::F64 {
        b.cvt_float(F64, F32, Round::Exact, &[single])
    } else {
        narrow(b, to, single, mode, saturate)
    }
}

/// Differs from nearest even only halfway between two neighbours.
fn nearest_away_f32(b: &mut Builder, value: Operand) -> Operand {
    let [even, inner] = [Round::Rn, Round::Rz].map(|round| b.cvt_float(F32, F64, round, &[value]));
    let outer = b.add(U32, inner, 1);
    let neighbours = [inner, outer].map(|single| b.cvt_float(F64, F32, Round::Exact, &[single]));
    let sum = b.float(FloatOp::Add, F64, Round::Rn, &neighbours);
    let middle = b.float(FloatOp::Mul, F64, Round::Rn, &[sum, 0.5f64.into()]);
    let is_tie = b.setp(Cmp::Eq, F64, middle, value);
    b.selp(F32, is_tie, outer, even)
}

fn float_to_int(b: &mut Builder, from: Float, to: ScalarType, signed: bool, value: Operand) -> Operand {
    let (source, value) = comparable(b, from, value);
    let class = Class::holding(to.bits().max(32));
    let ty = integer_ty(class, signed);
    let mut whole = b.cvt_float(ty, source, Round::Rzi, &[value]);
    if to.bits() < 32 {
        let (least, greatest) = Int::new(to.bits()).range(signed);
        whole = b.max(ty, whole, least as i64);
        whole = b.min(ty, whole, greatest as i64);
    }
    truncate(b, class, whole, to)
}

fn int_to_float(
    b: &mut Builder,
    from: ScalarType,
    to: Float,
    signed: bool,
    mode: Rounding,
    value: Operand,
) -> Operand {
    let saturate = to.bits() <= 8;
    if let Operand::Imm(bits) = value {
        let convert = if saturate { Float::from_int_saturating } else { Float::from_int };
        return convert(to, Int::new(from.bits()), bits, signed, mode).into();
    }
    let ty = integer_ty(Class::holding(from.bits().max(32)), signed);
    let value = extend(b, from, value, ty);
    let round = modifier(mode).unwrap_or(Round::Rn);
    let single = match to {
        Float::F64 => return b.cvt_float(F64, ty, round, &[value]),
        Float::F32 if let Some(single) = small_integers::single(b, ty, value) => single,
        _ if to == Float::F32 || from.bits() <= 16 || b.possible_ones(value) >> 24 == 0 => {
            b.cvt_float(F32, ty, round, &[value])
        }
        _ => round_to_odd(b, |b, round| b.cvt_float(F32, ty, round, &[value])),
    };
    narrow(b, to, single, mode, saturate)
}
