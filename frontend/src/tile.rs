//! Tiles: making them, converting them and moving their elements.

use std::marker::PhantomData;

use tegula_ir::{Assumption, Attr, Builder, Dense, Diagnostic, Effects, Number, OpKind, Value};
use tegula_passes::cute;
use tegula_runtime::encoded::convert;

use crate::element::Takes;
use crate::shape::{may_broadcast, may_reshape};
use crate::trace::{self, Handle, Result, Trace, refuse};
use crate::{Dyn, Elem, Extents, Integer, Literal, Operand, Ranked, S0, S1, S2, Shape, Stored};

/// An array of `E` with the shape `S`, in a kernel. It is a handle: operations on it record ops.
#[derive(Clone, Copy, Debug)]
#[must_use = "tiles do not change: an operation gives a new one"]
pub struct Tile<E, S> {
    pub(crate) handle: Handle,
    pub(crate) shape: S,
    element: PhantomData<E>,
}

/// One number that is known only when the kernel runs.
pub type Scalar<E> = Tile<E, S0>;

impl<E, S> Tile<E, S> {
    pub(crate) fn from_handle(handle: Handle, shape: S) -> Self {
        Tile { handle, shape, element: PhantomData }
    }
}

impl<E: Stored, S: Extents> Tile<E, S> {
    /// A tile of `shape` that `step` makes from this one.
    #[track_caller]
    pub(crate) fn then<F, T: Extents>(
        self,
        shape: T,
        step: impl FnOnce(&mut Trace, Value) -> Result<Value>,
    ) -> Tile<F, T> {
        Tile::from_builder_step(shape, |t| step(t, t.value(self.handle)?))
    }

    /// Its shape.
    pub fn shape(self) -> S {
        self.shape
    }

    /// The same elements, in row-major order, in another shape. With constant shapes, rustc checks the sizes:
    ///
    /// ```compile_fail,E0080
    /// # use tegula_frontend::prelude::*;
    /// let _ = Tile::<f32, S2<4, 8>>::zeros().reshape(S1::<64>);
    /// ```
    #[track_caller]
    pub fn reshape<T: Extents>(self, shape: T) -> Tile<E, T> {
        const { assert!(may_reshape::<S, T>(), "the two shapes have different sizes") };
        self.then(shape, |t, x| {
            if t.module().shape(x) == shape.as_slice() { Ok(x) } else { t.b.reshape(x, shape.as_slice()) }
        })
    }

    /// Repeats the dimensions of extent 1, and adds dimensions in front, as NumPy does.
    ///
    /// ```compile_fail,E0080
    /// # use tegula_frontend::prelude::*;
    /// let _ = Tile::<f32, S2<4, 1>>::zeros().broadcast(S2::<8, 8>);
    /// ```
    #[track_caller]
    pub fn broadcast<T: Extents>(self, shape: T) -> Tile<E, T> {
        const { assert!(may_broadcast::<S, T>(), "only extents of 1 can be broadcast") };
        self.then(shape, |t, x| t.b.broadcast_to(x, shape.as_slice()))
    }

    /// Dimension `order[d]` as dimension `d`.
    #[track_caller]
    pub fn permute<const R: usize>(self, order: [usize; R]) -> Tile<E, Dyn<R>>
    where
        S: Ranked<R>,
    {
        self.then(Dyn(order.map(|axis| *self.shape.as_slice().get(axis).unwrap_or(&1))), |t, x| {
            t.b.permute(x, &order)
        })
    }

    /// This tile, then `other`, along `axis`. The result must have `shape`.
    #[track_caller]
    pub fn concat<T: Shape>(self, other: Self, axis: usize, shape: T) -> Tile<E, T> {
        self.then(shape, |t, x| t.b.cat(x, t.value(other.handle)?, axis))
    }

    /// One of the slices of this `shape` that the tile divides into. `index` counts slices, and is checked.
    #[track_caller]
    pub fn extract<T: Ranked<R>, const R: usize>(
        self,
        shape: T,
        index: [impl Operand<i32, S0>; R],
    ) -> Tile<E, T> {
        self.then(shape, |t, x| {
            let index = slice_index(t, self.shape.as_slice(), shape.as_slice(), &index)?;
            t.b.extract(x, &index, shape.as_slice())
        })
    }

    /// This tile with one slice replaced. `index` counts slices, and is checked.
    #[track_caller]
    pub fn insert<T: Ranked<R>, const R: usize>(
        self,
        slice: Tile<E, T>,
        index: [impl Operand<i32, S0>; R],
    ) -> Self {
        self.then(self.shape, |t, x| {
            let index = slice_index(t, self.shape.as_slice(), slice.shape.as_slice(), &index)?;
            t.b.insert(t.value(slice.handle)?, x, &index)
        })
    }

