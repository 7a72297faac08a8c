//! Finding the driver.

use std::sync::OnceLock;

use cudarc::driver::sys;

use crate::error::{Doing, Error};

/// CUDA 12.0. Every driver function that this crate calls exists from there on; cudarc panics on a missing one.
const OLDEST_DRIVER: u32 = 12_000;

/// Names that cudarc tries too. Its own test is missing when the caller has it link the driver instead of loading it.
const LIBRARIES: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };

/// The newest CUDA version that the driver supports. No other call may come before this one has succeeded.
pub fn driver_version() -> Result<u32, Error> {
    static VERSION: OnceLock<Result<u32, Error>> = OnceLock::new();
    let find = || {
        // SAFETY: loading the driver library runs only its own initialisers.
        if !LIBRARIES.iter().any(|&name| unsafe { libloading::Library::new(name) }.is_ok()) {
            return Err(Error::new("no NVIDIA driver was found (libcuda cannot be loaded)"));
        }
        let mut version = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&mut version) }.doing("asking for the driver's version")?;
        match version as u32 {
            version @ OLDEST_DRIVER.. => Ok(version),
            old => Err(Error::new(format!(
                "the NVIDIA driver supports CUDA {}.{}, and 12.0 or later is needed",
                old / 1000,
                old % 1000 / 10
            ))),
        }
    };
    VERSION.get_or_init(find).clone()
}
