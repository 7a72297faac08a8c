//! Ops that make tiles or move their elements.

use tegula_ir::{Op, Role};

use crate::block::{Block, Outcome};
use crate::lanes::{Lanes, Packed};
use crate::strided::dims;
use crate::value::{TAINT_WIDTH, Tile, TileWriter, row_major_strides};

impl Block<'_> {
    /// The result of `op`, whose elements lie at `start` and `strides` in its first operand.
    fn restride(&self, op: Op, start: usize, strides: impl IntoIterator<Item = usize>) -> Tile {
        let shape = self.module.shape(self.module.result(op));
        self.tile(self.module.operands(op)[0]).gather(start, &dims(shape, row_major_strides(shape), strides))
    }

    fn source_shape(&self, op: Op) -> &[usize] {
        self.module.shape(self.module.operands(op)[0])
    }

    pub(crate) fn constant(&self, op: Op) -> Tile {
        let dense = self.module.dense(op).expect("a verified constant has a value");
        let width = self.width(self.module.result(op));
        Tile::defined(Lanes::from_fn(width, dense.stored_count(), |index| dense.bits(index)))
    }

    pub(crate) fn iota(&self, op: Op) -> Tile {
        let result = self.module.result(op);
        Tile::defined(Lanes::from_fn(self.width(result), self.module.element_count(result), |i| i as u64))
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
        let (module, result) = (self.module, self.module.result(op));
        let (strides, dim) = (row_major_strides(module.shape(result)), module.dim(op));
        let (mut whole, mut start) = (TileWriter::new(self.width(result), module.element_count(result)), 0);
        for side in [Role::Lhs, Role::Rhs].map(|role| module.operand(op, role)) {
            let shape = module.shape(side);
            whole.scatter(self.tile(side), start, &dims(shape, strides.clone(), row_major_strides(shape)));
            start += shape[dim] * strides[dim];
        }
        whole.finish()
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
        let [outer, inner] = [whole, slice].map(|value| row_major_strides(module.shape(value)));
        let mut result = TileWriter::over(self.tile(whole), self.width(whole), module.element_count(whole));
        result.scatter(self.tile(slice), start, &dims(module.shape(slice), outer, inner));
        Ok(result.finish())
    }

    /// `pack` and `unpack`: the same little-endian bits, cut into elements of another width.
    pub(crate) fn repack(&self, op: Op) -> Tile {
        let (source, result) = (self.module.operands(op)[0], self.module.result(op));
        let [from, to] = [source, result].map(|value| self.module.element(value).bits() as usize);
        let (tile, count, mask) =
            (self.tile(source), self.module.element_count(result), u64::MAX >> (64 - to));
        let parts = |index: usize| index * to / from..((index + 1) * to).div_ceil(from);
        let bits = match &tile.bits {
            Lanes::Each(packed) if from.min(to) >= 8 => {
                let mut repacked = Packed::unfilled(to / 8, count);
                repacked.bytes_mut().copy_from_slice(packed.bytes());
                repacked.into()
            }
            _ => Lanes::from_fn(self.width(result), count, |index| {
                let joined = parts(index)
                    .rev()
                    .fold(0u64, |bits, part| bits.unbounded_shl(from as u32) | tile.bits.get(part));
                joined >> (index * to % from) & mask
            }),
        };
        if tile.is_defined() {
            return Tile::defined(bits);
        }
        Tile {
            bits,
            taint: Lanes::from_fn(TAINT_WIDTH, count, |index| {
                parts(index).map(|part| tile.taint.get(part)).max().unwrap_or(0)
            }),
        }
    }
}
