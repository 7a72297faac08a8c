//! CUDA Tile IR: types, ops, builder, verifier and text form.

/// Returns a formatted message as the error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+).into());
        }
    };
}

mod arena;
mod attrs;
mod builder;
mod debug;
mod diagnostic;
pub mod limits;
mod module;
mod ops;
pub mod scalar;
mod text;
mod types;
mod verify;
mod version;

pub use attrs::*;
pub use builder::{Builder, Size, ValueList};
pub use debug::{DebugId, DebugNode};
pub use diagnostic::{Diagnostic, Diagnostics, Origin, Place, SourcePosition};
pub use module::{Def, Entry, Global, Module, Op, Ops, Region, Use, Uses, Value, ValueMap, Walk};
pub use ops::*;
pub use text::{Printed, ValueNames, decode_text, parse};
pub use types::*;
pub use verify::Verified;
pub use version::Version;
