//! Loads that producer warps run ahead of the warps that use them, through rings of shared buffers.
//!
//! The producer runs its own copy of the control flow and the address arithmetic, so no loop needs a prologue,
//! and a ring runs on from one loop, or tile block, into the next.

use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::{Module, Op, OpKind, Region, Rounding, ScalarType, Value};

use super::copies::{self, Copy, TensorMap};
use super::mma::{Engine, Mma, is_mma};
use super::role::{Role, Slice};
use super::{Facts, Remark, Setback, assign};
use crate::analysis::flow::{ancestor_in, index_bits, is_exit, is_loop, nested, source_map, tile_bytes};
use crate::layout::bits::{Bits, ones};
use crate::layout::shared::SharedLayout;

/// A smaller tile is not worth a buffer and two barriers, unless the copy engine does the work.
const MIN_STAGED_BYTES: usize = 512;
const MIN_STREAMED_BYTES: usize = 16 << 10;
/// The copy engine's swizzle repeats at this distance.
pub const BUFFER_ALIGNMENT: u32 = 1024;

/// A load that goes to a ring.
#[derive(Clone, Debug)]
pub struct StagedLoad {
    pub copy: Copy,
    /// Whether the copy engine rounds f32 to tf32 on the way.
    pub rounds: bool,
    pub group: usize,
    /// Where its buffer starts in a slot of the ring.
    pub offset: u32,
}

/// A tile that lies in the buffer of a staged load.
#[derive(Clone, Debug)]
pub struct StagedTile {
    pub load: Op,
    pub layout: SharedLayout,
}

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

#[derive(Default)]
pub struct Pipeline {
    pub loads: FxHashMap<Op, StagedLoad>,
    pub tiles: FxHashMap<Value, StagedTile>,
    pub groups: Vec<Group>,
    pub rings: Vec<Ring>,
    /// For each load through the copy engine, its tensor map.
    pub maps: FxHashMap<Op, usize>,
}

fn is_relabelling(m: &Module, op: Op) -> bool {
    matches!(m.kind(op), OpKind::Reshape | OpKind::Permute)
}

fn is_tf32_rounding(m: &Module, op: Op) -> bool {
    m.kind(op) == OpKind::FToF
        && m.rounding(op) == Rounding::NearestEven
        && (m.scalar_type(m.operands(op)[0]), m.scalar_type(m.result(op)))
            == (ScalarType::F32, ScalarType::TF32)
}

/// The tile of `load` and every tile that the ops for which `follows` holds make of it, sources first.
fn aliases(m: &Module, load: Op, follows: impl Fn(Op) -> bool) -> Vec<Value> {
    let mut tiles = vec![m.result(load)];
    let mut next = 0;
    while let Some(&tile) = tiles.get(next) {
        tiles.extend(m.uses(tile).filter(|usage| follows(usage.op)).map(|usage| m.result(usage.op)));
        next += 1;
    }
    tiles
}

/// The loops whose loads are worth running ahead: those that multiply matrices, and in a kernel without any,
/// those that stream large tiles through the copy engine. Otherwise many resident blocks hide the latency at less cost.
fn loops_to_pipeline(facts: &Facts, live: &Slice) -> FxHashSet<Op> {
    let m = facts.m;
    let around = |chosen: &dyn Fn(Op) -> bool| -> FxHashSet<Op> {
        let ops = facts.ops().filter(|&op| live.runs(op) && chosen(op));
        ops.flat_map(|op| m.ancestors(op)).filter(|&op| is_loop(m, op)).collect()
    };
    if facts.ops().any(|op| is_mma(m, op)) {
        return around(&|op| is_mma(m, op));
    }
    // A kernel that strides over the grid has few blocks.
    let least = if facts.strides_over_grid() { MIN_STAGED_BYTES } else { MIN_STREAMED_BYTES };
    let least = facts.request.tuning.streamed_bytes.map_or(least, |bytes| bytes as usize);
    // Four more warps and a copy through shared memory gain nothing over plain loads.
    let is_cheap =
        |op| facts.request.tuning.streamed_bytes.is_some() || copies::choose(facts, op) == Copy::Tensor;
    around(&|op| facts.tokens.may_run_early(m, op) && tile_bytes(m, m.result(op)) >= least && is_cheap(op))
}

impl Pipeline {
    pub fn is_empty(&self) -> bool {
        self.loads.is_empty()
    }

    pub(super) fn is_all_tensor_copies(&self) -> bool {
        !self.is_empty() && self.loads.values().all(|load| load.copy == Copy::Tensor)
    }

