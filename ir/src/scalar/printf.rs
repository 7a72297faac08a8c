//! C's `printf` conversions, for the executors that print on the host.
//!
//! ```
//! use tegula_ir::scalar::printf::{Piece, pieces};
//!
//! let Piece::Conversion(conversion) = pieces("%+08.2f")[0] else { panic!() };
//! assert_eq!(conversion.float(1.5), "+0001.50");
//! ```

use std::ops::RangeInclusive;

use crate::ScalarType;

/// Widths and precisions above this are cut to it, so that a short format cannot ask for gigabytes.
const MAX_FIELD: usize = 4096;

/// A part of a format string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// Printed as it is; `%%` has become `%`.
    Text(&'a str),
    /// Takes one operand.
    Conversion(Conversion<'a>),
}

/// One `%` expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conversion<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    length: &'a str,
    letter: char,
}

/// Stands for the letter of a bare `%`.
const BARE: char = '%';

fn is_letter(letter: char) -> bool {
    "diuoxXeEfFgGaAcsSpn".contains(letter)
}

/// How many values a format may be given; `None` if it has a `%` with neither a letter nor a `%` anywhere after it.
///
/// Each `%` but those of `%%` takes one. A bare `%` that runs into the next, as in `%, %d`, may go without.
pub(crate) fn placeholder_counts(mut format: &str) -> Option<RangeInclusive<usize>> {
    let (mut optional, mut all) = (0, 0);
    while let Some((_, rest)) = format.split_once('%') {
        let end = rest.find(|letter| is_letter(letter) || letter == '%')?;
        format = rest.strip_prefix('%').unwrap_or(rest);
        if !rest.starts_with('%') {
            (optional, all) = (optional + usize::from(rest[end..].starts_with('%')), all + 1);
        }
    }
    Some(all - optional..=all)
}

/// Splits a format string. A `%` that starts no conversion of C's is bare, and stands for its value alone.
pub fn pieces(mut format: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((text, rest)) = format.split_once('%')
        && !rest.is_empty()
    {
        pieces.extend((!text.is_empty()).then_some(Piece::Text(text)));
        let (conversion, after) = Conversion::parse(rest);
        format = rest.strip_prefix('%').unwrap_or(after);
        pieces.push(if rest.starts_with('%') { Piece::Text("%") } else { Piece::Conversion(conversion) });
    }
    pieces.extend((!format.is_empty()).then_some(Piece::Text(format)));
    pieces
}

fn leading_number(text: &str) -> (usize, &str) {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = text[..text.len() - rest.len()].bytes();
    (digits.fold(0, |number, digit| (number * 10 + usize::from(digit - b'0')).min(MAX_FIELD)), rest)
}

impl<'a> Conversion<'a> {
    /// The conversion at the start of `text`, which follows a `%`, and the rest of the text.
    fn parse(text: &'a str) -> (Conversion<'a>, &'a str) {
        let rest = text.trim_start_matches(['-', '+', ' ', '#', '0']);
        let flags = &text[..text.len() - rest.len()];
        let (width, rest) = leading_number(rest);
        let (precision, rest) = match rest.strip_prefix('.').map(leading_number) {
            Some((precision, rest)) => (Some(precision), rest),
            None => (None, rest),
        };
        let end = rest.trim_start_matches(['h', 'l', 'j', 'z', 't', 'L']);
        let length = &rest[..rest.len() - end.len()];
        match end.chars().next() {
            Some(letter) if is_letter(letter) => {
                (Conversion { flags, width, precision, length, letter }, &end[1..])
            }
            _ => (Conversion { flags: "", width: 0, precision: None, length: "", letter: BARE }, text),
        }
    }

