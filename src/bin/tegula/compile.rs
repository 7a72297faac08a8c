//! `tegula compile`

use std::path::PathBuf;

use tegula::runtime::{Arch, Compiled, Options};

use crate::assemble::Assembler;
use crate::{Result, files};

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
}

/// The options of every command that generates code.
#[derive(clap::Args)]
pub struct Codegen {
    /// 0 is a plain lowering; 3 takes every fast path
    #[arg(short = 'O', long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(0..=3))]
    opt_level: u8,
    /// Map the code to source lines, for profilers and debuggers
    #[arg(long)]
    pub lineinfo: bool,
    /// Override choices of the cost model, as in `warps=8,persistent=0`; the names may change
    #[arg(long, hide = true)]
    tune: Option<tegula_passes::plan::tuning::Tuning>,
}

impl Codegen {
    pub fn options(&self, arch: Arch) -> Options {
        let mut options = Options::new(arch);
        (options.opt_level, options.lineinfo) = (self.opt_level, self.lineinfo);
        options.tuning = self.tune.clone().unwrap_or_default();
        options
    }
}

pub fn run(args: Args) -> Result {
    let (module, mut options) = (files::load(&args.file)?, args.codegen.options(args.arch));
    match args.emit {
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
