//! Runs the steps of one partition, and emits the control flow among them.

use std::mem::{replace, take};

use rustc_hash::FxHashMap;
use tegula_ir::limits::MAX_KERNEL_INSTRUCTIONS;
use tegula_ir::{Op, OpKind, Role};
use tegula_passes::analysis::flow::{carried_args, nested};

use super::carried::Receivers;
use super::context::Context;
use super::counter::Counter;
use super::fold::Fold;
use super::late_maps::LateMaps;
use super::multistage::{self, Cursor};
use super::ops::{self, Surroundings};
use super::products::Products;
use super::stages::Stages;
use super::wgmma::Wgmmas;
use super::{Result, Tile, handover, memory, ordering, prefetch, reduce, scan, short_maps, turns};
use crate::plan::Unrolling;
use crate::schedule::{For, MmaStep, Step};
use crate::target::Features;
use crate::thread::{Class, Loop, Operand};

/// What the exits of an `if` or a loop need.
#[derive(Clone, Default)]
struct ExitTarget {
    /// What `continue` assigns.
    carried: Receivers,
    /// What `break` or `yield` assigns.
    results: Receivers,
    open: Option<Loop>,
    counter: Option<Counter>,
}

pub(super) struct Walker<'a> {
    pub stages: Stages,
    late_maps: LateMaps,
    wgmmas: Wgmmas,
    surroundings: Surroundings<'a>,
    targets: FxHashMap<Op, ExitTarget>,
    /// What `return` breaks out of.
    tile_block: Option<Loop>,
    /// Assignments that are made with those of the carried values, as this iteration ends.
    postponed: Vec<(Operand, Operand)>,
    /// The tiles of the loads that this copy of an unrolled loop's body has made already.
    loaded_ahead: FxHashMap<Op, Tile>,
    /// In a multistage mainloop.
    cursor: Option<Cursor>,
    products: Products,
}