    /// Chooses the loads to stage: those in loops that multiply matrices, and the factors of any product in a
    /// kernel that has such loops.
    pub(super) fn stage(facts: &Facts, mmas: &FxHashMap<Op, Mma>, remarks: &mut Vec<Remark>) -> Pipeline {
        let m = facts.m;
        let live = super::slice::for_compute(facts, &Pipeline::default());
        let loops = loops_to_pipeline(facts, &live);
        let is_factor = |tile: &Value| m.uses(*tile).any(|usage| is_mma(m, usage.op) && usage.index < 2);
        let innermost = |&op: &Op| !nested(m, op).any(|inner| loops.contains(&inner));
        let innermost: FxHashSet<Op> = loops.iter().copied().filter(innermost).collect();
        let mut candidates = Vec::new();
        for op in facts
            .ops()
            .filter(|&op| matches!(m.kind(op), OpKind::LoadPtr | OpKind::LoadView) && live.runs(op))
        {
            let tile = m.result(op);
            let copy = copies::choose(facts, op);
            let is_large = tile_bytes(m, tile)
                >= if copy == Copy::Tensor { MIN_STAGED_BYTES / 4 } else { MIN_STAGED_BYTES };
            let feeds = || {
                aliases(m, op, |op| is_relabelling(m, op) || is_tf32_rounding(m, op)).iter().any(is_factor)
            };
            let in_loop = m
                .ancestors(op)
                .find(|&outer| is_loop(m, outer))
                .is_some_and(|outer| innermost.contains(&outer));
            if !loops.is_empty() && is_large && ((in_loop && copy != Copy::Registers) || feeds()) {
                match refusal(facts, op, &live) {
                    Some(reason) => {
                        remarks.push(Remark { op: Some(op), message: format!("not pipelined: {reason}") })
                    }
                    None => candidates.push(op),
                }
            }
        }
        // A load that the addresses of others depend on is one that the producer needs for itself.
        let needed = Slice::of(facts, candidates.iter().copied(), |_| false);
        let mut pipeline = Pipeline::default();
        for &op in candidates.iter().filter(|&&op| !needed.needs(m.result(op))) {
            pipeline.add(facts, mmas, op, remarks);
        }
        pipeline
    }

    fn add(&mut self, facts: &Facts, mmas: &FxHashMap<Op, Mma>, load: Op, remarks: &mut Vec<Remark>) {
        let m = facts.m;
        let copy = copies::choose_remarking(facts, load, remarks);
        let plain = aliases(m, load, |op| is_relabelling(m, op));
        let mut users = plain.iter().flat_map(|&tile| m.uses(tile));
        let rounds = copy == Copy::Tensor
            && m.scalar_type(plain[0]) == ScalarType::F32
            && users.all(|usage| is_relabelling(m, usage.op) || is_tf32_rounding(m, usage.op));
        self.loads.insert(load, StagedLoad { copy, rounds, group: 0, offset: 0 });
        self.lay_out(facts, load, 0);
        let unreadable = self.tiles_of(m, load).into_iter().flat_map(|tile| m.uses(tile)).find(|usage| {
            usage.index < 2
                && mmas.contains_key(&usage.op)
                && !self.feeds_in_place(m, mmas, usage.op, usage.index)
        });
        if let Some(usage) = unreadable {
            let message = "a factor passes through registers: `wgmma` transposes only 16-bit elements, and needs \
                           rows of at least 32 bytes";
            remarks.push(Remark { op: Some(usage.op), message: message.into() });
        }
    }

    fn tiles_of(&self, m: &Module, load: Op) -> Vec<Value> {
        let rounds = self.loads[&load].rounds;
        aliases(m, load, |op| is_relabelling(m, op) || (rounds && is_tf32_rounding(m, op)))
    }

    /// Lays the buffer out in the order of global memory. Each block of a cluster has its own part along `split`.
    fn lay_out(&mut self, facts: &Facts, load: Op, split: u32) {
        let (m, access) = (facts.m, &facts.accesses[&load]);
        let bits = index_bits(m, access.tile);
        let inner_dim = bits.dims().iter().find(|&dim| dim & access.order[0] != 0).map_or(0, |&dim| dim);
        let kept = access.order.iter().copied().filter(|&bit| bit != split);
        let inner: Bits = kept.clone().take_while(|bit| bit & inner_dim != 0).collect();
        let outer: Bits = kept.skip(inner.len()).collect();
        // The swizzle repeats every eight rows, and a box has to hold all of them.
        let layout = match outer.len() {
            ..3 => SharedLayout::dense(bits.all(), &[&inner[..], &outer].concat(), access.width / 8),
            _ => SharedLayout::swizzled(bits.all(), &inner, &outer, access.width / 8),
        };
        self.tiles.insert(access.tile, StagedTile { load, layout });
        for tile in self.tiles_of(m, load).into_iter().skip(1) {
            let Some((op, source)) = m.def_op(tile).map(|op| (op, m.operands(op)[0])) else { continue };
            if let Some(map) = source_map(m, op, source) {
                self.tiles
                    .insert(tile, StagedTile { load, layout: self.tiles[&source].layout.through(&map) });
            }
        }
    }

