//! Global memory, shared by blocks that run on several threads.
//!
//! The caller's buffers are only read during a launch. The first write to a page makes an atomic copy of it, and
//! the copies go back at the end, so a launch costs nothing for memory that it does not write.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const PAGE: usize = 1 << 14;

/// The caller's memory at some device address.
#[derive(Debug)]
pub struct Buffer<'a> {
    /// The address of the first byte: a multiple of 16, and below 2^62.
    pub address: u64,
    /// The contents, which the kernel changes in place.
    pub bytes: &'a mut [u8],
}

struct Region<'a> {
    buffer: Buffer<'a>,
    writable: bool,
    pages: Vec<OnceLock<Box<[AtomicU64]>>>,
}

pub(crate) struct Memory<'a> {
    /// In order of address.
    regions: Vec<Region<'a>>,
}

/// A range of at most 8 bytes that is known to be aligned and in bounds.
#[derive(Clone, Copy)]
pub(crate) struct Cell<'m> {
    region: &'m Region<'m>,
    offset: usize,
    size: usize,
}

pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
    }
}

impl<'a> Memory<'a> {
    /// Takes each buffer with whether it may be written.
    pub(crate) fn new(buffers: impl IntoIterator<Item = (Buffer<'a>, bool)>) -> Memory<'a> {
        let region = |(buffer, writable): (Buffer<'a>, bool)| {
            let pages = buffer.bytes.chunks(PAGE).map(|_| OnceLock::new()).collect();
            Region { buffer, writable, pages }
        };
        let mut regions: Vec<_> = buffers.into_iter().map(region).collect();
        regions.sort_by_key(|region| region.buffer.address);
        Memory { regions }
    }

    /// Finds `size` bytes at an aligned `address`. `hint` remembers the last buffer found.
    #[inline]
    pub(crate) fn cell(&self, address: u64, size: usize, hint: &mut usize) -> Option<Cell<'_>> {
        let within = |index: usize| {
            let region = self.regions.get(index)?;
            let offset = usize::try_from(address.checked_sub(region.buffer.address)?).ok()?;
            (offset.checked_add(size)? <= region.buffer.bytes.len()).then_some(Cell { region, offset, size })
        };
        within(*hint).or_else(|| {
            *hint = self.regions.partition_point(|region| region.buffer.address <= address).checked_sub(1)?;
            within(*hint)
        })
    }

    /// Says where an address lies, for an error.
    pub(crate) fn describe(&self, address: u64) -> String {
        const NEAR: u64 = 1 << 36;
        let buffers = self.regions.iter().map(|region| &region.buffer);
        match buffers.min_by_key(|buffer| buffer.address.abs_diff(address)) {
            Some(buffer) if buffer.address.abs_diff(address) < NEAR => {
                let offset = address.wrapping_sub(buffer.address) as i64;
                format!("at byte {offset} of a buffer of {} bytes", buffer.bytes.len())
            }
            _ => format!("at address {address:#x}, which is in no buffer"),
        }
    }

    /// Puts what the kernel wrote into the caller's buffers.
    pub(crate) fn write_back(self) {
        for region in self.regions {
            for (bytes, page) in region.buffer.bytes.chunks_mut(PAGE).zip(region.pages) {
                for (bytes, word) in bytes.chunks_mut(8).zip(page.into_inner().unwrap_or_default()) {
                    bytes.copy_from_slice(&word.into_inner().to_le_bytes()[..bytes.len()]);
                }
            }
        }
    }
}

impl Cell<'_> {
    pub(crate) fn writable(self) -> bool {
        self.region.writable
    }

    #[inline]
    pub(crate) fn load(self) -> u64 {
        match self.region.pages[self.offset / PAGE].get() {
            Some(page) => {
                let word = page[self.offset % PAGE / 8].load(Relaxed);
                (word >> (self.offset % 8 * 8)) & (u64::MAX >> (64 - 8 * self.size))
            }
            None => little_endian(&self.region.buffer.bytes[self.offset..self.offset + self.size]),
        }
    }

    /// Sets the bits of `mask`, which lies within the cell, to those of `bits`.
    #[inline]
    pub(crate) fn store(self, bits: u64, mask: u64) {
        let page = self.region.pages[self.offset / PAGE].get_or_init(|| {
            let original = &self.region.buffer.bytes[self.offset / PAGE * PAGE..];
            original.chunks(8).take(PAGE / 8).map(|word| AtomicU64::new(little_endian(word))).collect()
        });
        let shift = self.offset % 8 * 8;
        let (bits, mask) = ((bits & mask) << shift, mask << shift);
        page[self.offset % PAGE / 8].update(Relaxed, Relaxed, |word| word & !mask | bits);
    }
}
