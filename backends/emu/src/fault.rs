//! What stops a launch.

use std::fmt::Display;

pub(crate) type Result<T = ()> = std::result::Result<T, Box<Fault>>;

/// The index of an instruction in the kernel.
pub(crate) type Site = u32;

pub(crate) struct Fault {
    pub message: String,
    /// Other instructions that are involved, each with its part.
    pub notes: Vec<(Site, String)>,
    /// Whether the program asked to stop, in which case the instruction is of no interest.
    pub deliberate: bool,
}

#[cold]
pub(crate) fn fault(message: impl Display) -> Box<Fault> {
    Box::new(Fault { message: message.to_string(), notes: vec![], deliberate: false })
}

impl Fault {
    pub fn note(mut self: Box<Self>, site: Site, part: impl Display) -> Box<Self> {
        self.notes.push((site, part.to_string()));
        self
    }
}

/// Returns a fault with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::fault::fault(format_args!($($message)*)));
        }
    };
}
pub(crate) use require;
