//! Chooses by type between an operation on the host and one in the kernel.
//!
//! Each choice is two traits with one method name. That for kernel values takes `Probe` itself, and the fallback a
//! reference to it, which method lookup tries second.

#![allow(missing_docs, reason = "only the macros use this")]

use std::marker::PhantomData;
use std::ops::{Range, RangeInclusive};

use tegula_ir::Comparison;

use crate::flow::{Branch, Stage, range_inclusive};
use crate::operators::compare;
use crate::sealed::Seal;
use crate::{Carry, Combine, Condition, Integer, Operand, S0, Scalar, Steps, Tile, Visitor, range};

pub struct Probe<T>(pub T);

pub type Flag = Scalar<bool>;

/// Nothing, of the type of the other arm's result.
pub fn same_type<T>(_: &Option<T>) -> Option<T> {
    None
}

macro_rules! comparisons {
    ($($method:ident $comparison:ident $host_trait:ident $bound:ident $operator:tt,)*) => {
        pub trait TileComparison: Sized {
            type Output;

            #[track_caller]
            fn compare(self, comparison: Comparison) -> Self::Output;

            $(#[track_caller]
            fn $method(self) -> Self::Output {
                self.compare(Comparison::$comparison)
            })*
        }

        $(pub trait $host_trait {
            fn $method(self) -> bool;
        }

        impl<A: $bound<B> + ?Sized, B: ?Sized> $host_trait for &Probe<(&A, &B)> {
            fn $method(self) -> bool {
                *self.0.0 $operator *self.0.1
            }
        })*
    };
}
comparisons! {
    staged_eq Equal HostEq PartialEq ==,
    staged_ne NotEqual HostNe PartialEq !=,
    staged_lt LessThan HostLt PartialOrd <,
    staged_le LessThanOrEqual HostLe PartialOrd <=,
    staged_gt GreaterThan HostGt PartialOrd >,
    staged_ge GreaterThanOrEqual HostGe PartialOrd >=,
}

impl<A: Combine<B>, B: Copy> TileComparison for Probe<(&A, &B)> {
    type Output = Tile<bool, A::Shape>;

    fn compare(self, comparison: Comparison) -> Self::Output {
        compare(comparison, self.0.0.combine(*self.0.1, Seal))
    }
}

pub trait ScalarRange<I> {
    #[track_caller]
    fn staged_range(self) -> Steps<I>;
    #[track_caller]
    fn staged_range_inclusive(self) -> Steps<I>;
}

impl<I: Integer, A: Combine<B, Elem = I, Shape = S0>, B> ScalarRange<I> for Probe<(A, B)> {
    fn staged_range(self) -> Steps<I> {
        let [start, end] = self.0.0.combine(self.0.1, Seal);
        range(start, end)
    }

    fn staged_range_inclusive(self) -> Steps<I> {
        let [start, last] = self.0.0.combine(self.0.1, Seal);
        range_inclusive(start, last)
    }
}

pub trait HostRange<T> {
    fn staged_range(self) -> Range<T>;
    fn staged_range_inclusive(self) -> RangeInclusive<T>;
}

impl<T: Clone> HostRange<T> for &Probe<(T, T)> {
    fn staged_range(self) -> Range<T> {
        self.0.0.clone()..self.0.1.clone()
    }

    fn staged_range_inclusive(self) -> RangeInclusive<T> {
        self.0.0.clone()..=self.0.1.clone()
    }
}

/// A counter type that an integer literal can have.
pub trait Primitive {}

macro_rules! primitives {
    ($($type:ty)*) => {$(impl Primitive for $type {})*};
}
primitives!(i8 i16 i32 i64 u8 u16 u32 u64);

/// Takes a literal of type `I`. If nothing else says what that is, it is `i32`, as for any literal.
pub struct Counter<I>(PhantomData<I>);

impl<I> Counter<I> {
    pub fn like(self, _literal: I) {}
}

pub trait OpenCounter<I> {
    fn staged_counter(self) -> Counter<I>;
}

