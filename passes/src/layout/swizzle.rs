//! Builds the buffer through which a tile passes from one distributed layout to another.

use super::bits::{Bits, ones};
use super::distributed::Layout;
use super::shared::{BANK_ROW, Direction, MAX_VECTOR, SharedAccess, SharedLayout};

/// A buffer of at most `budget` bytes that `writer` fills and `reader` drains with wide accesses and few
/// bank conflicts. If the tile does not fit, the bits that are not stored number the rounds.
pub fn exchange_layout(
    writer: &Layout,
    reader: &Layout,
    element: u32,
    budget: u32,
    has_matrix_store: bool,
) -> SharedLayout {
    let stored = stored_bits(writer, reader, element, budget);
    let (written, read) = (writer.register_mask() & stored, reader.register_mask() & stored);
    let vector_bits = (MAX_VECTOR / element).ilog2() as usize;
    let cost = |shared: &SharedLayout| -> u32 {
        let side = |layout: &Layout, registers: u32, direction| {
            let registers: Bits = ones(registers).collect();
            SharedAccess::select(shared, layout, &registers, direction).cost(shared, layout)
        };
        side(writer, written, Direction::Store { has_matrix_store }) + side(reader, read, Direction::Load)
    };
    let around = |registers: u32| {
        let vector: Bits = ones(registers).take(vector_bits).collect();
        swizzled_around(&vector, writer, reader, stored, element)
    };
    let cheaper =
        |best: SharedLayout, next: SharedLayout| if cost(&next) < cost(&best) { next } else { best };
    [written, read].into_iter().map(around).fold(around(written & read), cheaper)
}

/// Drops bits until the rest fits. A bit that is a register on both sides costs only a barrier; any other
/// leaves threads idle.
fn stored_bits(writer: &Layout, reader: &Layout, element: u32, budget: u32) -> u32 {
    let held = writer.all() & !writer.block();
    let excess = held.count_ones().saturating_sub((budget / element).max(1).ilog2());
    let lanes = writer.lane_mask() | reader.lane_mask();
    let warps = writer.warp_mask() | reader.warp_mask();
    let mut bits: Vec<u32> = ones(held).collect();
    bits.sort_by_key(|&bit| (bit & lanes != 0, bit & warps != 0, std::cmp::Reverse(bit)));
    bits[excess as usize..].iter().sum()
}

/// Puts `vector` fastest and the writer's lanes on the banks, then folds each of the reader's lanes that
/// fell outside the banks onto a bank bit that the reader does not use yet.
fn swizzled_around(
    vector: &[u32],
    writer: &Layout,
    reader: &Layout,
    stored: u32,
    element: u32,
) -> SharedLayout {
    let free = stored & !vector.iter().sum::<u32>();
    let mut order = Bits::from(vector);
    for bit in writer.lanes().iter().chain(reader.lanes()).copied().chain(ones(free)) {
        if bit & free != 0 && !order.contains(&bit) {
            order.push(bit);
        }
    }
    let mut shared = SharedLayout::dense(writer.all(), &order, element);
    let width = element << vector.len();
    let banks = (BANK_ROW - 1) & !(width.max(4) - 1);
    let lanes = reader.lanes().iter().copied().filter(|bit| bit & free != 0);
    let together: Bits = lanes.take((BANK_ROW / width).ilog2() as usize).collect();
    let used: u32 = together.iter().map(|&bit| shared.offset(bit)).sum();
    let outside: Bits = together.into_iter().filter(|&bit| shared.offset(bit) >= BANK_ROW).collect();
    for (bit, bank) in outside.into_iter().zip(ones(banks & !used)) {
        shared.mix(bit, bank);
    }
    shared
}
