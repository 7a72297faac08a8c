//! What an IR value is while a block runs.

use std::rc::Rc;

use smallvec::SmallVec;
use tegula_ir::Op;

use crate::lanes::{Lanes, Packed};
use crate::races::Past;
use crate::strided::{self, Dim};

/// The bytes of one element's taint.
pub(crate) const TAINT_WIDTH: usize = 4;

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

    /// A tile of the elements that lie from `start` on as `dims` say, whose targets must be row-major.
    pub(crate) fn gather(&self, start: usize, dims: &[Dim]) -> Tile {
        let pick = |lanes: &Lanes| {
            let Lanes::Each(source) = lanes else { return lanes.clone() };
            let width = source.width();
            let mut picked = Packed::unfilled(width, dims.iter().map(|dim| dim.extent).product());
            strided::copy(width, picked.bytes_mut(), &source.bytes()[start * width..], dims);
            picked.into()
        };
        Tile { bits: pick(&self.bits), taint: pick(&self.taint) }
    }
}

/// Collects a tile piece by piece, in any order.
pub(crate) struct TileWriter {
    count: usize,
    pub bits: Packed,
    /// Absent until an element is undefined.
    pub taint: Option<Packed>,
}

impl TileWriter {
    /// Every element must then be written.
    pub(crate) fn new(width: usize, count: usize) -> TileWriter {
        TileWriter { count, bits: Packed::unfilled(width, count), taint: None }
    }

    /// Starts from the elements of `tile`.
    pub(crate) fn over(tile: &Tile, width: usize, count: usize) -> TileWriter {
        let taint = (!tile.is_defined()).then(|| tile.taint.to_packed(TAINT_WIDTH, count));
        TileWriter { count, bits: tile.bits.to_packed(width, count), taint }
    }

    /// The taints, unless they are all zero and the ones to be written `are_defined` too.
    fn taints(&mut self, are_defined: bool) -> Option<&mut Packed> {
        if !are_defined && self.taint.is_none() {
            self.taint = Some(Packed::filled(TAINT_WIDTH, self.count, 0));
        }
        self.taint.as_mut()
    }

    #[inline]
    pub(crate) fn set(&mut self, index: usize, bits: u64, taint: u64) {
        self.bits.set(index, bits);
        if let Some(taints) = self.taints(taint == 0) {
            taints.set(index, taint);
        }
    }

    /// Puts the elements of `piece` from `start` on as `dims` say, whose sources must be row-major.
    pub(crate) fn scatter(&mut self, piece: &Tile, start: usize, dims: &[Dim]) {
        let put = |target: &mut Packed, lanes: &Lanes| {
            let width = target.width();
            let source = lanes.packed(width, dims.iter().map(|dim| dim.extent).product());
            strided::copy(width, &mut target.bytes_mut()[start * width..], source.bytes(), dims);
        };
        put(&mut self.bits, &piece.bits);
        if let Some(taints) = self.taints(piece.is_defined()) {
            put(taints, &piece.taint);
        }
    }

    pub(crate) fn finish(self) -> Tile {
        Tile {
            bits: self.bits.into(),
            taint: self.taint.filter(Packed::any).map_or(Lanes::Same(0), Lanes::from),
        }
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
