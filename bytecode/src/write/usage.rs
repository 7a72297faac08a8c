//! How much of each of the reader's limits a file takes. A module made in code can pass them, and then its file
//! would never open.

use tegula_ir::{Diagnostic, limits};

#[derive(Default)]
pub(super) struct Usage {
    pub(super) ops: usize,
    pub(super) values: usize,
    pub(super) operands: usize,
    /// Of strings, constants and hints, counted at each use.
    pub(super) expanded_bytes: usize,
    /// The most architectures in one set of hints, or hints for one.
    pub(super) hints: usize,
    /// The most entries in one table.
    pub(super) table_entries: usize,
    pub(super) file_bytes: usize,
}

impl Usage {
    pub(super) fn check(&self) -> Result<(), Diagnostic> {
        let amounts = [
            (self.ops, limits::MAX_OPS, "ops"),
            (self.values, limits::MAX_VALUES, "values"),
            (self.operands, limits::MAX_OPERANDS, "operands"),
            (self.expanded_bytes, limits::MAX_EXPANDED_BYTES, "bytes of strings and constants in use"),
            (self.hints, limits::MAX_HINTS, "hints"),
            (self.table_entries, limits::MAX_TABLE_ENTRIES, "entries in a table"),
            (self.file_bytes, limits::MAX_FILE_BYTES, "bytes"),
        ];
        match amounts.into_iter().find(|(used, limit, _)| used > limit) {
            Some((_, limit, what)) => {
                Err(Diagnostic::new(format_args!("the bytecode would be over the limit of {limit} {what}")))
            }
            None => Ok(()),
        }
    }
}
