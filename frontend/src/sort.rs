//! Argmax and argmin, sorting, and the k greatest elements.
//!
//! A sort is a bitonic network. Its exchanges are reductions over axes of two elements, which the compiler does with
//! shuffles wherever it can.

use std::panic::Location;

use crate::element::Exact;
use crate::reduce::{Kind, limits};
use crate::trace::{self, refuse};
use crate::{Axis, Dyn, Numeric, Scalar, Shape, Tile};

/// Elements with their positions.
type Indexed<E, S> = (Tile<E, S>, Tile<i32, S>);

/// A total order of elements: by value, and among equal ones by position.
#[derive(Clone, Copy)]
struct Order {
    is_descending: bool,
    nan_is_first: bool,
}

const ASCENDING: Order = Order { is_descending: false, nan_is_first: false };
const DESCENDING: Order = Order { is_descending: true, nan_is_first: true };

impl Order {
    fn precedes<E: Numeric>(
        self,
        (x, i): (Scalar<E>, Scalar<i32>),
        (y, j): (Scalar<E>, Scalar<i32>),
    ) -> Scalar<bool> {
        let (is_before, is_earlier) = (if self.is_descending { x.gt(y) } else { x.lt(y) }, i.lt(j));
        let among_numbers = is_before | (x.eq(y) & is_earlier);
        if !E::TYPE.is_float() {
            return among_numbers;
        }
        let (x_is_nan, y_is_nan) = (!x.eq(x), !y.eq(y));
        let with_nan = if self.nan_is_first {
            x_is_nan & (!y_is_nan | is_earlier)
        } else {
            y_is_nan & (!x_is_nan | is_earlier)
        };
        among_numbers | with_nan
    }

    /// The first element along `axis`, or with `last` the last. The result has `shape`.
    fn end<E: Numeric, S: Shape, T: Shape>(
        self,
        (x, at): Indexed<E, S>,
        axis: usize,
        shape: T,
        last: bool,
    ) -> Indexed<E, T> {
        let (least, greatest) = limits::<E>();
        let far_end = match self.is_descending == last {
            _ if E::TYPE.is_float() && self.nan_is_first == last => Exact::Float(f64::NAN),
            true => greatest,
            false => least,
        };
        let identities = [far_end, Exact::Integer(if last { -1 } else { i32::MAX.into() })];
        x.combined_with(at, (Kind::Reduce, axis, shape), identities, |a, b| {
            let keeps_a = if last { self.precedes(b, a) } else { self.precedes(a, b) };
            (keeps_a.select(a.0, b.0), keeps_a.select(a.1, b.1))
        })
    }
}

/// Each element's position along `axis`.
fn positions<S: Shape>(shape: S, axis: usize) -> Tile<i32, S> {
    let [outer, length, inner] = around(shape.as_slice(), axis);
    Tile::iota(Dyn([1, length, 1])).broadcast(Dyn([outer, length, inner])).reshape(shape)
}

/// The number of elements before, along and after `axis`.
fn around(extents: &[usize], axis: usize) -> [usize; 3] {
    let count =
        |extents: &[usize]| extents.iter().fold(1, |count: usize, &extent| count.saturating_mul(extent));
    [count(&extents[..axis]), extents[axis], count(&extents[axis + 1..])]
}

/// A tile that is being sorted along the middle of three axes.
struct Network<E> {
    elements: Indexed<E, Dyn<3>>,
    order: Order,
}

impl<E: Numeric> Network<E> {
    /// The first or the last of each pair of elements that are `distance` apart, with an axis of 1 for the pair.
    fn of_pairs(&self, distance: usize, last: bool) -> Indexed<E, Dyn<3>> {
        let (values, indices) = self.elements;
        let [outer, length, inner] = values.shape().0;
        let [pairs, one] = [2, 1].map(|pair| Dyn([outer * length / (2 * distance), pair, distance * inner]));
        self.order.end((values.reshape(pairs), indices.reshape(pairs)), 1, one, last)
    }

