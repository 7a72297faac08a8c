//! A word for each byte of memory, which is 0 at first. The race checker keeps each byte's history in it.

use std::ops::Range;

use rustc_hash::FxHashMap;

pub(crate) const SHADOW_PAGE: u64 = 1 << 12;

/// Each word stands for an equal share of the page: the largest that no access has cut.
struct Page(Vec<u32>);

impl Page {
    /// The logarithm of the bytes to a word, once those are few enough for `bytes` to be whole words.
    fn grain_for(&mut self, bytes: &Range<u64>) -> u32 {
        let wanted = (bytes.start | bytes.end | SHADOW_PAGE).trailing_zeros();
        let grain = SHADOW_PAGE.ilog2() - self.0.len().ilog2();
        if wanted < grain {
            let mut finer = vec![0; (SHADOW_PAGE >> wanted) as usize];
            finer.chunks_mut(1 << (grain - wanted)).zip(&self.0).for_each(|(words, &word)| words.fill(word));
            self.0 = finer;
        }
        grain.min(wanted)
    }
}

#[derive(Default)]
pub(crate) struct Shadow(FxHashMap<u64, Page>);

impl Shadow {
    /// Replaces the word of each of `bytes`, asking `change` once for neighbours that are equal. An error comes
    /// with the address that it is for.
    #[inline]
    pub(crate) fn update<E>(
        &mut self,
        bytes: Range<u64>,
        mut change: impl FnMut(u32) -> Result<u32, E>,
    ) -> Result<(), (u64, E)> {
        for number in bytes.start / SHADOW_PAGE..bytes.end.div_ceil(SHADOW_PAGE) {
            let base = number * SHADOW_PAGE;
            let within = bytes.start.saturating_sub(base)..(bytes.end - base).min(SHADOW_PAGE);
            let page = self.0.entry(number).or_insert_with(|| Page(vec![0]));
            let grain = page.grain_for(&within);
            let mut address = base + within.start;
            let words = &mut page.0[(within.start >> grain) as usize..(within.end >> grain) as usize];
            // Usually all are equal, and this test vectorises.
            if words.iter().fold(0, |difference, word| difference | (word ^ words[0])) == 0 {
                words.fill(change(words[0]).map_err(|error| (address, error))?);
                continue;
            }
            for equal in words.chunk_by_mut(u32::eq) {
                equal.fill(change(equal[0]).map_err(|error| (address, error))?);
                address += (equal.len() as u64) << grain;
            }
        }
        Ok(())
    }

    /// Like [`Shadow::update`], for aligned elements of `width` bytes that lie `step` bytes apart.
    #[inline]
    pub(crate) fn update_spaced<E>(
        &mut self,
        bytes: Range<u64>,
        width: u64,
        step: u64,
        mut change: impl FnMut(u32) -> Result<u32, E>,
    ) -> Result<(), (u64, E)> {
        let (mut address, mut latest) = (bytes.start, None);
        while address < bytes.end {
            let page = self.0.entry(address / SHADOW_PAGE).or_insert_with(|| Page(vec![0]));
            let (grain, end) =
                (page.grain_for(&(0..width)), bytes.end.min((address + 1).next_multiple_of(SHADOW_PAGE)));
            while address < end {
                for word in
                    &mut page.0[((address % SHADOW_PAGE) >> grain) as usize..][..(width >> grain) as usize]
                {
                    let new = match latest {
                        Some((old, new)) if old == *word => new,
                        _ => change(*word).map_err(|error| (address, error))?,
                    };
                    latest = Some((std::mem::replace(word, new), new));
                }
                address += step;
            }
        }
        Ok(())
    }

    /// Clears every page that `bytes` touch.
    pub(crate) fn forget(&mut self, bytes: Range<u64>) {
        for number in bytes.start / SHADOW_PAGE..bytes.end.div_ceil(SHADOW_PAGE) {
            self.0.remove(&number);
        }
    }
}
