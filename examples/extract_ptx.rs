//! Compiles a kernel to PTX for every architecture with no GPU, then saves one build, loads it and runs it.
//!
//! With a folder as its argument, it also writes each PTX file there.

#[allow(dead_code, reason = "that example's `main`")]
mod matmul;

use std::path::PathBuf;

use tegula::ir::Hints;
use tegula::runtime::{Arch, Compiled, Device, Options};

const TILE: [usize; 3] = [64, 64, 32];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (module, folder) =
        (matmul::matmul(TILE, Hints::default())?, std::env::args_os().nth(1).map(PathBuf::from));
    for &arch in Arch::ALL {
        let compiled = Compiled::new(&module, &Options::new(arch))?;
        for kernel in compiled.kernels() {
            let (name, ptx) = (&kernel.name, compiled.ptx_by_kernel()[&*kernel.name]);
            assert!(
                ptx.contains(&format!(".target {arch}"))
                    && ptx.contains(&format!(".entry {}", kernel.symbol))
            );
            let (lines, threads, shared) = (ptx.lines().count(), kernel.threads, kernel.shared_bytes);
            println!(
                "{arch}: `{name}` is {lines} lines of PTX, for {threads} threads and {shared} bytes of shared memory"
            );
            if let Some(folder) = &folder {
                std::fs::create_dir_all(folder)?;
                std::fs::write(folder.join(format!("{name}.{arch}.ptx")), ptx)?;
            }
        }
    }

    // These bytes could go to a file, and from there to another machine.
    let device = Device::auto();
    let saved = Compiled::new(&module, &Options::new(device.arch()))?.to_bytes()?;
    // SAFETY: this program wrote the bytes.
    #[allow(unsafe_code)]
    let compiled = unsafe { Compiled::from_bytes(&saved) }?;
    let kernel = device.load_compiled(&compiled)?.kernel("matmul")?;
    let problem = matmul::Problem::new(&device, 200)?;
    problem.launch(&kernel, TILE)?;
    println!(
        "loaded from {} saved bytes, it is right on {device} at all {} elements checked",
        saved.len(),
        problem.check()?
    );
    Ok(())
}
