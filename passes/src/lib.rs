//! Analyses, simplification and layout planning for CUDA Tile IR.

pub mod cute;
pub mod analysis;
pub mod layout;
#[doc(hidden)]
pub mod plan;
pub mod target;
