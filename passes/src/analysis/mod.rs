//! Facts about values, kept in side tables.

#[doc(hidden)]
pub mod axis;
#[doc(hidden)]
pub mod flow;
#[doc(hidden)]
pub mod tokens;
