//! The asynchronous products in flight: when they are waited for, and how they cross from one iteration to the next.

use std::collections::VecDeque;

use crate::plan::overlap::Overlap;
use tegula_ir::{Op, Role, Value};
use tegula_passes::analysis::flow::carried_args;

use super::ring::Turn;
use super::team::TURN_BARRIER;
use super::{Lowerer, Result, Tile};
use crate::thread::Ty::U32;
use crate::thread::{Builder, Cmp, Operand};

/// The slot index that stands for no slot.
const NO_SLOT: u32 = u32::MAX;

/// One committed group of instructions.
struct Batch {
    result: Option<Value>,
    /// The groups of loads, with their slots, that are free once it completes.
    releases: Vec<(usize, Operand)>,
}

/// A product that waits for the next iteration. Its operands are in variables.
#[derive(Clone)]
struct Deferred {
    first: Op,
    last: Op,
    accumulator: Value,
    alternates: bool,
    left: Tile,
    group: usize,
    turn: Turn,
    /// False in the first iteration, which has none waiting.
    is_waiting: bool,
}

pub(super) struct Flight {
    /// Which of the two factor buffers is written next.
    pub factor_half: Operand,
    batches: VecDeque<Batch>,
    /// Whether the batches were started outside the open branch, so that only code outside may wait for them.
    is_inherited: bool,
    deferred: Option<Deferred>,
    /// Where products run on into the next iteration: for each group of loads, the slot of the one before.
    lagging: Vec<(usize, Operand)>,
    /// Whether those are free after the next wait.
    is_trailed: bool,
}

impl Flight {
    pub fn new(b: &mut Builder) -> Flight {
        let (batches, lagging) = Default::default();
        Flight {
            factor_half: b.var_with(U32, 0),
            batches,
            is_inherited: false,
            deferred: None,
            lagging,
            is_trailed: false,
        }
    }

    pub fn inherit(&mut self) -> bool {
        std::mem::replace(&mut self.is_inherited, !self.batches.is_empty())
    }

    pub fn restore(&mut self, was_inherited: bool) {
        self.is_inherited = was_inherited;
    }

    pub fn is_inherited(&self) -> bool {
        self.is_inherited
    }

    pub fn defers(&self, op: Op) -> bool {
        self.deferred.as_ref().is_some_and(|deferred| deferred.last == op)
    }

    /// Notes a batch that has just been committed.
    pub fn start(&mut self, result: Option<Value>) {
        self.batches.push_back(Batch { result, releases: Vec::new() });
    }

    /// Has a slot freed when the latest batch completes. False if nothing is in flight.
    pub fn release_later(&mut self, group: usize, index: Operand) -> bool {
        self.batches.back_mut().map(|batch| batch.releases.push((group, index))).is_some()
    }
}

impl<'a> Lowerer<'a> {
    /// Waits until only the latest `left` batches are in flight.
    fn retire(&mut self, left: usize) {
        if self.flight.batches.len() > left {
            self.b.wgmma_wait(left as u32);
            let done: Vec<Batch> = self.flight.batches.drain(..self.flight.batches.len() - left).collect();
            if std::mem::take(&mut self.flight.is_trailed) {
                self.flight
                    .lagging
                    .clone()
                    .into_iter()
                    .for_each(|(group, slot)| self.release_lagging(group, slot));
            }
            for (group, index) in done.into_iter().flat_map(|batch| batch.releases) {
                self.release(group, index, Operand::TRUE);
            }
        }
    }

    pub(super) fn await_products(&mut self) {
        self.retire(0);
    }

    /// Waits for `values`, and for whatever they are worked out from.
    pub(super) fn await_sources(&mut self, values: impl IntoIterator<Item = Value>) {
        if self.flight.batches.is_empty() {
            return;
        }
        let (mut work, mut seen) = (Vec::from_iter(values), rustc_hash::FxHashSet::default());
        while let Some(value) = work.pop() {
            if seen.insert(value) && self.role.is_floating(value) {
                work.extend(self.m.def_op(value).into_iter().flat_map(|op| self.m.operands(op)));
            }
        }
        let is_read = |batch: &Batch| batch.result.is_some_and(|result| seen.contains(&result));
        if let Some(later) = self.flight.batches.iter().rev().position(is_read) {
            self.retire(later);
        }
    }

