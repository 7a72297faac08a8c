//! Which `wgmma`s of a loop may still be running when its next iteration starts.

use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::{Module, Op, OpKind, Role as Operand, Value};

use super::mma::{Engine, Mma};
use super::pipeline::Pipeline;
use super::role::Role;
use super::{Facts, Remark};
use tegula_passes::analysis::flow::{ancestor_in, carried_args, is_exit, nested};
use tegula_passes::analysis::tokens::acts_as_write;

/// Registers that a thread may spend on tiles while two products are in flight.
const DEFERRED_REGISTERS: u32 = 200;
/// The same where two warpgroups cannot take the producer's registers.
const UNREBALANCED_REGISTERS: u32 = 112;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// Every product of the body only adds to a carried accumulator, so an iteration waits for the one before.
    Accumulate,
    /// The same for the one product of a body whose right factor comes from registers: that is written to one of
    /// two buffers while the iteration before reads the other.
    Buffer(Op),
    /// The last product only adds to a carried accumulator, and is waited for with the next iteration's first.
    Trail(Op),
    /// `last` is put off until `first` of the next iteration has started, so that it runs on the tensor cores
    /// while the arithmetic between the two runs on the other units.
    Defer {
        first: Op,
        last: Op,
        /// Which carried value `last` gives.
        carried: usize,
        /// Whether two warpgroups take turns at the tensor cores.
        alternates: bool,
    },
}

pub fn sole_user(m: &Module, value: Value) -> Option<tegula_ir::Use> {
    let mut uses = m.uses(value);
    uses.next().filter(|_| uses.next().is_none())
}

struct Body<'a> {
    facts: &'a Facts<'a>,
    compute: &'a Role,
    mmas: &'a FxHashMap<Op, Mma>,
    pipeline: &'a Pipeline,
    op: Op,
    products: Vec<Op>,
}

