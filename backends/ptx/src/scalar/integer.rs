//! Integer ops. Types narrower than 16 bits are extended, computed in 16 and cut back.

use tegula_ir::{Module, Op, OpKind, Rounding, ScalarType};

use super::{class_of, comparison, integer_ty, is_signed};
use crate::thread::{Builder, Class, Cmp, IntOp, Operand, Ty};

/// An integer element as a `to`, which is 16 bits or wider and says whether the sign extends. A
/// narrower `to` truncates.
pub fn extend(b: &mut Builder, from: ScalarType, value: Operand, to: Ty) -> Operand {
    let signed = to.is_signed();
    match from.bits() {
        1 => b.selp(to, value, if signed { -1 } else { 1 }, 0),
        4 if signed => {
            let high = b.shl(Ty::U16, value, 12);
            let extended = b.shr(Ty::S16, high, 12);
            b.cvt(to, Ty::S16, extended)
        }
        8 if signed => b.cvt(to, Ty::S8, value),
        _ => b.cvt(to, integer_ty(class_of(from), signed), value),
    }
}

/// The low bits of a register of `class`, as an element.
pub(super) fn truncate(b: &mut Builder, class: Class, value: Operand, to: ScalarType) -> Operand {
    let narrow = Class::holding(to.bits());
    let value = b.cvt(narrow.unsigned(), class.unsigned(), value);
    let value = b.and(narrow, value, to.mask());
    super::from_bits(b, to, value)
}

pub(super) fn emit(b: &mut Builder, module: &Module, op: Op, operands: &[Operand]) -> Option<Operand> {
    use OpKind::*;
    let (kind, scalar) = (module.kind(op), module.element(module.operands(op)[0]).storage());
    let bitwise = [(AndI, IntOp::And), (OrI, IntOp::Or), (XorI, IntOp::Xor)];
    if let Some(&(_, op)) = bitwise.iter().find(|entry| entry.0 == kind) {
        return Some(b.int(op, class_of(scalar).unsigned(), operands[0], operands[1]));
    }
    let signed =
        kind == AbsI || (matches!(kind, CmpI | DivI | RemI | MinI | MaxI | ShrI) && is_signed(module, op));
    let class = Class::holding(scalar.bits());
    let ty = integer_ty(class, signed);
    let x = extend(b, scalar, operands[0], ty);
    let y = match operands.get(1) {
        Some(&amount) if matches!(kind, ShlI | ShrI) => shift_amount(b, scalar, amount),
        Some(&y) => extend(b, scalar, y, ty),
        None => Operand::ZERO,
    };
    let minus_one = Operand::Imm(if signed { ty.mask() } else { scalar.mask() });
    let result = match kind {
        CmpI => return Some(b.setp(comparison(module, op)[0], ty, x, y)),
        AbsI => b.magnitude(ty, x),
        NegI => b.difference(ty, Operand::ZERO, x),
        MulI if x == minus_one => b.difference(ty, Operand::ZERO, y),
        MulI | DivI if y == minus_one && (kind == MulI || signed) => b.difference(ty, Operand::ZERO, x),
        AddI => b.add(ty, x, y),
        SubI => b.difference(ty, x, y),
        MulI => b.mul(ty, x, y),
        MulHiI if scalar.bits() < 16 => {
            let product = b.mul(ty, x, y);
            b.shr(ty, product, scalar.bits())
        }
        MulHiI => b.mul_hi(ty, x, y),
        DivI => divide(b, ty, module.rounding(op), x, y),
        RemI => b.rem(ty, x, y),
        MinI => b.min(ty, x, y),
        MaxI => b.max(ty, x, y),
        ShlI => b.shl(ty, x, y),
        ShrI => b.shr(ty, x, y),
        _ => return None,
    };
    Some(truncate(b, class, result, scalar))
}

fn shift_amount(b: &mut Builder, scalar: ScalarType, amount: Operand) -> Operand {
    let amount = if scalar == ScalarType::I64 { b.min(Ty::U64, amount, 64) } else { amount };
    extend(b, scalar, amount, Ty::U32)
}

fn divide(b: &mut Builder, ty: Ty, rounding: Rounding, x: Operand, y: Operand) -> Operand {
    let up = match rounding {
        Rounding::PositiveInf => true,
        Rounding::NegativeInf if ty.is_signed() => false,
        _ => return b.div(ty, x, y),
    };
    let shift = y.as_imm().filter(|y| y.is_power_of_two() && y.ilog2() < ty.bits() - 1).map(u64::ilog2);
    let (quotient, adjust) = if let Some(shift) = shift {
        let low = b.and(ty, x, (1u64 << shift) - 1);
        (b.shr(ty, x, shift), if up { b.setp(Cmp::Ne, ty, low, 0) } else { Operand::FALSE })
    } else {
        let quotient = b.div(ty, x, y);
        let product = b.mul(ty, quotient, y);
        let (inexact, signs) = (b.setp(Cmp::Ne, ty, product, x), b.xor(ty, x, y));
        // Truncation has already rounded a negative quotient up and a positive one down.
        let wrong_way = b.setp(if up { Cmp::Ge } else { Cmp::Lt }, ty, signs, 0);
        (quotient, b.and(Class::Pred, inexact, wrong_way))
    };
    let step = b.selp(ty, adjust, if up { 1 } else { -1 }, 0);
    b.add(ty, quotient, step)
}

/// An unsigned 32- or 64-bit number as an element of an integer type.
pub fn narrowed(b: &mut Builder, to: ScalarType, number: Operand) -> Operand {
    let from = if number.as_reg().is_some_and(|reg| reg.class() == Class::B32) { Ty::U32 } else { Ty::U64 };
    match to.bits() {
        1 => b.setp(Cmp::Ne, from, number, 0),
        bits => {
            let class = Class::holding(bits);
            let element = b.cvt(class.unsigned(), from, number);
            b.and(class, element, to.mask())
        }
    }
}
