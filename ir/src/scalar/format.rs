//! Float formats: how bits decode to an exact value, and how an exact value rounds to bits.

/// Where a result goes when the format cannot hold it exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// To the nearest value; a tie goes to the even one.
    NearestEven,
    /// To the nearest value; a tie goes away from zero.
    NearestAway,
    /// Towards zero.
    Zero,
    /// Towards negative infinity.
    Down,
    /// Towards positive infinity.
    Up,
}

/// A binary floating-point format.
///
/// Every operation that gives a NaN gives [`Float::nan`]; payloads are not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Float {
    /// IEEE 754 binary64.
    F64,
    /// IEEE 754 binary32.
    F32,
    /// 8 exponent and 10 fraction bits, laid out as an `f32`. The low 13 bits are ignored and written as zero.
    TF32,
    /// IEEE 754 binary16.
    F16,
    /// The upper half of an `f32`.
    BF16,
    /// 8 bits, up to 448, with no infinity.
    E4M3,
    /// The upper half of an `f16`.
    E5M2,
    /// Powers of two from 2^-127 to 2^127, and NaN: no sign and no zero.
    E8M0,
    /// 8 bits with no sign and no infinity, up to 114688.
    E5M3,
    /// 4 bits, up to 6, with neither infinity nor NaN.
    E2M1,
}

/// What the largest encodings of a format mean.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Top {
    InfinityAndNans,
    OneNan,
    Finite,
}

#[derive(Clone, Copy)]
struct Fields {
    exponent: u32,
    fraction: u32,
    /// Unused bits below the fraction.
    padding: u32,
    signed: bool,
    top: Top,
}

/// The magnitude that some bits stand for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Magnitude {
    Nan,
    Infinite,
    /// `significand * 2^exponent`, zero included.
    Finite {
        significand: u64,
        exponent: i32,
    },
}

impl Float {
    /// Every format.
    pub const ALL: [Float; 10] = {
        use Float::*;
        [F64, F32, TF32, F16, BF16, E4M3, E5M2, E8M0, E5M3, E2M1]
    };

    #[inline]
    const fn fields(self) -> Fields {
        let (exponent, fraction, padding, signed, top) = match self {
            Float::F64 => (11, 52, 0, true, Top::InfinityAndNans),
            Float::F32 => (8, 23, 0, true, Top::InfinityAndNans),
            Float::TF32 => (8, 10, 13, true, Top::InfinityAndNans),
            Float::F16 => (5, 10, 0, true, Top::InfinityAndNans),
            Float::BF16 => (8, 7, 0, true, Top::InfinityAndNans),
            Float::E4M3 => (4, 3, 0, true, Top::OneNan),
            Float::E5M2 => (5, 2, 0, true, Top::InfinityAndNans),
            Float::E8M0 => (8, 0, 0, false, Top::OneNan),
            Float::E5M3 => (5, 3, 0, false, Top::OneNan),
            Float::E2M1 => (2, 1, 0, true, Top::Finite),
        };
        Fields { exponent, fraction, padding, signed, top }
    }

    /// The bits that a value occupies: 32 for `TF32`.
    #[inline]
    pub const fn bits(self) -> u32 {
        let f = self.fields();
        f.signed as u32 + f.exponent + f.fraction + f.padding
    }

    /// The number of stored fraction bits.
    pub const fn fraction_bits(self) -> u32 {
        self.fields().fraction
    }

    /// The sign bit, or 0 where the format has none.
    #[inline]
    pub const fn sign_bit(self) -> u64 {
        (self.fields().signed as u64) << (self.bits() - 1)
    }

    #[inline]
    const fn bias(self) -> i32 {
        (1 << (self.fields().exponent - 1)) - 1
    }

    #[inline]
    const fn all_ones(self) -> u64 {
        let f = self.fields();
        (1 << (f.exponent + f.fraction)) - 1
    }

    /// The exponent and fraction fields as one number, which orders magnitudes.
    #[inline]
    const fn code(self, bits: u64) -> u64 {
        (bits >> self.fields().padding) & self.all_ones()
    }

    #[inline]
    const fn largest_code(self) -> u64 {
        let f = self.fields();
        match f.top {
            Top::InfinityAndNans => self.all_ones() - (1 << f.fraction),
            Top::OneNan => self.all_ones() - 1,
            Top::Finite => self.all_ones(),
        }
    }

    #[inline]
    const fn assemble(self, negative: bool, code: u64) -> u64 {
        (code << self.fields().padding) | if negative { self.sign_bit() } else { 0 }
    }

    /// The NaN that NVIDIA's hardware gives: positive, all other bits set. `E2M1` has none and gives 6.
    #[inline]
    pub const fn nan(self) -> u64 {
        self.assemble(false, self.all_ones())
    }

