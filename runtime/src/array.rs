//! Tensors in host memory.

use tegula_ir::scalar::{Float, Int, Rounding};

use crate::{DType, Error, ErrorKind, HostElement};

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
    pub fn from_slice<E: HostElement>(shape: &[usize], elements: &[E]) -> Result<Array, Error> {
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
        let (mut bytes, size) = (Vec::new(), raw.size_hint().0.saturating_mul(dtype.size()));
        bytes.try_reserve_exact(size).map_err(|_| Error::no_host_memory(size))?;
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
    pub fn to_vec<E: HostElement>(&self) -> Result<Vec<E>, Error> {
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
