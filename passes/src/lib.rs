//! Analyses, simplification and layout planning for CUDA Tile IR.

pub mod cute;
pub mod layout;
pub mod target;
