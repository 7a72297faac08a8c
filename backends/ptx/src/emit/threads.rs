//! Who a thread is within its partition, and so which elements of a layout are its own.

use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{BitMap, ones};

use crate::thread::Ty::U32;
use crate::thread::{Builder, Class, Cmp, Operand, Special};

#[derive(Clone, Copy)]
pub(super) struct Threads {
    /// 1 for the second consumer of a ping-pong, otherwise 0.
    pub consumer: Operand,
    /// The thread's number within the partition.
    pub thread: Operand,
    /// The warp's number within the partition, in a form that the assembler knows to be the same in every lane.
    pub warp: Operand,
    pub is_clustered: bool,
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

fn block_part(b: &mut Builder, column: u32) -> Operand {
    let rank = b.special(Special::ClusterCtaRank);
    b.mul(U32, rank, column)
}

impl Threads {
    /// The XOR of `image` over the index bits that this thread's number selects, given its lanes' bits.
    pub fn part_with(
        self,
        b: &mut Builder,
        layout: &Layout,
        lanes: &[u32],
        image: impl Fn(u32) -> u32,
    ) -> Operand {
        let columns: Vec<u32> = lanes.iter().chain(layout.warps()).map(|&bit| image(bit)).collect();
        let (thread, block) = (linear_map(b, self.thread, &columns), block_part(b, image(layout.block())));
        b.xor(U32, thread, block)
    }

    /// The XOR of `image` over the index bits that this thread's number selects.
    pub fn part(self, b: &mut Builder, layout: &Layout, image: impl Fn(u32) -> u32) -> Operand {
        self.part_with(b, layout, layout.lanes(), image)
    }

    /// The same over the bits that its warp and block select.
    pub fn warp_part(self, b: &mut Builder, layout: &Layout, image: impl Fn(u32) -> u32) -> Operand {
        let columns: Vec<u32> = layout.warps().iter().map(|&bit| image(bit)).collect();
        let (warp, block) = (linear_map(b, self.warp, &columns), block_part(b, image(layout.block())));
        b.xor(U32, warp, block)
    }

    /// The image under `map` of the index of each element that this thread holds.
    pub fn positions(self, b: &mut Builder, layout: &Layout, map: &BitMap) -> Vec<Operand> {
        let first = self.part(b, layout, |bit| map.apply(bit));
        layout.slots().map(|slot| b.add(U32, first, map.apply(slot))).collect()
    }

    /// Whether this thread's elements have the bits of `mask` as in `wanted`, as far as its number decides them.
    pub fn holds(self, b: &mut Builder, layout: &Layout, mask: u32, wanted: u32) -> Operand {
        let own = self.part(b, layout, |bit| bit & mask);
        b.setp(Cmp::Eq, U32, own, wanted & mask & !layout.register_mask())
    }

    /// Whether this thread is the first in its block of those that hold the same elements.
    pub fn is_first_holder(self, b: &mut Builder, layout: &Layout) -> Operand {
        let copy = b.and(U32, self.thread, layout.copy_bits());
        b.setp(Cmp::Eq, U32, copy, 0)
    }

    /// Whether this is the block of its cluster that acts for the elements that it holds.
    pub fn is_acting_block(self, b: &mut Builder, layout: &Layout) -> Operand {
        let copy = block_part(b, u32::from(self.is_clustered && layout.block() == 0));
        b.setp(Cmp::Eq, U32, copy, 0)
    }

    /// Whether this is the one thread of the tile block that acts for its elements.
    pub fn is_owner(self, b: &mut Builder, layout: &Layout) -> Operand {
        let (thread, block) = (self.is_first_holder(b, layout), self.is_acting_block(b, layout));
        b.and(Class::Pred, thread, block)
    }

    pub fn is_leader(self, b: &mut Builder) -> Operand {
        b.setp(Cmp::Eq, U32, self.thread, 0)
    }

    pub fn lane(self, b: &mut Builder) -> Operand {
        b.and(U32, self.thread, 31)
    }

    pub fn has_bit(self, b: &mut Builder, bit: u32) -> Operand {
        let set = b.and(U32, self.thread, bit);
        b.setp(Cmp::Ne, U32, set, 0)
    }
}
