//! The passes: on examples in text, and against the interpreter on generated programs.

mod examples;
mod generated;
mod inference;
mod layouts;
mod pipelines;
mod threading;

use tegula::ir::{Diagnostic, Verified};
use tegula::passes::Pipeline;

fn run(passes: &str, text: &str) -> Result<Verified, Diagnostic> {
    Ok(Pipeline::parse(passes)?.run(tegula::load("test.mlir", text.as_bytes())?)?)
}
