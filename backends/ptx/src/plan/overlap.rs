//! Which `wgmma`s of a loop may still be running when its next iteration starts.

use rustc_hash::FxHashSet;
use tegula_ir::{Op, OpKind, Role, Value};
use tegula_passes::analysis::flow::{ancestor_in, carried_args, is_exit, nested, sole_user};
use tegula_passes::analysis::tokens::acts_as_write;

use super::choice::{Choice, Choices, Reason, require};
use super::engines::{A, B};
use super::operands::{PlacedMmas, Source};
use super::partition::Partition;
use super::pipelines::Pipelines;
use super::request::Request;
use super::staging::Staging;
use crate::target::WARPGROUP_WARPS;

/// The position of `acc` among an MMA's operands.
const ACC: usize = 2;

#[derive(Clone, Debug)]
pub enum Overlap {
    /// Every MMA of the body only adds to a carried accumulator, so an iteration waits for the one before.
    Accumulate,
    /// The same for the one MMA of a body whose B comes from registers: that is written to one of two buffers
    /// while the iteration before reads the other.
    DoubleBuffer(Op),
    /// The last MMA only adds to a carried accumulator, and is waited for with the next iteration's first.
    Trail { last: Op, why_not_deferred: Reason },
    /// `last` is put off until `first` of the next iteration has started, so that it runs on the tensor cores
    /// while the arithmetic between the two runs on the other units.
    Defer {
        first: Op,
        last: Op,
        /// Which carried value `last` gives.
        carried: usize,
        /// Whether two warpgroups take turns at the tensor cores, by an order barrier.
        takes_turns: Choice,
    },
}

/// Whether there are overlapped loops, and all are plain matmuls.
pub fn only_accumulates(overlaps: &Choices<Overlap>) -> bool {
    overlaps.taken().next().is_some()
        && overlaps.taken().all(|(_, overlap)| matches!(overlap, Overlap::Accumulate))
}

/// What the earlier phases have decided.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub r: &'a Request<'a>,
    pub consumer: &'a Partition,
    pub mmas: &'a PlacedMmas,
    pub staging: &'a Staging,
    pub pipelines: &'a Pipelines,
    /// The registers that tiles take in each thread.
    pub registers: u32,
}

/// One `for`, and the MMAs that are directly in it.
struct Body<'a> {
    inputs: Inputs<'a>,
    op: Op,
    mmas: Vec<Op>,
}

