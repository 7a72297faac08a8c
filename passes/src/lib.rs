//! Type inference, simplification and layouts for CUDA Tile IR.
//!
//! [`infer_types`] solves the types that a front end left open. A [`Pipeline`] runs passes, yours among them, and
//! [`transform`] has the standard ones as plain functions.

#[doc(hidden)]
pub mod analysis;
pub mod cute;
mod infer;
pub mod layout;
pub mod pipeline;
pub mod target;
pub mod transform;

pub use infer::infer_types;
pub use pipeline::{Pass, Pipeline};
