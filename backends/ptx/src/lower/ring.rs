//! Both ends of the pipeline's rings. Each slot has a barrier that says that it is full, and one that it is empty.

use crate::plan::Plan;
use crate::plan::copies::{Copy, async_vector};
use crate::plan::rings::{Group, Ring};
use rustc_hash::FxHashMap;
use tegula_ir::{Op, Value};
use tegula_passes::layout::bits::subsets;
use tegula_passes::layout::shared::SharedLayout;

use super::{Lowerer, Result};
use crate::thread::Ty::U32;
use crate::thread::{Builder, Cmp, Fence, Operand, Prefetch};

const BARRIER_BYTES: u32 = 8;

/// One use of one slot.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub index: Operand,
    pub parity: Operand,
}

#[derive(Default)]
pub(super) struct Rings {
    /// Each ring's next turn, in variables.
    pub next: Vec<Turn>,
    /// The turn that each group took last.
    taken: FxHashMap<usize, Turn>,
    /// The groups whose slots are free after an op.
    freed_by: FxHashMap<Op, Vec<usize>>,
}

impl Rings {
    pub fn new(b: &mut Builder, plan: &Plan, is_producer: bool) -> Rings {
        // A fresh barrier counts as having completed the phase before its first, so every slot starts empty.
        let first = |_| Turn { index: b.var_with(U32, 0), parity: b.var_with(U32, u32::from(is_producer)) };
        let mut rings = Rings { next: plan.pipeline.rings.iter().map(first).collect(), ..Rings::default() };
        for (at, group) in plan.pipeline.groups.iter().enumerate().filter(|_| !is_producer) {
            rings.freed_by.entry(group.last_user).or_default().push(at);
        }
        rings
    }

    pub fn turn(&self, group: usize) -> Turn {
        self.taken[&group]
    }

    pub fn set_turn(&mut self, group: usize, turn: Turn) -> Option<Turn> {
        self.taken.insert(group, turn)
    }
}

/// Run by one thread, before any role starts.
pub(super) fn initialise_barriers(b: &mut Builder, plan: &Plan) {
    let base = b.shared_base();
    let mut initialise = |offset: u32, count: u32| {
        let barrier = b.add(U32, base, offset);
        b.mbarrier_init(true, barrier, count);
    };
    let producers = 32 * plan.producer.as_ref().map_or(0, |role| role.warps);
    for ring in &plan.pipeline.rings {
        for slot in 0..ring.depth {
            let blocks = if ring.is_multicast { plan.cluster } else { 1 };
            initialise(
                ring.barriers + BARRIER_BYTES * slot,
                if ring.copy == Copy::Tensor { 1 } else { producers },
            );
            initialise(ring.barriers + BARRIER_BYTES * (ring.depth + slot), plan.compute.warps * blocks);
        }
    }
    if plan.cluster > 1 {
        initialise(plan.shared.cluster_barrier, plan.cluster);
    }
}

impl<'a> Lowerer<'a> {
    fn group_and_ring(&self, group: usize) -> (&'a Group, &'a Ring) {
        let pipeline = &self.plan.pipeline;
        (&pipeline.groups[group], &pipeline.rings[pipeline.groups[group].ring])
    }

    fn take_turn(&mut self, group: usize) {
        let (Group { ring: which, .. }, ring) = self.group_and_ring(group);
        let next = self.rings.next[*which];
        let turn = Turn { index: self.b.snapshot(next.index), parity: self.b.snapshot(next.parity) };
        let index = if ring.depth == 1 { Operand::ZERO } else { turn.index };
        let following = self.b.add(U32, index, 1);
        let wraps = self.b.setp(Cmp::Eq, U32, following, ring.depth);
        let flipped = self.b.xor(U32, turn.parity, 1);
        let values = [self.b.selp(U32, wraps, 0, following), self.b.selp(U32, wraps, flipped, turn.parity)];
        self.b.assign_all(&[next.index, next.parity], &values);
        self.rings.taken.insert(group, Turn { index, ..turn });
    }

    fn full_barrier(&mut self, ring: &Ring, index: Operand) -> Operand {
        let offset = self.b.mad(U32, index, BARRIER_BYTES, ring.barriers);
        self.shared_address(offset)
    }

    fn empty_barrier(&mut self, ring: &Ring, index: Operand) -> Operand {
        let full = self.full_barrier(ring, index);
        self.b.add(U32, full, BARRIER_BYTES * ring.depth)
    }

    /// Where the buffer of `load` is in the arena, in its group's present turn.
    pub(super) fn buffer_offset(&mut self, load: Op) -> Operand {
        let staged = &self.plan.pipeline.loads[&load];
        let (_, ring) = self.group_and_ring(staged.group);
        self.b.mad(U32, self.rings.turn(staged.group).index, ring.slot_bytes, ring.offset + staged.offset)
    }

    /// The address and layout of the pipeline buffer that holds `tile`, if the compute warps find it in one.
    pub(super) fn staged_buffer(&mut self, tile: Value) -> Option<(Operand, &'a SharedLayout)> {
        let staged = self.plan.pipeline.tiles.get(&tile).filter(|_| !self.is_producer())?;
        let offset = self.buffer_offset(staged.load);
        Some((self.shared_address(offset), &staged.layout))
    }

    pub(super) fn staged_load(&mut self, op: Op) -> Result {
        let which = self.plan.pipeline.loads[&op].group;
        let (group, ring) = self.group_and_ring(which);
        if self.is_producer() {
            return self.fill(op, which);
        }
        if group.loads[0] == op {
            // The slot may be one that a product of this iteration still reads.
            if ring.depth < ring.per_iteration {
                self.await_products();
            }
            self.take_turn(which);
        }
        if group.loads.last() == Some(&op) && !self.flight.defers(group.last_user) {
            self.await_full(which);
        }
        self.note_access(op);
        self.pointwise(op)
    }

