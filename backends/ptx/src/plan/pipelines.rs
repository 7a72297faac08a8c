//! Which staged loads share a stage, and which stages share a pipeline. Depths wait for the division of shared memory.

use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::{Op, OpKind, Region, Value};
use tegula_passes::analysis::flow::{ancestor_in, is_mma};
use tegula_passes::layout::bits::ones;
use tegula_passes::layout::shared::SharedLayout;

use super::copies::{CopyMethod, TensorMap, needs_late_map};
use super::partition::{Partition, PartitionKind};
use super::request::Request;
use super::slicing::Slicing;
use super::staging::{StagedLoad, Staging};
use super::tiled_mma::TiledMmas;
use crate::target::BUFFER_ALIGNMENT;

/// Where a staged load goes.
pub struct Buffer {
    pub group: usize,
    /// From the start of its stage.
    pub offset: u32,
    pub map: Option<TensorMap>,
}

/// Loads that fill one stage together, and so share its barriers.
#[derive(Clone, Debug)]
pub struct Group {
    pub loads: Vec<Op>,
    pub pipeline: usize,
    /// The stages that they fill one after another, each with a slice of K.
    pub slices: u32,
    /// The op of the loads' region that reads the stage first.
    pub first_user: Op,
    /// The one after which the stage is free.
    pub last_user: Op,
    /// Whether its readers use their own instructions.
    pub is_read_by_threads: bool,
    pub is_read_by_wgmma: bool,
    /// If the transposer fills it, the group in whose stage TMA lands the tile.
    pub landing: Option<usize>,
}

/// A ring of stages, each with a barrier that says that it is full and one that it is empty.
#[derive(Clone, Debug)]
pub struct Pipeline {
    pub stage: Stage,
    /// The most stages that one iteration of a loop takes.
    pub per_iteration: u32,
    /// The most stages that are in use together.
    pub at_once: u32,
    /// Whether its loads are outside the innermost loops, and so are seldom waited for.
    pub is_outer: bool,
    /// Whether it is an inner one of the quarters. Those come last, so they take over the memory of the others.
    pub borrows: bool,
}

impl Pipeline {
    pub fn lends(&self) -> bool {
        !self.is_outer && !self.borrows
    }
}

/// What the stages of one pipeline have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stage {
    pub copy: CopyMethod,
    pub bytes: u32,
    /// Whether the other block of the cluster writes to it too.
    pub is_multicast: bool,
    pub reader: PartitionKind,
}

impl Stage {
    pub fn filler(&self) -> PartitionKind {
        if self.copy == CopyMethod::Transposer { PartitionKind::Transposer } else { PartitionKind::Producer }
    }
}

#[derive(Default)]
pub struct Pipelines {
    pub buffers: FxHashMap<Op, Buffer>,
    /// Where each staged tile lies in the buffer that the producer fills.
    pub layouts: FxHashMap<Value, SharedLayout>,
    /// The same for the operands in the buffers that the transposer fills.
    pub transposed: FxHashMap<Value, SharedLayout>,
    pub groups: Vec<Group>,
    pub pipelines: Vec<Pipeline>,
}

impl Pipelines {
    /// The group whose stage the producer fills with the tile of `load`.
    pub fn landing_of(&self, load: Op) -> usize {
        let group = self.buffers[&load].group;
        self.groups[group].landing.unwrap_or(group)
    }

    /// The pipeline of that stage.
    pub fn landing_pipeline(&self, load: Op) -> usize {
        self.groups[self.landing_of(load)].pipeline
    }
}

struct Former<'a> {
    r: &'a Request<'a>,
    staging: &'a Staging,
    mmas: &'a TiledMmas,
    consumer: &'a Partition,
    slicing: &'a Slicing,
}

