//! Gives every held tile a layout.
//!
//! Matrix products, then memory accesses, largest first, each propose the layout that suits them, and it
//! spreads through elementwise ops, shape ops and control flow to every tile that has none yet. Conversions
//! are left where two layouts meet, which is mostly at loads and stores, where elements are narrowest.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tegula_ir::limits::MAX_ELEMENTS_PER_THREAD;
use tegula_ir::{Op, OpKind, Role as Operand, Value};

use super::copies::async_vector;
use super::mma::{Engine, Mma};
use super::pipeline::Pipeline;
use super::role::{Conversion, Role};
use super::{Facts, Setback};
use tegula_passes::analysis::flow::{
    all_bits, ancestor_in, dim_map, giver, index_bits, loop_depth, result_map, source_map, transfers,
};
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{Bits, ones};

/// A tile with this many elements for each warp gives every thread a vector.
const MIN_SPREAD_ELEMENTS: usize = 32 * 4;
/// Up to this many such elements in each thread cost less than folding more rows across warps.
const MAX_REPEATED_ELEMENTS: usize = 32;

type Wants = SmallVec<[(Value, Layout); 4]>;

/// The layout of each tile operand with which `op` gives its result in `layout`.
fn operand_layouts(facts: &Facts, op: Op, layout: &Layout) -> Wants {
    let m = facts.m;
    let tiles = m.operands(op).iter().copied().filter(|&operand| m.is_tile(operand));
    tiles.filter_map(|operand| Some((operand, layout.map(&source_map(m, op, operand)?)))).collect()
}

/// The layouts in which a memory access that works in `layout` takes its operands.
fn access_layouts(facts: &Facts, op: Op, layout: &Layout) -> Wants {
    let m = facts.m;
    let mut wants = Wants::new();
    for (role, group) in m.groups(op) {
        for (dim, &operand) in group.iter().enumerate().filter(|(_, value)| m.is_tile(**value)) {
            if role != Operand::Indices {
                wants.push((operand, *layout));
            } else if m.element_count(operand) > 1 {
                wants.push((operand, layout.map(&dim_map(&index_bits(m, facts.accesses[&op].tile), dim))));
            }
        }
    }
    wants
}

/// Accesses whose layouts are not the assigner's to choose.
pub(super) struct Fixed {
    /// Loads by `cp.async`, which needs whole vectors.
    pub asynchronous: Vec<Op>,
    /// Stores that must work in their tiles' layouts, for want of scratch.
    pub direct: Vec<Op>,
}

struct Assigner<'a> {
    facts: &'a Facts<'a>,
    role: &'a mut Role,
    mmas: &'a FxHashMap<Op, Mma>,
    pipeline: &'a Pipeline,
    fixed: &'a Fixed,
    proposals: VecDeque<(Value, Layout)>,
    floated: FxHashSet<(Value, Layout)>,
}

pub(super) fn layouts(
    facts: &Facts,
    role: &mut Role,
    mmas: &FxHashMap<Op, Mma>,
    pipeline: &Pipeline,
    fixed: &Fixed,
) -> Result<(), Setback> {
    let m = facts.m;
    let ops: Vec<Op> = facts.ops().filter(|&op| role.slice.runs(op)).collect();
    let mut held: Vec<Value> = role.held(facts).collect();
    let (proposals, floated) = Default::default();
    let mut assigner = Assigner { facts, role, mmas, pipeline, fixed, proposals, floated };
    assigner.spread(
        facts.request.pins.iter().copied().filter(|pin| pin.1.warp_count() == assigner.role.warps).collect(),
    );

    let mut products: Vec<Op> = ops.iter().copied().filter(|op| mmas.contains_key(op)).collect();
    products.sort_by_key(|&op| Reverse((loop_depth(m, op), m.element_count(m.result(op)))));
    for &op in &products {
        assigner
            .spread([(m.result(op), mmas[&op].acc), (m.operand(op, Operand::Acc), mmas[&op].acc)][..].into());
    }
    for mma in products.iter().map(|op| &mmas[op]).filter(|mma| mma.engine != Engine::Scalar) {
        let left = &mma.factors[0];
        if left.fragments.copy_bits() == 0
            && m.def_op(left.value).is_none_or(|op| !facts.accesses.contains_key(&op))
        {
            assigner.spread([(left.value, left.fragments)][..].into());
        }
    }
    for mma in products
        .iter()
        .map(|op| &mmas[op])
        .filter(|mma| mma.engine == Engine::Warpgroup && mma.element_bytes() != 2)
    {
        let right = &mma.factors[1];
        if pipeline.tiles.contains_key(&right.value) {
            assigner.spread([(right.value, mma.turning_layout(1))][..].into());
        }
    }
    assigner.spread_from_accesses(&ops);
    held.sort_by_key(|&value| Reverse(m.element_count(value)));
    for value in held {
        assigner.spread([(value, assigner.default_layout(value))][..].into());
    }
    assigner.floated.clear();
    ops.iter().try_for_each(|&op| assigner.record_conversions(op))
}

