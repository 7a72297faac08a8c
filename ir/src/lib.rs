//! CUDA Tile IR: types, ops, builder, verifier and text form.
//!
//! A [`Module`] holds kernels ([`Entry`]) and [`Global`] arrays. A kernel runs once for each point of a grid, as a
//! *tile block*: one thread of control that computes on whole *tiles*, arrays whose extents are powers of two.
//!
//! - **Values** are defined once, by an [`Op`] or as an argument of a [`Region`], and can be used after that in the
//!   same region and in those inside it. Each has a [`Type`]: a tile, a token, or a view of global memory.
//! - **Control flow** is structured. Loops, branches and reductions hold regions, and a region is a plain list of ops
//!   that ends in a terminator.
//! - **Memory accesses** are ordered by tokens alone, not by their place in the program.
//! - **What each op takes and gives** is in one table: see [`OpKind`].
//!
//! Make a module with a [`Builder`] or [`parse`], and print it with `Display`. [`Module::verify`] gives the
//! [`Verified`] module that back ends take. Every failure is a [`Diagnostic`] with a cause and a place.
//!
//! ```
//! use tegula_ir::{OpKind, Role};
//!
//! let mut m = tegula_ir::parse(
//!     "testing$func @double(%x: tile<8xf32>) -> tile<8xf32> {
//!        %two = constant <f32: 2.0> : tile<8xf32>
//!        %y = mulf %x, %two : tile<8xf32>
//!        return %y : tile<8xf32>
//!      }",
//! )?;
//! let product = m.walk_all().find(|&op| m.kind(op) == OpKind::MulF).unwrap();
//! let x = m.operand(product, Role::Lhs);
//! let sum = m.build_before(product, |b| b.addf(x, x))?;
//! m.replace(product, &[sum]);
//! assert!(m.verify()?.to_string().contains("%1 = addf %arg0, %arg0 : tile<8xf32>"));
//! # Ok::<(), tegula_ir::Diagnostic>(())
//! ```
//!
//! # What may change
//!
//! Enums and structs that follow the format are `#[non_exhaustive]`, as it gains ops, types and attributes. The
//! numeric values and the order of variants, the wording of messages and the [`limits`] may change too; a limit only
//! rises. Items that this documentation hides are for tegula's other crates, and are no API.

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
mod place;
#[doc(hidden)]
pub mod scalar;
mod text;
mod types;
mod verify;
mod version;

pub use attrs::{
    Assumption, AtomicMode, Attr, AttrKey, Comparison, Dense, HintSet, HintValue, Hints, MemoryOrder,
    MemoryScope, NanOrdering, Number, Overflow, Reduction, Rounding, Signedness, Visibility,
};
pub use builder::{Builder, Size, ValueList};
pub use debug::{DebugId, DebugNode};
pub use diagnostic::{Diagnostic, Diagnostics};
pub use module::{Def, Entry, Global, Module, Op, Ops, Region, Use, Uses, Value, ValueMap, Walk};
#[doc(hidden)]
pub use ops::Presence;
pub use ops::{Arity, AttrSpec, Effects, Family, OpInfo, OpKind, OperandSpec, Results, Role};
pub use place::{Origin, Place, SourcePosition};
#[doc(hidden)]
pub use text::lines;
pub use text::{Printed, ValueNames, decode_text, parse};
pub use types::{
    Element, OpenType, Padding, PointerKind, PointerType, ScalarType, Shape, TensorView, TileType, TiledView,
    Tiling, Type, TypeData,
};
pub use verify::Verified;
pub use version::Version;

/// The last arm of a match, in another of tegula's crates, that lists every variant of a `#[non_exhaustive]` enum.
/// Those crates pin this one's version, and `clippy::wildcard_enum_match_arm` keeps the list whole.
#[doc(hidden)]
#[track_caller]
pub const fn no_other_variant() -> ! {
    panic!("a match lacks a variant of this version of tegula-ir")
}
