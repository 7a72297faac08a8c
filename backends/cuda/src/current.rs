//! The contexts and cards of a caller that has its own CUDA library, such as a Python framework.

use std::ptr::{null_mut, without_provenance_mut};

use crate::error::{Doing, Error};
use crate::{driver, sys};

/// The context that was current on this thread, which is again when this is dropped.
pub struct CurrentContext(sys::CUcontext);

fn current() -> Result<sys::CUcontext, Error> {
    let mut context = null_mut();
    // SAFETY: the pointer is to a live handle.
    unsafe { sys::cuCtxGetCurrent(&mut context) }
        .doing("asking for the current CUDA context")
        .map(|()| context)
}

impl CurrentContext {
    /// Notes the current context, and starts the driver if there is none.
    pub fn save() -> Result<CurrentContext, Error> {
        match current() {
            Ok(context) if !context.is_null() => Ok(CurrentContext(context)),
            _ => driver::start().map(|_| CurrentContext(null_mut())),
        }
    }

    /// Its handle, if there was one.
    pub fn handle(&self) -> Option<usize> {
        (!self.0.is_null()).then(|| self.0.addr())
    }

    /// Makes another context current.
    ///
    /// # Safety
    /// `context` must be the handle of a live context, or 0 for none.
    pub unsafe fn switch_to(&self, context: usize) -> Result<(), Error> {
        if current()?.addr() == context {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { sys::cuCtxSetCurrent(without_provenance_mut(context)) }
            .doing("making the CUDA context current")
    }
}

impl Drop for CurrentContext {
    fn drop(&mut self) {
        // SAFETY: the handle is null, or was current on this thread.
        let _ = unsafe { self.switch_to(self.0.addr()) };
    }
}

/// The handle of a stream's context. The driver must have been started.
///
/// # Safety
/// `stream` must be the handle of a live stream.
pub unsafe fn context_of_stream(stream: usize) -> Result<usize, Error> {
    let mut context = null_mut();
    // SAFETY: the caller's promise.
    unsafe { sys::cuStreamGetCtx(without_provenance_mut(stream), &mut context) }
        .doing("asking for the stream's context")?;
    Ok(context.addr())
}

/// The major and minor compute capability of each card. It makes no context.
pub fn capabilities() -> Result<Vec<(u32, u32)>, Error> {
    driver::start()?;
    let mut count = 0;
    // SAFETY: each pointer here and below is to a live integer.
    unsafe { sys::cuDeviceGetCount(&mut count) }.doing("looking for a GPU")?;
    let capability = |ordinal| {
        let (mut device, mut major, mut minor) = (0, 0, 0);
        // SAFETY: as above.
        unsafe {
            sys::cuDeviceGet(&mut device, ordinal)
                .result()
                .and_then(|()| {
                    sys::cuDeviceGetAttribute(&mut major, sys::DEVICE_CAPABILITY_MAJOR, device).result()
                })
                .and_then(|()| {
                    sys::cuDeviceGetAttribute(&mut minor, sys::DEVICE_CAPABILITY_MINOR, device).result()
                })
        }
        .doing("asking what the GPU can do")?;
        Ok((major as u32, minor as u32))
    };
    (0..count).map(capability).collect()
}
