//! `expected-error` and `expected-note` comments.

use super::{INPUT_NAME, error_at};
use crate::ir::Diagnostic;

const SEVERITIES: [&str; 2] = ["error", "note"];

/// A diagnostic that a test expects, or that a command gave.
pub(super) struct Expected {
    pub severity: &'static str,
    /// The line that it is about.
    line: u32,
    /// A part of the message, or all of it.
    text: String,
}

impl Expected {
    /// `// expected-error {{text}}` in the source line `source`; with `@+N`, `@-N`, `@below` or `@above` for another line.
    pub(super) fn parse(line: u32, source: &str) -> Option<Result<Expected, Diagnostic>> {
        let (_, rest) = source.split_once("// expected-")?;
        let parsed = || {
            let (head, text) = rest.trim_end().strip_suffix("}}")?.split_once("{{")?;
            let (severity, place) = head.split_once('@').unwrap_or((head, "+0"));
            let distance = match place.trim() {
                "below" => 1,
                "above" => -1,
                distance => distance.parse().ok()?,
            };
            let severity = SEVERITIES.into_iter().find(|known| *known == severity.trim())?;
            Some(Expected { severity, line: line.checked_add_signed(distance)?, text: text.into() })
        };
        Some(parsed().ok_or_else(|| {
            error_at(line, "expected `expected-error` or `expected-note`, any `@+N`, and `{{text}}`")
        }))
    }

    /// A line of standard error such as `<stdin>:3:7: error: text`.
    fn given(line: &str) -> Option<Expected> {
        let (number, rest) = line.strip_prefix(INPUT_NAME)?.strip_prefix(':')?.split_once(':')?;
        let after = |severity| Some((severity, rest.split_once(&format!(": {severity}: "))?));
        let (severity, (_, text)) =
            SEVERITIES.into_iter().filter_map(after).min_by_key(|(_, (place, _))| place.len())?;
        Some(Expected { severity, line: number.parse().ok()?, text: text.into() })
    }
}

/// Checks that `stderr` has each expected diagnostic, and no other error that has a line.
pub(super) fn compare(expected: &[Expected], stderr: &str) -> Result<(), Diagnostic> {
    let mut given: Vec<_> = stderr.lines().filter_map(Expected::given).collect();
    for Expected { severity, line, text } in expected {
        let matches =
            |other: &Expected| (other.severity, other.line) == (severity, *line) && other.text.contains(text);
        let Some(position) = given.iter().position(matches) else {
            let said = if stderr.is_empty() { "nothing" } else { stderr.trim_end() };
            return Err(error_at(
                *line,
                format_args!("this line has no {severity} with `{text}`. The command said:\n{said}"),
            ));
        };
        given.remove(position);
    }
    match given.into_iter().find(|other| other.severity == "error") {
        Some(Expected { line, text, .. }) => {
            Err(error_at(line, format_args!("an error was not expected: {text}")))
        }
        None => Ok(()),
    }
}