    /// Whether factor `which` of `op` is taken straight from its pipeline buffer.
    pub fn feeds_in_place(&self, m: &Module, mmas: &FxHashMap<Op, Mma>, op: Op, which: usize) -> bool {
        let (Some(mma), true) = (mmas.get(&op), which < 2) else { return false };
        let Some(tile) = self.tiles.get(&m.operands(op)[which]) else { return false };
        mma.engine != Engine::Warpgroup || mma.can_describe(which, &tile.layout)
    }

    /// Whether `value` is staged and never needed in registers.
    pub(super) fn is_only_staged(&self, m: &Module, mmas: &FxHashMap<Op, Mma>, value: Value) -> bool {
        self.tiles.contains_key(&value)
            && m.uses(value).all(|usage| {
                let is_alias =
                    m.results(usage.op).first().is_some_and(|result| self.tiles.contains_key(result));
                is_alias || self.feeds_in_place(m, mmas, usage.op, usage.index)
            })
    }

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

    /// The warps that fill the rings: one if the copy engine does all the work, otherwise four.
    pub(super) fn producer(&self, facts: &Facts) -> Result<Role, Setback> {
        let (nothing, no_products) = (Pipeline::default(), FxHashMap::default());
        let slice = Slice::of(facts, self.loads.keys().copied(), |_| false);
        let mut role = Role::new(facts, slice, &nothing, &no_products);
        role.warps = if self.is_all_tensor_copies()
            && role.held(facts).all(|tile| facts.m.element_count(tile) <= 32)
        {
            1
        } else {
            4
        };
        let asynchronous: Vec<Op> =
            self.loads.iter().filter(|load| load.1.copy == Copy::Async).map(|load| *load.0).collect();
        assign::layouts(
            facts,
            &mut role,
            &no_products,
            &nothing,
            &assign::Fixed { asynchronous, direct: Vec::new() },
        )
        .map_err(|_| Setback::Pipeline("a tile is too large for the producer warps".into()))?;
        Ok(role)
    }
}

/// Why producer warps cannot run `load`.
fn refusal(facts: &Facts, load: Op, live: &Slice) -> Option<String> {
    let m = facts.m;
    if !facts.tokens.may_run_early(m, load) {
        return Some("it is ordered after a write, or is not weak".into());
    }
    if facts.accesses[&load].width < 8 || m.scalar_type(m.result(load)) == ScalarType::I1 {
        return Some("its elements are narrower than a byte".into());
    }
    let tiles = aliases(m, load, |op| is_relabelling(m, op) || is_tf32_rounding(m, op));
    let readers = tiles
        .iter()
        .flat_map(|&tile| m.uses(tile))
        .filter(|usage| live.runs(usage.op) && !is_exit(m, usage.op));
    let mut readers: FxHashSet<Op> =
        readers.filter_map(|usage| ancestor_in(m, usage.op, m.parent(load))).collect();
    for op in std::iter::successors(Some(load), |&op| m.next_op(op)) {
        let leaves = |inner: Op| {
            is_exit(m, inner)
                && m.exit_target(inner).is_none_or(|target| ancestor_in(m, target, m.parent(op)).is_none())
        };
        if readers.is_empty() {
            break;
        } else if nested(m, op).any(leaves) {
            return Some("control may leave while its buffer is in use".into());
        }
        readers.remove(&op);
    }
    let is_blocking = |&op: &Op| match m.kind(op).effects() {
        _ if op == load => false,
        tegula_ir::Effects::Nested | tegula_ir::Effects::Terminator => false,
        effects => is_mma(m, op) || !(effects.is_none() || facts.tokens.is_free_load(m, op)),
    };
    let blocker = Slice::of(facts, std::iter::once(load), |_| false).ops().filter(is_blocking).min()?;
    Some(format!("its address, or reaching it, depends on a `{}` that cannot run ahead", m.kind(blocker)))
}
