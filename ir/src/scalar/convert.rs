//! Conversions between float formats, and to and from integers.

use super::format::{Magnitude, shift_right_rounding};
use super::{Float, Int, Rounding};

impl Float {
    /// The value of `bits`, exactly.
    #[inline]
    pub fn to_f64(self, bits: u64) -> f64 {
        match self {
            Float::F64 => f64::from_bits(bits),
            Float::F32 => f32::from_bits(bits as u32).into(),
            Float::TF32 => f32::from_bits(bits as u32 & !0x1fff).into(),
            Float::BF16 => f32::from_bits((bits as u32) << 16).into(),
            Float::F16 => Float::F16.narrow_to_f64(bits),
            _ => self.narrow_to_f64(bits),
        }
    }

    #[inline(always)]
    fn narrow_to_f64(self, bits: u64) -> f64 {
        let magnitude = match self.magnitude(bits) {
            Magnitude::Nan => f64::NAN,
            Magnitude::Infinite => f64::INFINITY,
            Magnitude::Finite { significand, exponent } => {
                f64::from(significand as u32) * f64::from_bits(((exponent + 1023) as u64) << 52)
            }
        };
        if self.is_negative(bits) { -magnitude } else { magnitude }
    }

    /// The value nearest to `value`, ties to even. What is too large becomes [`Float::infinity`].
    #[inline]
    pub fn from_f64(self, value: f64) -> u64 {
        match self {
            _ if value.is_nan() => self.nan(),
            Float::F64 => value.to_bits(),
            Float::F32 => (value as f32).to_bits().into(),
            _ => self.convert(Float::F64, value.to_bits(), Rounding::NearestEven),
        }
    }

    /// What a kernel's cast of `value` gives: formats of 8 bits or fewer saturate, and E8M0 rounds towards zero.
    #[inline]
    pub fn cast_from_f64(self, value: f64) -> u64 {
        match self {
            Float::E8M0 => self.convert_saturating(Float::F64, value.to_bits(), Rounding::Zero),
            _ if self.bits() <= 8 => {
                self.convert_saturating(Float::F64, value.to_bits(), Rounding::NearestEven)
            }
            _ => self.from_f64(value),
        }
    }

    /// Converts `bits` of the format `from` to this format, with one rounding.
    pub fn convert(self, from: Float, bits: u64, mode: Rounding) -> u64 {
        let negative = from.is_negative(bits);
        match from.magnitude(bits) {
            Magnitude::Nan => self.nan(),
            Magnitude::Infinite => self.infinity(negative),
            Magnitude::Finite { significand, exponent } => self.round(negative, significand, exponent, mode),
        }
    }

    /// Like [`Float::convert`], but infinities and overflows give the largest finite value (PTX's `.satfinite`).
    pub fn convert_saturating(self, from: Float, bits: u64, mode: Rounding) -> u64 {
        let result = self.convert(from, bits, mode);
        if self.is_finite(result) || from.is_nan(bits) {
            result
        } else {
            self.largest(from.is_negative(bits))
        }
    }

    /// Converts an integer of the type `from` to this format.
    pub fn from_int(self, from: Int, bits: u64, signed: bool, mode: Rounding) -> u64 {
        let value = from.value(bits, signed);
        self.round(value < 0, value.unsigned_abs() as u64, 0, mode)
    }

    /// Like [`Float::from_int`], but an overflow gives the largest finite value.
    pub fn from_int_saturating(self, from: Int, bits: u64, signed: bool, mode: Rounding) -> u64 {
        let result = self.from_int(from, bits, signed, mode);
        if self.is_finite(result) { result } else { self.largest(from.value(bits, signed) < 0) }
    }

    /// Rounds to an integer of the type `to`. As in PTX, a value out of range is clamped and a NaN gives 0.
    pub fn to_int(self, bits: u64, to: Int, signed: bool, mode: Rounding) -> u64 {
        let value = self.to_f64(self.round_to_integer(bits, mode)) as i128;
        let (least, greatest) = to.range(signed);
        to.wrap(value.clamp(least, greatest) as u64)
    }

    /// Rounds to a whole number in the same format: floor, ceiling, truncation or nearest.
    pub fn round_to_integer(self, bits: u64, mode: Rounding) -> u64 {
        let negative = self.is_negative(bits);
        match self.magnitude(bits) {
            Magnitude::Nan => self.nan(),
            Magnitude::Finite { significand, exponent } if exponent < 0 => {
                let whole = shift_right_rounding(negative, significand, exponent.unsigned_abs(), mode);
                self.round(negative, whole, 0, mode)
            }
            Magnitude::Infinite | Magnitude::Finite { .. } => bits,
        }
    }
}
