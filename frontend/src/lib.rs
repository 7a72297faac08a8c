//! CUDA Tile IR kernels in Rust syntax.
//!
//! A [`kernel`] is ordinary Rust that runs once, on the host, with [`Tile`] handles whose operations record
//! ops. Calling it gives a [`Launch`], which specialises it on its arguments and runs it through a JIT cache.
//! `docs/kernels.md`, in the `tegula` package, is the guide.
//!
//! ```
//! use tegula::frontend::prelude::*;
//! use tegula::runtime::{DType, Device, Jit};
//!
//! #[kernel]
//! fn axpy(out: &mut Out<f32, S1<128>>, a: Scalar<f32>, x: &Tensor<f32, 1>, y: &Tensor<f32, 1>) {
//!     out.store(a * x.load_like(out) + y.load_like(out));
//! }
//!
//! let device = Device::cpu();
//! let (x, y) = (device.tensor(&[3], &[1f32, 2., 3.])?, device.tensor(&[3], &[10f32, 20., 30.])?);
//! let mut out = device.zeros(DType::F32, &[3])?;
//! axpy(partition(&mut out, S1), 2.0, &x, &y).launch(&Jit::new(&device))?;
//! assert_eq!(out.to_vec::<f32>()?, [12., 24., 36.]);
//! # Ok::<(), tegula::runtime::Error>(())
//! ```
//!
//! | For | See |
//! |---|---|
//! | parameters | [`Tensor`], [`Out`], [`TensorMut`] and [`Scalar`]; their arguments, [`View`] and [`partition`] |
//! | loads and stores | [`Tiles`], [`Places`] |
//! | arithmetic, reductions, moves | the methods of [`Tile`], [`mma()`] and [`random`] |
//! | control flow | Rust's own, with [`Condition`], [`range`] and [`Carry`]; [`device`] for helper functions |
//!
//! [`Carry`] is the only trait here that other crates can implement. The rest are for bounds:
//!
//! ```compile_fail,E0277
//! struct Mine;
//! impl tegula::frontend::Takes<tegula::frontend::Whole> for Mine {}
//! ```

mod arguments;
mod broadcast;
mod carry;
mod constants;
mod element;
mod erf;
mod flow;
mod guards;
mod launch;
mod mma;
mod operators;
mod out;
mod places;
mod pointers;
mod prepared;
pub mod random;
mod ranges;
mod reduce;
mod sealed;
mod shape;
mod signature;
mod sort;
mod staging;
mod system;
mod tensor;
mod tile;
mod tiled;
mod trace;
mod view;

pub use arguments::ScalarArgument;
pub use carry::{Carry, Visitor};
pub use constants::Constant;
pub use element::{Bits, Elem, Float, Integer, Literal, Numeric, Ptr, Stored};
pub use element::{LiteralKind, Real, Takes, Truth, Whole};
pub use element::{bf16, f4e2m1, f8e4m3, f8e5m2, f8e5m3, f8e8m0, f16, i4, tf32};
pub use flow::{Condition, Steps, range};
pub use launch::{Launch, Traced};
pub use mma::{Accumulates, Product, mma, mma_scaled};
pub use operators::{Combine, Operand};
pub use out::Out;
pub use places::Places;
pub use pointers::{scratch, table};
pub use prepared::Prepared;
pub use shape::{ANY, Axis, Dyn, Extents, Known, Ranked, S0, S1, S2, S3, S4, S5, Shape};
pub use system::{assert, block_count, block_id, launch_dependents, printf, wait_for_prerequisites};
pub use tegula_frontend_macros::{device, kernel};
pub use tegula_ir::{Assumption, AtomicMode, Attr, MemoryOrder, MemoryScope, Overflow, Padding, Rounding};
pub use tegula_passes::cute;
pub use tensor::{Tensor, TensorMut};
pub use tile::{Scalar, Tile};
pub use tiled::{Tiles, TilesMut};
pub use view::{OptionalView, Partition, View, ViewMut, partition};

/// All that a kernel and its caller usually need.
pub mod prelude {
    pub use crate::{ANY, Dyn, Extents, Ranked, S0, S1, S2, S3, S4, S5, Shape};
    pub use crate::{AtomicMode, Attr, MemoryOrder, MemoryScope, Padding, Rounding};
    pub use crate::{Elem, Float, Integer, Numeric, Out, Scalar, Tensor, TensorMut, Tile, View, ViewMut};
    pub use crate::{assert, block_count, block_id, device, kernel, mma, partition, printf, random, range};
    pub use crate::{bf16, f8e4m3, f8e5m2, f16, tf32};
}

/// What the macros expand to. It is not API.
#[doc(hidden)]
pub mod support {
    pub use crate::arguments::{Arguments, Described, NamedAxis};
    pub use crate::broadcast::*;
    pub use crate::constants::*;
    pub use crate::flow::{Branch, Frame, Jump, Loop, diverged, end_block};
    pub use crate::launch::Definition;
    pub use crate::signature::Declared;
    pub use crate::staging::*;
}
