//! Reductions and scans. A reduction keeps its axis, with an extent of 1, so that it can be broadcast back.

use tegula_ir::{Attr, Number, OpKind, Signedness};

use crate::element::{Exact, Takes};
use crate::trace::{self, Handle, Result};
use crate::{Axis, Elem, Extents, Literal, Numeric, S0, Scalar, Shape, Tile};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Reduce,
    Scan,
    ReverseScan,
}

/// Combines `N` tiles together along `axis`, into tiles of `shape`. `body` takes the running values and the elements.
#[track_caller]
fn combine<const N: usize>(
    kind: Kind,
    tiles: [(Handle, Result<Number>); N],
    axis: usize,
    shape: &[usize],
    body: impl FnOnce([Handle; N], [Handle; N]) -> [Handle; N],
) -> [Handle; N] {
    let nothing = [Handle::default(); N];
    let Some((values, identities, args)) = trace::with(|t| {
        let values = t.values(tiles.iter().map(|tile| tile.0))?;
        let identities = tiles.into_iter().map(|tile| tile.1).collect::<Result<Vec<_>>>()?;
        let types = identities.iter().flat_map(|identity| [identity.ty; 2]).map(|ty| t.b.tile_type(&[], ty));
        let types = types.collect::<Result<Vec<_>>>()?;
        let region = t.b.begin_region(&types)?;
        t.depth += 1;
        Ok((values, identities, t.module().args(region).iter().map(|&arg| t.handle(arg)).collect::<Vec<_>>()))
    }) else {
        return nothing;
    };
    let combined = body(std::array::from_fn(|i| args[2 * i]), std::array::from_fn(|i| args[2 * i + 1]));
    let results = trace::with(|t| {
        t.b.yield_(&t.values(combined)?)?;
        let region = t.b.end_region()?;
        t.depth -= 1;
        let kept = |&(dimension, _): &(usize, usize)| kind != Kind::Reduce || dimension != axis;
        let result_shape: Vec<_> =
            shape.iter().copied().enumerate().filter(kept).map(|pair| pair.1).collect();
        let types = identities
            .iter()
            .map(|identity| t.b.tile_type(&result_shape, identity.ty))
            .collect::<Result<Vec<_>>>()?;
        let mut attributes = vec![Attr::Dim(axis), Attr::Identities(identities[..].into())];
        attributes.extend((kind == Kind::ReverseScan).then_some(Attr::Reverse));
        let op = if kind == Kind::Reduce { OpKind::Reduce } else { OpKind::Scan };
        let op = t.b.build(op, &[&values], &attributes, &types, &[region])?;
        let mut results = nothing;
        for (result, value) in results.iter_mut().zip(t.module().results(op).to_vec()) {
            let value = if kind == Kind::Reduce { t.b.reshape(value, shape)? } else { value };
            *result = t.handle(value);
        }
        Ok(results)
    });
    results.unwrap_or(nothing)
}

fn scalar<E>(handle: Handle) -> Scalar<E> {
    Tile::from_handle(handle, S0)
}

type Pair<E, F, S> = (Tile<E, S>, Tile<F, S>);

impl<E: Elem, S: Shape> Tile<E, S> {
    #[track_caller]
    fn combined<T: Extents>(
        self,
        kind: Kind,
        axis: usize,
        shape: T,
        identity: Exact,
        body: impl FnOnce(Scalar<E>, Scalar<E>) -> Scalar<E>,
    ) -> Tile<E, T> {
        let body = |[x]: [Handle; 1], [y]: [Handle; 1]| [body(scalar(x), scalar(y)).handle];
        let [result] = combine(kind, [(self.handle, identity.number::<E>())], axis, shape.as_slice(), body);
        Tile::from_handle(result, shape)
    }

    #[track_caller]
    pub(crate) fn combined_with<F: Elem, T: Extents>(
        self,
        other: Tile<F, S>,
        (kind, axis, shape): (Kind, usize, T),
        identities: [Exact; 2],
        body: impl FnOnce(Pair<E, F, S0>, Pair<E, F, S0>) -> Pair<E, F, S0>,
    ) -> Pair<E, F, T> {
        let tiles = [(self.handle, identities[0].number::<E>()), (other.handle, identities[1].number::<F>())];
        let [first, second] = combine(kind, tiles, axis, shape.as_slice(), |x, y| {
            let (first, second) = body((scalar(x[0]), scalar(x[1])), (scalar(y[0]), scalar(y[1])));
            [first.handle, second.handle]
        });
        (Tile::from_handle(first, shape), Tile::from_handle(second, shape))
    }

