//! The launch that `reduce` and `differential` take with a FILE.

use super::Result;
use super::arguments::read_tensors;
use super::run::parse_grid;
use crate::differential::{Argument, Launch};
use crate::ir::{Element, Number, Verified};

/// As for `tegula run`.
#[derive(clap::Args)]
#[command(next_help_heading = "The launch, as for `run`")]
pub struct LaunchArgs {
    /// The kernel to run, if the module has several
    #[arg(long, requires = "file")]
    entry: Option<String>,
    /// Tile blocks along each axis [default: 1]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_grid, requires = "file")]
    grid: Option<[u32; 3]>,
    /// A .safetensors file, or NAME=FILE.npy; may be repeated
    #[arg(long, value_name = "FILE", requires = "file")]
    tensors: Vec<String>,
    /// For each parameter, a number or a tensor's NAME[+BYTES]
    #[arg(long, value_name = "A,B,...", allow_hyphen_values = true, requires = "file")]
    args: Option<String>,
}

impl LaunchArgs {
    pub fn is_given(&self) -> bool {
        self.entry.is_some() || self.grid.is_some() || !self.tensors.is_empty() || self.args.is_some()
    }

    pub fn launch(&self, module: &Verified) -> Result<Launch> {
        let entry = match (&self.entry, module.entries()) {
            (Some(name), _) => module.entry(name).ok_or_else(|| format!("no kernel is named {name:?}"))?,
            (None, [only]) => only,
            (None, _) => return Err("a kernel must be chosen by name; see --entry".into()),
        };
        module.check_kernel(entry)?;
        let (tensors, parameters) = (read_tensors(&self.tensors)?.tensors, module.args(entry.body));
        let words: Vec<_> = self
            .args
            .iter()
            .filter(|text| !text.is_empty())
            .flat_map(|text| text.split(','))
            .map(str::trim)
            .collect();
        if words.len() != parameters.len() {
            return Err(module
                .entry_error(entry, format_args!("takes {} --args, not {}", parameters.len(), words.len()))
                .into());
        }
        let argument = |word: &str, ty: Element| match ty.scalar() {
            Some(ty) if ty.is_float() => Some(Argument::Number(Number::from_f64(ty, word.parse().ok()?))),
            Some(ty) => {
                let integer: i128 =
                    word.parse().or_else(|_| word.to_lowercase().parse::<bool>().map(i128::from)).ok()?;
                ty.int()
                    .holds(integer, integer < 0)
                    .then(|| Argument::Number(Number::from_bits(ty, integer as u64)))
            }
            None => {
                let (name, bytes) =
                    word.rsplit_once('+').filter(|_| !tensors.contains_key(word)).unwrap_or((word, "0"));
                tensors
                    .contains_key(name)
                    .then_some(Argument::Tensor { name: name.into(), offset: bytes.parse().ok()? })
            }
        };
        let mut arguments = Vec::new();
        for (position, (word, &parameter)) in words.into_iter().zip(parameters).enumerate() {
            let ty = module.element(parameter);
            let wanted = if ty.scalar().is_some() { "a number that fits" } else { "one of the --tensors" };
            arguments
                .push(argument(word, ty).ok_or_else(|| {
                    format!("parameter {position} ({ty}) wants {wanted}, and got {word:?}")
                })?);
        }
        Ok(Launch { entry: entry.name.to_string(), grid: self.grid.unwrap_or([1; 3]), arguments, tensors })
    }
}
