//! The text form: NVIDIA's MLIR syntax for Tile IR.

mod decode;
mod float;
mod parse;
mod print;
mod syntax;

pub use decode::decode_text;
pub use parse::parse;
pub(crate) use print::joined;
pub use print::{Printed, ValueNames};

/// The lines of `text`, each ended by LF, CRLF or CR.
#[doc(hidden)]
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}
