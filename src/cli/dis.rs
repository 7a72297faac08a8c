//! `tegula dis`

use std::path::PathBuf;

use super::{Result, files};

/// Print a module as text
#[derive(clap::Args)]
pub struct Args {
    /// Text or bytecode
    file: PathBuf,
    /// Print debug locations and scopes too
    #[arg(short = 'g', long)]
    debug_info: bool,
    /// Print a module that breaks the verifier's rules, too
    #[arg(long)]
    no_verify: bool,
    /// Where to write
    #[arg(short, long, default_value = "-")]
    output: PathBuf,
}

pub fn run(args: Args) -> Result {
    let module = files::load_unverified(&args.file)?;
    if !args.no_verify {
        module.check()?;
    }
    files::write_with(&args.output, |out| write!(out, "{}", module.display().locations(args.debug_info)))
}
