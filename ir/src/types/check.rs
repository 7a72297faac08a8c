//! The rules that a type must follow by itself.

use super::{Element, Padding, ScalarType, TensorView, TiledView, Tiling, TypeData};
use crate::limits::{MAX_RANK, MAX_TILE_ELEMENTS};

impl TypeData {
    /// Says what is wrong with this type, if anything.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), String> {
        match self {
            Self::Tile(tile) => check_tile(&tile.shape, tile.element),
            Self::TensorView(tensor) => check_tensor(tensor),
            Self::TiledView(view) => check_tiled(view),
            Self::Open(known) => {
                known.shape.as_ref().map_or(Ok(()), |shape| check_tile(shape, ScalarType::I8.into()))
            }
            Self::Bare(element) => check_tile(&[2], *element),
            Self::Token => Ok(()),
        }
    }
}

fn check_rank(rank: usize) -> Result<(), String> {
    ensure!(rank <= MAX_RANK, "rank {rank} is over the limit of {MAX_RANK}");
    Ok(())
}

fn check_tile(shape: &[usize], element: Element) -> Result<(), String> {
    check_rank(shape.len())?;
    if let Some(extent) = shape.iter().find(|extent| !extent.is_power_of_two()) {
        return Err(format!("tile extents must be powers of two, found {extent} in {shape:?}"));
    }
    let bits: u32 = shape.iter().map(|extent| extent.ilog2()).sum();
    ensure!(
        bits <= MAX_TILE_ELEMENTS.ilog2(),
        "a tile of shape {shape:?} is over the limit of {MAX_TILE_ELEMENTS} elements"
    );
    ensure!(
        bits > 0 || element != ScalarType::F4E2M1FN.into(),
        "a tile of f4E2M1FN must have an even number of elements"
    );
    element.pointee().map_or(Ok(()), check_in_memory)
}

fn check_in_memory(element: ScalarType) -> Result<(), String> {
    ensure!(
        element != ScalarType::I4,
        "pointers and views cannot have i4 elements; use i8 with `pack` and `unpack`"
    );
    Ok(())
}

fn check_tensor(TensorView { element, shape, strides, .. }: &TensorView) -> Result<(), String> {
    check_rank(shape.len())?;
    check_in_memory(*element)?;
    let (rank, found) = (shape.len(), strides.len());
    ensure!(rank == found, "expected {rank} strides for a tensor view of rank {rank}, found {found}");
    if let Some(extent) = shape.iter().flatten().find(|&&extent| extent <= 0) {
        return Err(format!("tensor extents must be positive, found {extent}"));
    }
    match strides.iter().flatten().find(|&&stride| stride <= 0) {
        Some(stride) => Err(format!("tensor strides must be positive, found {stride}")),
        None => Ok(()),
    }
}

fn check_tiled(TiledView { tile_shape, tensor, dim_map, padding, tiling }: &TiledView) -> Result<(), String> {
    check_tensor(tensor)?;
    let (rank, element) = (tensor.shape.len(), tensor.element);
    ensure!(!tile_shape.is_empty(), "the tiles of a view must have at least one dimension");
    ensure!(
        tile_shape.len() == rank,
        "expected tiles of the tensor's rank {rank}, found rank {}",
        tile_shape.len()
    );
    check_tile(tile_shape, element.into())?;
    ensure!(
        is_permutation(dim_map, rank),
        "dim_map must name each of the {rank} dimensions once, found {dim_map:?}"
    );
    if let Some(padding) = padding.filter(|&padding| padding != Padding::Zero) {
        ensure!(
            element.is_float(),
            "the padding value {padding} needs floating-point elements, found {element}"
        );
    }
    match tiling {
        Tiling::Partition => {}
        Tiling::Strided { traversal_strides: strides } => {
            ensure!(strides.len() == rank, "expected {rank} traversal strides, found {}", strides.len());
            let fits = |&stride: &usize| stride > 0 && i32::try_from(stride).is_ok();
            ensure!(
                strides.iter().all(fits),
                "traversal strides must be positive and fit in i32, found {strides:?}"
            );
        }
        Tiling::GatherScatter { sparse_dim } => {
            ensure!(*sparse_dim < rank, "expected a sparse_dim below the rank {rank}, found {sparse_dim}");
            ensure!(dim_map.is_sorted(), "a gather-scatter view cannot have a dim_map");
        }
    }
    Ok(())
}

/// Whether `order` holds each number below `rank` once.
pub(crate) fn is_permutation(order: &[usize], rank: usize) -> bool {
    order.len() == rank && (0..rank).all(|dim| order.contains(&dim))
}
