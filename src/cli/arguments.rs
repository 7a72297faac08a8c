//! What `tegula run` gives a kernel: its `--tensors` and `--args`.

use std::collections::BTreeMap;
use std::path::Path;

use crate::ir::limits::MAX_TENSOR_FILE_BYTES;
use crate::ir::{Element, ScalarType};
use crate::runtime::{Arg, Array, Kernel, Tensor, read_npy, read_safetensors};

use super::{Result, files};

pub fn read_tensors(sources: &[String]) -> Result<BTreeMap<String, Array>> {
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
        let value = word.parse::<f64>().map_err(|_| "a number".to_owned())?;
        // Only `inf` and `nan` have no digit.
        let overflows = word.contains(|c: char| c.is_ascii_digit())
            && scalar.float().is_some_and(|format| !format.is_finite(format.from_f64(value)));
        return if overflows {
            Err(format!("a number within the range of {scalar}"))
        } else {
            Ok(value.into())
        };
    }
    let boolean =
        || word.to_lowercase().parse::<bool>().ok().filter(|_| scalar == ScalarType::I1).map(Arg::from);
    let integer = word.parse::<i64>().map(Arg::from).or_else(|_| word.parse::<u64>().map(Arg::from));
    integer.ok().or_else(boolean).ok_or_else(|| format!("an integer that fits {scalar}"))
}

pub fn parse_arguments<'a>(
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
