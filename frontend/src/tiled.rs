//! Tensors cut into tiles, and their loads and stores.

use std::marker::PhantomData;
use std::ops::Deref;

use tegula_ir::{AtomicMode, Attr, Hints, Padding, ScalarType, Tiling, Value};

use crate::ranges::Count;
use crate::tensor::TensorInfo;
use crate::trace::{self, Chain, Handle, Result, Trace, refuse};
use crate::{Dyn, Elem, Operand, Out, Ranked, S0, Scalar, Tensor, TensorMut, Tile};

impl Trace {
    /// How many tiles a tiled view of `tensor` has along each of its own axes.
    pub fn counts(&mut self, tensor: &TensorInfo, tiled: Value) -> Result<Vec<Value>> {
        let values = self.b.get_index_space_shape(tiled, ScalarType::I32)?;
        for (&value, count) in values.iter().zip(self.tilings(tensor, tiled)) {
            let ((low, high), step) = (self.range(count.extent), count.step as i128);
            self.facts.counts.insert(value, count);
            self.facts.ranges.insert(value, ((low + step - 1) / step, (high + step - 1) / step));
        }
        Ok(values)
    }

    fn tilings(&self, tensor: &TensorInfo, tiled: Value) -> Vec<Count> {
        let axes = self.module().tiled_view(tiled).into_iter().flat_map(|view| {
            view.dim_map
                .iter()
                .enumerate()
                .map(|(axis, &own)| Count { extent: tensor.extents[own], step: view.step(axis) })
        });
        axes.collect()
    }
}

impl<E: Elem, const R: usize, X> Tensor<E, R, X> {
    /// It, cut into adjacent tiles. Where one reaches past the edge, loads give zero.
    #[track_caller]
    pub fn tiles<S: Ranked<R>>(&self, shape: S) -> Tiles<E, S, R> {
        let (tiled, order, marker) = (Handle::default(), std::array::from_fn(|axis| axis), PhantomData);
        let (padding, steps, latency, allow_tma) = (Padding::Zero, None, None, None);
        Tiles { tensor: self.view, tiled, shape, order, padding, steps, latency, allow_tma, marker }.viewed()
    }

    /// One element. Its index is checked as a tile's is.
    #[track_caller]
    pub fn get(&self, index: [impl Operand<i32, S0>; R]) -> Scalar<E> {
        self.tiles(Dyn([1; R])).load(index).reshape(S0)
    }

    /// The tile with the shape and the index of this block's tile of `out`.
    #[track_caller]
    pub fn load_like<S: Ranked<R>>(&self, out: &Out<impl Elem, S>) -> Tile<E, S> {
        self.tiles(out.shape()).load(out.index())
    }
}

impl<E: Elem, const R: usize, X> TensorMut<E, R, X> {
    /// `tiles`, which must be of this tensor, for writing.
    #[track_caller]
    pub fn writable<S: Ranked<R>>(&self, tiles: Tiles<E, S, R>) -> TilesMut<E, S, R> {
        trace::with(|_| {
            if tiles.tensor == self.view { Ok(()) } else { refuse("these are the tiles of another tensor") }
        });
        TilesMut(tiles)
    }

    /// It, cut into adjacent tiles, for writing.
    #[track_caller]
    pub fn tiles_mut<S: Ranked<R>>(&self, shape: S) -> TilesMut<E, S, R> {
        TilesMut(self.tiles(shape))
    }
}

/// A tensor cut into tiles of shape `S`. An index counts tiles, and is checked unless that is proved needless.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Tiles<E, S, const R: usize> {
    tensor: Handle,
    tiled: Handle,
    shape: S,
    order: [usize; R],
    padding: Padding,
    steps: Option<[usize; R]>,
    latency: Option<i32>,
    allow_tma: Option<bool>,
    marker: PhantomData<E>,
}

/// The hints of a load or store.
pub(crate) fn access_hints(latency: Option<i32>, allow_tma: Option<bool>) -> Attr {
    let hints = latency
        .into_iter()
        .fold(Hints::default(), |hints, latency| hints.with("default", "latency", latency));
    Attr::Hints(allow_tma.into_iter().fold(hints, |hints, allow| hints.with("default", "allow_tma", allow)))
}

impl<E: Elem, S: Ranked<R>, const R: usize> Tiles<E, S, R> {
    fn view(&self, t: &mut Trace, tiling: Tiling) -> Result<Value> {
        t.b.make_tiled_view(
            t.value(self.tensor)?,
            self.shape.as_slice(),
            tiling,
            Some(self.padding),
            Some(&self.order),
        )
    }

    #[track_caller]
    fn viewed(self) -> Self {
        let tiling = self
            .steps
            .map_or(Tiling::Partition, |steps| Tiling::Strided { traversal_strides: steps[..].into() });
        Tiles { tiled: trace::emit(|t| self.view(t, tiling)), ..self }
    }

    /// What loads give past the tensor's edge.
    #[track_caller]
    pub fn padded(self, padding: Padding) -> Self {
        Tiles { padding, ..self }.viewed()
    }

    /// The tensor's axis for each axis of the tiles and their index: `[1, 0]` reads a matrix transposed.
    #[track_caller]
    pub fn dim_map(self, order: [usize; R]) -> Self {
        Tiles { order, ..self }.viewed()
    }