    /// Combines the elements along axis `A`. `body` must be associative and commutative, with this `identity`.
    #[track_caller]
    pub fn reduce<const A: usize, N: Literal>(
        self,
        identity: N,
        body: impl FnOnce(Scalar<E>, Scalar<E>) -> Scalar<E>,
    ) -> Tile<E, S::Reduced>
    where
        S: Axis<A>,
        E: Takes<N::Kind>,
    {
        self.combined(Kind::Reduce, A, self.shape.reduced(), identity.exact(), body)
    }

    /// The inclusive prefixes along axis `A`. `body` takes the running value and an element, and must be associative.
    #[track_caller]
    pub fn scan<const A: usize, N: Literal>(
        self,
        identity: N,
        body: impl FnOnce(Scalar<E>, Scalar<E>) -> Scalar<E>,
    ) -> Self
    where
        S: Axis<A>,
        E: Takes<N::Kind>,
    {
        self.combined(Kind::Scan, A, self.shape, identity.exact(), body)
    }

    /// [`scan`](Self::scan), from the far end.
    #[track_caller]
    pub fn scan_reverse<const A: usize, N: Literal>(
        self,
        identity: N,
        body: impl FnOnce(Scalar<E>, Scalar<E>) -> Scalar<E>,
    ) -> Self
    where
        S: Axis<A>,
        E: Takes<N::Kind>,
    {
        self.combined(Kind::ReverseScan, A, self.shape, identity.exact(), body)
    }

    /// [`reduce`](Self::reduce) over the pairs of elements of two tiles, as for a mean and a variance.
    #[track_caller]
    pub fn reduce_with<const A: usize, F: Elem + Takes<M::Kind>, N: Literal, M: Literal>(
        self,
        other: Tile<F, S>,
        identities: (N, M),
        body: impl FnOnce(Pair<E, F, S0>, Pair<E, F, S0>) -> Pair<E, F, S0>,
    ) -> Pair<E, F, S::Reduced>
    where
        S: Axis<A>,
        E: Takes<N::Kind>,
    {
        self.combined_with(
            other,
            (Kind::Reduce, A, self.shape.reduced()),
            [identities.0.exact(), identities.1.exact()],
            body,
        )
    }

    /// [`scan`](Self::scan) over the pairs of elements of two tiles, as for a linear recurrence.
    #[track_caller]
    pub fn scan_with<const A: usize, F: Elem + Takes<M::Kind>, N: Literal, M: Literal>(
        self,
        other: Tile<F, S>,
        identities: (N, M),
        body: impl FnOnce(Pair<E, F, S0>, Pair<E, F, S0>) -> Pair<E, F, S0>,
    ) -> Pair<E, F, S>
    where
        S: Axis<A>,
        E: Takes<N::Kind>,
    {
        self.combined_with(
            other,
            (Kind::Scan, A, self.shape),
            [identities.0.exact(), identities.1.exact()],
            body,
        )
    }
}

/// The least and the greatest value.
pub(crate) fn limits<E: Elem>() -> (Exact, Exact) {
    let (least, greatest) = E::TYPE.int().range(E::SIGNEDNESS == Signedness::Signed);
    match E::TYPE.is_float() {
        true => (Exact::Float(f64::NEG_INFINITY), Exact::Float(f64::INFINITY)),
        false => (Exact::Integer(least), Exact::Integer(greatest)),
    }
}

macro_rules! named {
    ($($(#[$doc:meta])* $name:ident $kind:ident -> $shape:ty = $shape_of:expr, $identity:expr, $body:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<const A: usize>(self) -> Tile<E, $shape>
        where
            S: Axis<A>,
        {
            let caller = std::panic::Location::caller();
            let body = |x, y| trace::on_behalf_of(caller, || $body(x, y));
            self.combined(Kind::$kind, A, $shape_of(self.shape), $identity, body)
        }
    )*};
}

impl<E: Numeric, S: Shape> Tile<E, S> {
    named! {
        /// The sums along axis `A`.
        sum Reduce -> S::Reduced = S::reduced, Exact::Integer(0), std::ops::Add::add;
        /// The products along axis `A`.
        product Reduce -> S::Reduced = S::reduced, Exact::Integer(1), std::ops::Mul::mul;
        /// The greatest elements along axis `A`.
        maximum Reduce -> S::Reduced = S::reduced, limits::<E>().0, Scalar::<E>::max;
        /// The least elements along axis `A`.
        minimum Reduce -> S::Reduced = S::reduced, limits::<E>().1, Scalar::<E>::min;
        /// The running sums along axis `A`.
        cumsum Scan -> S = std::convert::identity, Exact::Integer(0), std::ops::Add::add;
        /// The running products along axis `A`.
        cumprod Scan -> S = std::convert::identity, Exact::Integer(1), std::ops::Mul::mul;
    }
}
