//! Errors, as the exceptions of `tegula._errors`.

use std::fmt::Display;

use pyo3::prelude::*;
use tegula::ir::{Diagnostic, Diagnostics, Origin};
use tegula::runtime::{self, ErrorKind};

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// It can be made without the GIL, and becomes an exception on its way to Python.
pub enum Failure {
    Python(PyErr),
    /// The name of the exception's class, and what it says.
    Tegula(&'static str, Diagnostic),
}

pub fn wrong_argument(problem: impl Display) -> Failure {
    Failure::Tegula("ArgumentError", Diagnostic::new(problem))
}

impl Failure {
    /// Says which argument a failure is about.
    pub fn about_argument(self, index: usize) -> Failure {
        match self {
            Failure::Tegula(_, error) => {
                wrong_argument(format_args!("argument {index}: {}", error.message()))
            }
            python => python,
        }
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Failure {
        Failure::Python(error)
    }
}

impl From<runtime::Error> for Failure {
    fn from(error: runtime::Error) -> Failure {
        let class = match error.kind() {
            ErrorKind::Argument => "ArgumentError",
            ErrorKind::Compile => "CompileError",
            ErrorKind::Fault => "KernelError",
            ErrorKind::Driver | ErrorKind::ContextLost => "DriverError",
            _ => "Error",
        };
        Failure::Tegula(class, error.into())
    }
}

impl From<tegula_cuda::Error> for Failure {
    fn from(error: tegula_cuda::Error) -> Failure {
        runtime::Error::from(error).into()
    }
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Failure {
        runtime::Error::from(error).into()
    }
}

impl From<Diagnostics> for Failure {
    fn from(errors: Diagnostics) -> Failure {
        runtime::Error::from(errors).into()
    }
}

/// The message, and the file and line that a user would look at.
fn located(error: &Diagnostic) -> (String, Option<(&str, u32)>) {
    let (place, message) = (error.place(), error.message().to_owned());
    match (&place.source, &place.input, place.origin) {
        (Some(source), ..) => (message, Some((&source.file, source.line))),
        (None, Some(input), Origin::Text { line, column }) => {
            (format!("{message} (column {column})"), Some((input, line)))
        }
        _ if place.is_unknown() => (message, None),
        _ => (format!("{place}: {message}"), None),
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        let (class, error) = match failure {
            Failure::Python(error) => return error,
            Failure::Tegula(class, error) => (class, error),
        };
        let parts: Vec<_> = [&error].into_iter().chain(error.notes()).map(located).collect();
        Python::attach(|py| {
            let made =
                py.import("tegula._errors").and_then(|errors| errors.call_method1("make", (class, parts)));
            made.map_or_else(|other| other, PyErr::from_value)
        })
    }
}
