//! The division of shared memory among rings, store buffers and scratch.

use std::ops::Range;

use tegula_ir::{Op, OpKind, Value};

use super::copies::BulkStores;
use super::overlap::Overlap;
use super::pipeline::BUFFER_ALIGNMENT;
use super::resources::Demand;
use super::rings::Ring;
use super::role::Role;
use super::{Facts, Setback};
use tegula_passes::analysis::flow::{result_map, tile_bytes};
use tegula_passes::layout::bits::BitMap;

/// Scratch beyond this would cost more in resident blocks or stages than it saves in rounds.
const SCRATCH_LIMIT: u32 = 32 << 10;
const MAX_STAGES: u32 = 8;
pub const TENSOR_MAP_BYTES: u32 = 128;

/// Byte ranges of the one shared arena. Rings and store buffers know their own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SharedMemory {
    /// Where tensor maps are built, before anything else uses those bytes.
    pub map_workshop: u32,
    /// A word that tells all warps the block's slot of global scratch.
    pub slot_word: u32,
    /// The barrier at which the compute warps of a cluster meet.
    pub cluster_barrier: u32,
    /// Two halves that an [`Overlap::Buffer`] fills in turn.
    pub factor_buffers: Range<u32>,
    /// For each team of a relay, a word for each ring that says where it goes on.
    pub batons: u32,
    pub producer_scratch: Range<u32>,
    /// The scratch of a relay's second team.
    pub second_scratch: Range<u32>,
    /// Last, so that only what is used of it is declared.
    pub compute_scratch: Range<u32>,
}

/// The scratch with which `role` needs no extra rounds.
fn scratch_wish(facts: &Facts, role: &Role, stores: &BulkStores) -> u32 {
    let m = facts.m;
    let bytes = |tile: Value| tile_bytes(m, tile).min(1 << 20) as u32;
    let moved = role.conversions.iter().filter(|moved| !stores.stores.contains_key(&moved.op));
    let folds = role.working.iter().filter(|(op, layout)| {
        let crosses = |map: BitMap| map.dropped() & !layout.register_mask() & !layout.lane_mask() != 0;
        matches!(m.kind(**op), OpKind::Scan | OpKind::Extract) || result_map(m, **op).is_some_and(crosses)
    });
    let folds = folds.map(|(&op, _)| (bytes(m.result(op)) * role.warps * 2).min(8 << 10));
    moved.map(|moved| bytes(moved.value)).chain(folds).max().unwrap_or(0)
}

/// What has been granted so far, and the bytes that are left.
struct Shares {
    left: u32,
    depths: Vec<u32>,
    /// Bytes for each team.
    scratch: u32,
    /// For each warp.
    store_buffers: u32,
}

impl Shares {
    fn take(&mut self, bytes: u32) -> bool {
        self.left.checked_sub(bytes).map(|rest| self.left = rest).is_some()
    }

    /// Lets the inner rings hold this many iterations' loads. Says whether all do.
    fn deepen(&mut self, rings: &[Ring], stages: u32) -> bool {
        let mut has_all = true;
        for (at, ring) in rings.iter().enumerate().filter(|(_, ring)| !ring.is_outer) {
            while self.depths[at] < stages * ring.per_iteration && self.take(ring.slot_bytes) {
                self.depths[at] += 1;
            }
            has_all &= self.depths[at] >= stages * ring.per_iteration;
        }
        has_all
    }

    fn widen_scratch(&mut self, wanted: u32, teams: u32) {
        while self.scratch < wanted && self.take(teams * self.scratch) {
            self.scratch *= 2;
        }
    }

    fn add_store_buffers(&mut self, wanted: u32, bytes: u32) {
        while self.store_buffers < wanted && self.take(bytes) {
            self.store_buffers += 1;
        }
    }
}

