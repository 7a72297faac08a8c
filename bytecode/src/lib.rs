//! Reads and writes the bytecode of CUDA Tile IR, versions 13.1 to 13.5.

mod format;
mod read;
mod write;

pub use read::{is_bytecode, read, version_of};
pub use write::{lowest_version, write, write_as};
