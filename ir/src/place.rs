//! Where something is: in the input, and in the source that the input was made from.

use std::{fmt, sync::Arc};

use crate::diagnostic::escape_controls;

/// A file, line and column. Lines start at 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourcePosition {
    /// The file's name.
    pub file: Arc<str>,
    /// The line.
    pub line: u32,
    /// The column.
    pub column: u32,
}

impl From<&std::panic::Location<'_>> for SourcePosition {
    fn from(caller: &std::panic::Location<'_>) -> Self {
        Self { file: caller.file().into(), line: caller.line(), column: caller.column() }
    }
}

impl fmt::Display for SourcePosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", escape_controls(&self.file, &[]), self.line, self.column)
    }
}

/// Where something stood in the file that a module was read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// It was not read from a file.
    #[default]
    None,
    /// In text. Both numbers start at 1, and columns count characters.
    Text {
        /// The line.
        line: u32,
        /// The column.
        column: u32,
    },
    /// In bytecode, at this offset.
    Byte(u32),
}

/// All that is known of where something is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The name of the file that the module was read from.
    pub input: Option<Arc<str>>,
    /// Where in that file.
    pub origin: Origin,
    /// The front end's source line: a debug location, or the call to the builder.
    pub source: Option<SourcePosition>,
}

impl Place {
    /// Whether nothing is known.
    pub fn is_unknown(&self) -> bool {
        *self == Self::default()
    }
}

impl From<Origin> for Place {
    fn from(origin: Origin) -> Self {
        Self { origin, ..Self::default() }
    }
}

impl From<SourcePosition> for Place {
    fn from(source: SourcePosition) -> Self {
        Self { source: Some(source), ..Self::default() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let input = self.input.as_deref().map(|name| escape_controls(name, &[]));
        match (&input, self.origin, &self.source) {
            (_, Origin::None, Some(source)) => return write!(f, "{source}"),
            (None, Origin::None, None) => return f.write_str("an unknown place"),
            (Some(input), Origin::None, None) => f.write_str(input)?,
            (Some(input), Origin::Text { line, column }, _) => write!(f, "{input}:{line}:{column}")?,
            (None, Origin::Text { line, column }, _) => write!(f, "{line}:{column}")?,
            (Some(input), Origin::Byte(offset), _) => write!(f, "{input}: byte {offset}")?,
            (None, Origin::Byte(offset), _) => write!(f, "byte {offset}")?,
        }
        self.source.iter().try_for_each(|source| write!(f, " (from {source})"))
    }
}
