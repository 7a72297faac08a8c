//! More streams of one device, and waiting for them.

use std::time::{Duration, Instant};

use crate::device::Backend;
use crate::{Device, Error, ErrorKind, recording};

/// The end of the work that a stream had been given when [`Device::record`] was called.
#[derive(Debug)]
pub struct Event(Mark);

#[derive(Debug)]
enum Mark {
    /// `cpu` and `emu` finish their work before the call that asks for it returns.
    Host(Instant),
    Cuda(tegula_cuda::Event),
}

impl Device {
    /// The same device with a stream of its own, whose work may overlap this one's. The two share tensors and kernels.
    ///
    /// The uses of one tensor still happen in the order in which they are asked for, except that reads may overlap.
    /// `cpu` and `emu` overlap nothing.
    pub fn new_stream(&self) -> Result<Device, Error> {
        Ok(match self.gpu() {
            Some(gpu) => self.with_backend(Backend::Cuda(gpu.new_stream()?)),
            None => self.clone(),
        })
    }

    /// Marks the end of this stream's work so far.
    pub fn record(&self) -> Result<Event, Error> {
        recording::permits("recording an event")?;
        Ok(Event(match self.gpu() {
            Some(gpu) => Mark::Cuda(gpu.record(true)?),
            None => Mark::Host(Instant::now()),
        }))
    }

    /// Has this stream's later work follow `event`. On a GPU the host does not wait.
    pub fn wait(&self, event: &Event) -> Result<(), Error> {
        recording::permits("waiting for an event")?;
        match (self.gpu(), &event.0) {
            (Some(gpu), Mark::Cuda(event)) => Ok(gpu.wait(event)?),
            _ => event.synchronize(),
        }
    }

    /// Waits for all of this stream's work so far. On a GPU this is where a fault or a failed assert is reported.
    pub fn synchronize(&self) -> Result<(), Error> {
        recording::permits("waiting for the device")?;
        self.gpu().map_or(Ok(()), |gpu| Ok(gpu.synchronize()?))
    }

    /// The time that this stream spends on what `work` launches.
    pub fn time(&self, work: impl FnOnce() -> Result<(), Error>) -> Result<Duration, Error> {
        let start = self.record()?;
        work()?;
        let end = self.record();
        self.synchronize()?;
        end?.since(&start)
    }
}

impl Event {
    /// Waits for the work before it.
    pub fn synchronize(&self) -> Result<(), Error> {
        match &self.0 {
            Mark::Host(_) => Ok(()),
            Mark::Cuda(event) => Ok(event.synchronize()?),
        }
    }

    /// Whether the work before it is done. It does not wait.
    pub fn is_done(&self) -> Result<bool, Error> {
        match &self.0 {
            Mark::Host(_) => Ok(true),
            Mark::Cuda(event) => Ok(event.is_done()?),
        }
    }

    /// Waits for both, and gives the device's time from `earlier` to this one.
    pub fn since(&self, earlier: &Event) -> Result<Duration, Error> {
        match (&self.0, &earlier.0) {
            (Mark::Host(end), Mark::Host(start)) => Ok(end.saturating_duration_since(*start)),
            (Mark::Cuda(end), Mark::Cuda(start)) => Ok(end.since(start)?),
            _ => Err(Error::new(ErrorKind::Argument, "the events are of different devices")),
        }
    }
}
