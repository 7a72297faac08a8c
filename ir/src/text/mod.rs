//! The text form: NVIDIA's MLIR syntax for Tile IR.

mod float;
mod print;
mod syntax;

pub use print::{Printed, ValueNames};
