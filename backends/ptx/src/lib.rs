//! PTX back end for CUDA Tile IR.

#[doc(hidden)]
pub mod scalar;
#[doc(hidden)]
pub mod thread;
