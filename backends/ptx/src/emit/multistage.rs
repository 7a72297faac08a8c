//! The copies of a multistage mainloop, which run some iterations ahead of the rest of its body.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;
use tegula_ir::{Op, Role, Value};
use tegula_passes::analysis::flow::carried_args;

use super::carried::Receivers;
use super::context::Context;
use super::copies::{self, Share};
use super::counter::Counter;
use super::ops::{self, Surroundings};
use super::stages::{self, Stages};
use super::{Result, Tile, memory, ordering, tma};
use crate::plan::{CopyMethod, Group, Mainloop, Plan};
use crate::scalar;
use crate::schedule::Portion;
use crate::thread::Ty::U32;
use crate::thread::{Class, Fence, Operand};

/// The iteration that is being copied.
pub(super) struct Cursor {
    mainloop: Mainloop,
    /// The loop's own counter, and the one that runs ahead.
    present: Counter,
    counter: Counter,
    /// False once it is past the last. Its arithmetic then does no harm, and its loads and copies are masked.
    is_active: Operand,
    carried: Receivers,
    /// What it has loaded to work out addresses, such as a page's number.
    indices: FxHashMap<Op, Tile>,
    /// For a load and a slice, the registers through which it passes if `cp.async` cannot copy it.
    fetched: FxHashMap<(Op, u32), Vec<Operand>>,
}

