//! `tegula run`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tegula::ir::limits::{DEFAULT_STEP_LIMIT, MAX_TENSOR_FILE_BYTES};
use tegula::ir::{Element, ScalarType, Verified};
use tegula::runtime::{
    Arch, Arg, Array, CpuOptions, Device, DeviceKind, Kernel, Tensor, read_npy, read_safetensors,
    write_safetensors,
};

use crate::compile::Codegen;
use crate::{Result, files};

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
    /// The most work for one block on the interpreter: an op takes a few steps, and one for each element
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
    /// Write every tensor here after the run, as .safetensors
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

fn parse_grid(text: &str) -> std::result::Result<[u32; 3], String> {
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

fn read_tensors(sources: &[String]) -> Result<BTreeMap<String, Array>> {
    let mut all = BTreeMap::new();
    for source in sources {
        let named = source.split_once('=').filter(|_| !Path::new(source).exists());
        let path = named.map_or(&**source, |(_, path)| path);
        let contents = files::read(Path::new(path), MAX_TENSOR_FILE_BYTES)?;
        let tensors = match named {
            Some((name @ ("" | "__metadata__"), _)) => {
                return Err(format!("a tensor cannot be named {name:?}").into());
            }
            Some((name, _)) => read_npy(&contents).map(|array| BTreeMap::from([(name.to_owned(), array)])),
            None if path.ends_with(".npy") => {
                return Err(format!("a .npy file needs a name: --tensors NAME={path}").into());
            }
            None => read_safetensors(&contents),
        };
        for (name, array) in tensors.map_err(|error| format!("{path}: {error}"))? {
            if all.insert(name.clone(), array).is_some() {
                return Err(format!("{path}: a tensor named {name:?} is given twice").into());
            }
        }
    }
    Ok(all)
}

/// Reads one word of `--args`, or says what a parameter of this type wants.
fn parse_argument<'a>(
    word: &str,
    ty: Element,
    tensors: &'a BTreeMap<String, Tensor>,
) -> std::result::Result<Arg<'a>, String> {
    let Element::Scalar(scalar) = ty else {
        let with_offset = || {
            let (name, bytes) = word.rsplit_once('+')?;
            Some(Arg::offset(tensors.get(name)?, bytes.parse().ok()?))
        };
        return tensors.get(word).map(Arg::from).or_else(with_offset).ok_or_else(|| {
            let names: Vec<_> = tensors.keys().map(|name| name.escape_debug().to_string()).collect();
            let names = if names.is_empty() { "none is given".to_owned() } else { names.join(", ") };
            format!("the NAME or NAME+BYTES of one of the --tensors ({names})")
        });
    };
    if scalar.is_float() {
        return word.parse::<f64>().map(Arg::from).map_err(|_| "a number".to_owned());
    }
    let boolean =
        || word.to_lowercase().parse::<bool>().ok().filter(|_| scalar == ScalarType::I1).map(Arg::from);
    let integer = word.parse::<i64>().map(Arg::from).or_else(|_| word.parse::<u64>().map(Arg::from));
    integer.ok().or_else(boolean).ok_or_else(|| format!("an integer that fits {scalar}"))
}

fn parse_arguments<'a>(
    text: &str,
    kernel: &Kernel,
    tensors: &'a BTreeMap<String, Tensor>,
) -> Result<Vec<Arg<'a>>> {
    let words: Vec<_> = text.split(',').map(str::trim).filter(|_| !text.is_empty()).collect();
    if words.len() != kernel.parameters().len() {
        // The launch refuses the count, and lists the parameters.
        return Ok(vec![Arg::from(0); words.len()]);
    }
    let mut arguments = Vec::new();
    for (index, (word, parameter)) in words.into_iter().zip(kernel.parameters()).enumerate() {
        let (name, ty) = (kernel.name().escape_debug(), parameter.ty());
        let argument = parse_argument(word, ty, tensors);
        arguments.push(argument.map_err(|what| {
            format!("kernel `{name}` parameter {index} ({ty}) wants {what}, and got {word:?}")
        })?);
    }
    Ok(arguments)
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
    let upload = |(name, array): (&String, _)| Ok((name.clone(), device.upload(array)?));
    let tensors = inputs.iter().map(upload).collect::<Result<_>>()?;
    kernel.launch(args.grid, &parse_arguments(&args.args, &kernel, &tensors)?)?;
    device.synchronize()?;
    Ok(tensors)
}

pub fn run(args: Args) -> Result {
    let (module, inputs) = (files::load(&args.file)?, read_tensors(&args.tensors)?);
    let device = match args.device {
        Choice::Auto if !args.check => Device::cuda(0).unwrap_or_else(|_| cpu(&args)),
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
    let Some(out) = &args.out else { return Ok(()) };
    let arrays =
        tensors.into_iter().map(|(name, tensor)| Ok((name, tensor.download()?))).collect::<Result<_>>()?;
    files::write(out, write_safetensors(&arrays)?)
}
