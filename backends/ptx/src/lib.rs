//! PTX back end for CUDA Tile IR.
//!
//! [`compile`] plans each entry (warps, layouts, copies, stages), follows the plan into a thread IR, and
//! returns a [`Program`], whose text is PTX that needs only the entry's own parameters to launch.
//!
//! ```
//! use tegula_ptx::{Arch, Options, compile};
//!
//! let module = tegula_ir::parse("entry @nothing(%count: tile<i32>) { return }")?.verify()?;
//! let ptx = compile(&module, &Options::new(Arch::Sm80))?.ptx();
//! assert!(ptx.contains(".entry nothing("));
//! # Ok::<(), tegula_ir::Diagnostic>(())
//! ```

mod explain;
mod lower;
mod options;
mod plan;
mod prepare;
#[doc(hidden)]
pub mod scalar;
#[doc(hidden)]
pub mod target;
#[doc(hidden)]
pub mod thread;

pub use explain::{Explanation, Note};
pub use options::Options;
use plan::Plan;
#[doc(hidden)]
pub use plan::tuning::Tuning;
use target::Target;
pub use target::{CudaVersion, ParseCudaVersionError};
use tegula_ir::{Diagnostic, Verified};
use tegula_passes::analysis::range::Ranges;
pub use tegula_passes::target::Arch;
pub use thread::Program;

/// Compiles every entry of `module`.
pub fn compile(module: &Verified, options: &Options) -> Result<Program, Diagnostic> {
    compile_observed(module, options, |_, _| {})
}

/// Says, for every entry of `module`, what [`compile`] decides and why.
pub fn explain(module: &Verified, options: &Options) -> Result<Vec<Explanation>, Diagnostic> {
    let mut explanations = Vec::new();
    compile_observed(module, options, |plan, kernel| explanations.push(explain::entry(plan, kernel)))?;
    Ok(explanations)
}

fn compile_observed(
    module: &Verified,
    options: &Options,
    mut observe: impl FnMut(&Plan, &thread::Kernel),
) -> Result<Program, Diagnostic> {
    module.entries().iter().try_for_each(|entry| module.check_runnable(entry))?;
    let target = Target::new(options.arch, options.cuda_version);
    let prepare::Prepared { module, pins } =
        prepare::prepare(module, &target, options.opt_level, &options.pins)?;
    let mut program = Program::new(target);
    program.lineinfo = options.lineinfo;
    let mut scope = lower::ModuleScope::declare(&module, &mut program);
    let ranges = Ranges::of(&module);
    for (entry, pins) in module.entries().iter().zip(&pins) {
        let facts = plan::analyse(&module, entry, &ranges, options.request(&target, pins))?;
        let plan = plan::plan(&facts)?;
        program = lower::kernel(program, &plan, &mut scope)?;
        let kernel = &program.kernels[program.kernels.len() - 1];
        program.check_version(kernel).map_err(|problem| module.entry_error(entry, problem))?;
        observe(&plan, kernel);
    }
    Ok(program)
}
