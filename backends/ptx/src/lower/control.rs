//! Branches and loops. Carried values live in variables, in the layouts of the values that receive them.

use crate::plan::overlap::Overlap;
use crate::plan::unroll::Unrolling;
use rustc_hash::FxHashMap;
use tegula_ir::{Op, OpKind, Region, Role, Value};
use tegula_passes::analysis::flow::{carried_args, is_exit, nested};

use super::{Lowerer, Result, Tile};
use crate::scalar;
use crate::thread::{Class, Cmp, Loop, Operand, Ty};

/// The variables of some receivers; `None` for those that hold no data or are not needed.
type Receivers = Vec<Option<(Value, Tile)>>;

#[derive(Clone, Copy)]
struct Counter {
    variable: Operand,
    upper: Operand,
    step: Operand,
    ty: Ty,
}

#[derive(Clone, Default)]
struct Target {
    /// What `continue` assigns.
    carried: Receivers,
    /// What `break` or `yield` assigns.
    results: Receivers,
    open: Option<Loop>,
    counter: Option<Counter>,
}

pub(super) struct Targets {
    by_op: FxHashMap<Op, Target>,
    /// What `return` breaks out of.
    pub tile_block: Option<Loop>,
    /// False inside the body of a reduction or scan, where each thread has its own values.
    pub is_uniform: bool,
}

impl Default for Targets {
    fn default() -> Targets {
        Targets { by_op: FxHashMap::default(), tile_block: None, is_uniform: true }
    }
}

