//! Decides how an entry runs on a GPU, before any code is emitted: warps, layouts, copies, pipeline stages
//! and shared memory. The back end follows the plan and decides nothing that `explain` could not show.

pub mod access;
mod arena;
mod assign;
pub mod copies;
pub mod mma;
pub mod overlap;
pub mod pipeline;
mod pool;
mod pressure;
mod relay;
mod resources;
pub mod rings;
pub mod role;
pub mod schedule;
mod slice;
pub mod tuning;
pub mod unroll;
pub mod view;
mod warps;

use rustc_hash::FxHashMap;
use tegula_ir::{Diagnostic, Effects, Entry, MemoryOrder, Module, Op, OpKind, Value};

use crate::target::{Features, Target};
use access::Access;
pub use arena::{SharedMemory, TENSOR_MAP_BYTES};
use copies::{BulkStores, TensorMap};
use mma::Mma;
use overlap::Overlap;
use pipeline::Pipeline;
pub use pool::Pool;
pub use resources::Registers;
use role::Role;
use schedule::Schedule;
use tegula_passes::analysis::axis::Axes;
use tegula_passes::analysis::flow::{Edges, unassumed};
use tegula_passes::analysis::range::Ranges;
use tegula_passes::analysis::tokens::Tokens;
use tegula_passes::layout::Layout;
use tuning::Tuning;

/// What the caller asks of the planner.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub target: &'a Target,
    /// At 0, only the plain lowering that is always legal.
    pub opt_level: u8,
    pub tuning: &'a Tuning,
    /// Layouts that the user has fixed.
    pub pins: &'a [(Value, Layout)],
}

/// Why a fast path was refused, or a hint ignored.
#[derive(Clone, Debug)]
pub struct Remark {
    /// The op that it is about, unless it is about the whole entry.
    pub op: Option<Op>,
    pub message: String,
}

/// What the analyses know of an entry.
pub struct Facts<'a> {
    pub m: &'a Module,
    pub entry: &'a Entry,
    pub request: Request<'a>,
    pub edges: Edges,
    pub axes: Axes,
    pub ranges: &'a Ranges,
    pub tokens: Tokens,
    /// How each load, store and atomic touches memory.
    pub accesses: FxHashMap<Op, Access>,
    by_kind: FxHashMap<OpKind, Vec<Op>>,
}

impl Facts<'_> {
    fn ops(&self) -> impl Iterator<Item = Op> {
        self.m.walk(self.entry.body)
    }

    /// The ops of one kind, in order.
    fn all(&self, kind: OpKind) -> impl Iterator<Item = Op> {
        self.by_kind.get(&kind).into_iter().flatten().copied()
    }

    pub fn has(&self, kind: OpKind) -> bool {
        self.by_kind.contains_key(&kind)
    }

    /// Whether each block loops over its share of the work, so that the grid is small.
    fn strides_over_grid(&self) -> bool {
        let m = self.m;
        let starts_at_block = |op: Op| {
            let start = m.def_op(unassumed(m, m.operand(op, tegula_ir::Role::Lower)));
            start.is_some_and(|start| m.kind(start) == OpKind::GetTileBlockId)
                && m.constant_int(m.operand(op, tegula_ir::Role::Step)) != Some(1)
        };
        self.has(OpKind::GetNumTileBlocks) || self.all(OpKind::For).any(starts_at_block)
    }

    /// Such a kernel was launched with as many blocks as its author expects to be resident.
    fn expected_residents(&self) -> Option<u32> {
        self.strides_over_grid().then(|| self.hint("occupancy").unwrap_or(1).clamp(1, 32) as u32)
    }

    /// Whether a tile block can tell what others have done, and so may wait for them.
    fn may_wait(&self) -> bool {
        let m = self.m;
        self.accesses.keys().any(|&op| match m.kind(op) {
            OpKind::AtomicCas | OpKind::AtomicRmw => m.is_used(m.result(op)),
            kind => kind.effects() == Effects::Read && m.memory_order(op) != MemoryOrder::Weak,
        })
    }

    /// Blocks that wait for each other may count on `occupancy`, so for them it is more than a hint.
    fn promised_residents(&self) -> Option<u32> {
        let most = self.request.target.multiprocessors.blocks;
        self.hint("occupancy")
            .filter(|&blocks| blocks > 1 && self.may_wait())
            .map(|blocks| blocks.min(most.into()) as u32)
    }

    /// The assembler ignores `setmaxnreg` in a kernel that calls into the driver.
    fn may_rebalance_registers(&self) -> bool {
        self.request.tuning.rebalance != Some(0) && !self.has(OpKind::Assert) && !self.has(OpKind::Print)
    }

    fn hint(&self, name: &str) -> Option<i64> {
        self.entry.hints.get(&self.request.target.hint_key(), name)
    }
}

