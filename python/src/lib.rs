//! `tegula._core`, on which the Python package is built. `python/tegula/_core.pyi` says what Python sees of it.

#![allow(unsafe_code, reason = "Python lends memory and streams by their addresses")]

mod array;
mod call;
mod dispatch;
mod error;
mod flatten;
mod gpu;
mod host;
mod kernel;
mod module;
mod specialise;

use std::ffi::OsString;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

/// Takes a lock even if a thread panicked under it: no update here leaves its data half changed.
///
/// No lock is held while Python code runs or the GIL is let go, so none can deadlock with the GIL.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pyfunction]
fn command(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| tegula::cli::main(words))
}

#[pymodule]
fn _core(core: &Bound<'_, PyModule>) -> PyResult<()> {
    // An embedded interpreter may not know its program.
    if let Ok(python) = core.py().import("sys")?.getattr("executable")?.extract() {
        tegula::cli::PYTHON.get_or_init(|| python);
    }
    core.add("__version__", env!("CARGO_PKG_VERSION"))?;
    core.add(
        "BYTECODE_VERSIONS",
        tegula::ir::Version::ALL.iter().map(ToString::to_string).collect::<Vec<_>>(),
    )?;
    core.add_class::<module::Module>()?;
    core.add_class::<kernel::Target>()?;
    core.add_class::<kernel::Kernel>()?;
    core.add_class::<dispatch::Dispatcher>()?;
    core.add_function(wrap_pyfunction!(command, core)?)?;
    core.add_function(wrap_pyfunction!(gpu::gpus, core)?)?;
    core.add_function(wrap_pyfunction!(gpu::time_on_stream, core)?)
}
