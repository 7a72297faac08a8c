//! What the integer instructions compute, for constant folding and the emulator alike.

use super::{Class, Cmp, IntOp, Ty};

/// The value of the low bits of `bits` as a `ty`, in 64 bits.
#[inline]
pub fn extend(ty: Ty, bits: u64) -> u64 {
    let unused = 64 - ty.bits();
    if ty.is_signed() { ((bits << unused) as i64 >> unused) as u64 } else { bits & ty.mask() }
}

pub fn result_class(op: IntOp, ty: Ty) -> Class {
    match op {
        IntOp::MulWide => Class::holding(2 * ty.bits()),
        IntOp::Clz | IntOp::Popc => Class::B32,
        _ => ty.class(),
    }
}

/// Operands hold no bits beyond their class, and nor does the result. Division by zero, which PTX
/// leaves open, gives all ones.
#[inline(always)]
pub fn int(op: IntOp, ty: Ty, a: u64, b: u64, c: u64) -> u64 {
    let (x, y) = (extend(ty, a), extend(ty, b));
    let (signed, bits) = (ty.is_signed(), u64::from(ty.bits()));
    let result = match op {
        IntOp::Add => a.wrapping_add(b),
        IntOp::Sub => a.wrapping_sub(b),
        IntOp::Mul => a.wrapping_mul(b),
        IntOp::MulHi if signed => ((i128::from(x as i64) * i128::from(y as i64)) >> bits) as u64,
        IntOp::MulHi => ((u128::from(x) * u128::from(y)) >> bits) as u64,
        IntOp::MulWide => return x.wrapping_mul(y) & result_class(op, ty).mask(),
        IntOp::Div | IntOp::Rem if y == 0 => u64::MAX,
        IntOp::Div if signed => (x as i64).wrapping_div(y as i64) as u64,
        IntOp::Div => x / y,
        IntOp::Rem if signed => (x as i64).wrapping_rem(y as i64) as u64,
        IntOp::Rem => x % y,
        IntOp::Min => {
            if compare(Cmp::Lt, ty, a, b) {
                a
            } else {
                b
            }
        }
        IntOp::Max => {
            if compare(Cmp::Gt, ty, a, b) {
                a
            } else {
                b
            }
        }
        IntOp::And => a & b,
        IntOp::Or => a | b,
        IntOp::Xor => a ^ b,
        IntOp::Not => !a,
        IntOp::Shr if signed => (x as i64 >> b.min(63)) as u64,
        IntOp::Shl | IntOp::Shr if b >= bits => 0,
        IntOp::Shl => a << b,
        IntOp::Shr => x >> b,
        IntOp::Bfe => bit_field(x, signed, b & 0xff, (c & 0xff).min(64)),
        IntOp::AndXor => (a & b) ^ c,
        IntOp::Prmt => permute_bytes(b << 32 | a, c),
        IntOp::Clz => u64::from(a.leading_zeros()) + bits - 64,
        IntOp::Popc => a.count_ones().into(),
    };
    result & ty.mask()
}

fn bit_field(value: u64, signed: bool, position: u64, length: u64) -> u64 {
    match (length, signed) {
        (0, _) => 0,
        (_, true) => ((value as i64 >> position.min(63)) << (64 - length) >> (64 - length)) as u64,
        (_, false) => value.checked_shr(position as u32).unwrap_or(0) & u64::MAX >> (64 - length),
    }
}

fn permute_bytes(bytes: u64, selector: u64) -> u64 {
    (0..4).fold(0, |result, i| {
        let nibble = selector >> (4 * i) & 15;
        let byte = (bytes >> (8 * (nibble & 7))) as u8;
        let byte = if nibble & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 };
        result | u64::from(byte) << (8 * i)
    })
}

#[inline(always)]
pub fn compare(cmp: Cmp, ty: Ty, a: u64, b: u64) -> bool {
    let order = if ty.is_signed() { (extend(ty, a) as i64).cmp(&(extend(ty, b) as i64)) } else { a.cmp(&b) };
    holds(cmp, Some(order))
}

/// Whether `cmp` accepts two values in this order; `None` stands for unordered.
#[inline(always)]
pub fn holds(cmp: Cmp, order: Option<std::cmp::Ordering>) -> bool {
    let Some(order) = order else {
        return !matches!(cmp, Cmp::Eq | Cmp::Ne | Cmp::Lt | Cmp::Le | Cmp::Gt | Cmp::Ge);
    };
    match cmp {
        Cmp::Eq | Cmp::Equ => order.is_eq(),
        Cmp::Ne | Cmp::Neu => order.is_ne(),
        Cmp::Lt | Cmp::Ltu => order.is_lt(),
        Cmp::Le | Cmp::Leu => order.is_le(),
        Cmp::Gt | Cmp::Gtu => order.is_gt(),
        Cmp::Ge | Cmp::Geu => order.is_ge(),
        Cmp::Nan => false,
    }
}

/// An integer `cvt`. An 8-bit result is extended to fill its register.
#[inline]
pub fn convert(to: Ty, from: Ty, bits: u64) -> u64 {
    extend(to, extend(from, bits)) & to.class().mask()
}
