//! Bounds-checked reading of numbers, lists and tables.

use std::fmt::Display;

use tegula_ir::{Diagnostic, Origin, limits};

use crate::format::PADDING;

pub(super) type Result<T> = std::result::Result<T, Diagnostic>;

/// A part of the file, read from the front.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor<'a> {
    rest: &'a [u8],
    /// The file offset of the end of `rest`.
    end: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(file: &'a [u8]) -> Self {
        Self { rest: file, end: file.len() }
    }

    pub(super) fn origin(&self) -> Origin {
        Origin::Byte((self.end - self.rest.len()) as u32)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[cold]
    pub(super) fn error<T>(&self, message: impl Display) -> Result<T> {
        Err(Diagnostic::new(message).at(self.origin()))
    }

    /// Fails unless all of `what` has been read.
    pub(super) fn finish(&self, what: &str) -> Result<()> {
        match self.rest.len() {
            0 => Ok(()),
            extra => self.error(format_args!("{extra} stray bytes after {what}")),
        }
    }

    pub(super) fn take(&mut self, len: u64) -> Result<Cursor<'a>> {
        let Some((taken, rest)) = usize::try_from(len).ok().and_then(|len| self.rest.split_at_checked(len))
        else {
            return self.error(format_args!("expected {len} more bytes, found {}", self.rest.len()));
        };
        self.rest = rest;
        Ok(Cursor { rest: taken, end: self.end - rest.len() })
    }

    #[inline]
    pub(super) fn byte(&mut self) -> Result<u8> {
        let Some((&byte, rest)) = self.rest.split_first() else {
            return self.error("the data ends too soon");
        };
        self.rest = rest;
        Ok(byte)
    }

    pub(super) fn boolean(&mut self) -> Result<bool> {
        Ok(self.below(2, "a boolean")? == 1)
    }

    #[inline]
    pub(super) fn varint(&mut self) -> Result<u64> {
        if let [small @ 0..0x80, rest @ ..] = self.rest {
            self.rest = rest;
            return Ok(u64::from(*small));
        }
        let (start, mut value) = (*self, 0);
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 && (shift < 63 || byte < 2) {
                return Ok(value);
            }
        }
        start.error("a number has more than 64 bits")
    }

    pub(super) fn signed_varint(&mut self) -> Result<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// A number that must be less than `bound`.
    #[inline]
    pub(super) fn below(&mut self, bound: usize, what: &str) -> Result<usize> {
        let start = *self;
        match self.varint()? {
            value if value < bound as u64 => Ok(value as usize),
            value => start.error(format_args!("expected {what} below {bound}, found {value}")),
        }
    }

    pub(super) fn u32(&mut self, what: &str) -> Result<u32> {
        let start = *self;
        u32::try_from(self.varint()?).or_else(|_| start.error(format_args!("{what} has more than 32 bits")))
    }

    /// The one of `all` whose position is the next number.
    pub(super) fn one_of<T: Copy>(&mut self, all: &[T], what: &str) -> Result<T> {
        Ok(all[self.below(all.len(), what)?])
    }

    /// The length of a list. Its items take at least a byte each, so it cannot outgrow the file.
    #[inline]
    pub(super) fn count(&mut self, limit: usize, what: &str) -> Result<usize> {
        let (start, count) = (*self, self.varint()?);
        if count > self.rest.len() as u64 {
            return start.error(format_args!("{count} {what} cannot fit in {} bytes", self.rest.len()));
        }
        if count > limit as u64 {
            return start.error(format_args!("{count} {what} are over the limit of {limit}"));
        }
        Ok(count as usize)
    }

    /// A little-endian signed integer of `width` bytes.
    pub(super) fn fixed(&mut self, width: usize) -> Result<i64> {
        let word = self.take(width as u64)?.rest.iter().rfold(0, |word, &byte| word << 8 | i64::from(byte));
        Ok(word << (64 - 8 * width) >> (64 - 8 * width))
    }

    /// One integer of `width` bytes for each dimension.
    pub(super) fn dimensions(&mut self, width: usize) -> Result<Vec<i64>> {
        (0..self.count(limits::MAX_RANK, "dimensions")?).map(|_| self.fixed(width)).collect()
    }

    /// The same, where none may be negative.
    pub(super) fn sizes<T: FromIterator<usize>>(&mut self, width: usize) -> Result<T> {
        let start = *self;
        let size = |size| usize::try_from(size).or_else(|_| start.error(format_args!("{size} is negative")));
        self.dimensions(width)?.into_iter().map(size).collect()
    }

    pub(super) fn align(&mut self, alignment: u64) -> Result<()> {
        while !((self.end - self.rest.len()) as u64).is_multiple_of(alignment) {
            if self.rest.first() != Some(&PADDING) {
                return self.error(format_args!("expected padding up to a multiple of {alignment} bytes"));
            }
            self.byte()?;
        }
        Ok(())
    }

    /// A count, padding, and that many integers of `width` bytes.
    pub(super) fn array(&mut self, width: usize, limit: usize, what: &str) -> Result<Array<'a>> {
        let len = self.count(limit, what)?;
        if len > 0 || !self.is_empty() {
            self.align(width as u64)?;
        }
        Ok(Array { len, width, words: self.take((len * width) as u64)? })
    }

    /// All the rest, as an array of offsets and the data that they point into.
    pub(super) fn table(mut self, width: usize, what: &'static str) -> Result<Table<'a>> {
        Ok(Table { offsets: self.array(width, limits::MAX_TABLE_ENTRIES, what)?, data: self })
    }
}

/// Integers of one width.
#[derive(Clone, Copy, Default)]
pub(super) struct Array<'a> {
    pub(super) len: usize,
    width: usize,
    words: Cursor<'a>,
}

impl<'a> Array<'a> {
    /// The words from `index` on.
    pub(super) fn from(&self, index: usize) -> Result<Cursor<'a>> {
        let mut words = self.words;
        words.take((index as u64).saturating_mul(self.width as u64))?;
        Ok(words)
    }

    pub(super) fn get(&self, index: usize) -> Result<u64> {
        Ok(self.from(index)?.fixed(self.width)? as u64)
    }
}

/// Entries of any length, found by their offsets.
#[derive(Clone, Copy, Default)]
pub(super) struct Table<'a> {
    offsets: Array<'a>,
    data: Cursor<'a>,
}

impl<'a> Table<'a> {
    pub(super) fn len(&self) -> usize {
        self.offsets.len
    }

    pub(super) fn entry(&self, index: usize) -> Result<Cursor<'a>> {
        let size = self.data.rest.len() as u64;
        let start = self.offsets.get(index)?;
        let end = if index + 1 < self.len() { self.offsets.get(index + 1)? } else { size };
        if start > end || end > size {
            let message = format_args!("entry {index} runs from {start} to {end} in a table of {size} bytes");
            return self.offsets.from(index)?.error(message);
        }
        let mut data = self.data;
        data.take(start)?;
        data.take(end - start)
    }
}
