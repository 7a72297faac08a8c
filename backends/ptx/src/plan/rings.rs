//! Which staged loads share a slot, and which slots share a ring.

use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::{Module, Op, Region, Value};

use super::Facts;
use super::copies::{Copy, TensorMap};
use super::mma::{Engine, Mma, is_mma};
use super::pipeline::{BUFFER_ALIGNMENT, Pipeline};
use super::role::Role;
use tegula_passes::analysis::flow::ancestor_in;
use tegula_passes::layout::bits::ones;

/// Loads that share a slot, and so its barriers.
#[derive(Clone, Debug)]
pub struct Group {
    pub loads: Vec<Op>,
    pub ring: usize,
    /// The op of the loads' region after which the slot is free.
    pub last_user: Op,
    /// Whether the compute warps read it with their own instructions, not only through `wgmma`.
    pub is_read_by_threads: bool,
    pub is_read_by_wgmma: bool,
    bytes: u32,
}

#[derive(Clone, Debug)]
pub struct Ring {
    pub copy: Copy,
    pub slot_bytes: u32,
    /// Whether the other block of the cluster writes to it too.
    pub is_multicast: bool,
    /// The most slots that one iteration of a loop takes.
    pub per_iteration: u32,
    /// The most slots that are in use together.
    pub at_once: u32,
    /// Whether its loads are outside the innermost loops, and so are seldom waited for.
    pub is_outer: bool,
    pub depth: u32,
    /// Where the slots start in shared memory.
    pub offset: u32,
    /// Where the barriers start: one for each slot that says that it is full, then one that it is empty.
    pub barriers: u32,
}

impl Pipeline {
    /// The bit along which each block of the cluster needs only its own half of a load, or zero.
    fn split_of(&self, m: &Module, compute: &Role, mmas: &FxHashMap<Op, Mma>, load: Op) -> u32 {
        let mut offsets = Vec::new();
        for tile in self.tiles_of(m, load) {
            let factors = m.uses(tile).filter(|usage| self.feeds_in_place(m, mmas, usage.op, usage.index));
            let factors = factors.map(|usage| &mmas[&usage.op].factors[usage.index].fragments);
            offsets.extend(
                factors
                    .chain(compute.layouts.get(&tile))
                    .map(|read| self.tiles[&tile].layout.offset(read.block())),
            );
        }
        let whole = &self.tiles[&m.result(load)].layout;
        ones(whole.all()).find(|&bit| offsets.iter().all(|&offset| offset == whole.offset(bit))).unwrap_or(0)
    }

