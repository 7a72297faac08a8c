//! What the host passes for a tensor parameter.

#![allow(unsafe_code, reason = "other people's memory")]

use std::marker::PhantomData;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};
use tegula_runtime::cudarc::driver::{CudaSlice, CudaView, CudaViewMut};
use tegula_runtime::encoded::{BorrowedSlice, Memory};
use tegula_runtime::{DType, HostElement, Tensor};

use crate::Shape;

/// One number for each axis.
pub(crate) type PerAxis<T = usize> = SmallVec<[T; 4]>;

/// Part or all of some device memory, as a tensor with any order of axes.
///
/// `&tensor` converts to one. So does a reference to a `cudarc` slice or view, which has one axis until it is
/// [reshaped](View::reshape) or [strided](View::strided). A mistake in making one is reported by the launch that it is
/// passed to.
#[derive(Clone, Debug)]
#[must_use]
pub struct View<'a> {
    pub(crate) memory: Memory<'a>,
    pub(crate) dtype: DType,
    /// Of the first element.
    pub(crate) address: u64,
    pub(crate) extents: PerAxis,
    /// In elements.
    pub(crate) strides: PerAxis,
    pub(crate) mistake: Option<String>,
}

/// A [`View`] that a kernel may write. It is made from a `&mut`, so no other argument can overlap it.
#[derive(Debug)]
#[must_use]
pub struct ViewMut<'a>(pub(crate) View<'a>, PhantomData<&'a mut Tensor>);

/// The argument for an `Option<&Tensor>`: `Some(&tensor)`, `None`, or just a `&tensor` or a [`View`].
#[derive(Clone, Debug, Default)]
pub struct OptionalView<'a>(pub Option<View<'a>>);

impl<'a> From<Option<&'a Tensor>> for OptionalView<'a> {
    fn from(tensor: Option<&'a Tensor>) -> Self {
        OptionalView(tensor.map(View::from))
    }
}

impl<'a> From<&'a Tensor> for OptionalView<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Some(tensor).into()
    }
}

impl<'a> From<View<'a>> for OptionalView<'a> {
    fn from(view: View<'a>) -> Self {
        OptionalView(Some(view))
    }
}

fn row_major(extents: &[usize]) -> PerAxis {
    let mut strides: PerAxis = smallvec![1; extents.len()];
    for axis in (1..extents.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(extents[axis].max(1));
    }
    strides
}

fn count(extents: &[usize]) -> Option<usize> {
    extents.iter().try_fold(1, |count: usize, &extent| count.checked_mul(extent))
}

impl<'a> From<&'a Tensor> for View<'a> {
    fn from(tensor: &'a Tensor) -> View<'a> {
        View::dense(Memory::Tensor(tensor), tensor.dtype(), tensor.address(), tensor.shape())
    }
}

impl<'a> From<&'a mut Tensor> for ViewMut<'a> {
    fn from(tensor: &'a mut Tensor) -> ViewMut<'a> {
        ViewMut(View::from(&*tensor), PhantomData)
    }
}

