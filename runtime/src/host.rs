//! The memory of the devices that run on the host.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Mutex;

use crate::{Error, lock};

/// Buffers lie this far apart, so that no stray offset reaches from one to the next.
const SPACING: u64 = 1 << 40;
const MAX_BUFFERS: u64 = 1 << 20;

/// A launch holds the lock throughout, so launches on one device follow each other as on a stream.
#[derive(Default)]
pub(crate) struct Host(Mutex<State>);

#[derive(Default)]
struct State {
    buffers: BTreeMap<u64, Vec<u8>>,
    allocations: u64,
    /// What kernels have printed, if that is being captured.
    captured: Option<Vec<u8>>,
}

impl Host {
    /// Gives the address of `size` new zero bytes.
    pub(crate) fn allocate(&self, size: usize) -> Result<u64, Error> {
        let mut state = lock(&self.0);
        // `vec!` leaves zero pages untouched but aborts when memory runs out, so a reservation goes first.
        let available = size as u64 <= SPACING / 2 && Vec::<u8>::new().try_reserve_exact(size).is_ok();
        if !available || state.buffers.len() as u64 >= MAX_BUFFERS - 1 {
            return Err(Error::no_host_memory(size));
        }
        loop {
            state.allocations += 1;
            let address = state.allocations % MAX_BUFFERS * SPACING;
            if address != 0 && !state.buffers.contains_key(&address) {
                state.buffers.insert(address, vec![0; size]);
                return Ok(address);
            }
        }
    }

    pub(crate) fn free(&self, address: u64) {
        lock(&self.0).buffers.remove(&address);
    }

    pub(crate) fn with_buffer(&self, address: u64, action: impl FnOnce(&mut [u8])) {
        action(lock(&self.0).buffers.get_mut(&address).expect("a tensor keeps its buffer alive"));
    }

    /// Overwrites one buffer with another of the same size.
    pub(crate) fn copy(&self, to: u64, from: u64) {
        let buffers = &mut lock(&self.0).buffers;
        let mut target = buffers.remove(&to).expect("a tensor keeps its buffer alive");
        target.copy_from_slice(&buffers[&from]);
        buffers.insert(to, target);
    }

    /// Lends every buffer with its address, and where printed text goes.
    pub(crate) fn lend<T>(&self, run: impl FnOnce(Vec<(u64, &mut [u8])>, &mut dyn Write) -> T) -> T {
        let State { buffers, captured, .. } = &mut *lock(&self.0);
        let buffers = buffers.iter_mut().map(|(address, bytes)| (*address, &mut bytes[..])).collect();
        if let Some(captured) = captured {
            return run(buffers, captured);
        }
        let result = run(buffers, &mut std::io::stdout());
        let _ = std::io::stdout().flush();
        result
    }

    /// Runs `work`, and gives what kernels print meanwhile.
    pub(crate) fn capture<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<u8>) {
        /// Puts back the capture that was interrupted, if any, even when `work` panics.
        struct Restore<'a>(&'a Host, Option<Vec<u8>>);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                lock(&self.0.0).captured = self.1.take();
            }
        }
        let _outer = Restore(self, lock(&self.0).captured.replace(Vec::new()));
        let result = work();
        let captured = lock(&self.0).captured.take();
        (result, captured.unwrap_or_default())
    }
}
