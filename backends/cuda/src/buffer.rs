//! Device memory.

use cudarc::driver::sys;

use crate::Gpu;
use crate::error::{Doing, Error};

/// An allocation on a GPU, aligned to 256 bytes. Copies are ordered on the stream of the [`Gpu`] that made it.
#[derive(Debug)]
pub struct Buffer {
    gpu: Gpu,
    address: sys::CUdeviceptr,
    size: usize,
}

impl Gpu {
    /// Allocates `size` bytes of zeros.
    pub fn allocate(&self, size: usize) -> Result<Buffer, Error> {
        self.bind()?;
        // The driver refuses an empty allocation.
        let (mut address, reserved) = (0, size.max(1));
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuMemAlloc_v2(&mut address, reserved) }
            .doing(format_args!("allocating {size} bytes"))?;
        let buffer = Buffer { gpu: self.clone(), address, size };
        // SAFETY: the range is the allocation just made.
        unsafe { sys::cuMemsetD8Async(address, 0, reserved, self.stream().cu_stream()) }
            .doing("clearing a buffer")?;
        self.synchronize()?;
        Ok(buffer)
    }
}

impl Buffer {
    /// The device address of the first byte.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Copies `bytes` to the buffer at `offset`, and waits for the copy.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        self.copy(offset, bytes.len(), |device, stream| {
            // SAFETY: `copy` checks the device range, and waits before `bytes` is given back.
            unsafe { sys::cuMemcpyHtoDAsync_v2(device, bytes.as_ptr().cast(), bytes.len(), stream) }
        })
    }

    /// Fills `bytes` from the buffer at `offset`, once the stream's earlier work is done.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<(), Error> {
        self.copy(offset, bytes.len(), |device, stream| {
            // SAFETY: as in `write`.
            unsafe { sys::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), device, bytes.len(), stream) }
        })
    }

    fn copy(
        &self,
        offset: usize,
        length: usize,
        start: impl FnOnce(sys::CUdeviceptr, sys::CUstream) -> sys::CUresult,
    ) -> Result<(), Error> {
        if offset > self.size || length > self.size - offset {
            return Err(Error::new(format!(
                "{length} bytes at {offset} lie outside a buffer of {}",
                self.size
            )));
        }
        // Waiting first blames a fault on its kernel and not on the copy.
        self.gpu.synchronize()?;
        if length > 0 {
            start(self.address + offset as u64, self.gpu.stream().cu_stream()).doing("copying a buffer")?;
        }
        self.gpu.synchronize()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // After a fault the wait fails, and the memory goes with the context.
        if self.gpu.stream().synchronize().is_ok() {
            // SAFETY: the allocation is this buffer's own, and the stream is done with it.
            let _ = unsafe { sys::cuMemFree_v2(self.address) };
        }
    }
}
