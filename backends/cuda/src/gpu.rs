//! Opening a card, and waiting for work.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cudarc::driver::{CudaContext, CudaStream, sys};

use crate::driver::driver_version;
use crate::error::{Doing, Error};

/// How many distinct kernels are remembered as suspects for a fault.
const MAX_SUSPECTS: usize = 8;

/// One stream of one CUDA device. Clones share the stream.
#[derive(Clone, Debug)]
pub struct Gpu {
    stream: Arc<CudaStream>,
    capability: (u32, u32),
    driver_version: u32,
    /// Launches are asynchronous, so a fault surfaces later. These are the kernels launched since the last wait.
    in_flight: Arc<Mutex<Vec<Arc<str>>>>,
}

impl Gpu {
    /// Opens the primary context of a device, and uses its default stream.
    pub fn open(ordinal: usize) -> Result<Gpu, Error> {
        driver_version()?;
        let count = CudaContext::device_count().doing("looking for a GPU")?;
        if ordinal >= count as usize {
            return Err(Error::new(format!("there is no GPU {ordinal}: the driver sees {count}")));
        }
        Gpu::on_stream(
            CudaContext::new(ordinal).doing(format_args!("opening GPU {ordinal}"))?.default_stream(),
        )
    }

    /// Uses the caller's stream and its context.
    pub fn on_stream(stream: Arc<CudaStream>) -> Result<Gpu, Error> {
        let driver_version = driver_version()?;
        let (major, minor) =
            stream.context().compute_capability().doing("asking for the GPU's architecture")?;
        Ok(Gpu {
            stream,
            capability: (major as u32, minor as u32),
            driver_version,
            in_flight: Arc::default(),
        })
    }

    /// The stream that copies and launches go to.
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// The product name, such as "NVIDIA H100 80GB HBM3".
    pub fn name(&self) -> Result<String, Error> {
        self.stream.context().name().doing("asking for the GPU's name")
    }

    /// The major and minor compute capability.
    pub fn capability(&self) -> (u32, u32) {
        self.capability
    }

    /// The newest CUDA version that the driver supports, as `1000 * major + 10 * minor`.
    pub fn driver_version(&self) -> u32 {
        self.driver_version
    }

    /// Whether both use one context, so that modules and buffers of one are valid in the other.
    pub fn shares_context(&self, other: &Gpu) -> bool {
        self.stream.context().cu_ctx() == other.stream.context().cu_ctx()
    }

    /// Waits for the stream. A fault is reported with the kernels launched since the last wait.
    pub fn synchronize(&self) -> Result<(), Error> {
        let suspects = std::mem::take(&mut *self.in_flight());
        self.stream
            .synchronize()
            .map_err(|error| match suspects.len() {
                0 => Error::driver("waiting for the GPU", error),
                1 => Error::driver(format_args!("kernel `{}`", suspects[0]), error),
                _ => Error::driver(format_args!("one of the kernels `{}`", suspects.join("`, `")), error),
            })
            .map_err(Error::with_context_state)
    }

    /// The time that the GPU spends on what `work` sends to the stream.
    pub fn time<E: From<Error>>(&self, work: impl FnOnce() -> Result<(), E>) -> Result<Duration, E> {
        let mark = || self.stream.record_event(Some(sys::CUevent_flags::CU_EVENT_DEFAULT)).doing("timing");
        let start = mark()?;
        work()?;
        let end = mark();
        self.synchronize()?;
        let milliseconds = start.elapsed_ms(&end?).doing("timing")?;
        Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1000.0))
    }

    pub(crate) fn bind(&self) -> Result<(), Error> {
        self.stream.context().bind_to_thread().doing("making the CUDA context current")
    }

    pub(crate) fn note_launch(&self, kernel: &Arc<str>) {
        let mut in_flight = self.in_flight();
        if !in_flight.contains(kernel) {
            if in_flight.len() == MAX_SUSPECTS {
                in_flight.remove(0);
            }
            in_flight.push(kernel.clone());
        }
    }

    fn in_flight(&self) -> MutexGuard<'_, Vec<Arc<str>>> {
        self.in_flight.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
