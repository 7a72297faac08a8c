//! Moves tiles between registers and shared memory.

use tegula_ir::ScalarType;
use tegula_passes::analysis::access::memory_width;
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{BitMap, Bits, ones, subsets};
use tegula_passes::layout::shared::{Direction, SharedAccess, SharedLayout, Transfer};

use super::Tile;
use super::context::Context;
use crate::scalar;
use crate::target::Features;
use crate::thread::Ty::{U16, U32};
use crate::thread::{Access, Builder, Operand};

/// The registers in which one memory instruction moves `elements`, and the bits of each.
pub(super) fn encode(b: &mut Builder, element: ScalarType, elements: &[Operand]) -> (u32, Vec<Operand>) {
    let width = memory_width(element);
    match width * elements.len() as u32 {
        bits if width >= 32 || bits == width => {
            (width, elements.iter().map(|&value| scalar::to_bits(b, element, value)).collect())
        }
        bits @ ..32 => {
            let word = scalar::pack(b, element, elements)[0];
            (bits, vec![b.cvt(U16, U32, word)])
        }
        _ => (32, scalar::pack(b, element, elements)),
    }
}

/// The inverse of [`encode`], for `count` elements.
pub(super) fn decode(
    b: &mut Builder,
    element: ScalarType,
    registers: &[Operand],
    count: usize,
) -> Vec<Operand> {
    let width = memory_width(element);
    match width * count as u32 {
        bits if width >= 32 || bits == width => {
            registers.iter().map(|&bits| scalar::from_bits(b, element, bits)).collect()
        }
        ..32 => {
            let word = b.cvt(U32, U16, registers[0]);
            scalar::unpack(b, element, &[word])[..count].to_vec()
        }
        _ => scalar::unpack(b, element, registers),
    }
}

/// The indices that the bits of `group` number, from `first`, the first bit fastest.
pub(super) fn members(first: u32, group: &[u32]) -> impl Iterator<Item = u32> + Clone {
    let member = move |number: u32| {
        group
            .iter()
            .enumerate()
            .filter(|(at, _)| number >> at & 1 == 1)
            .fold(first, |index, (_, bit)| index | bit)
    };
    (0..1 << group.len()).map(member)
}

/// In shared memory every element has whole bytes of its own.
fn stored_type(element: ScalarType) -> ScalarType {
    if element.bits() == 4 { ScalarType::I8 } else { element }
}

/// A buffer in shared memory, as one thread accesses it in some distributed layout.
pub(super) struct Window<'a> {
    pub shared: &'a SharedLayout,
    pub layout: Layout,
    pub element: ScalarType,
    access: SharedAccess,
    base: Operand,
    own: Operand,
    /// The offset bits that differ between threads, in which a constant has to be XORed rather than added.
    own_bits: u32,
}

