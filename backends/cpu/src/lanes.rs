//! The elements of a tile, packed as they are in memory so that loops over them vectorise.

use std::cell::RefCell;
use std::rc::Rc;

use bytemuck::{cast_slice, cast_slice_mut};

const _: () = assert!(cfg!(target_endian = "little"), "tiles are copied to and from memory byte for byte");

/// The most 8-byte words that a thread keeps for reuse.
const POOL_WORDS: usize = 1 << 22;

/// Storage that tiles have finished with, by the logarithm of its length. Reuse spares clearing it.
struct Pool {
    free: [Vec<Vec<u64>>; usize::BITS as usize],
    words: usize,
}

thread_local! {
    static POOL: RefCell<Pool> = const { RefCell::new(Pool { free: [const { Vec::new() }; _], words: 0 }) };
}

/// Elements of 1, 2, 4 or 8 bytes, in row-major order.
#[derive(Debug)]
pub(crate) struct Packed {
    storage: Vec<u64>,
    width: usize,
    count: usize,
}

impl Packed {
    /// Its contents are arbitrary, so the caller must write every element.
    pub(crate) fn unfilled(width: usize, count: usize) -> Packed {
        let words = (width * count).div_ceil(8).next_power_of_two();
        let reused = POOL
            .with_borrow_mut(|pool| pool.free[words.ilog2() as usize].pop().inspect(|_| pool.words -= words));
        Packed { storage: reused.unwrap_or_else(|| vec![0; words]), width, count }
    }

    pub(crate) fn filled(width: usize, count: usize, bits: u64) -> Packed {
        let mut packed = Packed::unfilled(width, count);
        let element = u64::MAX >> (64 - 8 * width);
        packed.storage.fill((bits & element) * (u64::MAX / element));
        packed
    }

    pub(crate) fn width(&self) -> usize {
        self.width
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &cast_slice(&self.storage)[..self.width * self.count]
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut cast_slice_mut(&mut self.storage)[..self.width * self.count]
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> u64 {
        match self.width {
            1 => cast_slice::<_, u8>(&self.storage)[index].into(),
            2 => cast_slice::<_, u16>(&self.storage)[index].into(),
            4 => cast_slice::<_, u32>(&self.storage)[index].into(),
            _ => self.storage[index],
        }
    }

    #[inline]
    pub(crate) fn set(&mut self, index: usize, bits: u64) {
        match self.width {
            1 => cast_slice_mut(&mut self.storage)[index] = bits as u8,
            2 => cast_slice_mut(&mut self.storage)[index] = bits as u16,
            4 => cast_slice_mut(&mut self.storage)[index] = bits as u32,
            _ => self.storage[index] = bits,
        }
    }

    /// Whether any element is not zero.
    pub(crate) fn any(&self) -> bool {
        self.bytes().iter().fold(0, |seen, byte| seen | byte) != 0
    }
}

impl Drop for Packed {
    fn drop(&mut self) {
        let storage = std::mem::take(&mut self.storage);
        POOL.with_borrow_mut(|pool| {
            if pool.words + storage.len() <= POOL_WORDS {
                pool.words += storage.len();
                pool.free[storage.len().ilog2() as usize].push(storage);
            }
        });
    }
}

/// A word for each element of a tile. Scalars and splats need no allocation.
#[derive(Clone, Debug)]
pub(crate) enum Lanes {
    Same(u64),
    Each(Rc<Packed>),
}

impl Lanes {
    pub(crate) fn from_fn(width: usize, count: usize, mut lane: impl FnMut(usize) -> u64) -> Lanes {
        if count == 1 {
            return Lanes::Same(lane(0));
        }
        let mut packed = Packed::unfilled(width, count);
        (0..count).for_each(|index| packed.set(index, lane(index)));
        packed.into()
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> u64 {
        match self {
            Lanes::Same(bits) => *bits,
            Lanes::Each(packed) => packed.get(index),
        }
    }

    pub(crate) fn is_same(&self) -> bool {
        matches!(self, Lanes::Same(_))
    }

    /// Every element, a splat's too.
    pub(crate) fn packed(&self, width: usize, count: usize) -> Rc<Packed> {
        match self {
            Lanes::Same(bits) => Rc::new(Packed::filled(width, count, *bits)),
            Lanes::Each(packed) => packed.clone(),
        }
    }

    /// A copy that can be changed.
    pub(crate) fn to_packed(&self, width: usize, count: usize) -> Packed {
        match self {
            Lanes::Same(bits) => Packed::filled(width, count, *bits),
            Lanes::Each(packed) => {
                let mut copy = Packed::unfilled(width, count);
                copy.bytes_mut().copy_from_slice(packed.bytes());
                copy
            }
        }
    }
}

impl From<Packed> for Lanes {
    fn from(packed: Packed) -> Lanes {
        if packed.count == 1 { Lanes::Same(packed.get(0)) } else { Lanes::Each(Rc::new(packed)) }
    }
}
