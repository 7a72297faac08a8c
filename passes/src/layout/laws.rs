//! Laws of the layout algebra, against brute force.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use super::Layout;
use super::bits::{BitMap, Bits, IndexBits, compress, expand, ones, subsets};
use super::shared::{Direction, SharedAccess, SharedLayout, Transfer};
use super::swizzle::exchange_layout;

fn shuffled_bits(bits: u32) -> impl Strategy<Value = Vec<u32>> {
    Just(ones((1 << bits) - 1).collect::<Vec<_>>()).prop_shuffle()
}

fn layout(bits: u32) -> impl Strategy<Value = Layout> {
    (shuffled_bits(bits), proptest::collection::vec(0..8u8, 7)).prop_map(move |(order, copies)| {
        let columns = order.iter().zip(copies).map(|(&bit, copy)| if copy == 0 { 0 } else { bit });
        Layout::from_columns((1 << bits) - 1, 4, columns)
    })
}

fn two_layouts() -> impl Strategy<Value = (Layout, Layout)> {
    (0..12u32).prop_flat_map(|bits| (layout(bits), layout(bits)))
}

fn held(layout: &Layout, threads: std::ops::Range<u32>) -> BTreeSet<u32> {
    threads.flat_map(|thread| layout.elements_of(thread)).collect()
}

/// The most distinct words that one bank serves to the lanes of one transaction.
fn simulated_conflicts(access: &SharedAccess, shared: &SharedLayout) -> u32 {
    let width = access.width(shared).max(4);
    let mut banks: BTreeMap<u32, BTreeSet<u32>> = BTreeMap::new();
    for lane in 0..128 / width {
        let index: u32 = (0..5).filter(|at| lane >> at & 1 == 1).map(|at| access.address_lanes[at]).sum();
        let first = shared.offset(index) / width * width / 4;
        for word in first..first + width / 4 {
            banks.entry(word % 32).or_default().insert(word);
        }
    }
    banks.values().map(|words| words.len() as u32).max().unwrap()
}

fn access(shared: &SharedLayout, layout: &Layout, store: bool) -> SharedAccess {
    let registers: Bits = ones(layout.register_mask() & shared.stored()).collect();
    let direction = if store { Direction::Store { has_matrix_store: true } } else { Direction::Load };
    SharedAccess::select(shared, layout, &registers, direction)
}

proptest! {
    #[test]
    fn compress_undoes_expand(mask in 0..1u32 << 12) {
        for (count, subset) in subsets(mask).enumerate() {
            prop_assert_eq!(expand(count as u32, mask), subset);
            prop_assert_eq!(compress(subset | !mask, mask), count as u32);
        }
    }

    #[test]
    fn owners_hold_every_element_once((layout, _) in two_layouts()) {
        let owners = (0..128).filter(|thread| thread & layout.copy_bits() == 0);
        let mut elements: Vec<u32> = owners.flat_map(|thread| layout.elements_of(thread)).collect();
        elements.sort();
        prop_assert_eq!(elements, (0..layout.elements()).collect::<Vec<_>>());
    }

    #[test]
    fn mapping_moves_no_element_between_threads(
        (layout, order) in (0..12u32).prop_flat_map(|bits| (layout(bits), shuffled_bits(bits))),
        dropped in any::<u32>(),
    ) {
        let permutation = BitMap::new(order, layout.all());
        prop_assert_eq!(layout.map(&permutation).map(&permutation.inverse()), layout);
        for map in [permutation, BitMap::dropping(layout.all(), dropped)] {
            for thread in [0, 5, 77, 127] {
                let images: BTreeSet<u32> = layout.elements_of(thread).map(|index| map.apply(index)).collect();
                prop_assert_eq!(held(&layout.map(&map), thread..thread + 1), images);
            }
        }
    }

    #[test]
    fn covering_is_inclusion((first, second) in two_layouts(), gathered in any::<u32>()) {
        for source in [first, second.gathering(gathered)] {
            let includes = |step: u32| {
                (0..128 / step).all(|at| {
                    let threads = at * step..(at + 1) * step;
                    held(&source, threads.clone()).is_superset(&held(&second, threads))
                })
            };
            prop_assert_eq!(source.covers(&second), includes(1));
            prop_assert_eq!(source.warp_covers(&second), includes(32));
        }
    }

    #[test]
    fn exchange_buffers_are_dense_and_free_of_conflicts(
        (writer, reader) in two_layouts(), element in 0..4u32, budget in 7..15u32,
    ) {
        let shared = exchange_layout(&writer, &reader, 1 << element, 1 << budget, true);
        prop_assert!(shared.bytes() <= 1 << budget);
        let offsets: BTreeSet<u32> = subsets(shared.stored()).map(|index| shared.offset(index)).collect();
        prop_assert!(offsets.into_iter().eq((0..shared.bytes()).step_by(1 << element)));
        for access in [access(&shared, &writer, true), access(&shared, &reader, false)] {
            prop_assert_eq!(access.conflict_degree(&shared), simulated_conflicts(&access, &shared));
            if element >= 2 && writer.copy_bits() | reader.copy_bits() == 0 {
                prop_assert_eq!(access.conflict_degree(&shared), 1);
            }
        }
    }
}

#[test]
fn unpermuting_transposes() {
    let map = BitMap::unpermuting(&IndexBits::of(&[2, 8]), [1, 0].into_iter());
    // Element (5, 1) of the 8x2 result is element (1, 5) of the source.
    assert_eq!(map.apply(5 * 2 + 1), 8 + 5);
}

#[test]
fn tensor_core_fragments_load_as_matrices_without_conflicts() {
    let (rows, columns): (Bits, Bits) = (ones(63 << 6).collect(), ones(63).collect());
    let fragment = Layout::from_columns(4095, 4, [2, 4, 64, 128, 256, 1024, 2048]);
    for (inner, outer, transposed) in [(&columns, &rows, false), (&rows, &columns, true)] {
        let shared = SharedLayout::swizzled(4095, inner, outer, 2);
        let access = access(&shared, &fragment, false);
        assert_eq!(access.transfer, Transfer::Matrix { transposed });
        assert_eq!((access.group.len(), simulated_conflicts(&access, &shared)), (3, 1));
    }
}
