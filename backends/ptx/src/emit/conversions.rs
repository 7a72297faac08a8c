//! Moves a tile from one distributed layout to another, by the cheapest means that reach.

use tegula_ir::ScalarType;
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{compress, ones, subsets};
use tegula_passes::layout::lowering::Method;
use tegula_passes::layout::swizzle::exchange_layout;

use super::context::Context;
use super::{Tile, windows};
use crate::scalar;
use crate::target::Features;
use crate::thread::Ty::U32;
use crate::thread::{Class, Cmp, Operand, Shuffle};

pub(super) fn convert(
    cx: &mut Context,
    element: ScalarType,
    elements: &Tile,
    from: &Layout,
    to: &Layout,
) -> Tile {
    if from == to {
        return elements.clone();
    }
    match Method::between(from, to) {
        Method::Select => {
            // Each thread picks the registers that are now its own.
            let (own, dealt_out) =
                (cx.threads.part(cx.b, to, |bit| bit), from.register_mask() & !to.register_mask());
            select_registers(cx, element, elements, from.register_mask(), dealt_out, own)
        }
        Method::Shuffle => shuffle(cx, element, elements, from, to),
        Method::SharedMemory => {
            let writes = cx.threads.is_first_holder(cx.b, from);
            exchange(cx, element, elements, from, to, writes)
        }
    }
}

fn shuffle(cx: &mut Context, element: ScalarType, elements: &[Operand], from: &Layout, to: &Layout) -> Tile {
    let lane_of = |index: u32| ones(index).map(|bit| lane_bit(from, bit)).sum::<u32>();
    let (first_lane, own) = (cx.threads.part(cx.b, to, lane_of), cx.threads.part(cx.b, to, |bit| bit));
    let dealt = from.register_mask() & !to.register_mask();
    let fetch = |slot: u32| {
        let lane = cx.b.or(U32, first_lane, lane_of(slot));
        let candidates = subsets(dealt).map(|choice| elements[from.register_of(slot | choice)]);
        let candidates: Vec<_> =
            candidates.map(|candidate| cx.b.shfl(Shuffle::Idx, candidate, lane)).collect();
        select_registers(cx, element, &candidates, dealt, dealt, own)[0]
    };
    to.slots().map(fetch).collect()
}

/// Through shared memory, in rounds if the tile does not fit. Of the threads that hold an element in `from`,
/// the one for which `writes` holds supplies it.
pub(super) fn exchange(
    cx: &mut Context,
    element: ScalarType,
    elements: &[Operand],
    from: &Layout,
    to: &Layout,
    writes: Operand,
) -> Tile {
    let budget = cx.barriers.scratch.len() as u32;
    let shared = exchange_layout(from, to, element.bytes() as u32, budget, cx.b.has(Features::STMATRIX));
    let rounds = from.all() & !shared.stored() & !from.block();
    let mut received = vec![Operand::ZERO; to.per_thread()];
    for round in subsets(rounds) {
        let scratch = cx.barriers.claim_scratch(cx.b, shared.bytes());
        let offset = cx.barriers.offset_of(cx.b, &scratch);
        let base = cx.b.shared_address(offset);
        let has_round = cx.threads.holds(cx.b, from, rounds, round);
        let guard = cx.b.and(Class::Pred, writes, has_round);
        windows::window(cx, element, (base, &shared), from, true).write(cx.b, guard, rounds, round, elements);
        cx.barriers.publish_scratch(cx.b, scratch);
        let wants_round = cx.threads.holds(cx.b, to, rounds, round);
        windows::window(cx, element, (base, &shared), to, false).read(
            cx.b,
            wants_round,
            rounds,
            round,
            &mut received,
        );
    }
    received.into()
}

/// Of `elements`, which the bits of `registers` number, those whose bits in `mask` are as in `chosen`.
pub(super) fn select_registers(
    cx: &mut Context,
    element: ScalarType,
    elements: &[Operand],
    registers: u32,
    mask: u32,
    chosen: Operand,
) -> Tile {
    let (mut elements, mut registers) = (elements.to_vec(), registers);
    for bit in ones(mask) {
        let (set, position) = (cx.b.and(U32, chosen, bit), compress(bit, registers) as usize);
        let is_set = cx.b.setp(Cmp::Ne, U32, set, 0);
        let lower = (0..elements.len()).filter(|at| at & position == 0);
        elements = lower
            .map(|at| cx.b.selp(scalar::class_of(element), is_set, elements[at | position], elements[at]))
            .collect();
        registers &= !bit;
    }
    elements.into()
}

/// Gives every holder of an element what its first holder has.
pub(super) fn share(cx: &mut Context, element: ScalarType, elements: Tile, layout: &Layout) -> Tile {
    match layout.copy_bits() {
        0 => elements,
        copies @ ..32 => {
            let first = cx.b.and(U32, cx.threads.thread, 31 & !copies);
            elements.iter().map(|&value| cx.b.shfl(Shuffle::Idx, value, first)).collect()
        }
        _ => {
            let writes = cx.threads.is_first_holder(cx.b, layout);
            exchange(cx, element, &elements, layout, layout, writes)
        }
    }
}

/// The bit of the lane number that selects index bit `bit`.
pub(super) fn lane_bit(layout: &Layout, bit: u32) -> u32 {
    layout.lanes().iter().position(|&column| column == bit).map_or(0, |at| 1 << at)
}
