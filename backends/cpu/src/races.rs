//! Finds conflicting accesses that nothing orders.
//!
//! Each executed memory op is an event. A token is the set of events that come before whatever takes it; a release
//! publishes that set at its address, and an acquire joins what it finds there. Each byte remembers its accesses back
//! to the last weak write, and a new access must come after every one that it conflicts with.
//!
//! Most buffers are only read, and reads cannot race with each other. So a buffer's reads are put aside until its first write.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::Op;

use crate::runs::Reads;
use crate::shadow::Shadow;

/// The most memory for reads that are put aside.
const MAX_DEFERRED_BYTES: usize = 1 << 27;

/// A set of events, as sorted half-open ranges that do not touch.
#[derive(Clone, Debug, Default)]
pub(crate) struct Past(Option<Arc<[(u32, u32)]>>);

impl Past {
    fn ranges(&self) -> &[(u32, u32)] {
        self.0.as_deref().unwrap_or_default()
    }

    fn contains(&self, event: u32) -> bool {
        let ranges = self.ranges();
        ranges.get(ranges.partition_point(|range| range.1 <= event)).is_some_and(|range| range.0 <= event)
    }

    /// The work of joining with this set.
    pub(crate) fn cost(&self) -> usize {
        self.ranges().len()
    }

    pub(crate) fn join(&self, other: &Past) -> Past {
        match (&self.0, &other.0) {
            (None, _) => other.clone(),
            (Some(a), Some(b)) if !Arc::ptr_eq(a, b) => self.with(b),
            _ => self.clone(),
        }
    }

    fn with(&self, more: &[(u32, u32)]) -> Past {
        let mut ranges = [self.ranges(), more].concat();
        ranges.sort();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1;
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        Past(Some(ranges.into()))
    }
}

/// Among which accesses an access is atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    Weak,
    Block,
    Device,
}

/// One execution of a memory op.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Event {
    pub op: Op,
    pub block: [u32; 3],
    pub reads: bool,
    pub writes: bool,
    pub strength: Strength,
    pub acquires: bool,
    pub releases: bool,
}

impl Event {
    fn conflicts_with(&self, other: &Event) -> bool {
        let needed = if self.block == other.block { Strength::Block } else { Strength::Device };
        (self.writes || other.writes) && self.strength.min(other.strength) < needed
    }
}

/// A link in the list of a byte's accesses, newest first. Bytes with one history share their list.
#[derive(Clone, Copy, Default)]
struct Link {
    event: u32,
    /// The next link of any kind, the next write, and the next that is not atomic across the device; 0 ends a list.
    next: [u32; 3],
}

const ANY: usize = 0;
const WRITE: usize = 1;
const NARROW: usize = 2;

/// An event that is under way.
pub(crate) struct Access {
    id: u32,
    event: Event,
    /// What its token brought, the event itself, and what it has acquired so far.
    after: Past,
    published: Past,
    /// The list that this event has turned each list into.
    extended: FxHashMap<u32, u32>,
    /// The latest of those, which is nearly always the next one wanted.
    latest: Option<(u32, u32)>,
}

impl Access {
    fn new(id: u32, event: Event) -> Access {
        let (after, published, extended) = Default::default();
        Access { id, event, after, published, extended, latest: None }
    }

    pub(crate) fn finish(self) -> Past {
        self.after
    }
}

/// What the last atomic write to an address left there for an acquire.
struct Release {
    past: Past,
    block: [u32; 3],
    strength: Strength,
}

pub(crate) struct Races {
    events: Vec<Event>,
    links: Vec<Link>,
    shadow: Shadow,
    released: FxHashMap<u64, Release>,
    /// The address of each buffer that has been written.
    written: FxHashSet<u64>,
    /// The reads of each other buffer, with their events.
    deferred: FxHashMap<u64, Vec<(u32, Reads)>>,
    deferred_bytes: usize,
}

impl Races {
    pub(crate) fn new() -> Races {
        Races {
            events: vec![],
            links: vec![Link::default()],
            shadow: <_>::default(),
            released: <_>::default(),
            written: <_>::default(),
            deferred: <_>::default(),
            deferred_bytes: 0,
        }
    }

    pub(crate) fn begin(&mut self, event: Event, before: Past) -> Access {
        let id = self.events.len() as u32;
        self.events.push(event);
        let after = before.with(&[(id, id + 1)]);
        let published = if event.releases { after.clone() } else { Past::default() };
        Access { after, published, ..Access::new(id, event) }
    }

