//! One interface for running CUDA Tile IR on the interpreter, on the emulator and on a GPU.
//!
//! A [`Device`] holds [`Tensor`]s. A [`Jit`] compiles a verified module for it, or finds it in a cache, and gives
//! [`Kernel`]s to launch. [`Compiled`] is PTX for any architecture, made with no GPU, and [`Autotuner`] picks the
//! fastest of several variants.

mod argument;
mod array;
mod autotune;
mod cache;
mod compiled;
mod device;
mod error;
mod files;
mod host;
mod jit;
mod kernel;
mod signature;
mod tensor;

pub use argument::Arg;
pub use array::{Array, DType, Element};
pub use autotune::{Autotuner, Trial, Tuned};
pub use cache::DiskCache;
pub use compiled::{Compiled, KernelInfo, compiler_version};
pub use device::{CpuOptions, Device, DeviceKind};
pub use error::{Error, ErrorKind};
pub use files::{read_npy, read_safetensors, write_safetensors};
pub use jit::{CacheStats, Jit};
pub use kernel::{Kernel, Library};
pub use signature::Parameter;
pub use tegula_cuda::cudarc;
pub use tegula_passes::target::Arch;
pub use tegula_ptx::Options;
pub use tensor::Tensor;

/// Takes a lock even if a thread panicked under it: no update here leaves its data half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
