//! A view, traced back to the values that it was made from.

use smallvec::SmallVec;
use tegula_ir::{Assumption, Diagnostic, Module, Op, OpKind, Role, Value};

use crate::analysis::axis::Axes;

/// An extent or a stride. A value is read as unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Static(u64),
    Dynamic(Value),
}

impl Size {
    /// The power of two that is known to divide it.
    pub fn zeros(self, axes: &Axes) -> u32 {
        match self {
            Size::Static(size) => size.trailing_zeros(),
            Size::Dynamic(value) => axes[value].zeros(),
        }
    }

    pub fn value(self) -> Option<Value> {
        match self {
            Size::Static(_) => None,
            Size::Dynamic(value) => Some(value),
        }
    }
}

/// A tensor in global memory, with its dimensions in the order of the tile's where the view is tiled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub base: Value,
    pub base_zeros: u32,
    pub extents: SmallVec<[Size; 4]>,
    pub strides: SmallVec<[Size; 4]>,
}

impl Tensor {
    /// The tensor under the view operand of `user`.
    pub fn of(m: &Module, axes: &Axes, user: Op) -> Result<Tensor, Diagnostic> {
        let view = m.operand(user, Role::View);
        let (mut source, mut assumed_zeros) = (view, 0);
        let (maker, ty) = loop {
            match (m.def_op(source).filter(|&op| m.regions(op).is_empty()), m.tensor_view(source)) {
                (Some(op), Some(ty)) if m.kind(op) == OpKind::MakeTensorView => break (op, ty),
                (Some(op), _) => {
                    if let Some(Assumption::DivBy { divisor, .. }) = m.assumption(op) {
                        assumed_zeros = assumed_zeros.max(divisor.trailing_zeros());
                    }
                    source = m.operands(op)[0];
                }
                _ => return Err(m.error(user, "its view does not come straight from `make_tensor_view`")),
            }
        };
        let sizes = |declared: &[Option<i64>], role| {
            let mut given = m.group(maker, role).iter().map(|&value| match axes[value].constant() {
                Some(constant) => Size::Static(constant as u64 & m.scalar_type(value).mask()),
                None => Size::Dynamic(value),
            });
            let size =
                |size: &Option<i64>| size.map(|size| Size::Static(size as u64)).or_else(|| given.next());
            let sizes: SmallVec<[Size; 4]> = declared.iter().filter_map(size).collect();
            match m.tiled_view(view) {
                Some(tiled) => tiled.dim_map.iter().map(|&dim| sizes[dim]).collect(),
                None => sizes,
            }
        };
        let base = m.operand(maker, Role::Pointer);
        Ok(Tensor {
            base,
            base_zeros: axes[base].zeros().max(assumed_zeros),
            extents: sizes(&ty.shape, Role::Shape),
            strides: sizes(&ty.strides, Role::Strides),
        })
    }

    /// Every value that it is made from.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        let sizes = self.extents.iter().chain(&self.strides).filter_map(|size| size.value());
        std::iter::once(self.base).chain(sizes)
    }
}
