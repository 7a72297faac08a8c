//! Driver failures, put into words while the driver is at hand.

use std::fmt;

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;

/// A failure to find the driver, or of a call to it.
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
    context_lost: bool,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Error {
        Error { message: message.into(), context_lost: false }
    }

    /// `doing` is what failed, as in "allocating 16 bytes".
    #[cold]
    pub(crate) fn driver(doing: impl fmt::Display, error: DriverError) -> Error {
        let code = error.0 as u32;
        let cause = match (error.error_string(), error.error_name()) {
            (Ok(text), Ok(name)) => format!("{} ({})", text.to_string_lossy(), name.to_string_lossy()),
            _ => format!("CUDA error {code}"),
        };
        // Faults on the device, which every later call in the process repeats.
        let context_lost = matches!(code, 214 | 226 | 700 | 702 | 710 | 714..=719 | 721);
        Error { message: format!("{doing} failed: {cause}"), context_lost }
    }

    /// Appends a line or more of detail, such as the JIT's log.
    pub(crate) fn with_detail(mut self, detail: &str) -> Error {
        if !detail.is_empty() {
            self.message = format!("{}\n{detail}", self.message);
        }
        self
    }

    /// Says that the context is sound, if it is; every error says when it is not.
    pub(crate) fn with_context_state(self) -> Error {
        if self.context_lost { self } else { self.with_detail("the CUDA context can still be used") }
    }

    /// Whether the CUDA context is unusable from here on, as it is after a fault or a failed assert on the device.
    pub fn context_lost(&self) -> bool {
        self.context_lost
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if self.context_lost {
            f.write_str("\nthe CUDA context can no longer be used: restart the process")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// Turns a driver's answer into a result that says what was being done.
pub(crate) trait Doing<T> {
    fn doing(self, what: impl fmt::Display) -> Result<T, Error>;
}

impl<T> Doing<T> for Result<T, DriverError> {
    fn doing(self, what: impl fmt::Display) -> Result<T, Error> {
        self.map_err(|error| Error::driver(what, error))
    }
}

impl Doing<()> for CUresult {
    fn doing(self, what: impl fmt::Display) -> Result<(), Error> {
        self.result().doing(what)
    }
}
