//! Views of global memory.

use super::{PointerKind, ScalarType, Shape};
use crate::arena::keywords;

/// A strided array in global memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TensorView {
    /// What each element is.
    pub element: ScalarType,
    /// The extents; `None` where `make_tensor_view` takes one as an operand.
    pub shape: Vec<Option<i64>>,
    /// The strides, in elements; `None` where `make_tensor_view` takes one as an operand.
    pub strides: Vec<Option<i64>>,
    /// How the memory is mapped, if the type says.
    pub pointer_kind: Option<PointerKind>,
}

impl TensorView {
    /// A view of memory whose mapping the type does not say.
    pub fn new(element: ScalarType, shape: Vec<Option<i64>>, strides: Vec<Option<i64>>) -> Self {
        Self { element, shape, strides, pointer_kind: None }
    }
}

keywords! {
    /// What a load gives for elements outside the tensor.
    #[non_exhaustive]
    Padding {
        /// Zero.
        Zero = "zero",
        /// Negative zero.
        NegZero = "neg_zero",
        /// A NaN.
        Nan = "nan",
        /// Positive infinity.
        PosInf = "pos_inf",
        /// Negative infinity.
        NegInf = "neg_inf",
    }
}

impl Padding {
    /// The number that it stands for.
    pub const fn value(self) -> f64 {
        match self {
            Self::Zero => 0.0,
            Self::NegZero => -0.0,
            Self::Nan => f64::NAN,
            Self::PosInf => f64::INFINITY,
            Self::NegInf => f64::NEG_INFINITY,
        }
    }
}

/// How a [`TiledView`] turns indices into positions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tiling {
    /// `partition_view`: tiles lie side by side, so an index counts whole tiles.
    Partition,
    /// `strided_view`: tiles may overlap or leave gaps.
    Strided {
        /// The elements from one tile's start to the next, for each tile dimension.
        traversal_strides: Shape,
    },
    /// `gather_scatter_view`: indices count elements, and one of them is a 1-D tile.
    GatherScatter {
        /// The dimension whose index is a tile, with one position for each slice.
        sparse_dim: usize,
    },
}

impl Tiling {
    /// The name of the view type in text.
    pub const fn type_name(&self) -> &'static str {
        match self {
            Self::Partition => "partition_view",
            Self::Strided { .. } => "strided_view",
            Self::GatherScatter { .. } => "gather_scatter_view",
        }
    }
}

/// A tensor view cut into tiles: the one form of the three view types that loads and stores take.
///
/// Element `e` of the tile at `index` lies, along tensor dimension `dim_map[d]`, at
/// `index[d] * step(d) + e[d]`; along the sparse dimension of a gather-scatter view, at `index[d][e[d]]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TiledView {
    /// The extents of one tile.
    pub tile_shape: Shape,
    /// The tensor that is tiled.
    pub tensor: TensorView,
    /// The tensor dimension of each tile dimension. The identity for a gather-scatter view.
    pub dim_map: Shape,
    /// What loads give outside the tensor; unspecified if `None`.
    pub padding: Option<Padding>,
    /// Which of the three view types this is.
    pub tiling: Tiling,
}

impl TiledView {
    /// A view with no padding value, whose dimensions are the tensor's in order.
    pub fn new(tensor: TensorView, tile_shape: &[usize], tiling: Tiling) -> Self {
        let dim_map = (0..tile_shape.len()).collect();
        Self { tile_shape: tile_shape.into(), tensor, dim_map, padding: None, tiling }
    }

    /// The elements that one step of the index moves along tile dimension `dim`.
    pub fn step(&self, dim: usize) -> usize {
        match &self.tiling {
            Tiling::Partition => self.tile_shape[dim],
            Tiling::Strided { traversal_strides } => traversal_strides[dim],
            Tiling::GatherScatter { .. } => 1,
        }
    }

    /// The sparse dimension of a gather-scatter view.
    pub fn sparse_dim(&self) -> Option<usize> {
        match self.tiling {
            Tiling::GatherScatter { sparse_dim } => Some(sparse_dim),
            _ => None,
        }
    }
}
