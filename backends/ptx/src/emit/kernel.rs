//! One kernel: its parameters, what all its warps set up together, and their split into partitions.

use rustc_hash::FxHashMap;
use tegula_ir::OpKind;

use super::barriers::Barriers;
use super::context::{Context, Values};
use super::grid::{self, TileBlocks};
use super::late_maps::LateMaps;
use super::ops::Surroundings;
use super::pool::{self, Pool, Slot};
use super::stages::{Stages, initialise_barriers};
use super::tensor_maps::MapBuilder;
use super::threads::Threads;
use super::walk::Walker;
use super::wgmma::Wgmmas;
use super::{ModuleScope, Result, parameters, turns};
use crate::plan::{CopyMethod, Partition, Plan};
use crate::prepare::Spread;
use crate::schedule::{Order, PartitionSchedule, Schedule};
use crate::target::Features;
use crate::thread::Ty::U32;
use crate::thread::{Builder, Class, Cmp, Fence, GlobalId, Operand, Program, Shuffle};

pub(crate) fn kernel(
    program: Program,
    plan: &Plan,
    schedule: &Schedule,
    scope: &mut ModuleScope,
) -> Result<Program> {
    let r = plan.request;
    let mut builder = Builder::new(program, &r.entry.name);
    let b = &mut builder;
    b.kernel.symbol.clone_from(&scope.symbols[&*r.entry.name]);
    (b.kernel.launch.threads, b.kernel.launch.cluster) = (plan.threads(), plan.cluster_size());
    b.kernel.max_registers = plan.registers.at_launch;
    b.kernel.min_blocks_per_sm = plan.resident_blocks.filter(|_| plan.registers.at_launch.is_none());
    b.has_extrema = r.has(OpKind::MinI) || r.has(OpKind::MaxI);
    b.kernel.launch.grid = grid::wanted(plan);
    let parameters = parameters::declare(b, plan)?;
    grid::dismiss_idle_blocks(b, plan);
    let thread = b.tid();
    b.limit_ones(thread, u64::from(plan.threads().next_power_of_two() - 1));
    let warp = b.shr(U32, thread, 5);
    let warp = b.shfl(Shuffle::Idx, warp, 0);
    let pool = plan.pool.as_ref().and_then(|pool| Pool::declare(b, pool, scope));
    let slot = set_up(b, plan, pool, &parameters, warp)?;
    let scratch_end = Start { plan, globals: &scope.globals, parameters, warp, slot }.split(b, schedule)?;
    let fixed_end = plan.shared.consumer_scratch[0].start;
    b.kernel.launch.shared_bytes = match &plan.pool {
        None if plan.producer().is_none() => scratch_end.max(r.cut.spread().map_or(0, Spread::shared_bytes)),
        pool => scratch_end.max(fixed_end).max(pool.as_ref().map_or(0, |pool| pool.shared_bytes)),
    };
    if r.target.is_native() {
        b.kernel.launch.dynamic_shared_bytes = b.kernel.launch.shared_bytes;
    }
    let mut program = builder.finish();
    if let Some(kernel) = program.kernels.last_mut().filter(|_| plan.early_start.is_taken()) {
        kernel.allow_early_start();
    }
    Ok(program)
}

