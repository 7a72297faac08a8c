//! Asynchronous products on Hopper, and the bookkeeping of those in flight.
//!
//! Each accumulator keeps one set of variables that `wgmma` updates in place, and everything that a batch
//! reads is prepared before its fence: otherwise the assembler runs the instructions one at a time.

use std::collections::VecDeque;

use tegula_ir::{Op, Role, ScalarType, Signedness, Value};
use tegula_passes::analysis::flow::carried_args;
use tegula_passes::layout::bits::{Bits, subsets};
use tegula_passes::plan::mma::Mma;
use tegula_passes::plan::overlap::{Overlap, sole_user};

use super::mma::{Factor, Slice, core_type};
use super::ring::Turn;
use super::shared::members;
use super::team::TURN_BARRIER;
use super::{Lowerer, Result, Tile};
use crate::scalar;
use crate::thread::Ty::{F32, U32};
use crate::thread::{Builder, Class, Cmp, Fence, FloatOp, Operand, Round, Wgmma};

/// A descriptor holds 14 bits of an address, in units of 16 bytes.
const DESCRIPTOR_ADDRESS_MASK: u32 = 0x3_FFFF;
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
    factor_half: Operand,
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

    /// Has a slot freed when the latest batch completes. False if nothing is in flight.
    pub fn release_later(&mut self, group: usize, index: Operand) -> bool {
        self.batches.back_mut().map(|batch| batch.releases.push((group, index))).is_some()
    }
}

/// One `wgmma`, with its operands ready.
struct Instruction {
    shape: Wgmma,
    /// The index of its first accumulator element.
    corner: u32,
    left: Vec<Operand>,
    right: Operand,
    is_first: bool,
}

