//! Loads that producer warps run ahead of the warps that use them, through rings of shared buffers.
//!
//! The producer runs its own copy of the control flow and the address arithmetic, so no loop needs a prologue,
//! and a ring runs on from one loop, or tile block, into the next.

use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::{Module, Op, OpKind, Rounding, ScalarType, Value};

use super::copies::{self, Copy};
use super::mma::{Engine, Mma, is_mma};
use super::rings::{Group, Ring};
use super::role::{Role, Slice};
use super::{Facts, Remark, Setback, assign};
use tegula_passes::analysis::flow::{
    ancestor_in, index_bits, is_exit, is_loop, nested, source_map, tile_bytes,
};
use tegula_passes::analysis::tokens::acts_as_write;
use tegula_passes::layout::bits::Bits;
use tegula_passes::layout::shared::SharedLayout;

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
        let (mut candidates, guards) = (Vec::new(), guards(facts));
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
                match refusal(facts, op, &live, &guards) {
                    Some(reason) => {
                        remarks.push(Remark { op: Some(op), message: format!("not pipelined: {reason}") })
                    }
                    None => candidates.push(op),
                }
            }
        }
        // A load that the addresses of others depend on is one that the producer needs for itself.
        let needed = producer_slice(facts, &guards, candidates.iter().copied());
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

    pub(super) fn tiles_of(&self, m: &Module, load: Op) -> Vec<Value> {
        let rounds = self.loads[&load].rounds;
        aliases(m, load, |op| is_relabelling(m, op) || (rounds && is_tf32_rounding(m, op)))
    }

    /// Lays the buffer out in the order of global memory. Each block of a cluster has its own part along `split`.
    pub(super) fn lay_out(&mut self, facts: &Facts, load: Op, split: u32) {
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

    /// The warps that fill the rings: one if the copy engine does all the work, otherwise four.
    pub(super) fn producer(&self, facts: &Facts) -> Result<Role, Setback> {
        let (nothing, no_products) = (Pipeline::default(), FxHashMap::default());
        let slice = producer_slice(facts, &guards(facts), self.loads.keys().copied());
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

/// The `assert`s in the order in which they start to guard loads, and for each load, how many may run before it.
struct Guards {
    asserts: Vec<Op>,
    before: FxHashMap<Op, usize>,
}

fn guards(facts: &Facts) -> Guards {
    let (m, mut guards) = (facts.m, Guards { asserts: Vec::new(), before: FxHashMap::default() });
    for op in facts.ops().filter(|_| facts.has(OpKind::Assert)) {
        let is_outermost = || !m.ancestors(op).any(|outer| is_loop(m, outer));
        match m.kind(op) {
            OpKind::Assert if is_outermost() => guards.asserts.push(op),
            OpKind::For | OpKind::Loop if is_outermost() => {
                guards.asserts.extend(nested(m, op).filter(|&inner| m.kind(inner) == OpKind::Assert));
            }
            OpKind::LoadPtr | OpKind::LoadView => drop(guards.before.insert(op, guards.asserts.len())),
            _ => {}
        }
    }
    guards
}

/// What the producer runs for `loads`. It stops at a failing `assert`, since a load behind one may fault.
fn producer_slice(facts: &Facts, guards: &Guards, loads: impl Iterator<Item = Op> + Clone) -> Slice {
    let guarding = loads.clone().filter_map(|load| guards.before.get(&load).copied()).max().unwrap_or(0);
    Slice::of(facts, loads.chain(guards.asserts[..guarding].iter().copied()), |_| false)
}

/// Why producer warps cannot run `load`.
fn refusal(facts: &Facts, load: Op, live: &Slice, guards: &Guards) -> Option<String> {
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
    // No write can overtake what the producer reads for an address, if all of them wait for the load itself.
    let outermost = m.ancestors(load).last().unwrap_or(load);
    let up_to_load = std::iter::successors(Some(outermost), |&op| m.previous_op(op));
    let writes_wait =
        || !up_to_load.clone().flat_map(|op| nested(m, op).chain([op])).any(|op| acts_as_write(m, op));
    let is_for_address = |op: Op| {
        !Slice::of(facts, m.ancestors(load).chain(guards.asserts.iter().copied()), |_| false).runs(op)
    };
    let may_read_ahead = |op: Op| {
        facts.tokens.is_free_load(m, op)
            || facts.tokens.may_run_early(m, op) && writes_wait() && is_for_address(op)
    };
    let is_blocking = |&op: &Op| match m.kind(op).effects() {
        _ if op == load || m.kind(op) == OpKind::Assert => false,
        tegula_ir::Effects::Nested | tegula_ir::Effects::Terminator => false,
        effects => is_mma(m, op) || !(effects.is_none() || may_read_ahead(op)),
    };
    let blocker = producer_slice(facts, guards, std::iter::once(load)).ops().filter(is_blocking).min()?;
    Some(format!(
        "its address, reaching it or an `assert` before it depends on a `{}` that cannot run ahead",
        m.kind(blocker)
    ))
}
