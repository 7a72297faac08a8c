//! Tensor parameters.

use std::marker::PhantomData;
use std::ops::Deref;

use tegula_ir::Value;

use crate::trace::{Chain, Handle, Result, Trace, refuse};
use crate::{Elem, S0, Scalar, Tile};

/// A tensor parameter of the trace.
#[derive(Clone)]
pub(crate) struct TensorInfo {
    pub pointer: Value,
    pub view: Value,
    pub extents: Vec<Value>,
    pub strides: Vec<Value>,
    pub chain: Chain,
}

/// A parameter that no block writes: a tensor of `E` with `R` dimensions. `X` may fix some of its extents.
#[derive(Debug)]
pub struct Tensor<E, const R: usize, X = ()> {
    pub(crate) view: Handle,
    pub(crate) marker: PhantomData<(E, X)>,
}

/// A parameter that any block may write anywhere: with atomics in safe code, or with plain stores that the
/// author keeps apart. For the usual output, see [`Out`](crate::Out).
#[derive(Debug)]
pub struct TensorMut<E, const R: usize, X = ()>(pub(crate) Tensor<E, R, X>);

impl<E, const R: usize, X> Deref for TensorMut<E, R, X> {
    type Target = Tensor<E, R, X>;

    fn deref(&self) -> &Tensor<E, R, X> {
        &self.0
    }
}

impl Trace {
    pub fn tensor(&self, view: Handle) -> Result<TensorInfo> {
        let view = self.value(view)?;
        self.tensors
            .iter()
            .find(|tensor| tensor.view == view)
            .cloned()
            .map_or_else(|| refuse("not a tensor"), Ok)
    }

    pub fn extent(&self, view: Handle, axis: usize) -> Result<Value> {
        let extents = self.tensor(view)?.extents;
        extents
            .get(axis)
            .copied()
            .map_or_else(|| refuse(format_args!("a tensor of rank {} has no axis {axis}", extents.len())), Ok)
    }
}

impl<E: Elem, const R: usize, X> Tensor<E, R, X> {
    /// Its extent along `axis`.
    #[track_caller]
    pub fn extent(&self, axis: usize) -> Scalar<i32> {
        Tile::from_builder_step(S0, |t| t.extent(self.view, axis))
    }
}
