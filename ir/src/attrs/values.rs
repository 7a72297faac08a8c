//! Attributes that carry data: numbers, constants, assumptions and hints.

use std::sync::Arc;

use crate::ScalarType;

/// One number of a given type.
///
/// ```
/// use tegula_ir::{Number, ScalarType};
///
/// let tenth = Number::from_f64(ScalarType::F16, 0.1);
/// assert_eq!((tenth.bits, tenth.as_f64()), (0x2e66, Some(0.0999755859375)));
/// assert_eq!(Number::from(-2i8).as_i64(), Some(-2));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Number {
    /// Its type.
    pub ty: ScalarType,
    /// Its bit pattern, zero-extended.
    pub bits: u64,
}

impl Number {
    /// The number of type `ty` with this bit pattern, less any bits that the type does not have.
    pub const fn from_bits(ty: ScalarType, bits: u64) -> Self {
        Self { ty, bits: ty.decode(ty.encode(bits)) }
    }

    /// `value` as a number of type `ty`: for a float what a kernel's cast gives, and for an integer rounded towards zero.
    pub fn from_f64(ty: ScalarType, value: f64) -> Self {
        Self::from_bits(ty, ty.float().map_or(value as i64 as u64, |format| format.cast_from_f64(value)))
    }

    /// Its value, exactly, if it is a float.
    pub fn as_f64(self) -> Option<f64> {
        self.ty.float().map(|format| format.to_f64(self.bits))
    }

    /// Its value read as signed, if it is an integer. `true` is -1.
    pub fn as_i64(self) -> Option<i64> {
        self.ty.is_integer().then(|| self.ty.sign_extend(self.bits))
    }
}

macro_rules! number_from {
    ($($host:ty => $scalar:ident, $bits:expr;)*) => {$(
        impl From<$host> for Number {
            fn from(value: $host) -> Self {
                Self::from_bits(ScalarType::$scalar, $bits(value) as u64)
            }
        }
    )*};
}

number_from! {
    bool => I1, u8::from;
    i8 => I8, i8::cast_unsigned;
    i16 => I16, i16::cast_unsigned;
    i32 => I32, i32::cast_unsigned;
    i64 => I64, i64::cast_unsigned;
    f32 => F32, f32::to_bits;
    f64 => F64, f64::to_bits;
}

/// The elements of a constant or global, in row-major order. Equal elements are held once, as a splat.
///
/// ```
/// use tegula_ir::{Dense, ScalarType};
///
/// let table = Dense::new(ScalarType::F32, [1.5f32, 2.5].map(|x| x.to_bits().into()));
/// assert_eq!(table.get(1).as_f64(), Some(2.5));
/// assert_eq!(Dense::new(ScalarType::I32, [7, 7, 7, 7]), Dense::splat(7));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dense {
    element: ScalarType,
    /// Little-endian, a whole number of bytes for each element.
    bytes: Arc<[u8]>,
}

impl Dense {
    /// The constant with these bit patterns. No elements at all give a splat of zero.
    pub fn new(element: ScalarType, bits: impl IntoIterator<Item = u64>) -> Self {
        let width = element.bytes();
        let mut bytes = Vec::new();
        for bits in bits {
            bytes.extend_from_slice(&Number::from_bits(element, bits).bits.to_le_bytes()[..width]);
        }
        if bytes.chunks(width).all(|chunk| *chunk == bytes[..width]) {
            bytes.resize(width, 0);
        }
        Self { element, bytes: bytes.into() }
    }

    /// The constant whose every element is `number`.
    pub fn splat(number: impl Into<Number>) -> Self {
        let number = number.into();
        Self::new(number.ty, [number.bits])
    }

    /// The element type.
    pub fn element(&self) -> ScalarType {
        self.element
    }

    /// The number of elements held: 1 for a splat.
    pub fn stored_count(&self) -> usize {
        self.bytes.len() / self.element.bytes()
    }

    /// Whether every element is the same.
    pub fn is_splat(&self) -> bool {
        self.bytes.len() == self.element.bytes()
    }

    /// The bits of every element, if they are the same.
    pub fn splat_bits(&self) -> Option<u64> {
        self.is_splat().then(|| self.bits(0))
    }

