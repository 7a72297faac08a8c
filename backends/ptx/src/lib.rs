//! PTX back end for CUDA Tile IR.
//!
//! [`compile`] plans each entry (warps, layouts, copies, stages), follows the plan into a thread IR, and
//! returns a [`Program`], whose text is PTX that needs only the entry's own parameters to launch.

mod lower;
mod options;
#[doc(hidden)]
pub mod remarks;
#[doc(hidden)]
pub mod scalar;
#[doc(hidden)]
pub mod thread;

pub use options::Options;
use tegula_ir::{Diagnostic, Verified};
use tegula_passes::plan;
pub use tegula_passes::target::Arch;
pub use thread::Program;

/// Compiles every entry of `module`.
pub fn compile(module: &Verified, options: &Options) -> Result<Program, Diagnostic> {
    let mut program = Program::new(options.arch);
    program.lineinfo = options.lineinfo;
    let globals = lower::declare_globals(module, &mut program);
    for entry in module.entries() {
        let pins = options.pins_in(module, entry)?;
        let facts = plan::analyse(module, entry, options.request(&pins))?;
        program = lower::kernel(program, &plan::plan(&facts)?, &globals)?;
    }
    Ok(program)
}
