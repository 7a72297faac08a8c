//! Builds a schedule by walking the entry and keeping count of the MMAs that are pending.
//!
//! An MMA is waited for as late as can be: before the first step that reads its result, or that control flow needs
//! settled. The stages that it reads are released right after that wait.

use std::collections::VecDeque;
use std::mem::{replace, take};

use rustc_hash::FxHashMap;
use tegula_ir::{Module, Op, OpKind, Region, Value};
use tegula_passes::analysis::flow::{carried_args, is_exit, is_loop, nested};

use super::{For, MmaStep, Order, PartitionSchedule, Schedule, Stage, Step, reads};
use crate::plan::{B, Overlap, Partition, Plan};

pub fn build(plan: &Plan) -> Schedule {
    Schedule {
        partitions: plan.partitions.iter().map(|partition| Scheduler::new(plan, partition).run()).collect(),
    }
}

/// One commit group of `wgmma`s.
struct Commit {
    result: Option<Value>,
    /// The stages that are free once it completes.
    releases: Vec<Stage>,
}

/// The MMA that the open loop puts off.
#[derive(Clone, Copy)]
struct Deferred {
    /// The MMA behind which it is issued.
    after: Op,
    mma: Op,
    accumulator: Value,
    group: usize,
    takes_turns: bool,
    /// False in the first iteration, which has none waiting.
    is_waiting: bool,
}

struct Scheduler<'a> {
    m: &'a Module,
    plan: &'a Plan<'a>,
    partition: &'a Partition,
    /// The groups whose stages are free after an op.
    freed_by: FxHashMap<Op, Vec<usize>>,
    steps: Vec<Step>,
    pending: VecDeque<Commit>,
    /// Whether those were issued outside the open branch, so that only steps outside may wait for them.
    is_inherited: bool,
    /// Stages of the iteration before, which are free after the next wait.
    trailing: Vec<Stage>,
    deferred: Option<Deferred>,
}

