//! The Rust types that stand for the elements of tensors.

use std::borrow::Cow;

use half::{bf16, f16};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::{DType, Error};

/// A Rust type that tensors can hold: `bool`, the integers and floats, and `half`'s `f16` and `bf16`.
///
/// You can implement it for a type of your own, whose copies then go element by element.
pub trait HostElement: Copy {
    /// The matching element type.
    const DTYPE: DType;
    /// The element's bits, in the low end.
    fn to_raw(self) -> u64;
    /// The element with those bits.
    fn from_raw(bits: u64) -> Self;

    // The rest are for a type whose memory is already that of a tensor.
    #[doc(hidden)]
    fn memory(_: &[Self]) -> Option<&[u8]> {
        None
    }
    #[doc(hidden)]
    fn memory_mut(_: &mut [Self]) -> Option<&mut [u8]> {
        None
    }
    #[doc(hidden)]
    fn view(_: &[u8]) -> Option<&[Self]> {
        None
    }
    #[doc(hidden)]
    fn view_mut(_: &mut [u8]) -> Option<&mut [Self]> {
        None
    }
    /// Zeros whose pages are not touched yet.
    #[doc(hidden)]
    fn zeroed(_length: usize) -> Option<Vec<Self>> {
        None
    }
}

impl HostElement for bool {
    const DTYPE: DType = DType::Bool;

    fn to_raw(self) -> u64 {
        self.into()
    }

    fn from_raw(bits: u64) -> bool {
        bits != 0
    }
}

// CUDA's hosts are little-endian, as its devices are.
macro_rules! numbers {
    ($($rust:ty: $dtype:ident,)*) => {$(
        impl HostElement for $rust {
            const DTYPE: DType = DType::$dtype;
            fn to_raw(self) -> u64 {
                little_endian(&self.to_le_bytes())
            }
            fn from_raw(bits: u64) -> Self {
                Self::from_le_bytes(std::array::from_fn(|at| bits.to_le_bytes()[at]))
            }
            fn memory(elements: &[Self]) -> Option<&[u8]> {
                Some(elements.as_bytes())
            }
            fn memory_mut(elements: &mut [Self]) -> Option<&mut [u8]> {
                Some(elements.as_mut_bytes())
            }
            fn view(bytes: &[u8]) -> Option<&[Self]> {
                <[Self]>::ref_from_bytes(bytes).ok()
            }
            fn view_mut(bytes: &mut [u8]) -> Option<&mut [Self]> {
                <[Self]>::mut_from_bytes(bytes).ok()
            }
            fn zeroed(length: usize) -> Option<Vec<Self>> {
                Self::new_vec_zeroed(length).ok()
            }
        }
    )*};
}

numbers! {
    i8: I8, i16: I16, i32: I32, i64: I64,
    u8: U8, u16: U16, u32: U32, u64: U64,
    f16: F16, bf16: BF16, f32: F32, f64: F64,
}

pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// The bytes of elements of `dtype` with these bits.
pub(crate) fn pack(dtype: DType, elements: impl ExactSizeIterator<Item = u64>) -> Result<Vec<u8>, Error> {
    collect(elements.len().saturating_mul(dtype.size()), |bytes| {
        for (bytes, bits) in bytes.chunks_exact_mut(dtype.size()).zip(elements) {
            bytes.copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
        }
        Ok(())
    })
}

/// The bytes that a tensor with these elements holds.
pub(crate) fn bytes_of<E: HostElement>(elements: &[E]) -> Result<Cow<'_, [u8]>, Error> {
    match E::memory(elements) {
        Some(bytes) => Ok(bytes.into()),
        None => pack(E::DTYPE, elements.iter().map(|element| element.to_raw())).map(Cow::from),
    }
}

/// Sets `elements` from the bytes that `read` gives.
pub(crate) fn read_into<E: HostElement>(
    elements: &mut [E],
    read: impl FnOnce(&mut [u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    if let Some(bytes) = E::memory_mut(elements) {
        return read(bytes);
    }
    let mut bytes = zeros(elements.len() * E::DTYPE.size())?;
    read(&mut bytes)?;
    for (element, bytes) in elements.iter_mut().zip(bytes.chunks_exact(E::DTYPE.size())) {
        *element = E::from_raw(little_endian(bytes));
    }
    Ok(())
}

/// `length` elements, from the bytes that `read` gives.
pub(crate) fn collect<E: HostElement>(
    length: usize,
    read: impl FnOnce(&mut [u8]) -> Result<(), Error>,
) -> Result<Vec<E>, Error> {
    let mut elements = zeros(length)?;
    read_into(&mut elements, read).map(|()| elements)
}

pub(crate) fn zeros<E: HostElement>(length: usize) -> Result<Vec<E>, Error> {
    let one_by_one = || {
        let mut elements = Vec::new();
        elements.try_reserve_exact(length).ok()?;
        elements.resize(length, E::from_raw(0));
        Some(elements)
    };
    E::zeroed(length)
        .or_else(one_by_one)
        .ok_or_else(|| Error::no_host_memory(length.saturating_mul(size_of::<E>())))
}
