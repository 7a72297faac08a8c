//! A list of numbers, one for each dimension.

use std::fmt;
use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

/// A number for each dimension, outermost first: the extents of a tile, or the steps or order of a view. It is used
/// as a slice, and needs no allocation for the usual ranks.
///
/// ```
/// let mut shape = tegula_ir::Shape::from([4, 8]);
/// shape.insert(0, 2);
/// assert_eq!(shape[..], [2, 4, 8]);
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Shape(SmallVec<[usize; 4]>);

impl Shape {
    /// The shape of a scalar.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an innermost dimension.
    pub fn push(&mut self, extent: usize) {
        self.0.push(extent);
    }

    /// Adds a dimension before `dim`.
    ///
    /// # Panics
    /// If `dim` is above the rank.
    pub fn insert(&mut self, dim: usize, extent: usize) {
        self.0.insert(dim, extent);
    }

    /// Removes the dimension `dim`, and gives its extent.
    ///
    /// # Panics
    /// If there is no such dimension.
    pub fn remove(&mut self, dim: usize) -> usize {
        self.0.remove(dim)
    }
}

/// Saturates, as the shape may not have been verified.
pub(crate) fn element_count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count: usize, &extent| count.saturating_mul(extent))
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.0
    }
}

impl From<&[usize]> for Shape {
    fn from(extents: &[usize]) -> Self {
        Self(SmallVec::from_slice(extents))
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    fn from(extents: [usize; N]) -> Self {
        extents[..].into()
    }
}

impl From<Vec<usize>> for Shape {
    fn from(extents: Vec<usize>) -> Self {
        extents[..].into()
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(extents: I) -> Self {
        Self(extents.into_iter().collect())
    }
}

impl<'a> IntoIterator for &'a Shape {
    type Item = &'a usize;
    type IntoIter = std::slice::Iter<'a, usize>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(f)
    }
}
