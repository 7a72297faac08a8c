//! Plain loads through pointers that lie far apart, for which a run of each would cost more than the load.

use bytemuck::cast_slice;
use multiversion::multiversion;

use crate::runs::Run;

/// In place of the offset of an element that is masked off.
const SKIPPED: u32 = u32::MAX;

/// The elements that a load reads.
pub(crate) struct Gather {
    /// The lowest address, and the bytes from there to the end.
    pub low: u64,
    pub size: u64,
    pub width: usize,
    /// For each element of the tile, in elements from the lowest.
    offsets: Vec<u32>,
}

impl Gather {
    /// `None` if the first pointers mostly follow each other, or if any is misaligned or too far from the others.
    pub(crate) fn new(pointers: &[u8], mask: &[u8], width: usize) -> Option<Gather> {
        let pointers: &[u64] = cast_slice(pointers);
        let sample = &pointers[..pointers.len().min(64)];
        let breaks = sample.array_windows().filter(|[a, b]| a.wrapping_add(width as u64) != *b).count();
        if 4 * breaks < sample.len() {
            return None;
        }
        let (low, high, bits) = bounds(pointers, mask);
        let last = high.checked_sub(low).filter(|&last| last / (width as u64) < SKIPPED.into())?;
        (bits % width as u64 == 0).then(|| Gather {
            low,
            size: last + width as u64,
            width,
            offsets: offsets(pointers, mask, low, width.ilog2()),
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.offsets.len()
    }

    /// From the memory that starts at the lowest address.
    pub(crate) fn copy(&self, tile: &mut [u8], memory: &[u8]) {
        match self.width {
            1 => self.copy_as::<1>(tile, memory),
            2 => self.copy_as::<2>(tile, memory),
            4 => self.copy_as::<4>(tile, memory),
            _ => self.copy_as::<8>(tile, memory),
        }
    }

    fn copy_as<const WIDTH: usize>(&self, tile: &mut [u8], memory: &[u8]) {
        // No element lies as far as one that is skipped.
        let memory = memory[..self.size as usize].as_chunks::<WIDTH>().0;
        for (element, &offset) in tile.as_chunks_mut().0.iter_mut().zip(&self.offsets) {
            if let Some(&loaded) = memory.get(offset as usize) {
                *element = loaded;
            }
        }
    }

    /// A run for each element that it reads.
    pub(crate) fn runs(&self) -> impl Iterator<Item = Run> {
        let read = (0..).zip(&self.offsets).filter(|(_, offset)| **offset != SKIPPED);
        read.map(|(index, &offset)| Run {
            address: self.low + u64::from(offset) * self.width as u64,
            index,
            count: 1,
        })
    }
}

/// The least and the greatest of the pointers that are not masked off, and all of their bits.
#[multiversion(targets("x86_64+avx2+fma"))]
fn bounds(pointers: &[u64], mask: &[u8]) -> (u64, u64, u64) {
    pointers.iter().zip(mask).fold((u64::MAX, 0, 0), |(low, high, bits), (&pointer, &mask)| {
        let kept = u64::from(mask != 0).wrapping_neg();
        (low.min(pointer | !kept), high.max(pointer & kept), bits | pointer & kept)
    })
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn offsets(pointers: &[u64], mask: &[u8], low: u64, shift: u32) -> Vec<u32> {
    let mut offsets = vec![0; pointers.len()];
    for (offset, (&pointer, &mask)) in offsets.iter_mut().zip(pointers.iter().zip(mask)) {
        *offset = if mask != 0 { (pointer.wrapping_sub(low) >> shift) as u32 } else { SKIPPED };
    }
    offsets
}
