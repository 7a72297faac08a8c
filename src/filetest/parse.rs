//! The parts of a test file, and the directives in their comments.

use super::checks::Check;
use super::error_at;
use super::expected::Expected;
use crate::ir::{Diagnostic, lines};

/// The comment that splits a file.
const SPLIT: &str = "-----";

/// A `RUN` line.
#[derive(Clone)]
pub(super) struct Run {
    pub line: u32,
    /// The prefixes of its checks, beside `CHECK`.
    pub prefixes: Vec<String>,
    pub must_fail: bool,
    /// What follows `tegula`; never empty.
    pub words: Vec<String>,
}

/// The text between two splits, which is tested alone.
#[derive(Default)]
pub(super) struct Part {
    /// Its first line.
    pub line: u32,
    /// Its text, after as many empty lines as keep the numbers of its own.
    pub input: String,
    pub runs: Vec<Run>,
    pub checks: Vec<Check>,
    pub expected: Vec<Expected>,
    has_code: bool,
}

/// Each comment that has a line to itself, with that line's number.
fn comments(text: &str) -> impl Iterator<Item = (u32, &str)> {
    (1..).zip(lines(text)).filter_map(|(number, line)| Some((number, line.trim().strip_prefix("//")?.trim())))
}

/// `RUN: tegula ...`, or `RUN(A,B): not tegula ...`.
fn run(line: u32, comment: &str) -> Option<Result<Run, Diagnostic>> {
    let (label, command) = comment.strip_prefix("RUN")?.split_once(':')?;
    let prefixes = if label.is_empty() { "" } else { label.strip_prefix('(')?.strip_suffix(')')? };
    let prefixes =
        prefixes.split(',').map(str::trim).filter(|prefix| !prefix.is_empty()).map(String::from).collect();
    let words = shlex::split(command).unwrap_or_default();
    let must_fail = words.first().is_some_and(|word| word == "not");
    Some(match &words[usize::from(must_fail)..] {
        [tegula, words @ ..] if tegula == "tegula" && !words.is_empty() => {
            Ok(Run { line, prefixes, must_fail, words: words.to_vec() })
        }
        _ => Err(error_at(
            line,
            "expected `tegula` or `not tegula`, and its arguments with their quotes closed",
        )),
    })
}

/// Splits a file. A part with no `RUN` line has those of the first part.
pub(super) fn parts(text: &str) -> Result<Vec<Part>, Diagnostic> {
    let runs: Vec<_> =
        comments(text).filter_map(|(line, comment)| run(line, comment)).collect::<Result<_, _>>()?;
    let prefixes: Vec<_> =
        runs.iter().flat_map(|run| &run.prefixes).map(String::as_str).chain(["CHECK"]).collect();
    let (mut parts, mut part) = (Vec::new(), Part { line: 1, ..Part::default() });
    for (number, line) in (1..).zip(lines(text)) {
        let comment = line.trim().strip_prefix("//").map(str::trim);
        if comment == Some(SPLIT) {
            let next = Part { line: number + 1, input: "\n".repeat(number as usize), ..Part::default() };
            parts.push(std::mem::replace(&mut part, next));
            continue;
        }
        part.input.extend([line, "\n"]);
        part.has_code |= comment.is_none() && !line.trim().is_empty();
        part.runs.extend(runs.iter().find(|run| run.line == number).cloned());
        part.checks.extend(comment.and_then(|comment| Check::parse(number, comment, &prefixes)).transpose()?);
        part.expected.extend(Expected::parse(number, line).transpose()?);
    }
    parts.push(part);

    let (common, is_whole) = (parts[0].runs.clone(), parts.len() == 1);
    parts.retain(|part| is_whole || part.has_code || !part.checks.is_empty() || !part.expected.is_empty());
    for part in &mut parts {
        if part.runs.is_empty() {
            part.runs.clone_from(&common);
        }
        if part.runs.is_empty() {
            return Err(error_at(part.line, "this test has no `// RUN:` line"));
        }
        let is_run =
            |prefix: &String| prefix == "CHECK" || part.runs.iter().any(|run| run.prefixes.contains(prefix));
        if let Some(check) = part.checks.iter().find(|check| !is_run(&check.prefix)) {
            return Err(error_at(
                check.line,
                format_args!("no command of this part is `RUN({})`", check.prefix),
            ));
        }
    }
    if parts.is_empty() { Err(error_at(1, "this file has nothing but comments")) } else { Ok(parts) }
}
