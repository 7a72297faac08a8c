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

    /// For each element of the tile that `op` accesses, how many elements from the base it lies, if in the tensor.
    pub(crate) fn tile_offsets(&self, op: Op) -> Outcome<Vec<Option<u64>>> {
        let view = self.view(op);
        let tiled = self
            .module
            .tiled_view(self.module.operand(op, Role::View))
            .expect("the verifier saw a tiled view");
        let mut offsets = vec![Some(0u64)];
        for (dim, &index) in self.module.indices(op).iter().enumerate() {
            let (extent, stride) = (view.shape[tiled.dim_map[dim]], view.strides[tiled.dim_map[dim]]);
            let mut along = Vec::with_capacity(tiled.tile_shape[dim]);
            for element in 0..tiled.tile_shape[dim] {
                let position = if tiled.sparse_dim() == Some(dim) {
                    self.defined(op, index, element, "an index")?
                } else {
                    let start =
                        self.defined(op, index, 0, "an index")?.saturating_mul(tiled.step(dim) as u64);
                    start.saturating_add(element as u64)
                };
                if position >= extent && self.checking() && self.module.in_bounds(op, dim) {
                    let problem = format_args!(
                        "the tile reaches position {position} of {extent} along dimension {dim}, against its promise to be in bounds"
                    );
                    return Err(self.error(op, problem));
                }
                along.push((position < extent).then(|| position.wrapping_mul(stride)));
            }
            let outer = std::mem::replace(&mut offsets, Vec::with_capacity(along.len()));
            for outer in outer {
                offsets.extend(along.iter().map(|inner| Some(outer?.wrapping_add((*inner)?))));
            }
        }
        Ok(offsets)
    }
}
