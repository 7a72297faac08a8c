//! Numbers, lists, tables and sections as bytes.

use std::collections::HashMap;

use crate::format::{PADDING, section};

/// Appends the format's primitives.
pub(super) trait Encode {
    fn varint(&mut self, value: u64);
    fn pad(&mut self, alignment: usize);

    fn count(&mut self, count: usize) {
        self.varint(count as u64);
    }

    fn signed_varint(&mut self, value: i64) {
        self.varint(((value << 1) ^ (value >> 63)) as u64);
    }

    /// A count, then each integer in `width` bytes.
    fn dimensions(&mut self, width: usize, values: impl ExactSizeIterator<Item = i64>);

    fn sizes(&mut self, width: usize, sizes: &[usize]) {
        self.dimensions(width, sizes.iter().map(|&size| size as i64));
    }

    /// A count, padding, then each integer in `width` bytes.
    fn array(&mut self, width: usize, values: &[u32]);

    fn section(&mut self, id: u8, alignment: usize, contents: &[u8]);
}

impl Encode for Vec<u8> {
    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    fn pad(&mut self, alignment: usize) {
        self.resize(self.len().next_multiple_of(alignment), PADDING);
    }

    fn dimensions(&mut self, width: usize, values: impl ExactSizeIterator<Item = i64>) {
        self.count(values.len());
        values.for_each(|value| self.extend_from_slice(&value.to_le_bytes()[..width]));
    }

    fn array(&mut self, width: usize, values: &[u32]) {
        self.count(values.len());
        self.pad(width);
        values.iter().for_each(|&value| self.extend_from_slice(&u64::from(value).to_le_bytes()[..width]));
    }

    fn section(&mut self, id: u8, alignment: usize, contents: &[u8]) {
        self.push(if alignment > 1 { id | section::ALIGNED } else { id });
        self.count(contents.len());
        if alignment > 1 {
            self.count(alignment);
            self.pad(alignment);
        }
        self.extend_from_slice(contents);
    }
}

/// Distinct entries, numbered in the order of first use.
#[derive(Default)]
pub(super) struct Table {
    indices: HashMap<Vec<u8>, u64>,
    offsets: Vec<u32>,
    data: Vec<u8>,
}

impl Table {
    pub(super) fn len(&self) -> usize {
        self.offsets.len()
    }

    pub(super) fn index(&mut self, entry: &[u8]) -> u64 {
        self.indices.get(entry).copied().unwrap_or_else(|| {
            let index = self.offsets.len() as u64;
            self.offsets.push(self.data.len() as u32);
            self.data.extend_from_slice(entry);
            self.indices.insert(entry.into(), index);
            index
        })
    }

    /// Appends the table, with offsets of `width` bytes, to `out`.
    pub(super) fn encode(&self, width: usize, mut out: Vec<u8>) -> Vec<u8> {
        out.array(width, &self.offsets);
        out.extend_from_slice(&self.data);
        out
    }
}
