//! `tegula explain`

use std::path::{Path, PathBuf};

use crate::ptx::{Arch, explain};

use super::codegen::Codegen;
use super::{Result, files};

/// Show layouts, copies, stages and shared memory, and why any fast path was refused
#[derive(clap::Args)]
pub struct Args {
    /// Text or bytecode
    file: PathBuf,
    /// The GPU to plan for, such as sm_90
    #[arg(long)]
    arch: Arch,
    #[command(flatten)]
    codegen: Codegen,
    /// Draw which thread holds which element, a file for each tile, into this folder
    #[arg(long, value_name = "DIR")]
    svg: Option<PathBuf>,
}

pub fn run(args: Args) -> Result {
    let explanations = explain(&files::load(&args.file)?, &args.codegen.options(args.arch))?;
    if let Some(folder) = &args.svg {
        std::fs::create_dir_all(folder)
            .map_err(|error| format!("cannot create {}: {error}", folder.display()))?;
        let notes = explanations.iter().flat_map(|explanation| &explanation.notes);
        for (number, (op, picture)) in notes.filter_map(|note| Some((note.op, note.svg()?))).enumerate() {
            files::write(&folder.join(format!("{number:03}-{op}.svg")), picture)?;
        }
    }
    let text: Vec<String> = explanations.iter().map(ToString::to_string).collect();
    files::write(Path::new("-"), text.join("\n"))
}
