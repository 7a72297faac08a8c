//! Analyses, simplification and layout planning for CUDA Tile IR.

pub mod layout;
pub mod target;