    /// The operation that gave this tile, done again with one more attribute:
    /// `(x / y).with(Rounding::Approx).with(Attr::FlushToZero)`, `mma(a, b, c).with(Attr::FastAcc)`.
    ///
    /// An [`Overflow`](crate::Overflow) is a promise, which could remove a bounds check if it were false. So only a
    /// kernel with `unchecked_accesses` makes it, and others leave it out.
    #[track_caller]
    pub fn with(self, attribute: impl Into<Attr>) -> Self {
        let attribute = attribute.into();
        self.then(self.shape, |t, x| {
            let m = t.module();
            let takes_it = |&op: &_| m.kind(op).attr_spec(attribute.key()).is_some();
            // A parameter is the result of an `assume`, which safe code must not reword.
            let repeatable = |&op: &_| {
                matches!(m.kind(op).effects(), Effects::Pure | Effects::Partial)
                    && m.kind(op) != OpKind::Assume
            };
            let Some(op) = m.def_op(x).filter(takes_it).filter(repeatable) else {
                return refuse(format_args!("the operation that gave this tile does not take {attribute:?}"));
            };
            if matches!(attribute, Attr::Overflow(_)) && t.checks_bounds {
                return Ok(x);
            }
            let groups: Vec<_> = m.groups(op).map(|(_, values)| values.to_vec()).collect();
            let mut attributes: Vec<_> =
                m.attrs(op).iter().filter(|old| old.key() != attribute.key()).cloned().collect();
            attributes.push(attribute);
            let (kind, ty, groups) =
                (m.kind(op), m.ty(x), groups.iter().map(Vec::as_slice).collect::<Vec<_>>());
            let again = t.b.build(kind, &groups, &attributes, &[ty], &[])?;
            Ok(t.module().result(again))
        })
    }

    /// Fixes which thread holds which element, by a thread-value layout of this tile. It changes no result.
    #[track_caller]
    pub fn pin(self, layout: &cute::Layout) -> Self {
        self.then(self.shape, |t, x| {
            t.pins.push((x, layout.to_distributed(self.shape.as_slice())?));
            Ok(x)
        })
    }

    /// Promises the compiler something about the elements.
    ///
    /// # Safety
    /// It must be true.
    #[track_caller]
    #[allow(unsafe_code, reason = "declares an obligation; does nothing unsafe on the host")]
    pub unsafe fn assume(self, assumption: Assumption) -> Self {
        self.then(self.shape, |t, x| t.b.assume(x, assumption))
    }

    /// The tile that `build` makes with the builder, which reaches any op. It gets the values of `operands`,
    /// which may be a tile or a tuple or array of them, and may not use handles itself.
    ///
    /// # Safety
    /// Nothing checks or orders the accesses that it makes.
    #[track_caller]
    #[allow(unsafe_code, reason = "declares an obligation; does nothing unsafe on the host")]
    pub unsafe fn from_builder(
        shape: S,
        mut operands: impl crate::Carry,
        build: impl FnOnce(&mut Builder, &[Value]) -> std::result::Result<Value, Diagnostic>,
    ) -> Self {
        let operands = crate::carry::State::of(&mut [&mut operands]);
        Tile::from_builder_step(shape, |t| {
            let values = t.values(operands.handles)?;
            let value = build(&mut t.b, &values)?;
            let found = t.module().type_of(value);
            if found.element() == Some(E::ELEMENT) {
                Ok(value)
            } else {
                refuse(format_args!("expected elements of {}, found {found}", E::ELEMENT))
            }
        })
    }
}

impl<E, S: Extents> Tile<E, S> {
    /// The tile that `step` makes, which must have `shape`.
    #[track_caller]
    pub(crate) fn from_builder_step(shape: S, step: impl FnOnce(&mut Trace) -> Result<Value>) -> Self {
        let checked = |t: &mut Trace| {
            let value = step(t)?;
            match (t.module().shape(value), shape.as_slice()) {
                (found, wanted) if found == wanted => Ok(value),
                (found, wanted) => refuse(format_args!("the result has the shape {found:?}, not {wanted:?}")),
            }
        };
        Tile::from_handle(trace::emit(checked), shape)
    }
}