/// Claims global scratch, builds the tensor maps and initialises the barriers, on different warps at once.
fn set_up(
    b: &mut Builder,
    plan: &Plan,
    pool: Option<Pool>,
    parameters: &[Operand],
    warp: Operand,
) -> Result<Slot> {
    if pool.is_none() && plan.producer().is_none() && plan.tensor_maps.is_empty() {
        return Ok(Slot::unclaimed(b, plan));
    }
    if plan.early_start.is_taken() && (pool.is_some() || plan.tensor_maps.has_early()) {
        b.wait_for_prerequisites();
    }
    let thread = b.tid();
    // A short map is first used when the stages are full, and the producer then has time to wait for it.
    for (number, _) in plan.tensor_maps.given.iter().enumerate().filter(|(_, (map, _))| !map.is_short) {
        let (fetches, map) = (b.setp(Cmp::Eq, U32, thread, 0), parameters::tensor_map(b, number));
        b.tensor_map_prefetch(fetches, map);
    }
    let maps = MapBuilder { plan, parameters, warp };
    if let Some(pool) = &pool {
        let claims = b.setp(Cmp::Eq, U32, thread, plan.threads() - 32);
        b.if_(claims, false);
        pool.claim(b, plan);
        b.end_if();
    }
    let initialises = b.setp(Cmp::Eq, U32, thread, plan.threads().saturating_sub(64));
    b.if_(initialises, false);
    initialise_barriers(b, plan);
    b.fence(plan.cluster.is_taken(), Fence::MbarrierInit);
    b.end_if();
    maps.draft(b)?;
    // TMA is about to use the barriers.
    b.fence(!plan.tensor_maps.is_empty() && !plan.tensor_maps.has_early(), Fence::ProxyAsyncShared);
    b.sync_block();
    let slot = match pool {
        Some(pool) => pool.claimed(b, plan),
        None => Slot::unclaimed(b, plan),
    };
    if plan.tensor_maps.has_early() {
        maps.publish(b, slot.address)?;
        // TMA is about to use the barriers, and to overwrite the drafts.
        b.fence(true, Fence::ProxyAsyncShared);
        b.sync_block();
    }
    meet_cluster(b, plan, true);
    Ok(slot)
}

/// No block may touch the other's barriers before they are initialised, or after it has ended.
fn meet_cluster(b: &mut Builder, plan: &Plan, is_relaxed: bool) {
    if plan.cluster.is_taken() {
        b.cluster_arrive(is_relaxed);
        b.cluster_wait();
    }
}

/// What every partition starts from.
struct Start<'a> {
    plan: &'a Plan<'a>,
    globals: &'a FxHashMap<&'a str, GlobalId>,
    parameters: Vec<Operand>,
    warp: Operand,
    slot: Slot,
}

impl Start<'_> {
    /// One branch for each partition. The consumers of a ping-pong share theirs. Returns where their scratch ends.
    fn split(&self, b: &mut Builder, schedule: &Schedule) -> Result<u32> {
        let (plan, has_producer) = (self.plan, self.plan.producer().is_some());
        if has_producer {
            let is_producer = b.setp(Cmp::Ge, U32, self.warp, plan.consumer_warps());
            b.if_(is_producer, true);
            self.producers(b, schedule)?;
            meet_cluster(b, plan, false);
            b.else_();
        }
        plan.registers.rebalanced.taken().into_iter().for_each(|split| b.setmaxnreg(true, split.consumer));
        let scratch_end = self.run(b, plan.consumer(), &schedule.partitions[0], 0)?;
        meet_cluster(b, plan, false);
        if has_producer {
            b.end_if();
        }
        Ok(scratch_end)
    }

    /// A whole warpgroup gives up its registers at one instruction, and only then divides.
    fn producers(&self, b: &mut Builder, schedule: &Schedule) -> Result {
        let (plan, mut first_warp) = (self.plan, self.plan.consumer_warps());
        plan.registers.rebalanced.taken().into_iter().for_each(|split| b.setmaxnreg(false, split.producer));
        for (partition, own) in plan.partitions.iter().zip(&schedule.partitions).skip(1) {
            let works = b.setp(Cmp::Lt, U32, self.warp, first_warp + partition.warps);
            b.if_(works, true);
            self.producer(b, partition, own, first_warp)?;
            b.else_();
            first_warp += partition.warps;
        }
        (1..plan.partitions.len()).for_each(|_| b.end_if());
        Ok(())
    }

    fn producer(
        &self,
        b: &mut Builder,
        producer: &Partition,
        own: &PartitionSchedule,
        first_warp: u32,
    ) -> Result {
        let (plan, r) = (self.plan, self.plan.request);
        let waits = |op| producer.placement.runs(op) && r.tokens.follows_launch_wait(r.m, op);
        if b.has(Features::DEPENDENT_LAUNCH) && r.ops().any(waits) {
            b.wait_for_prerequisites();
        }
        self.run(b, producer, own, first_warp)?;
        if plan.pipelines.pipelines.iter().any(|pipeline| pipeline.stage.copy == CopyMethod::CpAsync) {
            b.cp_async_commit();
            b.cp_async_wait(0);
        }
        Ok(())
    }

    fn run(
        &self,
        b: &mut Builder,
        partition: &Partition,
        own: &PartitionSchedule,
        first_warp: u32,
    ) -> Result<u32> {
        let (plan, m, thread) = (self.plan, self.plan.request.m, b.tid());
        let (thread, warp) = (b.sub(U32, thread, 32 * first_warp), b.sub(U32, self.warp, first_warp));
        let mut threads =
            Threads { consumer: Operand::ZERO, thread, warp, is_clustered: plan.cluster_size() > 1 };
        if own.order == Some(Order::Pipelines) {
            threads.consumer = b.shr(U32, warp, partition.warps.ilog2());
            (threads.thread, threads.warp) =
                (b.and(U32, thread, 32 * partition.warps - 1), b.and(U32, warp, partition.warps - 1));
        }
        let surroundings = Surroundings { globals: self.globals, tile_block: [Operand::ZERO; 3] };
        let late_maps = LateMaps::new(b, plan);
        let mut walker =
            Walker::new(Stages::new(b, plan, partition.kind), late_maps, Wgmmas::new(b), surroundings);
        let (barriers, values) = (Barriers::new(b, plan, partition, threads.consumer), Values::default());
        let cx = &mut Context {
            m,
            plan,
            partition,
            b,
            threads,
            barriers,
            has_plain_writes: plan.has_plain_writes(),
            global_scratch: self.slot.address,
            short_loads: FxHashMap::default(),
            is_uniform: true,
            values,
        };
        for (&value, &parameter) in m.args(plan.request.entry.body).iter().zip(&self.parameters) {
            cx.define_scalar(value, parameter);
        }
        if own.order == Some(Order::TensorCores) {
            turns::open_tensor_cores(cx);
        }
        tile_blocks(cx, &mut walker, own)?;
        if own.order == Some(Order::TensorCores) {
            turns::close_tensor_cores(cx);
        }
        if !partition.is_producer() {
            pool::release_slot(cx, &self.slot);
        }
        Ok(cx.barriers.scratch_end)
    }
}

