//! What a kernel costs, and why.

use std::ffi::c_char;
use std::ptr;

use tegula::ptx::{Explanation, Note, Report};

use crate::result::{CResult, Strings, file_line_column};

/// What one kernel takes of a GPU. The assembler allocates registers, so what follows from them is an estimate.
#[repr(C)]
pub struct CReport {
    /// For each thread block.
    pub threads: u32,
    /// The warps that compute a tile block, in each of its thread blocks.
    pub warps: u32,
    /// Thread blocks for each tile block.
    pub cluster: u32,
    /// Whether a thread block works through several tile blocks.
    pub persistent: bool,
    /// What a thread needs: one that spills most, or else one that needs most.
    pub registers: u32,
    /// What that thread may have.
    pub register_limit: u32,
    /// The local memory that it needs for the rest; 0 if no spills are expected.
    pub spilled_bytes: u32,
    /// For each thread block.
    pub shared_bytes: u32,
    /// The thread blocks that fit a multiprocessor together.
    pub resident: u32,
    /// The iterations of a loop whose loads its pipeline holds; 0 if there is no pipeline.
    pub stages: u32,
    /// The slowest that any MMA uses: "multiply-add", "mma.sync" or "wgmma"; NULL if there is no MMA.
    pub engine: *const c_char,
    /// All of it with the notes, as `tegula explain` prints it.
    pub text: *const c_char,
}

/// One decision, refusal or warning of the compiler.
#[repr(C)]
pub struct CNote {
    /// What it says, such as "spills" or "no-tma". Later releases keep these names.
    pub code: *const c_char,
    /// "decision", "refusal" or "warning".
    pub kind: *const c_char,
    /// The wording may change.
    pub message: *const c_char,
    /// The op's mnemonic, or "entry".
    pub op: *const c_char,
    /// As for a tegula_diagnostic.
    pub file: *const c_char,
    /// 0 if unknown.
    pub line: u32,
    /// 0 if unknown.
    pub column: u32,
}

#[derive(Default)]
pub(crate) struct Reports {
    kernels: Vec<(CReport, Vec<CNote>)>,
    strings: Strings,
}

impl Reports {
    pub(crate) fn new(explanations: &[Explanation]) -> Reports {
        let mut reports = Reports::default();
        for explanation in explanations {
            let notes = explanation.notes.iter().map(|note| reports.note(note)).collect();
            let report = reports.report(explanation);
            reports.kernels.push((report, notes));
        }
        reports
    }

    fn report(&mut self, explanation: &Explanation) -> CReport {
        let report: Report = explanation.report;
        CReport {
            threads: report.threads,
            warps: report.warps,
            cluster: report.cluster,
            persistent: report.persistent,
            registers: report.registers,
            register_limit: report.register_limit,
            spilled_bytes: report.spilled_bytes,
            shared_bytes: report.shared_bytes,
            resident: report.resident,
            stages: report.stages,
            engine: report.engine.map_or(ptr::null(), |engine| self.strings.keep(engine.name())),
            text: self.strings.keep(&explanation.to_string()),
        }
    }

    fn note(&mut self, note: &Note) -> CNote {
        let (file, line, column) = file_line_column(&note.place);
        let [code, kind, message, op, file] =
            [note.code.name(), note.code.kind().name(), &note.message, note.op, file]
                .map(|text| self.strings.keep(text));
        CNote { code, kind, message, op, file, line, column }
    }
}

/// What one kernel costs; NULL for an index past the last. The first call takes about as long as compiling did.
#[unsafe(no_mangle)]
pub extern "C" fn tegula_result_report(result: Option<&CResult>, kernel: usize) -> Option<&CReport> {
    result?.reports()?.kernels.get(kernel).map(|(report, _)| report)
}

/// One note on one kernel, in the order of its ops; NULL for an index past the last.
#[unsafe(no_mangle)]
pub extern "C" fn tegula_result_note(
    result: Option<&CResult>,
    kernel: usize,
    index: usize,
) -> Option<&CNote> {
    result?.reports()?.kernels.get(kernel)?.1.get(index)
}
