//! Tests of the IR through its public interface.

mod builder;
mod every_op;
mod rewriting;
