//! Blocks on a multiprocessor, registers, and the division of shared memory.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tegula_ir::{Op, OpKind, Value};

use super::copies::{BulkStores, Copy};
use super::mma::{Engine, Mma};
use super::overlap::Overlap;
use super::pipeline::{BUFFER_ALIGNMENT, Pipeline};
use super::role::Role;
use super::{Facts, Plan, Remark, Setback};
use crate::analysis::flow::tile_bytes;
use crate::target::Arch;

const REGISTER_FILE: u32 = 65536;
/// Registers that a thread needs beside its tiles.
const SPARE_REGISTERS: u32 = 40;
/// What a producer that only starts tensor copies keeps, unless the others are short.
const TENSOR_PRODUCER_REGISTERS: u32 = 40;
/// Scratch beyond this would cost more in resident blocks or stages than it saves in rounds.
const SCRATCH_LIMIT: u32 = 32 << 10;
const MAX_STAGES: u32 = 8;
pub const TENSOR_MAP_BYTES: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    /// Blocks on each multiprocessor that the plan counts on; 0 leaves that to the assembler.
    pub resident: u32,
    /// Warps launched beside those that compute. Registers change hands by whole warpgroups, so some may idle.
    pub producer_warps: u32,
    /// Registers of each thread at launch.
    pub at_launch: Option<u32>,
    /// Registers of a computing and of a producing thread, once the producer has given its share away.
    pub rebalanced: Option<(u32, u32)>,
}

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
    pub producer_scratch: Range<u32>,
    /// Last, so that only what is used of it is declared.
    pub compute_scratch: Range<u32>,
}

pub(super) struct Demand<'a> {
    pub facts: &'a Facts<'a>,
    pub compute: &'a Role,
    pub producer: Option<&'a Role>,
    pub mmas: &'a FxHashMap<Op, Mma>,
    pub is_lean: bool,
    pub pressure: u32,
    pub tensor_maps: u32,
    pub pipeline: &'a mut Pipeline,
    pub bulk_stores: &'a mut BulkStores,
    pub overlaps: &'a mut FxHashMap<Op, Overlap>,
}

