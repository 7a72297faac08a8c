//! What an IR value is while a block runs.

use std::rc::Rc;

use smallvec::SmallVec;
use tegula_ir::Op;

use crate::races::Past;

/// A word for each element of a tile, in row-major order. Scalars and splats need no allocation.
#[derive(Clone, Debug)]
pub(crate) enum Lanes {
    Same(u64),
    Each(Rc<[u64]>),
}

impl Lanes {
    pub(crate) fn from_fn(count: usize, mut lane: impl FnMut(usize) -> u64) -> Lanes {
        if count == 1 { Lanes::Same(lane(0)) } else { Lanes::Each((0..count).map(lane).collect()) }
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> u64 {
        match self {
            Lanes::Same(bits) => *bits,
            Lanes::Each(lanes) => lanes[index],
        }
    }

    pub(crate) fn is_same(&self) -> bool {
        matches!(self, Lanes::Same(_))
    }
}

/// The mark of an element that `op` left undefined. An element that is defined has 0.
pub(crate) fn taint_of(op: Op) -> u64 {
    op.index() as u64 + 1
}

#[derive(Clone, Debug)]
pub(crate) struct Tile {
    pub bits: Lanes,
    /// Which elements are undefined, and because of which op. Only a checking run marks any.
    pub taint: Lanes,
}

impl Tile {
    pub(crate) const fn splat(bits: u64) -> Tile {
        Tile::defined(Lanes::Same(bits))
    }

    pub(crate) const fn defined(bits: Lanes) -> Tile {
        Tile { bits, taint: Lanes::Same(0) }
    }

    pub(crate) fn is_defined(&self) -> bool {
        matches!(self.taint, Lanes::Same(0))
    }

    /// One element, as a scalar.
    pub(crate) fn element(&self, index: usize) -> Tile {
        Tile { bits: Lanes::Same(self.bits.get(index)), taint: Lanes::Same(self.taint.get(index)) }
    }

    /// A tile whose every element is a copy: `origin` gives the position in `sources`, and the element there.
    pub(crate) fn gather(count: usize, sources: &[&Tile], origin: impl Fn(usize) -> (usize, usize)) -> Tile {
        let pick = |part: fn(&Tile) -> &Lanes| match part(sources[0]) {
            Lanes::Same(first)
                if sources.iter().all(|tile| matches!(part(tile), Lanes::Same(x) if x == first)) =>
            {
                Lanes::Same(*first)
            }
            _ => Lanes::from_fn(count, |index| {
                let (source, index) = origin(index);
                part(sources[source]).get(index)
            }),
        };
        Tile { bits: pick(|tile| &tile.bits), taint: pick(|tile| &tile.taint) }
    }
}

/// Collects a tile element by element, in any order.
pub(crate) struct TileWriter {
    bits: Vec<u64>,
    /// Empty until an element is undefined.
    taint: Vec<u64>,
}

impl TileWriter {
    pub(crate) fn new(count: usize) -> TileWriter {
        TileWriter { bits: vec![0; count], taint: Vec::new() }
    }

    #[inline]
    pub(crate) fn set(&mut self, index: usize, bits: u64, taint: u64) {
        self.bits[index] = bits;
        if taint != 0 {
            self.taint.resize(self.bits.len(), 0);
            self.taint[index] = taint;
        }
    }

    pub(crate) fn finish(self) -> Tile {
        let lanes = |words: Vec<u64>| match words[..] {
            [] => Lanes::Same(0),
            [only] => Lanes::Same(only),
            _ => Lanes::Each(words.into()),
        };
        Tile { bits: lanes(self.bits), taint: lanes(self.taint) }
    }
}

/// A tensor view, or the tensor under a tiled view.
#[derive(Debug)]
pub(crate) struct View {
    pub base: u64,
    pub shape: SmallVec<[u64; 4]>,
    pub strides: SmallVec<[u64; 4]>,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Datum {
    /// Not computed yet, or no longer needed.
    #[default]
    Absent,
    Tile(Tile),
    Token(Past),
    View(Rc<View>),
}

impl From<Tile> for Datum {
    fn from(tile: Tile) -> Datum {
        Datum::Tile(tile)
    }
}

/// The distance between neighbours along each dimension of a row-major tile.
pub(crate) fn row_major_strides(shape: &[usize]) -> SmallVec<[usize; 4]> {
    (1..=shape.len()).map(|inner| shape[inner..].iter().product()).collect()
}
