//! Types. A module interns them, so two [`Type`] handles of one module are equal exactly when the types are.

mod check;
mod scalar;
mod shape;
mod view;

pub(crate) use check::is_permutation;
pub use scalar::{Element, PointerKind, PointerType, ScalarType};
pub use shape::Shape;
pub(crate) use shape::element_count;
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

/// An array value. Every extent is a power of two; a scalar is a tile of rank 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TileType {
    /// The extents, outermost first.
    pub shape: Shape,
    /// What each element is.
    pub element: Element,
}

impl TileType {
    /// The tile type of this shape and element.
    pub fn new(shape: &[usize], element: impl Into<Element>) -> Self {
        Self { shape: shape.into(), element: element.into() }
    }

    /// The number of elements.
    pub fn element_count(&self) -> usize {
        element_count(&self.shape)
    }
}

/// What a [`Type`] stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TypeData {
    /// `tile<4x8xf32>`.
    Tile(TileType),
    /// `token`: orders memory ops.
    Token,
    /// `tensor_view<?x?xf32, strides=[?,1]>`.
    TensorView(TensorView),
    /// `partition_view`, `strided_view` or `gather_scatter_view`.
    TiledView(TiledView),
    /// A number or pointer type outside a tile. Only a parameter of a `testing$func` can have it.
    Bare(Element),
    /// A type that is not known yet, or only in part. Each value of such a type is a variable of its own for
    /// type inference to solve.
    Open(OpenType),
}

/// What is known of an open type: `_`, `tile<*xf32>` or `tile<4x8x_>`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct OpenType {
    /// The shape, if it is known.
    pub shape: Option<Shape>,
    /// The element type, if it is known.
    pub element: Option<Element>,
}

/// A tile type if both parts are known, else an open type.
impl From<OpenType> for TypeData {
    fn from(known: OpenType) -> Self {
        match known {
            OpenType { shape: Some(shape), element: Some(element) } => {
                Self::Tile(TileType { shape, element })
            }
            _ => Self::Open(known),
        }
    }
}

impl TypeData {
    /// The tile type of this shape and element.
    pub fn tile(shape: &[usize], element: impl Into<Element>) -> Self {
        Self::Tile(TileType::new(shape, element))
    }

    /// The tile type, if this is one.
    pub fn as_tile(&self) -> Option<&TileType> {
        match self {
            Self::Tile(tile) => Some(tile),
            _ => None,
        }
    }

    /// Whether type inference has yet to solve it.
    pub fn is_open(&self) -> bool {
        matches!(self, Self::Open(_))
    }

    /// What is known of a tile or open type.
    pub fn known_tile(&self) -> Option<OpenType> {
        match self {
            Self::Tile(tile) => {
                Some(OpenType { shape: Some(tile.shape.clone()), element: Some(tile.element) })
            }
            Self::Open(known) => Some(known.clone()),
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
            Self::Open(known) => known.element,
            _ => self.as_tensor_view().map(|tensor| tensor.element.into()),
        }
    }
}
