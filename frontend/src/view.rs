//! What the host passes for a tensor parameter.

use std::marker::PhantomData;
use std::ops::Range;

use tegula_runtime::Tensor;

use crate::Shape;

/// Part or all of a device tensor, with any order of axes. `&tensor` converts to one.
///
/// A mistake in making one is reported by the launch that it is passed to.
#[derive(Clone, Debug)]
#[must_use]
pub struct View<'a> {
    pub(crate) tensor: &'a Tensor,
    /// In elements, as the strides are.
    pub(crate) offset: usize,
    pub(crate) extents: Vec<usize>,
    pub(crate) strides: Vec<usize>,
    pub(crate) mistake: Option<String>,
}

/// A [`View`] that a kernel may write. `&mut tensor` converts to one, so no other argument can overlap it.
#[derive(Debug)]
#[must_use]
pub struct ViewMut<'a>(pub(crate) View<'a>, PhantomData<&'a mut Tensor>);

fn row_major(extents: &[usize]) -> Vec<usize> {
    (1..=extents.len())
        .map(|next| {
            extents[next..].iter().fold(1, |stride: usize, &extent| stride.saturating_mul(extent.max(1)))
        })
        .collect()
}

impl<'a> From<&'a Tensor> for View<'a> {
    fn from(tensor: &'a Tensor) -> View<'a> {
        View {
            tensor,
            offset: 0,
            extents: tensor.shape().to_vec(),
            strides: row_major(tensor.shape()),
            mistake: None,
        }
    }
}

impl<'a> From<&'a mut Tensor> for ViewMut<'a> {
    fn from(tensor: &'a mut Tensor) -> ViewMut<'a> {
        ViewMut(View::from(&*tensor), PhantomData)
    }
}

impl View<'_> {
    fn mistaken(self, mistake: String) -> Self {
        View { mistake: self.mistake.clone().or(Some(mistake)), ..self }
    }

    /// Only the indices in `range` along `axis`.
    pub fn slice(mut self, axis: usize, range: Range<usize>) -> Self {
        if range.start > range.end || self.extents.get(axis).is_none_or(|&extent| range.end > extent) {
            let mistake = format!("{range:?} on axis {axis} lies outside {:?}", self.extents);
            return self.mistaken(mistake);
        }
        self.offset += if range.is_empty() { 0 } else { range.start * self.strides[axis] };
        self.extents[axis] = range.len();
        self
    }

    /// Axis `order[a]` as axis `a`.
    pub fn permute(self, order: &[usize]) -> Self {
        if order.len() != self.extents.len() || !(0..order.len()).all(|axis| order.contains(&axis)) {
            return self.mistaken(format!("{order:?} is no order of its axes"));
        }
        let [extents, strides] =
            [&self.extents, &self.strides].map(|old| order.iter().map(|&axis| old[axis]).collect());
        View { extents, strides, ..self }
    }

    /// The same elements, which must be dense and row-major, with other extents.
    pub fn reshape(self, extents: &[usize]) -> Self {
        let count =
            |extents: &[usize]| extents.iter().try_fold(1, |count: usize, &extent| count.checked_mul(extent));
        if count(extents) != count(&self.extents) || self.strides != row_major(&self.extents) {
            let mistake =
                format!("{:?} with strides {:?} cannot become {extents:?}", self.extents, self.strides);
            return self.mistaken(mistake);
        }
        View { extents: extents.to_vec(), strides: row_major(extents), ..self }
    }
}

impl ViewMut<'_> {
    /// As [`View::slice`].
    pub fn slice(self, axis: usize, range: Range<usize>) -> Self {
        ViewMut(self.0.slice(axis, range), self.1)
    }

    /// As [`View::permute`].
    pub fn permute(self, order: &[usize]) -> Self {
        ViewMut(self.0.permute(order), self.1)
    }

    /// As [`View::reshape`].
    pub fn reshape(self, extents: &[usize]) -> Self {
        ViewMut(self.0.reshape(extents), self.1)
    }
}

/// An output cut into tiles, one for each block: the argument for an [`Out`](crate::Out).
#[derive(Debug)]
#[must_use]
pub struct Partition<'a, S> {
    pub(crate) view: ViewMut<'a>,
    pub(crate) shape: S,
    pub(crate) group: u32,
}

/// Cuts `output` into tiles of `shape`. Blocks take them in row-major order.
pub fn partition<'a, S: Shape>(output: impl Into<ViewMut<'a>>, shape: S) -> Partition<'a, S> {
    Partition { view: output.into(), shape, group: 1 }
}

impl<S> Partition<'_, S> {
    /// Blocks go down `rows` rows of tiles before moving to the next column, in the last two axes. Those that
    /// run together then share more of a matrix product's operands.
    pub fn grouped(self, rows: u32) -> Self {
        Partition { group: rows.max(1), ..self }
    }
}