    pub(super) fn await_full(&mut self, group: usize) {
        let ((_, ring), turn) = (self.group_and_ring(group), self.rings.turn(group));
        let full = self.full_barrier(ring, turn.index);
        self.b.mbarrier_wait(full, turn.parity);
        if ring.copy == Copy::Async && self.plan.uses_wgmma() {
            self.b.fence(true, Fence::ProxyAsyncShared);
        }
    }

    /// Frees the slots that `op` was the last to need, or has them freed when the latest product completes.
    pub(super) fn release_after(&mut self, op: Op) -> Result {
        if self.flight.defers(op) {
            return Ok(());
        }
        for group in self.rings.freed_by.get(&op).cloned().unwrap_or_default() {
            let index = self.rings.turn(group).index;
            if !(self.plan.pipeline.groups[group].is_read_by_wgmma && self.flight.release_later(group, index))
            {
                self.release(group, index, Operand::TRUE);
            }
        }
        self.resume_deferred_after(op)
    }

    pub(super) fn release(&mut self, group: usize, index: Operand, guard: Operand) {
        let (group, ring) = self.group_and_ring(group);
        if group.is_read_by_threads {
            if ring.copy == Copy::Tensor {
                self.b.fence(true, Fence::ProxyAsyncShared);
            }
            self.b.sync_warp();
        }
        let (empty, lane) = (self.empty_barrier(ring, index), self.lane());
        let arrives = self.b.setp(Cmp::Lt, U32, lane, if ring.is_multicast { self.plan.cluster } else { 1 });
        let arrives = self.b.and(crate::thread::Class::Pred, arrives, guard);
        if ring.is_multicast {
            let rank = self.b.and(U32, lane, self.plan.cluster - 1);
            let remote = self.b.mapa(empty, rank);
            self.b.mbarrier_arrive_remote(arrives, remote);
        } else {
            self.b.mbarrier_arrive(arrives, empty);
        }
    }

    fn fill(&mut self, load: Op, which: usize) -> Result {
        let (m, pipeline, (group, ring)) = (self.m, &self.plan.pipeline, self.group_and_ring(which));
        let (is_first, is_last) = (group.loads[0] == load, group.loads.last() == Some(&load));
        if is_first {
            self.take_turn(which);
        }
        let (turn, offset) = (self.rings.turn(which), self.buffer_offset(load));
        let (full, empty) = (self.full_barrier(ring, turn.index), self.empty_barrier(ring, turn.index));
        let buffer = (self.shared_address(offset), &pipeline.tiles[&m.result(load)].layout);
        let await_empty = |this: &mut Self| {
            if is_first {
                this.b.mbarrier_wait(empty, turn.parity);
            }
        };
        match ring.copy {
            Copy::Tensor => {
                let bytes: u32 =
                    group.loads.iter().map(|&load| pipeline.tiles[&m.result(load)].layout.bytes()).sum();
                let is_issuer = self.b.setp(
                    Cmp::Eq,
                    U32,
                    if self.role.warps > 1 { self.team.warp } else { Operand::ZERO },
                    0,
                );
                self.b.if_(is_issuer, true);
                await_empty(self);
                let (issuer, is_out_of_reach) = (self.b.elect(), self.is_out_of_reach(load)?);
                self.b.if_(issuer, false);
                self.b.mbarrier_arrive_expect_tx(is_first, full, bytes);
                let is_reached = self.b.not(crate::thread::Class::Pred, is_out_of_reach);
                self.tensor_load(is_reached, load, buffer, full)?;
                self.b.end_if();
                if is_out_of_reach != Operand::FALSE {
                    self.b.if_(is_out_of_reach, true);
                    self.load_out_of_reach(load, buffer, full)?;
                    self.b.end_if();
                }
                self.b.end_if();
            }
            Copy::Async => {
                await_empty(self);
                self.copy_async(load, buffer)?;
                self.b.cp_async_arrive(is_last, full);
            }
            Copy::Registers => {
                let layout = self.role.working[&load];
                let elements = self.load_in(load, &layout)?;
                await_empty(self);
                self.write_shared(m.scalar_type(m.result(load)), buffer, &layout, 0, &elements);
                self.b.fence(is_last && self.plan.uses_wgmma(), Fence::ProxyAsyncShared);
                self.b.mbarrier_arrive(is_last, full);
            }
        }
        Ok(())
    }

    fn copy_async(&mut self, load: Op, buffer: (Operand, &SharedLayout)) -> Result {
        let layout = self.role.working[&load];
        let addresses = self.addresses(load, &layout)?;
        let vector = &addresses.access.order[..async_vector(self.plan.facts, load)];
        let (length, bytes) = (1 << vector.len(), buffer.1.element());
        let window = self.window_over(self.m.scalar_type(addresses.access.tile), buffer, &layout, &[], true);
        let copies = self.is_first_holder(&layout);
        for slot in subsets(layout.register_mask() & !vector.iter().sum::<u32>()) {
            let (target, source, inside) = (
                window.address(self.b, slot),
                addresses.address(self.b, slot),
                addresses.inside(self.b, slot, length),
            );
            let inside = self.b.mul(U32, inside, bytes);
            self.b.cp_async(copies, length * bytes, target, source, Some(inside), Prefetch::None);
        }
        Ok(())
    }
}
