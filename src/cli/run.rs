//! `tegula run`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::ir::limits::DEFAULT_STEP_LIMIT;
use crate::ir::{OpKind, Verified};
use crate::runtime::{Arch, Array, CpuOptions, Device, DeviceKind, Tensor, TensorFile, write_npy};

use super::arguments::{check_types, parse_arguments, read_tensors};
use super::codegen::Codegen;
use super::{Result, files};

/// Run a kernel on the interpreter, the emulator or a GPU
#[derive(clap::Args)]
pub struct Args {
    /// Text or bytecode
    file: PathBuf,
    /// The kernel to run, if the module has several
    #[arg(long)]
    entry: Option<String>,
    /// Where to run
    #[arg(long, value_enum, default_value_t = Choice::Auto)]
    device: Choice,
    /// What to compile for [default: the GPU's own, or sm_90]
    #[arg(long)]
    arch: Option<Arch>,
    #[command(flatten)]
    codegen: Codegen,
    /// Report all undefined behaviour that the interpreter can find
    #[arg(long)]
    check: bool,
    /// The most work for one block on the interpreter: an op takes a few steps, and one or more for each element
    #[arg(long, default_value_t = DEFAULT_STEP_LIMIT, value_name = "STEPS")]
    step_limit: u64,
    /// Tile blocks along each axis
    #[arg(long, default_value = "1", value_name = "X[,Y[,Z]]", value_parser = parse_grid)]
    grid: [u32; 3],
    /// A .safetensors file, or NAME=FILE.npy; may be repeated
    #[arg(long, value_name = "FILE")]
    tensors: Vec<String>,
    /// For each parameter, a number or a tensor's NAME[+BYTES]
    #[arg(
        long,
        default_value = "",
        value_name = "A,B,...",
        allow_hyphen_values = true,
        hide_default_value = true
    )]
    args: String,
    /// Write every tensor here after the run, as .safetensors; or one, as [NAME=]FILE.npy
    #[arg(short, long, alias = "output", value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Choice {
    /// A GPU if there is one and --check is not given, otherwise the interpreter
    Auto,
    /// The reference interpreter
    Cpu,
    /// The emulator, which runs the GPU's code and always reports its races
    Emu,
    /// The first GPU
    Cuda,
}

pub fn parse_grid(text: &str) -> std::result::Result<[u32; 3], String> {
    let mut grid = [1; 3];
    for (axis, extent) in text.split(',').enumerate() {
        let slot = grid.get_mut(axis).ok_or("a grid has at most three extents")?;
        *slot = extent.trim().parse().map_err(|_| format!("`{extent}` is not a number of blocks"))?;
    }
    Ok(grid)
}

fn cpu(args: &Args) -> Device {
    let mut options = CpuOptions::default();
    (options.check, options.step_limit) = (args.check, args.step_limit);
    Device::cpu_with(options)
}

/// Gives the tensors after the run.
fn run_on(
    device: &Device,
    args: &Args,
    module: &Verified,
    inputs: &BTreeMap<String, Array>,
) -> Result<BTreeMap<String, Tensor>> {
    let library = device.load(module, &args.codegen.options(args.arch.unwrap_or(device.arch())))?;
    let kernel = match &args.entry {
        Some(name) => library.kernel(name)?,
        None => library.only_kernel().map_err(|error| format!("{error}; see --entry"))?,
    };
    if args.out.as_deref().is_some_and(files::is_standard_output)
        && let Some(entry) = module.entry(kernel.name())
        && let Some(print) = module.walk(entry.body).find(|&op| module.kind(op) == OpKind::Print)
    {
        return Err(module.error(print, "this prints to standard output, so --out must name a file").into());
    }
    let upload = |(name, array): (&String, _)| Ok((name.clone(), device.upload(array)?));
    let tensors = inputs.iter().map(upload).collect::<Result<_>>()?;
    let arguments = parse_arguments(&args.args, &kernel, &tensors)?;
    // SAFETY: whoever runs the command vouches for the kernel, as for any program. The GPU holds only its tensors.
    #[allow(unsafe_code)]
    unsafe { kernel.launch(args.grid, &arguments) }?;
    device.synchronize()?;
    Ok(tensors)
}

/// What `--out` asks for.
enum Output<'a> {
    Every(&'a Path),
    Npy { tensor: String, path: &'a Path },
}

impl<'a> Output<'a> {
    /// A file never gets contents that its name belies.
    fn new(path: &'a Path, inputs: &TensorFile) -> Result<Output<'a>> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if ["npz", "pt", "pth"].iter().any(|other| extension == *other) {
            return Err(format!("cannot write {}: --out is .safetensors or .npy", path.display()).into());
        } else if extension != "npy" {
            return Ok(Output::Every(path));
        }
        let named = path
            .to_str()
            .and_then(|text| text.split_once('='))
            .filter(|(name, _)| inputs.tensors.contains_key(*name));
        match (named, Vec::from_iter(inputs.tensors.keys()).as_slice()) {
            (Some((tensor, path)), _) => Ok(Output::Npy { tensor: tensor.to_owned(), path: Path::new(path) }),
            (None, &[only]) if !path.file_name().unwrap_or_default().to_string_lossy().contains('=') => Ok(Output::Npy { tensor: only.clone(), path }),
            (None, names) => Err(format!("a .npy file holds one tensor: write --out NAME=FILE.npy with a NAME of {names:?}, or use .safetensors").into()),
        }
    }
}

pub fn run(args: Args) -> Result {
    let (module, mut file) = (files::load(&args.file)?, read_tensors(&args.tensors)?);
    check_types(&args.args, &file)?;
    let output = args.out.as_deref().map(|path| Output::new(path, &file)).transpose()?;
    let inputs = std::mem::take(&mut file.tensors);
    let device = match args.device {
        Choice::Auto if !args.check => {
            Some(Device::auto()).filter(|auto| auto.kind() == DeviceKind::Cuda).unwrap_or_else(|| cpu(&args))
        }
        Choice::Auto | Choice::Cpu => cpu(&args),
        Choice::Emu => Device::emu(args.arch.unwrap_or(Arch::Sm90)),
        Choice::Cuda => Device::cuda(0)?,
    };
    // Only the interpreter can check, so it runs the kernel first.
    if args.check && device.kind() != DeviceKind::Cpu {
        let checker = cpu(&args);
        checker.capture_output(|| run_on(&checker, &args, &module, &inputs)).0?;
    }
    let tensors = run_on(&device, &args, &module, &inputs)?;
    drop(inputs);
    match output {
        None => Ok(()),
        Some(Output::Npy { tensor, path }) => files::write(path, write_npy(&tensors[&tensor].download()?)),
        Some(Output::Every(path)) => {
            file.tensors = tensors
                .into_iter()
                .map(|(name, tensor)| Ok((name, tensor.download()?)))
                .collect::<Result<_>>()?;
            files::write(path, file.to_bytes()?)
        }
    }
}
