//! The operations that a stream can be given, but for kernels and graphs.

use crate::error::{Doing, Error};
use crate::{Gpu, sys};

/// A stream whose context is current, as [`Gpu::enqueue`] and [`Gpu::capture`] lend it.
///
/// No operation checks its addresses: each range must stay valid until the stream has passed it.
#[derive(Debug)]
pub struct Queue<'a> {
    pub(crate) gpu: &'a Gpu,
    pub(crate) stream: sys::CUstream,
}

impl Queue<'_> {
    /// Repeats the 8 bytes of `pattern` over `size` bytes, which must be a whole number of its shortest period.
    ///
    /// # Safety
    /// See [`Queue`]. `address` must be a multiple of that period.
    pub unsafe fn fill(&self, address: u64, size: usize, pattern: u64) -> Result<(), Error> {
        let (repeats_every, stream) = (|bytes: u32| pattern.rotate_left(8 * bytes) == pattern, self.stream);
        // SAFETY: the caller's promise.
        unsafe {
            let words =
                |address, word: u64, count| sys::cuMemsetD32Async(address, word as u32, count, stream);
            match size {
                0 => sys::Status::SUCCESS,
                _ if repeats_every(1) => sys::cuMemsetD8Async(address, pattern as u8, size, stream),
                _ if repeats_every(2) => sys::cuMemsetD16Async(address, pattern as u16, size / 2, stream),
                _ if repeats_every(4) => words(address, pattern, size / 4),
                // The driver has no wider fill, so one element is set and then doubled.
                _ => {
                    words(address, pattern, 1).doing("filling a tensor")?;
                    words(address + 4, pattern >> 32, 1).doing("filling a tensor")?;
                    let mut filled =
                        std::iter::successors(Some(8), |done| Some(done * 2)).take_while(|&done| done < size);
                    return filled.try_for_each(|done| {
                        self.copy(address + done as u64, address, done.min(size - done))
                    });
                }
            }
        }
        .doing("filling a tensor")
    }

    /// Copies within the device.
    ///
    /// # Safety
    /// See [`Queue`]. The ranges must not overlap.
    pub unsafe fn copy(&self, to: u64, from: u64, size: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        copying(size, || unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, size, self.stream) })
    }

    /// Copies from the host.
    ///
    /// # Safety
    /// See [`Queue`].
    pub unsafe fn upload(&self, to: u64, from: *const [u8]) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        copying(from.len(), || unsafe { sys::cuMemcpyHtoDAsync_v2(to, from.cast(), from.len(), self.stream) })
    }

    /// Copies to the host.
    ///
    /// # Safety
    /// See [`Queue`].
    pub unsafe fn download(&self, to: *mut [u8], from: u64) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        copying(to.len(), || unsafe { sys::cuMemcpyDtoHAsync_v2(to.cast(), from, to.len(), self.stream) })
    }
}

fn copying(size: usize, start: impl FnOnce() -> sys::Status) -> Result<(), Error> {
    if size == 0 { Ok(()) } else { start().doing(format_args!("copying {size} bytes")) }
}
