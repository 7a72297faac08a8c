//! Reads and writes the bytecode of CUDA Tile IR, versions 13.1 to 13.5.

mod format;
mod read;

pub use read::{is_bytecode, read, version_of};
