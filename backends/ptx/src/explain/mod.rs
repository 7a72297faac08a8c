//! A plan in words and pictures.

mod code;
mod describe;
mod report;
mod summary;
mod svg;

use std::fmt;

use tegula_ir::Place;
use tegula_passes::layout::Layout;

pub use self::code::{Code, NoteKind};
pub use self::report::{Engine, Report};
use crate::plan::Plan;
use crate::thread::Kernel;

/// How one entry will run, and why not faster. It prints as `tegula explain` does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The entry's name.
    pub entry: String,
    /// What it takes of the GPU.
    pub report: Report,
    /// Threads, schedule, registers and shared memory, a line each. The wording may change.
    pub summary: Vec<String>,
    /// Warnings, and what was decided and refused, in the order of the ops.
    pub notes: Vec<Note>,
}

/// One decision, refusal or warning.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Note {
    /// The op's place, or the entry's.
    pub place: Place,
    /// The op's mnemonic, or `entry`.
    pub op: &'static str,
    /// What it says, for programs.
    pub code: Code,
    /// Whether it says why a fast path was not taken or a hint not followed.
    pub is_refusal: bool,
    /// The wording may change.
    pub message: String,
    /// The extents and the layout of the tile that it is about, if any.
    pub tile: Option<(Vec<usize>, Layout)>,
}

impl Note {
    /// A picture of which thread holds which element of its tile.
    pub fn svg(&self) -> Option<String> {
        let (shape, layout) = self.tile.as_ref()?;
        Some(svg::draw(&format!("{}: {}", self.place, self.op), shape, layout))
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_text(f, &self.entry, &self.summary, &self.notes)
    }
}

pub(crate) fn for_users(plan: &Plan, kernel: &Kernel) -> Explanation {
    let report = Report::of(plan, kernel);
    let (summary, notes) = (summary::lines(plan, Some(&report)), describe::notes(plan, Some(&report)));
    Explanation { entry: plan.request.entry.name.to_string(), report, summary, notes }
}

/// With the map of shared memory, and every tile's layout. There is no code yet, and so no report.
pub(crate) fn in_full(plan: &Plan) -> String {
    let summary = [summary::lines(plan, None), summary::details(plan)].concat();
    fmt::from_fn(|f| write_text(f, &plan.request.entry.name, &summary, &describe::notes(plan, None)))
        .to_string()
}

fn write_text(f: &mut fmt::Formatter<'_>, entry: &str, summary: &[String], notes: &[Note]) -> fmt::Result {
    writeln!(f, "entry `{}`", entry.escape_debug())?;
    summary.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
    let mut last = None;
    for note in notes {
        if last.replace((&note.place, note.op)) != Some((&note.place, note.op)) {
            writeln!(f, "{}: {}", note.place, note.op)?;
        }
        let prefix = match note.code.kind() {
            NoteKind::Decision => "",
            NoteKind::Refusal => "refused: ",
            NoteKind::Warning => "warning: ",
        };
        writeln!(f, "  {prefix}{}", note.message)?;
    }
    Ok(())
}
