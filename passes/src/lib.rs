//! Analyses, simplification and layout planning for CUDA Tile IR.

pub mod analysis;
pub mod cute;
pub mod layout;
#[doc(hidden)]
pub mod plan;
pub mod target;
