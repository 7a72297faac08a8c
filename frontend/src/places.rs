//! Elements at scattered places: gathers, scatters and atomics.

#![allow(unsafe_code, reason = "declares obligations; does nothing unsafe on the host")]

use std::marker::PhantomData;

use tegula_ir::{AtomicMode, Builder, Comparison, MemoryOrder, MemoryScope, ScalarType, Signedness, Value};

use crate::trace::{self, Chain, Handle, Result, Trace};
use crate::{Elem, Extents, Integer, Operand, Ptr, S0, Scalar, Tensor, TensorMut, Tile};

/// A tile of places in memory. Those that are masked off or outside their tensor are never touched.
///
/// Accesses are relaxed atomics at device scope, unless said otherwise.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Places<E, S> {
    pointers: Handle,
    mask: Option<Handle>,
    shape: S,
    chain: Chain,
    order: MemoryOrder,
    scope: MemoryScope,
    marker: PhantomData<E>,
}

/// `Add`, `Max` and `Min` as they are spelled for `E`.
pub(crate) fn mode_for<E: Elem>(mode: AtomicMode) -> AtomicMode {
    match (mode, E::SIGNEDNESS) {
        (AtomicMode::Add, _) if E::TYPE.is_float() => AtomicMode::AddF,
        (AtomicMode::Max, Signedness::Unsigned) => AtomicMode::UMax,
        (AtomicMode::Min, Signedness::Unsigned) => AtomicMode::UMin,
        _ => mode,
    }
}

impl<E: Elem, const R: usize, X> Tensor<E, R, X> {
    #[track_caller]
    fn places<I: Integer, S: Extents>(&self, coordinates: [Tile<I, S>; R]) -> Places<E, S> {
        const { assert!(R > 0, "a tensor has at least one axis") };
        let shape = coordinates[0].shape;
        let (pointers, mask, chain) = trace::with(|t| {
            let tensor = t.tensor(self.view)?;
            let (mut pointers, mut mask) = (t.b.broadcast_to(tensor.pointer, shape.as_slice())?, None);
            let wide = |b: &mut Builder, value, signedness| match b.module().scalar_type(value) {
                ScalarType::I64 => Ok(value),
                _ => b.exti(value, ScalarType::I64, signedness),
            };
            for (axis, coordinate) in t.values(coordinates.map(|tile| tile.handle))?.into_iter().enumerate() {
                let b = &mut t.b;
                let coordinate = wide(b, coordinate, I::SIGNEDNESS)?;
                let mut spread = |scalar| {
                    wide(b, scalar, Signedness::Signed)
                        .and_then(|scalar| b.broadcast_to(scalar, shape.as_slice()))
                };
                let (extent, stride) = (spread(tensor.extents[axis])?, spread(tensor.strides[axis])?);
                let (inside, offset) = (
                    b.cmpi(Comparison::LessThan, coordinate, extent, Signedness::Unsigned)?,
                    b.muli(coordinate, stride)?,
                );
                pointers = b.offset(pointers, offset)?;
                mask = Some(mask.map_or(Ok(inside), |mask| b.andi(mask, inside))?);
            }
            Ok((
                t.handle(pointers),
                mask.filter(|_| t.checks_bounds).map(|mask| t.handle(mask)),
                tensor.chain,
            ))
        })
        .unwrap_or((Handle::default(), None, Chain::ReadOnly));
        Places::new(pointers, mask, shape, chain)
    }

    /// The elements at these coordinates, one tile for each axis, and `otherwise` for those outside the tensor.
    #[track_caller]
    pub fn gather<I: Integer, S: Extents>(
        &self,
        coordinates: [Tile<I, S>; R],
        otherwise: impl Operand<E, S>,
    ) -> Tile<E, S> {
        self.places(coordinates).ordered(MemoryOrder::Weak, MemoryScope::Device).load(otherwise)
    }

    /// The address of its first element.
    #[track_caller]
    pub fn pointer(&self) -> Scalar<Ptr<E>> {
        Tile::from_builder_step(S0, |t| Ok(t.tensor(self.view)?.pointer))
    }
}

impl<E: Elem, const R: usize, X> TensorMut<E, R, X> {
    /// The elements at these coordinates, one tile for each axis.
    #[track_caller]
    pub fn at<I: Integer, S: Extents>(&self, coordinates: [Tile<I, S>; R]) -> Places<E, S> {
        self.places(coordinates)
    }
}

