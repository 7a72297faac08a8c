//! Compiling ahead of time, and in parallel, the kernels that a closure would launch.

use std::num::NonZero;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use tegula_ir::Verified;

use crate::key::Key;
use crate::recording::{self, Recording};
use crate::{Error, Jit, Options};

/// The kernels that a closure has asked for so far, each once.
#[derive(Default)]
pub(crate) struct Rehearsal {
    pub requests: Vec<Request>,
}

pub(crate) struct Request {
    jit: Jit,
    name: Option<Vec<u8>>,
    /// Tells its module from others.
    pub key: Key,
    /// `None` if it is loaded already.
    module: Option<(Verified, Options)>,
}

impl Request {
    pub fn load(&self) -> Result<(), Error> {
        self.module
            .iter()
            .try_for_each(|module| self.jit.load_named(self.name.as_deref(), || Ok(module.clone())).map(drop))
    }
}

fn with_rehearsal<T>(action: impl FnOnce(&mut Rehearsal) -> T) -> Option<T> {
    let if_rehearsal = |recording: &mut Recording| match recording {
        Recording::Rehearsal(rehearsal) => Some(action(rehearsal)),
        Recording::Capture(_) => None,
    };
    recording::with(if_rehearsal).flatten()
}

/// Notes a kernel in this thread's rehearsal.
pub(crate) fn request(
    jit: &Jit,
    name: Option<&[u8]>,
    build: impl FnOnce() -> Result<(Verified, Options), Error>,
) -> Result<(), Error> {
    let is_same =
        |other: &Request| name.is_some() && other.name.as_deref() == name && other.jit.shares_names(jit);
    if with_rehearsal(|rehearsal| rehearsal.requests.iter().any(is_same)) == Some(true) {
        return Ok(());
    }
    let (key, module) = match name.and_then(|name| jit.find_named(name)) {
        Some(loaded) => (loaded.key, None),
        None => {
            let (module, options) = build()?;
            (jit.clone().with_options(options.clone()).module_key(&module), Some((module, options)))
        }
    };
    let request = Request { jit: jit.clone(), name: name.map(<[u8]>::to_vec), key, module };
    with_rehearsal(|rehearsal| rehearsal.requests.push(request));
    Ok(())
}

/// The kernels that `work` launches, none of which is compiled or run.
pub(crate) fn rehearse<E>(work: impl FnOnce() -> Result<(), E>) -> Result<Vec<Request>, E> {
    match recording::record(Recording::Rehearsal(Rehearsal::default()), work) {
        (outcome, Recording::Rehearsal(rehearsal)) => outcome.map(|()| rehearsal.requests),
        (_, Recording::Capture(_)) => unreachable!("a recording keeps its kind"),
    }
}

/// Compiles and loads, in parallel, every `#[kernel]` that `work` launches on this thread, so that the same launches
/// later compile nothing.
///
/// Nothing runs: launches, fills, copies and writes in `work` are passed over, and reading a tensor is an error.
pub fn precompile<E: From<Error>>(work: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
    let requests = rehearse(work)?;
    Ok(in_parallel(requests.len(), |index| requests[index].load())
        .into_iter()
        .collect::<Result<(), Error>>()?)
}

/// `work` of each index below `count`, on as many threads as there are cores.
pub(crate) fn in_parallel<T: Send + Sync>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (results, next) = ((0..count).map(|_| OnceLock::new()).collect::<Vec<_>>(), AtomicUsize::new(0));
    let worker = || {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && index < count
        {
            results[index].get_or_init(|| work(index));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..count.min(std::thread::available_parallelism().map_or(1, NonZero::get)) {
            scope.spawn(worker);
        }
        worker();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
