//! Floats as MLIR prints them, digit for digit: six digits if those read back exactly, else all that the type
//! needs, else the bits in hexadecimal.

use std::fmt::{self, Write};

use crate::scalar::Float;
use crate::{Number, ScalarType};

/// A positive number as `digits * 10^exponent`, with no trailing zero in `digits`.
struct Decimal {
    digits: String,
    exponent: i32,
}

impl Decimal {
    /// LLVM first drops the digits that a bound on the bit length calls needless, and only then rounds. When
    /// that leaves exactly `precision` digits the result is truncated, and the text has to agree with it.
    fn new(magnitude: f64, precision: usize) -> Self {
        let (fraction, biased) = (magnitude.to_bits() & ((1 << 52) - 1), (magnitude.to_bits() >> 52) as i32);
        let significand = fraction | u64::from(biased > 0) << 52;
        let odd = significand >> significand.trailing_zeros();
        let twos = biased.max(1) - 1075 + significand.trailing_zeros() as i32;
        // The number is an integer of `bits` bits, divided by `10^places`.
        let places = (-twos).max(0);
        let bits = match places {
            0 => odd.ilog2() as i32 + twos + 1,
            _ => ((odd as f64).log2() + f64::from(places) * 5f64.log2()) as i32 + 1,
        };
        let dropped = (bits - (precision as i32 * 196 + 58) / 59).max(0) * 59 / 196;

        let exact = format!("{magnitude:.40e}");
        let (mantissa, leading) = exact.split_once('e').expect("the format has an exponent");
        let leading: i32 = leading.parse().expect("the exponent is a number");
        let kept = ((leading + 1 + places - dropped) as usize).min(precision + 1);
        let digits = mantissa.bytes().filter(u8::is_ascii_digit).take(kept);
        let mut value = digits.fold(0u64, |value, digit| value * 10 + u64::from(digit - b'0'));
        let mut exponent = leading + 1 - kept as i32;
        if kept > precision {
            (value, exponent) = ((value + 5) / 10, exponent + 1);
        }
        while value > 0 && value % 10 == 0 {
            (value, exponent) = (value / 10, exponent + 1);
        }
        Self { digits: value.to_string(), exponent }
    }

    /// The power of ten of the first digit.
    fn leading(&self) -> i32 {
        self.exponent + self.digits.len() as i32 - 1
    }

    fn short(&self) -> String {
        let (first, rest) = self.digits.split_at(1);
        format!("{first}.{rest:0<6}e{:+03}", self.leading())
    }

    /// `None` where the text would have no point, and so would read as an integer.
    fn natural(&self, precision: usize) -> Option<String> {
        let (digits, leading) = (&self.digits, self.leading());
        if leading < -3 || self.exponent > 3 || (self.exponent >= 0 && leading >= precision as i32) {
            let (first, rest) = digits.split_at(1);
            Some(format!("{first}.{rest:0<1}E{leading:+}"))
        } else if leading < 0 {
            Some(format!("0.{}{digits}", "0".repeat((-leading - 1) as usize)))
        } else {
            let (whole, fraction) = digits.split_at_checked(leading as usize + 1)?;
            (self.exponent < 0).then(|| format!("{whole}.{fraction}"))
        }
    }
}

fn decimal(format: Float, bits: u64) -> Option<String> {
    let value = format.to_f64(bits);
    let sign = if value.is_sign_negative() { "-" } else { "" };
    if value == 0.0 {
        return Some(format!("{sign}0.000000e+00"));
    }
    if !value.is_finite() {
        return None;
    }
    let short = format!("{sign}{}", Decimal::new(value.abs(), 6).short());
    if short.parse().is_ok_and(|read| format.from_f64(read) == bits) {
        return Some(short);
    }
    let precision = 2 + (format.fraction_bits() as usize + 1) * 59 / 196;
    Some(format!("{sign}{}", Decimal::new(value.abs(), precision).natural(precision)?))
}

/// Whether a float prints as a decimal, not as its bits.
pub(super) fn is_decimal(number: Number) -> bool {
    number.ty.float().is_some_and(|format| decimal(format, number.bits).is_some())
}

/// Writes a number without its type.
pub(super) fn write_number(out: &mut impl Write, number: Number) -> fmt::Result {
    match number.ty.float() {
        None if number.ty == ScalarType::I1 => write!(out, "{}", number.bits != 0),
        None => write!(out, "{}", number.ty.sign_extend(number.bits)),
        Some(format) => match decimal(format, number.bits) {
            Some(text) => out.write_str(&text),
            None => write!(out, "0x{:X}", number.ty.encode(number.bits)),
        },
    }
}
