//! The text of each stage, for people who work on the compiler.

use tegula_ir::{Diagnostic, Verified};

use crate::driver::{self, Output};
use crate::explain;
use crate::options::Options;
use crate::thread::Program;

/// A stage of [`compile`](crate::compile) whose result prints. The wording of all of them may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Tile IR, simplified and rewritten for the planner.
    Prepared,
    /// Warps, copies, pipelines, shared memory and every layout.
    Plan,
    /// Each partition's steps: stages taken and released, MMAs issued and waited for.
    Schedule,
    /// What one thread executes.
    ThreadIr,
}

impl Stage {
    /// The name of its file under `TEGULA_DUMP`.
    pub fn file_name(self) -> &'static str {
        match self {
            Stage::Prepared => "prepared.mlir",
            Stage::Plan => "plan.txt",
            Stage::Schedule => "schedule.txt",
            Stage::ThreadIr => "thread-ir.txt",
        }
    }
}

/// Like [`compile`](crate::compile), and hands `show` the text of each stage as soon as it has run, so also those before
/// a failure. All but the first come once for each entry.
pub fn compile_showing(
    module: &Verified,
    options: &Options,
    mut show: impl FnMut(Stage, String),
) -> Result<Program, Diagnostic> {
    driver::run(module, options, |output| match output {
        Output::Prepared(module) => show(Stage::Prepared, module.to_string()),
        Output::Planned(plan) => show(Stage::Plan, explain::in_full(plan)),
        Output::Scheduled(plan, schedule) => show(Stage::Schedule, schedule.text(plan)),
        Output::Emitted(_, kernel) => show(Stage::ThreadIr, kernel.to_string()),
    })
}
