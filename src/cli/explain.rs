//! `tegula explain`

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::ptx::{Arch, Explanation, Note, explain};

use super::codegen::Codegen;
use super::{Result, files};

/// Show what a kernel costs, its layouts, copies and stages, and why any fast path was refused
#[derive(clap::Args)]
pub struct Args {
    /// Text or bytecode
    file: PathBuf,
    /// The GPU to plan for, such as sm_90
    #[arg(long)]
    arch: Arch,
    #[command(flatten)]
    codegen: Codegen,
    /// Print JSON: for each kernel, its report and its notes with their codes
    #[arg(long)]
    json: bool,
    /// Draw which thread holds which element, a file for each tile, into this folder
    #[arg(long, value_name = "DIR")]
    svg: Option<PathBuf>,
}

pub fn run(args: Args) -> Result {
    let explanations = explain(&files::load(&args.file)?, &args.codegen.options(args.arch))?;
    if let Some(folder) = &args.svg {
        std::fs::create_dir_all(folder)
            .map_err(|error| format!("cannot create {}: {error}", folder.display()))?;
        let notes = explanations.iter().flat_map(|explanation| &explanation.notes);
        for (number, (op, picture)) in notes.filter_map(|note| Some((note.op, note.svg()?))).enumerate() {
            files::write(&folder.join(format!("{number:03}-{op}.svg")), picture)?;
        }
    }
    if args.json {
        return files::write(
            Path::new("-"),
            format!("{:#}\n", explanations.iter().map(entry).collect::<Value>()),
        );
    }
    let text: Vec<String> = explanations.iter().map(ToString::to_string).collect();
    files::write(Path::new("-"), text.join("\n"))
}

fn entry(explanation: &Explanation) -> Value {
    let report = &explanation.report;
    json!({
        "entry": explanation.entry,
        "report": {
            "threads": report.threads,
            "warps": report.warps,
            "cluster": report.cluster,
            "persistent": report.persistent,
            "registers": report.registers,
            "register_limit": report.register_limit,
            "spilled_bytes": report.spilled_bytes,
            "shared_bytes": report.shared_bytes,
            "resident": report.resident,
            "stages": report.stages,
            "engine": report.engine.map(|engine| engine.name()),
        },
        "notes": explanation.notes.iter().map(note).collect::<Value>(),
    })
}

fn note(note: &Note) -> Value {
    json!({
        "code": note.code.name(),
        "kind": note.code.kind().name(),
        "op": note.op,
        "place": note.place.to_string(),
        "message": note.message,
    })
}
