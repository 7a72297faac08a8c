//! Layouts that spread a tile over registers, lanes, warps and the blocks of a cluster.

use std::fmt;

use super::bits::{BitMap, compress, ones, subsets};

const LANE_BITS: usize = 5;
const MAX_WARP_BITS: usize = 5;

/// Which threads hold which elements of a tile.
///
/// Each bit of the thread number either selects one bit of the element's row-major index, or selects
/// nothing, so that threads which differ in it hold copies. The index bits that no thread bit selects tell
/// a thread's registers apart, lowest first. Two layouts are therefore equal exactly when they put the same
/// elements in the same threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    all: u32,
    thread_bits: u8,
    threads: [u32; LANE_BITS + MAX_WARP_BITS],
    block: u32,
}

/// Why a list of columns is not a [`Layout`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LayoutError {
    /// The element count is not a power of two.
    Elements(u32),
    /// There are not 32, 64, 128, 256, 512 or 1024 threads; holds the number of thread bits.
    ThreadBits(usize),
    /// A thread bit moves by this many elements, which is not a power of two inside the tile.
    Step(u32),
    /// Two thread bits move by this many elements.
    Repeated(u32),
}

impl fmt::Display for LayoutError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            LayoutError::Elements(count) => write!(f, "{count} elements are not a power of two"),
            LayoutError::ThreadBits(bits) => write!(f, "a layout needs 32 to 1024 threads, not 2^{bits}"),
            LayoutError::Step(step) => write!(f, "a step of {step} is not a power of two inside the tile"),
            LayoutError::Repeated(step) => write!(f, "two thread bits both step by {step} elements"),
        }
    }
}

impl std::error::Error for LayoutError {}

impl Layout {
    /// The layout of a tile of `elements` in which bit `i` of the thread number adds `threads[i]` to the
    /// row-major index. Zero makes copies.
    ///
    /// ```
    /// # use tegula_passes::layout::Layout;
    /// // One warp, four neighbouring elements a thread.
    /// let layout = Layout::new(128, &[4, 8, 16, 32, 64])?;
    /// assert_eq!(layout.elements_of(3).collect::<Vec<_>>(), [12, 13, 14, 15]);
    /// # Ok::<(), tegula_passes::layout::LayoutError>(())
    /// ```
    pub fn new(elements: u32, threads: &[u32]) -> Result<Layout, LayoutError> {
        if !elements.is_power_of_two() {
            return Err(LayoutError::Elements(elements));
        }
        if !(LANE_BITS..=LANE_BITS + MAX_WARP_BITS).contains(&threads.len()) {
            return Err(LayoutError::ThreadBits(threads.len()));
        }
        let mut seen = 0;
        for &step in threads.iter().filter(|&&step| step != 0) {
            if !step.is_power_of_two() || step >= elements {
                return Err(LayoutError::Step(step));
            }
            if seen & step != 0 {
                return Err(LayoutError::Repeated(step));
            }
            seen |= step;
        }
        Ok(Layout::from_columns(elements - 1, 1 << (threads.len() - LANE_BITS), threads.iter().copied()))
    }

    /// The number of elements in the tile.
    pub fn elements(&self) -> u32 {
        self.all + 1
    }

    /// What each bit of the thread number adds to the row-major index: five lane bits, then the warp bits.
    pub fn threads(&self) -> &[u32] {
        &self.threads[..self.thread_bits as usize]
    }

    /// What each bit of the register number adds to the row-major index, in increasing order.
    pub fn registers(&self) -> impl Iterator<Item = u32> + Clone + use<> {
        ones(self.register_mask())
    }

    /// How many elements each thread holds.
    pub fn per_thread(&self) -> usize {
        1 << self.register_mask().count_ones()
    }

    /// The row-major indices of the elements that `thread` holds, in register order.
    pub fn elements_of(&self, thread: u32) -> impl Iterator<Item = u32> + use<> {
        let selected = self.threads().iter().enumerate().filter(|(at, _)| thread >> at & 1 == 1);
        let first: u32 = selected.map(|(_, column)| column).sum();
        self.slots().map(move |slot| first | slot)
    }
}

#[doc(hidden)]
impl Layout {
    /// Takes the lane columns, then the warp columns; missing ones are zero.
    pub fn from_columns(all: u32, warps: u32, columns: impl IntoIterator<Item = u32>) -> Layout {
        let thread_bits = LANE_BITS + warps.ilog2() as usize;
        let mut threads = [0; LANE_BITS + MAX_WARP_BITS];
        threads[..thread_bits].iter_mut().zip(columns).for_each(|(slot, column)| *slot = column);
        Layout { all, thread_bits: thread_bits as u8, threads, block: 0 }
    }

