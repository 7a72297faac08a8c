//! `tegula opt`

use std::fmt::Arguments;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Args as _, FromArgMatches};

use crate::ir::{Module, Verified};
use crate::passes::pipeline::{Pipeline, Registry};

use super::{Result, files};

/// Run passes on a module and print the result as text
#[derive(clap::Args)]
#[command(after_help = format!("Passes:\n{}", Registry::standard()))]
pub struct Args {
    /// Text or bytecode
    file: PathBuf,
    /// As in 'canonicalize,unroll{max=8},cse'
    #[arg(long, default_value = "infer-types,canonicalize,cse,licm,dce")]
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

/// Runs `pipeline`, and tells `log` what the flags ask for.
fn optimise(
    args: &Args,
    mut pipeline: Pipeline,
    module: Module,
    mut log: impl FnMut(Arguments),
) -> Result<Verified> {
    Ok(pipeline.run_with(module, |step| {
        if args.timings {
            let (milliseconds, ops) = (step.time.as_secs_f64() * 1e3, step.module.walk_all().count());
            log(format_args!("// {:<16} {milliseconds:>9.3} ms {ops:>8} ops\n", step.pass));
        }
        if args.print_after_all {
            log(format_args!("// after {}\n{}", step.pass, step.module.display().locations(args.debug_info)));
        }
    })?)
}

pub fn run(args: Args) -> Result {
    // A misspelt pass is a wrong call, as a misspelt flag is.
    let pipeline = Pipeline::parse(&args.passes).unwrap_or_else(|error| {
        clap::Error::raw(ErrorKind::InvalidValue, format!("--passes: {error}\n")).exit()
    });
    // The log is only remarks: a closed standard error does not stop the command.
    let module = optimise(&args, pipeline, files::load_unverified(&args.file)?, |line| {
        _ = io::stderr().write_fmt(line)
    })?;
    files::write_with(&args.output, |out| write!(out, "{}", module.display().locations(args.debug_info)))
}

/// The exit status, standard output and standard error of the command `words`, with `text` for its file and with the
/// passes of `registry`.
pub fn in_process(words: &[String], name: &str, text: &str, registry: &Registry) -> (i32, String, String) {
    let parse = || -> Result<(Args, Pipeline)> {
        let args = Args::from_arg_matches(
            &Args::augment_args(clap::Command::new("opt")).try_get_matches_from(words)?,
        )?;
        let pipeline = registry.parse(&args.passes)?;
        Ok((args, pipeline))
    };
    let (args, pipeline) = match parse() {
        Ok(parsed) => parsed,
        Err(error) => return (2, String::new(), error.to_string()),
    };
    let (module, mut log) = (crate::load(name, text.as_bytes()).map_err(Into::into), String::new());
    match module.and_then(|module| optimise(&args, pipeline, module, |line| log += &line.to_string())) {
        Ok(module) => (0, module.display().locations(args.debug_info).to_string(), log),
        Err(error) => {
            log.extend(super::diagnostics(&*error).iter().map(|error| error.render(Some(text))));
            (1, String::new(), log)
        }
    }
}
