//! A part of a tile, as a choice for each bit of its row-major index.

use smallvec::SmallVec;
use tegula_ir::Value;
use tegula_passes::layout::bits::{BitMap, IndexBits, ones};

/// One bit of a scalar `i32`, by its position.
pub(super) type RunTimeBit = (Value, u32);

/// The elements whose index has some bits *fixed* at run time. The other bits are *kept*, and number the elements of
/// the piece in the same order. So shape ops only move the bits about.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Piece(SmallVec<[Option<RunTimeBit>; 12]>);

impl Piece {
    /// All of a tile whose index has the bits `all`.
    pub fn whole(all: u32) -> Piece {
        Piece(ones(all).map(|_| None).collect())
    }

    /// With the bits of `mask` fixed to the low bits of `number`.
    pub fn fixing(mut self, mask: u32, number: Value) -> Piece {
        ones(mask).zip(0..).for_each(|(bit, at)| self.0[bit.ilog2() as usize] = Some((number, at)));
        self
    }

    pub fn keeping(mut self, mask: u32) -> Piece {
        ones(mask).for_each(|bit| self.0[bit.ilog2() as usize] = None);
        self
    }

    /// `None` if `bit` is kept.
    pub fn source(&self, bit: u32) -> Option<RunTimeBit> {
        self.0[bit.ilog2() as usize]
    }

    pub fn all(&self) -> u32 {
        (1 << self.0.len()) - 1
    }

    pub fn kept(&self) -> u32 {
        ones(self.all()).filter(|&bit| self.source(bit).is_none()).sum()
    }

    pub fn fixed(&self) -> u32 {
        self.all() & !self.kept()
    }

    pub fn element_count(&self) -> usize {
        1 << self.kept().count_ones()
    }

    /// The piece of another tile, whose index `map` leads to. Bits that it does not reach are kept.
    pub fn through(&self, map: &BitMap) -> Piece {
        let back = map.inverse();
        let source = |bit| ones(back.apply(bit)).next().and_then(|own| self.source(own));
        Piece(ones(map.target()).map(source).collect())
    }

    /// Its extents, as a piece of a tile of shape `whole`.
    pub fn shape(&self, whole: &[usize]) -> Vec<usize> {
        let kept = self.kept();
        IndexBits::of(whole).dims().iter().map(|dim| 1 << (dim & kept).count_ones()).collect()
    }

    /// Whether its elements are neighbours along every dimension of `whole`, as those of a view's tile are.
    pub fn is_box(&self, whole: &[usize]) -> bool {
        let kept = self.kept();
        IndexBits::of(whole).dims().iter().all(|&dim| ones(dim).is_sorted_by_key(|bit| bit & kept == 0))
    }
}

/// The bits of `mask`, highest first, in groups that lie wholly inside or wholly outside `marked`.
pub(super) fn groups(mask: u32, marked: u32) -> Vec<u32> {
    let bits: Vec<u32> = ones(mask).collect();
    bits.chunk_by(|low, high| (low & marked == 0) == (high & marked == 0))
        .rev()
        .map(|group| group.iter().sum())
        .collect()
}

/// The lowest `count` bits of `mask`.
pub(super) fn lowest(mask: u32, count: u32) -> u32 {
    ones(mask).take(count as usize).sum()
}