    /// Sorts each bitonic run of `run` elements. Every second run is reversed, so that two make a bitonic one.
    fn merge(&mut self, run: usize) {
        let shape = self.elements.0.shape();
        let has_bit = |bit: usize| (positions(shape, 1) & bit).ne(0);
        for distance in (0..run.ilog2()).rev().map(|step| 1 << step) {
            let [first, last] = [false, true].map(|last| {
                let (values, indices) = self.of_pairs(distance, last);
                let pairs = Dyn([values.shape().0[0], 2, values.shape().0[2]]);
                (values.broadcast(pairs).reshape(shape), indices.broadcast(pairs).reshape(shape))
            });
            let takes_last = has_bit(distance) ^ has_bit(run);
            self.elements = (takes_last.select(last.0, first.0), takes_last.select(last.1, first.1));
        }
    }

    /// Keeps the first `count` elements, in order.
    fn keep(&mut self, count: usize) {
        (1..=count.ilog2()).for_each(|step| self.merge(1 << step));
        while let [outer, length, inner] = self.elements.0.shape().0
            && length > count
        {
            // Of a run and a reversed one, the better of each pair make the better half, and it is bitonic.
            let ((values, indices), half) = (self.of_pairs(count, false), Dyn([outer, length / 2, inner]));
            self.elements = (values.reshape(half), indices.reshape(half));
            self.merge(count);
        }
    }
}

impl<E: Numeric, S: Shape> Tile<E, S> {
    #[track_caller]
    fn position_of_first<const A: usize>(self, order: Order) -> Tile<i32, S::Reduced>
    where
        S: Axis<A>,
    {
        let reduced = self.shape.reduced();
        trace::on_behalf_of(Location::caller(), || {
            order.end((self, positions(self.shape, A)), A, reduced, false).1
        })
    }

    #[track_caller]
    fn first<T: Shape>(self, axis: usize, shape: T, order: Order) -> Indexed<E, T> {
        let (own, wanted) = (self.shape.as_slice(), shape.as_slice());
        let fits = |(at, (own, wanted)): (usize, (&usize, &usize))| {
            own.is_power_of_two()
                && wanted.is_power_of_two()
                && (wanted == own || (at == axis && wanted < own))
        };
        let is_valid =
            axis < own.len() && own.len() == wanted.len() && own.iter().zip(wanted).enumerate().all(fits);
        let checked = trace::with(|t| match t.value(self.handle) {
            Ok(_) if !is_valid => {
                refuse(format_args!("a tile of {own:?} cannot be cut to {wanted:?} along axis {axis}"))
            }
            value => value,
        });
        if checked.is_none() {
            return (
                Tile::from_handle(Default::default(), shape),
                Tile::from_handle(Default::default(), shape),
            );
        }
        trace::on_behalf_of(Location::caller(), || {
            let flat = Dyn(around(own, axis));
            let mut network = Network { elements: (self.reshape(flat), positions(flat, 1)), order };
            network.keep(wanted[axis]);
            (network.elements.0.reshape(shape), network.elements.1.reshape(shape))
        })
    }

    /// The position of the greatest element along axis `A`. As in NumPy, the first of equals wins, and so does a NaN.
    #[track_caller]
    pub fn argmax<const A: usize>(self) -> Tile<i32, S::Reduced>
    where
        S: Axis<A>,
    {
        self.position_of_first(DESCENDING)
    }

    /// The position of the least element along axis `A`. As in NumPy, the first of equals wins, and so does a NaN.
    #[track_caller]
    pub fn argmin<const A: usize>(self) -> Tile<i32, S::Reduced>
    where
        S: Axis<A>,
    {
        self.position_of_first(Order { nan_is_first: true, ..ASCENDING })
    }

    /// The elements in ascending order along axis `A`, and where each was. Equals keep their order, and NaN is greatest.
    #[track_caller]
    pub fn sort<const A: usize>(self) -> (Self, Tile<i32, S>)
    where
        S: Axis<A>,
    {
        self.first(A, self.shape, ASCENDING)
    }

    /// [`sort`](Self::sort), from the greatest down.
    #[track_caller]
    pub fn sort_descending<const A: usize>(self) -> (Self, Tile<i32, S>)
    where
        S: Axis<A>,
    {
        self.first(A, self.shape, DESCENDING)
    }

    /// The start of [`sort_descending`](Self::sort_descending) along `axis`, for less work. `shape` is this tile's,
    /// with k on that axis.
    #[track_caller]
    pub fn top_k<T: Shape>(self, axis: usize, shape: T) -> (Tile<E, T>, Tile<i32, T>) {
        self.first(axis, shape, DESCENDING)
    }
}
