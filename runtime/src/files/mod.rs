//! Tensor files: `.safetensors` and NumPy's `.npy`.

mod npy;
mod safetensors;

pub use self::npy::{read_npy, write_npy};
pub use self::safetensors::{TensorFile, read_safetensors, write_safetensors};

use crate::{Error, ErrorKind};

fn damaged(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::File, problem)
}

/// Names what a file that could not be read really is, if it is one that people often save tensors in.
fn refuse_archives(file: &[u8]) -> Option<Error> {
    let problem = match file {
        [b'P', b'K', 3 | 5, 4 | 6, ..] => "a zip archive, such as NumPy's .npz or PyTorch's .pt",
        [0x80, 2..=5, ..] => "a pickle, such as an old .pt of PyTorch's",
        _ => return None,
    };
    Some(damaged(format!(
        "this is {problem}, which is not supported: save the tensors as .safetensors or .npy"
    )))
}
