//! How long the busiest pipelined loop of a kernel takes, by which plans are compared.
//!
//! A tile block keeps its busiest unit, the tensor cores or the warp schedulers, at work for only part of an
//! iteration. For the rest it waits: for an MMA, for a stage that is too shallow to hide a load, or for its own start.
//! More resident blocks fill each other's gaps, but divide the stages between them.

use rustc_hash::FxHashSet;
use tegula_ir::{Op, OpKind};
use tegula_passes::analysis::flow::nested;
use tegula_passes::transform::trip_count;

use super::choice::Choices;
use super::engines::Engine;
use super::operands::{PlacedMma, PlacedMmas};
use super::overlap::Overlap;
use super::partition::Partition;
use super::pipelines::Pipelines;
use super::request::Request;
use super::shared_memory::Ring;
use crate::target::{Cycles, WARPGROUP_WARPS};

/// One iteration of one tile block. Times are in cycles.
pub struct Iteration {
    /// What the busiest unit of the multiprocessor spends on it.
    busy: f32,
    /// What it takes if its stages are full.
    alone: f32,
    /// The pipelines that it reads.
    pipelines: Vec<usize>,
    /// How often a block's pipelines run without a pause, if that is known.
    pub trips: Option<u32>,
}

/// What the earlier phases have decided.
pub struct Inputs<'a> {
    pub consumer: &'a Partition,
    pub mmas: &'a PlacedMmas,
    pub pipelines: &'a Pipelines,
    pub overlaps: &'a Choices<Overlap>,
    pub is_persistent: bool,
}

fn tensor_cycles(cycles: &Cycles, mma: &PlacedMma) -> f32 {
    let work = mma.accumulator_elements() as f32 * (mma.element_bytes() << mma.k_bits()) as f32;
    match mma.engine() {
        Engine::Warpgroup => work / cycles.wgmma_rate,
        Engine::Warp(_) if mma.element_bytes() == 8 => work / cycles.f64_mma_rate,
        Engine::Warp(_) => work / cycles.mma_rate,
        Engine::Scalar => 0.0,
    }
}

/// The instructions that all consumer warps together issue for `op`.
fn instructions(r: &Request, inputs: &Inputs, op: Op) -> f32 {
    let (m, consumer) = (r.m, inputs.consumer);
    let each = |tile| consumer.layouts.tiles.get(tile).map_or(0, |layout| layout.per_thread());
    let per_warp = match (inputs.mmas.get(&op), m.kind(op)) {
        (Some(mma), _) if mma.engine() == Engine::Scalar => mma.acc.per_thread() << mma.k_bits(),
        // Four registers of an operand are loaded at once, and take part in an instruction or two.
        (Some(mma), _) if !mma.is_wgmma() => {
            mma.fragments.iter().map(|fragments| fragments.per_thread() / 4).sum()
        }
        (Some(_), _) | (_, OpKind::Reshape | OpKind::Permute | OpKind::Assume | OpKind::Broadcast) => 0,
        (_, OpKind::Reduce | OpKind::Scan) => m.operands(op).iter().map(each).sum(),
        (_, kind) if kind.is_elementwise() => m.results(op).iter().map(each).sum(),
        _ => 0,
    };
    (per_warp as u32 * consumer.warps) as f32
}

impl Iteration {
    fn of(r: &Request, inputs: &Inputs, each: Op) -> Iteration {
        let (m, cycles, warps) = (r.m, &r.target.tuned.cycles, inputs.consumer.warps);
        let ops = || nested(m, each).filter(|&op| inputs.consumer.placement.runs(op));
        let mmas = || ops().filter_map(|op| inputs.mmas.get(&op));
        let groups =
            || inputs.pipelines.groups.iter().filter(|group| r.innermost_loop(group.loads[0]) == Some(each));
        let tensor: f32 = mmas().map(|mma| tensor_cycles(cycles, mma)).sum();
        let issued: f32 = ops().map(|op| instructions(r, inputs, op)).sum();
        // A warp waits for its own results, unless its scheduler has another to turn to.
        let arithmetic = issued / warps.min(WARPGROUP_WARPS) as f32
            * if warps > WARPGROUP_WARPS { 1.0 } else { cycles.lone_warp_stall };
        let overlap = inputs.overlaps.get(each);
        let awaited = mmas().count() - overlap.map_or(0, |overlap| overlap.running_on.len());
        let waits = (awaited + groups().count()) as f32 * cycles.wait;
        let working = match overlap {
            Some(_) if warps > WARPGROUP_WARPS => tensor.max(arithmetic + waits),
            // A lone warpgroup cannot keep MMAs queued all the time.
            Some(_) => tensor.max(arithmetic) + waits,
            None => tensor + arithmetic + waits,
        };

        let is_only_loop =
            !m.ancestors(each).any(|outer| matches!(m.kind(outer), OpKind::For | OpKind::Loop));
        let known = (m.kind(each) == OpKind::For && is_only_loop).then(|| trip_count(m, each)).flatten();
        let known = known.map(|trips| trips.clamp(1, u32::MAX.into()) as u32);
        let start = if inputs.is_persistent { cycles.next_tile_block } else { cycles.new_block };
        Iteration {
            busy: tensor.max(issued / WARPGROUP_WARPS as f32).max(1.0),
            alone: working + start / known.unwrap_or(cycles.usual_trips) as f32,
            pipelines: groups().map(|group| group.pipeline).collect(),
            trips: known.filter(|_| !inputs.is_persistent),
        }
    }

    /// Of the loop that has most to do.
    pub fn busiest(r: &Request, inputs: &Inputs) -> Option<Iteration> {
        let mut seen = FxHashSet::default();
        let loops = inputs.pipelines.groups.iter().filter_map(|group| r.innermost_loop(group.loads[0]));
        let mut all: Vec<_> =
            loops.filter(|&op| seen.insert(op)).map(|op| Iteration::of(r, inputs, op)).collect();
        all.sort_by(|one, other| one.busy.total_cmp(&other.busy));
        let busiest = all.pop()?;
        Some(Iteration { trips: busiest.trips.filter(|_| all.is_empty()), ..busiest })
    }

    /// What a multiprocessor takes for it with this many tile blocks at once. Of each of the `rings`, `held` stages
    /// are being read and not filled.
    pub fn cycles(&self, r: &Request, tile_blocks: u32, rings: &[Ring], held: &[u32]) -> f32 {
        let fed = self.pipelines.iter().map(|&pipeline| {
            let fills = self.pipelines.iter().filter(|&&other| other == pipeline).count() as f32;
            (r.target.tuned.cycles.load * fills + self.alone * held[pipeline] as f32)
                / rings[pipeline].stages as f32
        });
        let idle = 1.0 - self.busy / fed.fold(self.alone.max(self.busy), f32::max);
        self.busy / (1.0 - (0..tile_blocks).map(|_| idle).product::<f32>())
    }
}