    /// Waits for what `op` reads, unless it is control flow or an asynchronous product, which see to that themselves.
    pub(super) fn await_operands(&mut self, op: Op) {
        let m = self.m;
        let is_floating = m.results(op).first().is_some_and(|&result| self.role.is_floating(result));
        let is_wgmma =
            self.plan.mmas.get(&op).is_some_and(|mma| mma.engine == crate::plan::mma::Engine::Warpgroup);
        if !(is_floating
            || is_wgmma
            || matches!(m.kind(op), tegula_ir::OpKind::If | tegula_ir::OpKind::For | tegula_ir::OpKind::Loop)
            || self.plan.pipeline.loads.contains_key(&op))
        {
            self.await_sources(m.operands(op).iter().copied());
        }
    }

    /// Sets up the variables in which the products of `op`, a `for`, cross from one iteration to the next.
    pub(super) fn begin_overlap(&mut self, op: Op, overlap: Option<&Overlap>) {
        let (m, pipeline) = (self.m, &self.plan.pipeline);
        match overlap {
            None => {}
            Some(overlap @ (Overlap::Accumulate | Overlap::Buffer(_) | Overlap::Trail(_))) => {
                let lags = |last_user: Op| match *overlap {
                    Overlap::Trail(last) => {
                        std::iter::successors(Some(last), |&op| m.next_op(op)).any(|op| op == last_user)
                    }
                    _ => true,
                };
                self.flight.is_trailed = matches!(overlap, Overlap::Trail(_));
                let is_inside = |at: &usize| {
                    let group = &pipeline.groups[*at];
                    m.parent_op(group.loads[0]) == Some(op) && group.is_read_by_wgmma && lags(group.last_user)
                };
                self.flight.lagging = (0..pipeline.groups.len())
                    .filter(is_inside)
                    .map(|at| (at, self.b.var_with(U32, NO_SLOT)))
                    .collect();
            }
            Some(&Overlap::Defer { first, last, carried, alternates }) => {
                let [left, right] = &self.plan.mmas[&last].factors;
                self.flight.deferred = Some(Deferred {
                    first,
                    last,
                    accumulator: carried_args(m, op)[carried],
                    alternates,
                    left: self.new_cells(left.value, &left.fragments),
                    group: pipeline.loads[&pipeline.tiles[&right.value].load].group,
                    turn: Turn { index: self.b.var(U32), parity: self.b.var(U32) },
                    is_waiting: false,
                });
            }
        }
    }

