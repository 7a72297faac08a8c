//! The threads of one role: who they are, and how they meet.

use std::ops::Range;

use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{BitMap, ones};

use super::Lowerer;
use crate::thread::Ty::U32;
use crate::thread::{Builder, Class, Cmp, Operand, Special};

/// Named barriers. Barrier 0 is the whole block's.
pub(super) const PRODUCER_BARRIER: u32 = 1;
/// The first of two, one for each team.
pub(super) const COMPUTE_BARRIER: u32 = 2;
/// The first of two, at which each warpgroup waits for its turn at the tensor cores.
pub(super) const TURN_BARRIER: u32 = 4;
/// The same for the teams of a relay, which never take turns in that way.
pub(super) const BATON_BARRIER: u32 = TURN_BARRIER;
pub(super) const FINISH_BARRIER: u32 = 6;

pub(super) struct Team {
    /// 1 for the second team of a relay, otherwise 0.
    pub number: u32,
    /// The thread's number within the role.
    pub thread: Operand,
    /// The warp's number within the role, in a form that the assembler knows to be the same in every lane.
    pub warp: Operand,
    pub barrier: u32,
    pub scratch: Range<u32>,
}

/// The XOR of the `columns` that the bits of `selector` choose. Bits that move equally far move together.
pub(super) fn linear_map(b: &mut Builder, selector: Operand, columns: &[u32]) -> Operand {
    let mut moves = std::collections::BTreeMap::<i32, u32>::new();
    for (from, &column) in columns.iter().enumerate() {
        for to in ones(column) {
            *moves.entry(to.trailing_zeros() as i32 - from as i32).or_default() |= 1 << from;
        }
    }
    moves.into_iter().fold(Operand::ZERO, |sum, (distance, mask)| {
        let chosen = b.and(U32, selector, mask);
        let moved = if distance < 0 { b.shr(U32, chosen, -distance) } else { b.shl(U32, chosen, distance) };
        b.xor(U32, sum, moved)
    })
}

impl Lowerer<'_> {
    fn block_part(&mut self, column: u32) -> Operand {
        let rank = self.b.special(Special::ClusterCtaRank);
        self.b.mul(U32, rank, column)
    }

    /// The XOR of `image` over the index bits that this thread's number selects, given its lanes' bits.
    pub(super) fn thread_part_with(
        &mut self,
        layout: &Layout,
        lanes: &[u32],
        image: impl Fn(u32) -> u32,
    ) -> Operand {
        let columns: Vec<u32> = lanes.iter().chain(layout.warps()).map(|&bit| image(bit)).collect();
        let (thread, block) =
            (linear_map(self.b, self.team.thread, &columns), self.block_part(image(layout.block())));
        self.b.xor(U32, thread, block)
    }

    /// The XOR of `image` over the index bits that this thread's number selects.
    pub(super) fn thread_part(&mut self, layout: &Layout, image: impl Fn(u32) -> u32) -> Operand {
        self.thread_part_with(layout, layout.lanes(), image)
    }

    /// The same over the bits that its warp and block select.
    pub(super) fn warp_part(&mut self, layout: &Layout, image: impl Fn(u32) -> u32) -> Operand {
        let columns: Vec<u32> = layout.warps().iter().map(|&bit| image(bit)).collect();
        let (warp, block) =
            (linear_map(self.b, self.team.warp, &columns), self.block_part(image(layout.block())));
        self.b.xor(U32, warp, block)
    }

    /// The image under `map` of the index of each element that this thread holds.
    pub(super) fn positions(&mut self, layout: &Layout, map: &BitMap) -> Vec<Operand> {
        let first = self.thread_part(layout, |bit| map.apply(bit));
        layout.slots().map(|slot| self.b.add(U32, first, map.apply(slot))).collect()
    }

    /// Whether this thread's elements have the bits of `mask` as in `wanted`, as far as its number decides them.
    pub(super) fn holds(&mut self, layout: &Layout, mask: u32, wanted: u32) -> Operand {
        let own = self.thread_part(layout, |bit| bit & mask);
        self.b.setp(Cmp::Eq, U32, own, wanted & mask & !layout.register_mask())
    }

    /// Whether this thread is the first in its block of those that hold the same elements.
    pub(super) fn is_first_holder(&mut self, layout: &Layout) -> Operand {
        let copy = self.b.and(U32, self.team.thread, layout.copy_bits());
        self.b.setp(Cmp::Eq, U32, copy, 0)
    }

    /// Whether this is the block of its cluster that acts for the elements that it holds.
    pub(super) fn is_acting_block(&mut self, layout: &Layout) -> Operand {
        let copy = self.block_part(u32::from(self.plan.cluster > 1 && layout.block() == 0));
        self.b.setp(Cmp::Eq, U32, copy, 0)
    }

    /// Whether this is the one thread of the tile block that acts for its elements.
    pub(super) fn is_owner(&mut self, layout: &Layout) -> Operand {
        let (thread, block) = (self.is_first_holder(layout), self.is_acting_block(layout));
        self.b.and(Class::Pred, thread, block)
    }

    pub(super) fn lane(&mut self) -> Operand {
        self.b.and(U32, self.team.thread, 31)
    }

    pub(super) fn shared_address(&mut self, offset: impl Into<Operand>) -> Operand {
        let base = self.b.shared_base();
        self.b.add(U32, base, offset)
    }

    pub(super) fn barrier(&mut self) {
        match self.role.warps {
            1 => self.b.sync_warp(),
            _ if self.plan.producer.is_none() => self.b.sync_block(),
            warps => self.b.bar_sync(self.team.barrier, 32 * warps),
        }
        self.hazards.clear_at_barrier(self.plan.cluster);
    }
}
