//! Copies between host and device that the host does not wait for.

#![allow(unsafe_code, reason = "a GPU checks no address")]

use tegula_cuda::PinnedBuffer;

use crate::{Device, Error, ErrorKind, HostElement, Tensor, recording};

/// Elements in page-locked host memory, which a GPU copies at full speed while the host goes on.
///
/// Looking at them waits for the copies that use them. On `cpu` and `emu` they are ordinary memory.
pub struct Pinned<E> {
    device: Device,
    length: usize,
    memory: Memory<E>,
}

enum Memory<E> {
    Host(Vec<E>),
    Cuda(PinnedBuffer),
}

fn not_plain<E>() -> Error {
    let name = std::any::type_name::<E>();
    Error::new(
        ErrorKind::Argument,
        format_args!("pinned memory holds Rust's and `half`'s numbers, not `{name}`"),
    )
}

impl Device {
    /// `length` zeros in pinned memory. Making and dropping it is slow, so keep it for many copies.
    ///
    /// `E` is an integer or float type of Rust's or of `half`'s.
    pub fn pinned<E: HostElement>(&self, length: usize) -> Result<Pinned<E>, Error> {
        E::memory(&[]).ok_or_else(not_plain::<E>)?;
        let memory = match self.gpu() {
            Some(gpu) => Memory::Cuda(gpu.allocate_pinned(E::DTYPE.bytes_for(&[length])?)?),
            None => Memory::Host(crate::element::zeros(length)?),
        };
        Ok(Pinned { device: self.clone(), length, memory })
    }

    /// Overwrites all of `to` with all of `from`. On a GPU this only queues it.
    pub fn copy_from_host<E: HostElement>(&self, to: &Tensor, from: &Pinned<E>) -> Result<(), Error> {
        match (self.may_copy(to, from)?, &from.memory, self.gpu().zip(to.storage.buffer())) {
            (false, ..) => Ok(()),
            // SAFETY: the sizes and the devices agree.
            (_, Memory::Cuda(pinned), Some((gpu, to))) => Ok(unsafe { pinned.upload(gpu, to) }?),
            _ => to.write(0, from.as_slice()?),
        }
    }

    /// Overwrites all of `to` with all of `from`. On a GPU this only queues it.
    pub fn copy_to_host<E: HostElement>(&self, to: &mut Pinned<E>, from: &Tensor) -> Result<(), Error> {
        match (self.may_copy(from, to)?, &mut to.memory, self.gpu().zip(from.storage.buffer())) {
            (false, ..) => Ok(()),
            // SAFETY: the sizes and the devices agree.
            (_, Memory::Cuda(pinned), Some((gpu, from))) => Ok(unsafe { pinned.download(gpu, from) }?),
            _ => from.read(0, to.as_mut_slice()?),
        }
    }

    fn may_copy<E: HostElement>(&self, tensor: &Tensor, pinned: &Pinned<E>) -> Result<bool, Error> {
        self.check_holds(tensor).and(tensor.dtype().check_is::<E>())?;
        E::DTYPE.check_size(tensor.shape(), pinned.length * E::DTYPE.size())?;
        if !self.shares_memory(&pinned.device) {
            return Err(Error::new(ErrorKind::Argument, "the pinned memory was made for another device"));
        }
        recording::permits("a copy of pinned memory")
    }
}

impl<E: HostElement> Pinned<E> {
    /// The elements, once the copies into them are done.
    pub fn as_slice(&self) -> Result<&[E], Error> {
        match &self.memory {
            Memory::Host(elements) => Ok(elements),
            Memory::Cuda(pinned) => E::view(pinned.bytes()?).ok_or_else(not_plain::<E>),
        }
    }

    /// The elements, once the copies from and into them are done.
    pub fn as_mut_slice(&mut self) -> Result<&mut [E], Error> {
        match &mut self.memory {
            Memory::Host(elements) => Ok(elements),
            Memory::Cuda(pinned) => E::view_mut(pinned.bytes_mut()?).ok_or_else(not_plain::<E>),
        }
    }
}

impl<E: HostElement> std::fmt::Debug for Pinned<E> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pinned({}[{}] for {})", E::DTYPE, self.length, self.device)
    }
}