impl Former<'_> {
    /// The bit along which each block of the cluster needs only its own half of a load, or zero.
    fn split_of(&self, load: Op, staged: &StagedLoad) -> u32 {
        let (m, layouts, mut offsets) = (self.r.m, staged.layouts(self.r, load, 0), Vec::new());
        for tile in &staged.tiles {
            let operands = m.uses(*tile).filter(|usage| self.staging.feeds_in_place(usage.op, usage.index));
            let reads = operands.map(|usage| &self.mmas[&usage.op].fragments[usage.index]);
            offsets.extend(
                reads
                    .chain(self.consumer.layouts.tiles.get(tile))
                    .map(|read| layouts[tile].offset(read.block())),
            );
        }
        let whole = &layouts[&m.result(load)];
        ones(whole.all()).find(|&bit| offsets.iter().all(|&offset| offset == whole.offset(bit))).unwrap_or(0)
    }

    /// A group of this load alone.
    fn group(&self, load: Op, staged: &StagedLoad) -> Group {
        let (r, m, placement) = (self.r, self.r.m, &self.consumer.placement);
        let mut group = Group {
            loads: vec![load],
            pipeline: 0,
            slices: 1 << self.slicing.bits_of(load).count_ones(),
            first_user: load,
            last_user: load,
            is_read_by_threads: false,
            is_read_by_wgmma: false,
            landing: None,
        };
        let mut users = Vec::new();
        for &tile in &staged.tiles {
            let mmas = m.uses(tile).filter(|usage| self.staging.feeds_in_place(usage.op, usage.index));
            let unloader = m.def_op(tile).filter(|_| placement.in_registers(tile));
            for reader in mmas.map(|usage| usage.op).chain(unloader).filter(|&op| placement.runs(op)) {
                let is_wgmma = self.mmas.get(&reader).is_some_and(|mma| mma.is_wgmma());
                (group.is_read_by_wgmma, group.is_read_by_threads) =
                    (group.is_read_by_wgmma | is_wgmma, group.is_read_by_threads | !is_wgmma);
                users.push(ancestor_in(m, reader, m.parent(load)).unwrap_or(load));
            }
        }
        users.sort_by_key(|&op| r.position(op));
        [group.first_user, group.last_user] =
            [users.first(), users.last()].map(|user| *user.unwrap_or(&load));
        group
    }

    /// Whether the MMA that reads `group` could be deferred with it, which it cannot if threads read the stage too.
    fn may_be_deferred(&self, group: &Group) -> bool {
        let m = self.r.m;
        !group.is_read_by_threads
            && std::iter::successors(m.previous_op(group.loads[0]), |&op| m.previous_op(op))
                .any(|op| is_mma(m, op))
            && !std::iter::successors(m.next_op(group.last_user), |&op| m.next_op(op)).any(|op| is_mma(m, op))
    }

    /// Loads share a stage if they are needed for as long, or if one is too small to be worth barriers of its own.
    /// Each comes with the bytes that it takes.
    fn may_join(&self, (group, bytes): (&Group, u32), (next, next_bytes): (&Group, u32)) -> bool {
        let (r, m, load) = (self.r, self.r.m, next.loads[0]);
        // The consumer waits for all at the first, so the producer must not wait or stop on the way to the last.
        let is_harmless = |op: Op| {
            m.regions(op).is_empty()
                && m.kind(op) != OpKind::Assert
                && !self.staging.handovers.contains_key(&op)
        };
        let mut between =
            std::iter::successors(Some(group.loads[0]), |&op| m.next_op(op)).take_while(|&op| op != load);
        let may_build_map = !r.is_in_innermost_loop(load) && needs_late_map(r, load);
        let carries = |large: &Group, small: u32| {
            small <= r.target.tuned.small_load_bytes && large.slices == 1 && !self.may_be_deferred(large)
        };
        m.parent(group.loads[0]) == m.parent(load)
            && group.slices == next.slices
            && !may_build_map
            && (group.last_user == next.last_user || carries(group, next_bytes) || carries(next, bytes))
            && between.all(is_harmless)
    }
}