    /// The element at row-major `index`. A splat takes any index.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn get(&self, index: usize) -> Number {
        Number { ty: self.element, bits: self.bits(index) }
    }

    /// The zero-extended bits of what [`get`](Self::get) gives.
    pub fn bits(&self, index: usize) -> u64 {
        let width = self.element.bytes();
        let start = if self.is_splat() { 0 } else { index * width };
        let mut word = [0; 8];
        word[..width].copy_from_slice(&self.bytes[start..start + width]);
        u64::from_le_bytes(word)
    }

    /// The bits of the elements held.
    pub fn stored(&self) -> impl ExactSizeIterator<Item = u64> + '_ {
        (0..self.stored_count()).map(|index| self.bits(index))
    }

    /// The elements held, as MLIR lays them out: little-endian, in whole bytes, and `i1` as bits.
    #[doc(hidden)]
    pub fn encoded(&self) -> Vec<u8> {
        let ty = self.element;
        match ty {
            ScalarType::I1 if self.is_splat() => vec![self.bytes[0].wrapping_neg()],
            ScalarType::I1 => {
                self.bytes.chunks(8).map(|bits| bits.iter().rfold(0, |byte, bit| byte << 1 | bit)).collect()
            }
            ScalarType::TF32 => {
                self.stored().flat_map(|bits| ty.encode(bits).to_le_bytes().into_iter().take(3)).collect()
            }
            _ => self.bytes.to_vec(),
        }
    }

    /// The inverse of [`encoded`](Self::encoded), for a tile of `count` elements.
    #[doc(hidden)]
    pub fn decode(ty: ScalarType, count: usize, bytes: &[u8]) -> Result<Self, String> {
        let width = ty.encoded_bits().div_ceil(8) as usize;
        let whole = if ty == ScalarType::I1 { count.div_ceil(8) } else { count.saturating_mul(width) };
        match bytes {
            [0 | 0xff] if ty == ScalarType::I1 => Ok(Self::splat(bytes[0] != 0)),
            _ if ty == ScalarType::I1 && bytes.len() == whole => {
                Ok(Self::new(ty, (0..count).map(|index| u64::from(bytes[index / 8] >> (index % 8)))))
            }
            _ if bytes.len() == width || bytes.len() == count.saturating_mul(width) => {
                let word = |chunk: &[u8]| chunk.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
                Ok(Self::new(ty, bytes.chunks(width).map(|chunk| ty.decode(word(chunk)))))
            }
            _ => Err(format!(
                "expected {width} or {whole} bytes for {count} elements of {ty}, found {}",
                bytes.len()
            )),
        }
    }
}

/// What `assume` promises about a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Assumption {
    /// Integers, or addresses in bytes, are multiples of `divisor`. With `every` and `along`, only the first of
    /// each run of `every` elements along that dimension is, and the rest of the run counts up from it.
    DivBy {
        /// A power of two.
        divisor: u64,
        /// The length of a run.
        every: Option<i64>,
        /// The dimension of the runs.
        along: Option<i64>,
    },
    /// Along each dimension, aligned runs of this length hold equal elements.
    SameElements(Vec<i64>),
    /// Signed integers lie within these bounds, both inclusive.
    Bounded {
        /// The least value.
        lower: Option<i64>,
        /// The greatest value.
        upper: Option<i64>,
    },
}

impl Assumption {
    /// Every element is a multiple of `divisor`.
    pub const fn div_by(divisor: u64) -> Self {
        Self::DivBy { divisor, every: None, along: None }
    }
}

/// The value of one hint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HintValue {
    /// A number; booleans are `i1`.
    Number(Number),
    /// A string.
    Text(Arc<str>),
}

/// Optimization hints, by architecture (`sm_90` or `default`) and name. They change speed, never results.
///
/// Entries take `occupancy`, `num_cta_in_cga` and `num_worker_warps_per_cta`; loads and stores take `latency`
/// and `allow_tma`. Other names are kept and have no effect.
///
/// ```
/// let hints = tegula_ir::Hints::default().with("default", "occupancy", 2).with("sm_90", "occupancy", 4);
/// assert_eq!([hints.get("sm_90", "occupancy"), hints.get("sm_80", "occupancy")], [Some(4), Some(2)]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hints {
    by_arch: std::collections::BTreeMap<Arc<str>, HintSet>,
}

/// The hints for one architecture, by name.
pub type HintSet = std::collections::BTreeMap<Arc<str>, HintValue>;

impl Hints {
    /// These hints and one more.
    #[must_use]
    pub fn with(mut self, arch: &str, name: &str, value: impl Into<Number>) -> Self {
        self.for_arch(arch).insert(name.into(), HintValue::Number(value.into()));
        self
    }

    /// The hints for exactly `arch`, to change. An empty set is added if there was none.
    pub fn for_arch(&mut self, arch: &str) -> &mut HintSet {
        self.by_arch.entry(arch.into()).or_default()
    }

    /// The integer hint `name` for `arch`, or else for `default`. A boolean is 0 or 1.
    pub fn get(&self, arch: &str, name: &str) -> Option<i64> {
        [arch, "default"].into_iter().find_map(|arch| match self.by_arch.get(arch)?.get(name)? {
            HintValue::Number(Number { ty: ScalarType::I1, bits }) => Some(*bits as i64),
            HintValue::Number(Number { ty, bits }) if ty.is_integer() => Some(ty.sign_extend(*bits)),
            _ => None,
        })
    }

    /// Every architecture with its hints, in alphabetical order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &HintSet)> {
        self.by_arch.iter().map(|(arch, hints)| (&**arch, hints))
    }

    /// Whether no architecture is listed.
    pub fn is_empty(&self) -> bool {
        self.by_arch.is_empty()
    }
}
