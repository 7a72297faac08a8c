//! The order of the stages.

use tegula_ir::{Diagnostic, Verified};
use tegula_passes::analysis::facts::Facts;
use tegula_passes::analysis::range::Ranges;

use crate::fit::Fitted;
use crate::options::Options;
use crate::plan::{Plan, Request};
use crate::prepare::Prepared;
use crate::schedule::Schedule;
use crate::target::Target;
use crate::thread::{Kernel, Program};
use crate::{emit, fit, plan, prepare};

/// What a stage has just given.
pub(crate) enum Output<'a> {
    Prepared(&'a Verified),
    Planned(&'a Plan<'a>),
    Scheduled(&'a Plan<'a>, &'a Schedule),
    Emitted(&'a Plan<'a>, &'a Kernel),
}

pub(crate) fn run(
    module: &Verified,
    options: &Options,
    mut observe: impl FnMut(Output),
) -> Result<Program, Diagnostic> {
    module.entries().iter().try_for_each(|entry| module.check_runnable(entry))?;
    let (target, opt_level) = (&Target::new(options.arch, options.cuda_version), options.opt_level);

    let Prepared { module, pins } = prepare::prepare(module, target, opt_level, &options.pins)?;
    observe(Output::Prepared(&module));

    let mut program = Program { lineinfo: options.lineinfo, ..Program::new(*target) };
    let (mut scope, ranges) = (emit::ModuleScope::declare(&module, &mut program), &Ranges::of(&module));
    for (entry, pins) in module.entries().iter().zip(&pins) {
        let mut facts = Facts::of(&module, entry, opt_level > 0)?;
        if opt_level > 0 {
            plan::widen_atomics(&mut facts, target);
        }
        let request = Request::new(facts, ranges, target, options, pins);

        let Fitted { plan, schedule, program: extended } = fit::kernel(&request, program, &mut scope)?;
        observe(Output::Planned(&plan));
        observe(Output::Scheduled(&plan, &schedule));
        program = extended?;
        let kernel = &program.kernels[program.kernels.len() - 1];
        observe(Output::Emitted(&plan, kernel));
        program.check_version(kernel).map_err(|problem| module.entry_error(entry, problem))?;
    }
    Ok(program)
}