/// How one entry runs.
pub struct Plan<'a> {
    pub facts: &'a Facts<'a>,
    /// Thread blocks that share one tile block: 1 or 2.
    pub cluster: u32,
    pub schedule: Schedule,
    /// The warps that compute and store.
    pub compute: Role,
    /// With two teams of such warps: the op of the body after which one hands the rings to the other.
    pub handover: Option<Op>,
    /// The warps that fill the pipeline's buffers ahead of them.
    pub producer: Option<Role>,
    pub mmas: FxHashMap<Op, Mma>,
    pub pipeline: Pipeline,
    /// For each loop, the matrix products that run on while the next iteration starts.
    pub overlaps: FxHashMap<Op, Overlap>,
    pub unrolled: FxHashMap<Op, unroll::Unrolling>,
    pub tensor_maps: Vec<TensorMap>,
    pub bulk_stores: BulkStores,
    pub registers: Registers,
    pub shared: SharedMemory,
    pub pool: Option<Pool>,
    pub remarks: Vec<Remark>,
}

impl Plan<'_> {
    /// Threads in one block.
    pub fn threads(&self) -> u32 {
        32 * (self.teams() * self.compute.warps + self.registers.producer_warps)
    }

    /// Sets of compute warps in one block, each with a tile block of its own.
    pub fn teams(&self) -> u32 {
        1 + u32::from(self.handover.is_some())
    }

    /// One warpgroup alone leaves the tensor cores idle whenever it does anything else.
    fn is_short_of_warps(&self) -> bool {
        self.uses_wgmma() && self.registers.resident == 1 && self.teams() * self.compute.warps < 8
    }

    pub fn uses_wgmma(&self) -> bool {
        self.mmas.values().any(|mma| mma.engine == mma::Engine::Warpgroup)
    }

    /// Whether any thread writes global memory itself, not through the copy engine.
    pub fn has_plain_writes(&self) -> bool {
        self.facts
            .accesses
            .keys()
            .any(|&op| self.facts.m.kind(op).effects().writes() && !self.bulk_stores.stores.contains_key(&op))
    }

    /// Whether `op` is the entry's only write, and stores whole tiles of one partition through the copy engine.
    pub fn is_sole_write(&self, op: Op) -> bool {
        let m = self.facts.m;
        let view = m.optional(op, tegula_ir::Role::View).and_then(|view| m.tiled_view(view));
        self.bulk_stores.stores.contains_key(&op)
            && view.is_some_and(|view| view.tiling == tegula_ir::Tiling::Partition)
            && self
                .facts
                .ops()
                .all(|other| other == op || !tegula_passes::analysis::tokens::acts_as_write(m, other))
    }

    /// Whether factor `which` of a product reaches the instructions without passing through scratch.
    pub fn is_ready(&self, op: Op, which: usize) -> bool {
        self.pipeline.feeds_in_place(self.facts.m, &self.mmas, op, which)
            || self.compute.gives_fragments(&self.mmas[&op], which)
    }
}

