//! The `tegula` command. Each subcommand is one file with an `Args` and a `run`.
//!
//! It is part of the library so that the Python package can offer it too, and is no API.

mod arguments;
mod as_bytecode;
mod assemble;
mod codegen;
mod compile;
mod dis;
mod explain;
mod files;
mod opt;
mod remarks;
mod run;
mod shim;
mod tileiras;
mod verify;

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};

use crate::ir::{Diagnostic, Diagnostics};
use crate::runtime;
use clap::Parser;

/// What a subcommand returns. Any error exits with status 1.
type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Verifies, converts, compiles and runs CUDA Tile IR.
///
/// FILE is text or bytecode, told apart by content; `-` is standard input or output.
#[derive(Parser)]
#[command(name = "tegula", version)]
enum Command {
    Verify(verify::Args),
    Dis(dis::Args),
    As(as_bytecode::Args),
    Opt(opt::Args),
    Compile(compile::Args),
    Explain(explain::Args),
    Run(run::Args),
    Shim(shim::Args),
    #[command(hide = true)]
    Tileiras(tileiras::Args),
}

/// Runs a command line, whose first word is the program, and gives the exit status. A wrong call ends the process.
pub fn main(words: impl IntoIterator<Item = OsString>) -> u8 {
    let command = Command::parse_from(words);
    let render: fn(&Diagnostic) -> String = match command {
        Command::Tileiras(_) => tileiras::render,
        _ => |error| error.render(files::loaded_text()),
    };
    let outcome = match command {
        Command::Verify(args) => verify::run(args),
        Command::Dis(args) => dis::run(args),
        Command::As(args) => as_bytecode::run(args),
        Command::Opt(args) => opt::run(args),
        Command::Compile(args) => compile::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Run(args) => run::run(args),
        Command::Shim(args) => shim::run(args),
        Command::Tileiras(args) => tileiras::run(&args),
    };
    match outcome {
        Ok(()) => 0,
        Err(error) => {
            let text: String = diagnostics(&*error).iter().map(render).collect();
            // With standard error closed there is nobody to tell.
            let _ = io::stderr().write_all(text.as_bytes());
            1
        }
    }
}

/// What went wrong, with the places where the error has any.
fn diagnostics(error: &(dyn Error + 'static)) -> Vec<Diagnostic> {
    if let Some(errors) = error.downcast_ref::<Diagnostics>() {
        return errors.to_vec();
    }
    let placed =
        error.downcast_ref::<runtime::Error>().map(runtime::Error::diagnostic).or(error.downcast_ref());
    vec![placed.cloned().unwrap_or_else(|| Diagnostic::new(error))]
}
