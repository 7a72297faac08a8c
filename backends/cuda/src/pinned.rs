//! Page-locked host memory, which a GPU copies to and from while the host goes on.

use std::ptr::{null_mut, slice_from_raw_parts_mut};

use crate::error::{Doing, Error};
use crate::{Access, Buffer, Gpu, Uses, sys};

/// Page-locked bytes, aligned for any element. The host sees them only when no copy is using them.
#[derive(Debug)]
pub struct PinnedBuffer {
    bytes: *mut [u8],
    uses: Uses,
    gpu: Gpu,
}

// SAFETY: it owns the memory, as a `Box` would.
unsafe impl Send for PinnedBuffer {}
// SAFETY: as above; what changes the memory takes `&mut self`.
unsafe impl Sync for PinnedBuffer {}

impl Gpu {
    /// Allocates `size` page-locked bytes of zeros.
    pub fn allocate_pinned(&self, size: usize) -> Result<PinnedBuffer, Error> {
        self.bind()?;
        let mut start = null_mut();
        // SAFETY: the pointer is to a live pointer, and the range that is cleared is the new allocation.
        unsafe {
            sys::cuMemHostAlloc(&mut start, size.max(1), 0).doing(format_args!("pinning {size} bytes"))?;
            start.cast::<u8>().write_bytes(0, size);
        }
        Ok(PinnedBuffer {
            bytes: slice_from_raw_parts_mut(start.cast(), size),
            uses: Uses::default(),
            gpu: self.clone(),
        })
    }
}

impl PinnedBuffer {
    /// The contents, once every copy into them is done.
    pub fn bytes(&self) -> Result<&[u8], Error> {
        // SAFETY: no copy is writing them, and none can start while `self` is borrowed.
        self.uses.wait(false).map(|()| unsafe { &*self.bytes })
    }

    /// The contents, once every copy from or into them is done.
    pub fn bytes_mut(&mut self) -> Result<&mut [u8], Error> {
        // SAFETY: no copy is using them, and none can start while `self` is borrowed.
        self.uses.wait(true).map(|()| unsafe { &mut *self.bytes })
    }

    /// Queues a copy of all of it to `to` on `gpu`.
    ///
    /// # Safety
    /// `to` must be at least as large, and all three must be of one context.
    pub unsafe fn upload(&self, gpu: &Gpu, to: &Buffer) -> Result<(), Error> {
        let mut accesses = [self.access(gpu, false)?, to.access(true)];
        // SAFETY: the caller's promise; neither side is freed before its uses are done.
        gpu.enqueue(&mut accesses, |queue| unsafe { queue.upload(to.address(), self.bytes) })
    }

    /// Queues a copy from `from` to all of it on `gpu`.
    ///
    /// # Safety
    /// As for [`PinnedBuffer::upload`].
    pub unsafe fn download(&mut self, gpu: &Gpu, from: &Buffer) -> Result<(), Error> {
        let mut accesses = [self.access(gpu, true)?, from.access(false)];
        // SAFETY: as in `upload`.
        gpu.enqueue(&mut accesses, |queue| unsafe { queue.download(self.bytes, from.address()) })
    }

    fn access(&self, gpu: &Gpu, writes: bool) -> Result<Access<'_>, Error> {
        match gpu.is_capturing()? {
            true => Err(Error::new("pinned memory cannot be copied on a stream that is being captured")),
            false => Ok(Access { uses: &self.uses, writes }),
        }
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        if self.uses.wait(true).and_then(|()| self.gpu.bind()).is_ok() {
            // SAFETY: the allocation is this buffer's own, and every use is done.
            let _ = unsafe { sys::cuMemFreeHost(self.bytes.cast()) };
        }
    }
}