/// What running an op needs.
pub(super) type Ops<'a, 'b> = (&'b Stages, &'b Surroundings<'a>);

impl Cursor {
    /// At the first iteration, of which there must be one.
    pub fn new(cx: &mut Context, ops: Ops, mainloop: &Mainloop, present: Counter) -> Result<Cursor> {
        let (m, op) = (cx.m, mainloop.op);
        let carried = Receivers::new(cx, &chosen(mainloop, carried_args(m, op)));
        carried.send(cx, &chosen(mainloop, m.group(op, Role::Values)), &[])?;
        let mut indices = FxHashMap::default();
        for &load in mainloop.ahead.iter().filter(|&&op| m.kind(op).effects().reads()) {
            indices.insert(load, cx.new_variables(m.result(load), &cx.partition.layouts.working[&load]));
        }
        let (counter, is_active) = (Counter::new(cx, op), cx.b.var_with(Class::Pred, true));
        let cursor = Cursor {
            mainloop: mainloop.clone(),
            counter,
            is_active,
            carried,
            indices,
            present,
            fetched: FxHashMap::default(),
        };
        cursor.load_indices(cx, ops)?;
        Ok(cursor)
    }

    /// Runs `emit` with the body's values as they are in the iteration that is being copied. `index` gives the tile of a load.
    fn in_iteration(
        &self,
        cx: &mut Context,
        (stages, surroundings): Ops,
        index: impl Fn(&mut Context, Op) -> Result,
        emit: impl FnOnce(&mut Context) -> Result,
    ) -> Result {
        let (m, Mainloop { op, ahead, .. }) = (cx.m, &self.mainloop);
        let results = ahead.iter().flat_map(|&op| m.results(op));
        cx.shadowing(m.args(m.regions(*op)[0]).iter().chain(results).copied().collect(), |cx| {
            self.counter.define(cx, 0);
            self.carried.receive(cx, &chosen(&self.mainloop, carried_args(m, *op)));
            for &op in ahead {
                cx.locate(op);
                match self.indices.get(&op) {
                    Some(variables) => {
                        index(cx, op)?;
                        cx.define_variables(
                            m.result(op),
                            &cx.partition.layouts.working[&op],
                            variables.clone(),
                        );
                    }
                    None => ops::run(cx, stages, surroundings, op)?,
                }
            }
            emit(cx)
        })
    }

    /// They are loaded as soon as the iteration is reached, so that they are on their way until its first copy.
    fn load_indices(&self, cx: &mut Context, ops: Ops) -> Result {
        let load = |cx: &mut Context, op: Op| {
            let layout = cx.partition.layouts.working[&op];
            let elements = memory::load_share(cx, op, &layout, Share::whole(self.is_active))?;
            let contents = cx.packed(cx.m.result(op), &layout, elements);
            cx.b.assign_all(&self.indices[&op], &contents);
            Ok(())
        };
        if self.indices.is_empty() { Ok(()) } else { self.in_iteration(cx, ops, load, |_| Ok(())) }
    }

    pub fn advance(&self, cx: &mut Context, ops: Ops) -> Result {
        let m = cx.m;
        if !self.mainloop.carried.is_empty() {
            let next = chosen(&self.mainloop, m.operands(m.terminator(m.regions(self.mainloop.op)[0])));
            self.in_iteration(cx, ops, |_, _| Ok(()), |cx| self.carried.send(cx, &next, &[]))?;
        }
        let again = self.counter.advance(cx.b);
        let is_active = cx.b.and(Class::Pred, self.is_active, again);
        cx.b.assign(self.is_active, is_active);
        self.load_indices(cx, ops)
    }

    /// The assignments with which an iteration ends.
    pub fn next_stages(&self, cx: &mut Context, stages: &Stages) -> Vec<(Operand, Operand)> {
        let pipelines: BTreeSet<usize> =
            groups_of(cx.plan, &self.mainloop).map(|group| group.pipeline).collect();
        let assignments = |pipeline: usize| {
            let (first, next) =
                (stages.next[pipeline], stages.after(cx, pipeline, cx.plan.depth_of(pipeline).1));
            [(first.index, next.index), (first.parity, next.parity)]
        };
        pipelines.into_iter().flat_map(assignments).collect()
    }

    /// One warp starts it, and the others go on.
    fn copy_by_tma(&self, cx: &mut Context, ops: Ops, portion: Portion) -> Result {
        let (plan, is_issuer) = (cx.plan, tma::is_issuing_warp(cx));
        let (group, issues) =
            (&plan.pipelines.groups[portion.group], cx.b.and(Class::Pred, is_issuer, self.is_active));
        // The other warps may be needed for a conversion.
        self.in_iteration(
            cx,
            ops,
            |_, _| Ok(()),
            |cx| {
                cx.b.if_(issues, true);
                let stage = ops.0.state_of(cx, portion).index;
                let full = stages::full_barrier(cx.b, &plan.shared.rings[group.pipeline], stage);
                // Between the threads' reads and TMA's writes.
                cx.b.fence(true, Fence::ProxyAsyncShared);
                let bytes =
                    group.loads.iter().map(|&load| plan.pipelines.layouts[&cx.m.result(load)].bytes());
                let issuer = cx.b.elect();
                cx.b.if_(issuer, false);
                cx.b.mbarrier_arrive_expect_tx(true, full, bytes.sum::<u32>());
                for &load in &group.loads {
                    cx.locate(load);
                    let buffer = copies::buffer(cx.b, plan, load, stage);
                    let map = tma::map_address(cx, plan.tensor_maps.numbers[&load]);
                    let share = Share::slice(plan, load, portion.slice, Operand::TRUE);
                    tma::boxes(cx, load, buffer, full, share)?.iter().for_each(|each| each.issue(cx.b, map));
                }
                cx.b.end_if();
                cx.b.end_if();
                Ok(())
            },
        )
    }

    pub fn wait(&self, cx: &mut Context, stages: &Stages, portion: Portion) {
        let (state, pipeline) =
            (stages.state_of(cx, portion), cx.plan.pipelines.groups[portion.group].pipeline);
        let exists = if portion.ahead == 0 { Operand::TRUE } else { self.present.has_next(cx.b) };
        // The phase before is over, so a wait for that ends at once.
        let before = cx.b.xor(U32, state.parity, 1);
        let parity = cx.b.selp(U32, exists, state.parity, before);
        let full = stages::full_barrier(cx.b, &cx.plan.shared.rings[pipeline], state.index);
        cx.b.mbarrier_wait(full, parity);
    }

    pub fn copy(&mut self, cx: &mut Context, ops: Ops, portion: Portion) -> Result {
        let (plan, group) = (cx.plan, &cx.plan.pipelines.groups[portion.group]);
        let is_async = match plan.pipelines.pipelines[group.pipeline].stage.copy {
            CopyMethod::Tma => return self.copy_by_tma(cx, ops, portion),
            method => method == CopyMethod::CpAsync,
        };
        let (stage, mut fetched) = (ops.0.state_of(cx, portion).index, Vec::new());
        self.in_iteration(
            cx,
            ops,
            |_, _| Ok(()),
            |cx| {
                for &load in &group.loads {
                    cx.locate(load);
                    let share = Share::slice(plan, load, portion.slice, self.is_active);
                    let buffer = copies::buffer(cx.b, plan, load, stage);
                    match is_async {
                        true => copies::copy_async(cx, load, buffer, share)?,
                        false => fetched.push((load, fetch(cx, load, share)?)),
                    }
                }
                Ok(())
            },
        )?;
        for (load, words) in fetched {
            let class = if arrives_in_words(cx, load) {
                Class::B32
            } else {
                scalar::class_of(cx.m.element(cx.m.result(load)))
            };
            let declare = || words.iter().map(|_| cx.b.var(class)).collect();
            let variables = self.fetched.entry((load, portion.slice)).or_insert_with(declare);
            cx.b.assign_all(variables, &words);
        }
        if is_async {
            cx.b.cp_async_commit();
        }
        Ok(())
    }

    pub fn deposit(&self, cx: &mut Context, stages: &Stages, portion: Portion) {
        let (plan, stage) = (cx.plan, stages.state_of(cx, portion).index);
        for &load in &plan.pipelines.groups[portion.group].loads {
            let (layout, share) =
                (cx.partition.layouts.working[&load], Share::slice(plan, load, portion.slice, Operand::TRUE));
            let words: Vec<_> =
                self.fetched[&(load, portion.slice)].iter().map(|&word| cx.b.snapshot(word)).collect();
            let mut elements = vec![Operand::ZERO; layout.per_thread()];
            let element = cx.m.element(cx.m.result(load));
            let unpacked =
                if arrives_in_words(cx, load) { scalar::unpack(cx.b, element, &words) } else { words };
            copies::registers(cx, load, share).zip(unpacked).for_each(|(at, element)| elements[at] = element);
            let buffer = copies::buffer(cx.b, plan, load, stage);
            copies::write(cx, load, buffer, share, &elements);
        }
    }
}

/// Those of a loop's carried values that the copies need.
fn chosen(mainloop: &Mainloop, all: &[Value]) -> Vec<Value> {
    mainloop.carried.iter().map(|&at| all[at]).collect()
}

/// Anything narrower stays as it arrives, since packing it would wait for the load.
fn arrives_in_words(cx: &Context, load: Op) -> bool {
    cx.plan.request.accesses[&load].vector_width() >= 32
}

/// The registers of a thread's share of a load.
fn fetch(cx: &mut Context, load: Op, share: Share) -> Result<Vec<Operand>> {
    let elements = memory::load_share(cx, load, &cx.partition.layouts.working[&load], share)?;
    let own: Vec<Operand> = copies::registers(cx, load, share).map(|at| elements[at]).collect();
    Ok(if arrives_in_words(cx, load) {
        scalar::pack(cx.b, cx.m.element(cx.m.result(load)), &own)
    } else {
        own
    })
}

/// Waits for what the loads of `mainloop` are ordered after, and lends the scratch to its stages. Returns what to take back.
pub(super) fn make_room(cx: &mut Context, mainloop: &Mainloop) -> Range<u32> {
    let (plan, mut end) = (cx.plan, 0);
    for group in groups_of(plan, mainloop) {
        group.loads.iter().for_each(|&load| ordering::order(cx, load));
        let ring = &plan.shared.rings[group.pipeline];
        end = end.max(ring.offset + ring.stages * plan.pipelines.pipelines[group.pipeline].stage.bytes);
    }
    cx.barriers.lend_scratch(cx.b, plan.shared.mainloop_scratch.clone(), end)
}

fn groups_of<'a>(plan: &'a Plan, mainloop: &Mainloop) -> impl Iterator<Item = &'a Group> {
    plan.pipelines.groups.iter().filter(|group| plan.request.m.parent_op(group.loads[0]) == Some(mainloop.op))
}

/// A load outside the mainloops.
pub(super) fn copy_in_place(cx: &mut Context, load: Op) -> Result {
    let (plan, share) = (cx.plan, Share::whole(Operand::TRUE));
    let buffer = copies::buffer(cx.b, plan, load, Operand::ZERO);
    ordering::order(cx, load);
    cx.barriers.scratch_end = cx.barriers.scratch_end.max(cx.barriers.scratch.start);
    if plan.staging.loads.get(load).is_some_and(|staged| staged.copy.method() == CopyMethod::CpAsync) {
        copies::copy_async(cx, load, buffer, share)?;
        cx.b.cp_async_commit();
    } else {
        let elements = memory::load_share(cx, load, &cx.partition.layouts.working[&load], share)?;
        copies::write(cx, load, buffer, share, &elements);
    }
    Ok(())
}
