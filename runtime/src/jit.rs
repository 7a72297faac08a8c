//! Compile once, launch many times.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use tegula_ir::Verified;

use crate::key::{Key, fingerprint};
use crate::{Compiled, Device, DiskCache, Error, Library, Options, compiler_version, lock};

/// Modules that a [`Jit`] keeps loaded. Past this, the one asked for longest ago is let go.
const MEMORY_CAPACITY: usize = 1024;

/// How a [`Jit`]'s requests were met.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStats {
    /// By a module that was already loaded.
    pub memory_hits: u64,
    /// By code from the disk cache.
    pub disk_hits: u64,
    /// By compiling.
    pub compiles: u64,
}

/// The first thread to ask for a module fills its slot, and others wait for it.
type Slot<T> = Arc<OnceLock<Result<T, Error>>>;

#[derive(Default)]
struct Memory {
    /// Each with the number of the request that last asked for it.
    libraries: HashMap<Key, (Slot<Library>, u64)>,
    requests: u64,
    winners: HashMap<Key, Vec<u8>>,
    stats: CacheStats,
}

/// A caching compiler for one device. Clones share the cache, and any thread may use one.
///
/// A module is looked for in memory, then on disk, by a hash of its bytecode, the options, the target, and the versions
/// of tegula and the driver. Equal modules get the same [`Library`], and so the same globals.
#[derive(Clone)]
pub struct Jit {
    device: Device,
    options: Options,
    disk: Option<DiskCache>,
    memory: Arc<Mutex<Memory>>,
}

impl Jit {
    /// A JIT with default options and the user's [disk cache](DiskCache::from_environment).
    pub fn new(device: &Device) -> Jit {
        let (options, disk) = (Options::new(device.arch()), DiskCache::from_environment());
        Jit { device: device.clone(), options, disk, memory: Arc::default() }
    }

    /// This JIT, compiling with other options.
    #[must_use]
    pub fn with_options(self, options: Options) -> Jit {
        Jit { options, ..self }
    }

    /// This JIT, with another disk cache or none.
    #[must_use]
    pub fn with_disk_cache(self, disk: Option<DiskCache>) -> Jit {
        Jit { disk, ..self }
    }

    /// The device that it loads on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The options that it compiles with.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// How its requests have been met so far.
    pub fn stats(&self) -> CacheStats {
        lock(&self.memory).stats
    }

    /// The module, loaded on the device. Keep the [`Kernel`](crate::Kernel)s: each call hashes the module.
    pub fn load(&self, module: &Verified) -> Result<Library, Error> {
        let key = self.module_key(module)?;
        self.load_once(key, || self.load_anew(&key, module))
    }

    /// What `load` gave when this `name` was last asked for, which spares a front end making the module again.
    #[doc(hidden)]
    pub fn load_named(
        &self,
        name: &[u8],
        load: impl FnOnce() -> Result<Library, Error>,
    ) -> Result<Library, Error> {
        self.load_once(self.key(&[b"named", name]), load)
    }

    fn load_once(&self, key: Key, load: impl FnOnce() -> Result<Library, Error>) -> Result<Library, Error> {
        let loaded = self.slot(key).get_or_init(load).clone();
        // A failure may pass, as when memory was short.
        loaded.inspect_err(|_| drop(lock(&self.memory).libraries.remove(&key)))
    }

    /// The module's code without loading it, through the disk cache. On a GPU that it is meant for, it has a cubin
    /// if [`Compiled::assemble`] gives one.
    pub fn compile(&self, module: &Verified) -> Result<Compiled, Error> {
        self.compile_keyed(&self.module_key(module)?, module)
    }

    fn slot(&self, key: Key) -> Slot<Library> {
        let mut memory = lock(&self.memory);
        memory.requests += 1;
        memory.stats.memory_hits += u64::from(memory.libraries.contains_key(&key));
        let request = memory.requests;
        let (slot, asked) = memory.libraries.entry(key).or_default();
        *asked = request;
        let slot = slot.clone();
        if memory.libraries.len() > MEMORY_CAPACITY {
            let oldest = memory.libraries.iter().min_by_key(|(_, (_, asked))| *asked).map(|(key, _)| *key);
            let evicted = oldest.and_then(|key| memory.libraries.remove(&key));
            // Unloading waits for the GPU, so the lock goes first.
            drop((memory, evicted));
        }
        slot
    }

    fn load_anew(&self, key: &Key, module: &Verified) -> Result<Library, Error> {
        if self.device.gpu().is_some() {
            return self.device.load_compiled(&self.compile_keyed(key, module)?);
        }
        lock(&self.memory).stats.compiles += 1;
        self.device.load(module, &self.options)
    }

    fn compile_keyed(&self, key: &Key, module: &Verified) -> Result<Compiled, Error> {
        let module = Arc::new(module.clone());
        let stored = self.disk.as_ref().and_then(|disk| disk.get(key));
        if let Some(compiled) = stored.and_then(|bytes| Compiled::decode(&bytes, |_| Ok(module.clone())).ok())
        {
            lock(&self.memory).stats.disk_hits += 1;
            return Ok(compiled);
        }
        lock(&self.memory).stats.compiles += 1;
        let mut compiled = Compiled::shared(module, &self.options)?;
        let native = |gpu: &tegula_cuda::Gpu| {
            gpu.capability() == (compiled.arch().number() / 10, compiled.arch().number() % 10)
        };
        if self.device.gpu().is_some_and(native) {
            // Without a cubin the PTX is loaded instead, which reports whatever is wrong with it.
            let _ = compiled.assemble(&self.device);
        }
        if let Some(disk) = &self.disk {
            disk.put(key, &compiled.encode(&[]));
        }
        Ok(compiled)
    }

    fn module_key(&self, module: &Verified) -> Result<Key, Error> {
        Ok(self.key(&[b"module", fingerprint(module)?.bytes()]))
    }

    /// A hash of `subject` and of all that this JIT's output depends on.
    pub(crate) fn key(&self, subject: &[&[u8]]) -> Key {
        let gpu = self.device.gpu().map(|gpu| (gpu.capability(), gpu.driver_version()));
        let setting = format!("{} {:?} {gpu:?}", compiler_version(), self.options);
        Key::of(&[&[setting.as_bytes()], subject].concat())
    }

    /// The record of a search's winner, from memory or disk.
    pub(crate) fn recall(&self, key: &Key) -> Option<Vec<u8>> {
        let known = lock(&self.memory).winners.get(key).cloned();
        known.or_else(|| self.disk.as_ref()?.get(key))
    }

    pub(crate) fn remember(&self, key: &Key, record: Vec<u8>) {
        self.disk.iter().for_each(|disk| disk.put(key, &record));
        lock(&self.memory).winners.insert(*key, record);
    }
}

impl std::fmt::Debug for Jit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Jit({:?} on {})", self.options, self.device)
    }
}