impl Demand<'_> {
    /// Scratch for factors that come from registers: the least that works, and what avoids slicing K.
    fn factor_scratch(&self) -> (u32, u32) {
        let (mut least, mut whole) = (0, 0);
        let is_buffered = |op: &Op| self.overlaps.values().any(|overlap| *overlap == Overlap::Buffer(*op));
        for (&op, mma) in self.mmas.iter().filter(|(op, _)| self.compute.slice.runs(**op) && !is_buffered(op))
        {
            least = least.max(self.factor_bytes(op, mma.least_depth()));
            whole = whole.max(self.factor_bytes(op, mma.factors[0].depth.len()));
        }
        (least, whole)
    }

    /// Bytes for the lowest `depth` bits of K of those factors of `op` that come from registers.
    fn factor_bytes(&self, op: Op, depth: usize) -> u32 {
        let mma = &self.mmas[&op];
        let is_ready = |&which: &usize| {
            self.pipeline.feeds_in_place(self.facts.m, self.mmas, op, which)
                || self.compute.gives_fragments(mma, which)
        };
        (0..2).filter(|which| !is_ready(which)).map(|which| mma.slice_bytes(which, depth)).sum()
    }

    /// Bytes of each of the two buffers in which overlapped products get such factors.
    fn factor_buffer(&self) -> u32 {
        let bytes = |overlap: &Overlap| match *overlap {
            Overlap::Buffer(op) => self.factor_bytes(op, self.mmas[&op].factors[0].depth.len()),
            _ => 0,
        };
        self.overlaps.values().map(bytes).max().unwrap_or(0)
    }

    /// The depth at which nothing stalls a ring for ever.
    fn overlap_depth(&self, ring: usize) -> u32 {
        let (m, per_iteration) = (self.facts.m, self.pipeline.rings[ring].per_iteration);
        let mut depth =
            if self.overlaps.is_empty() { self.pipeline.rings[ring].at_once } else { per_iteration };
        for (&op, overlap) in self.overlaps.iter() {
            let groups = self
                .pipeline
                .groups
                .iter()
                .filter(|group| group.ring == ring && m.parent_op(group.loads[0]) == Some(op));
            let groups: Vec<_> = groups.collect();
            let lagging = groups.iter().position(|group| match overlap {
                Overlap::Accumulate | Overlap::Buffer(_) | Overlap::Trail(_) => true,
                Overlap::Defer { last, .. } => group.last_user == *last,
            });
            depth = depth.max(lagging.map_or(0, |at| 2 * groups.len() - at) as u32);
        }
        depth
    }

    /// The shared memory of a kernel without a pipeline.
    pub(super) fn scratch_only(&self) -> Result<SharedMemory, Setback> {
        let (facts, (least, whole)) = (self.facts, self.factor_scratch());
        let start = if facts.has(OpKind::Alloca) { BUFFER_ALIGNMENT } else { 0 };
        let budget = facts.request.target.shared_for_each_of(self.promised.unwrap_or(1)) - start;
        if least > budget && self.promised.is_some() {
            return Err(Setback::Occupancy(format!("a product needs {least} bytes of shared memory")));
        } else if least > budget {
            let message = format!(
                "a product needs {least} bytes of shared memory, and {} has {budget}; use smaller tiles",
                facts.request.target
            );
            return Err(Setback::Fatal(facts.m.entry_error(facts.entry, message)));
        }
        let wanted =
            if facts.has(OpKind::Print) { budget } else { whole.min(96 << 10).max(least).max(SCRATCH_LIMIT) };
        Ok(SharedMemory { compute_scratch: start..start + wanted.min(budget), ..SharedMemory::default() })
    }

    /// Bytes of one store buffer for every warp.
    fn store_bytes(&self) -> u32 {
        self.bulk_stores.buffer_bytes() * self.compute.warps * self.teams
    }

    fn baton_bytes(&self) -> u32 {
        if self.teams > 1 { 4 * self.teams * self.pipeline.rings.len() as u32 } else { 0 }
    }

    /// Bytes of barriers and other words.
    fn control_bytes(&self) -> u32 {
        let slots: u32 = self.pipeline.rings.iter().map(|ring| MAX_STAGES * ring.per_iteration).sum();
        (16 + 16 * slots + self.baton_bytes()).next_multiple_of(128)
    }

    fn producer_scratch(&self) -> u32 {
        let wish = self.producer.map_or(0, |role| scratch_wish(self.facts, role, &BulkStores::default()));
        wish.clamp(128, 2048).next_multiple_of(128)
    }

    /// Divides the shared memory of one of `resident` blocks. If `is_frugal`, takes any division that works;
    /// otherwise only one that is fast.
    pub(super) fn divide(&mut self, resident: u32, is_frugal: bool) -> Option<SharedMemory> {
        let (facts, rings) = (self.facts, &self.pipeline.rings);
        let (least_factors, factors) = self.factor_scratch();
        let wish = scratch_wish(facts, self.compute, self.bulk_stores);
        let padding = if least_factors > 0 { BUFFER_ALIGNMENT } else { 0 };
        let mut shares = Shares {
            left: facts.request.target.shared_for_each_of(resident),
            depths: (0..rings.len()).map(|ring| self.overlap_depth(ring)).collect(),
            scratch: least_factors.max(wish.min(4096)).max(256).next_multiple_of(128),
            store_buffers: 1,
        };
        let fixed =
            self.control_bytes() + self.producer_scratch() + 2 * self.factor_buffer() + self.store_bytes();
        let mut slots =
            shares.depths.iter().zip(rings).map(|(depth, ring)| depth.checked_mul(ring.slot_bytes));
        let least = slots.try_fold(fixed + self.teams * (shares.scratch + padding), |sum, bytes| {
            sum.checked_add(bytes?)
        })?;
        shares.take(least).then_some(())?;

        // In order of worth. One product an iteration leaves less time for a load to arrive than two do.
        let most_stages = facts.request.tuning.pipeline.unwrap_or(MAX_STAGES);
        let deepen = |shares: &mut Shares, stages: u32| shares.deepen(rings, stages.min(most_stages));
        let add_store_buffers = |shares: &mut Shares, usual: u32| {
            shares.add_store_buffers(
                facts.request.tuning.store_buffers.unwrap_or(usual).min(8),
                self.store_bytes(),
            )
        };
        let loads: u32 = rings.iter().filter(|ring| !ring.is_outer).map(|ring| ring.per_iteration).sum();
        let has_a_stage = deepen(&mut shares, 1);
        let is_chain = loads > 1 && !self.only_accumulates();
        let is_fast = deepen(&mut shares, 2) & (is_chain || deepen(&mut shares, 3));
        if !(is_fast || is_frugal || (self.is_lean && has_a_stage && is_chain)) {
            return None;
        }
        shares.widen_scratch(factors, self.teams);
        add_store_buffers(&mut shares, 1);
        deepen(&mut shares, 4);
        add_store_buffers(&mut shares, 2);
        shares.widen_scratch(wish.min(SCRATCH_LIMIT), self.teams);
        for stages in 5..=MAX_STAGES {
            deepen(&mut shares, stages);
        }
        add_store_buffers(&mut shares, 4);
        self.place(shares, padding.max(128))
    }

    /// Gives each share its offset.
    fn place(&mut self, shares: Shares, scratch_alignment: u32) -> Option<SharedMemory> {
        let mut end = 0u32;
        let mut place = |bytes: u32, alignment: u32| {
            end = end.next_multiple_of(alignment) + bytes;
            end - bytes..end
        };
        for (ring, depth) in self.pipeline.rings.iter_mut().zip(shares.depths) {
            (ring.depth, ring.offset) = (depth, place(depth * ring.slot_bytes, 1).start);
        }
        self.bulk_stores.buffers = shares.store_buffers;
        self.bulk_stores.offset = place(shares.store_buffers * self.store_bytes(), 1).start;
        let factor_buffers = place(2 * self.factor_buffer(), 1);
        let control = place(self.control_bytes(), 1).start;
        let mut barriers = control + 16;
        for ring in &mut self.pipeline.rings {
            ring.barriers = barriers;
            barriers += 16 * ring.depth;
        }
        (self.tensor_maps * TENSOR_MAP_BYTES <= control).then(|| SharedMemory {
            map_workshop: 0,
            slot_word: control,
            cluster_barrier: control + 8,
            batons: barriers,
            factor_buffers,
            producer_scratch: place(self.producer_scratch(), 1),
            second_scratch: place((self.teams - 1) * shares.scratch, scratch_alignment),
            compute_scratch: place(shares.scratch, scratch_alignment),
        })
    }
}