    /// Puts the loads into groups and the groups into rings. Depths wait for the budget.
    pub(super) fn form_rings(
        &mut self,
        facts: &Facts,
        compute: &Role,
        mmas: &FxHashMap<Op, Mma>,
        cluster: u32,
        tensor_maps: &mut Vec<TensorMap>,
    ) {
        let m = facts.m;
        let position: FxHashMap<Op, usize> = facts.ops().enumerate().map(|(at, op)| (op, at)).collect();
        let loads: Vec<Op> = facts.ops().filter(|op| self.loads.contains_key(op)).collect();
        let mut multicast = Vec::new();
        for &load in &loads {
            let split = if cluster > 1 { self.split_of(m, compute, mmas, load) } else { 0 };
            self.lay_out(facts, load, split);
            let layout = &self.tiles[&m.result(load)].layout;
            let bytes = layout.bytes().next_multiple_of(BUFFER_ALIGNMENT);
            let mut is_multicast = false;
            if self.loads[&load].copy == Copy::Tensor {
                is_multicast = cluster > 1 && split == 0 && layout.bytes() >= 2 * BUFFER_ALIGNMENT;
                let map = TensorMap::for_load(facts, load, layout, self.loads[&load].rounds, is_multicast);
                self.maps.insert(load, map.intern(tensor_maps));
            }
            let (last_user, [is_read_by_threads, is_read_by_wgmma]) =
                self.readers(facts, compute, mmas, load, &position);
            if !self.groups.last().is_some_and(|group| self.may_join(facts, compute, group, load, last_user))
            {
                self.groups.push(Group {
                    loads: Vec::new(),
                    ring: 0,
                    last_user,
                    is_read_by_threads,
                    is_read_by_wgmma,
                    bytes: 0,
                });
                multicast.push(false);
            }
            let at = self.groups.len() - 1;
            let group = &mut self.groups[at];
            self.loads.entry(load).and_modify(|staged| (staged.group, staged.offset) = (at, group.bytes));
            group.loads.push(load);
            group.bytes += bytes;
            group.is_read_by_threads |= is_read_by_threads;
            group.is_read_by_wgmma |= is_read_by_wgmma;
            multicast[at] |= is_multicast;
        }
        let regions: FxHashSet<Region> = loads.iter().map(|&load| m.parent(load)).collect();
        let outer: FxHashSet<Region> =
            loads.iter().flat_map(|&load| m.ancestors(load)).map(|op| m.parent(op)).collect();
        let mut last_uses = FxHashMap::<(usize, Region), Vec<usize>>::default();
        for (group, is_multicast) in self.groups.iter_mut().zip(multicast) {
            let region = m.parent(group.loads[0]);
            let is_outer = regions.len() > 1 && outer.contains(&region);
            let (copy, slot_bytes) = (self.loads[&group.loads[0]].copy, group.bytes);
            // An outer group holds its slot while inner ones come and go, which would stop a shared ring.
            let fits = |ring: &Ring| {
                (ring.copy, ring.slot_bytes, ring.is_multicast, ring.is_outer)
                    == (copy, slot_bytes, is_multicast, false)
            };
            group.ring = self.rings.iter().position(|ring| !is_outer && fits(ring)).unwrap_or_else(|| {
                let (per_iteration, at_once, depth, offset, barriers) = (0, 0, 0, 0, 0);
                self.rings.push(Ring {
                    copy,
                    slot_bytes,
                    is_multicast,
                    per_iteration,
                    at_once,
                    is_outer,
                    depth,
                    offset,
                    barriers,
                });
                self.rings.len() - 1
            });
            let (ring, taken) =
                (&mut self.rings[group.ring], last_uses.entry((group.ring, region)).or_default());
            taken.push(position[&group.last_user]);
            // Slots are taken in turn, so none is free before the oldest that is still in use.
            let oldest =
                taken.iter().position(|&last_use| last_use >= position[&group.loads[0]]).unwrap_or(0);
            ring.at_once = ring.at_once.max((taken.len() - oldest) as u32);
            ring.per_iteration = ring.per_iteration.max(taken.len() as u32);
        }
    }

    /// The last op of the load's region that reads its buffer, and whether threads, and `wgmma`, do.
    fn readers(
        &self,
        facts: &Facts,
        compute: &Role,
        mmas: &FxHashMap<Op, Mma>,
        load: Op,
        position: &FxHashMap<Op, usize>,
    ) -> (Op, [bool; 2]) {
        let m = facts.m;
        let (mut last, mut readers) = (load, [false; 2]);
        for tile in self.tiles_of(m, load) {
            let products = m.uses(tile).filter(|usage| self.feeds_in_place(m, mmas, usage.op, usage.index));
            let unloaded = m.def_op(tile).filter(|_| compute.is_held(tile));
            for reader in products.map(|usage| usage.op).chain(unloaded).filter(|&op| compute.slice.runs(op))
            {
                readers[usize::from(mmas.get(&reader).is_some_and(|mma| mma.engine == Engine::Warpgroup))] =
                    true;
                let outer = ancestor_in(m, reader, m.parent(load)).unwrap_or(load);
                last = std::cmp::max_by_key(last, outer, |op| position[op]);
            }
        }
        (last, readers)
    }

    /// A group is waited for once, at its last load, so nothing may need the others before that.
    fn may_join(&self, facts: &Facts, compute: &Role, group: &Group, load: Op, last_user: Op) -> bool {
        let (m, first) = (facts.m, group.loads[0]);
        let mut between =
            std::iter::successors(Some(first), |&op| m.next_op(op)).take_while(|&op| op != load);
        group.last_user == last_user
            && self.loads[&first].copy == self.loads[&load].copy
            && between.all(|op| {
                let is_unloaded = |&tile: &Value| self.tiles.contains_key(&tile) && compute.is_held(tile);
                m.regions(op).is_empty()
                    && !is_mma(m, op)
                    && !m.kind(op).effects().writes()
                    && !m.results(op).iter().any(is_unloaded)
            })
    }
}
