//! `tegula opt`

use std::io::{self, Write};
use std::path::PathBuf;

use crate::passes::pipeline::{Pipeline, Registry};

use super::{Result, files};

/// Run passes on a module and print the result as text
#[derive(clap::Args)]
#[command(after_help = format!("Passes:\n{}", Registry::standard()))]
pub struct Args {
    /// Text or bytecode
    file: PathBuf,
    /// As in 'canonicalize,unroll{max=8},cse'
    #[arg(long, default_value = "infer-types,canonicalize,cse,licm,dce", value_parser = check_pipeline)]
    passes: String,
    /// Print the module to standard error after each pass
    #[arg(long)]
    print_after_all: bool,
    /// Print the time and the number of ops after each pass to standard error
    #[arg(long)]
    timings: bool,
    /// Print debug locations and scopes too
    #[arg(short = 'g', long)]
    debug_info: bool,
    /// Where to write
    #[arg(short, long, default_value = "-")]
    output: PathBuf,
}

/// A misspelt pass is a wrong call, so it is refused with the other arguments.
fn check_pipeline(text: &str) -> Result<String> {
    Pipeline::parse(text)?;
    Ok(text.into())
}

pub fn run(args: Args) -> Result {
    let module = Pipeline::parse(&args.passes)?.run_with(files::load_unverified(&args.file)?, |step| {
        // These are remarks: a closed standard error does not stop the command.
        let mut log = io::stderr().lock();
        if args.timings {
            let (milliseconds, ops) = (step.time.as_secs_f64() * 1e3, step.module.walk_all().count());
            let _ = writeln!(log, "// {:<16} {milliseconds:>9.3} ms {ops:>8} ops", step.pass);
        }
        if args.print_after_all {
            let _ =
                write!(log, "// after {}\n{}", step.pass, step.module.display().locations(args.debug_info));
        }
    })?;
    files::write_with(&args.output, |out| write!(out, "{}", module.display().locations(args.debug_info)))
}
