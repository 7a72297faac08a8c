//! Where the elements of a tile are: in which thread, or at which byte of shared memory.
//!
//! Every extent is a power of two, so an element's row-major index is a string of bits, and a layout is a
//! linear map over F2 between those bits and the hardware's. The image of one bit is called a column.
//!
//! A 16x8 tensor-core accumulator has the index bits `m3 m2 m1 m0 n2 n1 n0`. Its five lane bits map to
//! `n1 n2 m0 m1 m2`, and the two index bits that remain, `n0` and `m3`, tell a thread's four registers
//! apart. Reshaping the tile changes no bit. Transposing it renumbers them. Summing its rows drops the `n`
//! bits, which leaves lanes 0 to 3 with zero columns: those lanes hold copies.
//!
//! [`Lowering`] gives each tile of a kernel a layout.

#[doc(hidden)]
pub mod bits;
mod distributed;
#[doc(hidden)]
pub mod lowering;
#[doc(hidden)]
pub mod shared;
#[doc(hidden)]
pub mod swizzle;
mod tile_layouts;

pub use distributed::{Layout, LayoutError};
pub use tile_layouts::{Conversion, Lowering, TileLayouts};

#[cfg(test)]
mod laws;
