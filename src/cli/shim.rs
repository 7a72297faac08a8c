//! `tegula shim`

use std::fs;
use std::path::{Path, PathBuf};

use super::{Result, files};

const HEADER: &str = "#!/bin/sh\n# Written by `tegula shim`: stands in for NVIDIA's tileiras.\n";

/// Put a `tileiras` that runs tegula in a folder, for cuTile Python and cuTile Rust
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

pub fn run(args: Args) -> Result {
    let dir = std::path::absolute(&args.dir)?;
    let shim = dir.join("tileiras");
    if shim.symlink_metadata().is_ok() && !fs::read(&shim).is_ok_and(|old| old.starts_with(HEADER.as_bytes()))
    {
        return Err(format!("{} exists and is not tegula's: choose another folder", shim.display()).into());
    }
    fs::create_dir_all(&dir).map_err(|error| format!("cannot make {}: {error}", dir.display()))?;
    files::write(
        &shim,
        format!("{HEADER}exec {} tileiras \"$@\"\n", shell_quoted(&std::env::current_exe()?)?),
    )?;
    make_executable(&shim).map_err(|error| format!("cannot make {} executable: {error}", shim.display()))?;
    let (dir, shim) = (shell_quoted(&dir)?, shell_quoted(&shim)?);
    let advice = format!(
        "# For cuTile Python, unless the pip package nvidia-cuda-tileiras is installed:\nexport PATH={dir}:\"$PATH\"\n\
         # For cuTile Rust:\nexport CUTILE_TILEIRAS_PATH={shim}\n"
    );
    files::write(Path::new("-"), advice)
}