macro_rules! slices {
    ($($slice:ty),*; $($mutable:ty),*) => {
        $(impl<'a, E: HostElement + Send + Sync> From<&'a $slice> for View<'a> {
            fn from(slice: &'a $slice) -> View<'a> {
                // SAFETY: it is `cudarc`'s own type.
                View::of_slice::<E>(unsafe { BorrowedSlice::new(slice) })
            }
        })*
        $(impl<'a, E: HostElement + Send + Sync> From<&'a mut $mutable> for ViewMut<'a> {
            fn from(slice: &'a mut $mutable) -> ViewMut<'a> {
                // SAFETY: it is `cudarc`'s own type.
                ViewMut(View::of_slice::<E>(unsafe { BorrowedSlice::new_mut(slice) }), PhantomData)
            }
        })*
    };
}
slices!(CudaSlice<E>, CudaView<'_, E>, CudaViewMut<'_, E>; CudaSlice<E>, CudaViewMut<'_, E>);

impl<'a> View<'a> {
    fn dense(memory: Memory<'a>, dtype: DType, address: u64, extents: &[usize]) -> View<'a> {
        let (extents, strides) = (PerAxis::from_slice(extents), row_major(extents));
        View { memory, dtype, address, extents, strides, mistake: None }
    }

    fn of_slice<E: HostElement>(slice: BorrowedSlice<'a>) -> View<'a> {
        View::dense(Memory::Slice(slice), E::DTYPE, slice.address(), &[slice.size() / E::DTYPE.size()])
    }

    /// Memory of any library's, such as a PyTorch or candle tensor's. `strides` are in elements.
    ///
    /// # Safety
    /// Every element must lie in memory of the device that launches. It must stay valid and unchanged until each launch
    /// that takes the view has finished, the launches of a `Prepared` and the replays of a graph included. tegula does
    /// not order those against other streams' uses of it.
    pub unsafe fn from_raw_parts(
        address: u64,
        dtype: DType,
        extents: &[usize],
        strides: &[usize],
    ) -> View<'a> {
        View::dense(Memory::Raw, dtype, address, &[]).laid_out(extents, strides)
    }

    fn laid_out(self, extents: &[usize], strides: &[usize]) -> Self {
        match extents.len() == strides.len() {
            true => View { extents: extents.into(), strides: strides.into(), ..self },
            false => self.mistaken(format!("the extents {extents:?} cannot have the strides {strides:?}")),
        }
    }

    fn mistaken(self, mistake: String) -> Self {
        View { mistake: self.mistake.clone().or(Some(mistake)), ..self }
    }

    fn advanced(self, elements: usize) -> Self {
        View { address: self.address.wrapping_add(elements.wrapping_mul(self.dtype.size()) as u64), ..self }
    }

    /// Whether the elements are adjacent and row-major. The stride of an axis of one element does not matter.
    fn is_dense(&self) -> bool {
        let mut axes = self.extents.iter().zip(&self.strides).zip(row_major(&self.extents));
        axes.all(|((&extent, &stride), dense)| extent == 1 || stride == dense)
    }

    /// Only the indices in `range` along `axis`.
    pub fn slice(mut self, axis: usize, range: Range<usize>) -> Self {
        if range.start > range.end || self.extents.get(axis).is_none_or(|&extent| range.end > extent) {
            let mistake = format!("{range:?} on axis {axis} lies outside {:?}", self.extents);
            return self.mistaken(mistake);
        }
        self.extents[axis] = range.len();
        let skipped = if range.is_empty() { 0 } else { range.start.wrapping_mul(self.strides[axis]) };
        self.advanced(skipped)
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
        if count(extents) != count(&self.extents) || !self.is_dense() {
            let mistake =
                format!("{:?} with strides {:?} cannot become {extents:?}", self.extents, self.strides);
            return self.mistaken(mistake);
        }
        self.laid_out(extents, &row_major(extents))
    }

    /// Any layout within this view's elements, which must be dense and row-major: the element at an index is number
    /// `offset + index · strides` of them. A stride of 0 repeats.
    pub fn strided(self, offset: usize, extents: &[usize], strides: &[usize]) -> Self {
        let reach = |last: usize, (&extent, &stride): (&usize, &usize)| {
            last.checked_add((extent - 1).checked_mul(stride)?)
        };
        let last = || extents.iter().zip(strides).try_fold(offset, reach);
        let is_inside = extents.contains(&0)
            || last().zip(count(&self.extents)).is_some_and(|(last, count)| last < count);
        if !is_inside || !self.is_dense() {
            let (old_extents, old_strides) = (&self.extents, &self.strides);
            let mistake = format!(
                "{extents:?} with strides {strides:?} from element {offset} is no part of {old_extents:?} with strides {old_strides:?}"
            );
            return self.mistaken(mistake);
        }
        self.advanced(if extents.contains(&0) { 0 } else { offset }).laid_out(extents, strides)
    }
}

impl<'a> ViewMut<'a> {
    /// Refuses a layout in which two indices may be one element, since blocks would then race.
    fn distinct(view: View<'a>) -> ViewMut<'a> {
        let mut axes: PerAxis<_> = view.strides.iter().copied().zip(view.extents.iter().copied()).collect();
        axes.sort_unstable();
        let widen = |span: usize, &(stride, extent): &(usize, usize)| match extent {
            0 | 1 => Some(span),
            _ => (stride >= span).then(|| span.saturating_add(stride.saturating_mul(extent - 1))),
        };
        if view.extents.contains(&0) || axes.iter().try_fold(1, widen).is_some() {
            return ViewMut(view, PhantomData);
        }
        let mistake =
            format!("the elements of {:?} with strides {:?} may overlap", view.extents, view.strides);
        ViewMut(view.mistaken(mistake), PhantomData)
    }

    /// As [`View::from_raw_parts`].
    ///
    /// # Safety
    /// The same, but that the kernel changes the memory, and so nothing else may use it meanwhile.
    pub unsafe fn from_raw_parts(
        address: u64,
        dtype: DType,
        extents: &[usize],
        strides: &[usize],
    ) -> ViewMut<'a> {
        // SAFETY: the caller's promise.
        ViewMut::distinct(unsafe { View::from_raw_parts(address, dtype, extents, strides) })
    }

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

    /// As [`View::strided`], but no element may repeat.
    pub fn strided(self, offset: usize, extents: &[usize], strides: &[usize]) -> Self {
        ViewMut::distinct(self.0.strided(offset, extents, strides))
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
