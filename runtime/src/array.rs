//! Tensors in host memory, and their element types.

use std::fmt;

use tegula_ir::scalar::{Float, Int, Rounding};

use crate::{Error, ErrorKind};

/// The element type of an [`Array`] or a [`Tensor`](crate::Tensor).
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

    /// The format of a floating-point type.
    pub const fn float(self) -> Option<Float> {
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

/// A Rust type that tensors can hold. Implement it for your own `f16` or `bf16`.
pub trait Element: Copy {
    /// The matching element type.
    const DTYPE: DType;
    /// The element's bits, in the low end.
    fn to_raw(self) -> u64;
    /// The element with those bits.
    fn from_raw(bits: u64) -> Self;
}

macro_rules! elements {
    ($($rust:ty: $dtype:ident, $to:expr, $from:expr;)*) => {$(
        impl Element for $rust {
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

/// A dense row-major tensor in host memory, stored as little-endian bytes.
///
/// ```
/// use tegula_runtime::{Array, DType};
///
/// let halves = Array::from_fn(DType::F16, &[2, 2], |i| i as f64 / 2.0)?;
/// assert_eq!(halves.to_f64(), [0.0, 0.5, 1.0, 1.5]);
/// assert_eq!(Array::from_slice(&[2], &[7i32, -1])?.to_vec::<i32>()?, [7, -1]);
/// # Ok::<(), tegula_runtime::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    dtype: DType,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Array {
    /// Wraps bytes, whose number must fit the type and shape.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: Vec<u8>) -> Result<Array, Error> {
        let size = dtype.bytes_for(shape)?;
        if size != bytes.len() {
            let problem = format!("{dtype} with shape {shape:?} takes {size} bytes, not {}", bytes.len());
            return Err(Error::new(ErrorKind::Argument, problem));
        }
        Ok(Array { dtype, shape: shape.to_vec(), bytes })
    }

    /// Copies elements, whose number must fit the shape.
    pub fn from_slice<E: Element>(shape: &[usize], elements: &[E]) -> Result<Array, Error> {
        Array::from_raw(E::DTYPE, shape, elements.iter().map(|element| element.to_raw()))
    }

    /// Rounds `value(i)` to `dtype` for the `i`th element in row-major order.
    pub fn from_fn(dtype: DType, shape: &[usize], value: impl FnMut(usize) -> f64) -> Result<Array, Error> {
        let int = Int::new(8 * dtype.size() as u32);
        let encode = |value: f64| match dtype.float() {
            Some(format) => format.from_f64(value),
            None if dtype == DType::Bool => u64::from(value != 0.0),
            None => Float::F64.to_int(value.to_bits(), int, dtype.is_signed(), Rounding::NearestEven),
        };
        Array::from_raw(dtype, shape, (0..dtype.bytes_for(shape)? / dtype.size()).map(value).map(encode))
    }

    fn from_raw(dtype: DType, shape: &[usize], raw: impl Iterator<Item = u64>) -> Result<Array, Error> {
        let mut bytes = Vec::with_capacity(raw.size_hint().0 * dtype.size());
        raw.for_each(|bits| bytes.extend_from_slice(&bits.to_le_bytes()[..dtype.size()]));
        Array::from_bytes(dtype, shape, bytes)
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extents.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements' bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn raw(&self) -> impl Iterator<Item = u64> {
        let little_endian =
            |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        self.bytes.chunks_exact(self.dtype.size()).map(little_endian)
    }

    /// The elements, if `E` is their type.
    pub fn to_vec<E: Element>(&self) -> Result<Vec<E>, Error> {
        if E::DTYPE != self.dtype {
            let problem = format!("the tensor holds {}, not {}", self.dtype, E::DTYPE);
            return Err(Error::new(ErrorKind::Argument, problem));
        }
        Ok(self.raw().map(E::from_raw).collect())
    }

    /// The elements' values, whatever their type.
    pub fn to_f64(&self) -> Vec<f64> {
        let int = Int::new(8 * self.dtype.size() as u32);
        let decode = |bits| match self.dtype.float() {
            Some(format) => format.to_f64(bits),
            None => int.value(bits, self.dtype.is_signed()) as f64,
        };
        self.raw().map(decode).collect()
    }
}