impl<E: Elem, S: Extents> Places<E, S> {
    pub(crate) fn new(pointers: Handle, mask: Option<Handle>, shape: S, chain: Chain) -> Self {
        Places {
            pointers,
            mask,
            shape,
            chain,
            order: MemoryOrder::Relaxed,
            scope: MemoryScope::Device,
            marker: PhantomData,
        }
    }

    /// Only those where `mask` holds.
    #[track_caller]
    pub fn masked(self, mask: Tile<bool, S>) -> Self {
        let both = self
            .mask
            .map_or(mask.handle, |own| trace::emit(|t| t.b.andi(t.value(own)?, t.value(mask.handle)?)));
        Places { mask: Some(both), ..self }
    }

    /// With another order and scope. An acquire or release is also ordered against the block's accesses to
    /// every other mutable tensor. `Weak` is for loads only.
    pub fn ordered(self, order: MemoryOrder, scope: MemoryScope) -> Self {
        Places { order, scope, ..self }
    }

    fn access(
        &self,
        t: &mut Trace,
        build: impl FnOnce(&mut Builder, Value) -> Result<Value>,
    ) -> Result<Value> {
        let (pointers, mask) = (t.value(self.pointers)?, t.values(self.mask)?);
        let synchronises = !matches!(self.order, MemoryOrder::Weak | MemoryOrder::Relaxed);
        t.ordered(if synchronises { Chain::Everything } else { self.chain }, |b| {
            if self.order != MemoryOrder::Weak {
                b.with(self.order).with(self.scope);
            }
            build(mask.iter().fold(b, |b, &mask| b.masked(mask)), pointers)
        })
    }

    /// What they hold, and `otherwise` for those that are not touched.
    #[track_caller]
    pub fn load(self, otherwise: impl Operand<E, S>) -> Tile<E, S> {
        Tile::from_builder_step(self.shape, |t| {
            let padding = self.mask.map(|_| otherwise.value(t, self.shape)).transpose()?;
            self.access(t, |b, pointers| padding.into_iter().fold(b, Builder::padded).load_ptr(pointers))
        })
    }

    #[track_caller]
    fn stored(self, values: impl Operand<E, S>) {
        trace::with(|t| {
            values
                .value(t, self.shape)
                .and_then(|values| self.access(t, |b, pointers| b.store_ptr(pointers, values)))
        });
    }

    /// Stores atomically.
    #[track_caller]
    pub fn store(self, values: impl Operand<E, S>) {
        Places {
            order: if self.order == MemoryOrder::Weak { MemoryOrder::Relaxed } else { self.order },
            ..self
        }
        .stored(values);
    }

    /// Stores with plain writes, which are faster.
    ///
    /// # Safety
    /// The places must differ, and no other block may access them unless an acquire and a release order the two.
    #[track_caller]
    pub unsafe fn scatter(self, values: impl Operand<E, S>) {
        Places { order: MemoryOrder::Weak, ..self }.stored(values);
    }

    /// Atomically combines `values` into them, and gives what they held. `Add`, `Max` and `Min` follow the
    /// element type. The result is unspecified for those that are not touched.
    #[track_caller]
    pub fn fetch(self, mode: AtomicMode, values: impl Operand<E, S>) -> Tile<E, S> {
        Tile::from_builder_step(self.shape, |t| {
            let values = values.value(t, self.shape)?;
            self.access(t, |b, pointers| b.atomic_rmw(pointers, mode_for::<E>(mode), values))
        })
    }

    /// [`fetch`](Self::fetch), where the old values are of no interest.
    #[track_caller]
    pub fn combine(self, mode: AtomicMode, values: impl Operand<E, S>) {
        let _ = self.fetch(mode, values);
    }

    /// Atomically stores `new` where they hold the bits of `expected`, and gives what they held.
    #[track_caller]
    pub fn compare_exchange(self, expected: impl Operand<E, S>, new: impl Operand<E, S>) -> Tile<E, S> {
        Tile::from_builder_step(self.shape, |t| {
            let (expected, new) = (expected.value(t, self.shape)?, new.value(t, self.shape)?);
            self.access(t, |b, pointers| b.atomic_cas(pointers, expected, new))
        })
    }
}
