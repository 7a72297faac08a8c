//! Launches on `cpu` and `emu`, in the memory of the caller's arrays.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;
use std::{slice, thread};

use pyo3::prelude::*;
use tegula::runtime::{Arg, Kernel, Loan};

use crate::array::stretches;
use crate::call::Call;
use crate::error::Result;

/// The kernel sees its buffers this far apart, so that no stray offset reaches from one to the next.
const SPACING: u64 = 1 << 40;
/// An array keeps this much of its alignment, which is what cuTile specialises on.
const ALIGNMENT: u64 = 16;
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// As much as a main thread has, since regions nest.
const STACK_BYTES: usize = 8 << 20;

/// Sends what a kernel prints to the thread that has Python's `sys.stdout`.
struct Printer(SyncSender<Vec<u8>>);

impl Write for Printer {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.0.send(text.to_vec()).map(|()| text.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Prints for the kernel and handles signals, until the kernel has ended or one of those raises.
fn attend(printed: Receiver<Vec<u8>>) -> PyResult<()> {
    loop {
        let text = match printed.recv_timeout(SIGNAL_INTERVAL) {
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
            text => text.ok(),
        };
        Python::attach(|py| {
            if let Some(text) = text {
                let stdout = py.import("sys")?.getattr("stdout")?;
                stdout.call_method1("write", (String::from_utf8_lossy(&text),))?;
            }
            py.check_signals()
        })?;
    }
}

/// Runs the kernel to its end on another thread, so that this one can answer Ctrl-C.
pub fn launch(py: Python<'_>, kernel: &Kernel, call: &Call) -> Result {
    let (mut buffers, mut read_only, mut addresses) = (Vec::new(), Vec::new(), vec![0; call.arrays.len()]);
    let mut bases = (1..).map(|slot| slot * SPACING);
    for (stretch, base) in stretches(&call.arrays).into_iter().zip(&mut bases) {
        let (start, length) = (stretch.span.start, (stretch.span.end - stretch.span.start) as usize);
        let base = base + start % ALIGNMENT;
        stretch
            .arrays
            .iter()
            .for_each(|&index| addresses[index] = base + (call.arrays[index].address - start));
        let first = if length == 0 { std::ptr::dangling_mut() } else { start as *mut u8 };
        // SAFETY: the arrays keep the stretch alive, and stretches do not overlap. As in any operation of NumPy's,
        // it is for the caller to keep other threads from an array that is in use.
        unsafe {
            if stretch.arrays.iter().any(|&index| call.arrays[index].writable) {
                buffers.push((base, slice::from_raw_parts_mut(first, length)));
            } else {
                read_only.push((base, slice::from_raw_parts(first, length)));
            }
        }
    }
    let tables = call.tables.iter().map(|table| Call::table_bytes(table, |index| addresses[index]));
    let tables: Vec<_> = bases.zip(tables).collect();
    read_only.extend(tables.iter().map(|(address, bytes)| (*address, &bytes[..])));
    let arguments = call.arguments(|index| addresses[index], |index| Arg::address(tables[index].0));

    let (interrupt, (sender, printed)) = (&AtomicBool::new(false), mpsc::sync_channel(64));
    let run = move || {
        let loan = Loan { buffers, read_only, output: &mut Printer(sender), interrupt: Some(interrupt) };
        kernel.launch_lent(call.grid, &arguments, loan)
    };
    py.detach(|| {
        thread::scope(|scope| {
            let worker = thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, run)
                .map_err(PyErr::from)?;
            attend(printed).inspect_err(|_| interrupt.store(true, Ordering::Relaxed))?;
            Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
        })
    })
}
