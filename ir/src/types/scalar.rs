//! What one element of a tile can be.

use crate::Version;
use crate::arena::keywords;

keywords! {
    /// A number type. Integers have no sign of their own: ops say how they read them.
    #[non_exhaustive]
    ScalarType {
        /// A boolean; one byte in memory.
        I1 = "i1",
        /// A 4-bit integer.
        I4 = "i4",
        /// An 8-bit integer.
        I8 = "i8",
        /// A 16-bit integer.
        I16 = "i16",
        /// A 32-bit integer.
        I32 = "i32",
        /// A 64-bit integer.
        I64 = "i64",
        /// IEEE half precision.
        F16 = "f16",
        /// bfloat16.
        BF16 = "bf16",
        /// IEEE single precision.
        F32 = "f32",
        /// TensorFloat-32, held as the bits of an `f32` whose low 13 bits are zero.
        TF32 = "tf32",
        /// IEEE double precision.
        F64 = "f64",
        /// 4 exponent and 3 mantissa bits; no infinities.
        F8E4M3FN = "f8E4M3FN",
        /// 5 exponent and 2 mantissa bits.
        F8E5M2 = "f8E5M2",
        /// An unsigned power of two, for scales.
        F8E8M0FNU = "f8E8M0FNU",
        /// Unsigned, 5 exponent and 3 mantissa bits, for scales.
        F8E5M3FNU = "fnv8E5M3FNU",
        /// 2 exponent bits and 1 mantissa bit; finite only.
        F4E2M1FN = "f4E2M1FN",
    }
}

impl ScalarType {
    /// Its width: 1 for `i1`, 32 for `tf32`.
    pub const fn bits(self) -> u32 {
        match self {
            Self::I1 => 1,
            Self::I4 | Self::F4E2M1FN => 4,
            Self::I8 | Self::F8E4M3FN | Self::F8E5M2 | Self::F8E8M0FNU | Self::F8E5M3FNU => 8,
            Self::I16 | Self::F16 | Self::BF16 => 16,
            Self::I32 | Self::F32 | Self::TF32 => 32,
            Self::I64 | Self::F64 => 64,
        }
    }

    /// Its width rounded up to whole bytes.
    pub const fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// Ones in its low [`bits`](Self::bits).
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The low [`bits`](Self::bits) of `bits`, read as a two's-complement integer.
    pub const fn sign_extend(self, bits: u64) -> i64 {
        let unused = 64 - self.bits();
        ((bits << unused) as i64) >> unused
    }

    /// Whether it is an integer type, `i1` included.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::I1 | Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether it is a floating-point type.
    pub const fn is_float(self) -> bool {
        !self.is_integer()
    }

    /// The width of a number in text and bytecode, which leave out the 13 zeros of `tf32`.
    #[doc(hidden)]
    pub const fn encoded_bits(self) -> u32 {
        if matches!(self, Self::TF32) { 19 } else { self.bits() }
    }

    /// `bits` as text and bytecode hold them.
    #[doc(hidden)]
    pub const fn encode(self, bits: u64) -> u64 {
        bits >> (self.bits() - self.encoded_bits())
    }

    /// The inverse of [`encode`](Self::encode).
    #[doc(hidden)]
    pub const fn decode(self, encoded: u64) -> u64 {
        (encoded << (self.bits() - self.encoded_bits())) & self.mask()
    }

    /// The first version that has it.
    pub const fn since(self) -> Version {
        match self {
            Self::F8E8M0FNU => Version::V13_2,
            Self::I4 | Self::F4E2M1FN => Version::V13_3,
            Self::F8E5M3FNU => Version::V13_4,
            _ => Version::V13_1,
        }
    }
}

keywords! {
    /// How the memory behind a pointer or tensor view is mapped.
    #[non_exhaustive]
    PointerKind {
        /// Ordinary global memory.
        Default = "none",
        /// One device's copy of memory that several devices map.
        Unicast = "unicast",
        /// Every device's copy at once, for the multimem ops.
        Multicast = "multicast",
    }
}

impl PointerKind {
    /// The first version that has it.
    pub const fn since(self) -> Version {
        match self {
            Self::Default => Version::V13_4,
            Self::Unicast | Self::Multicast => Version::V13_5,
        }
    }
}

/// A 64-bit pointer into global memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct PointerType {
    /// What it points to.
    pub pointee: ScalarType,
    /// How that memory is mapped, if the type says.
    pub kind: Option<PointerKind>,
}

impl PointerType {
    /// A pointer to `pointee`.
    pub const fn new(pointee: ScalarType, kind: Option<PointerKind>) -> Self {
        Self { pointee, kind }
    }
}

/// The element type of a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Element {
    /// A number.
    Scalar(ScalarType),
    /// A pointer to a number.
    Pointer(PointerType),
}

impl Element {
    /// A plain pointer to `pointee`.
    pub const fn pointer(pointee: ScalarType) -> Self {
        Self::Pointer(PointerType { pointee, kind: None })
    }

    /// The number type, unless this is a pointer.
    pub const fn scalar(self) -> Option<ScalarType> {
        match self {
            Self::Scalar(scalar) => Some(scalar),
            Self::Pointer(_) => None,
        }
    }

    /// What it points to, if this is a pointer.
    pub const fn pointee(self) -> Option<ScalarType> {
        match self {
            Self::Scalar(_) => None,
            Self::Pointer(pointer) => Some(pointer.pointee),
        }
    }

    /// The number type that holds it: itself, or `i64` for a pointer.
    pub const fn storage(self) -> ScalarType {
        match self {
            Self::Scalar(scalar) => scalar,
            Self::Pointer(_) => ScalarType::I64,
        }
    }

    /// Its width: 64 for a pointer.
    pub const fn bits(self) -> u32 {
        self.storage().bits()
    }
}

impl From<ScalarType> for Element {
    fn from(scalar: ScalarType) -> Self {
        Self::Scalar(scalar)
    }
}

impl From<PointerType> for Element {
    fn from(pointer: PointerType) -> Self {
        Self::Pointer(pointer)
    }
}
