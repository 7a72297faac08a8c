//! The one error type of the runtime.

use std::fmt;

use tegula_ir::{Diagnostic, Diagnostics};

/// What stage an [`Error`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument, grid, shape or kernel name is wrong. Nothing was launched.
    Argument,
    /// The module does not verify, or cannot be compiled for the target.
    Compile,
    /// A kernel went wrong on `cpu` or `emu`. The device can still be used.
    Fault,
    /// The driver or the GPU is missing, or refused a call. The device can still be used.
    Driver,
    /// A kernel faulted or failed an assert on the GPU, and CUDA is unusable until the process restarts.
    ContextLost,
    /// A tensor file or a saved kernel is damaged or unsupported.
    File,
}

/// A failure, with its cause and, where it has one, its place in the kernel.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    diagnostic: Diagnostic,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error { kind, diagnostic: Diagnostic::new(message) }
    }

    pub(crate) fn no_host_memory(size: usize) -> Error {
        Error::new(ErrorKind::Argument, format_args!("there is no host memory for {size} bytes"))
    }

    /// This error, with a note of the failure that led to it.
    pub(crate) fn after(self, earlier: impl fmt::Display) -> Error {
        Error { diagnostic: self.diagnostic.with_note(Diagnostic::new(earlier)), ..self }
    }

    #[doc(hidden)]
    pub fn of(kind: ErrorKind, diagnostic: impl Into<Diagnostic>) -> Error {
        Error { kind, diagnostic: diagnostic.into() }
    }

    /// What stage failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cause and the place.
    pub fn diagnostic(&self) -> &Diagnostic {
        &self.diagnostic
    }
}

#[doc(hidden)]
impl From<tegula_cuda::Error> for Error {
    fn from(error: tegula_cuda::Error) -> Error {
        Error::new(if error.context_lost() { ErrorKind::ContextLost } else { ErrorKind::Driver }, error)
    }
}

impl From<Diagnostic> for Error {
    fn from(error: Diagnostic) -> Error {
        Error::of(ErrorKind::Compile, error)
    }
}

impl From<Diagnostics> for Error {
    fn from(errors: Diagnostics) -> Error {
        Error::of(ErrorKind::Compile, errors)
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Diagnostic {
        error.diagnostic
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.diagnostic.fmt(f)
    }
}

// `unwrap` and `main` show errors through `Debug`, where the message serves better than the fields.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
