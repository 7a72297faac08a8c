//! Two teams of compute warps that share the rings. Whichever has the baton reads them, and the baton says where.

use tegula_ir::Op;

use super::ring::Turn;
use super::team::{BATON_BARRIER, FINISH_BARRIER};
use super::{Lowerer, Result};
use crate::thread::Ty::U32;
use crate::thread::{Access, Class, Cmp, Operand, Shuffle};

impl Lowerer<'_> {
    fn is_in_relay(&self) -> bool {
        self.plan.handover.is_some() && !self.is_producer()
    }

    fn relay_threads(&self) -> u32 {
        32 * self.plan.teams() * self.role.warps
    }

    fn baton_word(&mut self, team: u32, ring: usize) -> Operand {
        let words = team * self.rings.next.len() as u32 + ring as u32;
        self.shared_address(self.plan.shared.batons + 4 * words)
    }

    /// In a relay: a variable that says whether the block's next tile block is this team's.
    pub(super) fn begin_relay(&mut self) -> Option<Operand> {
        if self.is_in_relay() && self.team.number == 1 {
            self.pass_baton();
        }
        self.is_in_relay().then(|| self.b.var_with(Class::Pred, self.team.number == 0))
    }

    pub(super) fn in_turn(&mut self, is_own: Operand, work: impl FnOnce(&mut Self) -> Result) -> Result {
        let (was_own, skipped) = (self.b.snapshot(is_own), self.hazards.pending.clone());
        self.b.if_(was_own, true);
        self.take_baton();
        work(self)?;
        self.b.end_if();
        self.hazards.pending.merge(&skipped);
        let is_next_own = self.b.not(Class::Pred, was_own);
        self.b.assign(is_own, is_next_own);
        Ok(())
    }

    /// Takes the baton that is left over, and waits for the other team.
    pub(super) fn end_relay(&mut self, is_own: Operand) {
        self.b.if_(is_own, true);
        self.b.bar_sync(BATON_BARRIER + self.team.number, self.relay_threads());
        self.b.end_if();
        self.finish_bulk_stores();
        self.b.bar_sync(FINISH_BARRIER, self.relay_threads());
    }

    /// Passes the baton on, if no ring is waited for after `op`.
    pub(super) fn hand_over_after(&mut self, op: Op) {
        if self.hands_over_after(op) {
            self.pass_baton();
        }
    }

    pub(super) fn hands_over_after(&self, op: Op) -> bool {
        self.is_in_relay() && self.plan.handover == Some(op)
    }

    fn pass_baton(&mut self) {
        let (other, is_leader) = (1 - self.team.number, self.b.setp(Cmp::Eq, U32, self.team.thread, 0));
        for (ring, Turn { index, parity }) in self.rings.next.clone().into_iter().enumerate() {
            let (word, address) = (self.b.mad(U32, index, 2, parity), self.baton_word(other, ring));
            self.b.st(is_leader, Access::SHARED, 32, address, &[word]);
        }
        self.b.bar_arrive(BATON_BARRIER + other, self.relay_threads());
    }

    fn take_baton(&mut self) {
        self.b.bar_sync(BATON_BARRIER + self.team.number, self.relay_threads());
        for (ring, next) in self.rings.next.clone().into_iter().enumerate() {
            let address = self.baton_word(self.team.number, ring);
            let word = self.b.ld(Access::SHARED, 32, 1, address)[0];
            // The shuffle tells the assembler that all lanes have the same, so descriptors stay in uniform registers.
            let word = self.b.shfl(Shuffle::Idx, word, 0);
            let turn = [self.b.shr(U32, word, 1), self.b.and(U32, word, 1)];
            self.b.assign_all(&[next.index, next.parity], &turn);
        }
    }
}
