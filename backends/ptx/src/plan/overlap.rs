//! Which `wgmma`s of a loop reach into its next iteration.
//!
//! An MMA is waited for only where its result is read. So one that nothing in its iteration reads may run on into the
//! next. If that starts with MMAs whose results arithmetic waits for, the tensor cores would idle during the
//! arithmetic, and it is better still to defer the MMA until just behind those.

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
use crate::dependences::{ACC, Dependences};
use crate::target::WARPGROUP_WARPS;

#[derive(Clone, Debug)]
pub struct Overlap {
    /// The last MMAs of the body, which only add to carried accumulators, and may be pending when an iteration ends.
    pub running_on: Vec<Op>,
    /// `None` if no arithmetic waits for an MMA.
    pub deferred: Option<Choice<Deferred>>,
    /// Whether every MMA runs on and reads only stages, as in a plain matmul.
    pub is_plain: bool,
}

/// An MMA that is issued in the next iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deferred {
    pub mma: Op,
    /// The MMA behind which it is issued.
    pub after: Op,
    /// Which carried value it gives.
    pub carried: usize,
}

impl Overlap {
    pub fn deferred(&self) -> Option<Deferred> {
        self.deferred.as_ref()?.taken().copied()
    }
}

/// Whether there are overlapped loops, and all are plain matmuls.
pub fn only_accumulates(overlaps: &Choices<Overlap>) -> bool {
    overlaps.taken().next().is_some() && overlaps.taken().all(|(_, overlap)| overlap.is_plain)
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
    /// The last MMA that is issued before arithmetic waits for any, if arithmetic does.
    leading: Option<Op>,
}