impl Lowerer<'_> {
    fn receivers(&mut self, values: impl Iterator<Item = Option<Value>>) -> Receivers {
        let held: Vec<_> = values.map(|value| value.filter(|&value| self.role.is_held(value))).collect();
        held.into_iter()
            .map(|value| value.map(|value| (value, self.new_cells(value, &self.home(value)))))
            .collect()
    }

    /// The variables of `receivers` that have to change for them to get `values`, and what to.
    fn assignments(
        &mut self,
        receivers: &Receivers,
        values: &[Value],
    ) -> Result<(Vec<Operand>, Vec<Operand>)> {
        let (mut variables, mut contents) = (Vec::new(), Vec::new());
        for (receiver, &value) in receivers.iter().zip(values) {
            if let Some((receiver, cells)) = receiver
                && self.own_cells(value, &self.home(*receiver)).as_ref() != Some(cells)
            {
                variables.extend(cells.iter());
                contents.extend(self.cell_contents(value, &self.home(*receiver))?.iter());
            }
        }
        Ok((variables, contents))
    }

    fn send(&mut self, receivers: &Receivers, values: &[Value]) -> Result {
        let (variables, contents) = self.assignments(receivers, values)?;
        self.b.assign_all(&variables, &contents);
        Ok(())
    }

    /// Defines each of `values` from the variables in the same position.
    fn receive(&mut self, receivers: &Receivers, values: &[Value]) {
        for (receiver, &value) in receivers.iter().zip(values) {
            if let Some((receiver, cells)) = receiver {
                self.define_cells(value, &self.home(*receiver), cells.clone());
            }
        }
    }

    /// Emits a whole region whose terminator needs nothing special.
    fn region(&mut self, region: Region) -> Result {
        self.scoped(|this| {
            this.m.args(region).iter().try_for_each(|&arg| this.convert_early(arg))?;
            this.body(region)?;
            this.terminator(this.m.terminator(region))
        })
    }

    pub(super) fn entry_body(&mut self) -> Result {
        self.region(self.plan.facts.entry.body)
    }

    fn terminator(&mut self, op: Op) -> Result {
        let m = self.m;
        if m.kind(op) != OpKind::Yield || !self.flight.is_inherited() {
            self.await_products();
        }
        let Some(target) = m.exit_target(op).and_then(|target| self.targets.by_op.get(&target)).cloned()
        else {
            if let Some(tile_block) = self.targets.tile_block {
                self.b.break_if(tile_block, true);
            }
            return Ok(());
        };
        self.send(
            if m.kind(op) == OpKind::Continue { &target.carried } else { &target.results },
            m.operands(op),
        )?;
        if let Some(open) = target.open {
            let again = match (m.kind(op), target.counter) {
                (OpKind::Continue, Some(counter)) => self.advance(counter),
                (kind, _) => (kind == OpKind::Continue).into(),
            };
            self.b.continue_if(open, again);
            self.b.break_if(open, true);
        }
        Ok(())
    }

    pub(super) fn if_(&mut self, op: Op) -> Result {
        let m = self.m;
        let is_involved = |inner: Op| {
            is_exit(m, inner)
                || self.plan.mmas.contains_key(&inner)
                || self.plan.pipeline.loads.contains_key(&inner)
        };
        if nested(m, op)
            .any(|inner| is_involved(inner) || matches!(m.kind(inner), OpKind::For | OpKind::Loop))
        {
            self.await_products();
        }
        self.await_sources(nested(m, op).flat_map(|inner| m.operands(inner)).copied());
        let was_inherited = self.flight.inherit();
        let results = self.receivers(m.results(op).iter().copied().map(Some));
        self.targets.by_op.insert(op, Target { results: results.clone(), ..Target::default() });
        let (condition, before) = (self.scalar(m.operands(op)[0]), self.hazards.pending.clone());
        self.b.if_(condition, self.targets.is_uniform);
        self.region(m.regions(op)[0])?;
        let after_then = std::mem::replace(&mut self.hazards.pending, before);
        self.b.else_();
        self.region(m.regions(op)[1])?;
        self.b.end_if();
        self.hazards.pending.merge(&after_then);
        self.flight.restore(was_inherited);
        self.receive(&results, m.results(op));
        Ok(())
    }

    pub(super) fn loop_(&mut self, op: Op) -> Result {
        let m = self.m;
        self.await_products();
        let carried = self.receivers(carried_args(m, op).iter().copied().map(Some));
        let results = self.receivers(m.results(op).iter().copied().map(Some));
        self.send(&carried, m.operands(op))?;
        let hazards = self.enter_loop(Some(op));
        let open = self.b.loop_(self.targets.is_uniform);
        self.receive(&carried, carried_args(m, op));
        self.targets
            .by_op
            .insert(op, Target { carried, results: results.clone(), open: Some(open), counter: None });
        self.region(m.regions(op)[0])?;
        self.b.end_loop(open);
        self.leave_loop(hazards);
        self.receive(&results, m.results(op));
        Ok(())
    }

    fn counter(&mut self, op: Op) -> Counter {
        let m = self.m;
        let element = m.scalar_type(m.operand(op, Role::Lower));
        let class = Class::holding(element.bits().max(32));
        let ty = if m.unsigned_cmp(op) { class.unsigned() } else { class.signed() };
        let [lower, upper, step] = [Role::Lower, Role::Upper, Role::Step].map(|role| {
            let bound = self.scalar(m.operand(op, role));
            let bound = scalar::extend(self.b, element, bound, ty);
            self.b.snapshot(bound)
        });
        Counter { variable: self.b.var_with(ty, lower), upper, step, ty }
    }

    /// Steps the counter, and says whether there is another iteration. The step itself may wrap around.
    fn advance(&mut self, Counter { variable, upper, step, ty }: Counter) -> Operand {
        let next = self.b.add(ty, variable, step);
        let again = if step == Operand::Imm(1) {
            self.b.setp(Cmp::Lt, ty, next, upper)
        } else {
            let left = self.b.sub(ty, upper, variable);
            self.b.setp(Cmp::Gt, ty.class().unsigned(), left, step)
        };
        self.b.assign(variable, next);
        again
    }

    /// One copy of the body of a `for`, up to and including its assignments. Says whether another follows.
    fn iteration(&mut self, op: Op) -> Result<Operand> {
        let (m, Target { carried, counter, .. }) = (self.m, self.targets.by_op[&op].clone());
        let (region, Some(counter)) = (m.regions(op)[0], counter) else { return Ok(Operand::FALSE) };
        self.scoped(|this| {
            let index = this.b.snapshot(counter.variable);
            this.define_counter(op, index);
            this.receive(&carried, carried_args(m, op));
            carried_args(m, op).iter().try_for_each(|&arg| this.convert_early(arg))?;
            this.body(region)?;
            let mut sent = m.operands(m.terminator(region)).to_vec();
            this.finish_iteration(op);
            let deferred = this.defer_product(op, &mut sent)?;
            let (mut variables, mut contents) = this.assignments(&carried, &sent)?;
            variables.extend(deferred.iter().map(|pair| pair.0));
            contents.extend(deferred.iter().map(|pair| pair.1));
            this.b.assign_all(&variables, &contents);
            Ok(this.advance(counter))
        })
    }

    /// Runs `copies` iterations at a time while that many are left, of which there is at least one at first. Says
    /// whether any are left then.
    fn unrolled_iterations(&mut self, op: Op, counter: Counter, unrolling: &Unrolling) -> Result<Operand> {
        let copies = unrolling.copies;
        let (is_unfinished, open) =
            (self.b.var_with(Class::Pred, true), self.b.loop_(self.targets.is_uniform));
        self.b.no_unroll();
        let (left, reach) = (
            self.b.sub(counter.ty, counter.upper, counter.variable),
            self.b.mul(counter.ty, counter.step, copies - 1),
        );
        let is_short = self.b.setp(Cmp::Le, counter.ty.class().unsigned(), left, reach);
        self.b.break_if(open, is_short);
        let loaded: Vec<_> = (0..copies)
            .map(|copy| self.load_ahead(op, counter, copy, &unrolling.ahead))
            .collect::<Result<_>>()?;
        let again = loaded.into_iter().try_fold(Operand::TRUE, |_, tiles| {
            self.values.loaded_ahead = tiles;
            self.iteration(op)
        })?;
        self.b.assign(is_unfinished, again);
        self.b.end_loop_while(open, again);
        Ok(is_unfinished)
    }

    /// The tiles that `ops` load `copy` iterations from now.
    fn load_ahead(&mut self, op: Op, counter: Counter, copy: u32, ops: &[Op]) -> Result<FxHashMap<Op, Tile>> {
        let index = self.b.mad(counter.ty, counter.step, copy, counter.variable);
        self.define_counter(op, index);
        self.scoped(|this| {
            let mut tiles = FxHashMap::default();
            for &inner in ops {
                this.locate(inner);
                match this.role.working.get(&inner).filter(|_| this.m.kind(inner).effects().reads()) {
                    Some(layout) => drop(tiles.insert(inner, this.load_in(inner, layout)?)),
                    None => this.op(inner)?,
                }
            }
            Ok(tiles)
        })
    }

    fn define_counter(&mut self, op: Op, index: Operand) {
        let counter = self.m.args(self.m.regions(op)[0])[0];
        let element = self.m.scalar_type(counter);
        let index = if element.bits() == 1 { self.b.and(Class::B32, index, 1) } else { index };
        let index = self.narrowed(element, index);
        self.define_scalar(counter, index);
    }

    pub(super) fn for_(&mut self, op: Op) -> Result {
        let (m, uniform) = (self.m, self.targets.is_uniform);
        self.await_products();
        let ends = carried_args(m, op).iter().zip(m.results(op));
        let receivers: Vec<_> =
            ends.map(|(&arg, &result)| Some(if self.role.is_held(arg) { arg } else { result })).collect();
        let carried = self.receivers(receivers.into_iter());
        self.send(&carried, m.group(op, Role::Values))?;
        let counter = self.counter(op);
        let mut target = Target { carried: carried.clone(), counter: Some(counter), ..Target::default() };
        self.targets.by_op.insert(op, target.clone());
        let overlap = self.overlap_of(op);
        let hazards = self.enter_loop(Some(op));
        let any = self.b.setp(Cmp::Lt, counter.ty, counter.variable, counter.upper);
        self.b.if_(any, uniform);
        self.begin_overlap(op, overlap);
        // The first iteration has no product left over from the one before, so it is a copy of its own.
        let is_peeled = matches!(overlap, Some(Overlap::Defer { .. }));
        let again = match self.plan.unrolled.get(&op) {
            Some(unrolling) => self.unrolled_iterations(op, counter, unrolling)?,
            None if is_peeled => self.iteration(op)?,
            None => Operand::TRUE,
        };
        let steady = self.enter_loop(Some(op));
        self.b.if_(again, uniform);
        let open = self.b.loop_(uniform);
        if self.plan.unrolled.contains_key(&op)
            || nested(m, op).any(|inner| {
                self.plan.mmas.contains_key(&inner) || self.plan.pipeline.loads.contains_key(&inner)
            })
        {
            self.b.no_unroll();
        }
        target.open = Some(open);
        self.targets.by_op.insert(op, target);
        let again = self.iteration(op)?;
        self.b.end_loop_while(open, again);
        self.b.end_if();
        self.leave_loop(steady);
        self.hand_over_after(op);
        self.end_overlap(op)?;
        if self.hands_over_after(op) {
            self.b.else_();
            self.hand_over_after(op);
        }
        self.b.end_if();
        self.leave_loop(hazards);
        self.receive(&carried, m.results(op));
        Ok(())
    }
}
