//! Facts about values, kept in side tables.

pub mod axis;
pub mod flow;
pub mod range;
pub mod tokens;
