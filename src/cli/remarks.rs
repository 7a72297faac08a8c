//! `explain`, in the form of `tileiras`'s remarks.

use std::io::{self, Write};
use std::path::PathBuf;

use crate::ir::{Family, OpKind, SourcePosition, Verified};
use clap::ValueEnum;
use tegula_ptx::{Explanation, NoteKind, Options};

use super::{Result, files};

#[derive(clap::Args)]
pub struct RemarkOptions {
    /// Remarks of every kind on this subject
    #[arg(long, value_enum)]
    remarks: Option<Subject>,
    /// Fast paths that were taken
    #[arg(long, value_enum)]
    remarks_passed: Option<Subject>,
    /// Fast paths that were refused, with the reason
    #[arg(long, value_enum)]
    remarks_missed: Option<Subject>,
    /// Gives nothing: what fails is an error
    #[arg(long, value_enum)]
    remarks_failed: Option<Subject>,
    /// Facts about each kernel
    #[arg(long, value_enum)]
    remarks_analysis: Option<Subject>,
    /// To standard error, or to a file
    #[arg(long, default_value = "command-line", value_parser = ["command-line", "yaml"])]
    remark_format: String,
    /// Where YAML goes
    #[arg(long, default_value = "tileir_remarks.yaml")]
    remarks_output_file: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Subject {
    None,
    All,
    Memory,
    Tensorcore,
}

/// `loc("FILE":LINE:COLUMN): `, as `tileiras` starts a remark.
fn location(position: Option<&SourcePosition>) -> String {
    position.map_or_else(String::new, |at| {
        format!(
            "loc(\"{}\":{}:{}): ",
            at.file.replace(|c: char| c == '"' || c.is_control(), "?"),
            at.line,
            at.column
        )
    })
}

struct Remark<'a> {
    kind: &'static str,
    subject: Subject,
    entry: &'a str,
    position: Option<&'a SourcePosition>,
    message: &'a str,
}

impl Remark<'_> {
    fn line(&self) -> String {
        format!("{}remark: [{}] {}: {}\n", location(self.position), self.kind, self.entry, self.message)
    }

    fn yaml(&self) -> String {
        let pass = match self.subject {
            Subject::Tensorcore => "Tensor-core",
            Subject::Memory => "Memory",
            Subject::All | Subject::None => "Plan",
        };
        let (file, line, column) =
            self.position.map_or(("<unknown file>", 0, 0), |at| (&*at.file, at.line, at.column));
        let quoted = |text: &str| format!("'{}'", text.replace('\'', "''").replace(char::is_control, " "));
        let (kind, [file, entry, message]) = (self.kind, [file, self.entry, self.message].map(quoted));
        format!(
            "--- !{kind}\nPass:            {pass}\nName:            Tegula{kind}\n\
             DebugLoc:        {{ File: {file}, Line: {line}, Column: {column} }}\n\
             Function:        {entry}\nArgs:\n  - Remark:      {message}\n...\n"
        )
    }
}

impl RemarkOptions {
    /// `choice` is the option for the remark's kind.
    fn wants(&self, choice: Option<Subject>, remark: &Remark<'_>) -> bool {
        choice.or(self.remarks).is_some_and(|wanted| wanted == Subject::All || wanted == remark.subject)
    }

    pub fn report(&self, module: &Verified, options: &Options) -> Result {
        let subjects = [
            self.remarks,
            self.remarks_passed,
            self.remarks_missed,
            self.remarks_failed,
            self.remarks_analysis,
        ];
        if subjects.iter().all(Option::is_none) {
            return Ok(());
        }
        let mut remarks = Vec::new();
        let explanations = tegula_ptx::explain(module, options)?;
        for Explanation { entry, summary, notes, .. } in &explanations {
            let fact =
                |message| Remark { kind: "Analysis", subject: Subject::All, entry, position: None, message };
            remarks.extend(
                summary
                    .iter()
                    .map(|line| fact(line))
                    .filter(|remark| self.wants(self.remarks_analysis, remark)),
            );
            for note in notes {
                let (kind, choice) = match note.code.kind() {
                    NoteKind::Decision => ("Passed", self.remarks_passed),
                    _ => ("Missed", self.remarks_missed),
                };
                let subject = match OpKind::from_mnemonic(note.op) {
                    Some(OpKind::MmaF | OpKind::MmaFScaled | OpKind::MmaI) => Subject::Tensorcore,
                    Some(op) if op.family() == Family::Memory => Subject::Memory,
                    _ => Subject::All,
                };
                let remark = Remark {
                    kind,
                    subject,
                    entry,
                    position: note.place.source.as_ref(),
                    message: &note.message,
                };
                remarks.extend(self.wants(choice, &remark).then_some(remark));
            }
        }
        if self.remark_format == "yaml" {
            return files::write(
                &self.remarks_output_file,
                remarks.iter().map(Remark::yaml).collect::<String>(),
            );
        }
        let _ = io::stderr().write_all(remarks.iter().map(Remark::line).collect::<String>().as_bytes());
        Ok(())
    }
}
