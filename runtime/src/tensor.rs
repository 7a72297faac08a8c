//! Tensors in a device's memory.

use std::ops::Range;
use std::sync::Arc;

use crate::device::Backend;
use crate::host::Host;
use crate::{Array, DType, Device, Error, ErrorKind, HostElement};

enum Storage {
    Host(Arc<Host>),
    Cuda(tegula_cuda::Buffer),
}

/// A dense row-major tensor in the memory of a [`Device`], aligned to 256 bytes. Dropping it frees the memory.
pub struct Tensor {
    device: Device,
    dtype: DType,
    shape: Vec<usize>,
    size: usize,
    address: u64,
    storage: Storage,
}

impl Device {
    /// A new tensor of zeros.
    pub fn zeros(&self, dtype: DType, shape: &[usize]) -> Result<Tensor, Error> {
        let size = dtype.bytes_for(shape)?;
        let (address, storage) = match &self.backend {
            Backend::Cpu(host, _) | Backend::Emu(host) => (host.allocate(size)?, Storage::Host(host.clone())),
            Backend::Cuda(gpu) => {
                gpu.allocate(size).map(|buffer| (buffer.address(), Storage::Cuda(buffer)))?
            }
        };
        Ok(Tensor { device: self.clone(), dtype, shape: shape.to_vec(), size, address, storage })
    }

    /// A new tensor with the contents of `array`.
    pub fn upload(&self, array: &Array) -> Result<Tensor, Error> {
        let tensor = self.zeros(array.dtype(), array.shape())?;
        tensor.write_bytes(0, array.bytes())?;
        Ok(tensor)
    }

    /// A new tensor with these elements, in row-major order.
    pub fn tensor<E: HostElement>(&self, shape: &[usize], elements: &[E]) -> Result<Tensor, Error> {
        self.upload(&Array::from_slice(shape, elements)?)
    }
}

impl Tensor {
    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extents.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The size of all its elements together.
    pub fn size_in_bytes(&self) -> usize {
        self.size
    }

    /// The address of the first element, as kernels on its device see it.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Copies the contents to the host, once the device's earlier work is done.
    pub fn download(&self) -> Result<Array, Error> {
        let mut bytes = vec![0; self.size];
        self.read_bytes(0, &mut bytes)?;
        Array::from_bytes(self.dtype, &self.shape, bytes)
    }

    /// The elements, if `E` is their type.
    pub fn to_vec<E: HostElement>(&self) -> Result<Vec<E>, Error> {
        self.download()?.to_vec()
    }

    /// Fills `bytes` from the tensor's bytes at `offset`.
    pub fn read_bytes(&self, offset: usize, bytes: &mut [u8]) -> Result<(), Error> {
        let range = self.range(offset, bytes.len())?;
        match &self.storage {
            Storage::Host(host) => {
                host.with_buffer(self.address, |buffer| bytes.copy_from_slice(&buffer[range]))
            }
            Storage::Cuda(buffer) => buffer.read(offset, bytes)?,
        }
        Ok(())
    }

    /// Overwrites the tensor's bytes at `offset`.
    pub fn write_bytes(&self, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        let range = self.range(offset, bytes.len())?;
        match &self.storage {
            Storage::Host(host) => {
                host.with_buffer(self.address, |buffer| buffer[range].copy_from_slice(bytes))
            }
            Storage::Cuda(buffer) => buffer.write(offset, bytes)?,
        }
        Ok(())
    }

    fn range(&self, offset: usize, length: usize) -> Result<Range<usize>, Error> {
        offset.checked_add(length).filter(|&end| end <= self.size).map(|end| offset..end).ok_or_else(|| {
            let problem =
                format_args!("{length} bytes at {offset} lie outside a tensor of {} bytes", self.size);
            Error::new(ErrorKind::Argument, problem)
        })
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        if let Storage::Host(host) = &self.storage {
            host.free(self.address);
        }
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Tensor({}{:?} on {})", self.dtype, self.shape, self.device)
    }
}
