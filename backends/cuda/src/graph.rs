//! CUDA graphs.

use std::ptr::null_mut;
use std::sync::Mutex;

use crate::error::{Doing, Error};
use crate::{Gpu, Queue, lock, sys};

/// Operations that the driver starts with one call.
#[derive(Debug)]
pub struct Graph {
    /// The driver does not lock a graph for itself.
    handle: Mutex<sys::CUgraphExec>,
    /// The stream that it was captured on, which knows its kernels' names.
    recorder: Gpu,
}

// SAFETY: the handle may be used from any thread that has made the context current, by one at a time.
unsafe impl Send for Graph {}
// SAFETY: as above.
unsafe impl Sync for Graph {}

impl Gpu {
    /// The graph of what `work` queues. Nothing runs, and no stream of the caller's is involved.
    pub fn capture(&self, work: impl FnOnce(&Queue<'_>) -> Result<(), Error>) -> Result<Graph, Error> {
        let (recorder, _no_wait) = (self.new_stream()?, lock(&self.0.context.capturing));
        let (stream, mut graph, mut executable) = (recorder.0.handle, null_mut(), null_mut());
        // SAFETY: the stream is valid and no one else's, and the pointers are to live handles.
        unsafe {
            // In the stricter modes, what other threads do could end the capture.
            sys::cuStreamBeginCapture_v2(stream, sys::CAPTURE_MODE_RELAXED).doing("starting a graph")?;
            let recorded = work(&Queue { gpu: &recorder, stream });
            let made = recorded.and(sys::cuStreamEndCapture(stream, &mut graph).doing("recording a graph"));
            let made = made.and_then(|()| {
                sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0).doing("making a graph")
            });
            if !graph.is_null() {
                let _ = sys::cuGraphDestroy(graph);
            }
            made.map(|()| Graph { handle: Mutex::new(executable), recorder })
        }
    }
}

impl Queue<'_> {
    /// Runs a graph of the same context.
    ///
    /// # Safety
    /// What each of its operations asks must hold.
    pub unsafe fn replay(&self, graph: &Graph) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { sys::cuGraphLaunch(*lock(&graph.handle), self.stream) }.doing("launching a graph")?;
        self.gpu.inherit_suspects(&graph.recorder);
        Ok(())
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if self.recorder.bind().is_ok() {
            // SAFETY: the handle is this graph's own, and the driver lets its queued launches finish.
            let _ = unsafe { sys::cuGraphExecDestroy(*lock(&self.handle)) };
        }
    }
}
