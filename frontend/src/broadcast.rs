//! NumPy's broadcasting for the operators inside the macros.
//!
//! Rust cannot give `S2<M, N> + S2<M, 1>` an `Add` of its own, since that would overlap the one for equal shapes. So
//! the macros first ask [`Operands`] for the shape that both sides should have, and it answers by method lookup, as in
//! [`staging`](crate::staging). Operands that the operator takes as they are always come first, and are left alone.

#![allow(missing_docs, reason = "only the macros use this")]

use std::marker::PhantomData;
use std::ops::{self, Deref};

use crate::{Combine, Elem, S1, S2, S3, S4, S5, Shape, Tile};

/// The two sides of `Operator`. Its `staged_shapes` gives [`AsGiven`], [`Joining`] or [`Like`].
pub struct Operands<'a, Operator, A: ?Sized, B: ?Sized>(pub Operator, pub &'a A, pub &'a B);

/// An operator that takes an `A` and a `B` as they are.
pub trait Takes<A: ?Sized, B: ?Sized> {}

macro_rules! operators {
    ($($name:ident)*) => {$(
        pub struct $name;
        impl<A: ops::$name<B>, B> Takes<A, B> for $name {}
    )*};
}
operators!(Add Sub Mul Div Rem BitAnd BitOr BitXor Shl Shr);
operators!(AddAssign SubAssign MulAssign DivAssign RemAssign BitAndAssign BitOrAssign BitXorAssign ShlAssign ShrAssign);

pub struct Compare;

impl<A: Combine<B>, B> Takes<A, B> for Compare {}

pub trait Ordinary: Sized {
    fn staged_shapes(self) -> AsGiven {
        AsGiven
    }
}

impl<Operator: Takes<A, B>, A: ?Sized, B: ?Sized> Ordinary for Operands<'_, Operator, A, B> {}

pub trait ConstantShapes {
    type Joining;

    fn staged_shapes(self) -> Self::Joining;
}

impl<Operator, E, S: Padded + Higher<T>, T: Padded> ConstantShapes
    for &Operands<'_, Operator, Tile<E, S>, Tile<E, T>>
{
    type Joining = Joining<S::Five, T::Five, S::Rank>;

    fn staged_shapes(self) -> Self::Joining {
        Joining(PhantomData)
    }
}

pub trait OtherShapes<S> {
    fn staged_shapes(self) -> Like<S>;
}

impl<Operator, E, S: Shape, T: Shape> OtherShapes<S> for &mut Operands<'_, Operator, Tile<E, S>, Tile<E, T>> {
    fn staged_shapes(self) -> Like<S> {
        Like(self.1.shape.joined(self.2.shape.as_slice()))
    }
}

/// The last resort, which leaves any complaint to the operator.
impl<Operator, A: ?Sized, B: ?Sized> Deref for Operands<'_, Operator, A, B> {
    type Target = AsGiven;

    fn deref(&self) -> &AsGiven {
        &AsGiven
    }
}

/// The operands stay as they are.
#[derive(Clone, Copy)]
pub struct AsGiven;

impl AsGiven {
    pub fn staged_shapes(&self) -> AsGiven {
        AsGiven
    }

    pub fn staged_axis(self) -> AsGiven {
        AsGiven
    }

    pub fn staged_result(self) -> AsGiven {
        AsGiven
    }

    pub fn fit<T>(self, operand: T) -> T {
        operand
    }

    pub fn fit_borrowed<T: ?Sized>(self, operand: &T) -> &T {
        operand
    }
}

/// The operands are broadcast to this shape.
#[derive(Clone, Copy)]
pub struct Like<S>(S);

impl<S: Shape> Like<S> {
    pub fn staged_axis(self) -> Self {
        self
    }

    pub fn staged_result(self) -> Self {
        self
    }

    #[track_caller]
    pub fn fit<E: Elem, T: Shape>(self, operand: Tile<E, T>) -> Tile<E, S> {
        operand.broadcast(self.0)
    }

    #[track_caller]
    pub fn fit_borrowed<E: Elem, T: Shape>(self, operand: &Tile<E, T>) -> Box<Tile<E, S>> {
        Box::new(self.fit(*operand))
    }
}

