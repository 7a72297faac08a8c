//! Compiled code on disk.
//!
//! An entry is one file, named by its key, that starts with a checksum of the key and the contents. It is written
//! under another name and renamed, so other processes see it whole or not at all. A lock only spares them making the same
//! entry at once: nothing goes wrong without it.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use etcetera::BaseStrategy;

use crate::key::Key;

const ENTRY: &str = "tegula-entry";
const PARTIAL: &str = "tegula-partial";
const LOCK: &str = "tegula-lock";

/// How long a process waits for another that is making the same entry, and may have been stopped.
const PATIENCE: Duration = Duration::from_secs(60);

/// A partial or lock file this old was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// A folder of compiled kernels and tuning results, shared safely between threads and processes.
///
/// A damaged entry is rebuilt. A folder that cannot be written gives one warning on standard error, and no error.
#[derive(Clone, Debug)]
pub struct DiskCache {
    folder: PathBuf,
    capacity: u64,
    warned: Arc<AtomicBool>,
}

/// The turn to make one entry. The system ends it if the process dies.
pub(crate) struct Claim {
    path: PathBuf,
    _locked: fs::File,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl DiskCache {
    /// The size that a cache keeps to unless told otherwise: 1 GiB.
    pub const DEFAULT_CAPACITY: u64 = 1 << 30;

    /// A cache in `folder`, which is made when first needed.
    pub fn new(folder: impl Into<PathBuf>) -> DiskCache {
        DiskCache { folder: folder.into(), capacity: DiskCache::DEFAULT_CAPACITY, warned: Arc::default() }
    }

    /// The user's cache: `$TEGULA_CACHE_DIR`, or else `tegula` in the platform's cache folder.
    /// `None` if that variable is `off` or no folder is known, and while `TEGULA_DUMP` asks to see every compilation.
    pub fn from_environment() -> Option<DiskCache> {
        if crate::dump::folder().is_some() {
            return None;
        }
        let folder: PathBuf = match std::env::var_os("TEGULA_CACHE_DIR").filter(|folder| !folder.is_empty()) {
            Some(folder) => Some(folder).filter(|folder| folder != "off")?.into(),
            None => etcetera::choose_base_strategy().ok()?.cache_dir().join("tegula"),
        };
        Some(DiskCache::new(folder))
    }

    /// Bounds the entries' total size. Those used longest ago are removed first.
    #[must_use]
    pub fn with_capacity(self, bytes: u64) -> DiskCache {
        DiskCache { capacity: bytes, ..self }
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.folder.join(key.hex()).with_extension(ENTRY)
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Vec<u8>> {
        let path = self.path(key);
        let mut file = fs::read(&path).ok()?;
        let (checksum, contents) = file.split_first_chunk()?;
        if Key::of(&[key.bytes(), contents]).bytes() != checksum {
            return None;
        }
        // The time only orders evictions, so a read-only cache still serves.
        let _ =
            fs::File::options().append(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
        file.drain(..32);
        Some(file)
    }

    pub(crate) fn put(&self, key: &Key, contents: &[u8]) {
        if let Err(error) = self.write(key, contents).and_then(|()| self.evict())
            && !self.warned.swap(true, Ordering::Relaxed)
        {
            let warning =
                format!("warning: tegula cannot write its cache in {}: {error}\n", self.folder.display());
            let _ = io::Write::write_all(&mut io::stderr(), warning.as_bytes());
        }
    }

    fn write(&self, key: &Key, contents: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        // An ordinary file, and not a private one: the folder may be shared between users.
        let mut partial = tempfile::Builder::new()
            .prefix(&key.hex())
            .suffix(&format!(".{PARTIAL}"))
            .make_in(&self.folder, |path| fs::File::create_new(path))?;
        io::Write::write_all(&mut partial, &[Key::of(&[key.bytes(), contents]).bytes(), contents].concat())?;
        Ok(partial.persist(self.path(key)).map(drop)?)
    }

    /// Waits until no other process or thread is making this entry, and keeps them waiting while the result lives.
    pub(crate) fn claim(&self, key: &Key) -> Option<Claim> {
        fs::create_dir_all(&self.folder).ok()?;
        let (path, start) = (self.path(key).with_extension(LOCK), Instant::now());
        let file = fs::File::options().append(true).create(true).open(&path).ok()?;
        while matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(2));
        }
        Some(Claim { path, _locked: file })
    }

    /// Other processes may be removing the same files, so one that has gone is no error.
    fn evict(&self) -> io::Result<()> {
        let mut entries = Vec::new();
        for file in fs::read_dir(&self.folder)?.flatten() {
            let (path, Ok(metadata)) = (file.path(), file.metadata()) else { continue };
            let used = metadata.modified()?;
            match path.extension().and_then(|extension| extension.to_str()) {
                Some(ENTRY) => entries.push((used, metadata.len(), path)),
                Some(PARTIAL | LOCK) if used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) => {
                    let _ = fs::remove_file(path);
                }
                _ => {}
            }
        }
        entries.sort();
        let mut kept = 0;
        for (_, size, path) in entries.into_iter().rev() {
            kept += size;
            if kept > self.capacity {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}
