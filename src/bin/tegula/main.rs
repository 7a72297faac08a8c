//! The `tegula` command. Each subcommand is one file with an `Args` and a `run`.

mod as_bytecode;
mod assemble;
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
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use tegula::ir::{Diagnostic, Diagnostics};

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

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Verify(args) => verify::run(args),
        Command::Dis(args) => dis::run(args),
        Command::As(args) => as_bytecode::run(args),
        Command::Opt(args) => opt::run(args),
        Command::Compile(args) => compile::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Run(args) => run::run(args),
        Command::Shim(args) => shim::run(args),
        Command::Tileiras(args) => return tileiras::run(args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // With standard error closed there is nobody to tell.
            let _ = io::stderr().write_all(render(&*error).as_bytes());
            ExitCode::FAILURE
        }
    }
}

/// An error as the terminal shows it, with excerpts if it is about text.
fn render(error: &(dyn Error + 'static)) -> String {
    let text = files::loaded_text();
    if let Some(errors) = error.downcast_ref::<Diagnostics>() {
        errors.iter().map(|error| error.render(text)).collect()
    } else if let Some(error) = error.downcast_ref::<Diagnostic>() {
        error.render(text)
    } else if let Some(error) = error.downcast_ref::<tegula::runtime::Error>() {
        error.diagnostic().render(text)
    } else {
        format!("error: {error}\n")
    }
}
