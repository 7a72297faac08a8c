//! Keeps other crates from implementing this one's traits, so that those can grow.
//!
//! A trait with a required item whose type is not exported, such as `Literal::exact`, needs nothing from here.

/// A supertrait that cannot be named outside.
pub trait Sealed {}

/// A parameter that cannot be named outside, for a trait whose type arguments could be another crate's.
pub struct Seal;
