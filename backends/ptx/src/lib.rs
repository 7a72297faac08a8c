//! PTX back end for CUDA Tile IR.

#[doc(hidden)]
pub mod scalar;
#[doc(hidden)]
pub mod thread;

use tegula_ir::{Diagnostic, Verified};
use tegula_passes::target::Arch;

/// What to compile for, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The target.
    pub arch: Arch,
    /// From 0, a plain lowering, to 3.
    pub opt_level: u8,
    /// Whether the PTX maps its instructions to source lines.
    pub lineinfo: bool,
}

impl Options {
    /// Full optimisation for `arch`.
    pub fn new(arch: Arch) -> Options {
        Options { arch, opt_level: 3, lineinfo: false }
    }
}

/// Lowers every kernel of a module to the thread IR.
pub fn compile(_: &Verified, options: &Options) -> Result<thread::Program, Diagnostic> {
    Err(Diagnostic::new(format_args!("there is no lowering for {} yet", options.arch)))
}