impl Window<'_> {
    pub fn address(&self, b: &mut Builder, index: u32) -> Operand {
        let offset = self.shared.offset(index);
        let mixed = b.xor(U32, self.own, offset & self.own_bits);
        let near = b.add(U32, self.base, mixed);
        b.add(U32, near, offset & !self.own_bits)
    }

    /// Sets the index bits that `map` leads to from the bits of `number`, which is only known at run time.
    pub fn shift(&mut self, b: &mut Builder, number: Operand, map: &BitMap) {
        let columns: Bits = ones(map.source()).map(|bit| self.shared.offset(map.apply(bit))).collect();
        let moved = super::threads::linear_map(b, number, &columns);
        self.own = b.xor(U32, self.own, moved);
        self.own_bits = columns.iter().fold(self.own_bits, |bits, column| bits | column);
    }

    /// The first index of each instruction that covers the registers whose bits in `fixed` are as in `slice`.
    fn instructions(&self, fixed: u32, slice: u32) -> impl Iterator<Item = u32> + use<> {
        let registers = self.layout.register_mask();
        subsets(registers & !fixed & !self.access.group.iter().sum::<u32>())
            .map(move |slot| slot | (slice & fixed & registers))
    }

    pub fn write(&self, b: &mut Builder, guard: Operand, fixed: u32, slice: u32, elements: &[Operand]) {
        for first in self.instructions(fixed, slice) {
            let part: Vec<_> = members(first, &self.access.group)
                .map(|index| elements[self.layout.register_of(index)])
                .collect();
            let ((bits, registers), address) = (encode(b, self.element, &part), self.address(b, first));
            match self.access.transfer {
                Transfer::Vector => b.st(guard, Access::SHARED, bits, address, &registers),
                Transfer::Matrix { transposed } => {
                    b.if_(guard, true);
                    b.stmatrix(transposed, address, &registers);
                    b.end_if();
                }
            }
        }
    }

    /// Where `guard` is false, `elements` stay as they are.
    pub fn read(&self, b: &mut Builder, guard: Operand, fixed: u32, slice: u32, elements: &mut [Operand]) {
        for first in self.instructions(fixed, slice) {
            let places: Vec<usize> =
                members(first, &self.access.group).map(|index| self.layout.register_of(index)).collect();
            let before: Vec<Operand> = places
                .iter()
                .map(|&at| if guard == Operand::TRUE { Operand::ZERO } else { elements[at] })
                .collect();
            let ((bits, before), address) = (encode(b, self.element, &before), self.address(b, first));
            let registers = match self.access.transfer {
                Transfer::Vector => b.ld_if(guard, Access::SHARED, bits, address, &before),
                Transfer::Matrix { transposed } => {
                    let loaded = b.ldmatrix(before.len(), transposed, address);
                    loaded.iter().zip(&before).map(|(&new, &old)| b.selp(U32, guard, new, old)).collect()
                }
            };
            let loaded = decode(b, self.element, &registers, places.len());
            places.into_iter().zip(loaded).for_each(|(at, element)| elements[at] = element);
        }
    }
}

/// `registers` lists the bits that one instruction may cover, those wanted side by side first.
pub(super) fn window_over<'s>(
    cx: &mut Context,
    element: ScalarType,
    (base, shared): (Operand, &'s SharedLayout),
    layout: &Layout,
    registers: &[u32],
    is_store: bool,
) -> Window<'s> {
    let has_matrix_store = cx.b.has(Features::STMATRIX);
    let direction = if is_store { Direction::Store { has_matrix_store } } else { Direction::Load };
    let access = SharedAccess::select(shared, layout, registers, direction);
    let own = cx.threads.part_with(cx.b, layout, &access.address_lanes, |bit| shared.offset(bit));
    let selected = access.address_lanes.iter().chain(layout.warps()).copied().chain([layout.block()]);
    let own_bits = selected.fold(0, |bits, bit| bits | shared.offset(bit));
    Window { shared, layout: *layout, element: stored_type(element), access, base, own, own_bits }
}

pub(super) fn window<'s>(
    cx: &mut Context,
    element: ScalarType,
    buffer: (Operand, &'s SharedLayout),
    layout: &Layout,
    is_store: bool,
) -> Window<'s> {
    let registers: Bits = ones(layout.register_mask() & buffer.1.stored()).collect();
    window_over(cx, element, buffer, layout, &registers, is_store)
}

pub(super) fn read_shared(
    cx: &mut Context,
    element: ScalarType,
    base: Operand,
    shared: &SharedLayout,
    layout: &Layout,
) -> Tile {
    let mut elements = vec![Operand::ZERO; layout.per_thread()];
    window(cx, element, (base, shared), layout, false).read(cx.b, Operand::TRUE, 0, 0, &mut elements);
    elements.into()
}

/// Writes the slice of a tile whose bits that the buffer does not store are as in `slice`.
pub(super) fn write_shared(
    cx: &mut Context,
    element: ScalarType,
    buffer: (Operand, &SharedLayout),
    layout: &Layout,
    slice: u32,
    elements: &[Operand],
) {
    let unstored = layout.all() & !buffer.1.stored() & !layout.block();
    let (is_first, has_slice) =
        (cx.threads.is_first_holder(cx.b, layout), cx.threads.holds(cx.b, layout, unstored, slice));
    let guard = cx.b.and(crate::thread::Class::Pred, is_first, has_slice);
    window(cx, element, buffer, layout, true).write(cx.b, guard, unstored, slice, elements);
}
