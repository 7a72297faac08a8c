//! `tegula shim`

use std::fs;
use std::path::{Path, PathBuf};

use super::{Result, files};

/// Each is a hidden subcommand of the same name.
pub const TOOLS: [&str; 2] = ["tileiras", "tileirdisasm"];

/// Put a `tileiras` and a `tileirdisasm` that run tegula in a folder, for cuTile and nvcc
#[derive(clap::Args)]
pub struct Args {
    /// Made if it is missing
    dir: PathBuf,
}

#[cfg(unix)]
fn make_executable(path: &Path) -> std::io::Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
}

#[cfg(not(unix))]
fn make_executable(path: &Path) -> std::io::Result<()> {
    fs::remove_file(path)?;
    Err(std::io::Error::other("the shim is a shell script, which this system cannot run"))
}

fn shell_quoted(path: &Path) -> Result<String> {
    let text = path.to_str().ok_or_else(|| format!("the path {} is not UTF-8", path.display()))?;
    Ok(format!("'{}'", text.replace('\'', r"'\''")))
}

/// Writes the stand-ins into `dir`, unless one of NVIDIA's tools is there.
fn install(dir: &Path) -> Result {
    let header = |tool| format!("#!/bin/sh\n# Written by `tegula shim`: stands in for NVIDIA's {tool}.\n");
    for tool in TOOLS {
        let path = dir.join(tool);
        let is_ours = fs::read(&path).is_ok_and(|old| old.starts_with(header(tool).as_bytes()));
        if path.symlink_metadata().is_ok() && !is_ours {
            return Err(
                format!("{} exists and is not tegula's: choose another folder", path.display()).into()
            );
        }
    }
    fs::create_dir_all(dir).map_err(|error| format!("cannot make {}: {error}", dir.display()))?;
    let words = super::own_program()?.into_iter().map(|word| shell_quoted(Path::new(&word)));
    let tegula = words.collect::<Result<Vec<_>>>()?.join(" ");
    for tool in TOOLS {
        let path = dir.join(tool);
        files::write(&path, format!("{}exec {tegula} {tool} \"$@\"\n", header(tool)))?;
        make_executable(&path)
            .map_err(|error| format!("cannot make {} executable: {error}", path.display()))?;
    }
    Ok(())
}

pub fn run(args: Args) -> Result {
    let dir = std::path::absolute(&args.dir)?;
    install(&dir)?;
    let (dir, shim) = (shell_quoted(&dir)?, shell_quoted(&dir.join("tileiras"))?);
    let advice = format!(
        "# For cuTile Python, unless the pip package nvidia-cuda-tileiras is installed:\nexport PATH={dir}:\"$PATH\"\n\
         # For cuTile Rust:\nexport CUTILE_TILEIRAS_PATH={shim}\n"
    );
    files::write(Path::new("-"), advice)
}
