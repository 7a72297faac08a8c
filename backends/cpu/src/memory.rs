//! Global memory, shared by blocks that run on several threads. A memory op locks a buffer while it copies.

use std::sync::{PoisonError, RwLock};

/// The caller's memory at some device address.
#[derive(Debug)]
pub struct Buffer<'a> {
    /// The address of the first byte, below 2^62.
    pub address: u64,
    /// The contents, which the kernel changes in place.
    pub bytes: &'a mut [u8],
}

enum Contents<'a> {
    Writable(RwLock<&'a mut [u8]>),
    /// With what to call it in an error.
    ReadOnly(&'a [u8], &'static str),
}

/// A buffer or a global.
pub(crate) struct Region<'a> {
    pub address: u64,
    pub length: usize,
    contents: Contents<'a>,
}

#[derive(Default)]
pub(crate) struct Memory<'a> {
    /// In order of address.
    regions: Vec<Region<'a>>,
}

impl<'a> Memory<'a> {
    pub(crate) fn add(&mut self, address: u64, bytes: &'a mut [u8]) {
        self.insert(Region {
            address,
            length: bytes.len(),
            contents: Contents::Writable(RwLock::new(bytes)),
        });
    }

    pub(crate) fn add_read_only(&mut self, address: u64, bytes: &'a [u8], what: &'static str) {
        self.insert(Region { address, length: bytes.len(), contents: Contents::ReadOnly(bytes, what) });
    }

    fn insert(&mut self, region: Region<'a>) {
        self.regions.insert(self.count_below(region.address), region);
    }

    fn count_below(&self, address: u64) -> usize {
        self.regions.partition_point(|region| region.address <= address)
    }

    /// The only region that can hold `address`.
    pub(crate) fn region_below(&self, address: u64) -> Option<&Region<'a>> {
        self.regions[..self.count_below(address)].last()
    }

    /// Says where an address lies, for an error.
    pub(crate) fn describe(&self, address: u64) -> String {
        const NEAR: u64 = 1 << 36;
        match self.regions.iter().min_by_key(|region| region.address.abs_diff(address)) {
            Some(region) if region.address.abs_diff(address) < NEAR => {
                let offset = address.wrapping_sub(region.address) as i64;
                format!("at byte {offset} of a buffer of {} bytes", region.length)
            }
            _ => format!("at address {address:#x}, which is in no buffer"),
        }
    }
}

impl Region<'_> {
    /// What it is, if it cannot be written.
    pub(crate) fn read_only(&self) -> Option<&'static str> {
        match self.contents {
            Contents::Writable(_) => None,
            Contents::ReadOnly(_, what) => Some(what),
        }
    }

    pub(crate) fn read<T>(&self, reader: impl FnOnce(&[u8]) -> T) -> T {
        match &self.contents {
            Contents::Writable(bytes) => reader(&bytes.read().unwrap_or_else(PoisonError::into_inner)),
            Contents::ReadOnly(bytes, _) => reader(bytes),
        }
    }

    pub(crate) fn write(&self, writer: impl FnOnce(&mut [u8])) {
        let Contents::Writable(bytes) = &self.contents else {
            unreachable!("a store asks `read_only` first")
        };
        writer(&mut bytes.write().unwrap_or_else(PoisonError::into_inner));
    }
}
