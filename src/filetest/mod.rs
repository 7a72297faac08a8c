//! File tests: Tile IR text that has a command, and what it must print, in its comments.
//!
//! ```
//! use tegula::filetest::Driver;
//! use tegula::passes::pipeline::Registry;
//!
//! let test = "
//!     // RUN: tegula opt %s --passes cse
//!     // CHECK: [[X:%[0-9]+]] = negf
//!     // CHECK-NEXT: addf [[X]], [[X]]
//!     entry @k(%a: tile<f32>) {
//!       %x = negf %a : tile<f32>
//!       %y = negf %a : tile<f32>
//!       %z = addf %x, %y : tile<f32>
//!     }";
//! // Add your own passes to the registry. `run` takes files and folders.
//! let report = Driver::new().registry(Registry::standard()).run_text("cse.mlir".as_ref(), test);
//! assert!(report.failures.is_empty(), "{report}");
//! ```
//!
//! The manual's page on testing has the syntax.

mod checks;
mod expected;
mod parse;

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use self::parse::{Part, Run};
use crate::ir::{Diagnostic, Origin};
use crate::passes::pipeline::Registry;
use crate::process;

/// What a command calls the text that it is given.
const INPUT_NAME: &str = "<stdin>";

/// Runs file tests.
pub struct Driver {
    program: Vec<std::ffi::OsString>,
    registry: Option<Registry>,
    timeout: Duration,
}

/// How some file tests went. It prints the failures, and then the counts.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The number of commands that did as their tests say. A command counts once for each part of its file.
    pub passed: usize,
    /// What went wrong with each of the others, at its line.
    pub failures: Vec<Diagnostic>,
}

/// What one command did.
struct Outcome {
    /// Its exit status, or else what became of it.
    status: Result<i32, String>,
    stdout: String,
    stderr: String,
}

fn error_at(line: u32, message: impl fmt::Display) -> Diagnostic {
    Diagnostic::new(message).at(Origin::Text { line, column: 1 })
}

impl Default for Driver {
    fn default() -> Driver {
        Driver { program: vec!["tegula".into()], registry: None, timeout: Duration::from_secs(120) }
    }
}

impl Driver {
    /// A driver that runs the `tegula` on `PATH`.
    pub fn new() -> Driver {
        Driver::default()
    }

    /// Runs commands with this program, whose first arguments follow it.
    #[must_use]
    pub fn program(mut self, words: impl IntoIterator<Item: Into<std::ffi::OsString>>) -> Driver {
        self.program = words.into_iter().map(Into::into).collect();
        self
    }

    /// Runs `tegula opt` in this process, with these passes. Tests of passes then need no program.
    #[must_use]
    pub fn registry(mut self, registry: Registry) -> Driver {
        self.registry = Some(registry);
        self
    }

    /// Fails a program that takes longer than this. The default is two minutes.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Driver {
        self.timeout = timeout;
        self
    }

    /// Runs each file, and every `.mlir` file under each folder. A path that holds no test is a failure.
    pub fn run(&self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Report {
        let mut report = Report::default();
        for path in paths {
            let path = path.as_ref();
            let files = test_files(path).map_err(Diagnostic::new).and_then(|files| match files.is_empty() {
                true => Err(Diagnostic::new("there is no .mlir file here")),
                false => Ok(files),
            });
            match files {
                Ok(files) => files.iter().for_each(|file| report.add(self.run_file(file))),
                Err(error) => report.failures.push(error.in_file(&path.to_string_lossy())),
            }
        }
        report
    }

    fn run_file(&self, path: &Path) -> Report {
        let bytes = std::fs::read(path).map_err(Diagnostic::new);
        bytes.and_then(|bytes| Ok(self.run_text(path, &crate::ir::decode_text(&bytes)?))).unwrap_or_else(
            |error| Report { passed: 0, failures: vec![error.in_file(&path.to_string_lossy())] },
        )
    }

    /// Runs the test `text`, as if it were the file at `path`.
    pub fn run_text(&self, path: &Path, text: &str) -> Report {
        let outcomes = match parse::parts(text) {
            Ok(parts) => {
                let runs = parts.iter().flat_map(|part| part.runs.iter().map(move |run| (part, run)));
                runs.map(|(part, run)| self.test(path, part, run)).collect()
            }
            Err(error) => vec![Err(error)],
        };
        let (name, passed) = (path.to_string_lossy(), outcomes.iter().flatten().count());
        let failures = outcomes.into_iter().filter_map(Result::err).map(|error| error.in_file(&name));
        Report { passed, failures: failures.collect() }
    }

    fn test(&self, path: &Path, part: &Part, run: &Run) -> Result<(), Diagnostic> {
        let Outcome { status, stdout, stderr } =
            self.execute(path, part, run).map_err(|error| error_at(run.line, error))?;
        if !part.expected.is_empty() {
            expected::compare(&part.expected, &stderr)?;
        }
        let must_fail = run.must_fail || part.expected.iter().any(|expected| expected.severity == "error");
        if status != Ok(must_fail.into()) {
            let how = status
                .map_or_else(|fate| fate, |code| format!("exited with {code}, not {}", u8::from(must_fail)));
            let message = format!("on the text from line {}, the command {how}\n{stderr}", part.line);
            return Err(error_at(run.line, message.replace(INPUT_NAME, &path.to_string_lossy()).trim_end()));
        }
        let own = part
            .checks
            .iter()
            .filter(|check| check.prefix == "CHECK" || run.prefixes.contains(&check.prefix));
        checks::compare(&own.collect::<Vec<_>>(), &(stdout + &stderr))
            .map_err(|error| error.with_note(error_at(run.line, "this is the command")))
    }

    fn execute(&self, path: &Path, part: &Part, run: &Run) -> std::io::Result<Outcome> {
        let scratch = tempfile::tempdir()?;
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let substituted = |word: &String| match word.as_str() {
            "%s" => "-".to_owned(),
            _ => word
                .replace("%S", &folder.to_string_lossy())
                .replace("%t", &scratch.path().join("t").to_string_lossy()),
        };
        let words: Vec<_> = run.words.iter().map(substituted).collect();
        if let Some(registry) = self.registry.as_ref().filter(|_| words[0] == "opt") {
            let (status, stdout, stderr) =
                crate::cli::opt_in_process(&words, INPUT_NAME, &part.input, registry);
            return Ok(Outcome { status: Ok(status), stdout, stderr });
        }
        let (program, first) =
            self.program.split_first().ok_or(std::io::Error::other("no program is given"))?;
        let process::Finished { status, stdout, stderr } =
            process::run(Command::new(program).args(first).args(words), part.input.as_bytes(), self.timeout)?;
        let status = match status {
            Some(status) => status.code().ok_or_else(|| format!("ended with {status}")),
            None => Err(format!("took more than {:?}", self.timeout)),
        };
        Ok(Outcome { status, stdout, stderr })
    }
}

/// `path` if it is a file, or else the `.mlir` files under it, in order.
fn test_files(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !path.metadata()?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in path.read_dir()? {
        let path = entry?.path();
        if path.is_dir() || path.extension().is_some_and(|extension| extension == "mlir") {
            files.extend(test_files(&path)?);
        }
    }
    files.sort();
    Ok(files)
}

impl Report {
    fn add(&mut self, other: Report) {
        self.passed += other.passed;
        self.failures.extend(other.failures);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failures.iter().try_for_each(|failure| writeln!(f, "{}", failure.render(None)))?;
        write!(f, "{} passed, {} failed", self.passed, self.failures.len())
    }
}
