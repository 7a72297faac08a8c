//! What a device is given to do. Each launch, fill, copy on the device and replay goes through [`Device::submit`].

#![allow(unsafe_code, reason = "a GPU checks no address")]

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;
use tegula_cuda::{BorrowedSlice, Queue};

use crate::device::Backend;
use crate::graph::Steps;
use crate::host::Host;
use crate::storage::Storage;
use crate::{Device, Error, Kernel, recording};

/// One operation, on bare addresses.
#[derive(Clone)]
pub(crate) enum Work<'a> {
    Launch {
        kernel: Cow<'a, Kernel>,
        grid: [u32; 3],
        /// The bits of each.
        arguments: Cow<'a, [u64]>,
        /// It may start before the launch before it has finished.
        is_dependent: bool,
    },
    /// Of a whole allocation, with the 8 bytes of `pattern` over and over.
    Fill {
        address: u64,
        size: usize,
        pattern: u64,
    },
    /// Between two whole allocations.
    Copy {
        to: u64,
        from: u64,
        size: usize,
    },
    Replay(Cow<'a, Arc<Steps>>),
}

/// An allocation that some work uses.
#[derive(Clone)]
pub(crate) struct Operand<'a> {
    pub storage: Cow<'a, Arc<Storage>>,
    pub is_written: bool,
}

impl Operand<'_> {
    pub fn into_owned(self) -> Operand<'static> {
        Operand { storage: Cow::Owned(self.storage.into_owned()), is_written: self.is_written }
    }
}

impl Work<'_> {
    pub fn into_owned(self) -> Work<'static> {
        match self {
            Work::Launch { kernel, grid, arguments, is_dependent } => Work::Launch {
                is_dependent,
                kernel: Cow::Owned(kernel.into_owned()),
                grid,
                arguments: Cow::Owned(arguments.into_owned()),
            },
            Work::Fill { address, size, pattern } => Work::Fill { address, size, pattern },
            Work::Copy { to, from, size } => Work::Copy { to, from, size },
            Work::Replay(steps) => Work::Replay(Cow::Owned(steps.into_owned())),
        }
    }

    /// # Safety
    /// As for [`Device::submit`].
    pub unsafe fn queue(&self, queue: &Queue<'_>) -> Result<(), tegula_cuda::Error> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Work::Launch { grid, .. } if grid.contains(&0) => Ok(()),
                Work::Launch { kernel, grid, arguments, is_dependent } => {
                    queue.launch(kernel.function(), *grid, arguments, *is_dependent)
                }
                &Work::Fill { address, size, pattern } => queue.fill(address, size, pattern),
                &Work::Copy { to, from, size } => queue.copy(to, from, size),
                Work::Replay(steps) => steps.queue(queue),
            }
        }
    }

    fn run_on_host(&self, device: &Device, host: &Host) -> Result<(), Error> {
        match self {
            Work::Launch { grid, .. } if grid.contains(&0) => {}
            Work::Launch { kernel, grid, arguments, .. } => kernel.run_on_host(device, *grid, arguments)?,
            &Work::Fill { address, pattern, .. } => host.with_buffer(address, |buffer| {
                buffer
                    .chunks_mut(8)
                    .for_each(|chunk| chunk.copy_from_slice(&pattern.to_le_bytes()[..chunk.len()]))
            }),
            &Work::Copy { to, from, .. } => host.copy(to, from),
            Work::Replay(steps) => steps.work.iter().try_for_each(|work| work.run_on_host(device, host))?,
        }
        Ok(())
    }
}

impl Device {
    /// Does `work` after the earlier uses of its `operands` and `slices` that it conflicts with. On a GPU it is only
    /// queued, and while this thread is recording it is only noted.
    ///
    /// # Safety
    /// All three must be of this device's memory. On a GPU, the work must have no undefined behaviour as long as
    /// `operands` and `slices` are alive, and must write only those that are marked so.
    pub(crate) unsafe fn submit(
        &self,
        work: &Work<'_>,
        operands: &[Operand<'_>],
        slices: &[BorrowedSlice<'_>],
    ) -> Result<(), Error> {
        if recording::note(self, work, operands, slices)? {
            return Ok(());
        }
        let gpu = match &self.backend {
            Backend::Cpu(host, _) | Backend::Emu(host) => return work.run_on_host(self, host),
            Backend::Cuda(gpu) => gpu,
        };
        let mut accesses: SmallVec<[_; 8]> = operands
            .iter()
            .filter_map(|operand| Some(operand.storage.buffer()?.access(operand.is_written)))
            .collect();
        // SAFETY: the caller's promise; a buffer is not freed before the work that is queued with it is done.
        Ok(gpu.enqueue(&mut accesses, |queue| queue.borrowing(slices, || unsafe { work.queue(queue) }))?)
    }
}
