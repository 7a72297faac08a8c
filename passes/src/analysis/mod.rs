//! Facts about values, kept in side tables.

#[doc(hidden)]
pub mod axis;
#[doc(hidden)]
pub mod flow;
pub mod range;
#[doc(hidden)]
pub mod tokens;
