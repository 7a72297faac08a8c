//! The grid, printing and asserting.

use tegula_ir::{Assumption, Value};

use crate::carry::State;
use crate::trace::{self, Chain, Result, Trace};
use crate::{Carry, Extents, S0, Scalar, Tile};

pub(crate) fn block_ids(t: &mut Trace) -> Result<[Value; 3]> {
    let mut ids = t.b.get_tile_block_id()?;
    for (axis, id) in ids.iter_mut().enumerate() {
        t.facts.ranges.insert(*id, (0, i128::from(i32::MAX) - 1));
        *id = match t.grid.map(|grid| i64::from(grid[axis])) {
            Some(..=1) => t.b.scalar(0)?,
            Some(count) => t.b.assume(*id, Assumption::Bounded { lower: Some(0), upper: Some(count - 1) })?,
            None => *id,
        };
    }
    Ok(ids)
}

#[track_caller]
fn scalars(values: impl FnOnce(&mut Trace) -> Result<[Value; 3]>) -> [Scalar<i32>; 3] {
    let handles = trace::with(|t| values(t).map(|values| values.map(|value| t.handle(value))));
    handles.unwrap_or_default().map(|handle| Tile::from_handle(handle, S0))
}

/// This block's position in the grid.
#[track_caller]
pub fn block_id() -> [Scalar<i32>; 3] {
    scalars(block_ids)
}

/// The extents of the grid.
#[track_caller]
pub fn block_count() -> [Scalar<i32>; 3] {
    scalars(|t| {
        let mut counts = t.b.get_num_tile_blocks()?;
        t.facts.ranges.extend(counts.map(|count| (count, (1, i32::MAX.into()))));
        for (count, constant) in counts.iter_mut().zip(t.grid.into_iter().flatten()) {
            *count = t.b.scalar(constant as i32)?;
        }
        Ok(counts)
    })
}

/// Stops the kernel with `message` and this line, unless every element of `condition` holds.
#[track_caller]
pub fn assert<S: Extents>(condition: Tile<bool, S>, message: &str) {
    trace::with(|t| t.b.assert(t.value(condition.handle)?, message));
}

/// Prints a tile, or a tuple or array of them, by a C format: `printf("%d: %f\n", (i, x))`.
#[track_caller]
pub fn printf(format: &str, mut tiles: impl Carry) {
    let tiles = State::of(&mut [&mut tiles]);
    trace::with(|t| {
        t.values(tiles.handles).and_then(|values| t.ordered(Chain::Own(0), |b| b.print(format, &values)))
    });
}

/// Lets the next grid in the stream start, once this block's earlier writes are done.
///
/// It matters only if that grid is launched as [`dependent`](crate::Launch::dependent).
#[track_caller]
pub fn launch_dependents() {
    // Nothing has to follow it, and loads that did could not be pipelined.
    trace::with(|t| t.join(0..t.tokens.len()).and_then(|earlier| t.b.after(earlier).gdc_launch_dependents()));
}

/// Waits for the previous grid in the stream. Every later access, to any tensor, comes after it.
#[track_caller]
pub fn wait_for_prerequisites() {
    trace::with(|t| {
        t.tensors
            .iter_mut()
            .filter(|tensor| tensor.chain == Chain::ReadOnly)
            .for_each(|tensor| tensor.chain = Chain::AfterWait);
        t.ordered(Chain::Everything, |b| b.gdc_wait())
    });
}