fn slice_index(
    t: &mut Trace,
    whole: &[usize],
    slice: &[usize],
    index: &[impl Operand<i32, S0>],
) -> Result<Vec<Value>> {
    let checked = |(axis, (index, (&extent, &step))): (usize, (&_, (&usize, &usize)))| {
        let (index, extent) = (Operand::value(index, t, S0)?, t.b.scalar(extent as i32)?);
        t.check_index(index, extent, step, axis).map(|()| index)
    };
    index.iter().zip(whole.iter().zip(slice)).enumerate().map(checked).collect()
}

impl<E: Elem, S: Extents> Tile<E, S> {
    /// A tile of `shape` with `value`, a host number or a scalar, in every element.
    #[track_caller]
    pub fn full(shape: S, value: impl Operand<E, S>) -> Self {
        Tile::from_builder_step(shape, |t| value.value(t, shape))
    }

    /// Zeros, in the shape that the type gives.
    #[track_caller]
    pub fn zeros() -> Self
    where
        S: Default,
    {
        Tile::from_builder_step(S::default(), |t| {
            t.b.splat(S::default().as_slice(), Number::from_bits(E::TYPE, 0))
        })
    }

    /// A constant with these elements, in row-major order.
    #[track_caller]
    pub fn from_slice<N: Literal>(shape: S, elements: &[N]) -> Self
    where
        E: Takes<N::Kind>,
    {
        Tile::from_builder_step(shape, |t| {
            match shape.as_slice().iter().fold(1, |count: usize, &n| count.saturating_mul(n)) {
                count if count == elements.len() => t.b.constant(shape.as_slice(), dense::<E>(elements)?),
                count => refuse(format_args!("expected {count} elements, found {}", elements.len())),
            }
        })
    }

    /// Converts as `as` does, except that a float must fit an integer type unless
    /// [`with`](Self::with)`(Attr::Saturating)`, and that conversion to `bool` tests for nonzero.
    #[track_caller]
    pub fn cast<T: Elem>(self) -> Tile<T, S> {
        self.then(self.shape, |t, x| convert(&mut t.b, x, (E::TYPE, E::SIGNEDNESS), (T::TYPE, T::SIGNEDNESS)))
    }

    /// The same bits as another type of that width.
    #[track_caller]
    pub fn bitcast<T: Elem>(self) -> Tile<T, S> {
        const { assert!(E::TYPE.bits() == T::TYPE.bits(), "the two types have different widths") };
        self.then(self.shape, |t, x| if E::TYPE == T::TYPE { Ok(x) } else { t.b.bitcast(x, T::TYPE) })
    }

    /// The bytes of a 1-D tile, of which there must be as many as `shape` says.
    #[track_caller]
    pub fn pack<T: Ranked<1>>(self, shape: T) -> Tile<u8, T>
    where
        S: Ranked<1>,
    {
        self.then(shape, |t, x| t.b.pack(x))
    }
}

pub(crate) fn dense<E: Elem>(elements: &[impl Literal]) -> Result<Dense> {
    let bits = elements.iter().map(|element| element.exact().number::<E>().map(|number| number.bits));
    Ok(Dense::new(E::TYPE, bits.collect::<Result<Vec<_>>>()?))
}

impl<S: Ranked<1>> Tile<u8, S> {
    /// The elements that these bytes hold, of which there must be as many as `shape` says.
    #[track_caller]
    pub fn unpack<E: Elem, T: Ranked<1>>(self, shape: T) -> Tile<E, T> {
        self.then(shape, |t, x| t.b.unpack(x, E::TYPE))
    }
}

impl<E: Elem> Scalar<E> {
    /// A host number as a scalar, which may then change in run-time loops and branches.
    #[track_caller]
    pub fn new(value: impl Operand<E, S0>) -> Self {
        Tile::full(S0, value)
    }
}

impl<E: Integer, S: Shape> Tile<E, S> {
    /// Each element's row-major position: 0, 1, 2 and so on.
    #[track_caller]
    pub fn iota(shape: S) -> Self {
        let count = shape.as_slice().iter().fold(1, |count: usize, &extent| count.saturating_mul(extent));
        Tile::<E, _>::from_builder_step(Dyn([count]), |t| t.b.iota(count, E::TYPE)).reshape(shape)
    }
}

impl<E: Stored, const M: usize, const N: usize> Tile<E, S2<M, N>> {
    /// Rows for columns.
    #[track_caller]
    pub fn transpose(self) -> Tile<E, S2<N, M>> {
        self.permute([1, 0]).reshape(S2)
    }
}

impl<E: Stored, const N: usize> Tile<E, S1<N>> {
    /// As a matrix of one column. To be a row it needs only [`broadcast`](Self::broadcast).
    #[track_caller]
    pub fn column(self) -> Tile<E, S2<N, 1>> {
        self.reshape(S2)
    }
}
