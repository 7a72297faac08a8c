//! CUDA Tile IR: types, ops, builder, verifier and text form.

pub mod scalar;
