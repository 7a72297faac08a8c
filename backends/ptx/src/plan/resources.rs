//! How many blocks share a multiprocessor, and the registers of their threads.

use rustc_hash::FxHashMap;
use tegula_ir::Op;

use super::arena::SharedMemory;
use super::copies::{BulkStores, Copy};
use super::mma::{Engine, Mma};
use super::overlap::Overlap;
use super::pipeline::Pipeline;
use super::role::Role;
use super::{Facts, Plan, Remark, Setback, unroll};
use crate::target::{Features, REGISTER_FILE};

/// Registers that a thread needs beside its tiles.
const SPARE_REGISTERS: u32 = 40;
/// What a producer that only starts tensor copies keeps, unless the others are short.
const TENSOR_PRODUCER_REGISTERS: u32 = 40;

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

pub(super) struct Demand<'a> {
    pub facts: &'a Facts<'a>,
    pub compute: &'a Role,
    pub producer: Option<&'a Role>,
    pub mmas: &'a FxHashMap<Op, Mma>,
    pub is_lean: bool,
    pub promised: Option<u32>,
    /// Sets of compute warps, each with a tile block of its own.
    pub teams: u32,
    pub pressure: u32,
    pub tensor_maps: u32,
    pub pipeline: &'a mut Pipeline,
    pub bulk_stores: &'a mut BulkStores,
    pub overlaps: &'a mut FxHashMap<Op, Overlap>,
}

impl Demand<'_> {
    pub(super) fn only_accumulates(&self) -> bool {
        !self.overlaps.is_empty() && self.overlaps.values().all(|overlap| *overlap == Overlap::Accumulate)
    }

    /// The assembler wants room for it at launch, whatever a thread gains later.
    fn widest_instruction(&self) -> u32 {
        let warpgroup = self.mmas.values().filter(|mma| mma.engine == Engine::Warpgroup);
        warpgroup.map(|mma| (1 << mma.instruction_columns()) / 2 + SPARE_REGISTERS).max().unwrap_or(0)
    }

    fn registers(&self, resident: u32) -> Option<Registers> {
        let (compute, needed) =
            (self.teams * self.compute.warps, self.pressure / (32 * self.compute.warps) + SPARE_REGISTERS);
        let is_short = resident == 1 && needed > REGISTER_FILE / 32 / (compute + 4);
        let rebalances = self.facts.request.target.has(Features::SETMAXNREG)
            && compute % 4 == 0
            && (is_short || self.mmas.values().any(|mma| mma.engine == Engine::Warpgroup))
            && self.facts.may_rebalance_registers();
        let producer_warps = if rebalances { 4 } else { self.producer.map_or(0, |role| role.warps) };
        let at_launch = registers_for_each(resident * (compute + producer_warps));
        let most_threads = self.facts.request.target.multiprocessors.threads;
        if self.promised.is_some() && 32 * resident * (compute + producer_warps) > most_threads {
            return None;
        }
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
        let widest = self.widest_instruction();
        let enough = at_launch >= kept.max(widest) && rebalanced.map_or(at_launch, |split| split.0) >= needed;
        (enough || resident == 1).then_some(Registers {
            resident,
            producer_warps,
            at_launch: Some(at_launch),
            rebalanced,
        })
    }
}

/// The registers of each thread, if this many warps are resident. Each quarter of a multiprocessor has its own
/// registers, and a warp lives in one quarter.
fn registers_for_each(warps: u32) -> u32 {
    (REGISTER_FILE / 32 / warps.next_multiple_of(4) / 8 * 8).min(248)
}

pub(super) fn allot(mut demand: Demand) -> Result<(Registers, SharedMemory), Setback> {
    let facts = demand.facts;
    if demand.pipeline.is_empty() {
        // The assembler would save registers, and so delay loads, for the sake of blocks that are never launched.
        let needed = demand.pressure + SPARE_REGISTERS / 2 * 32 * demand.compute.warps;
        let expected = facts.hint("occupancy").and(facts.expected_residents());
        let expected = expected.filter(|&blocks| blocks <= REGISTER_FILE / needed);
        let resident = facts.request.tuning.resident.or(expected).unwrap_or(0);
        let resident = demand.promised.unwrap_or(resident.min(unroll::resident_blocks(demand.compute.warps)));
        if demand.promised.is_some()
            && registers_for_each(resident * demand.compute.warps) < demand.widest_instruction()
        {
            return Err(Setback::Wgmma);
        }
        let registers = Registers { resident, producer_warps: 0, at_launch: None, rebalanced: None };
        return Ok((registers, demand.scratch_only()?));
    }
    // Eight warps keep the tensor cores busy in a plain product. With arithmetic between products, more help.
    let most = (if demand.only_accumulates() { 8 } else { 16 } / demand.compute.warps).clamp(1, 4);
    let most = facts
        .request
        .tuning
        .resident
        .or(facts.expected_residents())
        .map_or(most, |blocks| blocks.clamp(1, 4));
    let most = if demand.teams > 1 { 1 } else { most };
    let hinted = facts.hint("occupancy").and(facts.expected_residents());
    for resident in demand.promised.map_or(1..=most, |blocks| blocks..=blocks).rev() {
        let Some(registers) = demand.registers(resident) else { continue };
        let is_last = resident == demand.promised.unwrap_or(1);
        let is_frugal = demand.teams == 1
            && (is_last || facts.request.tuning.resident.is_some() || hinted == Some(resident));
        let mut shared = demand.divide(resident, is_frugal);
        if shared.is_none() && demand.teams > 1 {
            return Err(Setback::Relay);
        } else if shared.is_none() && is_last {
            demand.overlaps.clear();
            shared = demand.divide(resident, true);
        }
        if let Some(shared) = shared {
            return Ok((registers, shared));
        }
    }
    if let Some(blocks) = demand.promised {
        return Err(Setback::Pipeline(format!("{blocks} blocks with one do not fit a multiprocessor")));
    }
    let (arch, budget) = (facts.request.target, facts.request.target.shared_bytes);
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