    pub(crate) fn may_defer_reads(&self, buffer: u64) -> bool {
        self.deferred_bytes < MAX_DEFERRED_BYTES && !self.written.contains(&buffer)
    }

    pub(crate) fn defer_read(&mut self, buffer: u64, access: &Access, mut reads: Reads) {
        self.deferred_bytes += reads.shrink() + size_of::<Reads>();
        self.deferred.entry(buffer).or_default().push((access.id, reads));
    }

    /// Records the reads of a buffer that were put aside.
    pub(crate) fn note_write(&mut self, buffer: u64) {
        if !self.written.insert(buffer) {
            return;
        }
        for (id, reads) in self.deferred.remove(&buffer).unwrap_or_default() {
            let (mut access, runs) = (Access::new(id, self.events[id as usize]), reads.into_runs());
            for run in &runs.list {
                self.touch(&mut access, run.address, runs.width, run.count as usize, runs.memory_step)
                    .expect("nothing has written the buffer");
            }
        }
    }

    /// Records that `access` touches `count` elements of `width` bytes that lie `step` elements apart; just one, if it is atomic.
    ///
    /// Gives whether it has touched any of them before; or which of them races, and with what event.
    pub(crate) fn touch(
        &mut self,
        access: &mut Access,
        address: u64,
        width: usize,
        count: usize,
        step: usize,
    ) -> Result<bool, (usize, Event)> {
        let (bytes, spacing) =
            (address..address + (((count - 1) * step + 1) * width) as u64, step.max(1) * width);
        if access.event.strength != Strength::Weak {
            self.synchronize(access, address);
        } else if access.event.writes && !self.released.is_empty() {
            bytes.clone().step_by(spacing).for_each(|address| drop(self.released.remove(&address)));
        }
        let Races { events, links, shadow, .. } = self;
        let mut touched_before = false;
        let change = |list| match access.latest {
            Some((old, new)) if old == list => Ok(new),
            _ if list != 0 && links[list as usize].event == access.id => {
                touched_before = true;
                Ok(list)
            }
            _ => {
                let known = access.extended.get(&list).copied();
                let new = known.map_or_else(|| extend(events, links, access, list), Ok)?;
                access.latest = Some((list, new));
                Ok(new)
            }
        };
        let updated = match step {
            0 | 1 => shadow.update(bytes, change),
            _ => shadow.update_spaced(bytes, width as u64, spacing as u64, change),
        };
        updated.map(|()| touched_before).map_err(|(at, other)| ((at - address) as usize / spacing, other))
    }

    /// Drops the history of memory that has been freed, and that shares no page with any other.
    pub(crate) fn forget(&mut self, addresses: Range<u64>) {
        self.shadow.forget(addresses.clone());
        if !self.released.is_empty() {
            addresses.for_each(|address| drop(self.released.remove(&address)));
        }
    }

    fn synchronize(&mut self, access: &mut Access, address: u64) {
        let Event { block, reads, writes, strength, acquires, .. } = access.event;
        let in_scope =
            |release: &&Release| release.block == block || release.strength.min(strength) == Strength::Device;
        let found = self.released.get(&address).filter(in_scope).map(|release| release.past.clone());
        let found = found.unwrap_or_default();
        if acquires {
            access.after = access.after.join(&found);
        }
        if writes {
            // A read-modify-write passes on what was released before it.
            let past = if reads { found.join(&access.published) } else { access.published.clone() };
            self.released.insert(address, Release { past, block, strength });
        }
    }
}

/// Checks `access` against a list of earlier ones, and gives the list that has it in front.
fn extend(events: &[Event], links: &mut Vec<Link>, access: &mut Access, list: u32) -> Result<u32, Event> {
    let new = access.event;
    let relevant = match (new.strength, new.writes) {
        (Strength::Device, _) => NARROW,
        (_, true) => ANY,
        (_, false) => WRITE,
    };
    let mut at = list;
    while at != 0 {
        let Link { event, next } = links[at as usize];
        if new.conflicts_with(&events[event as usize]) && !access.after.contains(event) {
            return Err(events[event as usize]);
        }
        at = next[relevant];
    }
    let mut next = [0; 3];
    if list != 0 && !(new.writes && new.strength == Strength::Weak) {
        let head = links[list as usize];
        let old = &events[head.event as usize];
        next[ANY] = list;
        next[WRITE] = if old.writes { list } else { head.next[WRITE] };
        next[NARROW] = if old.strength < Strength::Device { list } else { head.next[NARROW] };
    }
    links.push(Link { event: access.id, next });
    access.extended.insert(list, links.len() as u32 - 1);
    Ok(links.len() as u32 - 1)
}
