//! Tensors in host memory.

use crate::element::{bytes_of, collect, little_endian, pack};
use crate::{DType, Error, HostElement};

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
        dtype.check_size(shape, bytes.len())?;
        Ok(Array { dtype, shape: shape.to_vec(), bytes })
    }

    /// Copies elements, whose number must fit the shape.
    pub fn from_slice<E: HostElement>(shape: &[usize], elements: &[E]) -> Result<Array, Error> {
        Array::from_bytes(E::DTYPE, shape, bytes_of(elements)?.into_owned())
    }

    /// Rounds `value(i)` to `dtype` for the `i`th element in row-major order.
    ///
    /// A float is what a kernel's `cast` gives, so the 8-bit types saturate. An integer is the nearest that the type has.
    pub fn from_fn(dtype: DType, shape: &[usize], value: impl FnMut(usize) -> f64) -> Result<Array, Error> {
        let values = (0..dtype.bytes_for(shape)? / dtype.size()).map(value);
        Array::from_bytes(dtype, shape, pack(dtype, values.map(|value| dtype.encode(value)))?)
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

    /// The elements, if `E` is their type.
    pub fn to_vec<E: HostElement>(&self) -> Result<Vec<E>, Error> {
        self.dtype.check_is::<E>()?;
        collect(self.bytes.len() / self.dtype.size(), |bytes| {
            bytes.copy_from_slice(&self.bytes);
            Ok(())
        })
    }

    /// The elements' values, whatever their type.
    pub fn to_f64(&self) -> Vec<f64> {
        self.bytes
            .chunks_exact(self.dtype.size())
            .map(|bytes| self.dtype.decode(little_endian(bytes)))
            .collect()
    }
}
