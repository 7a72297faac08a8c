//! `tegula as`

use std::path::PathBuf;

use crate::bytecode;
use crate::ir::Version;

use super::{Result, files};

/// Write a module as bytecode; also converts bytecode between versions
#[derive(clap::Args)]
pub struct Args {
    /// Text or bytecode
    file: PathBuf,
    /// From 13.1 to 13.5 [default: the lowest that holds the module]
    #[arg(long, value_name = "VERSION")]
    bytecode_version: Option<Version>,
    /// Where to write
    #[arg(short, long)]
    output: PathBuf,
}

pub fn run(args: Args) -> Result {
    let module = files::load(&args.file)?;
    let bytes = match args.bytecode_version {
        Some(version) => bytecode::write_as(&module, version)?,
        None => bytecode::write(&module)?,
    };
    files::write(&args.output, bytes)
}
