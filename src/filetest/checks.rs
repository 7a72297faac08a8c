//! `CHECK` lines. They are spelled as LLVM's FileCheck spells them, and matched by the crate `filecheck`.

use filecheck::{CheckerBuilder, NO_VARIABLES};

use super::error_at;
use crate::ir::Diagnostic;

/// Each suffix, with the crate's name for it.
const KINDS: [(&str, &str); 6] = [
    ("", "check"),
    ("-LABEL", "check"),
    ("-NEXT", "nextln"),
    ("-SAME", "sameln"),
    ("-DAG", "unordered"),
    ("-NOT", "not"),
];

/// How much of a command's output a failure shows.
const SHOWN_LINES: usize = 150;

pub(super) struct Check {
    pub line: u32,
    pub prefix: String,
    kind: &'static str,
    pattern: String,
}

/// `text` with each run of blanks as one space, and none at its ends.
fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The `{{regex}}`, `[[NAME:regex]]` or `[[NAME]]` that `pattern` starts with, in the crate's syntax, and the rest.
fn placeholder(pattern: &str) -> Option<(String, &str)> {
    // A regex may itself end in the closing bracket.
    let closed = |text: &'_ str, end: &str| {
        let at = text.find(end)?;
        Some(at + text[at + 2..].bytes().take_while(|&byte| byte == end.as_bytes()[0]).count())
    };
    if let Some(rest) = pattern.strip_prefix("{{") {
        let end = closed(rest, "}}").filter(|&end| rest[..end].contains('{')).or(rest.find("}}"))?;
        return Some((format!("$(={})", &rest[..end]), &rest[end + 2..]));
    }
    let rest =
        pattern.strip_prefix("[[").filter(|rest| rest.starts_with(|c: char| c.is_ascii_alphabetic()))?;
    let (name, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    if let Some(after) = after.strip_prefix("]]") {
        return Some((format!("$({name})"), after));
    }
    let regex = after.strip_prefix(':')?;
    let end = closed(regex, "]]").filter(|&end| regex[..end].contains('[')).or(regex.find("]]"))?;
    Some((format!("$({name}={})", &regex[..end]), &regex[end + 2..]))
}

impl Check {
    /// The check in `comment`, if it starts with one of `prefixes`.
    pub(super) fn parse(line: u32, comment: &str, prefixes: &[&str]) -> Option<Result<Check, Diagnostic>> {
        let (label, pattern) = comment.split_once(':')?;
        let (prefix, suffix) = label.split_at(label.find('-').unwrap_or(label.len()));
        let kind = KINDS.iter().find(|kind| kind.0 == suffix);
        prefixes.contains(&prefix).then(|| match kind {
            Some(_) if pattern.trim().is_empty() => Err(error_at(line, "this check has no pattern")),
            Some(&(_, kind)) => Ok(Check { line, prefix: prefix.into(), kind, pattern: squeezed(pattern) }),
            None => {
                Err(error_at(line, format_args!("`{label}` must end in -NEXT, -SAME, -DAG, -NOT or -LABEL")))
            }
        })
    }

    fn directive(&self) -> String {
        let (mut directive, mut rest) = (format!("{}: ", self.kind), self.pattern.as_str());
        while let Some(first) = rest.chars().next() {
            let literal = if first == '$' { "$$".into() } else { first.into() };
            let (piece, after) = placeholder(rest).unwrap_or((literal, &rest[first.len_utf8()..]));
            directive += &piece;
            rest = after;
        }
        directive
    }
}

fn hold(checks: &[&Check], text: &str) -> Result<bool, filecheck::Error> {
    let mut builder = CheckerBuilder::new();
    checks.iter().try_for_each(|check| builder.directive(&check.directive()).map(drop))?;
    builder.finish().check(text, NO_VARIABLES)
}

/// An error at the first of `checks` that `output` does not meet.
pub(super) fn compare(checks: &[&Check], output: &str) -> Result<(), Diagnostic> {
    let text: String = output.lines().map(|line| squeezed(line) + "\n").collect();
    if matches!(hold(checks, &text), Ok(true)) {
        return Ok(());
    }
    // A `CHECK-NOT` reaches to the next check, so checks are added one by one, and those last.
    let mut order: Vec<_> = (0..checks.len()).collect();
    order.sort_by_key(|&index| checks[index].kind == "not");
    for count in 1..=order.len() {
        let some: Vec<_> = (0..checks.len())
            .filter(|index| order[..count].contains(index))
            .map(|index| checks[index])
            .collect();
        let Check { line, kind, pattern, .. } = checks[order[count - 1]];
        let problem = match (hold(&some, &text), *kind) {
            (Ok(true), _) => continue,
            (Err(error), _) => return Err(error_at(*line, error)),
            (_, "not") => "is in the output, where it must not be",
            (_, "nextln") => "is not on the line after the last match",
            (_, "sameln") => "is not on the line of the last match",
            _ => "is not in the output after the last match",
        };
        let shown: Vec<_> = output.lines().take(SHOWN_LINES).collect();
        let more = if output.lines().count() > SHOWN_LINES { "\n..." } else { "" };
        return Err(error_at(
            *line,
            format_args!("`{pattern}` {problem}. The output is:\n{}{more}", shown.join("\n")),
        ));
    }
    Ok(())
}
