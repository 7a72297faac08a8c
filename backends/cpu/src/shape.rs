//! Ops that make tiles or move their elements.

use smallvec::SmallVec;
use tegula_ir::{Op, Role};

use crate::block::{Block, Outcome};
use crate::value::{Lanes, Tile, row_major_strides};

/// Maps a row-major index in a tile of `shape` to the sum of its coordinates times `strides`.
fn strided(shape: &[usize], strides: impl IntoIterator<Item = usize>) -> impl Fn(usize) -> usize {
    let dims = row_major_strides(shape).into_iter().zip(shape).zip(strides);
    let dims = dims.filter(|&((_, &extent), stride)| extent > 1 && stride > 0);
    let dims: SmallVec<[_; 4]> =
        dims.map(|((own, extent), stride)| (own.ilog2(), extent - 1, stride)).collect();
    move |index| dims.iter().map(|(shift, mask, stride)| (index >> shift & mask) * stride).sum()
}

impl Block<'_> {
    /// The result of `op`, whose elements lie at `start` and `strides` in its first operand.
    fn restride(&self, op: Op, start: usize, strides: impl IntoIterator<Item = usize>) -> Tile {
        let (source, result) = (self.tile(self.module.operands(op)[0]), self.module.result(op));
        let offset = strided(self.module.shape(result), strides);
        Tile::gather(self.module.element_count(result), &[source], |index| (0, start + offset(index)))
    }

    fn source_shape(&self, op: Op) -> &[usize] {
        self.module.shape(self.module.operands(op)[0])
    }

    pub(crate) fn constant(&self, op: Op) -> Tile {
        let dense = self.module.dense(op).expect("a verified constant has a value");
        Tile::defined(Lanes::from_fn(dense.stored_count(), |index| dense.bits(index)))
    }

    pub(crate) fn broadcast(&self, op: Op) -> Tile {
        let shape = self.source_shape(op);
        let strides = row_major_strides(shape).into_iter().zip(shape);
        self.restride(op, 0, strides.map(|(stride, &extent)| if extent == 1 { 0 } else { stride }))
    }

    pub(crate) fn permute(&self, op: Op) -> Tile {
        let strides = row_major_strides(self.source_shape(op));
        self.restride(op, 0, self.module.permutation(op).iter().map(|&dim| strides[dim]))
    }

    pub(crate) fn cat(&self, op: Op) -> Tile {
        let [lhs, rhs] = [Role::Lhs, Role::Rhs].map(|role| self.module.operand(op, role));
        let [left, right] =
            [lhs, rhs].map(|side| self.module.shape(side)[self.module.dim(op)..].iter().product::<usize>());
        Tile::gather(
            self.module.element_count(self.module.result(op)),
            &[self.tile(lhs), self.tile(rhs)],
            |index| {
                let (run, within) = (index / (left + right), index % (left + right));
                if within < left { (0, run * left + within) } else { (1, run * right + within - left) }
            },
        )
    }

    /// The row-major index in `whole` of the first element of the slice that `op` indexes.
    fn slice_start(&self, op: Op, whole: &[usize], slice: &[usize]) -> Outcome<usize> {
        let mut start = 0;
        for (dim, &index) in self.module.indices(op).iter().enumerate() {
            let (index, slices) = (self.defined(op, index, 0, "an index")?, whole[dim] / slice[dim]);
            if index >= slices as u64 {
                return Err(self.error(
                    op,
                    format_args!("index {index} is out of bounds: dimension {dim} has {slices} slices"),
                ));
            }
            start = start * whole[dim] + index as usize * slice[dim];
        }
        Ok(start)
    }

    pub(crate) fn extract(&self, op: Op) -> Outcome<Tile> {
        let whole = self.source_shape(op);
        let start = self.slice_start(op, whole, self.module.shape(self.module.result(op)))?;
        Ok(self.restride(op, start, row_major_strides(whole)))
    }

    pub(crate) fn insert(&self, op: Op) -> Outcome<Tile> {
        let module = self.module;
        let [whole, slice] = [Role::Destination, Role::Source].map(|role| module.operand(op, role));
        let start = self.slice_start(op, module.shape(whole), module.shape(slice))?;
        let offset = strided(module.shape(slice), row_major_strides(module.shape(whole)));
        let mut origins: Vec<_> = (0..module.element_count(whole)).map(|index| (0, index)).collect();
        (0..module.element_count(slice)).for_each(|index| origins[start + offset(index)] = (1, index));
        Ok(Tile::gather(origins.len(), &[self.tile(whole), self.tile(slice)], |index| origins[index]))
    }

    /// `pack` and `unpack`: the same little-endian bits, cut into elements of another width.
    pub(crate) fn repack(&self, op: Op) -> Tile {
        let (source, result) = (self.module.operands(op)[0], self.module.result(op));
        let [from, to] = [source, result].map(|value| self.module.element(value).bits() as usize);
        let (tile, count, mask) =
            (self.tile(source), self.module.element_count(result), u64::MAX >> (64 - to));
        let parts = |index: usize| index * to / from..((index + 1) * to).div_ceil(from);
        let bits = Lanes::from_fn(count, |index| {
            let joined = parts(index)
                .rev()
                .fold(0u64, |bits, part| bits.unbounded_shl(from as u32) | tile.bits.get(part));
            joined >> (index * to % from) & mask
        });
        if tile.is_defined() {
            return Tile::defined(bits);
        }
        Tile {
            bits,
            taint: Lanes::from_fn(count, |index| {
                parts(index).map(|part| tile.taint.get(part)).max().unwrap_or(0)
            }),
        }
    }
}
