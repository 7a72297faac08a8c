//! Barriers, from tokens and from the reuse of scratch.
//!
//! A tile spans threads, so an access that a token orders after another thread's needs a barrier between the
//! two. The lowering tracks what has happened since the last barrier, and emits one only where that conflicts.

use std::ops::Range;

use crate::target::Features;
use tegula_ir::{Op, OpKind};
use tegula_passes::analysis::flow::nested;
use tegula_passes::analysis::tokens::acts_as_write;

use super::{Lowerer, Result};
use crate::thread::Ty::U32;
use crate::thread::{Cmp, Fence, Operand, Scope, Special};

/// Small buffers are put side by side up to here, which saves the barrier that reuse would need.
const SIDE_BY_SIDE_BYTES: u32 = 2048;

/// What no barrier has followed yet.
#[derive(Clone, Default)]
pub(super) struct Pending {
    reads: bool,
    writes: bool,
    bulk_stores: bool,
    scratch: Range<u32>,
}

impl Pending {
    pub fn merge(&mut self, other: &Pending) {
        self.reads |= other.reads;
        self.writes |= other.writes;
        self.bulk_stores |= other.bulk_stores;
        self.occupy(other.scratch.clone());
    }

    fn occupy(&mut self, range: Range<u32>) {
        if self.scratch.is_empty() {
            self.scratch = range;
        } else if !range.is_empty() {
            self.scratch = self.scratch.start.min(range.start)..self.scratch.end.max(range.end);
        }
    }
}

#[derive(Default)]
pub(super) struct Hazards {
    pub pending: Pending,
    /// The end of the scratch that has been used.
    pub scratch_end: u32,
    scratch_uses: usize,
    /// The parity at which the compute warps of a cluster next meet.
    pub cluster_phase: Option<Operand>,
}

impl Hazards {
    pub fn clear_at_barrier(&mut self, cluster: u32) {
        self.pending.scratch = 0..0;
        if cluster == 1 {
            (self.pending.reads, self.pending.writes) = (false, false);
        }
    }
}

/// What to assume after a loop.
pub(super) struct LoopHazards {
    pending: Pending,
    scratch_uses: usize,
}