    /// Every thread holds the whole tile.
    pub fn replicated(all: u32, warps: u32) -> Layout {
        Layout::from_columns(all, warps, [])
    }

    /// Gives each thread the first `vector` bits of `order`, the lanes the next ones and the warps the last.
    ///
    /// With the warps outermost, each warp has one contiguous piece, so that scans and row reductions cross
    /// warps as little as they can.
    pub fn blocked(order: &[u32], vector: usize, warps: u32) -> Layout {
        Layout::blocked_in(order.iter().sum(), order, vector, warps)
    }

    /// The same for a tile whose bits are `all`, of which those that `order` lacks stay in registers.
    pub fn blocked_in(all: u32, order: &[u32], vector: usize, warps: u32) -> Layout {
        let warp_bits = warps.ilog2() as usize;
        let vector = vector.min(order.len().saturating_sub(LANE_BITS + warp_bits));
        let (lanes, rest) = order[vector..].split_at(LANE_BITS.min(order.len() - vector));
        let lanes = lanes.iter().copied().chain(std::iter::repeat(0)).take(LANE_BITS);
        let outer = rest[rest.len().saturating_sub(warp_bits)..].iter().copied();
        Layout::from_columns(all, warps, lanes.chain(outer))
    }

    /// Splits the tile along `block` between the two blocks of a cluster.
    pub fn with_block(self, block: u32) -> Layout {
        Layout { block, ..self }
    }

    pub fn all(&self) -> u32 {
        self.all
    }

    pub fn lanes(&self) -> &[u32] {
        &self.threads[..LANE_BITS]
    }

    pub fn warps(&self) -> &[u32] {
        &self.threads()[LANE_BITS..]
    }

    pub fn warp_count(&self) -> u32 {
        1 << self.warps().len()
    }

    /// The bit that a block's rank in its cluster selects, or zero.
    pub fn block(&self) -> u32 {
        self.block
    }

    pub fn lane_mask(&self) -> u32 {
        self.lanes().iter().sum()
    }

    pub fn warp_mask(&self) -> u32 {
        self.warps().iter().sum()
    }

    pub fn register_mask(&self) -> u32 {
        self.all & !(self.threads.iter().sum::<u32>() | self.block)
    }

    /// The bits of the thread number in which holders of the same element differ.
    pub fn copy_bits(&self) -> u32 {
        self.threads().iter().enumerate().filter(|(_, column)| **column == 0).map(|(at, _)| 1 << at).sum()
    }

    /// The part of the index that each register contributes, in register order.
    pub fn slots(&self) -> impl Iterator<Item = u32> + Clone + use<> {
        subsets(self.register_mask())
    }

    /// The register that holds element `index`, in whichever thread has it.
    pub fn register_of(&self, index: u32) -> usize {
        compress(index, self.register_mask()) as usize
    }

    /// The layout in which each thread holds the images of its elements. Bits of the target that are the
    /// image of nothing become registers.
    pub fn map(&self, map: &BitMap) -> Layout {
        let threads = self.threads.map(|column| map.apply(column));
        Layout { all: map.target(), threads, block: map.apply(self.block), ..*self }
    }

    /// The same tile with the bits in `mask` moved into registers.
    pub fn gathering(&self, mask: u32) -> Layout {
        Layout { threads: self.threads.map(|column| column & !mask), block: self.block & !mask, ..*self }
    }

    /// The same tile with the register bits in `mask`, lowest first, given to the lanes that hold copies.
    pub fn dealing(&self, mask: u32) -> Layout {
        let (mut dealt, mut bits) = (*self, ones(mask & self.register_mask()));
        let copies = dealt.threads[..LANE_BITS].iter_mut().filter(|lane| **lane == 0);
        copies.for_each(|lane| *lane = bits.next().unwrap_or(0));
        dealt
    }

    /// Whether each thread already holds every element that it has in `other`.
    pub fn covers(&self, other: &Layout) -> bool {
        let keeps = |(mine, theirs): (&u32, &u32)| *mine == 0 || mine == theirs;
        self.threads.iter().zip(&other.threads).all(keeps) && keeps((&self.block, &other.block))
    }

    /// Whether each warp already holds every element that it has in `other`.
    pub fn warp_covers(&self, other: &Layout) -> bool {
        self.gathering(self.lane_mask()).covers(other)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let registers: Vec<u32> = self.registers().collect();
        write!(f, "registers {registers:?} lanes {:?} warps {:?}", self.lanes(), self.warps())?;
        if self.block != 0 {
            write!(f, " blocks [{}]", self.block)?;
        }
        Ok(())
    }
}
