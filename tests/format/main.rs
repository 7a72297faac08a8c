//! Text and bytecode: round trips, versions, the verifier's rules, bad input, and the commands on them.

mod bad_input;
mod commands;
mod properties;
mod reference;
mod round_trips;
mod rules;
mod syntax;
mod versions;

use std::path::{Path, PathBuf};

use tegula::ir::{Diagnostic, Verified, Version};

fn verified(text: impl AsRef<[u8]>) -> Result<Verified, Diagnostic> {
    Ok(tegula::load("test.mlir", text.as_ref())?.verify()?)
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A stored file with what `version` added: its text is `mlir`, and its bytecode `tilebc`.
fn fixture(version: Version, extension: &str) -> Vec<u8> {
    std::fs::read(in_project(&format!("tests/format/fixtures/v13_{}.{extension}", version.numbers().1)))
        .unwrap()
}
