//! The text form: NVIDIA's MLIR syntax for Tile IR.

mod float;
mod print;
mod syntax;

pub(crate) use print::joined;
pub use print::{Printed, ValueNames};
