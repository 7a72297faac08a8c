//! Points in a stream's work.

use std::ptr::null_mut;
use std::time::Duration;

use crate::Gpu;
use crate::error::{Doing, Error};
use crate::sys::{self, Status};

/// A driver's event, destroyed when dropped. Its context must be current then.
#[derive(Debug)]
pub(crate) struct RawEvent(pub sys::CUevent);

// SAFETY: an event may be used from any thread; the driver locks for itself.
unsafe impl Send for RawEvent {}
// SAFETY: as above.
unsafe impl Sync for RawEvent {}

impl RawEvent {
    /// The end of the work that `stream`, of the current context, has been given.
    pub fn record(stream: sys::CUstream, flags: u32) -> Result<RawEvent, Error> {
        let mut handle = null_mut();
        // SAFETY: the pointer is to a live handle.
        unsafe { sys::cuEventCreate(&mut handle, flags) }.doing("making an event")?;
        let event = RawEvent(handle);
        // SAFETY: both handles are valid.
        unsafe { sys::cuEventRecord(event.0, stream) }.doing("recording an event").map(|()| event)
    }

    /// Has the later work of `stream` follow the event.
    pub fn precede(&self, stream: sys::CUstream) -> Result<(), Error> {
        // SAFETY: both handles are valid.
        unsafe { sys::cuStreamWaitEvent(stream, self.0, 0) }.doing("making a stream wait")
    }
}

impl Drop for RawEvent {
    fn drop(&mut self) {
        // SAFETY: the handle is this event's own, and the driver keeps it for the waits that are queued.
        let _ = unsafe { sys::cuEventDestroy_v2(self.0) };
    }
}

/// The end of the work that a stream had been given at some time.
#[derive(Debug)]
pub struct Event {
    raw: RawEvent,
    gpu: Gpu,
    /// The stream's operations up to this one are before it.
    after: u64,
}

impl Gpu {
    /// Marks the end of the work so far. Only a `timed` event can be given to [`Event::since`].
    pub fn record(&self, timed: bool) -> Result<Event, Error> {
        let (after, flags) = (self.0.progress.issued(), if timed { 0 } else { sys::EVENT_DISABLE_TIMING });
        Ok(Event {
            raw: self.with_stream(|stream| RawEvent::record(stream, flags))?,
            gpu: self.clone(),
            after,
        })
    }

    /// Has later work follow `event`, which may be of any context. The host does not wait.
    pub fn wait(&self, event: &Event) -> Result<(), Error> {
        self.with_stream(|stream| event.raw.precede(stream))?;
        self.0.progress.follows(&event.gpu, event.after);
        self.inherit_suspects(&event.gpu);
        Ok(())
    }
}

impl Event {
    /// Waits for the work before it.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.gpu.bind()?;
        // SAFETY: the event is valid.
        self.reached(unsafe { sys::cuEventSynchronize(self.raw.0) })
    }

    /// Whether the work before it is done.
    pub fn is_done(&self) -> Result<bool, Error> {
        self.gpu.bind()?;
        // SAFETY: the event is valid.
        match unsafe { sys::cuEventQuery(self.raw.0) } {
            Status::NOT_READY => Ok(false),
            status => self.reached(status).map(|()| true),
        }
    }

    fn reached(&self, status: Status) -> Result<(), Error> {
        status.result().map_err(|status| self.gpu.failed_wait(status))?;
        self.gpu.0.progress.finished(self.after);
        Ok(())
    }

    /// Waits for both, and gives the time from `earlier` to this one.
    pub fn since(&self, earlier: &Event) -> Result<Duration, Error> {
        earlier.synchronize().and_then(|()| self.synchronize())?;
        let mut milliseconds = 0.0;
        // SAFETY: both events are valid, and the pointer is to a live number.
        unsafe { sys::cuEventElapsedTime(&mut milliseconds, earlier.raw.0, self.raw.0) }.doing("timing")?;
        Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1000.0))
    }

    pub(crate) fn precede(&self, stream: sys::CUstream) -> Result<(), Error> {
        self.raw.precede(stream)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let _ = self.gpu.bind();
    }
}
