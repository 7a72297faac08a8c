//! Type inference, simplification and layouts for CUDA Tile IR.
//!
//! [`infer_types`] solves the types that a front end left open. A [`Pipeline`] runs passes, yours among them, and
//! [`transform`] has the standard ones as plain functions. [`facts`] tells what is known of each value.

#[doc(hidden)]
pub mod analysis;
pub mod cute;
pub mod facts;
mod infer;
pub mod layout;
pub mod pipeline;
pub mod target;
pub mod transform;

pub use infer::infer_types;
pub use pipeline::{Pass, Pipeline};