    /// The largest finite value with the given sign.
    pub const fn largest(self, negative: bool) -> u64 {
        self.assemble(negative, self.largest_code())
    }

    /// Infinity; where the format has none, NaN; where it has neither, the largest value.
    pub const fn infinity(self, negative: bool) -> u64 {
        match self.fields().top {
            Top::InfinityAndNans => self.assemble(negative, self.largest_code() + 1),
            Top::OneNan => self.nan(),
            Top::Finite => self.largest(negative),
        }
    }

    /// Zero; for `E8M0`, which has none, the smallest value.
    pub const fn zero(self, negative: bool) -> u64 {
        self.assemble(negative, 0)
    }

    /// Whether `bits` is a NaN.
    #[inline]
    pub const fn is_nan(self, bits: u64) -> bool {
        self.code(bits) > self.largest_code() + matches!(self.fields().top, Top::InfinityAndNans) as u64
    }

    /// Whether `bits` is neither infinite nor a NaN.
    #[inline]
    pub const fn is_finite(self, bits: u64) -> bool {
        self.code(bits) <= self.largest_code()
    }

    /// Whether the sign bit is set.
    #[inline]
    pub const fn is_negative(self, bits: u64) -> bool {
        bits & self.sign_bit() != 0
    }

    /// Replaces a subnormal by the zero of its sign.
    #[inline]
    pub const fn flush(self, bits: u64) -> u64 {
        if self.code(bits) >> self.fields().fraction == 0 { bits & self.sign_bit() } else { bits }
    }

    #[inline]
    pub(super) fn magnitude(self, bits: u64) -> Magnitude {
        if !self.is_finite(bits) {
            return if self.is_nan(bits) { Magnitude::Nan } else { Magnitude::Infinite };
        }
        let (code, fraction) = (self.code(bits), self.fields().fraction);
        let field = (code >> fraction) as i32;
        let normal = field != 0 || self == Float::E8M0;
        Magnitude::Finite {
            significand: code & ((1 << fraction) - 1) | u64::from(normal) << fraction,
            exponent: field + i32::from(!normal) - self.bias() - fraction as i32,
        }
    }

    /// Rounds `significand * 2^exponent`. The lowest bit of a long significand may stand for "and a bit more".
    pub(super) fn round_wide(self, negative: bool, significand: u128, exponent: i32, mode: Rounding) -> u64 {
        let excess = 64u32.saturating_sub(significand.leading_zeros());
        self.round(negative, shift_right_sticky(significand, excess) as u64, exponent + excess as i32, mode)
    }

    /// Rounds `significand * 2^exponent`. A format without a sign takes the magnitude.
    #[inline]
    pub(super) fn round(self, negative: bool, significand: u64, exponent: i32, mode: Rounding) -> u64 {
        let negative = negative && self.fields().signed;
        if significand == 0 {
            return self.zero(negative);
        }
        let fraction = self.fields().fraction;
        let no_subnormals = self == Float::E8M0;
        let lowest = i32::from(!no_subnormals) - self.bias();
        let leading = (exponent + 63 - significand.leading_zeros() as i32).max(lowest);
        let dropped = leading - fraction as i32 - exponent;
        let kept = if dropped <= 0 {
            significand << -dropped
        } else {
            shift_right_rounding(negative, significand, dropped as u32, mode)
        };
        // A carry out of the fraction lands in the exponent field, which is what it means.
        let code = (((leading - lowest).min(2048) as u64) << fraction) + kept;
        let code = code.saturating_sub(u64::from(no_subnormals));
        if code <= self.largest_code() {
            return self.assemble(negative, code);
        }
        match (mode, negative) {
            (Rounding::Zero, _) | (Rounding::Up, true) | (Rounding::Down, false) => self.largest(negative),
            _ => self.infinity(negative),
        }
    }
}

/// Shifts right, and sets the lowest bit if any set bit was lost.
pub(super) fn shift_right_sticky(value: u128, by: u32) -> u128 {
    let kept = value.checked_shr(by).unwrap_or(0);
    kept | u128::from(kept.checked_shl(by).unwrap_or(0) != value)
}

/// `magnitude / 2^by` as a rounded integer, for `by > 0`.
#[inline]
pub(super) fn shift_right_rounding(negative: bool, magnitude: u64, by: u32, mode: Rounding) -> u64 {
    const HALF: u64 = 1 << 63;
    let (kept, rest) = match by {
        ..64 => (magnitude >> by, magnitude << (64 - by)),
        64 => (0, magnitude),
        _ => (0, u64::from(magnitude != 0)),
    };
    let away = match mode {
        Rounding::NearestEven => rest > HALF || (rest == HALF && kept & 1 == 1),
        Rounding::NearestAway => rest >= HALF,
        Rounding::Zero => false,
        Rounding::Down => negative && rest != 0,
        Rounding::Up => !negative && rest != 0,
    };
    kept + u64::from(away)
}