/// The optional features that one attempt at a plan may use.
#[derive(Clone, Copy)]
struct Attempt {
    pipeline: bool,
    cluster: bool,
    relay: bool,
    wgmma: bool,
    /// Blocks that must fit a multiprocessor together, even if they spill.
    promised: Option<u32>,
    /// Stores go straight from registers and rings are as short as they can be, for one more resident block.
    is_lean: bool,
    least_warps: u32,
}

/// Why an attempt failed.
enum Setback {
    Pipeline(String),
    Cluster(String),
    /// Shared memory is too short for two teams.
    Relay,
    /// The promised blocks leave too few warps or registers for `wgmma`.
    Wgmma,
    /// The promised blocks cannot fit.
    Occupancy(String),
    /// With this many warps, a thread would hold too much of a tile.
    Crowded(u32, Diagnostic),
    Fatal(Diagnostic),
}

/// Analyses an entry of a verified module.
pub fn analyse<'a>(
    m: &'a Module,
    entry: &'a Entry,
    ranges: &'a Ranges,
    request: Request<'a>,
) -> Result<Facts<'a>, Diagnostic> {
    let edges = Edges::of(m, entry.body);
    let (axes, tokens) = (Axes::of(m, entry.body), Tokens::of(m, entry.body, &edges));
    let (mut accesses, mut by_kind) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
    for op in m.walk(entry.body) {
        by_kind.entry(m.kind(op)).or_default().push(op);
        if let Some(access) = Access::of(m, &axes, op, request.opt_level)? {
            accesses.insert(op, access);
        }
    }
    Ok(Facts { m, entry, request, edges, axes, ranges, tokens, accesses, by_kind })
}

/// Plans an entry, giving up optional features until it fits the target.
pub fn plan<'a>(facts: &'a Facts<'a>) -> Result<Plan<'a>, Diagnostic> {
    let Request { target, opt_level, tuning, .. } = facts.request;
    let m = facts.m;
    // Printing a tile takes the shared memory that a pipeline would.
    let prints_tiles = facts.ops().any(|op| {
        m.kind(op) == OpKind::Print && m.operands(op).iter().any(|&value| m.element_count(value) > 1)
    });
    let pipeline =
        opt_level >= 2 && target.has(Features::CP_ASYNC) && tuning.pipeline != Some(0) && !prints_tiles;
    let first = Attempt {
        pipeline,
        cluster: pipeline && target.has(Features::CLUSTERS),
        relay: true,
        wgmma: true,
        promised: facts.promised_residents(),
        is_lean: false,
        least_warps: 1,
    };
    let (mut attempt, mut setbacks) = (first, Vec::new());
    loop {
        let message = match try_plan(facts, attempt) {
            Ok(mut plan) => {
                if plan.is_short_of_warps()
                    && let Ok(lean) = try_plan(facts, Attempt { is_lean: true, ..attempt })
                    && lean.registers.resident > plan.registers.resident
                {
                    plan = lean;
                }
                plan.remarks.append(&mut setbacks);
                resources::remark_on_hints(&mut plan);
                return Ok(plan);
            }
            Err(Setback::Crowded(warps @ ..32, _)) if facts.request.pins.is_empty() => {
                attempt.least_warps = 2 * warps;
                attempt.pipeline &= attempt.least_warps < 32;
                continue;
            }
            Err(Setback::Wgmma) => {
                attempt.wgmma = false;
                "no `wgmma`: `occupancy` leaves too few warps or registers".into()
            }
            Err(Setback::Occupancy(reason)) => {
                (attempt, setbacks) = (Attempt { promised: None, ..first }, Vec::new());
                format!(
                    "blocks that wait for each other cannot have the `occupancy` that they ask for: {reason}"
                )
            }
            Err(Setback::Relay) => {
                attempt.relay = false;
                continue;
            }
            Err(Setback::Fatal(diagnostic) | Setback::Crowded(_, diagnostic)) => return Err(diagnostic),
            Err(Setback::Cluster(reason)) => {
                attempt.cluster = false;
                format!("no cluster: {reason}")
            }
            Err(Setback::Pipeline(reason)) => {
                (attempt.pipeline, attempt.cluster) = (false, false);
                format!("no pipeline: {reason}")
            }
        };
        setbacks.push(Remark { op: None, message });
    }
}