impl Body<'_> {
    fn source(&self, op: Op, operand: usize) -> Source {
        self.inputs.mmas[&op].sources[operand]
    }

    fn is_acc_layout(&self, op: Op, value: Value) -> bool {
        self.inputs.consumer.layouts.tiles.get(&value) == Some(&self.inputs.mmas[&op].acc)
    }

    fn is_converted(&self, value: Value) -> bool {
        self.inputs.consumer.layouts.hoisted.contains_key(&value)
    }

    /// The carried position that `op`'s result goes to and nowhere else.
    fn carried_by(&self, op: Op) -> Option<usize> {
        let m = self.inputs.r.m;
        let usage = sole_user(m, m.result(op)).filter(|usage| usage.op == m.terminator(m.parent(op)))?;
        let ends = [m.result(op), carried_args(m, self.op)[usage.index], m.results(self.op)[usage.index]];
        let stays =
            |&end: &Value| !self.inputs.consumer.placement.slice.needs(end) || self.is_acc_layout(op, end);
        ends.iter().all(stays).then_some(usage.index)
    }

    fn accumulation(&self) -> Result<Overlap, Reason> {
        let (m, mut chained) = (self.inputs.r.m, 0);
        let is_own = |op: Op| {
            self.inputs.mmas.contains_key(&op)
                && m.parent_op(op) == Some(self.op)
                && self.inputs.consumer.placement.runs(op)
        };
        for (position, &arg) in carried_args(m, self.op).iter().enumerate() {
            let (mut acc, mut length) = (arg, 0);
            while let Some(usage) = sole_user(m, acc).filter(|usage| usage.index == ACC && is_own(usage.op))
                && self.is_acc_layout(usage.op, acc)
            {
                (acc, length) = (m.result(usage.op), length + 1);
            }
            if m.def_op(acc).is_some_and(|last| self.carried_by(last) == Some(position)) {
                chained += length;
            }
        }
        require(chained >= self.mmas.len(), "an MMA does not only add to a carried accumulator")?;
        match self.mmas[..] {
            ref all if all.iter().all(|op| self.inputs.mmas[op].sources == [Source::Stage; 2]) => {
                Ok(Overlap::Accumulate)
            }
            [op] if self.source(op, A) == Source::Stage => Ok(Overlap::DoubleBuffer(op)),
            _ => Err("an MMA takes A from registers, which the next iteration would overwrite".into()),
        }
    }

    /// The last MMA, if nothing that it uses changes before the next iteration waits for an earlier one.
    fn trailer(&self) -> Option<Op> {
        let (m, (&last, earlier)) = (self.inputs.r.m, self.mmas.split_last()?);
        let accumulator = carried_args(m, self.op)[self.carried_by(last)?];
        let mut follows: FxHashSet<Value> = earlier.iter().map(|&op| m.result(op)).collect();
        for op in m.ops(m.parent(last)).filter(|&op| m.kind(op).is_elementwise()) {
            if m.operands(op).iter().any(|operand| follows.contains(operand)) {
                follows.insert(m.result(op));
            }
        }
        let a = m.operands(last)[A];
        (sole_user(m, accumulator).is_some_and(|usage| (usage.op, usage.index) == (last, ACC))
            && !self.is_converted(accumulator)
            && follows.contains(&a)
            && self.inputs.consumer.placement.in_registers(a)
            && self.inputs.mmas[&last].sources == [Source::Registers, Source::Stage])
        .then_some(last)
    }

    /// Whether the wait for the stage of `last`'s B can be put off with it.
    fn has_own_stage(&self, last: Op) -> bool {
        let Inputs { r, staging, pipelines, .. } = self.inputs;
        let (m, load) = (r.m, staging.tiles[&r.m.operands(last)[B]]);
        let group = &pipelines.groups[pipelines.buffers[&load].group];
        let is_in_group =
            |tile: &Value| staging.tiles.get(tile).is_some_and(|load| group.loads.contains(load));
        let shares = |&op: &Op| op != last && m.operands(op)[..ACC].iter().any(is_in_group);
        m.parent(load) == m.parent(last)
            && group.last_user == last
            && !group.is_read_by_threads
            && !self.mmas.iter().any(shares)
            && (!nested(m, self.op).any(|op| acts_as_write(m, op))
                || group.loads.iter().all(|&load| !r.tokens.precedes_write(m, load)))
    }

    fn deferral(&self, [first, last]: [Op; 2], level: u32) -> Result<Overlap, Reason> {
        let Inputs { r, consumer, registers, .. } = self.inputs;
        let (m, carried) = (r.m, self.carried_by(last).ok_or("the last MMA is not only carried")?);
        let accumulator = carried_args(m, self.op)[carried];
        let is_early = |op: Op| {
            ancestor_in(m, op, m.parent(first)).is_some_and(|op| r.position(op) <= r.position(first))
        };
        require(consumer.placement.in_registers(accumulator), "the last MMA does not accumulate")?;
        require(
            !self.is_converted(accumulator) && !m.uses(accumulator).any(|usage| is_early(usage.op)),
            "the last MMA's result is needed before the first of the next iteration",
        )?;
        require(
            self.inputs.mmas[&last].sources == [Source::Registers, Source::Stage]
                && consumer.placement.in_registers(m.operands(last)[A])
                && self.has_own_stage(last),
            "the last MMA does not take A from registers and B from a stage of its own",
        )?;
        require(
            self.source(first, B) == Source::Stage && m.operand(last, Role::Acc) != m.result(first),
            "the first MMA has to be waited for at once",
        )?;
        let most = match consumer.warps == WARPGROUP_WARPS || r.may_rebalance_registers().is_ok() {
            true => r.target.tuned.deferring_registers,
            false => r.target.tuned.deferring_registers_without_setmaxnreg,
        };
        require(registers <= most, "too few registers")?;
        Ok(Overlap::Defer { first, last, carried, takes_turns: self.turns(first, level).into() })
    }

    fn turns(&self, first: Op, level: u32) -> Result<(), Reason> {
        let result = self.inputs.r.m.result(first);
        require(level >= 3, "overridden")?;
        require(self.inputs.consumer.warps == 2 * WARPGROUP_WARPS, "that needs two warpgroups")?;
        // A warpgroup that has its turn must not meet the other, which waits for it, at a barrier.
        require(
            !self.inputs.mmas[&first].uses_scratch()
                && self.is_acc_layout(first, result)
                && !self.is_converted(result),
            "the first MMA needs a barrier of both",
        )
    }

    fn overlap(&self, allowed: &Choice) -> Result<Overlap, Reason> {
        let Inputs { r, mmas, staging, .. } = self.inputs;
        let (m, level) = (r.m, r.overrides.overlap.unwrap_or(if r.opt_level >= 3 { 3 } else { 1 }));
        let is_irregular = |op: Op| is_exit(m, op) || mmas.contains_key(&op) || staging.loads.is_taken(op);
        require(level > 0, "overridden")?;
        require(self.mmas.iter().all(|op| mmas[op].is_wgmma()), "only `wgmma` runs asynchronously")?;
        require(
            self.mmas.iter().all(|op| !mmas[op].promotes),
            "without `fast_acc`, each fp8 product is added in apart",
        )?;
        require(
            !m.ops(m.regions(self.op)[0]).flat_map(|op| nested(m, op)).any(is_irregular),
            "a branch or an inner loop has an exit, an MMA or a staged load",
        )?;
        let overlap = self.accumulation().or_else(|reason| match self.mmas[..] {
            [first, .., last] if level >= 2 => {
                self.deferral([first, last], level).or_else(|reason| match self.trailer() {
                    Some(last) => Ok(Overlap::Trail { last, why_not_deferred: reason }),
                    None => Err(reason),
                })
            }
            [_, _, ..] => Err("a chain of MMAs needs -O3".into()),
            _ => Err(reason),
        })?;
        allowed.required().map(|()| overlap)
    }
}

pub fn choose(inputs: Inputs, allowed: &Choice) -> Choices<Overlap> {
    let (m, placement) = (inputs.r.m, &inputs.consumer.placement);
    let decide = |op: Op| {
        let mmas: Vec<Op> = m
            .ops(m.regions(op)[0])
            .filter(|op| inputs.mmas.contains_key(op) && placement.runs(*op))
            .collect();
        (!mmas.is_empty()).then(|| (op, Body { inputs, op, mmas }.overlap(allowed)))
    };
    inputs.r.all(OpKind::For).filter_map(decide).collect()
}
