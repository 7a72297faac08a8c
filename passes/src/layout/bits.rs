//! Sets and maps of index bits. A bit is always given as its one-hot mask.

use smallvec::SmallVec;

/// An ordered list of index bits.
pub type Bits = SmallVec<[u32; 8]>;

/// The set bits of `mask`, lowest first.
pub fn ones(mut mask: u32) -> impl Iterator<Item = u32> + Clone {
    std::iter::from_fn(move || {
        let lowest = mask & mask.wrapping_neg();
        mask ^= lowest;
        (lowest != 0).then_some(lowest)
    })
}

/// Every subset of `mask`, in increasing order.
pub fn subsets(mask: u32) -> impl Iterator<Item = u32> + Clone {
    std::iter::successors(Some(0u32), move |&last| (last != mask).then(|| last.wrapping_sub(mask) & mask))
}

/// Gathers the bits of `value` that `mask` selects into the low bits.
pub fn compress(value: u32, mask: u32) -> u32 {
    ones(value & mask).map(|bit| 1 << (mask & (bit - 1)).count_ones()).sum()
}

/// Spreads the low bits of `value` over the bits of `mask`.
pub fn expand(value: u32, mask: u32) -> u32 {
    ones(mask).enumerate().filter(|(at, _)| value >> at & 1 == 1).map(|(_, bit)| bit).sum()
}

/// Which bits of the row-major index belong to which dimension.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexBits(Bits);

impl IndexBits {
    /// The index of a tile with these power-of-two extents.
    pub fn of(shape: &[usize]) -> IndexBits {
        let mut masks: Bits = SmallVec::from_elem(0, shape.len());
        let mut below = 0;
        for (mask, &extent) in masks.iter_mut().zip(shape).rev() {
            *mask = (extent as u32 - 1) << below;
            below += extent.trailing_zeros();
        }
        IndexBits(masks)
    }

    /// The bits of one dimension.
    pub fn dim(&self, dim: usize) -> u32 {
        self.0[dim]
    }

    /// The bits of each dimension, outermost first.
    pub fn dims(&self) -> &[u32] {
        &self.0
    }

    /// Every bit.
    pub fn all(&self) -> u32 {
        self.0.iter().sum()
    }

    /// The bits of this index that `part`, a tile of the same rank with no larger extents, lacks.
    pub fn beyond(&self, part: &IndexBits) -> u32 {
        self.0
            .iter()
            .zip(&part.0)
            .flat_map(|(&whole, part)| ones(whole).skip(part.count_ones() as usize))
            .sum()
    }
}

/// Sends each bit of one index to a bit of another, or to nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BitMap {
    columns: SmallVec<[u32; 16]>,
    target: u32,
}

impl BitMap {
    /// The map with these columns into an index whose bits are `target`.
    pub fn new(columns: impl IntoIterator<Item = u32>, target: u32) -> BitMap {
        BitMap { columns: columns.into_iter().collect(), target }
    }

    /// Removes `dropped` from an index whose bits are `all`, and closes the gaps.
    pub fn dropping(all: u32, dropped: u32) -> BitMap {
        let kept = all & !dropped;
        BitMap::new(ones(all).map(|bit| compress(bit, kept)), compress(kept, kept))
    }

    /// From the index of a permuted tile, whose dimension `i` is dimension `order[i]` of `source`, to the
    /// source's.
    pub fn unpermuting(source: &IndexBits, order: impl DoubleEndedIterator<Item = usize>) -> BitMap {
        BitMap::new(order.rev().flat_map(|dim| ones(source.dim(dim))), source.all())
    }

    /// The image of a set of bits.
    pub fn apply(&self, index: u32) -> u32 {
        ones(index).fold(0, |image, bit| image ^ self.columns[bit.trailing_zeros() as usize])
    }

    /// Every bit of the index that the map starts from.
    pub fn source(&self) -> u32 {
        (1 << self.columns.len()) - 1
    }

    /// Every bit of the index that the map leads to.
    pub fn target(&self) -> u32 {
        self.target
    }

    /// The bits that are sent to nothing.
    pub fn dropped(&self) -> u32 {
        ones(self.source()).filter(|&bit| self.apply(bit) == 0).sum()
    }

    /// The way back. Bits that nothing was sent to are sent to nothing.
    pub fn inverse(&self) -> BitMap {
        let origin = |bit| self.columns.iter().position(|&column| column == bit).map_or(0, |at| 1 << at);
        BitMap::new(ones(self.target).map(origin), self.source())
    }
}