pub fn form(
    r: &Request,
    staging: &Staging,
    mmas: &TiledMmas,
    consumer: &Partition,
    slicing: &Slicing,
    cluster: u32,
) -> Pipelines {
    let (former, mut all, mut stages) =
        (Former { r, staging, mmas, consumer, slicing }, Pipelines::default(), Vec::<Stage>::new());
    for (load, staged) in r.ops().filter_map(|op| Some((op, staging.loads.get(op)?))) {
        let split = if cluster > 1 { former.split_of(load, staged) } else { 0 };
        all.layouts.extend(staged.layouts(r, load, split | slicing.bits_of(load)));
        let (layout, copy, own) =
            (&all.layouts[&r.m.result(load)], staged.copy.method(), former.group(load, staged));
        let is_multicast = cluster > 1 && split == 0 && layout.bytes() >= 2 * BUFFER_ALIGNMENT;
        let map = staged
            .copy
            .tma
            .taken()
            .and_then(|()| TensorMap::for_load(r, load, layout, staged.rounds_to_tf32, is_multicast));
        let bytes = layout.bytes().next_multiple_of(BUFFER_ALIGNMENT);
        let stage = Stage { copy, bytes, is_multicast, reader: PartitionKind::Consumer };
        let mut offset = 0;
        match (staging.transpositions.get(load), all.groups.last_mut().zip(stages.last_mut())) {
            (Some(transposition), _) => {
                let (mma, landing) = (&mmas[&transposition.mma], Some(stages.len()));
                all.transposed.insert(mma.operands[transposition.operand].value, transposition.layout(mma));
                let landed = Group {
                    last_user: load,
                    is_read_by_threads: true,
                    is_read_by_wgmma: false,
                    ..own.clone()
                };
                all.groups.extend([landed, Group { landing, ..own }]);
                stages.push(Stage { reader: PartitionKind::Transposer, ..stage });
                stages.push(Stage { copy: CopyMethod::Transposer, is_multicast: false, ..stage });
            }
            (None, Some((group, shared)))
                if shared.copy == copy && former.may_join((group, shared.bytes), (&own, bytes)) =>
            {
                group.first_user =
                    std::cmp::min_by_key(group.first_user, own.first_user, |&op| r.position(op));
                group.last_user = std::cmp::max_by_key(group.last_user, own.last_user, |&op| r.position(op));
                group.loads.push(load);
                group.is_read_by_threads |= own.is_read_by_threads;
                group.is_read_by_wgmma |= own.is_read_by_wgmma;
                offset = shared.bytes;
                shared.bytes += bytes;
                shared.is_multicast |= is_multicast;
            }
            (None, _) => {
                all.groups.push(own);
                stages.push(stage);
            }
        }
        all.buffers.insert(load, Buffer { group: stages.len() - 1, offset, map });
    }
    let share_out = if staging.is_multistage { share_out_by_loop } else { share_out };
    all.pipelines = share_out(r, &mut all.groups, &stages);
    all
}

/// Puts groups whose stages are alike in one pipeline.
fn share_out(r: &Request, groups: &mut [Group], stages: &[Stage]) -> Vec<Pipeline> {
    let (m, mut pipelines) = (r.m, Vec::<Pipeline>::new());
    let outer: FxHashSet<Region> =
        groups.iter().flat_map(|group| m.ancestors(group.loads[0])).map(|op| m.parent(op)).collect();
    let mut last_uses = FxHashMap::<(usize, Region), Vec<usize>>::default();
    for (group, &stage) in groups.iter_mut().zip(stages) {
        let region = m.parent(group.loads[0]);
        // An outer group holds its stage while inner ones come and go, which would stop a shared pipeline.
        let is_outer = outer.contains(&region);
        let borrows = !is_outer && r.is_in_quarter(group.loads[0]);
        let is_alike = |pipeline: &Pipeline| {
            !pipeline.is_outer && (pipeline.stage, pipeline.borrows) == (stage, borrows)
        };
        let shared = if is_outer { None } else { pipelines.iter().position(is_alike) };
        group.pipeline = shared.unwrap_or(pipelines.len());
        pipelines.extend(shared.is_none().then_some(Pipeline {
            stage,
            per_iteration: 0,
            at_once: 0,
            is_outer,
            borrows,
        }));
        let (pipeline, taken) =
            (&mut pipelines[group.pipeline], last_uses.entry((group.pipeline, region)).or_default());
        taken.push(r.position(group.last_user));
        // Stages are taken in turn, so none is free before the oldest that is still in use.
        let oldest = taken.iter().position(|&last_use| last_use >= r.position(group.loads[0])).unwrap_or(0);
        pipeline.at_once = pipeline.at_once.max((taken.len() - oldest) as u32);
        pipeline.per_iteration = pipeline.per_iteration.max(taken.len() as u32);
    }
    pipelines
}

/// The same where each mainloop has pipelines of its own, and any other group a buffer.
fn share_out_by_loop(r: &Request, groups: &mut [Group], stages: &[Stage]) -> Vec<Pipeline> {
    let (mut pipelines, mut loops) = (Vec::<Pipeline>::new(), Vec::new());
    for (group, &stage) in groups.iter_mut().zip(stages) {
        let around = r.innermost_loop(group.loads[0]);
        let is_alike = |at: &usize| around.is_some() && (pipelines[*at].stage, loops[*at]) == (stage, around);
        group.pipeline = (0..pipelines.len()).find(is_alike).unwrap_or(pipelines.len());
        if group.pipeline == pipelines.len() {
            pipelines.push(Pipeline {
                stage,
                per_iteration: 0,
                at_once: 1,
                is_outer: around.is_none(),
                borrows: false,
            });
            loops.push(around);
        }
        pipelines[group.pipeline].per_iteration += group.slices;
    }
    pipelines
}
