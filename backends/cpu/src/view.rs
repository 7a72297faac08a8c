//! Views, and where the elements of their tiles lie.

use std::rc::Rc;

use smallvec::SmallVec;
use tegula_ir::{Op, Role};

use crate::block::{Block, Outcome};
use crate::value::{Datum, View};

impl Block<'_> {
    pub(crate) fn make_tensor_view(&self, op: Op) -> Outcome<Datum> {
        let ty = self.module.tensor_view(self.module.result(op)).expect("the verifier saw a tensor view");
        let resolve = |sizes: &[Option<i64>], role, name| {
            let mut dynamic = self.module.group(op, role).iter();
            let size = |size: &Option<i64>| match size {
                Some(size) => Ok(*size as u64),
                None => self.defined(op, *dynamic.next().expect("each `?` has its operand"), 0, name),
            };
            sizes.iter().map(size).collect::<Outcome<_>>()
        };
        Ok(Datum::View(Rc::new(View {
            base: self.defined(op, self.module.operand(op, Role::Pointer), 0, "the pointer")?,
            shape: resolve(&ty.shape, Role::Shape, "an extent")?,
            strides: resolve(&ty.strides, Role::Strides, "a stride")?,
        })))
    }

    /// The extents of a tensor view, or of the index space of a tiled one.
    pub(crate) fn view_extents(&self, op: Op) -> SmallVec<[u64; 4]> {
        let shape = &self.view(op).shape;
        let Some(tiled) = self.module.tiled_view(self.module.operand(op, Role::View)) else {
            return shape.clone();
        };
        tiled
            .dim_map
            .iter()
            .enumerate()
            .map(|(dim, &along)| shape[along].div_ceil(tiled.step(dim) as u64))
            .collect()
    }

    /// Where the tile that `op` accesses lies, along each of its dimensions.
    pub(crate) fn axes(&self, op: Op) -> Outcome<SmallVec<[Axis; 4]>> {
        let view = self.view(op);
        let tiled = self
            .module
            .tiled_view(self.module.operand(op, Role::View))
            .expect("the verifier saw a tiled view");
        let mut axes = SmallVec::new();
        for (dim, &index) in self.module.indices(op).iter().enumerate() {
            let (extent, stride) = (view.shape[tiled.dim_map[dim]], view.strides[tiled.dim_map[dim]]);
            let (length, position) =
                (tiled.tile_shape[dim], |element| self.defined(op, index, element, "an index"));
            let positions = if tiled.sparse_dim() == Some(dim) {
                Positions::Listed((0..length).map(position).collect::<Outcome<_>>()?)
            } else {
                Positions::From(position(0)?.saturating_mul(tiled.step(dim) as u64))
            };
            let axis = Axis { length, extent, stride, positions };
            if self.checking()
                && self.module.in_bounds(op, dim)
                && let Some(position) = axis.first_outside()
            {
                let problem = format_args!(
                    "the tile reaches position {position} of {extent} along dimension {dim}, against its promise to be in bounds"
                );
                return Err(self.error(op, problem));
            }
            axes.push(axis);
        }
        Ok(axes)
    }
}

/// One dimension of a tile in a tensor.
pub(crate) struct Axis {
    /// The tile's extent.
    pub length: usize,
    /// The tensor's.
    extent: u64,
    pub stride: u64,
    positions: Positions,
}

enum Positions {
    From(u64),
    Listed(Vec<u64>),
}

impl Axis {
    /// How many elements from the tensor's base the tile's `element` lies, if it is in the tensor.
    pub(crate) fn offset(&self, element: usize) -> Option<u64> {
        let position = match &self.positions {
            Positions::From(start) => start.saturating_add(element as u64),
            Positions::Listed(positions) => positions[element],
        };
        (position < self.extent).then(|| position.wrapping_mul(self.stride))
    }

    /// Where positions follow each other, how many of them are in the tensor.
    pub(crate) fn consecutive(&self) -> Option<usize> {
        let Positions::From(start) = self.positions else { return None };
        Some(self.extent.saturating_sub(start).min(self.length as u64) as usize)
    }

    fn first_outside(&self) -> Option<u64> {
        match &self.positions {
            Positions::From(start) => (self.consecutive()? < self.length).then_some(self.extent.max(*start)),
            Positions::Listed(positions) => {
                positions.iter().copied().find(|&position| position >= self.extent)
            }
        }
    }
}
