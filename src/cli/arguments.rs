//! What `tegula run` gives a kernel: its `--tensors` and `--args`.

use std::collections::BTreeMap;
use std::path::Path;

use crate::ir::limits::MAX_TENSOR_FILE_BYTES;
use crate::ir::{Element, ScalarType};
use crate::runtime::{Arg, Kernel, Tensor, TensorFile, read_npy};

use super::{Result, files};

/// Splits `NAME=FILE`, unless all of it is the path of a file.
fn split_name(text: &str) -> (Option<&str>, &str) {
    text.split_once('=')
        .filter(|_| !Path::new(text).exists())
        .map_or((None, text), |(name, path)| (Some(name), path))
}

pub fn read_tensors(sources: &[String]) -> Result<TensorFile> {
    let mut all = TensorFile::default();
    for source in sources {
        let (name, path) = split_name(source);
        let contents = files::read(Path::new(path), MAX_TENSOR_FILE_BYTES)?;
        let file = match name {
            Some(name @ ("" | "__metadata__")) => {
                return Err(format!("a tensor cannot be named {name:?}").into());
            }
            Some(name) => read_npy(&contents).map(|array| {
                let mut file = TensorFile::default();
                file.tensors.insert(name.to_owned(), array);
                file
            }),
            None if path.ends_with(".npy") => {
                return Err(format!("a .npy file needs a name: --tensors NAME={path}").into());
            }
            None => TensorFile::read(&contents),
        };
        file.and_then(|file| all.merge(file)).map_err(|error| format!("{path}: {error}"))?;
    }
    Ok(all)
}

/// The name of the tensor that a word of `--args` points into, and the offset in bytes.
fn pointer<'w, T>(word: &'w str, tensors: &BTreeMap<String, T>) -> Option<(&'w str, usize)> {
    let with_offset = word.rsplit_once('+').and_then(|(name, bytes)| Some((name, bytes.parse().ok()?)));
    [(word, 0)].into_iter().chain(with_offset).find(|(name, _)| tensors.contains_key(*name))
}

/// Refuses `--args` that point into a tensor of a type that Tile IR lacks. Packed fp4 is its own.
pub fn check_types(text: &str, inputs: &TensorFile) -> Result {
    for (name, _) in text.split(',').filter_map(|word| pointer(word.trim(), &inputs.tensors)) {
        if let Some(foreign) = inputs.foreign_type(name).filter(|foreign| foreign != "F4") {
            return Err(
                format!("tensor {name:?} has the element type {foreign}, which no kernel can take").into()
            );
        }
    }
    Ok(())
}

/// Reads one word of `--args`, or says what a parameter of this type wants.
fn parse_argument<'a>(
    word: &str,
    ty: Element,
    tensors: &'a BTreeMap<String, Tensor>,
) -> std::result::Result<Arg<'a>, String> {
    let Element::Scalar(scalar) = ty else {
        return pointer(word, tensors).map(|(name, bytes)| Arg::offset(&tensors[name], bytes)).ok_or_else(
            || {
                let names: Vec<_> = tensors.keys().map(|name| name.escape_debug().to_string()).collect();
                let names = if names.is_empty() { "none is given".to_owned() } else { names.join(", ") };
                format!("the NAME or NAME+BYTES of one of the --tensors ({names})")
            },
        );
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
