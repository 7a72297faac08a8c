//! A plan in words and pictures.

mod describe;
mod summary;
mod svg;

use std::fmt;

use tegula_ir::Place;
use tegula_passes::layout::Layout;

pub(crate) use describe::{for_users, in_full};

/// How one entry will run, and why not faster. It prints as `tegula explain` does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The entry's name.
    pub entry: String,
    /// Threads, schedule, registers and shared memory, a line each. The wording may change.
    pub summary: Vec<String>,
    /// What was decided and refused, in the order of the ops.
    pub notes: Vec<Note>,
}

/// One decision, or one refusal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Note {
    /// The op's place, or the entry's.
    pub place: Place,
    /// The op's mnemonic, or `entry`.
    pub op: &'static str,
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
        writeln!(f, "entry `{}`", self.entry.escape_debug())?;
        self.summary.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        let mut last = None;
        for note in &self.notes {
            if last.replace((&note.place, note.op)) != Some((&note.place, note.op)) {
                writeln!(f, "{}: {}", note.place, note.op)?;
            }
            writeln!(f, "  {}{}", if note.is_refusal { "refused: " } else { "" }, note.message)?;
        }
        Ok(())
    }
}
