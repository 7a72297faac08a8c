//! Integer arithmetic, and the other ops that only handle bits.

use tegula_ir::scalar::Rounding;
use tegula_ir::{Module, Op, OpKind, Overflow, Signedness};

use super::{Vectorised, binary, commutative, compare, ternary, three_operands, unary};

/// Defines the loops for operands of one width. `$wide` and `$unsigned_wide` hold any product.
macro_rules! of_width {
    ($name:ident: $unsigned:ty, $signed:ty, $unsigned_wide:ty, $wide:ty) => {
        fn $name(module: &Module, op: Op) -> Option<Vectorised> {
            use OpKind::*;
            type U = $unsigned;
            type S = $signed;
            let signed = module.signedness(op) == Signedness::Signed;
            // Flipping the sign bit turns the signed order into the unsigned one.
            let flip = if signed { S::MIN as U } else { 0 };
            let promised = |wrap| [wrap, Overflow::NoWrap].contains(&module.overflow(op));
            let (no_signed, no_unsigned) =
                (promised(Overflow::NoSignedWrap), promised(Overflow::NoUnsignedWrap));
            let promises = no_signed || no_unsigned;
            let broken =
                move |signed: bool, unsigned: bool| u8::from(signed & no_signed | unsigned & no_unsigned);
            let shift_left = |a: U, b: U| if b < U::BITS as U { a << b } else { 0 };
            let shift_signed = |a: U, b: U| (a as S >> b.min(U::BITS as U - 1)) as U;
            let shift_unsigned = |a: U, b: U| if b < U::BITS as U { a >> b } else { 0 };
            let division =
                || binary(move |a: S, b: S| u8::from((b == 0) | signed & (a == S::MIN) & (b == -1)));
            let [up, down] = [Rounding::Up, Rounding::Down].map(|mode| mode == module.rounding(op).into());
            let (vectorised, doubt): (Vectorised, _) = match module.kind(op) {
                AddI => {
                    let wraps = move |a: U, b: U| {
                        let sum = a.wrapping_add(b);
                        broken((((sum ^ a) & (sum ^ b)) as S) < 0, sum < a)
                    };
                    (commutative(U::wrapping_add), promises.then(|| binary(wraps)))
                }
                SubI => {
                    let wraps =
                        move |a: U, b: U| broken((((a ^ b) & (a ^ a.wrapping_sub(b))) as S) < 0, a < b);
                    (binary(U::wrapping_sub).into(), promises.then(|| binary(wraps)))
                }
                MulI => {
                    let wraps = move |a: U, b: U| {
                        let product = a as S as $wide * b as S as $wide;
                        broken(
                            product as S as $wide != product,
                            (a as $unsigned_wide * b as $unsigned_wide) >> U::BITS != 0,
                        )
                    };
                    (commutative(U::wrapping_mul), promises.then(|| binary(wraps)))
                }
                ShlI => {
                    let wraps = move |a: U, b: U| {
                        broken(
                            shift_signed(shift_left(a, b), b) != a,
                            shift_unsigned(shift_left(a, b), b) != a,
                        )
                    };
                    (binary(shift_left).into(), promises.then(|| binary(wraps)))
                }
                NegI => {
                    let wraps = move |a: S| broken(a == S::MIN, a != 0);
                    (unary(U::wrapping_neg).into(), promises.then(|| unary(wraps)))
                }
                DivI if signed => {
                    let divide = move |a: S, b: S| {
                        if b == 0 {
                            return -1;
                        }
                        let (inexact, negative) = (a.wrapping_rem(b) != 0, (a ^ b) < 0);
                        a.wrapping_div(b) + S::from(inexact & up & !negative)
                            - S::from(inexact & down & negative)
                    };
                    (binary(divide).into(), Some(division()))
                }
                DivI => {
                    let divide =
                        move |a: U, b: U| a.checked_div(b).map_or(U::MAX, |q| q + U::from(up & (q * b != a)));
                    (binary(divide).into(), Some(division()))
                }
                RemI if signed => (
                    binary(|a: S, b: S| if b == 0 { -1 } else { a.wrapping_rem(b) }).into(),
                    Some(division()),
                ),
                RemI => (binary(|a: U, b: U| a.checked_rem(b).unwrap_or(U::MAX)).into(), Some(division())),
                MulHiI => (
                    binary(|a: U, b: U| ((a as $unsigned_wide * b as $unsigned_wide) >> U::BITS) as U).into(),
                    None,
                ),
                AbsI => (unary(S::unsigned_abs).into(), None),
                MaxI => (commutative(move |a: U, b: U| (a ^ flip).max(b ^ flip) ^ flip), None),
                MinI => (commutative(move |a: U, b: U| (a ^ flip).min(b ^ flip) ^ flip), None),
                AndI => (commutative(|a: U, b: U| a & b), None),
                OrI => (commutative(|a: U, b: U| a | b), None),
                XorI => (commutative(|a: U, b: U| a ^ b), None),
                ShrI if signed => (binary(shift_signed).into(), None),
                ShrI => (binary(shift_unsigned).into(), None),
                CmpI => (compare(module.comparison(op), false, move |a: U| a ^ flip).into(), None),
                Select => {
                    (ternary(|condition: u8, a: U, b: U| if condition != 0 { a } else { b }).into(), None)
                }
                AbsF | NegF => {
                    let sign = module.scalar_type(module.result(op)).float()?.sign_bit() as U;
                    let (kept, flipped) = if module.kind(op) == AbsF { (!sign, 0) } else { (U::MAX, sign) };
                    (unary(move |a: U| a & kept ^ flipped).into(), None)
                }
                Offset => {
                    let pointee = module.element(module.result(op)).pointee().filter(|ty| ty.bits() != 4)?;
                    let shift = pointee.bytes().ilog2();
                    (
                        binary(move |pointer: u64, count: S| pointer.wrapping_add((count as u64) << shift))
                            .into(),
                        None,
                    )
                }
                _ => return None,
            };
            Some(vectorised.doubting(doubt))
        }
    };
}

of_width!(of_8_bits: u8, i8, u16, i16);
of_width!(of_16_bits: u16, i16, u32, i32);
of_width!(of_32_bits: u32, i32, u64, i64);
of_width!(of_64_bits: u64, i64, u128, i128);

pub(super) fn of(module: &Module, op: Op) -> Option<Vectorised> {
    use OpKind::*;
    let ty = module.element(three_operands(module, op)[2]).storage();
    // What neither carries nor reads a sign also works on the low bits of a byte.
    let fits_any_width = match module.kind(op) {
        AndI | OrI | XorI | Select => true,
        CmpI | MaxI | MinI => module.signedness(op) == Signedness::Unsigned,
        _ => false,
    };
    match ty.bits() {
        64 => of_64_bits(module, op),
        32 => of_32_bits(module, op),
        16 => of_16_bits(module, op),
        bits if bits == 8 || fits_any_width => of_8_bits(module, op),
        _ => None,
    }
}
