//! Driver failures, put into words while the driver is at hand.

use std::ffi::{CStr, c_char};
use std::fmt;

use crate::sys::{self, Status};

/// A failure to find the driver, or of a call to it.
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Absent,
    Refused,
    ContextLost,
}

fn describe(status: Status, ask: unsafe fn(Status, *mut *const c_char) -> Status) -> Option<String> {
    let mut text = std::ptr::null();
    // SAFETY: on success the driver points `text` at a constant string.
    unsafe {
        ask(status, &mut text).result().ok().map(|()| CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Error {
        Error { message: message.into(), kind: Kind::Refused }
    }

    pub(crate) fn absent(message: &str) -> Error {
        Error { message: message.into(), kind: Kind::Absent }
    }

    /// `doing` is what failed, as in "allocating 16 bytes".
    #[cold]
    pub(crate) fn driver(doing: impl fmt::Display, status: Status) -> Error {
        let cause = match (describe(status, sys::cuGetErrorString), describe(status, sys::cuGetErrorName)) {
            (Some(text), Some(name)) => format!("{text} ({name})"),
            _ => format!("CUDA error {}", status.0),
        };
        // The errors that every later call in the process repeats: faults of the memory, the links or a kernel, a
        // client that MPS has ended (810), and the failure of a device outside CUDA (911).
        let is_sticky = matches!(status.0, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911);
        let kind = if is_sticky { Kind::ContextLost } else { Kind::Refused };
        Error { message: format!("{doing} failed: {cause}"), kind }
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
        if self.context_lost() { self } else { self.with_detail("the CUDA context can still be used") }
    }

    /// Whether the CUDA context is unusable from here on, as it is after a fault or a failed assert on the device.
    pub fn context_lost(&self) -> bool {
        self.kind == Kind::ContextLost
    }

    /// Whether the machine simply has no driver or no GPU, as against a broken one.
    pub fn is_absence(&self) -> bool {
        self.kind == Kind::Absent
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if self.context_lost() {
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

impl<T> Doing<T> for Result<T, Status> {
    fn doing(self, what: impl fmt::Display) -> Result<T, Error> {
        self.map_err(|status| Error::driver(what, status))
    }
}

impl Doing<()> for Status {
    fn doing(self, what: impl fmt::Display) -> Result<(), Error> {
        self.result().doing(what)
    }
}