impl Body<'_> {
    fn in_place(&self, op: Op, which: usize) -> bool {
        self.pipeline.feeds_in_place(self.facts.m, self.mmas, op, which)
    }

    fn is_acc_layout(&self, op: Op, value: Value) -> bool {
        self.compute.layouts.get(&value) == Some(&self.mmas[&op].acc)
    }

    /// The carried position that `op`'s result goes to and nowhere else.
    fn carried_by(&self, op: Op) -> Option<usize> {
        let m = self.facts.m;
        let usage = sole_user(m, m.result(op)).filter(|usage| usage.op == m.terminator(m.parent(op)))?;
        let ends = [m.result(op), carried_args(m, self.op)[usage.index], m.results(self.op)[usage.index]];
        ends.iter()
            .all(|&end| !self.compute.slice.needs(end) || self.is_acc_layout(op, end))
            .then_some(usage.index)
    }

    fn accumulation(&self) -> Option<Overlap> {
        let m = self.facts.m;
        let mut chained = 0;
        for (position, &arg) in carried_args(m, self.op).iter().enumerate() {
            let (mut acc, mut length) = (arg, 0);
            while let Some(usage) =
                sole_user(m, acc).filter(|usage| usage.index == 2 && self.products.contains(&usage.op))
                && self.is_acc_layout(usage.op, acc)
            {
                (acc, length) = (m.result(usage.op), length + 1);
            }
            if m.def_op(acc).is_some_and(|last| self.carried_by(last) == Some(position)) {
                chained += length;
            }
        }
        match self.products[..] {
            _ if chained < self.products.len() => None,
            ref all if all.iter().all(|&op| self.in_place(op, 0) && self.in_place(op, 1)) => {
                Some(Overlap::Accumulate)
            }
            [op] if self.in_place(op, 0) => Some(Overlap::Buffer(op)),
            _ => None,
        }
    }

    /// The last product, if nothing that it uses changes before the next iteration waits for an earlier one.
    fn trailer(&self) -> Option<Op> {
        let (m, (&last, earlier)) = (self.facts.m, self.products.split_last()?);
        let accumulator = carried_args(m, self.op)[self.carried_by(last)?];
        let mut follows: FxHashSet<Value> = earlier.iter().map(|&op| m.result(op)).collect();
        for op in m.ops(m.parent(last)).filter(|&op| m.kind(op).is_elementwise()) {
            if m.operands(op).iter().any(|operand| follows.contains(operand)) {
                follows.insert(m.result(op));
            }
        }
        let left = m.operands(last)[0];
        (sole_user(m, accumulator).is_some_and(|usage| (usage.op, usage.index) == (last, 2))
            && !self.compute.early.contains_key(&accumulator)
            && follows.contains(&left)
            && self.compute.is_held(left)
            && self.compute.gives_fragments(&self.mmas[&last], 0)
            && self.in_place(last, 1))
        .then_some(last)
    }

    fn deferral(&self, per_thread: u32, level: u32) -> Result<Overlap, &'static str> {
        let m = self.facts.m;
        let [first, .., last] = self.products[..] else {
            return Err("its product needs registers that change");
        };
        let carried = self.carried_by(last).ok_or("the last product is not only carried")?;
        let earlier: Vec<Op> = std::iter::successors(Some(first), |&op| m.previous_op(op)).collect();
        let is_early = |op: Op| ancestor_in(m, op, m.parent(first)).is_some_and(|op| earlier.contains(&op));
        let left = &self.mmas[&last].factors[0];
        let left_is_ready =
            self.compute.layouts.get(&left.value).is_some_and(|home| home.covers(&left.fragments));
        let is_own = |which| {
            let tile = &self.pipeline.tiles[&m.operands(last)[which]];
            let group = &self.pipeline.groups[self.pipeline.loads[&tile.load].group];
            let shares = |&op: &Op| {
                op != last
                    && m.operands(op)[..2].iter().any(|tile| {
                        self.pipeline.tiles.get(tile).is_some_and(|tile| group.loads.contains(&tile.load))
                    })
            };
            m.parent(tile.load) == m.parent(last)
                && group.last_user == last
                && !group.is_read_by_threads
                && !self.products.iter().any(shares)
                // The wait for it is put off too, but not past the loop's end.
                && (!nested(m, self.op).any(|op| acts_as_write(m, op))
                    || group.loads.iter().all(|&load| !self.facts.tokens.precedes_write(m, load)))
        };
        let accumulator = carried_args(m, self.op)[carried];
        if !self.compute.is_held(accumulator) {
            Err("the last product does not accumulate")
        } else if self.compute.early.contains_key(&accumulator)
            || m.uses(accumulator).any(|usage| is_early(usage.op))
        {
            Err("the last product's result is needed before the first of the next iteration")
        } else if self.in_place(last, 0) || !left_is_ready || !self.in_place(last, 1) || !is_own(1) {
            Err(
                "the last product does not take its left factor from registers and its right one from a buffer of its own",
            )
        } else if !self.in_place(first, 1) || m.operand(last, Operand::Acc) == m.result(first) {
            Err("the first product has to be waited for at once")
        } else if per_thread
            > if self.compute.warps < 8 || self.facts.may_rebalance_registers() {
                DEFERRED_REGISTERS
            } else {
                UNREBALANCED_REGISTERS
            }
        {
            Err("too few registers")
        } else {
            // A warpgroup that has its turn must not meet the other, which waits for it, at a barrier.
            let needs_no_barrier = (self.in_place(first, 0)
                || self.compute.gives_fragments(&self.mmas[&first], 0))
                && self.is_acc_layout(first, m.result(first))
                && !self.compute.early.contains_key(&m.result(first));
            let alternates = level >= 3 && self.compute.warps == 8 && needs_no_barrier;
            Ok(Overlap::Defer { first, last, carried, alternates })
        }
    }
}

pub(super) fn choose(
    facts: &Facts,
    compute: &Role,
    mmas: &FxHashMap<Op, Mma>,
    pipeline: &Pipeline,
    pressure: u32,
    remarks: &mut Vec<Remark>,
) -> FxHashMap<Op, Overlap> {
    let m = facts.m;
    let level = facts.request.tuning.overlap.unwrap_or(if facts.request.opt_level >= 3 { 3 } else { 1 });
    let mut overlaps = FxHashMap::default();
    for op in facts.all(OpKind::For).filter(|&op| level > 0 && compute.slice.runs(op)) {
        let region = m.regions(op)[0];
        let products: Vec<Op> =
            m.ops(region).filter(|op| mmas.contains_key(op) && compute.slice.runs(*op)).collect();
        let is_async = |op: &Op| mmas[op].engine == Engine::Warpgroup && !mmas[op].promotes;
        let is_irregular =
            |inner: Op| is_exit(m, inner) || mmas.contains_key(&inner) || pipeline.loads.contains_key(&inner);
        if products.is_empty()
            || !products.iter().all(is_async)
            || m.ops(region).flat_map(|op| nested(m, op)).any(is_irregular)
        {
            continue;
        }
        let body = Body { facts, compute, mmas, pipeline, op, products };
        if let Some(overlap) = body.accumulation() {
            overlaps.insert(op, overlap);
        } else if level >= 2 {
            match body.deferral(pressure / (32 * compute.warps), level) {
                Ok(overlap) => drop(overlaps.insert(op, overlap)),
                Err(_) if let Some(last) = body.trailer() => drop(overlaps.insert(op, Overlap::Trail(last))),
                Err(reason) => remarks.push(Remark {
                    op: Some(op),
                    message: format!("no overlap between iterations: {reason}"),
                }),
            }
        }
    }
    overlaps
}
