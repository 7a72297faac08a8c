//! Composition and complement, and the inverses, divisions and products that follow from them.

use super::{Error, Layout, Leaf, Node, Result};

/// The right-hand side of a composition, division or product.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tiler {
    /// Applies to a layout as a whole.
    Whole(Layout),
    /// Applies one tiler to each of a layout's first modes, and leaves the others as they are.
    ByMode(Vec<Tiler>),
}

impl Tiler {
    /// Contiguous tiles with these extents, one for each mode.
    pub fn from_shape(extents: &[u64]) -> Result<Tiler> {
        extents
            .iter()
            .map(|&extent| Layout::new(extent, 1).map(Tiler::Whole))
            .collect::<Result<_>>()
            .map(Tiler::ByMode)
    }
}

impl From<Layout> for Tiler {
    fn from(layout: Layout) -> Tiler {
        Tiler::Whole(layout)
    }
}

impl From<&Layout> for Tiler {
    fn from(layout: &Layout) -> Tiler {
        Tiler::Whole(layout.clone())
    }
}

type Operation = fn(&Layout, &Layout) -> Result;

impl Layout {
    /// The same function with as few modes as possible, and none nested.
    pub fn coalesce(&self) -> Layout {
        let mut merged: Vec<Leaf> = vec![];
        for leaf in self.leaves().into_iter().filter(|leaf| leaf.extent > 1) {
            match merged.last_mut() {
                Some(last) if last.extent.checked_mul(last.stride) == Some(leaf.stride) => {
                    last.extent *= leaf.extent
                }
                _ => merged.push(leaf),
            }
        }
        Layout::flat(&merged)
    }

    /// Coalesced, without the modes of stride 0.
    pub fn filter(&self) -> Layout {
        Layout::flat(&self.leaves().into_iter().filter(|leaf| leaf.stride != 0).collect::<Vec<_>>())
            .coalesce()
    }

    /// `self` after `inner`, with the shape of `inner` or a refinement of it. The last mode of `self` is
    /// taken to go on for ever.
    pub fn compose(&self, inner: impl Into<Tiler>) -> Result {
        self.by_mode(&inner.into(), Layout::compose_whole)
    }

    fn compose_whole(&self, inner: &Layout) -> Result {
        let Node::Leaf(mut rest) = inner.0 else {
            return Layout::try_tuple(inner.modes().iter().map(|mode| self.compose_whole(mode)));
        };
        if rest.stride == 0 {
            return Ok(inner.clone());
        }
        let (outer, mut result) = (self.coalesce().leaves(), vec![]);
        for (index, mode) in outer.iter().enumerate() {
            let is_last = index + 1 == outer.len();
            let steps = if is_last { rest.extent } else { (mode.extent / rest.stride).clamp(1, rest.extent) };
            let nested = mode.extent.is_multiple_of(rest.stride) || rest.stride.is_multiple_of(mode.extent);
            if !is_last && (!nested || !rest.extent.is_multiple_of(steps)) {
                return Err(Error(format!("{inner} does not divide the modes of {self} evenly")));
            }
            if steps > 1 || (is_last && result.is_empty()) {
                result.push(Leaf { extent: steps, stride: rest.stride.saturating_mul(mode.stride) });
            }
            rest = Leaf { extent: rest.extent / steps, stride: rest.stride.div_ceil(mode.extent) };
        }
        Layout::flat(&result).checked()
    }

    /// The increasing layout whose offsets, added to this one's, give each of at least `0..size` once.
    pub fn complement(&self, size: u64) -> Result {
        let mut leaves = self.leaves();
        leaves.retain(|leaf| leaf.extent > 1 && leaf.stride > 0);
        leaves.sort_by_key(|leaf| leaf.stride);
        let (mut gaps, mut covered) = (vec![], 1);
        for leaf in leaves {
            if !leaf.stride.is_multiple_of(covered) {
                return Err(Error(format!(
                    "{self} has no complement: its modes overlap or leave uneven gaps"
                )));
            }
            gaps.push(Leaf { extent: leaf.stride / covered, stride: covered });
            covered = leaf.stride * leaf.extent;
        }
        gaps.push(Leaf { extent: size.div_ceil(covered), stride: covered });
        Ok(Layout::flat(&gaps).checked()?.coalesce())
    }

    /// A layout `r` for which `self(r(i)) == i`, as far as this one's offsets count up from 0.
    pub fn right_inverse(&self) -> Layout {
        let mut position = 1;
        let mut leaves = vec![];
        for leaf in self.leaves() {
            leaves.push((leaf.stride, leaf.extent, position));
            position *= leaf.extent;
        }
        leaves.sort_unstable();
        let (mut inverse, mut covered) = (vec![], 1);
        for (stride, extent, position) in leaves {
            if stride == covered {
                inverse.push(Leaf { extent, stride: position });
                covered *= extent;
            }
        }
        Layout::flat(&inverse).coalesce()
    }

    /// A layout `l` for which `l(self(i)) == i`, if no two indices share an offset.
    pub fn left_inverse(&self) -> Result {
        Ok(Layout::tuple([self.clone(), self.complement(1)?])?.right_inverse())
    }

