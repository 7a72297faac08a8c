//! Facts about values, kept in side tables.

#[doc(hidden)]
pub mod access;
pub mod axis;
#[doc(hidden)]
pub mod facts;
pub mod flow;
pub mod range;
#[doc(hidden)]
pub mod slice;
#[doc(hidden)]
pub mod stencil;
pub mod tokens;
#[doc(hidden)]
pub mod view;