impl<'a> Body<'a> {
    fn all(inputs: Inputs<'a>) -> impl Iterator<Item = Body<'a>> {
        let (r, placement) = (inputs.r, &inputs.consumer.placement);
        r.all(OpKind::For).filter_map(move |op| {
            let ops = || r.m.ops(r.m.regions(op)[0]).filter(|&op| placement.runs(op));
            let mmas: Vec<Op> = ops().filter(|op| inputs.mmas.contains_key(op)).collect();
            mmas.first()?;
            let dependences = Dependences::of(r.m, r.m.regions(op)[0]);
            let waits =
                |op: &Op| dependences.waits(*op) || inputs.mmas.get(op).is_some_and(|mma| mma.promotes);
            // A promoted MMA waits for itself, once it is issued.
            let is_before = |mma: Op, wait: Op| {
                r.position(mma) < r.position(wait) || (mma == wait && !dependences.waits(wait))
            };
            let leading =
                ops().find(waits).and_then(|wait| mmas.iter().copied().rfind(|&mma| is_before(mma, wait)));
            Some(Body { inputs, op, mmas, leading })
        })
    }

    fn level(&self) -> u32 {
        self.inputs.r.overrides.overlap.unwrap_or(if self.inputs.r.opt_level >= 3 { 3 } else { 1 })
    }

    fn is_acc_layout(&self, op: Op, value: Value) -> bool {
        self.inputs.consumer.layouts.tiles.get(&value) == Some(&self.inputs.mmas[&op].acc)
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

    /// The MMAs that update a carried accumulator in place, which nothing else in the loop reads.
    fn accumulating(&self) -> FxHashSet<Op> {
        let (m, mut all) = (self.inputs.r.m, FxHashSet::default());
        let is_own = |op: Op| {
            self.inputs.mmas.get(&op).is_some_and(|mma| mma.is_in_place)
                && m.parent_op(op) == Some(self.op)
                && self.inputs.consumer.placement.runs(op)
        };
        for (position, &arg) in carried_args(m, self.op).iter().enumerate() {
            let next = |acc| sole_user(m, acc).filter(|usage| usage.index == ACC && is_own(usage.op));
            let chain: Vec<Op> = std::iter::successors(next(arg), |usage| next(m.result(usage.op)))
                .map(|usage| usage.op)
                .collect();
            if chain.last().is_some_and(|&last| self.carried_by(last) == Some(position)) {
                all.extend(chain);
            }
        }
        all
    }

    /// The tiles of which every register is worked out from the result of an MMA, and so only after a wait.
    fn after_a_wait(&self) -> FxHashSet<Value> {
        let (m, placement) = (self.inputs.r.m, &self.inputs.consumer.placement);
        let mut tiles: FxHashSet<Value> = self.mmas.iter().map(|&op| m.result(op)).collect();
        for op in m.ops(m.regions(self.op)[0]).filter(|&op| m.kind(op).is_elementwise()) {
            let passes_on = |tile: &Value| placement.in_registers(*tile) && !tiles.contains(tile);
            let may_alias = m.kind(op) == OpKind::Select && m.operands(op)[1..].iter().any(passes_on);
            if !may_alias && m.operands(op).iter().any(|operand| tiles.contains(operand)) {
                tiles.insert(m.result(op));
            }
        }
        tiles
    }

    /// Commit groups complete in order, so only the last ones can stay pending.
    fn running_on(&self) -> Result<Vec<Op>, Reason> {
        let (Inputs { r, consumer, mmas, .. }, accumulating, late) =
            (self.inputs, self.accumulating(), self.after_a_wait());
        let may_run_on = |op: &Op| {
            let a = mmas[op].operands[A].value;
            let is_invariant = r.m.def_region(a) != r.m.parent(*op)
                && consumer.layouts.tiles.get(&a) == Some(&mmas[op].fragments[A]);
            require(!mmas[op].promotes, "without `fast_acc`, each fp8 product is added in apart")?;
            require(accumulating.contains(op), "the last MMA does not only add to a carried accumulator")?;
            require(
                !mmas[op].uses_scratch() || !self.inputs.staging.is_empty(),
                "without a pipeline there is no double buffer for its operands",
            )?;
            // A copy would not help: the assembler removes it, and does not notice that the MMA still reads A.
            require(
                mmas[op].sources[A] != Source::Registers || is_invariant || late.contains(&a),
                "an MMA takes A from registers, which the next iteration would overwrite",
            )
        };
        may_run_on(&self.mmas[self.mmas.len() - 1])?;
        let first = self.mmas.iter().rposition(|op| may_run_on(op).is_err()).map_or(0, |at| at + 1);
        Ok(self.mmas[first..].to_vec())
    }

    /// Whether the wait for the stage of `last`'s B can be put off with it.
    fn has_own_stage(&self, last: Op) -> bool {
        let Inputs { r, staging, pipelines, mmas, .. } = self.inputs;
        let (m, load) = (r.m, staging.tiles[&mmas[&last].operands[B].value]);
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

    fn deferral(&self, after: Op) -> Result<Deferred, Reason> {
        let Inputs { r, consumer, mmas, .. } = self.inputs;
        let (m, last) = (r.m, self.mmas[self.mmas.len() - 1]);
        require(last != after, "no MMA follows the arithmetic")?;
        require(!mmas[&last].promotes, "without `fast_acc`, each fp8 product is added in apart")?;
        let carried = self.carried_by(last).ok_or("the last MMA is not only carried")?;
        let accumulator = carried_args(m, self.op)[carried];
        let is_early = |op: Op| {
            ancestor_in(m, op, m.parent(after)).is_some_and(|op| r.position(op) <= r.position(after))
        };
        require(consumer.placement.in_registers(accumulator), "the last MMA does not accumulate")?;
        require(
            !consumer.layouts.hoisted.contains_key(&accumulator)
                && !m.uses(accumulator).any(|usage| is_early(usage.op)),
            "the last MMA's result is needed before the first of the next iteration",
        )?;
        require(
            mmas[&last].sources == [Source::Registers, Source::Stage]
                && consumer.placement.in_registers(mmas[&last].operands[A].value)
                && self.has_own_stage(last),
            "the last MMA does not take A from registers and B from a stage of its own",
        )?;
        require(
            mmas[&after].sources[B] == Source::Stage && m.operand(last, Role::Acc) != m.result(after),
            "the first MMA has to be waited for at once",
        )?;
        let most = match consumer.warps == WARPGROUP_WARPS || r.may_rebalance_registers().is_ok() {
            true => r.target.tuned.deferring_registers,
            false => r.target.tuned.deferring_registers_without_setmaxnreg,
        };
        require(self.inputs.registers <= most, "too few registers").map(|()| Deferred {
            mma: last,
            after,
            carried,
        })
    }

    /// Whether every iteration issues the same MMAs, and they run asynchronously.
    fn is_regular(&self) -> Result<(), Reason> {
        let Inputs { r, mmas, staging, .. } = self.inputs;
        let is_irregular = |op: Op| is_exit(r.m, op) || mmas.contains_key(&op) || staging.loads.is_taken(op);
        require(self.level() > 0, "overridden")?;
        require(self.mmas.iter().all(|op| mmas[op].is_wgmma()), "only `wgmma` runs asynchronously")?;
        require(
            !r.m.ops(r.m.regions(self.op)[0]).flat_map(|op| nested(r.m, op)).any(is_irregular),
            "a branch or an inner loop has an exit, an MMA or a staged load",
        )
    }

    fn overlap(&self, allowed: &Choice) -> Result<Overlap, Reason> {
        self.is_regular()?;
        require(
            self.leading.is_none() || self.mmas.len() == 1 || self.level() >= 2,
            "a chain of MMAs needs -O3",
        )?;
        let deferred = self.leading.map(|after| Choice::from(self.deferral(after)));
        let running_on = match (&deferred, self.running_on()) {
            (Some(Choice::Taken(_)), _) => Vec::new(),
            (Some(Choice::Refused(reason)), Err(_)) if self.mmas.len() > 1 => return Err(reason.clone()),
            (_, running_on) => running_on?,
        };
        let is_plain = running_on == self.mmas
            && self.mmas.iter().all(|op| self.inputs.mmas[op].sources == [Source::Stage; 2]);
        allowed.required().map(|()| Overlap { running_on, deferred, is_plain })
    }

    fn turns(&self, mma: Op) -> Result<Op, Reason> {
        self.is_regular()?;
        require(
            self.level() >= 3,
            if self.inputs.r.overrides.overlap.is_some() { "overridden" } else { "that needs -O3" },
        )?;
        require(self.inputs.consumer.warps == 2 * WARPGROUP_WARPS, "that needs two warpgroups")?;
        require(
            self.inputs.mmas[&mma].element_bytes() > 1 || self.inputs.r.overrides.overlap.is_some(),
            "an 8-bit MMA is over too soon to be worth a barrier",
        )?;
        // A barrier would put them side by side again.
        let meets = |op: &Op| self.inputs.mmas[op].uses_scratch();
        require(!self.mmas.iter().any(meets), "an MMA needs a barrier of both").map(|()| mma)
    }
}

pub fn choose(inputs: Inputs, allowed: &Choice) -> Choices<Overlap> {
    Body::all(inputs).map(|body| (body.op, body.overlap(allowed))).collect()
}

/// For each loop that waits for its MMAs, the one that two warpgroups issue in turn. Side by side they would finish
/// together, and then both leave the tensor cores idle.
pub fn turns(inputs: Inputs, overlaps: &Choices<Overlap>) -> Choices<Op> {
    let decide = |body: Body| {
        let awaited = body.leading.or(body.mmas.last().copied().filter(|_| !overlaps.is_taken(body.op)))?;
        inputs.mmas[&awaited].is_wgmma().then(|| (body.op, body.turns(awaited)))
    };
    Body::all(inputs).filter_map(decide).collect()
}
