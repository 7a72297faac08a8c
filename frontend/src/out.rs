//! Outputs of which each block owns one tile.

use std::marker::PhantomData;

use tegula_ir::{Padding, Signedness::Signed, Tiling, Value};

use crate::tiled::access_hints;
use crate::trace::{self, Handle, Result, Trace};
use crate::view::PerAxis;
use crate::{Elem, Ranked, S0, Scalar, Shape, Tile};

/// An output, cut into tiles of shape `S`, as one block sees it: the block can reach its own tile and no other.
///
/// The grid has one block for each tile.
#[derive(Debug)]
pub struct Out<E, S> {
    tensor: Handle,
    tiled: Handle,
    index: Vec<Handle>,
    shape: S,
    latency: Option<i32>,
    allow_tma: Option<bool>,
    marker: PhantomData<E>,
}

/// How block numbers map to tiles.
#[derive(Clone, Debug, Default)]
pub(crate) struct TileOrder {
    /// For each axis, whether it has just one tile.
    pub single: PerAxis<bool>,
    /// Blocks go down this many rows of tiles before moving to the next column.
    pub group: u32,
}

impl<E: Elem, S: Shape> Out<E, S> {
    #[track_caller]
    pub(crate) fn new(tensor: Handle, shape: S, order: &TileOrder) -> Self {
        let (tiled, index) = trace::with(|t| {
            let info = t.tensor(tensor)?;
            let tiled = t.b.make_tiled_view(
                info.view,
                shape.as_slice(),
                Tiling::Partition,
                Some(Padding::Zero),
                None,
            )?;
            let counts = t.counts(&info, tiled)?;
            let index = tile_index(t, &counts, order)?;
            for (&index, &count) in index
                .iter()
                .zip(&counts)
                .filter(|pair| t.module().constant(*pair.0).is_none())
                .collect::<Vec<_>>()
            {
                t.facts.ranges.insert(index, (0, t.range(index).1.min(t.range(count).1 - 1).max(0)));
                t.facts.bounds.insert(index, count);
            }
            Ok((t.handle(tiled), index.into_iter().map(|index| t.handle(index)).collect()))
        })
        .unwrap_or_default();
        Out { tensor, tiled, index, shape, latency: None, allow_tma: None, marker: PhantomData }
    }

    /// The shape of its tiles.
    pub fn shape(&self) -> S {
        self.shape
    }

    /// Which tile is this block's.
    pub fn index<const R: usize>(&self) -> [Scalar<i32>; R]
    where
        S: Ranked<R>,
    {
        std::array::from_fn(|axis| Tile::from_handle(self.index.get(axis).copied().unwrap_or_default(), S0))
    }

    /// The whole tensor's extent along `axis`.
    #[track_caller]
    pub fn extent(&self, axis: usize) -> Scalar<i32> {
        Tile::from_builder_step(S0, |t| t.extent(self.tensor, axis))
    }

    /// A hint for the accesses that follow: how slow they are, from 1 to 10.
    pub fn latency(&mut self, latency: u8) -> &mut Self {
        self.latency = Some(latency.into());
        self
    }

    /// A hint for the accesses that follow: whether they may use TMA.
    pub fn allow_tma(&mut self, allow: bool) -> &mut Self {
        self.allow_tma = Some(allow);
        self
    }

    /// Stores `tile`, or with none loads.
    fn access(&self, t: &mut Trace, tile: Option<Handle>) -> Result<Value> {
        let (tiled, index) = (t.value(self.tiled)?, t.values(self.index.iter().copied())?);
        let tile = tile.map(|tile| t.value(tile)).transpose()?;
        t.ordered(t.tensor(self.tensor)?.chain, |b| {
            let b = b.with(access_hints(self.latency, self.allow_tma));
            match tile {
                Some(tile) => b.store_view(tile, tiled, &index),
                None => b.load_view(tiled, &index),
            }
        })
    }

    /// What this block's tile holds now, with zeros past the tensor's edge.
    #[track_caller]
    pub fn load(&self) -> Tile<E, S> {
        Tile::from_builder_step(self.shape, |t| self.access(t, None))
    }

    /// Writes this block's tile, as far as it lies inside the tensor.
    #[track_caller]
    pub fn store(&mut self, tile: Tile<E, S>) {
        trace::with(|t| self.access(t, Some(tile.handle)));
    }
}

/// The tile of this block: row-major, except for groups of rows in the last two axes.
fn tile_index(t: &mut Trace, counts: &[Value], order: &TileOrder) -> Result<Vec<Value>> {
    let (mut rest, b) = (crate::system::block_ids(t)?[0], &mut t.b);
    let mut index = vec![b.scalar(0)?; counts.len()];
    let mut axes: Vec<_> = (0..counts.len()).filter(|&axis| !order.single[axis]).collect();
    if let [.., row, column] = axes[..]
        && order.group > 1
        && row + 2 == counts.len()
    {
        axes.truncate(axes.len() - 2);
        let (group, mut within) = (b.scalar(order.group as i32)?, rest);
        if !axes.is_empty() {
            let matrix = b.muli(counts[row], counts[column])?;
            (within, rest) = (b.remi(rest, matrix, Signed)?, b.divi(rest, matrix, Signed)?);
        }
        let band = b.muli(group, counts[column])?;
        let (bands_above, in_band) = (b.divi(within, band, Signed)?, b.remi(within, band, Signed)?);
        let first_row = b.muli(bands_above, group)?;
        let rows_left = b.subi(counts[row], first_row)?;
        let height = b.mini(rows_left, group, Signed)?;
        let down = b.remi(in_band, height, Signed)?;
        (index[row], index[column]) = (b.addi(first_row, down)?, b.divi(in_band, height, Signed)?);
    }
    while let Some(axis) = axes.pop() {
        (index[axis], rest) = match axes.is_empty() {
            true => (rest, rest),
            false => (b.remi(rest, counts[axis], Signed)?, b.divi(rest, counts[axis], Signed)?),
        };
    }
    Ok(index)
}

impl<E, S> Out<E, S> {
    #[doc(hidden)]
    pub fn identity(&self) -> u64 {
        self.tiled.identity()
    }
}