impl<'a> Scheduler<'a> {
    fn new(plan: &'a Plan<'a>, partition: &'a Partition) -> Scheduler<'a> {
        let mut freed_by = FxHashMap::<Op, Vec<usize>>::default();
        for (at, group) in plan.pipelines.groups.iter().enumerate().filter(|_| !partition.is_producer()) {
            freed_by.entry(group.last_user).or_default().push(at);
        }
        let (steps, pending, trailing) = Default::default();
        Scheduler {
            m: plan.request.m,
            plan,
            partition,
            freed_by,
            steps,
            pending,
            is_inherited: false,
            trailing,
            deferred: None,
        }
    }

    fn run(mut self) -> PartitionSchedule {
        let takes_turns = |(_, overlap): (Op, &Overlap)| matches!(overlap, Overlap::Defer { takes_turns, .. } if takes_turns.is_taken());
        let order = match self.partition.is_producer() {
            true => None,
            false if self.plan.ping_pong.is_taken() => Some(Order::Pipelines),
            false => self.plan.overlaps.taken().any(takes_turns).then_some(Order::TensorCores),
        };
        self.steps.extend(order.filter(|&order| order == Order::Pipelines).map(Step::WaitTurn));
        self.region(self.plan.request.entry.body);
        PartitionSchedule { order, steps: self.steps }
    }

    /// The steps that `add` adds, as a list of their own.
    fn list(&mut self, add: impl FnOnce(&mut Self)) -> Vec<Step> {
        let outer = take(&mut self.steps);
        add(self);
        replace(&mut self.steps, outer)
    }

    /// Waits until only the latest `left` commit groups are pending.
    fn wait(&mut self, left: usize) {
        if self.pending.len() > left {
            self.steps.push(Step::WaitMmas { pending: left });
            let done = self.pending.drain(..self.pending.len() - left).flat_map(|commit| commit.releases);
            self.steps.extend(take(&mut self.trailing).into_iter().chain(done).map(Step::Release));
        }
    }

    fn wait_for(&mut self, values: impl IntoIterator<Item = Value>) {
        if !self.pending.is_empty() {
            let sources = reads::sources(self.m, self.partition, values);
            let is_read = |commit: &Commit| commit.result.is_some_and(|result| sources.contains(&result));
            self.pending.iter().rev().position(is_read).into_iter().for_each(|later| self.wait(later));
        }
    }

    fn convert(&mut self, values: &[Value]) {
        for &value in values.iter().filter(|value| self.partition.layouts.hoisted.contains_key(value)) {
            self.wait_for([value]);
            self.steps.push(Step::Convert(value));
        }
    }

    fn region(&mut self, region: Region) {
        let exit = self.m.terminator(region);
        self.convert(self.m.args(region));
        self.ops(region);
        if self.m.kind(exit) != OpKind::Yield || !self.is_inherited {
            self.wait(0);
        }
        self.steps.push(Step::Exit(exit));
    }

    /// The ops of `region` up to its terminator.
    fn ops(&mut self, region: Region) {
        let (m, placement) = (self.m, &self.partition.placement);
        for op in m.ops(region).filter(|&op| op != m.terminator(region) && placement.runs(op)) {
            if !self.defers(op) {
                self.op(op);
                self.after(op);
            }
        }
    }

    fn defers(&self, op: Op) -> bool {
        self.deferred.is_some_and(|deferred| deferred.mma == op)
    }

    fn op(&mut self, op: Op) {
        match self.m.kind(op) {
            OpKind::If => self.branch(op),
            OpKind::For => self.for_loop(op),
            OpKind::Loop => {
                self.wait(0);
                let body = self.list(|this| this.region(this.m.regions(op)[0]));
                self.steps.push(Step::Loop(op, body));
            }
            _ if self.plan.staging.loads.is_taken(op) => self.staged_load(op),
            kind => {
                self.wait_for(reads::operands(self.plan, self.partition, op).iter().copied());
                if matches!(kind, OpKind::Reduce | OpKind::Scan) {
                    // Each thread runs the body on its own values, so it may not wait.
                    let pending = take(&mut self.pending);
                    let body = self.list(|this| this.ops(this.m.regions(op)[0]));
                    self.pending = pending;
                    self.steps.push(Step::Fold(op, body));
                } else if self.plan.mmas.get(&op).is_some_and(|mma| mma.is_wgmma()) {
                    self.wgmma(op);
                } else {
                    self.steps.push(Step::Run(op));
                }
            }
        }
    }

    /// Passes the pipelines on, if this consumer waits for no stage after `op`.
    fn pass_pipelines(&mut self, op: Op) {
        if !self.partition.is_producer()
            && self.plan.ping_pong.taken().is_some_and(|turn| turn.last_staged == op)
        {
            self.steps.push(Step::PassTurn(Order::Pipelines));
        }
    }

    fn after(&mut self, op: Op) {
        self.convert(self.m.results(op));
        // A `for` does that before it waits for its last MMA.
        if self.m.kind(op) != OpKind::For {
            self.pass_pipelines(op);
        }
        for &group in self.freed_by.get(&op).into_iter().flatten() {
            match self.pending.back_mut().filter(|_| self.plan.pipelines.groups[group].is_read_by_wgmma) {
                Some(latest) => latest.releases.push(Stage::current(group)),
                None => self.steps.push(Step::Release(Stage::current(group))),
            }
        }
        if let Some(deferred) = self.deferred.filter(|deferred| deferred.after == op) {
            if deferred.is_waiting {
                self.issue_deferred(deferred);
            }
            self.steps.extend(deferred.takes_turns.then_some(Step::PassTurn(Order::TensorCores)));
        }
    }

    fn staged_load(&mut self, load: Op) {
        let number = self.plan.pipelines.buffers[&load].group;
        let group = &self.plan.pipelines.groups[number];
        let (is_first, is_last) = (group.loads[0] == load, group.loads.last() == Some(&load));
        if is_first {
            // The stage may be one that an MMA of this iteration still reads.
            if self.plan.shared.rings[group.pipeline].stages
                < self.plan.pipelines.pipelines[group.pipeline].per_iteration
            {
                self.wait(0);
            }
            self.steps.push(Step::Acquire(number));
        }
        if self.partition.is_producer() {
            return self.steps.push(Step::Fill { load, waits_until_empty: is_first, marks_full: is_last });
        }
        if is_last && !self.defers(group.last_user) {
            self.steps.push(Step::WaitFull(Stage::current(number)));
        }
        self.steps.push(Step::Run(load));
    }

    fn issue(&mut self, op: Op, step: MmaStep, result: Option<Value>) {
        self.steps.push(Step::Mma(op, step));
        self.pending.push_back(Commit { result, releases: Vec::new() });
    }

    fn wgmma(&mut self, op: Op) {
        let (mma, result, step) = (&self.plan.mmas[&op], self.m.result(op), |step| Step::Mma(op, step));
        let is_double_buffered = self.plan.is_double_buffered(op);
        self.steps.push(step(MmaStep::Begin));
        if is_double_buffered {
            // Every warp waits for the iteration before ahead of the barrier, so the other half is free after it.
            self.steps.extend([step(MmaStep::WriteBuffer), Step::WaitMmas { pending: 0 }, Step::Barrier]);
        }
        for slice in 0..1 << (mma.k_bits() - self.plan.k_slices[&op]) {
            self.steps.push(step(MmaStep::Prepare { slice }));
            if mma.promotes {
                for part in 0..1 << mma.wgmma_corners().count_ones() {
                    self.issue(op, MmaStep::Issue { part: Some(part) }, None);
                    self.wait(0);
                    self.steps.push(step(MmaStep::Promote { part }));
                }
                continue;
            }
            if self.deferred.is_some_and(|deferred| deferred.after == op && deferred.takes_turns) {
                self.steps.push(Step::WaitTurn(Order::TensorCores));
            }
            self.issue(op, MmaStep::Issue { part: None }, Some(result));
            // Any later step may want the scratch.
            if mma.uses_scratch() && !is_double_buffered {
                self.wait(0);
            }
        }
        if mma.promotes || self.partition.layouts.tiles.get(&result) != Some(&mma.acc) {
            self.wait(0);
            self.steps.push(step(MmaStep::Collect));
        }
    }

    fn issue_deferred(&mut self, deferred: Deferred) {
        let stage = Stage::previous(deferred.group);
        self.steps.extend([Step::WaitFull(stage), Step::Mma(deferred.mma, MmaStep::IssueDeferred)]);
        self.pending.push_back(Commit { result: Some(deferred.accumulator), releases: vec![stage] });
    }

    /// MMAs stay pending across a branch that only computes.
    fn branch(&mut self, op: Op) {
        let (m, plan) = (self.m, self.plan);
        let is_involved = |op: Op| {
            is_exit(m, op) || is_loop(m, op) || plan.mmas.contains_key(&op) || plan.staging.loads.is_taken(op)
        };
        if !self.pending.is_empty() && nested(m, op).any(is_involved) {
            self.wait(0);
        }
        self.wait_for(nested(m, op).flat_map(|inner| m.operands(inner)).copied());
        let was_inherited = replace(&mut self.is_inherited, !self.pending.is_empty());
        let arms = [0, 1].map(|arm| self.list(|this| this.region(m.regions(op)[arm])));
        self.is_inherited = was_inherited;
        self.steps.push(Step::If(op, arms));
    }

    /// The groups of the loop `op` whose stages an MMA may still read when an iteration ends.
    fn kept_groups(&self, op: Op, overlap: &Overlap) -> Vec<usize> {
        let (r, pipelines) = (self.plan.request, &self.plan.pipelines);
        let from = match *overlap {
            Overlap::Defer { last, .. } => return vec![self.plan.group_of(self.m.operands(last)[B])],
            Overlap::Trail { last, .. } => r.position(last),
            Overlap::Accumulate | Overlap::DoubleBuffer(_) => r.position(op),
        };
        let groups = self
            .m
            .ops(self.m.regions(op)[0])
            .filter_map(|load| Some((load, pipelines.buffers.get(&load)?.group)));
        let is_kept = |&(load, group): &(Op, usize)| {
            let group = &pipelines.groups[group];
            group.loads[0] == load && group.is_read_by_wgmma && r.position(group.last_user) >= from
        };
        groups.filter(is_kept).map(|(_, group)| group).collect()
    }

    fn for_loop(&mut self, op: Op) {
        self.wait(0);
        let overlap = self.plan.overlaps.get(op).filter(|_| !self.partition.is_producer());
        let kept = overlap.map_or(Vec::new(), |overlap| self.kept_groups(op, overlap));
        let previous = || kept.iter().map(|&group| Stage::previous(group));
        let (mut prologue, mut deferred) = (None, None);
        match overlap {
            Some(Overlap::Trail { .. }) => self.trailing = previous().collect(),
            Some(&Overlap::Defer { first, last, carried, ref takes_turns }) => {
                let (accumulator, takes_turns) = (carried_args(self.m, op)[carried], takes_turns.is_taken());
                let waiting = Deferred {
                    after: first,
                    mma: last,
                    accumulator,
                    group: kept[0],
                    takes_turns,
                    is_waiting: true,
                };
                self.deferred = Some(Deferred { is_waiting: false, ..waiting });
                (prologue, deferred) = (Some(self.iteration(op, overlap)), Some((last, carried)));
                self.deferred = Some(waiting);
            }
            _ => {}
        }
        let body = self.iteration(op, overlap);
        let drain = self.list(|this| {
            this.pass_pipelines(op);
            if let Some(waiting) = this.deferred.take_if(|_| deferred.is_some()) {
                this.issue_deferred(waiting);
                this.wait(0);
            } else if overlap.is_some() {
                this.steps.push(Step::WaitMmas { pending: 0 });
                this.steps.extend(previous().map(Step::Release));
            }
        });
        let skipped = self.list(|this| this.pass_pipelines(op));
        self.steps.push(Step::For(Box::new(For { op, kept, deferred, prologue, body, drain, skipped })));
    }

    fn iteration(&mut self, op: Op, overlap: Option<&Overlap>) -> Vec<Step> {
        self.list(|this| {
            this.convert(carried_args(this.m, op));
            this.ops(this.m.regions(op)[0]);
            match overlap {
                None => this.wait(0),
                Some(&Overlap::Defer { last, .. }) => {
                    this.wait(0);
                    let group = this.plan.group_of(this.m.operands(last)[B]);
                    this.steps.extend([Step::Mma(last, MmaStep::Defer), Step::Keep(group)]);
                }
                Some(Overlap::Trail { .. }) => {
                    this.wait(1);
                    let mut kept: Vec<Stage> =
                        this.pending.drain(..).flat_map(|commit| commit.releases).collect();
                    kept.sort();
                    this.steps.extend(kept.iter().map(|stage| Step::Keep(stage.group)));
                }
                Some(Overlap::Accumulate | Overlap::DoubleBuffer(_)) => {
                    this.steps.push(Step::WaitMmas { pending: this.pending.len() });
                    for Stage { group, .. } in this.pending.drain(..).flat_map(|commit| commit.releases) {
                        this.steps.extend([Step::Release(Stage::previous(group)), Step::Keep(group)]);
                    }
                }
            }
        })
    }
}