    /// Splits into `(tile, rest)`: the elements that the tiler picks, and the repetitions of them.
    pub fn logical_divide(&self, tiler: impl Into<Tiler>) -> Result {
        self.by_mode(&tiler.into(), Layout::divide_whole)
    }

    /// Like [`Layout::logical_divide`], gathered as `((tile, ...), (rest, ...))`.
    pub fn zipped_divide(&self, tiler: impl Into<Tiler>) -> Result {
        Layout::tuple(self.zipped(&tiler.into(), Layout::divide_whole)?)
    }

    /// Like [`Layout::logical_divide`], gathered as `((tile, ...), rest, ...)`.
    pub fn tiled_divide(&self, tiler: impl Into<Tiler>) -> Result {
        self.tiled(&tiler.into(), Layout::divide_whole)
    }

    /// `(self, repetitions)`: copies of this layout, arranged as the tiler says.
    pub fn logical_product(&self, tiler: impl Into<Tiler>) -> Result {
        self.by_mode(&tiler.into(), Layout::multiply_whole)
    }

    /// Like [`Layout::logical_product`], gathered as `((mode, ...), (repetitions, ...))`.
    pub fn zipped_product(&self, tiler: impl Into<Tiler>) -> Result {
        Layout::tuple(self.zipped(&tiler.into(), Layout::multiply_whole)?)
    }

    /// Like [`Layout::logical_product`], gathered as `((mode, ...), repetitions, ...)`.
    pub fn tiled_product(&self, tiler: impl Into<Tiler>) -> Result {
        self.tiled(&tiler.into(), Layout::multiply_whole)
    }

    /// Copies of this layout side by side: each mode is `(mode, repetitions)`.
    pub fn blocked_product(&self, arrangement: &Layout) -> Result {
        Layout::try_tuple(self.paired_product(arrangement)?.into_iter().map(Layout::tuple))
    }

    /// Copies of this layout interleaved: each mode is `(repetitions, mode)`.
    pub fn raked_product(&self, arrangement: &Layout) -> Result {
        let pairs = self.paired_product(arrangement)?;
        Layout::try_tuple(pairs.into_iter().map(|[mode, repetitions]| Layout::tuple([repetitions, mode])))
    }

    fn paired_product(&self, arrangement: &Layout) -> Result<Vec<[Layout; 2]>> {
        let rank = self.modes().len().max(arrangement.modes().len());
        let padded = |layout: &Layout| {
            Layout::tuple(
                layout.modes().iter().cloned().chain(std::iter::repeat(Layout::flat(&[]))).take(rank),
            )
        };
        let product = padded(self)?.multiply_whole(&padded(arrangement)?)?;
        let [block, repetitions] = [0, 1].map(|side| product.modes()[side].modes().iter().cloned());
        Ok(block.zip(repetitions).map(<[Layout; 2]>::from).collect())
    }

    fn divide_whole(&self, tile: &Layout) -> Result {
        self.compose_whole(&Layout::tuple([tile.clone(), tile.complement(self.size())?])?)
    }

    fn multiply_whole(&self, arrangement: &Layout) -> Result {
        let free = self.complement(self.size().saturating_mul(arrangement.cosize()))?;
        Layout::tuple([self.clone(), free.compose_whole(arrangement)?])
    }

    /// The modes that `tilers` apply to, and the others.
    fn split_modes(&self, tilers: &[Tiler]) -> Result<(&[Layout], &[Layout])> {
        let too_many = || Error(format!("{self} has fewer than the {} modes of its tiler", tilers.len()));
        self.modes().split_at_checked(tilers.len()).ok_or_else(too_many)
    }

    fn by_mode(&self, tiler: &Tiler, operation: Operation) -> Result {
        let tilers = match tiler {
            Tiler::Whole(layout) => return operation(self, layout),
            Tiler::ByMode(tilers) => tilers,
        };
        let (tiled, others) = self.split_modes(tilers)?;
        let results = tiled.iter().zip(tilers).map(|(mode, tiler)| mode.by_mode(tiler, operation));
        Layout::try_tuple(results.chain(others.iter().cloned().map(Ok)))
    }

    /// The first halves of all the results, and the second halves.
    fn zipped(&self, tiler: &Tiler, operation: Operation) -> Result<[Layout; 2]> {
        let tilers = match tiler {
            Tiler::Whole(layout) => {
                return operation(self, layout).map(|pair| [0, 1].map(|side| pair.modes()[side].clone()));
            }
            Tiler::ByMode(tilers) => tilers,
        };
        let (tiled, others) = self.split_modes(tilers)?;
        let pairs =
            tiled.iter().zip(tilers).map(|(mode, tiler)| mode.zipped(tiler, operation).map(<(_, _)>::from));
        let (firsts, seconds): (Vec<_>, Vec<_>) = pairs.collect::<Result<_>>()?;
        Ok([Layout::tuple(firsts)?, Layout::tuple(seconds.into_iter().chain(others.iter().cloned()))?])
    }

    fn tiled(&self, tiler: &Tiler, operation: Operation) -> Result {
        let [first, second] = self.zipped(tiler, operation)?;
        Layout::tuple([first].into_iter().chain(second.modes().iter().cloned()))
    }
}
