//! Errors, each with a cause and a place.

use std::{error::Error, fmt};

use crate::{Origin, Place};

/// Spells out the control characters of `text` other than `kept`, so that a name or message from a module cannot
/// steer the terminal that shows it.
pub(crate) fn escape_controls(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !kept.contains(&character) {
            shown.extend(character.escape_debug());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// One error. It prints as `PLACE: MESSAGE`, then a line for each note.
///
/// ```
/// let text = "entry @k() { nop }";
/// let error = tegula_ir::parse(text).unwrap_err().in_file("k.mlir");
/// assert_eq!(error.to_string(), "k.mlir:1:14: there is no op `nop`");
/// assert!(error.render(Some(text)).contains(" 1 | entry @k() { nop }"));
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Diagnostic(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    message: String,
    place: Place,
    notes: Vec<Diagnostic>,
}

impl Diagnostic {
    /// An error with no place. [`Module::error`](crate::Module::error) makes one at an op.
    ///
    /// Control characters other than line ends and tabs are escaped.
    #[cold]
    pub fn new(message: impl fmt::Display) -> Self {
        let message = escape_controls(&message.to_string(), &['\n', '\t']);
        Self(Box::new(Details { message, place: Place::default(), notes: Vec::new() }))
    }

    /// This error, at `place`.
    #[must_use]
    pub fn at(mut self, place: impl Into<Place>) -> Self {
        self.0.place = place.into();
        self
    }

    /// This error, with a remark on a second place that has to do with it.
    #[must_use]
    pub fn with_note(mut self, note: Diagnostic) -> Self {
        self.0.notes.push(note);
        self
    }

    /// This error, found in the file of this name.
    #[must_use]
    pub fn in_file(mut self, name: &str) -> Self {
        self.0.place.input = Some(name.into());
        self.0.notes = self.0.notes.into_iter().map(|note| note.in_file(name)).collect();
        self
    }

    /// The cause.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The place.
    pub fn place(&self) -> &Place {
        &self.0.place
    }

    /// Remarks on other places.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.0.notes
    }

    /// This error for a terminal. `text` is what the module was parsed from, and gives each place in it an
    /// excerpt with a caret.
    pub fn render(&self, text: Option<&str>) -> String {
        let mut out = String::new();
        for (label, part) in
            [("error", self)].into_iter().chain(self.notes().iter().map(|note| ("note", note)))
        {
            if !part.place().is_unknown() {
                out += &format!("{}: ", part.place());
            }
            out += &format!("{label}: {}\n", part.message());
            if let (Origin::Text { line, column }, Some(text)) = (part.place().origin, text) {
                out.extend(excerpt(text, line as usize, column as usize));
            }
        }
        out
    }
}

/// One line of `text`, cut to the part around `column`, and a caret under that.
fn excerpt(text: &str, line: usize, column: usize) -> Option<String> {
    const CONTEXT: usize = 100;
    let skipped = column.saturating_sub(CONTEXT);
    let characters = crate::lines(text).nth(line.checked_sub(1)?)?.chars().skip(skipped).take(2 * CONTEXT);
    let shown: String = characters.map(|c| if c.is_control() { ' ' } else { c }).collect();
    let (caret, margin) = (column - skipped, line.to_string().len());
    Some(format!(" {line} | {}\n {:margin$} | {:>caret$}\n", shown.trim_end(), "", "^"))
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.place().is_unknown() {
            write!(f, "{}: ", self.place())?;
        }
        f.write_str(self.message())?;
        self.notes().iter().try_for_each(|note| write!(f, "\n  note: {note}"))
    }
}

/// One or more errors, in the order of the module. It prints one to a line.
#[derive(Clone, PartialEq, Eq)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// `Ok` if there are no errors.
    pub(crate) fn check(errors: Vec<Diagnostic>) -> Result<(), Self> {
        if errors.is_empty() { Ok(()) } else { Err(Self(errors)) }
    }
}

impl std::ops::Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(error: Diagnostic) -> Self {
        Self(vec![error])
    }
}

/// The first error, with the others as its notes.
impl From<Diagnostics> for Diagnostic {
    fn from(errors: Diagnostics) -> Self {
        errors.0.into_iter().reduce(Diagnostic::with_note).expect("there is at least one error")
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0[0])?;
        self.0[1..].iter().try_for_each(|error| write!(f, "\n{error}"))
    }
}

// `unwrap` and `main` show errors through `Debug`, where the message serves better than the fields.
impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for Diagnostic {}
impl Error for Diagnostics {}
