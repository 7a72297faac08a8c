//! PTX to a cubin, through `ptxas` where there is one and otherwise through the driver.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tegula_cuda::{Gpu, has_line_info, ptx_target};

use super::{Result, files};

pub enum Assembler {
    Ptxas(PathBuf),
    Driver(Gpu),
}

fn find_ptxas() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let toolkits = ["CUDA_HOME", "CUDA_PATH", "CUDA_TOOLKIT_PATH"].into_iter().filter_map(env::var_os);
    let toolkits = toolkits.chain(["/usr/local/cuda".into()]).map(|root| Path::new(&root).join("bin"));
    let folders = env::split_paths(&path).chain(toolkits).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(format!("ptxas{}", env::consts::EXE_SUFFIX))).find(|file| file.is_file())
}

impl Assembler {
    /// `TEGULA_PTXAS` names the `ptxas` to use, or is `off` for the driver.
    pub fn find() -> Result<Assembler> {
        let ptxas = match env::var_os("TEGULA_PTXAS").filter(|choice| !choice.is_empty()) {
            Some(choice) => (choice != "off").then(|| choice.into()),
            None => find_ptxas(),
        };
        match ptxas {
            Some(ptxas) => Ok(Assembler::Ptxas(ptxas)),
            None => Gpu::open(0).map(Assembler::Driver).map_err(|error| {
                format!(
                    "a cubin needs `ptxas` (on PATH, or named by TEGULA_PTXAS) or a GPU's driver, and {error}"
                )
                .into()
            }),
        }
    }

    /// Differs between assemblers that may give different code.
    pub fn identity(&self) -> String {
        match self {
            Assembler::Driver(gpu) => format!("the driver for CUDA {}", gpu.driver_version()),
            Assembler::Ptxas(ptxas) => {
                let version =
                    Command::new(ptxas).arg("--version").output().map(|out| out.stdout).unwrap_or_default();
                format!(
                    "ptxas ({})",
                    String::from_utf8_lossy(&version).lines().last().unwrap_or("no version")
                )
            }
        }
    }

    /// Keeps the planner from what this assembler would ignore.
    pub fn restrict(&self, options: &mut crate::ptx::Options) {
        if let Assembler::Driver(_) = self {
            options.tuning.rebalance = Some(0);
        }
    }

    /// `card` is a name such as `sm_87`, and may be newer than the PTX's own target.
    pub fn assemble(&self, ptx: &str, card: &str) -> Result<Vec<u8>> {
        let target = ptx_target(ptx).filter(|target| target.ends_with('a')).unwrap_or(card);
        let ptxas = match self {
            Assembler::Driver(gpu) => return Ok(gpu.assemble(ptx, target)?),
            Assembler::Ptxas(ptxas) => ptxas,
        };
        let scratch = Scratch::new().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        let (input, output) = (scratch.0.join("kernel.ptx"), scratch.0.join("kernel.cubin"));
        fs::write(&input, ptx)?;
        let done = Command::new(ptxas)
            .args(["-arch", target])
            .args(has_line_info(ptx).then_some("-lineinfo"))
            .arg(&input)
            .arg("-o")
            .arg(&output)
            .output()
            .map_err(|error| format!("cannot run {}: {error}", ptxas.display()))?;
        if !done.status.success() {
            let log = String::from_utf8_lossy(&done.stderr);
            return Err(format!("{} failed ({}):\n{}", ptxas.display(), done.status, log.trim()).into());
        }
        Ok(fs::read(output)?)
    }
}

/// A new temporary folder, removed when dropped.
struct Scratch(PathBuf);

impl Scratch {
    fn new() -> std::io::Result<Scratch> {
        let path = env::temp_dir().join(files::unique_name());
        fs::create_dir(&path).map(|()| Scratch(path))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
