//! The recent accesses to each word of memory, and the check that a new one is ordered after them.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tegula_ir::limits::EMULATOR_TRACKED_BYTES;

use crate::clock::{Agent, Knowledge, View};
use crate::fault::Site;

const PAGE_BYTES: u64 = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manner {
    Plain,
    /// Atomic, or at least relaxed: it does not conflict with its like.
    Strong,
    /// Through the read-only cache.
    NonCoherent,
    /// By `cp.async`.
    Copy,
    /// By TMA or `wgmma`, which see ordinary accesses only through a proxy fence.
    AsyncProxy,
    /// The same, and atomic.
    AsyncReduction,
    /// TMA's fetch of its map, which has fences of its own.
    MapFetch,
}

impl Manner {
    fn is_strong(self) -> bool {
        matches!(self, Manner::Strong | Manner::AsyncReduction)
    }

    fn is_async_proxy(self) -> bool {
        matches!(self, Manner::AsyncProxy | Manner::AsyncReduction)
    }
}

/// An access, by whom, and the thread that issues it.
#[derive(Clone, Copy)]
pub(crate) struct Touch<'a> {
    pub issuer: &'a Knowledge,
    pub lane: usize,
    pub agent: Agent,
    pub time: u32,
    pub site: Site,
    pub manner: Manner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Read,
    Write,
    /// A write of the bytes that are already there.
    Rewrite,
}

/// Like accesses to one word by up to 32 neighbouring agents.
#[derive(Clone, Copy)]
struct Record {
    agents: u32,
    time: u32,
    site: Site,
    group: u16,
    bytes: u8,
    manner: Manner,
}

type Records = SmallVec<[Record; 1]>;

#[derive(Clone, Default)]
struct Word {
    writes: Records,
    reads: Records,
}

/// An earlier access that a new one is not properly ordered after.
pub(crate) struct Conflict {
    pub agent: Agent,
    pub site: Site,
    pub manner: Manner,
    pub wrote: bool,
    /// It is ordered, and that is not enough.
    pub ordered: bool,
}

pub(crate) struct Shadow {
    fenced: View,
    pages: FxHashMap<u64, Vec<Word>>,
}

impl Shadow {
    /// `fenced` is the view that a proxy fence for this memory gives.
    pub fn new(fenced: View) -> Shadow {
        Shadow { fenced, pages: FxHashMap::default() }
    }

    pub fn clear(&mut self) {
        self.pages.clear();
    }

    pub fn access(
        &mut self,
        touch: &Touch,
        effect: Effect,
        mut address: u64,
        length: usize,
    ) -> Result<(), Conflict> {
        if self.pages.len() as u64 * PAGE_BYTES > EMULATOR_TRACKED_BYTES {
            self.clear();
        }
        let end = address + length as u64;
        while address < end {
            let page = self
                .pages
                .entry(address / PAGE_BYTES)
                .or_insert_with(|| vec![Word::default(); PAGE_BYTES as usize / 4]);
            let page_end = end.min((address | (PAGE_BYTES - 1)) + 1);
            while address < page_end {
                let next = page_end.min((address | 3) + 1);
                let bytes = ((1u8 << (next - address)) - 1) << (address & 3);
                page[(address % PAGE_BYTES / 4) as usize].access(touch, effect, bytes, self.fenced)?;
                address = next;
            }
        }
        Ok(())
    }
}

impl Word {
    #[inline]
    fn access(&mut self, touch: &Touch, effect: Effect, bytes: u8, fenced: View) -> Result<(), Conflict> {
        let mut supersedes = !touch.manner.is_strong();
        for record in self.writes.iter().filter(|record| record.bytes & bytes != 0) {
            // The replicas of an element may all store it, and so may a tile's elements whose pointers are the same.
            let is_same_store = record.site == touch.site
                || (fenced == View::FencedGlobal
                    && (record.manner, touch.manner) == (Manner::Plain, Manner::Plain));
            if effect == Effect::Rewrite && is_same_store && !touch.manner.is_async_proxy() {
                supersedes = false;
            } else {
                record.check(touch, true, fenced)?;
            }
        }
        if effect == Effect::Read {
            remember(&mut self.reads, touch, bytes);
            return Ok(());
        }
        // A read of global memory has its value before anything that is ordered after it starts.
        let after_reads = if fenced == View::FencedShared { fenced } else { View::Ordered };
        for record in self.reads.iter().filter(|record| record.bytes & bytes != 0) {
            record.check(touch, false, after_reads)?;
        }
        if supersedes {
            for records in [&mut self.writes, &mut self.reads] {
                records.retain(|record| {
                    record.bytes &= !bytes;
                    record.bytes != 0
                });
            }
        }
        remember(&mut self.writes, touch, bytes);
        Ok(())
    }
}

impl Record {
    #[inline]
    fn check(&self, touch: &Touch, wrote: bool, fenced: View) -> Result<(), Conflict> {
        if self.manner.is_strong() && touch.manner.is_strong() {
            return Ok(());
        }
        let crosses =
            touch.manner.is_async_proxy() && !self.manner.is_async_proxy() && self.manner != Manner::MapFetch;
        for agent in crate::warp::lanes(self.agents).map(|lane| u32::from(self.group) * 32 + lane as u32) {
            let knows = |view| touch.issuer.knows(touch.lane, agent, self.time, view);
            if touch.manner == Manner::NonCoherent || !knows(if crosses { fenced } else { View::Ordered }) {
                let ordered = knows(View::Ordered);
                return Err(Conflict { agent, site: self.site, manner: self.manner, wrote, ordered });
            }
        }
        Ok(())
    }
}

/// Adds an access, in place of the agent's earlier ones of its kind.
#[inline]
fn remember(records: &mut Records, touch: &Touch, bytes: u8) {
    let Touch { time, site, manner, .. } = *touch;
    let (group, agents) = ((touch.agent / 32) as u16, 1 << (touch.agent % 32));
    let mut merged = false;
    records.retain(|record| {
        if (record.group, record.bytes, record.manner) == (group, bytes, manner) {
            let same = (record.time, record.site) == (time, site);
            record.agents = if same { record.agents | agents } else { record.agents & !agents };
            merged |= same;
        }
        record.agents != 0
    });
    if !merged {
        records.push(Record { agents, time, site, group, bytes, manner });
    }
}
