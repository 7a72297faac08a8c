//! PTX back end for CUDA Tile IR.

#[doc(hidden)]
pub mod thread;