    /// This conversion for a value of type `ty`: a bare `%` becomes `%f` or `%lld`.
    #[must_use]
    pub fn for_type(self, ty: ScalarType) -> Conversion<'a> {
        match self.letter {
            BARE if ty.is_float() => Conversion { letter: 'f', ..self },
            BARE => Conversion { length: "ll", letter: 'd', ..self },
            _ => self,
        }
    }

    /// The letter that ends the conversion.
    pub fn letter(&self) -> char {
        self.letter
    }

    /// The conversion as text, with another length and letter.
    pub fn spelled(&self, length: &str, letter: char) -> String {
        let width = if self.width == 0 { String::new() } else { self.width.to_string() };
        let precision = self.precision.map_or(String::new(), |digits| format!(".{digits}"));
        format!("%{}{width}{precision}{length}{letter}", self.flags)
    }

    /// Whether C would pass a `double`.
    pub fn takes_float(&self) -> bool {
        "eEfFgGaA".contains(self.letter)
    }

    /// The width of the integer that C would print: from 8 for `%hhd` to 64 for `%lld` and `%p`.
    pub fn integer_bits(&self) -> u32 {
        match (self.length, self.letter) {
            ("l" | "ll" | "j" | "z" | "t", _) | (_, 'p' | 's') => 64,
            ("hh", _) => 8,
            ("h", _) => 16,
            _ => 32,
        }
    }

    /// Formats an integer that has `width` bits.
    pub fn integer(&self, bits: u64, width: u32) -> String {
        let value = super::Int::new(width).value(bits, matches!(self.letter, 'd' | 'i'));
        let magnitude = value.unsigned_abs();
        let alternate = self.flags.contains('#') && magnitude != 0;
        let (prefix, digits) = match self.letter {
            'c' => return self.pad("", &char::from(bits as u8).to_string(), false),
            'd' | 'i' => (self.sign(value < 0), magnitude.to_string()),
            'o' => ("", format!("{}{magnitude:o}", if alternate { "0" } else { "" })),
            'p' => ("0x", format!("{magnitude:x}")),
            'x' | 'X' => (if alternate { "0x" } else { "" }, format!("{magnitude:x}")),
            _ => ("", magnitude.to_string()),
        };
        match self.precision {
            Some(0) if magnitude == 0 => self.pad(prefix, "", false),
            Some(precision) => self.pad(prefix, &format!("{digits:0>precision$}"), false),
            None => self.pad(prefix, &digits, true),
        }
    }

    /// Formats a float.
    pub fn float(&self, value: f64) -> String {
        let (sign, magnitude) = (self.sign(value.is_sign_negative()), value.abs());
        if !value.is_finite() {
            return self.pad(sign, if value.is_nan() { "nan" } else { "inf" }, false);
        }
        let precision = self.precision.unwrap_or(6);
        let (mut digits, suffix) = match self.letter {
            'a' | 'A' => {
                return self.pad(&format!("{sign}0x"), &hexadecimal(magnitude, self.precision), true);
            }
            'e' | 'E' => scientific(magnitude, precision),
            'g' | 'G' => general(magnitude, precision.max(1), self.flags.contains('#')),
            _ => (format!("{magnitude:.precision$}"), None),
        };
        if self.flags.contains('#') && !digits.contains('.') {
            digits.push('.');
        }
        digits.extend(suffix.map(|exponent| format!("e{exponent:+03}")));
        self.pad(sign, &digits, true)
    }

    /// Formats a string.
    pub fn text(&self, text: &str) -> String {
        self.pad("", &text.chars().take(self.precision.unwrap_or(usize::MAX)).collect::<String>(), false)
    }

    fn sign(&self, negative: bool) -> &'static str {
        if negative {
            "-"
        } else {
            ["+", " "].into_iter().find(|flag| self.flags.contains(flag)).unwrap_or("")
        }
    }

    fn pad(&self, prefix: &str, body: &str, zeros_allowed: bool) -> String {
        let missing = self.width.saturating_sub(prefix.len() + body.len());
        let text = if self.flags.contains('-') {
            [prefix, body, &" ".repeat(missing)].concat()
        } else if self.flags.contains('0') && zeros_allowed {
            [prefix, &"0".repeat(missing), body].concat()
        } else {
            [&" ".repeat(missing), prefix, body].concat()
        };
        if "XEFGA".contains(self.letter) { text.to_uppercase() } else { text }
    }
}

fn scientific(magnitude: f64, precision: usize) -> (String, Option<i32>) {
    let text = format!("{magnitude:.precision$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.to_owned(), exponent.parse().ok())
}

fn general(magnitude: f64, significant: usize, keep_zeros: bool) -> (String, Option<i32>) {
    let (mut digits, mut exponent) = scientific(magnitude, significant - 1);
    if let Some(exponent) = exponent.take_if(|exponent| (-4..significant as i32).contains(exponent)) {
        digits = format!("{magnitude:.*}", (significant as i32 - 1 - exponent) as usize);
    }
    if !keep_zeros && digits.contains('.') {
        digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
    }
    (digits, exponent)
}

fn hexadecimal(magnitude: f64, precision: Option<usize>) -> String {
    let (field, fraction) = (magnitude.to_bits() >> 52, magnitude.to_bits() & ((1 << 52) - 1));
    let exponent = if magnitude == 0.0 { 0 } else { field.max(1) as i32 - 1023 };
    let mut significand = fraction | u64::from(field != 0) << 52;
    if let Some(dropped) = precision.filter(|&digits| digits < 13).map(|digits| 52 - 4 * digits as u32) {
        let nearest = super::Rounding::NearestEven;
        significand = super::format::shift_right_rounding(false, significand, dropped, nearest) << dropped;
    }
    let all = format!("{significand:014x}");
    let digits = format!("{:0<1$}", all[1..].trim_end_matches('0'), precision.unwrap_or(0));
    format!("{}{}{digits}p{exponent:+}", &all[..1], if digits.is_empty() { "" } else { "." })
}

#[cfg(test)]
mod tests {
    use super::{Piece, pieces};

    fn print(format: &str, value: f64) -> String {
        let piece = |piece| match piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Conversion(c) if c.takes_float() => c.float(value),
            Piece::Conversion(c) => c.integer(value as i64 as u64, c.integer_bits()),
        };
        pieces(format).into_iter().map(piece).collect()
    }

    #[test]
    fn conversions_match_c() {
        assert_eq!(
            print("%d|%5i|%-5d|%05d|%.3d|%u|%hhx|100%%", -42.0),
            "-42|  -42|-42  |-0042|-042|4294967254|d6|100%"
        );
        assert_eq!(print("%#x|%#06X|%#o|%c|% d|%llu", 65.0), "0x41|0X0041|0101|A| 65|65");
        assert_eq!(print("%f|%.0f|%10.2e|%g|%G", 1234.5), "1234.500000|1234|  1.23e+03|1234.5|1234.5");
        assert_eq!(print("%g|%#.3g|%a|%.1A", 1.5e-5), "1.5e-05|1.50e-05|0x1.f75104d551d69p-17|0X1.FP-17");
        assert_eq!(print("%g|%a|%05f", 0.0), "0|0x0p+0|0.000000");
        assert_eq!(print("%06f|%F|%", f64::NEG_INFINITY), "  -inf|-INF|%");
    }
}
