//! Rearranges an 8-bit operand from one stage into another, 512 bytes to a warp at a time.
//!
//! `k` lists the bits of K as they are to lie in a row, and `mn` those of M or N.

use tegula_passes::layout::bits::{Bits, ones, subsets};
use tegula_passes::layout::shared::SharedLayout;

use super::context::Context;
use super::threads::linear_map;
use crate::plan::TRANSPOSER_WARPS;
use crate::thread::Ty::U32;
use crate::thread::{Access, Builder, Cmp, Operand};

/// Pieces that a warp loads together, as bits of their number.
const UNROLLED_BITS: usize = 2;

/// The address of a buffer, and how the operand lies in it.
type Buffer<'a> = (Operand, &'a SharedLayout);

/// How a warp moves one piece.
struct Piece {
    /// The index bits that it covers.
    bits: u32,
    /// What each lane bit adds to the index of the 16 bytes that the lane addresses, in the source and in the target.
    lanes: [[u32; 5]; 2],
    is_transposed: bool,
}

impl Piece {
    /// `ldmatrix.trans` takes two neighbours along M or N as one element, which `prmt` then parts. Lanes that would
    /// share banks swap the matrices `k[1]`, or the neighbours `mn[0]`, and their selectors undo that.
    fn transposing(k: &[u32], mn: &[u32]) -> Piece {
        let lanes = [[k[0], k[2], k[3] | k[1], k[1], k[4]], [mn[1], mn[2], mn[3] | mn[0], mn[0], k[4]]];
        Piece { bits: k[..5].iter().chain(&mn[..4]).sum(), lanes, is_transposed: true }
    }

    /// Each lane reorders 16 bytes of a row.
    fn reordering(k: &[u32], mn: &[u32]) -> Piece {
        let lanes = [mn[0], mn[1], mn[2], mn[3], k[4]];
        Piece { bits: k[..5].iter().chain(&mn[..4]).sum(), lanes: [lanes; 2], is_transposed: false }
    }

    fn load(&self, b: &mut Builder, address: Operand) -> Vec<Operand> {
        if self.is_transposed { b.ldmatrix(4, true, address) } else { b.ld(Access::SHARED, 32, 4, address) }
            .to_vec()
    }

    fn store(&self, b: &mut Builder, lane: Operand, address: Operand, words: &[Operand]) {
        if self.is_transposed {
            let swaps = linear_map(b, lane, &[0, 0x4444, 0, 0, 0x1111]);
            let parted = [(0, 0x6420), (0, 0x7531), (2, 0x6420), (2, 0x7531)].map(|(first, bytes)| {
                let selector = b.xor(U32, swaps, bytes);
                b.prmt(words[first], words[first + 1], selector)
            });
            b.stmatrix(false, address, &parted);
        } else {
            let reordered = [(0, 0x5410), (0, 0x7632), (1, 0x5410), (1, 0x7632)]
                .map(|(first, bytes)| b.prmt(words[first], words[first + 2], bytes));
            b.st(true, Access::SHARED, 32, address, &reordered);
        }
    }
}

pub(super) fn rearrange(
    cx: &mut Context,
    (k, mn): (&[u32], &[u32]),
    is_mn_major: bool,
    buffers: [Buffer; 2],
) {
    let piece = if is_mn_major { Piece::transposing(k, mn) } else { Piece::reordering(k, mn) };
    let others: Bits = ones(buffers[1].1.stored() & !piece.bits).collect();
    // There is a round for each warp before any is unrolled.
    let (unrolled, rounds) = others.split_at(others.len().saturating_sub(2).min(UNROLLED_BITS));
    let (b, lane) = (&mut *cx.b, cx.threads.thread);
    let (round, open) = (b.var_with(U32, cx.threads.warp), b.loop_(true));
    b.no_unroll();
    let is_done = b.setp(Cmp::Ge, U32, round, 1u32 << rounds.len());
    b.break_if(open, is_done);
    let [sources, targets] = [0, 1].map(|side| {
        let (base, layout) = buffers[side];
        let offsets = |bits: &[u32]| -> Bits { bits.iter().map(|&bit| layout.offset(bit)).collect() };
        let columns = [offsets(&piece.lanes[side]), offsets(rounds)];
        let varying = columns.iter().flatten().fold(0, |all, column| all | column);
        let [of_lane, of_round] = [linear_map(b, lane, &columns[0]), linear_map(b, round, &columns[1])];
        let own = b.xor(U32, of_lane, of_round);
        let address = |corner: u32| {
            let mixed = b.xor(U32, own, layout.offset(corner) & varying);
            let near = b.add(U32, base, mixed);
            b.add(U32, near, layout.offset(corner) & !varying)
        };
        subsets(unrolled.iter().sum()).map(address).collect::<Vec<_>>()
    });
    let loaded: Vec<_> = sources.iter().map(|&source| piece.load(b, source)).collect();
    targets.iter().zip(&loaded).for_each(|(&target, words)| piece.store(b, lane, target, words));
    let next = b.add(U32, round, TRANSPOSER_WARPS);
    b.assign(round, next);
    b.end_loop(open);
}