impl<I: Primitive> OpenCounter<I> for Probe<&Steps<I>> {
    fn staged_counter(self) -> Counter<I> {
        Counter(PhantomData)
    }
}

pub trait OtherCounter {
    fn staged_counter(self) -> Counter<i32>;
}

impl<T> OtherCounter for &Probe<&T> {
    fn staged_counter(self) -> Counter<i32> {
        Counter(PhantomData)
    }
}

/// The elements of an index, which make an array as they are.
pub trait UniformIndex {
    type Array;

    fn staged_index(self) -> Self::Array;
}

/// The elements of an index that mixes scalars and host numbers.
pub trait MixedIndex {
    type Array;

    #[track_caller]
    fn staged_index(self) -> Self::Array;
}

macro_rules! indices {
    ($($rank:literal: $($own:ident $same:ident $field:tt)*;)*) => {$(
        impl<T> UniformIndex for Probe<($($same),*)> {
            type Array = [T; $rank];

            fn staged_index(self) -> [T; $rank] {
                self.0.into()
            }
        }

        impl<$($own: Operand<i32, S0>),*> MixedIndex for &Probe<($($own),*)> {
            type Array = [Scalar<i32>; $rank];

            fn staged_index(self) -> Self::Array {
                [$(Scalar::new(self.0.$field)),*]
            }
        }
    )*};
}
indices! {
    2: A T 0 B T 1;
    3: A T 0 B T 1 C T 2;
    4: A T 0 B T 1 C T 2 D T 3;
    5: A T 0 B T 1 C T 2 D T 3 E T 4;
    6: A T 0 B T 1 C T 2 D T 3 E T 4 F T 5;
}

/// `&&` and `||`, which evaluate their right side only if the left is not `decisive`.
pub trait ShortCircuit<Right>: Condition {
    type Output;

    #[track_caller]
    fn short_circuit(self, decisive: bool, right: impl FnOnce() -> Right) -> Self::Output;
}

impl ShortCircuit<bool> for bool {
    type Output = bool;

    fn short_circuit(self, decisive: bool, right: impl FnOnce() -> bool) -> bool {
        if self == decisive { decisive } else { right() }
    }
}

impl ShortCircuit<Scalar<bool>> for bool {
    type Output = Scalar<bool>;

    fn short_circuit(self, decisive: bool, right: impl FnOnce() -> Scalar<bool>) -> Scalar<bool> {
        if self == decisive { Scalar::new(decisive) } else { right() }
    }
}

impl<Right: Operand<bool, S0>> ShortCircuit<Right> for Scalar<bool> {
    type Output = Scalar<bool>;

    fn short_circuit(self, decisive: bool, right: impl FnOnce() -> Right) -> Scalar<bool> {
        if let Stage::Host(left) = self.stage() {
            return if left == decisive { self } else { Scalar::new(right()) };
        }
        let (mut branch, mut right, mut result) = (Branch::new(self, &mut []), Some(right), self);
        for arm in [true, false] {
            branch.enter(arm);
            result = match right.take_if(|_| arm != decisive) {
                Some(right) => Scalar::new(right()),
                None => Scalar::new(decisive),
            };
            branch.leave(Some(&mut result), &mut []);
        }
        branch.finish(Some(&mut result), &mut []);
        result
    }
}

/// Stands in for a variable that does not implement [`Carry`].
pub struct Opaque(&'static str);

impl Carry for Opaque {
    fn visit(&mut self, visitor: &mut Visitor) {
        visitor.opaque(self.0);
    }
}

pub trait KnownVariable {
    type Carried: Carry;

    fn staged_variable(self) -> Self::Carried;
}

impl<'a, T: Carry + ?Sized> KnownVariable for Probe<&'a mut T> {
    type Carried = &'a mut T;

    fn staged_variable(self) -> &'a mut T {
        self.0
    }
}

pub trait OpaqueVariable {
    fn staged_variable(self) -> Opaque;
}

impl<T: ?Sized> OpaqueVariable for &Probe<&mut T> {
    fn staged_variable(self) -> Opaque {
        Opaque(std::any::type_name::<T>())
    }
}
