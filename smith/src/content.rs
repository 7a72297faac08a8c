//! The numbers that fill buffers and constants.

use tegula_ir::{Number, ScalarType};

use crate::dice::Noise;

/// What fills a buffer or a constant.
#[derive(Clone, Copy)]
pub(crate) enum Content {
    /// Integers of any size, floats of moderate size, and a share of each type's edge values.
    Any,
    /// Only edge values.
    Edges,
    /// Floats around the least normal number, and small integers.
    Tiny,
    /// Whole numbers of at most this magnitude.
    Small(u64),
    /// As `Small`, but each a little nearer to zero, which rounding to `tf32` undoes and truncating does not.
    AlmostSmall(u64),
    /// Integers from zero up to, but not including, this.
    Below(usize),
    /// This integer.
    All(i64),
}

/// Where some narrower type ends, or where rounding to it ties.
const LIMITS: [f64; 16] = [
    0.5,
    2.5,
    7.0,
    128.0,
    255.0,
    448.0,
    465.0,
    32768.0,
    57344.0,
    61440.0,
    65504.0,
    65520.0,
    16_777_217.0,
    2_147_483_648.0,
    4_294_967_296.0,
    9_223_372_036_854_775_808.0,
];

impl Content {
    /// The bits of one element.
    pub(crate) fn element(self, ty: ScalarType, source: &mut Noise) -> u64 {
        let noise = source.next();
        let small = |bound: u64| (noise % (2 * bound + 1)) as f64 - bound as f64;
        let value = match self {
            Content::Small(bound) => small(bound),
            Content::AlmostSmall(bound) => small(bound) * (1.0 - 1.0 / 8192.0),
            Content::Below(bound) => (noise % bound as u64) as f64,
            Content::All(value) => value as f64,
            Content::Tiny if let Some(format) = ty.float() => {
                return ty.decode(noise >> 8 & ((4 << format.fraction_bits()) - 1))
                    | ((noise & 1) * format.sign_bit());
            }
            Content::Tiny => small(3),
            Content::Edges => return edge(ty, noise),
            Content::Any if noise >> 59 == 0 || ty.is_integer() && noise >> 63 == 1 => {
                return Number::from_bits(ty, source.next()).bits;
            }
            Content::Any if matches!(noise >> 59, 1..=3) => return edge(ty, noise),
            Content::Any if ty.is_float() => small(1 << 55) / (1u64 << 51) as f64,
            Content::Any => small(9),
        };
        Number::from_f64(ty, value).bits
    }
}

/// A value at which some op on `ty` changes its behaviour.
fn edge(ty: ScalarType, noise: u64) -> u64 {
    let (choice, negative) = (noise % 10, noise >> 16 & 1 == 1);
    let limit = LIMITS[(noise >> 20) as usize % LIMITS.len()];
    let Some(format) = ty.float() else {
        let least = 1u64 << (ty.bits() - 1);
        let magnitude = match choice {
            0 | 1 => 0,
            2 | 3 => 1,
            4 | 5 => least,
            6 => least - 1,
            7 => 1 << ((noise >> 20) % u64::from(ty.bits())),
            _ => limit as u64,
        };
        return (if negative { magnitude.wrapping_neg() } else { magnitude }) & ty.mask();
    };
    let sign = if negative { format.sign_bit() } else { 0 };
    match choice {
        0 | 1 => format.zero(negative),
        2 => sign | format.from_f64(1.0),
        3 => format.infinity(negative),
        4 => format.nan(),
        5 => format.largest(negative),
        // The least subnormal, and then the greatest or the least normal number.
        6 => sign | ty.decode(1),
        7 => sign | ty.decode((1 << format.fraction_bits()) - (noise >> 20 & 1)),
        _ => sign | format.from_f64(limit),
    }
}
