//! The text form: NVIDIA's MLIR syntax for Tile IR.

mod float;
mod parse;
mod print;
mod syntax;

pub use parse::{decode_text, parse};
pub(crate) use print::joined;
pub use print::{Printed, ValueNames};
