//! Exact scalar arithmetic on raw bits.
//!
//! Constant folding, the interpreter and the emulator all compute through this module, so they agree bit for
//! bit. A value is a `u64` that holds the element's bits in its low end and zeros above them.
//!
//! ```
//! use tegula_ir::scalar::{Float, Int, Rounding};
//!
//! let (one, tiny) = (Float::F16.from_f64(1.0), Float::F16.from_f64(1e-4));
//! assert_eq!(Float::F16.add(one, tiny, Rounding::NearestEven), one);
//! assert_eq!(Float::F16.add(one, tiny, Rounding::Up), one + 1);
//! assert_eq!(Int::I8.signed(Int::I8.add(127, 1)), -128);
//! ```

mod arithmetic;
mod convert;
mod elementwise;
mod format;
mod int;
pub mod printf;
#[cfg(test)]
mod tests;

pub use elementwise::{Elementwise, Undefined};
pub use format::{Float, Rounding};
pub use int::Int;