fn try_plan<'a>(facts: &'a Facts<'a>, attempt: Attempt) -> Result<Plan<'a>, Setback> {
    let (mut remarks, mut tensor_maps) = (Vec::new(), Vec::new());
    let mut mmas = mma::choose_engines(facts, attempt.wgmma, &mut remarks);
    let mut pipeline = match attempt.pipeline {
        true => Pipeline::stage(facts, &mmas, &mut remarks),
        false => Pipeline::default(),
    };
    let mut compute = Role::new(facts, slice::for_compute(facts, &pipeline), &pipeline, &mmas);
    let pressure = pressure::peak(facts, &compute);
    let cluster = match attempt.cluster && pipeline.is_all_tensor_copies() {
        true => warps::cluster_size(facts, &mmas, pressure)?,
        false => 1,
    };
    compute.warps = warps::compute_warps(facts, &compute, &mmas, pressure / cluster, &pipeline)?;
    if let Some(blocks) = attempt.promised {
        compute.warps = warps::within_occupancy(facts, &mmas, attempt.least_warps..=compute.warps, blocks)?;
    }
    compute.warps = compute.warps.max(attempt.least_warps);
    mma::distribute(facts, &mut mmas, compute.warps, cluster);
    let is_store = |op: &Op| {
        matches!(facts.m.kind(*op), OpKind::StoreView | OpKind::StorePtr) && facts.accesses[op].width >= 16
    };
    let direct = assign::Fixed {
        direct: facts.ops().filter(|op| attempt.is_lean && is_store(op)).collect(),
        asynchronous: Vec::new(),
    };
    assign::layouts(facts, &mut compute, &mmas, &pipeline, &direct)?;
    mma::orient(&mut mmas, &compute.layouts);
    if cluster > 1 {
        assign::check_cluster(facts, &compute, &mmas)?;
    }
    pipeline.form_rings(facts, &compute, &mmas, cluster, &mut tensor_maps);
    let producer = match pipeline.is_empty() {
        true => None,
        false => Some(pipeline.producer(facts)?),
    };
    let mut bulk_stores = match attempt.is_lean {
        true => BulkStores::default(),
        false => BulkStores::choose(facts, &compute, &mut tensor_maps, &mut remarks),
    };
    let mut overlaps = overlap::choose(facts, &compute, &mmas, &pipeline, pressure / cluster, &mut remarks);
    let schedule = Schedule::choose(facts, &pipeline, &mut remarks);
    let may_relay = attempt.relay && cluster == 1 && schedule == Schedule::Persistent { uneven_axis: None };
    let handover = may_relay.then(|| relay::choose(facts, &compute, &mmas, &pipeline, &overlaps)).flatten();
    let (mut registers, shared) = resources::allot(resources::Demand {
        facts,
        compute: &compute,
        producer: producer.as_ref(),
        mmas: &mmas,
        is_lean: attempt.is_lean,
        promised: attempt.promised,
        teams: 1 + u32::from(handover.is_some()),
        pressure: pressure / cluster,
        tensor_maps: tensor_maps.len() as u32,
        pipeline: &mut pipeline,
        bulk_stores: &mut bulk_stores,
        overlaps: &mut overlaps,
    })?;
    let unrolled =
        if pipeline.is_empty() { unroll::choose(facts, &compute, pressure) } else { FxHashMap::default() };
    if !unrolled.is_empty() && registers.resident == 0 {
        registers.resident = unroll::resident_blocks(compute.warps);
    }
    let pool =
        Pool::choose(facts, &compute, tensor_maps.len(), shared.compute_scratch.start, registers.resident)
            .map_err(Setback::Fatal)?;
    Ok(Plan {
        pool,
        facts,
        cluster,
        schedule,
        compute,
        handover,
        producer,
        mmas,
        pipeline,
        overlaps,
        unrolled,
        tensor_maps,
        bulk_stores,
        registers,
        shared,
        remarks,
    })
}
