//! Analyses, simplification and layout planning for CUDA Tile IR.

pub mod analysis;
pub mod cute;
mod infer;
pub mod layout;
pub mod pipeline;
#[doc(hidden)]
pub mod plan;
pub mod target;
pub mod transform;

pub use infer::infer_types;
pub use pipeline::{Pass, Pipeline};
