//! One kernel: its parameters, what all its warps set up together, and their split into roles.

use crate::plan::Plan;
use crate::plan::role::Role;
use crate::target::Features;
use tegula_ir::OpKind;
use tegula_ir::limits::MAX_PARAMETER_BYTES;

use super::pool::{Pool, Slot};
use super::ring::{Rings, initialise_barriers};
use super::team::{COMPUTE_BARRIER, PRODUCER_BARRIER, Team};
use super::tensor_map::Workshop;
use super::{Globals, Lowerer, ModuleScope, Result, schedule};
use crate::scalar;
use crate::thread::Ty::{U32, U64};
use crate::thread::{Builder, Cmp, Fence, Operand, Program, Shuffle, Special};

/// What every role starts from.
struct Start<'a> {
    plan: &'a Plan<'a>,
    globals: &'a Globals<'a>,
    parameters: Vec<Operand>,
    warp: Operand,
    slot: Slot,
}

pub(crate) fn kernel(program: Program, plan: &Plan, scope: &mut ModuleScope) -> Result<Program> {
    let (m, entry) = (plan.facts.m, plan.facts.entry);
    let mut builder = Builder::new(program, &entry.name);
    let b = &mut builder;
    b.kernel.symbol.clone_from(&scope.symbols[&*entry.name]);
    (b.kernel.threads, b.kernel.cluster, b.kernel.max_registers) =
        (plan.threads(), plan.cluster, plan.registers.at_launch);
    b.kernel.min_blocks_per_sm =
        Some(plan.registers.resident).filter(|&blocks| blocks > 0 && plan.registers.at_launch.is_none());
    b.has_extrema = plan.facts.has(OpKind::MinI) || plan.facts.has(OpKind::MaxI);
    let mut parameters = Vec::new();
    for &parameter in m.args(entry.body) {
        let element = m.scalar_type(parameter);
        let mut bits = b.add_param(element.bytes() as u32);
        if element.bits() == 4 {
            bits = b.and(crate::thread::Class::B16, bits, element.mask());
        }
        parameters.push(scalar::from_bits(b, element, bits));
    }
    let bytes = b.kernel.parameter_bytes();
    if bytes > MAX_PARAMETER_BYTES {
        let message =
            format!("its parameters take {bytes} bytes, and a GPU passes at most {MAX_PARAMETER_BYTES}");
        return Err(m.entry_error(entry, message));
    }
    schedule::dismiss_idle_blocks(b, plan);
    let thread = b.tid();
    b.limit_ones(thread, u64::from(plan.threads().next_power_of_two() - 1));
    let warp = b.shr(U32, thread, 5);
    let warp = b.shfl(Shuffle::Idx, warp, 0);
    let pool = plan.pool.as_ref().map(|pool| Pool::declare(b, pool, scope));
    let slot = set_up(b, plan, pool, &parameters, warp)?;
    let start = Start { plan, globals: &scope.globals, parameters, warp, slot };
    let scratch_end = match &plan.producer {
        None => start.run(b, &plan.compute, 0)?,
        Some(producer) => start.split(b, producer)?,
    };
    let fixed_end = if start.slot.address == Operand::ZERO && plan.producer.is_none() {
        0
    } else {
        plan.shared.compute_scratch.start
    };
    b.kernel.shared_bytes =
        scratch_end.max(fixed_end).max(plan.pool.as_ref().map_or(0, |pool| pool.shared_bytes));
    Ok(builder.finish())
}

/// Claims global scratch, builds the tensor maps and initialises the barriers, on different warps at once.
fn set_up(
    b: &mut Builder,
    plan: &Plan,
    pool: Option<Pool>,
    parameters: &[Operand],
    warp: Operand,
) -> Result<Slot> {
    if pool.is_none() && plan.producer.is_none() {
        return Ok(Slot::none());
    }
    let (thread, base) = (b.tid(), b.shared_base());
    let word = b.add(U32, base, plan.shared.slot_word);
    let workshop = Workshop { plan, parameters, warp };
    if let Some(pool) = &pool {
        let claims = b.setp(Cmp::Eq, U32, thread, plan.threads() - 32);
        b.if_(claims, false);
        let (point, rank) = (schedule::launch_rank(b, plan), b.special(Special::ClusterCtaRank));
        let point = b.cvt(U32, U64, point);
        let guess = b.mad(U32, point, plan.cluster, if plan.cluster > 1 { rank } else { Operand::ZERO });
        pool.claim(b, guess, word);
        b.end_if();
    }
    let initialises = b.setp(Cmp::Eq, U32, thread, plan.threads().saturating_sub(64));
    b.if_(initialises, false);
    initialise_barriers(b, plan);
    b.fence(plan.cluster > 1, Fence::MbarrierInit);
    b.end_if();
    workshop.draft(b)?;
    b.sync_block();
    let slot = pool.map_or_else(Slot::none, |pool| pool.into_slot(b, word));
    if !plan.tensor_maps.is_empty() {
        workshop.publish(b, slot.address)?;
        // The copy engine is about to use the barriers, and to overwrite the drafts.
        b.fence(true, Fence::ProxyAsyncShared);
        b.sync_block();
    }
    meet_cluster(b, plan, true);
    Ok(slot)
}