impl<'a> Walker<'a> {
    pub fn new(
        stages: Stages,
        late_maps: LateMaps,
        wgmmas: Wgmmas,
        surroundings: Surroundings<'a>,
    ) -> Walker<'a> {
        let (targets, tile_block, postponed, loaded_ahead, cursor, products) = Default::default();
        Walker {
            stages,
            late_maps,
            wgmmas,
            surroundings,
            targets,
            tile_block,
            postponed,
            loaded_ahead,
            cursor,
            products,
        }
    }

    /// A `return` from inside a region breaks out of a loop that runs once.
    pub fn tile_block(&mut self, cx: &mut Context, coordinates: [Operand; 3], steps: &[Step]) -> Result {
        let r = cx.plan.request;
        self.surroundings.tile_block = coordinates;
        self.tile_block =
            r.all(OpKind::Return).any(|op| r.m.parent(op) != r.entry.body).then(|| cx.b.loop_(true));
        self.scope(cx, steps)?;
        self.tile_block.into_iter().for_each(|once| cx.b.end_loop_while(once, false));
        Ok(())
    }

    fn scope(&mut self, cx: &mut Context, steps: &[Step]) -> Result {
        cx.scoped(|cx| self.steps(cx, steps))
    }

    fn steps(&mut self, cx: &mut Context, steps: &[Step]) -> Result {
        steps.iter().try_for_each(|step| self.step(cx, step))
    }

    /// Starts on the instructions of `op`.
    fn enter(cx: &mut Context, op: Op) -> Result {
        cx.locate(op);
        if cx.b.instruction_count() > MAX_KERNEL_INSTRUCTIONS {
            let message = format_args!(
                "the kernel has grown past {MAX_KERNEL_INSTRUCTIONS} instructions; use smaller tiles or loops"
            );
            return Err(cx.m.error(op, message));
        }
        Ok(())
    }

    fn step(&mut self, cx: &mut Context, step: &Step) -> Result {
        match *step {
            Step::Run(op) => {
                Self::enter(cx, op)?;
                match self.loaded_ahead.remove(&op) {
                    Some(elements) => {
                        cx.define(cx.m.result(op), &cx.partition.layouts.working[&op], elements)
                    }
                    None => ops::run(cx, &self.stages, &self.surroundings, op)?,
                }
            }
            Step::Fold(op, ref body) => {
                Self::enter(cx, op)?;
                let emit = if cx.m.kind(op) == OpKind::Scan { scan::scan } else { reduce::reduce };
                emit(cx, &mut Fold { op, body: &mut |cx| self.steps(cx, body) })?;
            }
            Step::Convert(value) => {
                cx.partition.layouts.hoisted[&value]
                    .iter()
                    .try_for_each(|layout| cx.get(value, layout).map(drop))?;
            }
            Step::Acquire(group) => {
                cx.locate(cx.plan.pipelines.groups[group].loads[0]);
                self.stages.acquire(cx, group);
            }
            Step::Fill { load, waits_until_empty, marks_full } => {
                Self::enter(cx, load)?;
                self.stages.fill(cx, &self.late_maps, load, waits_until_empty, marks_full)?;
            }
            Step::Transpose(load) => {
                Self::enter(cx, load)?;
                self.stages.transpose(cx, load);
            }
            Step::Reclaim => self.stages.reclaim(cx),
            Step::BuildMaps(op) => self.late_maps.build(cx, &self.stages, op)?,
            Step::Handover(op) => handover::meet(cx, op),
            Step::WaitFull(stage) => self.stages.wait_full(cx, stage),
            Step::Release(stage) => self.stages.release(cx, stage),
            Step::Keep(group) => self.postponed.extend(self.stages.keep(cx.b, group)),
            Step::Copy(_) | Step::Deposit(_) | Step::WaitLanded(_) | Step::Advance => {
                self.copying(cx, step)?
            }
            Step::Read(portion) => self.stages.select(cx, portion),
            Step::CopyInPlace(load) => {
                Self::enter(cx, load)?;
                multistage::copy_in_place(cx, load)?;
            }
            Step::WaitCopies { pending } if cx.b.has(Features::CP_ASYNC) => {
                cx.b.cp_async_wait(pending as u32)
            }
            Step::WaitCopies { .. } => {}
            Step::Warp(op, step) => {
                Self::enter(cx, op)?;
                self.products.step(cx, &self.stages, op, step)?;
            }
            Step::Mma(op, step) => {
                if step != MmaStep::Defer {
                    Self::enter(cx, op)?;
                }
                self.postponed.extend(self.wgmmas.step(cx, &self.stages, op, step)?);
            }
            Step::WaitMmas { pending } => cx.b.wgmma_wait(pending as u32),
            Step::Barrier => cx.barriers.sync(cx.b),
            Step::WaitTurn(order) => turns::wait(cx, &self.stages, order),
            Step::PassTurn(order) => turns::pass(cx, &self.stages, order),
            Step::If(op, ref arms) => self.branch(cx, op, arms)?,
            Step::Loop(op, ref body) => self.open_ended_loop(cx, op, body)?,
            Step::For(ref each) => self.for_loop(cx, each)?,
            Step::Exit(op) => self.exit(cx, op)?,
        }
        Ok(())
    }

    fn copying(&mut self, cx: &mut Context, step: &Step) -> Result {
        let ops = (&self.stages, &self.surroundings);
        match (step, &mut self.cursor) {
            (&Step::Copy(portion), Some(cursor)) => cursor.copy(cx, ops, portion)?,
            (&Step::Deposit(portion), Some(cursor)) => cursor.deposit(cx, ops.0, portion),
            (&Step::WaitLanded(portion), Some(cursor)) => cursor.wait(cx, ops.0, portion),
            (Step::Advance, Some(cursor)) => cursor.advance(cx, ops)?,
            _ => {
                return Err(cx
                    .m
                    .entry_error(cx.plan.request.entry, "a bug in tegula: a copy is outside its loop"));
            }
        }
        Ok(())
    }

    fn exit(&mut self, cx: &mut Context, op: Op) -> Result {
        let (m, continues) = (cx.m, cx.m.kind(op) == OpKind::Continue);
        Self::enter(cx, op)?;
        let Some(target) = m.exit_target(op).and_then(|target| self.targets.get(&target)) else {
            self.tile_block.into_iter().for_each(|tile_block| cx.b.break_if(tile_block, true));
            return Ok(());
        };
        (if continues { &target.carried } else { &target.results }).send(cx, m.operands(op), &[])?;
        if let Some(open) = target.open {
            let again = target
                .counter
                .filter(|_| continues)
                .map_or(continues.into(), |counter| counter.advance(cx.b));
            cx.b.continue_if(open, again);
            cx.b.break_if(open, true);
        }
        Ok(())
    }

    fn branch(&mut self, cx: &mut Context, op: Op, [then, otherwise]: &[Vec<Step>; 2]) -> Result {
        Self::enter(cx, op)?;
        let results = Receivers::new(cx, cx.m.results(op));
        self.targets.insert(op, ExitTarget { results: results.clone(), ..ExitTarget::default() });
        let (condition, before) = (cx.scalar(cx.m.operands(op)[0]), cx.barriers.pending.clone());
        cx.b.if_(condition, cx.is_uniform);
        self.scope(cx, then)?;
        let after_then = replace(&mut cx.barriers.pending, before);
        cx.b.else_();
        self.scope(cx, otherwise)?;
        cx.b.end_if();
        cx.barriers.pending.merge(&after_then);
        results.receive(cx, cx.m.results(op));
        Ok(())
    }

    fn open_ended_loop(&mut self, cx: &mut Context, op: Op, body: &[Step]) -> Result {
        let m = cx.m;
        Self::enter(cx, op)?;
        let (carried, results) = (Receivers::new(cx, carried_args(m, op)), Receivers::new(cx, m.results(op)));
        carried.send(cx, m.operands(op), &[])?;
        let before = ordering::enter_loop(cx, op);
        short_maps::enter_loop(cx, op)?;
        let open = cx.b.loop_(cx.is_uniform);
        carried.receive(cx, carried_args(m, op));
        self.targets
            .insert(op, ExitTarget { carried, results: results.clone(), open: Some(open), counter: None });
        self.scope(cx, body)?;
        cx.b.end_loop(open);
        cx.barriers.leave_loop(before);
        results.receive(cx, m.results(op));
        Ok(())
    }

    fn for_loop(&mut self, cx: &mut Context, each: &For) -> Result {
        let (m, plan, op, is_uniform) = (cx.m, cx.plan, each.op, cx.is_uniform);
        Self::enter(cx, op)?;
        prefetch::before_loop(cx, op)?;
        let ends = carried_args(m, op).iter().zip(m.results(op));
        let receivers: Vec<_> = ends
            .map(|(&arg, &result)| if cx.partition.placement.in_registers(arg) { arg } else { result })
            .collect();
        let carried = Receivers::new(cx, &receivers);
        carried.send(cx, m.group(op, Role::Values), &[])?;
        let counter = Counter::new(cx, op);
        let mainloop = plan.mainloop(op).map(|(mainloop, _)| mainloop);
        let lent = mainloop.map(|mainloop| multistage::make_room(cx, mainloop));
        let before = ordering::enter_loop(cx, op);
        let has_any = counter.has_any_left(cx.b);
        cx.b.if_(has_any, is_uniform);
        if let Some(mainloop) = mainloop {
            self.cursor = Some(Cursor::new(cx, (&self.stages, &self.surroundings), mainloop, counter)?);
            self.scope(cx, &each.fill)?;
            self.products.enter_loop(cx.b);
        }
        self.wgmmas.enter_loop(cx, each);
        self.stages.enter_loop(cx.b, each);
        let body = Body { each, carried: &carried, counter };
        let again = match (plan.unrolled.get(op), &each.prologue) {
            (Some(unrolling), _) => self.unrolled_iterations(cx, body, unrolling)?,
            (None, Some(prologue)) => self.iteration(cx, body, prologue)?,
            (None, None) => Operand::TRUE,
        };
        let steady = ordering::enter_loop(cx, op);
        cx.b.if_(again, is_uniform);
        short_maps::enter_loop(cx, op)?;
        let open = cx.b.loop_(is_uniform);
        if plan.unrolled.is_taken(op)
            || nested(m, op).any(|inner| plan.mmas.contains_key(&inner) || plan.staging.loads.is_taken(inner))
        {
            cx.b.no_unroll();
        }
        let target = ExitTarget {
            carried: carried.clone(),
            open: Some(open),
            counter: Some(counter),
            ..ExitTarget::default()
        };
        self.targets.insert(op, target);
        let again = self.iteration(cx, body, &each.body)?;
        cx.b.end_loop_while(open, again);
        cx.b.end_if();
        cx.barriers.leave_loop(steady);
        self.steps(cx, &each.drain)?;
        if !each.skipped.is_empty() {
            cx.b.else_();
            self.steps(cx, &each.skipped)?;
        }
        cx.b.end_if();
        cx.barriers.leave_loop(before);
        if let Some(all) = lent {
            cx.barriers.reclaim_scratch(all);
            (self.cursor, self.products) = Default::default();
        }
        carried.receive(cx, m.results(op));
        Ok(())
    }

    /// One copy of the body of a `for`, up to and including its assignments. Says whether another follows.
    fn iteration(
        &mut self,
        cx: &mut Context,
        Body { each, carried, counter }: Body,
        steps: &[Step],
    ) -> Result<Operand> {
        let m = cx.m;
        cx.scoped(|cx| {
            counter.define(cx, 0);
            carried.receive(cx, carried_args(m, each.op));
            self.products.start_iteration(cx.b);
            self.steps(cx, steps)?;
            self.postponed.extend(self.products.end_iteration());
            self.postponed.extend(self.cursor.iter().flat_map(|cursor| cursor.next_stages(cx, &self.stages)));
            let mut sent = m.operands(m.terminator(m.regions(each.op)[0])).to_vec();
            // A deferred MMA adds to its accumulator in the next iteration.
            each.deferred
                .into_iter()
                .for_each(|put_off| sent[put_off.carried] = m.operand(put_off.mma, Role::Acc));
            carried.send(cx, &sent, &take(&mut self.postponed))?;
            Ok(counter.advance(cx.b))
        })
    }

    /// Runs several iterations at a time while that many are left, of which there is at least one at first. Says
    /// whether any are left then.
    fn unrolled_iterations(
        &mut self,
        cx: &mut Context,
        body: Body,
        unrolling: &Unrolling,
    ) -> Result<Operand> {
        let if_skipped = cx.barriers.pending.clone();
        let (is_unfinished, open) = (cx.b.var_with(Class::Pred, true), cx.b.loop_(cx.is_uniform));
        cx.b.no_unroll();
        let is_short = body.counter.has_fewer_left_than(cx.b, unrolling.copies);
        cx.b.break_if(open, is_short);
        let loaded =
            (0..unrolling.copies).map(|copy| self.load_ahead(cx, body.counter, copy, &unrolling.ahead));
        let again = loaded.collect::<Result<Vec<_>>>()?.into_iter().try_fold(Operand::TRUE, |_, tiles| {
            self.loaded_ahead = tiles;
            self.iteration(cx, body, &body.each.body)
        })?;
        cx.b.assign(is_unfinished, again);
        cx.b.end_loop_while(open, again);
        cx.barriers.pending.merge(&if_skipped);
        Ok(is_unfinished)
    }

    /// The tiles that `ops` load `copy` iterations from now.
    fn load_ahead(
        &self,
        cx: &mut Context,
        counter: Counter,
        copy: u32,
        ops: &[Op],
    ) -> Result<FxHashMap<Op, Tile>> {
        counter.define(cx, copy);
        cx.scoped(|cx| {
            let mut tiles = FxHashMap::default();
            for &op in ops {
                cx.locate(op);
                match cx.partition.layouts.working.get(&op).filter(|_| cx.m.kind(op).effects().reads()) {
                    Some(layout) => drop(tiles.insert(op, memory::load_in(cx, op, layout)?)),
                    None => ops::run(cx, &self.stages, &self.surroundings, op)?,
                }
            }
            Ok(tiles)
        })
    }
}

/// What each copy of the body of a `for` needs.
#[derive(Clone, Copy)]
struct Body<'b> {
    each: &'b For,
    carried: &'b Receivers,
    counter: Counter,
}
