//! Types. A module interns them, so two [`Type`] handles of one module are equal exactly when the types are.

mod check;
mod scalar;
mod view;

pub use scalar::{Element, PointerKind, PointerType, ScalarType};
pub use view::{Padding, TensorView, TiledView, Tiling};

use crate::arena::handle;

handle! {
    /// A type interned in a module. [`Module::type_data`](crate::Module::type_data) says what it is.
    Type
}

impl Type {
    /// `token`, in every module.
    pub const TOKEN: Type = Type(0);
    /// The open type `_`, in every module.
    pub const OPEN: Type = Type(1);
}

/// The extents of a tile, outermost first.
pub type Shape = smallvec::SmallVec<[usize; 4]>;

/// An array value. Every extent is a power of two; a scalar is a tile of rank 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TileType {
    /// The extents, outermost first.
    pub shape: Shape,
    /// What each element is.
    pub element: Element,
}

impl TileType {
    /// The number of elements.
    pub fn element_count(&self) -> usize {
        self.shape.iter().fold(1, |count: usize, &extent| count.saturating_mul(extent))
    }
}

/// What a [`Type`] stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TypeData {
    /// `tile<4x8xf32>`.
    Tile(TileType),
    /// `token`: orders memory ops.
    Token,
    /// `tensor_view<?x?xf32, strides=[?,1]>`.
    TensorView(TensorView),
    /// `partition_view`, `strided_view` or `gather_scatter_view`.
    TiledView(TiledView),
    /// `_`: not known yet. Each value of this type is a variable of its own for type inference to solve.
    Open,
}

impl TypeData {
    /// The tile type of this shape and element.
    pub fn tile(shape: &[usize], element: impl Into<Element>) -> Self {
        Self::Tile(TileType { shape: shape.into(), element: element.into() })
    }

    /// The tile type, if this is one.
    pub fn as_tile(&self) -> Option<&TileType> {
        match self {
            Self::Tile(tile) => Some(tile),
            _ => None,
        }
    }

    /// The tensor view that this is, or that this tiles.
    pub fn as_tensor_view(&self) -> Option<&TensorView> {
        match self {
            Self::TensorView(tensor) => Some(tensor),
            Self::TiledView(view) => Some(&view.tensor),
            _ => None,
        }
    }

    /// The partition, strided or gather-scatter view, if this is one.
    pub fn as_tiled_view(&self) -> Option<&TiledView> {
        match self {
            Self::TiledView(view) => Some(view),
            _ => None,
        }
    }

    /// The shape of a tile, or of the tiles of a tiled view; empty for anything else.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Tile(tile) => &tile.shape,
            Self::TiledView(view) => &view.tile_shape,
            _ => &[],
        }
    }

    /// The element of a tile or view.
    pub fn element(&self) -> Option<Element> {
        match self {
            Self::Tile(tile) => Some(tile.element),
            _ => self.as_tensor_view().map(|tensor| tensor.element.into()),
        }
    }
}