/// No block may touch the other's barriers before they are initialised, or after it has ended.
fn meet_cluster(b: &mut Builder, plan: &Plan, is_relaxed: bool) {
    if plan.cluster > 1 {
        b.cluster_arrive(is_relaxed);
        b.cluster_wait();
    }
}

impl Start<'_> {
    /// Returns where the compute warps' scratch ends.
    fn split(&self, b: &mut Builder, producer: &Role) -> Result<u32> {
        let (plan, first) = (self.plan, self.plan.teams() * self.plan.compute.warps);
        let produces = b.setp(Cmp::Ge, U32, self.warp, first);
        b.if_(produces, true);
        if let Some((_, kept)) = plan.registers.rebalanced {
            b.setmaxnreg(false, kept);
        }
        let works = b.setp(Cmp::Lt, U32, self.warp, first + producer.warps);
        b.if_(works, true);
        let m = plan.facts.m;
        let waits = |op| producer.slice.runs(op) && plan.facts.tokens.follows_launch_wait(m, op);
        if b.has(Features::DEPENDENT_LAUNCH) && m.walk(plan.facts.entry.body).any(waits) {
            b.wait_for_prerequisites();
        }
        self.run(b, producer, first)?;
        if plan.pipeline.rings.iter().any(|ring| ring.copy == crate::plan::copies::Copy::Async) {
            b.cp_async_commit();
            b.cp_async_wait(0);
        }
        b.end_if();
        meet_cluster(b, plan, false);
        b.else_();
        if let Some((gained, _)) = plan.registers.rebalanced {
            b.setmaxnreg(true, gained);
        }
        if plan.teams() > 1 {
            let is_second = b.setp(Cmp::Ge, U32, self.warp, plan.compute.warps);
            b.if_(is_second, true);
            self.run(b, &plan.compute, plan.compute.warps)?;
            b.else_();
        }
        let scratch_end = self.run(b, &plan.compute, 0)?;
        if plan.teams() > 1 {
            b.end_if();
        }
        meet_cluster(b, plan, false);
        b.end_if();
        Ok(scratch_end)
    }

    fn run(&self, b: &mut Builder, role: &Role, first_warp: u32) -> Result<u32> {
        let (plan, is_producer) = (self.plan, !std::ptr::eq(role, &self.plan.compute));
        let thread = b.tid();
        let (thread, warp) = (b.sub(U32, thread, 32 * first_warp), b.sub(U32, self.warp, first_warp));
        let (number, barrier, scratch) = match is_producer {
            true => (0, PRODUCER_BARRIER, plan.shared.producer_scratch.clone()),
            false if first_warp == 0 => (0, COMPUTE_BARRIER, plan.shared.compute_scratch.clone()),
            false => (1, COMPUTE_BARRIER + 1, plan.shared.second_scratch.clone()),
        };
        let (rings, flight) = (Rings::new(b, plan, is_producer), super::flight::Flight::new(b));
        let mut hazards = super::hazards::Hazards::default();
        hazards.cluster_phase = (plan.cluster > 1).then(|| b.var_with(U32, 0));
        let mut lowerer = Lowerer {
            m: plan.facts.m,
            plan,
            role,
            b,
            globals: self.globals,
            pool: &self.slot,
            team: Team { number, thread, warp, barrier, scratch },
            tile_block: [Operand::ZERO; 3],
            values: Default::default(),
            hazards,
            rings,
            flight,
            targets: Default::default(),
        };
        for (&value, &parameter) in plan.facts.m.args(plan.facts.entry.body).iter().zip(&self.parameters) {
            lowerer.define_scalar(value, parameter);
        }
        if is_producer {
            lowerer.run_tile_blocks()?;
        } else {
            lowerer.settle_turns(true);
            lowerer.run_tile_blocks()?;
            lowerer.settle_turns(false);
            lowerer.release_slot();
        }
        Ok(lowerer.hazards.scratch_end)
    }
}
