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
#[doc(hidden)]
pub mod scalar;
#[doc(hidden)]
pub mod target;
#[doc(hidden)]
pub mod thread;

use std::borrow::Cow;

pub use explain::{Explanation, Note};
pub use options::Options;
use plan::Plan;
#[doc(hidden)]
pub use plan::tuning::Tuning;
use target::Target;
pub use target::{CudaVersion, ParseCudaVersionError};
use tegula_ir::{Diagnostic, Module, OpKind, Verified};
use tegula_passes::analysis::range::Ranges;
pub use tegula_passes::target::Arch;
use tegula_passes::transform::{simplify, split_loops, unroll};
pub use thread::Program;

/// The most ops that the two halves of a split loop may come to.
const MAX_SPLIT_OPS: usize = 400;
/// The most ops of a loop of one trip that is replaced by its body.
const MAX_INLINED_OPS: usize = 4096;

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
    // Simplifying may merge a pinned tile into another.
    let simpler =
        (options.opt_level > 0 && options.pins.is_empty()).then(|| simplified(module, options.opt_level));
    let target = Target::new(options.arch, options.cuda_version);
    let module = legalised(simpler.as_ref().unwrap_or(module), &target)?;
    let mut program = Program::new(target);
    program.lineinfo = options.lineinfo;
    let mut scope = lower::ModuleScope::declare(&module, &mut program);
    let ranges = Ranges::of(&module);
    for entry in module.entries() {
        let pins = options.pins_in(&module, entry)?;
        let facts = plan::analyse(&module, entry, &ranges, options.request(&target, &pins))?;
        let plan = plan::plan(&facts)?;
        program = lower::kernel(program, &plan, &mut scope)?;
        let kernel = &program.kernels[program.kernels.len() - 1];
        program.check_version(kernel).map_err(|problem| module.entry_error(entry, problem))?;
        observe(&plan, kernel);
    }
    Ok(program)
}

/// Where loops multiply matrices, those that mask only some iterations are split, so that the rest pay nothing.
/// Elsewhere a loop of one trip gives way to its body, which needs no pipeline.
fn simplified(module: &Verified, opt_level: u8) -> Verified {
    let module = simplify(module);
    let is_product = |op| plan::mma::is_mma(&module, op);
    let is_loop = |op| module.kind(op) == OpKind::For;
    let branches = |op| {
        module.kind(op) == OpKind::If
            && module.parent_op(op).is_some_and(is_loop)
            && module.ops(module.parent(op)).any(is_product)
    };
    let has_products = module.walk_all().any(is_product);
    let reshape: fn(&mut Module) = match has_products {
        true if opt_level >= 3 && module.walk_all().any(branches) => |m| split_loops(m, MAX_SPLIT_OPS),
        false if module.walk_all().any(is_loop) => |m| unroll(m, 1, MAX_INLINED_OPS),
        _ => return module,
    };
    let mut reshaped = module.clone().into_inner();
    reshape(&mut reshaped);
    reshaped.verify().map_or(module, |reshaped| simplify(&reshaped))
}

fn legalised<'m>(module: &'m Module, target: &Target) -> Result<Cow<'m, Module>, Diagnostic> {
    let mut module = Cow::Borrowed(module);
    if plan::legalise::is_needed(&module, target) {
        plan::legalise::run(module.to_mut(), target)?;
    }
    Ok(module)
}
