//! What the `tileiras` of `tegula shim` runs: NVIDIA's options and error format, over tegula's compiler.

use std::path::{Path, PathBuf};

use crate::ir::{Diagnostic, Version};
use crate::runtime::{Arch, Compiled, Options, compiler_version};

use super::assemble::Assembler;
use super::remarks::RemarkOptions;
use super::{Result, files};

/// Compile Tile IR bytecode to a cubin, taking the options of NVIDIA's tileiras
#[derive(clap::Args)]
#[command(disable_version_flag = true, args_override_self = true, override_usage = "tileiras [OPTIONS] FILE")]
#[command(after_help = cards())]
pub struct Args {
    /// Bytecode or text
    #[arg(required_unless_present_any = ["version", "list_versions"])]
    file: Option<PathBuf>,
    /// The GPU to compile for
    #[arg(long, visible_alias = "arch", default_value = "sm_100")]
    gpu_name: String,
    /// Where to write the cubin
    #[arg(short, long, default_value = "elf.o")]
    output_file: PathBuf,
    /// 0 is a plain lowering; 3 takes every fast path
    #[arg(short = 'O', long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(0..=3))]
    opt_level: u8,
    /// Map the code to source lines
    #[arg(long)]
    lineinfo: bool,
    /// The same as --lineinfo: tegula describes no variables
    #[arg(short = 'g', long)]
    device_debug: bool,
    /// Print the version
    #[arg(long)]
    version: bool,
    /// Print the bytecode versions that are read
    #[arg(long)]
    list_versions: bool,
    /// Has no effect, as a cubin holds no host code
    #[arg(long, value_parser = ["x86_64", "aarch64", "arm64ec"])]
    host_arch: Option<String>,
    /// Has no effect, as a cubin holds no host code
    #[arg(long, value_parser = ["linux", "windows"])]
    host_os: Option<String>,
    #[command(flatten)]
    remarks: RemarkOptions,
    #[arg(long, hide = true)]
    sanitize: Option<String>,
    #[arg(long, hide = true)]
    preview: Option<String>,
    #[arg(long, hide = true)]
    apply_controls: Option<String>,
    #[arg(short, hide = true)]
    library: Option<String>,
}

/// In the form of NVIDIA's help, where libraries look for `=sm_90` to learn whether their card is supported.
fn cards() -> String {
    Arch::ALL.iter().fold("GPUs:".to_owned(), |text, arch| format!("{text}\n  --gpu-name={arch}"))
}

/// Front ends key their caches on this text, and some read the release from it.
fn version_text() -> String {
    let (release, assembler) =
        (Version::LATEST, Assembler::find().map_or("none".to_owned(), |found| found.identity()));
    format!(
        "tileiras: this is tegula {}, not NVIDIA's compiler\nReads Tile IR up to release {release}, V{release}.0\nAssembler: {assembler}\n",
        compiler_version()
    )
}

fn arch_for(card: &str) -> Result<Arch> {
    let number =
        card.strip_prefix("sm_").and_then(|rest| rest.trim_end_matches(['a', 'f']).parse::<u32>().ok());
    let arch = number.and_then(|number| Arch::for_capability(number / 10, number % 10));
    Ok(arch.ok_or_else(|| format!("tegula cannot compile for --gpu-name {card}: it needs sm_75 or later"))?)
}

pub fn run(args: &Args) -> Result {
    let refused = [
        ("--sanitize", &args.sanitize, "use compute-sanitizer, or `tegula run --check`"),
        ("--preview", &args.preview, "it has no preview features"),
        ("--apply-controls", &args.apply_controls, "controls are for NVIDIA's compiler"),
        ("-l", &args.library, "it links no tile libraries"),
    ];
    if let Some((option, _, why)) = refused.iter().find(|(_, given, _)| given.is_some()) {
        return Err(format!("tegula does not support {option}: {why}").into());
    }
    let Some(file) = args.file.as_ref().filter(|_| !args.version && !args.list_versions) else {
        let versions = || Version::ALL.iter().map(|version| format!("{version}\n")).collect();
        return files::write(Path::new("-"), if args.version { version_text() } else { versions() });
    };
    let options = Options::new(arch_for(&args.gpu_name)?).with_opt_level(args.opt_level);
    let (mut options, module) =
        (options.with_lineinfo(args.lineinfo || args.device_debug), files::load(file)?);
    let assembler = Assembler::find().inspect(|assembler| assembler.restrict(&mut options));
    let compiled = Compiled::new(&module, &options)?;
    let cubin = match assembler.and_then(|assembler| assembler.assemble(compiled.ptx(), &args.gpu_name)) {
        // An empty module only asks whether its version is read, and often names a card that the assembler lacks.
        Err(_) if module.entries().is_empty() && module.globals().is_empty() => Vec::new(),
        cubin => cubin?,
    };
    args.remarks.report(&module, &options)?;
    files::write(&args.output_file, cubin)
}

fn describe(error: &Diagnostic, severity: &str) -> String {
    let own = match &error.place().source {
        Some(source) => format!("{severity}: {source}: {}\n", error.message()),
        None if error.place().is_unknown() => format!("{severity}: {}\n", error.message()),
        None => format!("{severity}: {}: {}\n", error.place(), error.message()),
    };
    error.notes().iter().fold(own, |text, note| text + &describe(note, "note"))
}

/// An error in a form that cuTile Python passes on whole. Given a `loc(...)`, its 1.9.0 fails to print the error.
pub fn render(error: &Diagnostic) -> String {
    describe(error, "error")
}
