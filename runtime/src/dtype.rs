//! The element types of tensors.

use std::fmt;

use tegula_ir::scalar::{Float, Int, Rounding};
use tegula_ir::{ScalarType, Signedness};

use crate::{Error, ErrorKind, HostElement};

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

    /// The type in Tile IR, whose integers have no sign of their own.
    pub(crate) const fn scalar(self) -> (ScalarType, Signedness) {
        use {ScalarType as S, Signedness::*};
        match self {
            DType::Bool => (S::I1, Unsigned),
            DType::I8 => (S::I8, Signed),
            DType::I16 => (S::I16, Signed),
            DType::I32 => (S::I32, Signed),
            DType::I64 => (S::I64, Signed),
            DType::U8 => (S::I8, Unsigned),
            DType::U16 => (S::I16, Unsigned),
            DType::U32 => (S::I32, Unsigned),
            DType::U64 => (S::I64, Unsigned),
            DType::F16 => (S::F16, Signed),
            DType::BF16 => (S::BF16, Signed),
            DType::F32 => (S::F32, Signed),
            DType::F64 => (S::F64, Signed),
            DType::F8E4M3 => (S::F8E4M3FN, Signed),
            DType::F8E5M2 => (S::F8E5M2, Signed),
            DType::F8E8M0 => (S::F8E8M0FNU, Signed),
        }
    }

    pub(crate) const fn float(self) -> Option<Float> {
        self.scalar().0.float()
    }

    fn int(self) -> (Int, bool) {
        (Int::new(8 * self.size() as u32), self.scalar().1 == Signedness::Signed)
    }

    /// The bits of the element that `value` becomes: a float as in a kernel, and an integer by rounding and clamping.
    pub(crate) fn encode(self, value: f64) -> u64 {
        match (self.float(), self.int()) {
            (Some(format), _) => format.cast_from_f64(value),
            _ if self == DType::Bool => u64::from(value != 0.0),
            (None, (int, signed)) => Float::F64.to_int(value.to_bits(), int, signed, Rounding::NearestEven),
        }
    }

    /// The value of the element with these bits.
    pub(crate) fn decode(self, bits: u64) -> f64 {
        let (int, signed) = self.int();
        self.float().map_or_else(|| int.value(bits, signed) as f64, |format| format.to_f64(bits))
    }

    /// [`DType::encode`] of an element of `from`, which keeps what an `f64` would lose.
    pub(crate) fn convert(self, from: DType, bits: u64) -> u64 {
        let ((int, signed), (from_int, from_signed)) = (self.int(), from.int());
        match (self.is_float() || self == DType::Bool || from.is_float(), int.range(signed)) {
            _ if self == from => bits,
            (true, _) => self.encode(from.decode(bits)),
            (false, (least, greatest)) => {
                int.wrap(from_int.value(bits, from_signed).clamp(least, greatest) as u64)
            }
        }
    }

    pub(crate) fn check_is<E: HostElement>(self) -> Result<(), Error> {
        match E::DTYPE == self {
            true => Ok(()),
            false => Err(Error::new(
                ErrorKind::Argument,
                format_args!("the tensor holds {self}, not {}", E::DTYPE),
            )),
        }
    }

    /// Checks that a tensor of that shape has `bytes` bytes.
    pub(crate) fn check_size(self, shape: &[usize], bytes: usize) -> Result<(), Error> {
        match self.bytes_for(shape)? {
            size if size == bytes => Ok(()),
            size => {
                let problem = format_args!("{self} with shape {shape:?} takes {size} bytes, not {bytes}");
                Err(Error::new(ErrorKind::Argument, problem))
            }
        }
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