impl Assigner<'_> {
    fn default_layout(&self, value: Value) -> Layout {
        let order: Bits = ones(all_bits(self.facts.m, value)).collect();
        let vector = (16 / self.facts.m.scalar_type(value).bytes()).ilog2().min(3);
        Layout::blocked(&order, vector as usize, self.role.warps)
    }

    /// By the size of the result: the bits along which large held tiles are broadcast, and those tiles' elements.
    /// Warps that differed in these bits would each load and hold all of them.
    fn repeated_bits(&self) -> FxHashMap<usize, (u32, usize)> {
        let (m, mut repeated) = (self.facts.m, FxHashMap::<usize, (u32, usize)>::default());
        for op in self.facts.ops().filter(|&op| m.kind(op) == OpKind::Broadcast && self.role.slice.runs(op)) {
            let source = m.operands(op)[0];
            if self.role.is_held(source)
                && m.element_count(source) >= MIN_SPREAD_ELEMENTS * self.role.warps as usize
            {
                let (bits, elements) = repeated.entry(m.element_count(m.result(op))).or_default();
                *bits |= source_map(m, op, source).map_or(0, |map| map.dropped());
                *elements += m.element_count(source);
            }
        }
        repeated
    }

    fn spread_from_accesses(&mut self, ops: &[Op]) {
        let (m, accesses) = (self.facts.m, &self.facts.accesses);
        let mut ops: Vec<Op> = ops.iter().copied().filter(|op| accesses.contains_key(op)).collect();
        ops.sort_by_key(|op| {
            Reverse((m.element_count(accesses[op].tile), loop_depth(m, *op), accesses[op].vector))
        });
        // A vector that is too long for the widest store would leave it writing parts of sectors.
        let mut widest_stores = FxHashMap::<usize, u32>::default();
        for op in ops.iter().filter(|&&op| m.kind(op).effects().writes()) {
            let widest = widest_stores.entry(m.element_count(accesses[op].tile)).or_default();
            *widest = accesses[op].width.max(*widest);
        }
        let (repeated, has_folds) =
            (self.repeated_bits(), self.facts.has(OpKind::Reduce) || self.facts.has(OpKind::Scan));
        for op in ops {
            let access = &accesses[&op];
            let widest = widest_stores.get(&m.element_count(access.tile)).map_or(0, |&width| width);
            let vector = (128 / widest.clamp(access.width, 4 * access.width)).ilog2() as usize;
            let layout = match self.fixed.asynchronous.contains(&op) {
                true => access.coalesced_over(async_vector(self.facts, op), self.role.warps),
                false => {
                    let plain = access.coalesced(self.role.warps, vector);
                    let (bits, elements) =
                        repeated.get(&m.element_count(access.tile)).map_or((0, 0), |&found| found);
                    let each = (elements << (bits & plain.warp_mask()).count_ones())
                        / (32 * self.role.warps as usize);
                    let is_worth = !has_folds || each > MAX_REPEATED_ELEMENTS;
                    if is_worth { access.coalesced_keeping(bits, self.role.warps, vector) } else { plain }
                }
            };
            self.spread([(access.tile, layout)][..].into());
            self.settle_access(op, layout);
            self.spread(Wants::new());
        }
    }

    /// Fixes the layout in which a memory access works: that of its tile, if that is good enough.
    fn settle_access(&mut self, op: Op, tile: Layout) {
        if self.role.working.contains_key(&op) || self.pipeline.loads.contains_key(&op) {
            return;
        }
        let access = &self.facts.accesses[&op];
        let order: Bits = access.order.iter().copied().filter(|&bit| bit != tile.block()).collect();
        let layout = match access.suits(&tile)
            || self.fixed.asynchronous.contains(&op)
            || self.fixed.direct.contains(&op)
        {
            true => tile,
            false if tile.block() == 0 => access.coalesced(self.role.warps, usize::MAX),
            false => Layout::blocked_in(tile.all(), &order, access.vector, self.role.warps)
                .with_block(tile.block()),
        };
        self.role.working.insert(op, layout);
        self.proposals.extend(access_layouts(self.facts, op, &layout));
        if self.facts.m.results(op).len() == 2 {
            self.proposals.push_back((self.facts.m.result(op), layout));
        }
    }

    fn spread(&mut self, seeds: Wants) {
        let m = self.facts.m;
        self.proposals.extend(seeds);
        while let Some((value, layout)) = self.proposals.pop_front() {
            let def = m.def_op(value);
            let is_new = match self.role.is_floating(value) {
                true => self.floated.insert((value, layout)),
                false => self.role.is_held(value) && !self.role.layouts.contains_key(&value),
            };
            if !is_new {
                continue;
            }
            // Lanes and warps that hold copies of a large tile would each repeat its arithmetic.
            if self.role.is_held(value)
                && layout.per_thread() > MAX_ELEMENTS_PER_THREAD
                && layout.copy_bits() != 0
            {
                continue;
            }
            if let Some(op) = def {
                self.proposals.extend(operand_layouts(self.facts, op, &layout));
            }
            if self.role.is_floating(value) {
                continue;
            }
            self.role.layouts.insert(value, layout);
            if let Some(op) = def {
                self.adopt(op, value, layout);
            }
            let edges = self.facts.edges.senders(value).iter().chain(self.facts.edges.receivers(value));
            self.proposals.extend(edges.map(|&other| (other, layout)));
            for usage in m.uses(value) {
                if self.role.slice.runs(usage.op) {
                    self.pass_forward(usage.op, usage.index, layout);
                }
            }
        }
    }

    /// Lets `op` work in the layout of a tile that it takes or gives, where it is free to.
    fn adopt(&mut self, op: Op, value: Value, layout: Layout) {
        let m = self.facts.m;
        if self.facts.accesses.get(&op).is_some_and(|access| access.tile == value) {
            self.settle_access(op, layout);
        } else if m.kind(op) == OpKind::Scan {
            self.settle_fold(op, layout);
        }
    }

    fn settle_fold(&mut self, op: Op, mut layout: Layout) {
        let m = self.facts.m;
        let Some(map) = result_map(m, op).filter(|_| !self.role.working.contains_key(&op)) else { return };
        if matches!(m.kind(op), OpKind::Pack | OpKind::Unpack) {
            layout = layout.gathering(map.dropped());
        }
        self.role.working.insert(op, layout);
        self.proposals.extend(m.group(op, Operand::Values).iter().map(|&operand| (operand, layout)));
        self.proposals.extend(m.results(op).iter().map(|&result| (result, layout.map(&map))));
    }

    fn pass_forward(&mut self, op: Op, index: usize, layout: Layout) {
        let m = self.facts.m;
        let value = m.operands(op)[index];
        self.adopt(op, value, layout);
        if index == 0 || m.kind(op) == OpKind::Reduce {
            self.settle_fold(op, layout);
        }
        if m.results(op).first().is_some_and(|&result| self.role.is_held(result))
            && let Some(map) = source_map(m, op, value)
            && (map.dropped() == 0 || matches!(m.kind(op), OpKind::Pack | OpKind::Unpack | OpKind::Cat))
            && (map.dropped() == 0 || layout.copy_bits() == 0)
        {
            self.proposals.push_back((m.result(op), layout.map(&map.inverse())));
        }
    }

    /// What `op` takes, in which layouts, and in which layout it first gives its results.
    fn wants(&mut self, op: Op) -> (Wants, Option<Layout>) {
        let (facts, m) = (self.facts, self.facts.m);
        let home = |value: &Value| self.role.layouts.get(value).copied();
        if let Some(mma) = self.mmas.get(&op) {
            let mut wants = Wants::from_slice(&[(m.operand(op, Operand::Acc), mma.acc)]);
            for (which, factor) in
                mma.factors.iter().enumerate().filter(|found| self.role.is_floating(found.1.value))
            {
                wants.push((
                    factor.value,
                    if self.role.gives_fragments(mma, which) {
                        factor.fragments
                    } else {
                        mma.spread_layout(which)
                    },
                ));
            }
            return (wants, Some(mma.acc));
        }
        if facts.accesses.contains_key(&op) {
            let layout = self.role.working.get(&op).copied();
            return (layout.map(|layout| access_layouts(facts, op, &layout)).unwrap_or_default(), layout);
        }
        if let Some(map) = result_map(m, op) {
            let source = m.operands(op)[0];
            self.settle_fold(op, self.default_layout(source));
            let layout = self.role.working[&op];
            let operands = m.operands(op).iter().filter(|&&operand| m.shape(operand) == m.shape(source));
            return (operands.map(|&operand| (operand, layout)).collect(), Some(layout.map(&map)));
        }
        let sent =
            transfers(m, op).into_iter().filter_map(|(sender, receiver)| Some((sender, home(&receiver)?)));
        let mut wants: Wants = sent.collect();
        if let Some(layout) =
            m.results(op).first().filter(|&&result| !self.pipeline.tiles.contains_key(&result)).and_then(home)
        {
            wants.extend(operand_layouts(facts, op, &layout));
        }
        if m.kind(op) == OpKind::Assert {
            let condition = m.operands(op)[0];
            let layout = home(&condition).unwrap_or_else(|| self.default_layout(condition));
            self.role.working.insert(op, layout);
            wants.push((condition, layout));
        }
        (wants, None)
    }

    fn record_conversions(&mut self, op: Op) -> Result<(), Setback> {
        let m = self.facts.m;
        let (mut wants, given) = self.wants(op);
        for &result in m.results(op) {
            let home = self.role.layouts.get(&result).copied();
            self.check_size(op, home)?;
            if let Some((from, to)) = given.zip(home).filter(|(from, to)| !from.covers(to)) {
                self.role.conversions.push(Conversion { op, value: result, from, to });
            }
        }
        while let Some((value, to)) = wants.pop() {
            self.check_size(op, Some(to))?;
            if !self.floated.insert((value, to)) {
                continue;
            }
            if let Some(def) = m.def_op(value).filter(|_| self.role.is_floating(value)) {
                wants.extend(operand_layouts(self.facts, def, &to));
            } else if let Some(&from) = self.role.layouts.get(&value).filter(|from| !from.covers(&to)) {
                self.role.conversions.push(Conversion { op, value, from, to });
                let outside = giver(m, value)
                    .map_or(0, |giver| loop_depth(m, giver) + usize::from(m.def_op(value).is_none()));
                if loop_depth(m, op) > outside && ancestor_in(m, op, m.def_region(value)).is_some() {
                    self.role.early.entry(value).or_default().push(to);
                }
            }
        }
        Ok(())
    }

    fn check_size(&self, op: Op, layout: Option<Layout>) -> Result<(), Setback> {
        match layout.filter(|layout| layout.per_thread() > MAX_ELEMENTS_PER_THREAD) {
            None => Ok(()),
            Some(layout) => Err(Setback::Crowded(self.role.warps, self.facts.m.error(
                op,
                format_args!(
                    "a tile of {} elements is too large: each of {} threads would hold {}, and the limit is \
                     {MAX_ELEMENTS_PER_THREAD}; use smaller tiles",
                    layout.elements(),
                    32 * self.role.warps,
                    layout.per_thread(),
                ),
            ))),
        }
    }
}

