//! Moves a tile from one distributed layout to another, by the cheapest means that reach.

use tegula_ir::ScalarType;
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{ones, subsets};
use tegula_passes::layout::swizzle::exchange_layout;

use super::{Lowerer, Tile};
use crate::target::Features;
use crate::thread::Ty::U32;
use crate::thread::{Class, Operand, Shuffle};

/// More shuffles or selects than this cost more than a trip through shared memory.
const MAX_SHUFFLES: usize = 16;

impl Lowerer<'_> {
    pub(super) fn convert(
        &mut self,
        element: ScalarType,
        elements: &Tile,
        from: &Layout,
        to: &Layout,
    ) -> Tile {
        if from == to {
            return elements.clone();
        }
        // The bits that move from registers to threads: each thread picks the registers that are now its own.
        let dealt = from.register_mask() & !to.register_mask();
        if from.covers(to) {
            let own = self.thread_part(to, |bit| bit);
            return self.select_registers(element, elements, from.register_mask(), dealt, own);
        }
        if from.warp_covers(to) && to.per_thread() << dealt.count_ones() <= MAX_SHUFFLES {
            return self.shuffle(element, elements, from, to);
        }
        let writes = self.is_first_holder(from);
        self.exchange(element, elements, from, to, writes)
    }

    fn shuffle(&mut self, element: ScalarType, elements: &[Operand], from: &Layout, to: &Layout) -> Tile {
        let lane_of = |index: u32| ones(index).map(|bit| lane_bit(from, bit)).sum::<u32>();
        let (first_lane, own) = (self.thread_part(to, lane_of), self.thread_part(to, |bit| bit));
        let dealt = from.register_mask() & !to.register_mask();
        let fetch = |slot: u32| {
            let lane = self.b.or(U32, first_lane, lane_of(slot));
            let candidates = subsets(dealt).map(|choice| elements[from.register_of(slot | choice)]);
            let candidates: Vec<_> =
                candidates.map(|candidate| self.b.shfl(Shuffle::Idx, candidate, lane)).collect();
            self.select_registers(element, &candidates, dealt, dealt, own)[0]
        };
        to.slots().map(fetch).collect()
    }

    /// Through shared memory, in rounds if the tile does not fit. Of the threads that hold an element in `from`,
    /// the one for which `writes` holds supplies it.
    pub(super) fn exchange(
        &mut self,
        element: ScalarType,
        elements: &[Operand],
        from: &Layout,
        to: &Layout,
        writes: Operand,
    ) -> Tile {
        let budget = self.team.scratch.len() as u32;
        let shared =
            exchange_layout(from, to, element.bytes() as u32, budget, self.b.has(Features::STMATRIX));
        let rounds = from.all() & !shared.stored() & !from.block();
        let mut received = vec![Operand::ZERO; to.per_thread()];
        for round in subsets(rounds) {
            let scratch = self.claim_scratch(shared.bytes());
            let base = self.shared_address(scratch.start);
            let has_round = self.holds(from, rounds, round);
            let guard = self.b.and(Class::Pred, writes, has_round);
            self.window(element, (base, &shared), from, true).write(self.b, guard, rounds, round, elements);
            self.publish_scratch(scratch);
            let wants_round = self.holds(to, rounds, round);
            self.window(element, (base, &shared), to, false).read(
                self.b,
                wants_round,
                rounds,
                round,
                &mut received,
            );
        }
        received.into()
    }

    /// Gives every holder of an element what its first holder has.
    pub(super) fn share(&mut self, element: ScalarType, elements: Tile, layout: &Layout) -> Tile {
        match layout.copy_bits() {
            0 => elements,
            copies @ ..32 => {
                let first = self.b.and(U32, self.team.thread, 31 & !copies);
                elements.iter().map(|&value| self.b.shfl(Shuffle::Idx, value, first)).collect()
            }
            _ => {
                let writes = self.is_first_holder(layout);
                self.exchange(element, &elements, layout, layout, writes)
            }
        }
    }
}

/// The bit of the lane number that selects index bit `bit`.
pub(super) fn lane_bit(layout: &Layout, bit: u32) -> u32 {
    layout.lanes().iter().position(|&column| column == bit).map_or(0, |at| 1 << at)
}
