//! `tegula compile`

use std::path::PathBuf;

use crate::ptx::{Stage, compile_showing};
use crate::runtime::{Arch, Compiled};

use super::assemble::Assembler;
use super::codegen::Codegen;
use super::{Result, files};

/// Compile a module to PTX or a cubin
#[derive(clap::Args)]
pub struct Args {
    /// Text or bytecode
    file: PathBuf,
    /// The GPU to compile for, such as sm_90
    #[arg(long)]
    arch: Arch,
    #[command(flatten)]
    codegen: Codegen,
    /// What to write
    #[arg(long, value_enum, default_value_t = Emit::Ptx)]
    emit: Emit,
    /// Where to write
    #[arg(short, long, default_value = "-")]
    output: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Emit {
    /// PTX text
    Ptx,
    /// Machine code, made by ptxas or else by the driver
    Cubin,
    /// A saved kernel, for the library's `Compiled::from_bytes`
    Kernel,
    /// Tile IR as the planner gets it
    Prepared,
    /// Warps, copies, pipelines, shared memory and every layout
    Plan,
    /// Each partition's steps: stages taken and released, MMAs issued and waited for
    Schedule,
    /// What one thread executes
    ThreadIr,
}

pub fn run(args: Args) -> Result {
    let (module, mut options) = (files::load(&args.file)?, args.codegen.options(args.arch));
    let show = |wanted: Stage| {
        let mut shown = String::new();
        compile_showing(&module, &options, |stage, text| shown.extend((stage == wanted).then_some(text)))?;
        files::write(&args.output, shown)
    };
    match args.emit {
        Emit::Prepared => show(Stage::Prepared),
        Emit::Plan => show(Stage::Plan),
        Emit::Schedule => show(Stage::Schedule),
        Emit::ThreadIr => show(Stage::ThreadIr),
        Emit::Ptx => files::write(&args.output, Compiled::new(&module, &options)?.ptx()),
        Emit::Cubin => {
            let assembler = Assembler::find()?;
            assembler.restrict(&mut options);
            let compiled = Compiled::new(&module, &options)?;
            files::write(&args.output, assembler.assemble(compiled.ptx(), &args.arch.to_string())?)
        }
        Emit::Kernel => files::write(&args.output, Compiled::new(&module, &options)?.to_bytes()?),
    }
}
