//! Thread-value layouts, and the F2 layouts that the compiler works with.
//!
//! A thread-value layout maps `(thread, value)` to an element's *column-major* index in its tile, as in CuTe.
//! The F2 form counts row-major.

use super::{Error, Layout, Leaf, Result};
use crate::layout::Layout as Distributed;

/// The tile that is covered when threads are arranged as `threads` says and each holds one block of
/// `values`, and the thread-value layout of that tile. Both must number their elements without gaps.
pub fn make_layout_tv(threads: &Layout, values: &Layout) -> Result<(Vec<usize>, Layout)> {
    if let Some(sparse) =
        [threads, values].into_iter().find(|layout| layout.right_inverse().size() != layout.size())
    {
        return Err(Error(format!("{sparse} does not give each number below {} once", sparse.size())));
    }
    let owners = threads.raked_product(values)?;
    let tile = owners.modes().iter().map(|mode| mode.size() as usize).collect();
    Ok((tile, owners.right_inverse().compose(Layout::column_major(&[threads.size(), values.size()])?)?))
}

/// For each bit of the column-major index, what it adds to the row-major one.
fn row_major_steps(tile: &[usize]) -> Result<Vec<u32>> {
    let elements = tile.iter().fold(1, |count: usize, &extent| count.saturating_mul(extent));
    if !elements.is_power_of_two() || elements > tegula_ir::limits::MAX_TILE_ELEMENTS {
        return Err(Error(format!("{tile:?} is not the shape of a tile")));
    }
    let steps = |(axis, extent): (usize, &usize)| {
        let stride: usize = tile[axis + 1..].iter().product();
        (0..extent.ilog2()).map(move |bit| (stride << bit) as u32)
    };
    Ok(tile.iter().enumerate().flat_map(steps).collect())
}

impl Layout {
    /// This thread-value layout of a tile with these extents, in the form that can be pinned on a value.
    /// The order of a thread's values is not kept, since registers have none.
    pub fn to_distributed(&self, tile: &[usize]) -> Result<Distributed> {
        let illegal =
            |why: String| Error(format!("{self} is no thread-value layout of a {tile:?} tile: {why}"));
        let [threads, values] = self.modes() else {
            return Err(illegal("it needs two modes, threads and values".into()));
        };
        if !self.size().is_power_of_two() {
            return Err(illegal("its extents must be powers of two".into()));
        }
        if !(32..=1024).contains(&threads.size()) {
            return Err(illegal(format!("it has {} threads, and a block has 32 to 1024", threads.size())));
        }
        let (steps, mut covered, mut columns) = (row_major_steps(tile)?, 0, vec![]);
        let bits = |leaf: Leaf| (0..leaf.extent.ilog2()).map(move |bit| leaf.stride << bit);
        for stride in threads.leaves().into_iter().chain(values.leaves()).flat_map(bits) {
            let step = steps.get(stride.trailing_zeros() as usize).filter(|_| stride.is_power_of_two());
            if step.is_none() && stride != 0 {
                return Err(illegal(format!("a step of {stride} is not a power of two inside the tile")));
            }
            if covered & stride != 0 {
                return Err(illegal(format!("two of its modes step by {stride}, so they overlap")));
            }
            covered |= stride;
            columns.push(step.copied().unwrap_or(0));
        }
        if (covered.trailing_ones() as usize) < steps.len() {
            return Err(illegal(format!("no thread holds element {}", 1u64 << covered.trailing_ones())));
        }
        Distributed::new(1 << steps.len(), &columns[..threads.size().ilog2() as usize])
            .map_err(|error| illegal(error.to_string()))
    }

    /// The thread-value layout of a tile with these extents. A tile that spans a cluster has a third mode,
    /// for the block.
    pub fn from_distributed(layout: &Distributed, tile: &[usize]) -> Result {
        let steps = row_major_steps(tile)?;
        if 1 << steps.len() != layout.elements() {
            return Err(Error(format!(
                "a layout of {} elements does not fit a {tile:?} tile",
                layout.elements()
            )));
        }
        let mode = |columns: &[u32]| {
            let stride = |column| steps.iter().position(|step| step == column).map_or(0, |bit| 1 << bit);
            Layout::flat(
                &columns.iter().map(|column| Leaf { extent: 2, stride: stride(column) }).collect::<Vec<_>>(),
            )
            .coalesce()
        };
        let block = (layout.block() != 0).then(|| mode(&[layout.block()]));
        Layout::tuple(
            [mode(layout.threads()), mode(&layout.registers().collect::<Vec<_>>())].into_iter().chain(block),
        )
    }
}
