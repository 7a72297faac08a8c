//! The reference interpreter for CUDA Tile IR: it runs whole tiles on the CPU, and defines what a kernel means.
//!
//! An access out of bounds or misaligned, a failed `assert` and an endless loop are always errors. With
//! checks on, so is the rest of the format's undefined behaviour. Each error names the op, its source line,
//! the block and the element.
//!
//! Use it through `tegula_runtime::Device::cpu`. This crate's own items are for tegula's other crates, and are no API.

mod access;
mod assume;
mod block;
mod control;
mod elementwise;
mod gather;
mod lanes;
mod launch;
mod memory;
mod mma;
mod prepare;
mod print;
mod races;
mod reduce;
mod runs;
mod shadow;
mod shape;
mod strided;
#[cfg(test)]
mod tests;
mod turns;
mod value;
mod vector;
mod view;

#[doc(hidden)]
pub use assume::is_only_an_idle_stride;
#[doc(hidden)]
pub use launch::{Interpreter, Launch, Observer};
#[doc(hidden)]
pub use memory::Buffer;
