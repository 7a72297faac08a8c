//! Shapes, as types where they are constants and as values where they are not.

use crate::sealed::Sealed;

/// The shape of a tile, which may be a scalar's.
pub trait Extents: Sealed + Copy + 'static {
    /// The extents, if the type fixes them.
    #[doc(hidden)]
    const STATIC: Option<&'static [usize]>;

    /// The extents, outermost first.
    fn as_slice(&self) -> &[usize];

    /// What it must grow to for `other` to broadcast to it, if its type lets it grow.
    #[doc(hidden)]
    fn joined(self, _other: &[usize]) -> Self {
        self
    }
}

/// The shape of a tile that is not a scalar. Every extent is a power of two.
pub trait Shape: Extents {}

/// A shape with `R` dimensions.
#[diagnostic::on_unimplemented(message = "the shape `{Self}` does not have rank {R}")]
pub trait Ranked<const R: usize>: Shape {}

/// A shape that has an axis `A`, counted from the outermost.
#[diagnostic::on_unimplemented(message = "the shape `{Self}` has no axis {A}")]
pub trait Axis<const A: usize>: Shape {
    /// The same, with an extent of 1 on that axis.
    type Reduced: Shape;

    #[doc(hidden)]
    fn reduced(self) -> Self::Reduced;
}

/// Stands for an extent of a tensor that its type leaves open: `Tensor<f32, 2, S2<64, ANY>>`.
pub const ANY: usize = 0;

/// What a tensor's type says of its extents: `()` for nothing, or a shape in which some may be [`ANY`].
pub trait Known<const R: usize>: Sealed {
    #[doc(hidden)]
    const EXTENTS: [usize; R];
}

impl Sealed for () {}

impl<const R: usize> Known<R> for () {
    const EXTENTS: [usize; R] = [ANY; R];
}

/// The shape of a scalar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct S0;

impl Sealed for S0 {}

impl Extents for S0 {
    const STATIC: Option<&'static [usize]> = Some(&[]);

    fn as_slice(&self) -> &[usize] {
        &[]
    }
}

/// A shape that is chosen when the kernel is traced, so that tuning needs no rebuild.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dyn<const R: usize>(pub [usize; R]);

impl<const R: usize> Extents for Dyn<R> {
    const STATIC: Option<&'static [usize]> = None;

    fn as_slice(&self) -> &[usize] {
        &self.0
    }

    fn joined(mut self, other: &[usize]) -> Self {
        let axes = self.0.iter_mut().rev().zip(other.iter().rev());
        axes.filter(|(own, _)| **own == 1).for_each(|(own, other)| *own = *other);
        self
    }
}

impl<const R: usize> Sealed for Dyn<R> {}
impl<const R: usize> Shape for Dyn<R> {}
impl<const R: usize> Ranked<R> for Dyn<R> {}

impl<const R: usize, const A: usize> Axis<A> for Dyn<R> {
    type Reduced = Self;

    fn reduced(mut self) -> Self {
        const { assert!(A < R, "the shape has no such axis") };
        self.0[A] = 1;
        self
    }
}

macro_rules! shapes {
    ($($name:ident $rank:literal $extents:tt: $($axis:literal $reduced:ty),*;)*) => {$(
        shapes!(@type $name $rank $extents);
        $(shapes!(@axis $name $extents $axis $reduced);)*
    )*};
    (@type $name:ident $rank:literal [$($extent:ident)*]) => {
        #[doc = concat!("A constant shape of rank ", $rank, ".")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name<$(const $extent: usize),*>;

        impl<$(const $extent: usize),*> Extents for $name<$($extent),*> {
            const STATIC: Option<&'static [usize]> = Some(&[$($extent),*]);

            fn as_slice(&self) -> &[usize] {
                const { assert!($($extent.is_power_of_two())&&*, "the extents of a tile must be powers of two") };
                &[$($extent),*]
            }
        }

        impl<$(const $extent: usize),*> Sealed for $name<$($extent),*> {}
        impl<$(const $extent: usize),*> Shape for $name<$($extent),*> {}
        impl<$(const $extent: usize),*> Ranked<$rank> for $name<$($extent),*> {}

        impl<$(const $extent: usize),*> Known<$rank> for $name<$($extent),*> {
            const EXTENTS: [usize; $rank] = [$($extent),*];
        }
    };
    (@axis $name:ident [$($extent:ident)*] $axis:literal $reduced:ty) => {
        impl<$(const $extent: usize),*> Axis<$axis> for $name<$($extent),*> {
            type Reduced = $reduced;

            fn reduced(self) -> $reduced {
                $name
            }
        }
    };
}
shapes! {
    S1 1 [A]: 0 S1<1>;
    S2 2 [A B]: 0 S2<1, B>, 1 S2<A, 1>;
    S3 3 [A B C]: 0 S3<1, B, C>, 1 S3<A, 1, C>, 2 S3<A, B, 1>;
    S4 4 [A B C D]: 0 S4<1, B, C, D>, 1 S4<A, 1, C, D>, 2 S4<A, B, 1, D>, 3 S4<A, B, C, 1>;
    S5 5 [A B C D E]: 0 S5<1, B, C, D, E>, 1 S5<A, 1, C, D, E>, 2 S5<A, B, 1, D, E>, 3 S5<A, B, C, 1, E>, 4 S5<A, B, C, D, 1>;
}

/// False only if both types fix their extents, with different products.
pub(crate) const fn may_reshape<S: Extents, T: Extents>() -> bool {
    const fn count(extents: &[usize]) -> usize {
        if let [first, rest @ ..] = extents { *first * count(rest) } else { 1 }
    }
    !matches!((S::STATIC, T::STATIC), (Some(from), Some(to)) if count(from) != count(to))
}

/// False only if both types fix their extents, and the first does not broadcast to the second.
pub(crate) const fn may_broadcast<S: Extents, T: Extents>() -> bool {
    const fn fits(from: &[usize], to: &[usize]) -> bool {
        match (from, to) {
            ([from @ .., have], [to @ .., want]) => (*have == 1 || *have == *want) && fits(from, to),
            _ => from.is_empty(),
        }
    }
    !matches!((S::STATIC, T::STATIC), (Some(from), Some(to)) if !fits(from, to))
}
