//! Input and output for every subcommand. `-` is standard input or output.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::OnceLock;

use tegula::ir::{Module, Verified, limits};

use crate::Result;

/// The command's FILE, if it is text: errors at any later stage quote it.
static LOADED_TEXT: OnceLock<String> = OnceLock::new();

pub fn loaded_text() -> Option<&'static str> {
    LOADED_TEXT.get().map(String::as_str)
}

fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// The contents of a file of at most `limit` bytes.
pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut contents = Vec::new();
    let mut fill =
        |source: &mut dyn Read| source.take((limit as u64).saturating_add(1)).read_to_end(&mut contents);
    let filled = if is_standard(path) {
        fill(&mut io::stdin())
    } else {
        File::open(path).and_then(|mut file| fill(&mut file))
    };
    if filled.map_err(|error| format!("cannot read {}: {error}", path.display()))? > limit {
        return Err(format!("{} is over the limit of {limit} bytes", path.display()).into());
    }
    Ok(contents)
}

/// Reads text or bytecode, without verifying it.
pub fn load_unverified(path: &Path) -> Result<Module> {
    let contents = read(path, limits::MAX_FILE_BYTES)?;
    let name = if is_standard(path) { "<stdin>".into() } else { path.to_string_lossy() };
    let module = tegula::load(&name, &contents);
    if !tegula::bytecode::is_bytecode(&contents)
        && let Ok(text) = tegula::ir::decode_text(&contents)
    {
        LOADED_TEXT.get_or_init(|| text.into_owned());
    }
    Ok(module?)
}

/// Reads and verifies text or bytecode.
pub fn load(path: &Path) -> Result<Verified> {
    Ok(load_unverified(path)?.verify()?)
}

/// Writes `contents` as [`write_with`] does.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result {
    write_with(path, |out| out.write_all(contents.as_ref()))
}

/// Writes what `fill` gives. A file is replaced whole or left as it was, and a closed pipe is no error.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result {
    let stream = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        fill(&mut out).and_then(|()| out.flush())
    };
    let written = match fs::metadata(path) {
        _ if is_standard(path) => stream(&mut io::stdout().lock()),
        // A device or pipe cannot be replaced.
        Ok(old) if !old.is_file() => {
            File::options().write(true).open(path).and_then(|mut file| stream(&mut file))
        }
        Ok(old) => {
            fs::canonicalize(path).and_then(|target| replace(&target, Some(old.permissions()), stream))
        }
        Err(_) => replace(path, None, stream),
    };
    match written {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write {}: {error}", path.display()).into())
        }
        _ => Ok(()),
    }
}

fn replace(
    target: &Path,
    permissions: Option<fs::Permissions>,
    stream: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let draft = target.with_file_name(format!(".tegula-{}.tmp", std::process::id()));
    let mut file = File::create(&draft)?;
    let filled = stream(&mut file).and_then(|()| permissions.map_or(Ok(()), |old| file.set_permissions(old)));
    drop(file);
    filled.and_then(|()| fs::rename(&draft, target)).inspect_err(|_| drop(fs::remove_file(&draft)))
}