    /// Tiles that start this far apart, and so may overlap or leave gaps.
    #[track_caller]
    pub fn stepped(self, steps: [usize; R]) -> Self {
        Tiles { steps: Some(steps), ..self }.viewed()
    }

    /// A hint: how slow these accesses are, from 1 to 10.
    pub fn latency(self, latency: u8) -> Self {
        Tiles { latency: Some(latency.into()), ..self }
    }

    /// A hint: whether these accesses may use TMA.
    pub fn allow_tma(self, allow: bool) -> Self {
        Tiles { allow_tma: Some(allow), ..self }
    }

    /// How many tiles there are along `axis`.
    #[track_caller]
    pub fn count(&self, axis: usize) -> Scalar<i32> {
        Tile::from_builder_step(S0, |t| {
            t.extent(self.tensor, axis)?;
            Ok(t.counts(&t.tensor(self.tensor)?, t.value(self.tiled)?)?[axis])
        })
    }

    /// The chain of the tensor, the view and the checked index. `sparse` gives a whole tile of indices for one axis.
    fn locate(
        &self,
        t: &mut Trace,
        index: &[impl Operand<i32, S0>],
        sparse: Option<(usize, Handle)>,
    ) -> Result<(Chain, Value, Vec<Value>)> {
        let tensor = t.tensor(self.tensor)?;
        let tiled = match sparse {
            Some((sparse_dim, _)) => self.view(t, Tiling::GatherScatter { sparse_dim })?,
            None => t.value(self.tiled)?,
        };
        let mut values = vec![];
        for (axis, (index, count)) in index.iter().zip(t.tilings(&tensor, tiled)).enumerate() {
            values.push(match sparse {
                Some((sparse_axis, positions)) if sparse_axis == axis => t.value(positions)?,
                _ => index
                    .value(t, S0)
                    .and_then(|index| t.check_index(index, count.extent, count.step, axis).map(|()| index))?,
            });
        }
        Ok((tensor.chain, tiled, values))
    }

    #[track_caller]
    fn loaded(&self, index: &[impl Operand<i32, S0>], sparse: Option<(usize, Handle)>) -> Tile<E, S> {
        Tile::from_builder_step(self.shape, |t| {
            let (chain, tiled, index) = self.locate(t, index, sparse)?;
            t.ordered(chain, |b| b.with(access_hints(self.latency, self.allow_tma)).load_view(tiled, &index))
        })
    }

    /// Loads one tile.
    #[track_caller]
    pub fn load(&self, index: [impl Operand<i32, S0>; R]) -> Tile<E, S> {
        self.loaded(&index, None)
    }

    /// Loads the slices at `positions` along `axis`, such as the rows of an embedding table. On the other axes
    /// the tile starts at the element that `start` gives.
    #[track_caller]
    pub fn gather(
        &self,
        axis: usize,
        positions: Tile<i32, impl Ranked<1>>,
        start: [impl Operand<i32, S0>; R],
    ) -> Tile<E, S> {
        self.loaded(&start, Some((axis, positions.handle)))
    }
}

/// The tiles of a [`TensorMut`]. What lies past the tensor's edge is not written.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct TilesMut<E, S, const R: usize>(Tiles<E, S, R>);

impl<E, S, const R: usize> Deref for TilesMut<E, S, R> {
    type Target = Tiles<E, S, R>;

    fn deref(&self) -> &Tiles<E, S, R> {
        &self.0
    }
}

impl<E: Elem, S: Ranked<R>, const R: usize> TilesMut<E, S, R> {
    /// Stores one tile.
    ///
    /// # Safety
    /// No other block may access those elements, unless an acquire and a release order the two.
    #[track_caller]
    #[allow(unsafe_code, reason = "declares an obligation; does nothing unsafe on the host")]
    pub unsafe fn store(&self, index: [impl Operand<i32, S0>; R], tile: Tile<E, S>) {
        trace::with(|t| {
            let ((chain, tiled, index), tile) = (self.locate(t, &index, None)?, t.value(tile.handle)?);
            t.ordered(chain, |b| {
                b.with(access_hints(self.latency, self.allow_tma)).store_view(tile, tiled, &index)
            })
        });
    }

    /// Atomically combines `tile` into one tile. `Add`, `Max` and `Min` follow the element type.
    #[track_caller]
    pub fn combine(&self, mode: AtomicMode, index: [impl Operand<i32, S0>; R], tile: Tile<E, S>) {
        trace::with(|t| {
            let ((chain, _, index), tile) = (self.locate(t, &index, None)?, t.value(tile.handle)?);
            // An atomic's view may not have a padding value.
            let tiling = t
                .module()
                .tiled_view(t.value(self.tiled)?)
                .map_or(Tiling::Partition, |view| view.tiling.clone());
            let tiled = t.b.make_tiled_view(
                t.value(self.tensor)?,
                self.shape.as_slice(),
                tiling,
                None,
                Some(&self.order),
            )?;
            t.ordered(chain, |b| b.atomic_red_view(tiled, &index, crate::places::mode_for::<E>(mode), tile))
        });
    }
}

impl<E, S, const R: usize> Tiles<E, S, R> {
    pub(crate) fn identity(&self) -> u64 {
        self.tiled.identity()
    }
}