/// The scratch with which `role` needs no extra rounds.
fn scratch_wish(facts: &Facts, role: &Role, stores: &BulkStores) -> u32 {
    let m = facts.m;
    let bytes = |tile: Value| tile_bytes(m, tile).min(1 << 20) as u32;
    let moved = role.conversions.iter().filter(|moved| !stores.stores.contains_key(&moved.op));
    let folds = role.working.iter().filter(|(op, layout)| {
        let crosses = |map: crate::layout::bits::BitMap| {
            map.dropped() & !layout.register_mask() & !layout.lane_mask() != 0
        };
        matches!(m.kind(**op), OpKind::Scan | OpKind::Extract)
            || crate::analysis::flow::result_map(m, **op).is_some_and(crosses)
    });
    let folds = folds.map(|(&op, _)| (bytes(m.result(op)) * role.warps * 2).min(8 << 10));
    moved.map(|moved| bytes(moved.value)).chain(folds).max().unwrap_or(0)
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
                Overlap::Accumulate | Overlap::Buffer(_) => true,
                Overlap::Defer { last, .. } => group.last_user == *last,
            });
            depth = depth.max(lagging.map_or(0, |at| 2 * groups.len() - at) as u32);
        }
        depth
    }

    fn registers(&self, resident: u32) -> Option<Registers> {
        let (compute, needed) =
            (self.compute.warps, self.pressure / (32 * self.compute.warps) + SPARE_REGISTERS);
        let is_short = resident == 1 && needed * 32 * (compute + 4) > REGISTER_FILE;
        let rebalances = self.facts.request.arch == Arch::Sm90
            && compute % 4 == 0
            && (is_short || self.mmas.values().any(|mma| mma.engine == Engine::Warpgroup))
            && self.facts.may_rebalance_registers();
        let producer_warps = if rebalances { 4 } else { self.producer.map_or(0, |role| role.warps) };
        // Each quarter of a multiprocessor has its own registers, and a warp lives in one quarter.
        let at_launch =
            (REGISTER_FILE / 32 / (resident * (compute + producer_warps)).next_multiple_of(4) / 8 * 8)
                .min(248);
        let kept = self.pipeline.rings.iter().map(|ring| match ring.copy {
            Copy::Tensor => TENSOR_PRODUCER_REGISTERS,
            Copy::Async => 72,
            Copy::Registers => 104,
        });
        let gain = |kept: u32| at_launch.saturating_sub(kept) * producer_warps / compute / 8 * 8;
        let kept = match kept.max().unwrap_or(0) {
            TENSOR_PRODUCER_REGISTERS
                if rebalances && at_launch + gain(TENSOR_PRODUCER_REGISTERS) < needed =>
            {
                24
            }
            kept => kept,
        };
        let gained = gain(kept);
        let rebalanced =
            (rebalances && gained > 0 && at_launch < 232).then(|| ((at_launch + gained).min(240), kept));
        // The assembler wants room for the widest instruction at launch, whatever a thread gains later.
        let warpgroup = self.mmas.values().filter(|mma| mma.engine == Engine::Warpgroup);
        let widest =
            warpgroup.map(|mma| (1 << mma.instruction_columns()) / 2 + SPARE_REGISTERS).max().unwrap_or(0);
        let enough = at_launch >= kept.max(widest) && rebalanced.map_or(at_launch, |split| split.0) >= needed;
        (enough || resident == 1).then_some(Registers {
            resident,
            producer_warps,
            at_launch: Some(at_launch),
            rebalanced,
        })
    }

    /// Divides the shared memory of one of `resident` blocks. If `is_frugal`, takes any division that works;
    /// otherwise only one that is fast.
    fn divide(&mut self, resident: u32, is_frugal: bool) -> Option<SharedMemory> {
        let (facts, arch) = (self.facts, self.facts.request.arch);
        let budget = arch.shared_budget().min(arch.shared_per_multiprocessor() / resident - 1024);
        let rings = 0..self.pipeline.rings.len();
        let control = (16
            + 16 * MAX_STAGES * self.pipeline.rings.iter().map(|ring| ring.per_iteration).sum::<u32>())
        .next_multiple_of(128);
        let no_stores = BulkStores::default();
        let producer_scratch = self
            .producer
            .map_or(0, |role| scratch_wish(facts, role, &no_stores))
            .clamp(128, 2048)
            .next_multiple_of(128);
        let (least_factors, factors) = self.factor_scratch();
        let wish = scratch_wish(facts, self.compute, self.bulk_stores);
        let mut scratch = least_factors.max(wish.min(4096)).max(256);
        let store_buffer = self.bulk_stores.buffer_bytes() * self.compute.warps;
        let mut depths: Vec<u32> = rings.clone().map(|ring| self.overlap_depth(ring)).collect();
        let slots: Vec<u32> = self.pipeline.rings.iter().map(|ring| ring.slot_bytes).collect();
        let padding = if least_factors > 0 { BUFFER_ALIGNMENT } else { 0 };
        let factor_buffer = self.factor_buffer();
        let fixed = control + producer_scratch + scratch + padding + store_buffer + 2 * factor_buffer;
        let mut left = budget.checked_sub(
            depths
                .iter()
                .zip(&slots)
                .try_fold(fixed, |sum, (depth, slot)| sum.checked_add(depth.checked_mul(*slot)?))?,
        )?;
        let mut take = |bytes: u32| left.checked_sub(bytes).map(|rest| left = rest).is_some();

        let most_stages = facts.request.tuning.pipeline.unwrap_or(MAX_STAGES).min(MAX_STAGES);
        let inner: Vec<usize> = rings.clone().filter(|&ring| !self.pipeline.rings[ring].is_outer).collect();
        let per_iteration: Vec<u32> = self.pipeline.rings.iter().map(|ring| ring.per_iteration).collect();
        let mut deepen = |stages: u32, take: &mut dyn FnMut(u32) -> bool| {
            let mut has_all = true;
            for &ring in &inner {
                let wanted = stages.min(most_stages) * per_iteration[ring];
                while depths[ring] < wanted && take(slots[ring]) {
                    depths[ring] += 1;
                }
                has_all &= depths[ring] >= wanted;
            }
            has_all
        };
        // In order of worth. One product an iteration leaves less time for a load to arrive than two do.
        let loads_per_iteration: u32 = inner.iter().map(|&ring| per_iteration[ring]).sum();
        let has_a_stage = deepen(1, &mut take);
        let is_fast = deepen(2, &mut take) & (loads_per_iteration > 1 || deepen(3, &mut take));
        if !(is_fast || is_frugal || (self.is_lean && has_a_stage && loads_per_iteration > 1)) {
            return None;
        }
        while scratch < factors && take(scratch) {
            scratch *= 2;
        }
        let mut buffers = 1;
        let mut add_buffers = |most: u32, take: &mut dyn FnMut(u32) -> bool| {
            while buffers < most && take(store_buffer) {
                buffers += 1;
            }
        };
        add_buffers(facts.request.tuning.store_buffers.unwrap_or(1).min(8), &mut take);
        deepen(4, &mut take);
        add_buffers(facts.request.tuning.store_buffers.unwrap_or(2).min(8), &mut take);
        while scratch < wish.min(SCRATCH_LIMIT) && take(scratch) {
            scratch *= 2;
        }
        for stages in 5..=MAX_STAGES {
            deepen(stages, &mut take);
        }
        add_buffers(facts.request.tuning.store_buffers.unwrap_or(4).min(8), &mut take);

        let mut end = 0;
        let mut place = |bytes: u32| {
            end += bytes;
            end - bytes..end
        };
        for (ring, depth) in self.pipeline.rings.iter_mut().zip(depths) {
            (ring.depth, ring.offset) = (depth, place(depth * ring.slot_bytes).start);
        }
        (self.bulk_stores.buffers, self.bulk_stores.offset) = (buffers, place(buffers * store_buffer).start);
        let factor_buffers = place(2 * factor_buffer);
        let control = place(control);
        let mut barriers = control.start + 16;
        for ring in &mut self.pipeline.rings {
            ring.barriers = barriers;
            barriers += 16 * ring.depth;
        }
        let producer_scratch = place(producer_scratch);
        let start = producer_scratch.end.next_multiple_of(padding.max(128));
        (self.tensor_maps * TENSOR_MAP_BYTES <= control.start).then_some(SharedMemory {
            map_workshop: 0,
            slot_word: control.start,
            cluster_barrier: control.start + 8,
            factor_buffers,
            producer_scratch,
            compute_scratch: start..start + scratch,
        })
    }
}