impl Lowerer<'_> {
    /// Notes that `op` has accessed global memory.
    pub(super) fn note_access(&mut self, op: Op) {
        let (m, pending) = (self.m, &mut self.hazards.pending);
        if !m.results(op).last().is_some_and(|&token| m.is_token(token) && m.is_used(token)) {
            return;
        }
        if self.plan.bulk_stores.stores.contains_key(&op) {
            pending.bulk_stores = true;
        } else if acts_as_write(m, op) {
            pending.writes = true;
        } else if m.kind(op).effects().reads() {
            pending.reads |= self.plan.facts.tokens.precedes_write(m, op);
        }
    }

    /// Makes every access that `op`'s token orders it after complete, and visible to all of the tile block.
    pub(super) fn order(&mut self, op: Op) {
        let (m, tokens, pending) = (self.m, &self.plan.facts.tokens, self.hazards.pending.clone());
        let after_write = tokens.follows_write(m, op) && (pending.writes || pending.bulk_stores);
        let after_read = acts_as_write(m, op) && tokens.follows_read(m, op) && pending.reads;
        if self.is_producer() || !(after_write || after_read) {
            return;
        }
        if pending.bulk_stores && !after_read && self.plan.is_sole_write(op) {
            return self.order_after_itself(op);
        }
        if pending.bulk_stores {
            let issuer = self.b.elect();
            self.b.bulk_wait(issuer, 0, false);
            self.b.fence(issuer, Fence::ProxyAsyncGlobal);
            self.hazards.pending.bulk_stores = false;
        }
        self.meet_tile_block();
    }

    fn meet_tile_block(&mut self) {
        self.barrier();
        if let Some(phase) = self.hazards.cluster_phase {
            self.meet_other_block(phase);
        }
    }

    /// Two tiles of a partition are the same, and then so are the warps that store each element, or they are
    /// disjoint. So other warps matter only if the strides fold the tensor onto itself.
    fn order_after_itself(&mut self, store: Op) {
        let issuer = self.b.elect();
        self.b.bulk_wait(issuer, 0, false);
        let (folds, before) = (self.may_fold(store), self.hazards.pending.clone());
        self.b.if_(folds, true);
        self.b.fence(issuer, Fence::ProxyAsyncGlobal);
        self.meet_tile_block();
        self.b.end_if();
        self.hazards.pending = before;
    }

    /// The cluster's own barrier counts the producer warps too, so the compute warps have an `mbarrier`.
    fn meet_other_block(&mut self, phase: Operand) {
        let barrier = self.shared_address(self.plan.shared.cluster_barrier);
        let (leader, rank) =
            (self.b.setp(Cmp::Eq, U32, self.team.thread, 0), self.b.special(Special::ClusterCtaRank));
        let other = self.b.xor(U32, rank, 1);
        let remote = self.b.mapa(barrier, other);
        self.b.fence(leader, Fence::AcqRel(Scope::Cluster));
        self.b.mbarrier_arrive(leader, barrier);
        self.b.mbarrier_arrive_remote(leader, remote);
        self.b.mbarrier_wait(barrier, phase);
        self.b.fence(true, Fence::AcqRel(Scope::Cluster));
        let next = self.b.xor(U32, phase, 1);
        self.b.assign(phase, next);
        (self.hazards.pending.reads, self.hazards.pending.writes) = (false, false);
    }

    /// Scratch that no thread is still reading. Call [`Self::publish_scratch`] once it is written.
    pub(super) fn claim_scratch(&mut self, bytes: u32) -> Range<u32> {
        let (all, busy) = (self.team.scratch.clone(), self.hazards.pending.scratch.clone());
        debug_assert!(bytes <= all.len() as u32);
        let beyond = busy.end.next_multiple_of(bytes.next_power_of_two().max(128));
        let start = if busy.is_empty() || all.start + bytes <= busy.start {
            all.start
        } else if beyond.saturating_add(bytes) <= all.end.min(all.start + SIDE_BY_SIDE_BYTES) {
            beyond
        } else {
            self.barrier();
            all.start
        };
        self.hazards.scratch_end = self.hazards.scratch_end.max(start + bytes);
        self.hazards.scratch_uses += 1;
        start..start + bytes
    }

    pub(super) fn publish_scratch(&mut self, range: Range<u32>) {
        self.barrier();
        self.hazards.pending.occupy(range);
    }

    /// Assumes that whatever the body of a loop does has just happened. `op` is the loop, if tokens cross its
    /// back edge.
    pub(super) fn enter_loop(&mut self, op: Option<Op>) -> LoopHazards {
        let m = self.m;
        op.into_iter().flat_map(|op| nested(m, op)).for_each(|inner| self.note_access(inner));
        let before =
            LoopHazards { pending: self.hazards.pending.clone(), scratch_uses: self.hazards.scratch_uses };
        self.hazards.pending.occupy(self.team.scratch.clone());
        before
    }

    pub(super) fn leave_loop(&mut self, before: LoopHazards) {
        self.hazards.pending = before.pending;
        if self.hazards.scratch_uses != before.scratch_uses {
            self.hazards.pending.occupy(self.team.scratch.clone());
        }
    }

    /// The ops that only order: dependent launch, which older cards do without, and the alias fence.
    pub(super) fn ordering_op(&mut self, op: Op) -> Result {
        self.order(op);
        match self.m.kind(op) {
            OpKind::MemoryFenceAlias => self.b.fence(true, Fence::ProxyAlias),
            _ if !self.b.has(Features::DEPENDENT_LAUNCH) => {}
            OpKind::GdcWait => self.b.wait_for_prerequisites(),
            _ => self.b.launch_dependents(),
        }
        self.note_access(op);
        Ok(())
    }
}
