//! Two's-complement integers of any width up to 64 bits.

use std::cmp::Ordering;

use super::Rounding;

/// An integer type. It has no sign of its own: each operation says how it reads its operands.
///
/// Operands may carry any bits above the width; results never do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Int {
    bits: u32,
}

impl Int {
    /// 1 bit.
    pub const I1: Int = Int::new(1);
    /// 4 bits.
    pub const I4: Int = Int::new(4);
    /// 8 bits.
    pub const I8: Int = Int::new(8);
    /// 16 bits.
    pub const I16: Int = Int::new(16);
    /// 32 bits.
    pub const I32: Int = Int::new(32);
    /// 64 bits.
    pub const I64: Int = Int::new(64);

    /// The type of that many bits.
    ///
    /// # Panics
    /// If `bits` is not from 1 to 64.
    #[inline]
    pub const fn new(bits: u32) -> Int {
        assert!(bits >= 1 && bits <= 64, "an integer has 1 to 64 bits");
        Int { bits }
    }

    /// The width.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.bits
    }

    /// Drops the bits above the width.
    #[inline]
    pub const fn wrap(self, a: u64) -> u64 {
        a & (u64::MAX >> (64 - self.bits))
    }

    /// The value of `a` read as signed.
    #[inline]
    pub const fn signed(self, a: u64) -> i64 {
        (a << (64 - self.bits)) as i64 >> (64 - self.bits)
    }

    /// The value of `a` under either reading.
    #[inline]
    pub const fn value(self, a: u64, signed: bool) -> i128 {
        if signed { self.signed(a) as i128 } else { self.wrap(a) as i128 }
    }

    /// The least and the greatest value.
    #[inline]
    pub const fn range(self, signed: bool) -> (i128, i128) {
        if signed { (-(1 << (self.bits - 1)), (1 << (self.bits - 1)) - 1) } else { (0, (1 << self.bits) - 1) }
    }

    /// Whether the type can hold `value`.
    #[inline]
    pub const fn holds(self, value: i128, signed: bool) -> bool {
        let (least, greatest) = self.range(signed);
        least <= value && value <= greatest
    }

    /// Extends or truncates `a`, of the type `from`, to this type.
    #[inline]
    pub const fn convert(self, from: Int, a: u64, signed: bool) -> u64 {
        self.wrap(from.value(a, signed) as u64)
    }

    /// `a + b`, wrapping.
    #[inline]
    pub const fn add(self, a: u64, b: u64) -> u64 {
        self.wrap(a.wrapping_add(b))
    }

    /// `a - b`, wrapping.
    #[inline]
    pub const fn sub(self, a: u64, b: u64) -> u64 {
        self.wrap(a.wrapping_sub(b))
    }

    /// The low half of `a * b`.
    #[inline]
    pub const fn mul(self, a: u64, b: u64) -> u64 {
        self.wrap(a.wrapping_mul(b))
    }

    /// The high half of `a * b`.
    #[inline]
    pub const fn mul_high(self, a: u64, b: u64, signed: bool) -> u64 {
        self.wrap((self.value(a, signed).wrapping_mul(self.value(b, signed)) >> self.bits) as u64)
    }

    /// `-a`, wrapping.
    #[inline]
    pub const fn neg(self, a: u64) -> u64 {
        self.wrap(a.wrapping_neg())
    }

    /// The magnitude of signed `a`, to be read as unsigned.
    #[inline]
    pub const fn abs(self, a: u64) -> u64 {
        self.signed(a).unsigned_abs()
    }

    /// `a / b`, rounded down, up, or (in any other mode) towards zero; `None` if `b` is zero.
    /// The least signed value divided by -1 wraps.
    pub fn div(self, a: u64, b: u64, signed: bool, mode: Rounding) -> Option<u64> {
        let (a, b) = (self.value(a, signed), self.value(b, signed));
        let quotient = a.checked_div(b)?;
        let (inexact, negative) = (quotient * b != a, (a < 0) != (b < 0));
        let step = match mode {
            Rounding::Down if inexact && negative => -1,
            Rounding::Up if inexact && !negative => 1,
            _ => 0,
        };
        Some(self.wrap((quotient + step) as u64))
    }

    /// The remainder of truncating division, with the sign of `a`; `None` if `b` is zero.
    pub fn rem(self, a: u64, b: u64, signed: bool) -> Option<u64> {
        Some(self.wrap(self.value(a, signed).checked_rem(self.value(b, signed))? as u64))
    }

    /// `a << amount`. As in PTX, an amount of the width or more shifts everything out.
    #[inline]
    pub const fn shl(self, a: u64, amount: u64) -> u64 {
        if amount < 64 { self.wrap(a << amount) } else { 0 }
    }

    /// `a >> amount`, arithmetic if `signed`. As in PTX, an amount of the width or more shifts everything out.
    #[inline]
    pub fn shr(self, a: u64, amount: u64, signed: bool) -> u64 {
        self.wrap((self.value(a, signed) >> amount.min(64)) as u64)
    }

    /// Orders two values.
    #[inline]
    pub fn compare(self, a: u64, b: u64, signed: bool) -> Ordering {
        self.value(a, signed).cmp(&self.value(b, signed))
    }

    /// The lesser value.
    #[inline]
    pub fn min(self, a: u64, b: u64, signed: bool) -> u64 {
        self.wrap(if self.compare(a, b, signed).is_le() { a } else { b })
    }

    /// The greater value.
    #[inline]
    pub fn max(self, a: u64, b: u64, signed: bool) -> u64 {
        self.wrap(if self.compare(a, b, signed).is_ge() { a } else { b })
    }
}