/// The two blocks of a cluster each keep their half of a split tile: no element may have to cross over.
pub(super) fn check_cluster(facts: &Facts, role: &Role, mmas: &FxHashMap<Op, Mma>) -> Result<(), Setback> {
    let m = facts.m;
    let crosses = |from: &Layout, to: &Layout| from.block() != 0 && from.block() != to.block();
    let moved = role.conversions.iter().filter(|moved| crosses(&moved.from, &moved.to)).map(|moved| moved.op);
    let folded = role.working.iter().filter(|(op, layout)| {
        let axis = |map: tegula_passes::layout::bits::BitMap| match m.kind(**op) {
            OpKind::Scan => index_bits(m, m.result(**op)).dim(m.dim(**op)),
            _ => map.dropped(),
        };
        result_map(m, **op).is_some_and(|map| axis(map) & layout.block() != 0)
    });
    let multiplied = mmas.iter().filter(|(_, mma)| {
        let home = |value| role.layouts.get(value);
        mma.factors
            .iter()
            .any(|factor| home(&factor.value).is_some_and(|home| crosses(home, &factor.fragments)))
    });
    match moved.chain(folded.map(|found| *found.0)).chain(multiplied.map(|found| *found.0)).min() {
        Some(op) => Err(Setback::Cluster(format!("a `{}` needs elements from both blocks", m.kind(op)))),
        None => Ok(()),
    }
}
