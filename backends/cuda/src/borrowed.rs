//! Slices that `cudarc` owns.
//!
//! `cudarc` orders a slice's uses by the slice's own stream, with or without events of its own. So to `cudarc` each of
//! our uses is one on that stream, which is joined to ours before and after.

use std::marker::PhantomData;
use std::sync::Mutex;

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut};

use crate::error::Error;
use crate::event::RawEvent;
use crate::{Gpu, Queue, lock, sys};

/// A slice, borrowed for `'a`.
#[derive(Clone, Copy, Debug)]
pub struct BorrowedSlice<'a> {
    address: u64,
    size: usize,
    context: sys::CUcontext,
    stream: sys::CUstream,
    slice: *mut (),
    /// Tells `cudarc` of a use that ends where the slice's stream is now.
    note_use: unsafe fn(*mut ()),
    borrow: PhantomData<&'a ()>,
}

// SAFETY: the slice's type is `Send` and `Sync`, and `NOTING` keeps uses of a mutable one apart.
unsafe impl Send for BorrowedSlice<'_> {}
// SAFETY: as above.
unsafe impl Sync for BorrowedSlice<'_> {}

static NOTING: Mutex<()> = Mutex::new(());

impl<'a> BorrowedSlice<'a> {
    /// A slice to be read.
    ///
    /// # Safety
    /// `S` must tell the truth about its address and length, as `cudarc`'s own types do.
    pub unsafe fn new<T, S: DevicePtr<T> + Send + Sync>(slice: &'a S) -> BorrowedSlice<'a> {
        unsafe fn note_read<T, S: DevicePtr<T>>(slice: *mut ()) {
            // SAFETY: the pointer is from a reference that is still borrowed.
            let slice = unsafe { &*slice.cast::<S>() };
            drop(slice.device_ptr(slice.stream()));
        }
        let (stream, pointer) = (slice.stream(), std::ptr::from_ref(slice).cast_mut().cast());
        // This makes the slice's stream follow its earlier writes, and there are no more while it is borrowed.
        let (address, no_use_yet) = slice.device_ptr(stream);
        std::mem::forget(no_use_yet);
        BorrowedSlice::of(address, slice.num_bytes(), stream, pointer, note_read::<T, S>)
    }

    /// A slice to be written.
    ///
    /// # Safety
    /// As for [`BorrowedSlice::new`].
    pub unsafe fn new_mut<T, S: DevicePtrMut<T> + Send + Sync>(slice: &'a mut S) -> BorrowedSlice<'a> {
        unsafe fn note_write<T, S: DevicePtrMut<T>>(slice: *mut ()) {
            let _alone = lock(&NOTING);
            // SAFETY: the pointer is from a mutable reference that is still borrowed, and is used only under the lock.
            let slice = unsafe { &mut *slice.cast::<S>() };
            let stream = slice.stream().clone();
            drop(slice.device_ptr_mut(&stream));
        }
        let (stream, size) = (slice.stream().clone(), slice.num_bytes());
        let (address, no_use_yet) = slice.device_ptr_mut(&stream);
        std::mem::forget(no_use_yet);
        BorrowedSlice::of(address, size, &stream, std::ptr::from_mut(slice).cast(), note_write::<T, S>)
    }

    fn of(
        address: u64,
        size: usize,
        stream: &CudaStream,
        slice: *mut (),
        note_use: unsafe fn(*mut ()),
    ) -> Self {
        let (context, stream) = (stream.context().cu_ctx(), stream.cu_stream());
        BorrowedSlice { address, size, context, stream, slice, note_use, borrow: PhantomData }
    }

    /// The device address of the first byte.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Its length in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether it lies in the context of `gpu`.
    pub fn is_on(&self, gpu: &Gpu) -> bool {
        self.context == gpu.0.context.handle
    }
}

impl Queue<'_> {
    /// Queues `work` after the earlier uses of `slices`, which must be of this context, and before the later ones.
    pub fn borrowing(
        &self,
        slices: &[BorrowedSlice<'_>],
        work: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let is_new = |&(index, slice): &(usize, &BorrowedSlice)| {
            slice.stream != self.stream
                && slices[..index].iter().all(|earlier| earlier.stream != slice.stream)
        };
        let others = || slices.iter().enumerate().filter(is_new).map(|(_, slice)| slice.stream);
        let join = |first, then| RawEvent::record(first, sys::EVENT_DISABLE_TIMING)?.precede(then);
        others().try_for_each(|other| join(other, self.stream))?;
        work()?;
        others().try_for_each(|other| join(self.stream, other))?;
        // SAFETY: each function was made for its pointer.
        slices.iter().for_each(|slice| unsafe { (slice.note_use)(slice.slice) });
        Ok(())
    }
}
