//! CuTe's layout algebra: nested `shape:stride` maps from coordinates to offsets.
//!
//! ```
//! use tegula_passes::cute::{Layout, make_layout_tv};
//!
//! let (tile, layout) = make_layout_tv(&"(4,64):(64,1)".parse()?, &"(16,4):(4,1)".parse()?)?;
//! assert_eq!(tile, [64, 256]);
//! assert_eq!(layout.to_string(), "((64,4),(4,16)):((256,16),(64,1))");
//!
//! // The compiler's own form of it, which can be pinned on a value.
//! let distributed = layout.to_distributed(&tile)?;
//! assert_eq!(Layout::from_distributed(&distributed, &tile)?, layout);
//! # Ok::<(), tegula_passes::cute::Error>(())
//! ```

mod algebra;
mod text;
mod thread_value;

#[cfg(test)]
mod tests;

use std::fmt;

pub use algebra::Tiler;
pub use thread_value::make_layout_tv;

/// No size, stride or offset is larger, so that sums of two never overflow.
const LARGEST: u64 = 1 << 62;

/// A function from `0..size` to offsets.
///
/// It is one extent and stride, or a tuple of layouts, its *modes*. An index is split among the modes with
/// the first varying fastest, and their offsets are added.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Layout(Node);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Node {
    Leaf(Leaf),
    Tuple(Vec<Layout>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Leaf {
    extent: u64,
    stride: u64,
}

/// Why a layout cannot be read, computed or converted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<Error> for tegula_ir::Diagnostic {
    fn from(error: Error) -> Self {
        Self::new(error)
    }
}

type Result<T = Layout> = std::result::Result<T, Error>;

impl Layout {
    /// `extent:stride`.
    pub fn new(extent: u64, stride: u64) -> Result {
        Layout(Node::Leaf(Leaf { extent, stride })).checked()
    }

    /// The layout with these modes, of which there must be at least one.
    pub fn tuple(modes: impl IntoIterator<Item = Layout>) -> Result {
        Layout(Node::Tuple(modes.into_iter().collect())).checked()
    }

    /// The compact layout of `shape` in which the first mode has stride 1.
    pub fn column_major(shape: &[u64]) -> Result {
        Layout::ordered(shape, &(0..shape.len()).collect::<Vec<_>>())
    }

    /// The compact layout of `shape` in which the last mode has stride 1.
    pub fn row_major(shape: &[u64]) -> Result {
        Layout::ordered(shape, &(0..shape.len()).rev().collect::<Vec<_>>())
    }

    /// The compact layout of `shape` whose strides grow as the numbers in `order` do.
    pub fn ordered(shape: &[u64], order: &[usize]) -> Result {
        if shape.len() != order.len() {
            return Err(Error(format!("the order {order:?} does not have the rank of {shape:?}")));
        }
        let stride = |mode: usize| {
            let faster = (0..shape.len()).filter(|&other| (order[other], other) < (order[mode], mode));
            faster.fold(1, |stride: u64, other| stride.saturating_mul(shape[other]))
        };
        Layout::try_tuple((0..shape.len()).map(|mode| Layout::new(shape[mode], stride(mode))))
    }

    /// Its modes. A single extent and stride is its own only mode.
    pub fn modes(&self) -> &[Layout] {
        match &self.0 {
            Node::Leaf(_) => std::slice::from_ref(self),
            Node::Tuple(modes) => modes,
        }
    }

    /// How many indices it has.
    pub fn size(&self) -> u64 {
        self.leaves().iter().fold(1, |size, leaf| size.saturating_mul(leaf.extent))
    }

    /// One more than its largest offset.
    pub fn cosize(&self) -> u64 {
        let reach = |leaf: &Leaf| leaf.extent.saturating_sub(1).saturating_mul(leaf.stride);
        self.leaves().iter().map(reach).fold(1, u64::saturating_add)
    }

    /// The offset of `index`, if that is below its size.
    pub fn offset(&self, index: u64) -> Option<u64> {
        let split =
            |(offset, rest), leaf: &Leaf| (offset + rest % leaf.extent * leaf.stride, rest / leaf.extent);
        let (offset, excess) = self.leaves().iter().fold((0, index), split);
        (excess == 0).then_some(offset)
    }

    /// The offset of one index into each mode, if each is in range.
    pub fn offset_of(&self, coordinate: &[u64]) -> Option<u64> {
        let offsets = self.modes().iter().zip(coordinate).map(|(mode, &index)| mode.offset(index));
        offsets.sum::<Option<u64>>().filter(|_| coordinate.len() == self.modes().len())
    }

    fn leaves(&self) -> Vec<Leaf> {
        match &self.0 {
            Node::Leaf(leaf) => vec![*leaf],
            Node::Tuple(modes) => modes.iter().flat_map(Layout::leaves).collect(),
        }
    }

    fn depth(&self) -> usize {
        match &self.0 {
            Node::Leaf(_) => 0,
            Node::Tuple(modes) => 1 + modes.iter().map(Layout::depth).max().unwrap_or(0),
        }
    }

    fn try_tuple(modes: impl IntoIterator<Item = Result>) -> Result {
        Layout::tuple(modes.into_iter().collect::<Result<Vec<_>>>()?)
    }

    /// A flat layout, without brackets if one leaf is enough.
    fn flat(leaves: &[Leaf]) -> Layout {
        match leaves {
            [] => Layout(Node::Leaf(Leaf { extent: 1, stride: 0 })),
            [only] => Layout(Node::Leaf(*only)),
            _ => Layout(Node::Tuple(leaves.iter().map(|&leaf| Layout(Node::Leaf(leaf))).collect())),
        }
    }

    fn checked(self) -> Result {
        let problem = if self.modes().is_empty() || self.size() == 0 {
            "is empty"
        } else if self.size().max(self.cosize()) > LARGEST
            || self.leaves().iter().any(|leaf| leaf.stride > LARGEST)
        {
            "reaches past 2^62"
        } else if self.depth() > tegula_ir::limits::MAX_NESTING {
            "is nested too deeply"
        } else {
            return Ok(self);
        };
        Err(Error(format!("the layout {self} {problem}")))
    }
}
