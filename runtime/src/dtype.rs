//! The element types of tensors, and the Rust types that stand for them.

use std::fmt;

use tegula_ir::scalar::Float;

use crate::{Error, ErrorKind};

/// The element type of an [`Array`](crate::Array) or a [`Tensor`](crate::Tensor).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are the types")]
pub enum DType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    /// Also stands for raw bytes: any pointer parameter takes a tensor of this type.
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
    F8E4M3,
    F8E5M2,
    F8E8M0,
}

impl DType {
    pub(crate) const ALL: [DType; 16] = {
        use DType::*;
        [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, F8E4M3, F8E5M2, F8E8M0]
    };

    /// Bytes for each element.
    pub const fn size(self) -> usize {
        use DType::*;
        match self {
            Bool | I8 | U8 | F8E4M3 | F8E5M2 | F8E8M0 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    /// Whether it is a floating-point type.
    pub const fn is_float(self) -> bool {
        self.float().is_some()
    }

    pub(crate) const fn float(self) -> Option<Float> {
        use DType::*;
        Some(match self {
            F16 => Float::F16,
            BF16 => Float::BF16,
            F32 => Float::F32,
            F64 => Float::F64,
            F8E4M3 => Float::E4M3,
            F8E5M2 => Float::E5M2,
            F8E8M0 => Float::E8M0,
            Bool | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64 => return None,
        })
    }

    pub(crate) const fn is_signed(self) -> bool {
        matches!(self, DType::I8 | DType::I16 | DType::I32 | DType::I64)
    }

    /// The bytes of a tensor of that shape, if they can be counted.
    pub(crate) fn bytes_for(self, shape: &[usize]) -> Result<usize, Error> {
        shape.iter().try_fold(self.size(), |size, &extent| size.checked_mul(extent)).ok_or_else(|| {
            Error::new(ErrorKind::Argument, format!("a tensor of {self} with shape {shape:?} is too large"))
        })
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A Rust type that tensors can hold. Implement it for an `f16` or `bf16` type of your own.
pub trait HostElement: Copy {
    /// The matching element type.
    const DTYPE: DType;
    /// The element's bits, in the low end.
    fn to_raw(self) -> u64;
    /// The element with those bits.
    fn from_raw(bits: u64) -> Self;
}

macro_rules! elements {
    ($($rust:ty: $dtype:ident, $to:expr, $from:expr;)*) => {$(
        impl HostElement for $rust {
            const DTYPE: DType = DType::$dtype;
            fn to_raw(self) -> u64 {
                $to(self).into()
            }
            fn from_raw(bits: u64) -> Self {
                $from(bits)
            }
        }
    )*};
}

elements! {
    bool: Bool, u8::from, |bits| bits != 0;
    i8: I8, i8::cast_unsigned, |bits| bits as i8;
    i16: I16, i16::cast_unsigned, |bits| bits as i16;
    i32: I32, i32::cast_unsigned, |bits| bits as i32;
    i64: I64, i64::cast_unsigned, |bits| bits as i64;
    u8: U8, u8::from, |bits| bits as u8;
    u16: U16, u16::from, |bits| bits as u16;
    u32: U32, u32::from, |bits| bits as u32;
    u64: U64, u64::from, u64::from;
    f32: F32, f32::to_bits, |bits| f32::from_bits(bits as u32);
    f64: F64, f64::to_bits, f64::from_bits;
}
