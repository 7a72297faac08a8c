//! Tensor files: `.safetensors` and NumPy's `.npy`.

mod npy;
mod safetensors;

pub use npy::read_npy;
pub use safetensors::{read_safetensors, write_safetensors};

use crate::{Error, ErrorKind};

fn damaged(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::File, problem)
}