/// Two constant shapes, padded to five axes. Each `staged_axis` joins their first axes and moves them to the end, so
/// that after five `Left` is the result. `Rank` is a shape of the result's rank.
pub struct Joining<Left, Right, Rank>(PhantomData<(Left, Right, Rank)>);

pub struct Extent<const N: usize>;

#[diagnostic::on_unimplemented(
    message = "tiles with an `{Self}` and an `{Other}` on one axis cannot be combined",
    note = "as in NumPy, shapes are aligned at their last axes, where extents must be equal or 1"
)]
pub trait SameExtent<Other> {}

impl<const N: usize> SameExtent<Extent<N>> for Extent<N> {}

macro_rules! joins {
    ($($name:ident for [$($borrow:tt)*] [$($extent:ident)*] $left:tt $right:tt => $joined:ident, $bound:ty;)*) => {$(
        pub trait $name: Sized {
            type Next;
            type Left;
            type Right;

            fn staged_axis(self) -> Self::Next where Self::Left: SameExtent<Self::Right>;
        }

        impl<
            $(const $extent: usize,)* const B: usize, const C: usize, const D: usize, const E: usize,
            const W: usize, const X: usize, const Y: usize, const Z: usize, Rank,
        > $name for $($borrow)* Joining<S5<$left, B, C, D, E>, S5<$right, W, X, Y, Z>, Rank> {
            type Next = Joining<S5<B, C, D, E, $joined>, S5<W, X, Y, Z, $joined>, Rank>;
            type Left = Extent<$joined>;
            type Right = $bound;

            fn staged_axis(self) -> Self::Next {
                Joining(PhantomData)
            }
        }
    )*};
}
joins! {
    LeftRepeats for [] [V] 1 V => V, Extent<V>;
    RightRepeats for [&] [A] A 1 => A, Extent<A>;
    NeitherRepeats for [&mut] [A V] A V => A, Extent<V>;
}

impl<Left: Trimmed<Rank>, Right, Rank> Joining<Left, Right, Rank> {
    pub fn staged_result(self) -> Like<Left::Shape> {
        Like(Default::default())
    }
}

/// A constant shape, with axes of 1 in front to make five.
pub trait Padded {
    type Five;
}

/// The inverse of [`Padded`].
pub trait Trimmed<Rank> {
    type Shape: Default;
}

/// Of two constant shapes, the rank of the one with more axes.
pub trait Higher<Other> {
    type Rank;
}

pub struct Rank<const R: usize>;

macro_rules! ranks {
    () => {};
    ($name:ident $rank:literal [$($one:literal)*] [$($own:ident)*] [$($alias:ident)*];
     $($higher:ident $higher_rank:literal $higher_ones:tt [$($theirs:ident)*] $higher_aliases:tt;)*) => {
        impl<$(const $own: usize),*> Padded for $name<$($own),*> {
            type Five = S5<$($one,)* $($own),*>;
        }
        impl<$(const $own: usize),*> Trimmed<Rank<$rank>> for S5<$($one,)* $($own),*> {
            type Shape = $name<$($own),*>;
        }
        higher!($name [$($own)*] $name [$($alias)*] $rank);
        higher!(@both $name [$($alias)*] $($higher [$($theirs)*] $higher_rank)*);
        ranks!($($higher $higher_rank $higher_ones [$($theirs)*] $higher_aliases;)*);
    };
}

macro_rules! higher {
    (@both $low:ident $low_extents:tt $($high:ident $high_extents:tt $rank:literal)*) => {$(
        higher!($low $low_extents $high $high_extents $rank);
        higher!($high $high_extents $low $low_extents $rank);
    )*};
    ($left:ident [$($l:ident)*] $right:ident [$($r:ident)*] $rank:literal) => {
        impl<$(const $l: usize,)* $(const $r: usize),*> Higher<$right<$($r),*>> for $left<$($l),*> {
            type Rank = Rank<$rank>;
        }
    };
}

ranks! {
    S1 1 [1 1 1 1] [A] [V];
    S2 2 [1 1 1] [A B] [V W];
    S3 3 [1 1] [A B C] [V W X];
    S4 4 [1] [A B C D] [V W X Y];
    S5 5 [] [A B C D E] [V W X Y Z];
}