/// The accumulator's index bits in the order of one instruction's registers.
fn accumulator_group(mma: &Mma) -> Bits {
    [&[mma.columns[0], mma.rows[3]], &mma.columns[3..mma.instruction_columns()]].concat().into()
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

    pub(super) fn await_result(&mut self, value: Value) {
        if let Some(later) = self.flight.batches.iter().rev().position(|batch| batch.result == Some(value)) {
            self.retire(later);
        }
    }

    /// Waits for `value`, or for whatever it is worked out from.
    pub(super) fn await_sources(&mut self, value: Value) {
        let (mut work, mut seen) = (vec![value], rustc_hash::FxHashSet::default());
        while let Some(value) = work.pop().filter(|_| !self.flight.batches.is_empty()) {
            self.await_result(value);
            if let Some(op) =
                self.m.def_op(value).filter(|_| self.role.is_floating(value) && seen.insert(value))
            {
                work.extend(self.m.operands(op));
            }
        }
    }

    fn descriptor(
        &mut self,
        op: Op,
        which: usize,
        factor: &Factor,
        index: u32,
    ) -> Result<(Vec<Operand>, bool)> {
        let mma = &self.plan.mmas[&op];
        let plan = &mma.factors[which];
        let (offset, shared) = match factor {
            Factor::Shared(offset, shared) => (*offset, shared),
            Factor::Registers(elements) => {
                let packed = (4 / mma.element_bytes()).ilog2() as usize;
                let group = [&plan.depth[..packed], &[plan.side[3], plan.depth[packed + 2]]].concat();
                let words = self.operand_words(mma.element, (elements, &plan.fragments), index, &group);
                return Ok((
                    words.into_iter().map(|word| self.b.in_register(Class::B32, word)).collect(),
                    false,
                ));
            }
        };
        let found = mma
            .descriptor(which, shared)
            .ok_or_else(|| self.m.error(op, "no descriptor fits a factor's buffer"))?;
        // The four warps of a warpgroup find their own rows.
        let own_rows = if which == 0 { plan.side[4] | plan.side[5] } else { 0 };
        let own = self.warp_part(&plan.fragments, |bit| shared.plain_offset(bit & !own_rows) / 16);
        let base = self.b.shared_base();
        let base = self.b.and(U32, base, DESCRIPTOR_ADDRESS_MASK);
        let [base, offset] = [base, offset].map(|bytes| self.sixteenth(bytes));
        let start = self.b.add(U32, base, own);
        let start = self.b.add(U32, start, offset);
        let low = self.b.add(U32, start, shared.plain_offset(index) / 16 + ((found.leading / 16) << 16));
        let high = (found.stride / 16) | ((8 - shared.span().ilog2()) << 30);
        Ok((vec![self.b.join(Class::B64, low, high)], found.transposed))
    }

    fn sixteenth(&mut self, bytes: Operand) -> Operand {
        let (varying, constant) = self.b.split_offset(bytes);
        let varying = self.b.shr(U32, varying, 4);
        self.b.add(U32, varying, constant / 16)
    }

    /// The instructions of one slice, K outermost.
    fn instructions(&mut self, op: Op, factors: &[Factor; 2], slice: Slice) -> Result<Vec<Instruction>> {
        let (m, mma) = (self.m, &self.plan.mmas[&op]);
        let [a, b] =
            [m.signedness(op), m.rhs_signedness(op)].map(|signedness| core_type(mma.element, signedness));
        let (n, acc) =
            (1 << mma.instruction_columns(), core_type(m.scalar_type(m.result(op)), Signedness::Signed));
        let corners = mma.acc.register_mask() & !accumulator_group(mma).iter().sum::<u32>();
        let mut instructions = Vec::new();
        for k in (0..1 << slice.depth).step_by(1 << mma.instruction_depth()) {
            for corner in subsets(corners) {
                let index =
                    |which: usize| mma.factors[which].from_acc.apply(corner) | slice.index(mma, which, k);
                let (left, transpose_a) = self.descriptor(op, 0, &factors[0], index(0))?;
                let (right, transpose_b) = self.descriptor(op, 1, &factors[1], index(1))?;
                let shape = Wgmma { n, a, b, acc, transpose_a, transpose_b };
                instructions.push(Instruction { shape, corner, left, right: right[0], is_first: k == 0 });
            }
        }
        Ok(instructions)
    }

    /// The variables among `cells` that the instruction at `corner` updates.
    fn accumulator_of(&self, op: Op, cells: &[Operand], corner: u32) -> Vec<Operand> {
        let mma = &self.plan.mmas[&op];
        let per_cell = mma.acc.per_thread() / cells.len();
        members(corner, &accumulator_group(mma))
            .step_by(per_cell)
            .map(|index| cells[mma.acc.register_of(index) / per_cell])
            .collect()
    }

    fn issue(
        &mut self,
        op: Op,
        instructions: &[Instruction],
        cells: &[Operand],
        overwrites: bool,
        result: Option<Value>,
    ) {
        self.b.wgmma_fence();
        for Instruction { shape, corner, left, right, is_first } in instructions {
            let accumulator = self.accumulator_of(op, cells, *corner);
            self.b.wgmma(*shape, &accumulator, left, *right, !(overwrites && *is_first));
        }
        self.b.wgmma_commit();
        self.flight.batches.push_back(Batch { result, releases: Vec::new() });
    }

    pub(super) fn wgmma(&mut self, op: Op) -> Result {
        if self.flight.defers(op) {
            return Ok(());
        }
        let (m, mma) = (self.m, &self.plan.mmas[&op]);
        let (acc, result) = (m.operand(op, Role::Acc), m.result(op));
        if mma.promotes {
            return self.promoted_product(op);
        }
        let is_free = sole_user(m, acc).is_some() && m.def_region(acc) == m.parent(op);
        let (cells, is_zero) = match self.own_cells(acc, &mma.acc).filter(|_| is_free) {
            Some(cells) => (cells, false),
            None => {
                let (cells, contents) = (self.new_cells(acc, &mma.acc), self.cell_contents(acc, &mma.acc)?);
                let is_zero = contents.iter().all(|&content| content == Operand::ZERO);
                if !is_zero {
                    self.b.assign_all(&cells, &contents);
                }
                (cells, is_zero)
            }
        };
        if self.plan.overlaps.values().any(|overlap| *overlap == Overlap::Buffer(op)) {
            return self.buffered_product(op, cells);
        }
        let waits_at_once = !(0..2).all(|which| self.plan.is_ready(op, which));
        self.for_each_slice(op, |this, factors, slice| {
            let instructions = this.instructions(op, factors, slice)?;
            this.await_turn(op);
            this.issue(op, &instructions, &cells, is_zero && slice.number == 0, Some(result));
            if waits_at_once {
                this.await_products();
            }
            Ok(())
        })?;
        if self.role.layouts.get(&result) != Some(&mma.acc) {
            self.await_products();
        }
        self.define_cells(result, &mma.acc, cells);
        Ok(())
    }

    /// Every warp waits for the product before ahead of the barrier, so the half that it read is free after it.
    fn buffered_product(&mut self, op: Op, cells: Tile) -> Result {
        let (mma, halves) = (&self.plan.mmas[&op], &self.plan.shared.factor_buffers);
        let slice = Slice { depth: mma.factors[0].depth.len(), number: 0 };
        let (half, (layout, elements)) = (self.flight.factor_half, self.factor_in_registers(mma, 1)?);
        let offset = self.b.mad(U32, half, halves.len() / 2, halves.start);
        let (address, shared) = (self.shared_address(offset), mma.scratch_layout(1, slice.depth));
        self.write_shared(mma.element, (address, &shared), &layout, 0, &elements);
        self.b.fence(true, Fence::ProxyAsyncShared);
        self.b.wgmma_wait(0);
        self.barrier();
        if let Some(left) = self.ready_factor(op, 0)? {
            let instructions = self.instructions(op, &[left, Factor::Shared(offset, shared)], slice)?;
            self.issue(op, &instructions, &cells, false, Some(self.m.result(op)));
        }
        let other = self.b.xor(U32, half, 1);
        self.b.assign(half, other);
        self.define_cells(self.m.result(op), &mma.acc, cells);
        Ok(())
    }

    /// The tensor cores sum fp8 products in fewer bits than f32 has, so each product is added in apart.
    fn promoted_product(&mut self, op: Op) -> Result {
        let (m, mma) = (self.m, &self.plan.mmas[&op]);
        let mut sums = self.get(m.operand(op, Role::Acc), &mma.acc)?.to_vec();
        let group = accumulator_group(mma);
        self.for_each_slice(op, |this, factors, slice| {
            let mut instructions = this.instructions(op, factors, slice)?;
            instructions.sort_by_key(|instruction| instruction.corner);
            for part in instructions.chunk_by(|a, b| a.corner == b.corner) {
                let cells = this.new_cells(m.result(op), &mma.acc);
                this.issue(op, part, &cells, true, None);
                this.await_products();
                for at in members(part[0].corner, &group).map(|index| mma.acc.register_of(index)) {
                    sums[at] = this.b.float(FloatOp::Add, F32, Round::Rn, &[sums[at], cells[at]]);
                }
            }
            Ok(())
        })?;
        self.define(m.result(op), &mma.acc, sums.into());
        Ok(())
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
                    m.parent_op(group.loads[0]) == Some(op) && lags(group.last_user)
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
        self.await_products();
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
            let slot = held.iter().find(|held| held.0 == group).map_or(NO_SLOT.into(), |held| held.1);
            self.b.assign(before, slot);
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
        let mma = &self.plan.mmas[&last];
        let cells = self
            .own_cells(accumulator, &mma.acc)
            .ok_or_else(|| self.m.error(last, "its accumulator has moved"))?;
        let present = self.rings.set_turn(group, turn);
        self.await_full(group);
        let left = if mma.element == ScalarType::TF32 {
            left
        } else {
            scalar::unpack(self.b, mma.element, &left).into()
        };
        if let Some(right) = self.ready_factor(last, 1)? {
            let slice = Slice { depth: mma.factors[0].depth.len(), number: 0 };
            let instructions = self.instructions(last, &[Factor::Registers(left), right], slice)?;
            self.issue(last, &instructions, &cells, false, Some(accumulator));
        }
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

    fn await_turn(&mut self, op: Op) {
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