/// Waits for the kernel before this one, if that may still run.
fn follow_last_kernel(cx: &mut Context) {
    if cx.plan.early_start.is_taken() {
        cx.b.wait_for_prerequisites();
    }
}

/// Runs the steps once for each tile block that is this block's, and in ping-pong, this consumer's.
fn tile_blocks(cx: &mut Context, walker: &mut Walker, own: &PartitionSchedule) -> Result {
    let Some(persistent) = cx.plan.persistent.taken() else {
        let point = grid::only_tile_block(cx.b, cx.plan);
        follow_last_kernel(cx);
        return walker.tile_block(cx, point, &own.steps);
    };
    let (all, is_ping_pong) =
        (TileBlocks::new(cx.b, cx.plan, persistent), own.order == Some(Order::Pipelines));
    let is_own = is_ping_pong.then(|| turns::open_pipelines(cx, &walker.stages));
    let (before, visit) = (cx.barriers.enter_loop(), all.open(cx.b));
    // Before the loop, the assembler would move it ahead of the divisions that find the first tile block.
    follow_last_kernel(cx);
    cx.plan.request.cut.quarters().into_iter().for_each(|form| cx.define_scalar(form.number, visit.quarter));
    if let Some(is_own) = is_own {
        let (was_own, skipped) = (cx.b.snapshot(is_own), cx.barriers.pending.clone());
        cx.b.if_(was_own, true);
        walker.tile_block(cx, visit.tile_block, &own.steps)?;
        cx.b.end_if();
        cx.barriers.pending.merge(&skipped);
        let is_next_own = cx.b.not(Class::Pred, was_own);
        cx.b.assign(is_own, is_next_own);
    } else {
        walker.tile_block(cx, visit.tile_block, &own.steps)?;
    }
    all.close(cx.b, visit);
    cx.barriers.leave_loop(before);
    is_own.into_iter().for_each(|is_own| turns::close_pipelines(cx, is_own));
    Ok(())
}
