use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use tegula_ir::Diagnostic;
use tegula_passes::target::Arch;
use tegula_ptx::thread::{Builder, Operand, Program, Ty};

/// A kernel with `pointers` pointer parameters.
pub fn kernel<const POINTERS: usize>(
    arch: Arch,
    threads: u32,
    shared_bytes: u32,
) -> (Builder, [Operand; POINTERS]) {
    let mut b = Builder::new(Program::new(tegula_ptx::target::Target::new(arch, None)), "test");
    (b.kernel.launch.threads, b.kernel.launch.shared_bytes) = (threads, shared_bytes);
    let pointers = std::array::from_fn(|_| b.add_param(8));
    (b, pointers)
}

/// `base + index * size`, in global memory.
pub fn element(b: &mut Builder, base: Operand, index: Operand, size: u32) -> Operand {
    let offset = b.mul_wide(Ty::U32, index, size);
    b.add(Ty::U64, base, offset)
}

/// Runs the first kernel on one buffer for each parameter, and returns what it printed.
pub fn run(program: &Program, blocks: u32, buffers: &mut [Vec<u8>]) -> Result<String, Diagnostic> {
    let args: Vec<u64> = (1..=buffers.len() as u64).map(|index| index << 40).collect();
    let mut memory: Vec<_> = args.iter().copied().zip(buffers.iter_mut().map(Vec::as_mut_slice)).collect();
    let (mut globals, mut output) = (tegula_emu::Globals::new(program), vec![]);
    tegula_emu::launch(
        program,
        &program.kernels[0],
        &mut globals,
        tegula_emu::Launch::new([blocks, 1, 1], &args),
        &mut memory,
        &mut output,
    )?;
    Ok(String::from_utf8(output).unwrap())
}

#[track_caller]
pub fn assert_reports(result: Result<String, Diagnostic>, expected: &str) {
    let error = result.expect_err(expected);
    assert!(error.message().contains(expected), "expected `{expected}`, got: {error}");
}

pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

pub fn bytes_of(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// A small deterministic generator.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 ^ self.0 >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(27)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.next() as usize % choices.len()]
    }
}

/// On the path, or else from NVIDIA's Python package.
static PTXAS: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let runs = |path: &PathBuf| Command::new(path).arg("--version").output().is_ok();
    Some(PathBuf::from("ptxas")).filter(runs).or_else(|| {
        let script = "import sysconfig; print(sysconfig.get_path('purelib'))";
        let packages = Command::new("python3").args(["-c", script]).output().ok()?.stdout;
        Some(PathBuf::from(String::from_utf8(packages).ok()?.trim()).join("nvidia/cu13/bin/ptxas"))
            .filter(runs)
    })
});

#[track_caller]
pub fn assemble(program: &Program) {
    let Some(ptxas) = &*PTXAS else {
        assert!(std::env::var_os("CI").is_none(), "ptxas is not installed");
        return eprintln!("skipped: ptxas is not installed");
    };
    let name = format!("{:?}.ptx", std::thread::current().id()).replace(['(', ')'], "");
    let source = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&source, program.ptx()).unwrap();
    let arch = format!("{}{}", program.arch, if program.is_architecture_specific() { "a" } else { "" });
    let mut command = Command::new(ptxas);
    let result = command
        .args(["-O0", "-arch", &arch, "-o"])
        .arg(source.with_extension("cubin"))
        .arg(&source)
        .output()
        .unwrap();
    assert!(result.status.success(), "{arch}: {}", String::from_utf8_lossy(&result.stderr));
}
