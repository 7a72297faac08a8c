//! What the `tileirdisasm` of `tegula shim` runs: NVIDIA's options, over tegula's printer.

use std::path::{Path, PathBuf};

use super::{Result, files};

/// Print Tile IR bytecode as text, taking the options of NVIDIA's tileirdisasm
#[derive(clap::Args)]
#[command(version, override_usage = "tileirdisasm [OPTIONS] FILE")]
pub struct Args {
    /// Bytecode or text
    file: PathBuf,
    /// Print debug locations and scopes too
    #[arg(short = 'g', long)]
    print_debug_info: bool,
    #[arg(long, hide = true)]
    preview: Option<String>,
}

pub fn run(args: Args) -> Result {
    if args.preview.is_some() {
        return Err("tegula does not support --preview: it has no preview features".into());
    }
    // Not verified: a dump is wanted most when the module is wrong.
    let module = files::load_unverified(&args.file)?;
    files::write_with(Path::new("-"), |out| {
        write!(out, "{}", module.display().locations(args.print_debug_info))
    })
}
