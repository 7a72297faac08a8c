//! `tegula verify`

use std::path::PathBuf;

use super::{Result, files};

/// Check a module against every rule of the format; print nothing if it holds
#[derive(clap::Args)]
pub struct Args {
    /// Text or bytecode
    file: PathBuf,
}

pub fn run(args: Args) -> Result {
    files::load(&args.file).map(drop)
}
