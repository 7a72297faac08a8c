//! `TEGULA_DUMP`: every stage of every compilation as files, for looking under a JIT.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use tegula_ir::Verified;
use tegula_ptx::Program;

use crate::{Error, ErrorKind, Options};

/// The folder that `TEGULA_DUMP` names.
pub(crate) fn folder() -> Option<PathBuf> {
    std::env::var_os("TEGULA_DUMP").filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// Compiles `module`, and writes the stages that ran if `TEGULA_DUMP` asks for them.
pub(crate) fn compile(module: &Verified, options: &Options) -> Result<Program, Error> {
    let Some(folder) = folder() else { return Ok(tegula_ptx::compile(module, options)?) };
    let mut files = BTreeMap::from([("input.mlir".to_owned(), module.to_string())]);
    let compiled = tegula_ptx::compile_showing(module, options, |stage, text| {
        files.entry(stage.file_name().to_owned()).or_default().push_str(&text);
    });
    files.extend(compiled.as_ref().ok().map(|program| ("module.ptx".to_owned(), program.ptx())));

    let name = compiled.as_ref().ok().and_then(|program| Some(program.kernels.first()?.symbol()));
    let prefix = format!("{:.64}-{}-", name.as_deref().unwrap_or("module"), options.arch);
    let written = write(&folder, &prefix, &files);
    let program = compiled?;
    written.map_err(|error| {
        Error::new(
            ErrorKind::File,
            format_args!("TEGULA_DUMP: cannot write to {}: {error}", folder.display()),
        )
    })?;
    Ok(program)
}

/// Makes a new folder in `parent`, which stays only if every file could be written.
fn write(parent: &Path, prefix: &str, files: &BTreeMap<String, String>) -> io::Result<()> {
    std::fs::create_dir_all(parent)?;
    let mut folder = tempfile::Builder::new().prefix(prefix).tempdir_in(parent)?;
    files.iter().try_for_each(|(name, text)| std::fs::write(folder.path().join(name), text))?;
    folder.disable_cleanup(true);
    Ok(())
}
