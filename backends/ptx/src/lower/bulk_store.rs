//! Stores through the copy engine. Each warp has buffers of its own, so none waits for another.

use tegula_ir::{Op, Role};
use tegula_passes::layout::bits::{compress, subsets};

use super::{Lowerer, Result};
use crate::thread::Ty::U32;
use crate::thread::{Class, Fence, Operand};

impl Lowerer<'_> {
    pub(super) fn bulk_store(&mut self, op: Op) -> Result {
        let (m, all) = (self.m, &self.plan.bulk_stores);
        let (store, value) = (&all.stores[&op], m.operand(op, Role::Value));
        let elements = self.get(value, &store.layout)?;
        self.order(op);
        let tokens = &self.plan.facts.tokens;
        let follows_threads =
            tokens.follows_read(m, op) || (tokens.follows_write(m, op) && self.plan.has_plain_writes());
        let (elected, acts) = (self.b.elect(), self.is_acting_block(&store.layout));
        let issuer = self.b.and(Class::Pred, elected, acts);
        let for_warp = all.buffers * all.buffer_bytes();
        let own = self.b.mad(
            U32,
            self.team.warp,
            for_warp,
            all.offset + self.team.number * self.role.warps * for_warp,
        );
        let (map, boxes) =
            (self.map_address(store.map), store.layout.register_mask() & !store.buffer.stored());
        for (round, corner) in (0..).zip(subsets(boxes)) {
            if round == 0 || round >= all.buffers {
                self.b.bulk_wait(issuer, if round == 0 { 0 } else { all.buffers - 1 }, true);
                self.b.sync_warp();
            }
            let offset = self.b.add(U32, own, round % all.buffers * all.buffer_bytes());
            let buffer = self.shared_address(offset);
            let window = self.window(m.scalar_type(value), (buffer, &store.buffer), &store.layout, true);
            window.write(self.b, Operand::TRUE, boxes, corner, &elements);
            self.b.fence(true, if follows_threads { Fence::ProxyAsync } else { Fence::ProxyAsyncShared });
            self.b.sync_warp();
            let coordinates = self.coordinates(op, corner, |this, dim| {
                this.warp_part(&store.layout, |bit| compress(bit, dim))
            })?;
            self.b.if_(issuer, false);
            let is_inside = self.starts_inside(op, &coordinates);
            self.b.tensor_store(is_inside, buffer, map, &coordinates);
            self.b.bulk_commit(true);
            self.b.end_if();
        }
        self.note_access(op);
        Ok(())
    }

    /// Waits until this warp's stores need neither their buffers nor their maps.
    pub(super) fn finish_bulk_stores(&mut self) {
        if !self.plan.bulk_stores.stores.is_empty() {
            let issuer = self.b.elect();
            self.b.bulk_wait(issuer, 0, true);
        }
    }
}
