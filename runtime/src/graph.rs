//! Recording work once, to replay it with one call.
//!
//! The work is noted by the runtime, and not by the driver's capture of the caller's stream. So the default stream can
//! be captured, the closure may compile, allocate and drop, and the graph knows which tensors it needs.

#![allow(unsafe_code, reason = "a GPU checks no address")]

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use tegula_cuda::{BorrowedSlice, Queue};

use crate::recording::{self, Recording};
use crate::work::{Operand, Work};
use crate::{Device, Error, ErrorKind};

/// What [`Device::capture`] has noted so far.
pub(crate) struct Capture {
    device: Device,
    work: Vec<Work<'static>>,
    /// By address.
    operands: HashMap<u64, Operand<'static>>,
}

impl Capture {
    pub fn add(
        &mut self,
        device: &Device,
        work: &Work<'_>,
        operands: &[Operand<'_>],
        slices: &[BorrowedSlice<'_>],
    ) -> Result<(), Error> {
        let refuse = |problem| Err(Error::new(ErrorKind::Argument, problem));
        if !device.shares_memory(&self.device) {
            return refuse("work for another device cannot be part of the graph that is being captured");
        }
        if !slices.is_empty() {
            return refuse(
                "a graph cannot keep a `cudarc` slice alive: use a `Tensor`, or the `unsafe` `from_raw_parts`",
            );
        }
        match work {
            Work::Replay(inner) => self.work.extend_from_slice(&inner.work),
            _ => self.work.push(work.clone().into_owned()),
        }
        for operand in operands {
            let known = self.operands.entry(operand.storage.address());
            known.or_insert_with(|| operand.clone().into_owned()).is_written |= operand.is_written;
        }
        Ok(())
    }
}

/// The work of a graph, and on a GPU the driver's form of it.
pub(crate) struct Steps {
    // First, so that it goes before the kernels that it names.
    native: Option<tegula_cuda::Graph>,
    pub work: Vec<Work<'static>>,
}

impl Steps {
    /// # Safety
    /// As for [`Device::submit`].
    pub unsafe fn queue(&self, queue: &Queue<'_>) -> Result<(), tegula_cuda::Error> {
        // SAFETY: the caller's promise.
        self.native.iter().try_for_each(|graph| unsafe { queue.replay(graph) })
    }
}

/// Launches, fills and copies that [`Device::capture`] has recorded. It keeps their tensors and kernels alive.
///
/// On a GPU it is a CUDA graph. On `cpu` and `emu` a replay does the operations one by one.
pub struct Graph {
    device: Device,
    steps: Arc<Steps>,
    operands: Vec<Operand<'static>>,
    /// It was made in a rehearsal, where kernels are not loaded yet, and so holds nothing.
    is_hollow: bool,
}

impl Device {
    /// Records the launches, fills, copies on the device and replays that `work` makes on this thread, and runs none.
    ///
    /// A tensor that [`Device::zeros`] makes in `work` is cleared at each replay. What needs the host is an error there:
    /// reading or writing a tensor, waiting, and events. Work for other streams of this device joins the graph, in the
    /// order written.
    pub fn capture<E: From<Error>>(&self, work: impl FnOnce() -> Result<(), E>) -> Result<Graph, E> {
        let is_hollow = recording::is_rehearsing();
        let mut capture = Capture { device: self.clone(), work: Vec::new(), operands: HashMap::new() };
        if is_hollow {
            work()?;
        } else if let (outcome, Recording::Capture(done)) =
            recording::record(Recording::Capture(capture), work)
        {
            capture = outcome.map(|()| done)?;
        } else {
            unreachable!("a recording keeps its kind");
        }
        let Capture { device, work, operands } = capture;
        // SAFETY: nothing runs yet.
        let queue_all = |queue: &Queue<'_>| work.iter().try_for_each(|work| unsafe { work.queue(queue) });
        let native = self.gpu().filter(|_| !work.is_empty()).map(|gpu| gpu.capture(queue_all));
        let steps = Arc::new(Steps { native: native.transpose().map_err(Error::from)?, work });
        Ok(Graph { device, steps, operands: operands.into_values().collect(), is_hollow })
    }
}

impl Graph {
    /// Does all of its work again, on what its tensors hold by then. On a GPU this only queues it.
    pub fn launch(&self) -> Result<(), Error> {
        self.launch_on(&self.device)
    }

    /// Like [`Graph::launch`], on another stream of the same device.
    pub fn launch_on(&self, device: &Device) -> Result<(), Error> {
        if !device.shares_memory(&self.device) {
            return Err(Error::new(ErrorKind::Argument, "the graph was captured on another device"));
        }
        if self.is_hollow && !recording::is_rehearsing() {
            return Err(Error::new(
                ErrorKind::Argument,
                "the graph was captured inside `precompile`: capture it again",
            ));
        }
        // SAFETY: each operation was sound to submit with operands that are now among the graph's.
        unsafe { device.submit(&Work::Replay(Cow::Borrowed(&self.steps)), &self.operands, &[]) }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} operations on {})", self.steps.work.len(), self.device)
    }
}