pub(super) fn allot(mut demand: Demand) -> Result<(Registers, SharedMemory), Setback> {
    let facts = demand.facts;
    if demand.pipeline.is_empty() {
        let (least, whole) = demand.factor_scratch();
        let start = if facts.has(OpKind::Alloca) { BUFFER_ALIGNMENT } else { 0 };
        let budget = facts.request.arch.shared_budget() - start;
        if least > budget {
            let message = format!(
                "a product needs {least} bytes of shared memory, and {} has {budget}; use smaller tiles",
                facts.request.arch
            );
            return Err(Setback::Fatal(facts.m.entry_error(facts.entry, message)));
        }
        // The assembler would save registers, and so delay loads, for the sake of blocks that are never launched.
        let needed = demand.pressure + SPARE_REGISTERS / 2 * 32 * demand.compute.warps;
        let expected = facts.expected_residents().filter(|&blocks| blocks <= REGISTER_FILE / needed);
        let resident = facts.request.tuning.resident.or(expected).unwrap_or(0).min(32);
        let resident = resident.min(32 / demand.compute.warps).min(16);
        let wanted =
            if facts.has(OpKind::Print) { budget } else { whole.min(96 << 10).max(least).max(SCRATCH_LIMIT) };
        let scratch = start..start + wanted.min(budget);
        let registers = Registers { resident, producer_warps: 0, at_launch: None, rebalanced: None };
        return Ok((registers, SharedMemory { compute_scratch: scratch, ..SharedMemory::default() }));
    }
    // Eight warps keep the tensor cores busy in a plain product. With arithmetic between products, more help.
    let only_accumulates = demand.overlaps.values().all(|overlap| *overlap == Overlap::Accumulate)
        && !demand.overlaps.is_empty();
    let most = (if only_accumulates { 8 } else { 16 } / demand.compute.warps).clamp(1, 4);
    let most = facts
        .request
        .tuning
        .resident
        .or(facts.expected_residents())
        .map_or(most, |blocks| blocks.clamp(1, 4));
    for resident in (1..=most).rev() {
        let Some(registers) = demand.registers(resident) else { continue };
        let is_frugal = resident == 1 || facts.request.tuning.resident.is_some();
        let mut shared = demand.divide(resident, is_frugal);
        if shared.is_none() && resident == 1 {
            demand.overlaps.clear();
            shared = demand.divide(1, true);
        }
        if let Some(shared) = shared {
            return Ok((registers, shared));
        }
    }
    let (arch, budget) = (facts.request.arch, facts.request.arch.shared_budget());
    Err(Setback::Pipeline(format!(
        "one stage does not fit the {budget} bytes of shared memory that {arch} has"
    )))
}

/// Says which hints the cost model overruled.
pub(super) fn remark_on_hints(plan: &mut Plan) {
    let chosen = [
        ("num_worker_warps_per_cta", plan.compute.warps),
        ("num_cta_in_cga", plan.cluster),
        ("occupancy", plan.registers.resident),
    ];
    for (name, chosen) in chosen {
        if let Some(hint) = plan.facts.hint(name).filter(|&hint| hint != i64::from(chosen)) {
            let outcome = if chosen == 0 {
                "registers decide".into()
            } else {
                format!("the cost model chose {chosen}")
            };
            plan.remarks.push(Remark {
                op: None,
                message: format!("hint `{name} = {hint}` not followed: {outcome}"),
            });
        }
    }
}
