//! Finding the driver.

use std::error::Error as _;
use std::sync::OnceLock;

use libloading::Library;

use crate::error::{Doing, Error};
use crate::sys::{self, Status};

/// CUDA 12.0. Every driver function that this crate calls exists from there on.
const OLDEST_DRIVER: u32 = 12_000;

/// The driver's own name comes first: `libcuda.so` is for linkers, and may be a stub.
const LIBRARIES: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };

pub(crate) fn library() -> Result<&'static Library, Error> {
    static LIBRARY: OnceLock<Result<Library, Error>> = OnceLock::new();
    let open = || {
        for &name in LIBRARIES {
            // SAFETY: loading the driver library runs only its own initialisers.
            let error = match unsafe { Library::new(name) } {
                Ok(library) => return Ok(library),
                Err(error) => error.source().map_or_else(|| error.to_string(), ToString::to_string),
            };
            // The loader names the file at fault, which is the bare name only if its search found nothing.
            if cfg!(unix) && !error.starts_with(&format!("{name}:")) {
                return Err(Error::new(format!("the NVIDIA driver cannot be loaded: {error}")));
            }
        }
        Err(Error::absent("no NVIDIA driver was found (libcuda cannot be loaded)"))
    };
    LIBRARY.get_or_init(open).as_ref().map_err(Error::clone)
}

/// The newest CUDA version that the driver supports, as `1000 * major + 10 * minor`. It needs no context.
pub fn driver_version() -> Result<u32, Error> {
    library()?;
    let mut version = 0;
    // SAFETY: the pointer is to a live integer.
    unless_absent(unsafe { sys::cuDriverGetVersion(&mut version) }, "asking for the driver's version")?;
    match version as u32 {
        version @ OLDEST_DRIVER.. => Ok(version),
        old => Err(Error::new(format!(
            "the NVIDIA driver supports CUDA {}.{}, and 12.0 or later is needed",
            old / 1000,
            old % 1000 / 10
        ))),
    }
}

/// Starts the driver, and gives its version. No call that needs a context may come before.
pub(crate) fn start() -> Result<u32, Error> {
    let version = driver_version()?;
    // SAFETY: it has no preconditions.
    unless_absent(unsafe { sys::cuInit(0) }, "starting the NVIDIA driver").map(|()| version)
}

fn unless_absent(status: Status, doing: &str) -> Result<(), Error> {
    match status {
        Status::STUB_LIBRARY => {
            Err(Error::absent("no NVIDIA driver was found (libcuda is the toolkit's stub)"))
        }
        Status::NO_DEVICE => Err(Error::absent("the NVIDIA driver sees no GPU")),
        _ => status.doing(doing),
    }
}

/// The number of the GPU whose memory holds `address`.
pub fn ordinal_of_address(address: u64) -> Result<usize, Error> {
    start()?;
    let mut ordinal = 0i32;
    // SAFETY: the attribute is an integer, and the driver only looks the address up.
    unsafe { sys::cuPointerGetAttribute((&raw mut ordinal).cast(), sys::POINTER_DEVICE_ORDINAL, address) }
        .doing(format_args!("finding the GPU of the address {address:#x}"))?;
    Ok(ordinal as usize)
}