    pub(super) fn overlap_of(&self, op: Op) -> Option<&'a Overlap> {
        self.plan.overlaps.get(&op).filter(|_| !self.is_producer())
    }

    /// At the end of an iteration: carries the deferred product's accumulator in place of its result, and returns
    /// the other variables that it needs, with what to assign them.
    pub(super) fn defer_product(&mut self, op: Op, sent: &mut [Value]) -> Result<Vec<(Operand, Operand)>> {
        let (Some(&Overlap::Defer { carried, .. }), Some(deferred)) =
            (self.overlap_of(op), self.flight.deferred.clone())
        else {
            return Ok(Vec::new());
        };
        let left = &self.plan.mmas[&deferred.last].factors[0];
        sent[carried] = self.m.operand(deferred.last, Role::Acc);
        let (words, turn) =
            (self.cell_contents(left.value, &left.fragments)?, self.rings.turn(deferred.group));
        let slot = [(deferred.turn.index, turn.index), (deferred.turn.parity, turn.parity)];
        Ok(deferred.left.iter().copied().zip(words.iter().copied()).chain(slot).collect())
    }

    /// Before the assignments that end an iteration of `op`.
    pub(super) fn finish_iteration(&mut self, op: Op) {
        if let Some(deferred) = &mut self.flight.deferred {
            deferred.is_waiting |= self.plan.overlaps.contains_key(&op);
        }
        if let Some(Overlap::Trail(_)) = self.overlap_of(op) {
            return self.leave_trailing();
        }
        if !matches!(self.overlap_of(op), Some(Overlap::Accumulate | Overlap::Buffer(_))) {
            return self.await_products();
        }
        let batches = std::mem::take(&mut self.flight.batches);
        self.b.wgmma_wait(batches.len() as u32);
        for (group, index) in batches.into_iter().flat_map(|batch| batch.releases) {
            let Some(&(_, before)) = self.flight.lagging.iter().find(|lagging| lagging.0 == group) else {
                continue;
            };
            self.release_lagging(group, before);
            self.b.assign(before, index);
        }
    }

    /// Waits for all but the last product, and notes the slots that it holds.
    fn leave_trailing(&mut self) {
        self.retire(1);
        let held: Vec<_> = self.flight.batches.drain(..).flat_map(|batch| batch.releases).collect();
        for (group, before) in self.flight.lagging.clone() {
            held.iter()
                .find(|held| held.0 == group)
                .into_iter()
                .for_each(|held| self.b.assign(before, held.1));
        }
    }

    /// Frees the slot of the iteration before, if there was one.
    fn release_lagging(&mut self, group: usize, slot: Operand) {
        let had_one = self.b.setp(Cmp::Ne, U32, slot, NO_SLOT);
        self.release(group, slot, had_one);
    }

    /// After the last iteration of `op`.
    pub(super) fn end_overlap(&mut self, op: Op) -> Result {
        match self.overlap_of(op) {
            None => {}
            Some(Overlap::Accumulate | Overlap::Buffer(_) | Overlap::Trail(_)) => {
                self.b.wgmma_wait(0);
                for (group, before) in std::mem::take(&mut self.flight.lagging) {
                    self.release_lagging(group, before);
                }
            }
            Some(Overlap::Defer { .. }) => {
                self.issue_deferred()?;
                self.await_products();
                self.flight.deferred = None;
            }
        }
        Ok(())
    }

    /// Starts the product of the iteration before, right behind the first of this one.
    pub(super) fn resume_deferred_after(&mut self, op: Op) -> Result {
        let Some(deferred) = self.flight.deferred.clone().filter(|deferred| deferred.first == op) else {
            return Ok(());
        };
        if deferred.is_waiting {
            self.issue_deferred()?;
        }
        if deferred.alternates {
            let other = self.turn_barrier(1);
            self.b.bar_arrive(other, 32 * self.role.warps);
        }
        Ok(())
    }

    fn issue_deferred(&mut self) -> Result {
        let Some(Deferred { last, accumulator, left, group, turn, .. }) = self.flight.deferred.clone() else {
            return Ok(());
        };
        let present = self.rings.set_turn(group, turn);
        self.await_full(group);
        self.issue_late(last, left, accumulator)?;
        self.flight.release_later(group, turn.index);
        present.map(|present| self.rings.set_turn(group, present));
        Ok(())
    }

    /// The barrier of this warpgroup, or with `other` set, of the other.
    fn turn_barrier(&mut self, other: u32) -> Operand {
        let warpgroup = self.b.shr(U32, self.team.warp, 2);
        let whose = self.b.xor(U32, warpgroup, other);
        self.b.add(U32, whose, TURN_BARRIER)
    }

    pub(super) fn await_turn(&mut self, op: Op) {
        if self.flight.deferred.as_ref().is_some_and(|deferred| deferred.first == op && deferred.alternates) {
            let own = self.turn_barrier(0);
            self.b.bar_sync(own, 32 * self.role.warps);
        }
    }

    /// Gives the first warpgroup the first turn, or takes back the turn that is left over at the end.
    pub(super) fn settle_turns(&mut self, is_start: bool) {
        if self
            .plan
            .overlaps
            .values()
            .any(|overlap| matches!(overlap, Overlap::Defer { alternates: true, .. }))
        {
            let is_mine = self.b.setp(if is_start { Cmp::Ge } else { Cmp::Lt }, U32, self.team.warp, 4);
            self.b.if_(is_mine, true);
            match is_start {
                true => self.b.bar_arrive(TURN_BARRIER, 32 * self.role.warps),
                false => self.b.bar_sync(TURN_BARRIER, 32 * self.role.warps),
            }
            self.b.end_if();
        }
    }
}
