//! Elementwise operators and functions.

#![allow(private_interfaces, reason = "the hidden method that takes a `Trace` seals `Operand`")]

use std::ops;

use tegula_ir::{Builder, Comparison, Rounding, Signedness, Value};

use crate::element::{Real, Takes, Whole};
use crate::sealed::Seal;
use crate::trace::{Result, Trace};
use crate::{Bits, Elem, Extents, Float, Integer, Literal, Numeric, Scalar, Shape, Stored, Tile};

/// What can stand for a `Tile<E, S>`: one, a scalar, or a host number.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot stand for a `Tile<{E}, {S}>`")]
pub trait Operand<E, S>: Copy {
    #[doc(hidden)]
    fn value(&self, t: &mut Trace, shape: S) -> Result<Value>;
}

impl<E: Stored, S: Extents> Operand<E, S> for Tile<E, S> {
    fn value(&self, t: &mut Trace, shape: S) -> Result<Value> {
        let value = t.value(self.handle)?;
        // Two `Dyn` shapes of one type may differ.
        if self.shape.as_slice() == shape.as_slice() {
            Ok(value)
        } else {
            t.b.broadcast_to(value, shape.as_slice())
        }
    }
}

impl<E: Stored, S: Shape> Operand<E, S> for Scalar<E> {
    fn value(&self, t: &mut Trace, shape: S) -> Result<Value> {
        t.b.broadcast_to(t.value(self.handle)?, shape.as_slice())
    }
}

impl<E: Elem + Takes<N::Kind>, S: Extents, N: Literal> Operand<E, S> for N {
    fn value(&self, t: &mut Trace, shape: S) -> Result<Value> {
        t.b.splat(shape.as_slice(), self.exact().number::<E>()?)
    }
}

/// Two operands of an elementwise operation: tiles of one type, or a tile and a scalar or host number.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` cannot be combined with a `{Right}`",
    note = "tiles need the same element type, and outside `#[kernel]` and `#[device]` the same shape: use `cast` or `broadcast`"
)]
pub trait Combine<Right>: Copy {
    /// The element type of both.
    type Elem: Elem;
    /// The shape of the result.
    type Shape: Extents;

    #[doc(hidden)]
    #[track_caller]
    fn combine(self, right: Right, _: Seal) -> [Tile<Self::Elem, Self::Shape>; 2];
}

macro_rules! combinations {
    ($([$($generics:tt)*] $left:ident: $left_type:ty, $right:ident: $right_type:ty => $pair:expr;)*) => {$(
        impl<$($generics)*> Combine<$right_type> for $left_type {
            type Elem = E;
            type Shape = S;

            fn combine(self, $right: $right_type, _: Seal) -> [Tile<E, S>; 2] {
                let $left = self;
                $pair
            }
        }
    )*};
}
combinations! {
    [E: Elem, S: Extents] x: Tile<E, S>, y: Tile<E, S> => [x.grown(y.shape), y.grown(x.shape)];
    [E: Elem, S: Shape] x: Tile<E, S>, y: Scalar<E> => [x, Tile::full(x.shape, y)];
    [E: Elem, S: Shape] x: Scalar<E>, y: Tile<E, S> => [Tile::full(y.shape, x), y];
    [E: Elem + Takes<N::Kind>, S: Extents, N: Literal] x: Tile<E, S>, y: N => [x, Tile::full(x.shape, y)];
    [E: Elem + Takes<N::Kind>, S: Extents, N: Literal] x: N, y: Tile<E, S> => [Tile::full(y.shape, x), y];
}

impl<E: Elem, S: Extents> Tile<E, S> {
    /// Broadcast along the axes on which `other`, a [`Dyn`](crate::Dyn) shape of the same rank, is longer.
    #[track_caller]
    fn grown(self, other: S) -> Self {
        let shape = self.shape.joined(other.as_slice());
        if shape.as_slice() == self.shape.as_slice() { self } else { self.broadcast(shape) }
    }
}

type Binary = fn(&mut Builder, Value, Value, Signedness) -> Result<Value>;

/// Applies the operation for floats or the one for integers.
#[track_caller]
fn binary<E: Elem, S: Extents, F>([x, y]: [Tile<E, S>; 2], float: Binary, integer: Binary) -> Tile<F, S> {
    let operation = if E::TYPE.is_float() { float } else { integer };
    x.then(x.shape, |t, x| t.value(y.handle).and_then(|y| operation(&mut t.b, x, y, E::SIGNEDNESS)))
}

#[track_caller]
pub(crate) fn compare<E: Elem, S: Extents>(comparison: Comparison, [x, y]: [Tile<E, S>; 2]) -> Tile<bool, S> {
    x.then(x.shape, |t, x| match t.value(y.handle)? {
        y if E::TYPE.is_float() => t.b.cmpf(comparison, x, y),
        y => t.b.cmpi(comparison, x, y, E::SIGNEDNESS),
    })
}

/// A host number on the left has one type for each kind, so that literals need no suffix.
macro_rules! operators {
    ($($name:ident $method:ident $assign:ident $assign_method:ident $class:ident [$($host:ident $kind:ident),*]: $float:expr, $integer:expr;)*) => {$(
        impl<E: $class, S: Extents, Right> ops::$name<Right> for Tile<E, S>
        where
            Self: Combine<Right, Elem = E>,
        {
            type Output = Tile<E, <Self as Combine<Right>>::Shape>;

            #[track_caller]
            fn $method(self, right: Right) -> Self::Output {
                binary(self.combine(right, Seal), $float, $integer)
            }
        }

        impl<E: $class, S: Extents, Right: Operand<E, S>> ops::$assign<Right> for Tile<E, S> {
            #[track_caller]
            fn $assign_method(&mut self, right: Right) {
                *self = binary([*self, Tile::full(self.shape, right)], $float, $integer);
            }
        }

        $(impl<E: $class + Takes<$kind>, S: Extents> ops::$name<Tile<E, S>> for $host {
            type Output = Tile<E, S>;

            #[track_caller]
            fn $method(self, right: Tile<E, S>) -> Tile<E, S> {
                ops::$name::$method(Tile::<E, S>::full(right.shape, self), right)
            }
        })*
    )*};
}
operators! {
    Add add AddAssign add_assign Numeric [i32 Whole, f64 Real]: |b, x, y, _| b.addf(x, y), |b, x, y, _| b.addi(x, y);
    Sub sub SubAssign sub_assign Numeric [i32 Whole, f64 Real]: |b, x, y, _| b.subf(x, y), |b, x, y, _| b.subi(x, y);
    Mul mul MulAssign mul_assign Numeric [i32 Whole, f64 Real]: |b, x, y, _| b.mulf(x, y), |b, x, y, _| b.muli(x, y);
    Div div DivAssign div_assign Numeric [i32 Whole, f64 Real]: |b, x, y, _| b.divf(x, y), Builder::divi;
    Rem rem RemAssign rem_assign Numeric [i32 Whole, f64 Real]: |b, x, y, _| b.remf(x, y), Builder::remi;
    BitAnd bitand BitAndAssign bitand_assign Bits [i32 Whole]: AND, AND;
    BitOr bitor BitOrAssign bitor_assign Bits [i32 Whole]: OR, OR;
    BitXor bitxor BitXorAssign bitxor_assign Bits [i32 Whole]: XOR, XOR;
    Shl shl ShlAssign shl_assign Integer [i32 Whole]: SHL, SHL;
    Shr shr ShrAssign shr_assign Integer [i32 Whole]: Builder::shri, Builder::shri;
}

const AND: Binary = |b, x, y, _| b.andi(x, y);
const OR: Binary = |b, x, y, _| b.ori(x, y);
const XOR: Binary = |b, x, y, _| b.xori(x, y);
const SHL: Binary = |b, x, y, _| b.shli(x, y);

impl<E: Numeric, S: Extents> ops::Neg for Tile<E, S> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.then(self.shape, |t, x| if E::TYPE.is_float() { t.b.negf(x) } else { t.b.negi(x) })
    }
}

impl<E: Bits, S: Extents> ops::Not for Tile<E, S> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        self.then(self.shape, |t, x| match t.truth(x).filter(|_| self.shape.as_slice().is_empty()) {
            Some(truth) => t.b.scalar(!truth),
            None => t.constant_like(x, -1).and_then(|ones| t.b.xori(x, ones)),
        })
    }
}

macro_rules! comparisons {
    ($($name:ident $comparison:ident $symbol:literal,)*) => {$(
        #[doc = concat!("`self ", $symbol, " other`, for code outside the macros, where operators must give `bool`.")]
        #[track_caller]
        pub fn $name(self, other: impl Operand<E, S>) -> Tile<bool, S> {
            compare(Comparison::$comparison, [self, Tile::full(self.shape, other)])
        }
    )*};
}

impl<E: Elem, S: Extents> Tile<E, S> {
    comparisons! {
        eq Equal "==",
        ne NotEqual "!=",
        lt LessThan "<",
        le LessThanOrEqual "<=",
        gt GreaterThan ">",
        ge GreaterThanOrEqual ">=",
    }
}

impl<S: Extents> Tile<bool, S> {
    /// `if_true` where this holds, and `if_false` elsewhere.
    #[track_caller]
    pub fn select<E: Stored>(self, if_true: impl Operand<E, S>, if_false: impl Operand<E, S>) -> Tile<E, S> {
        self.then(self.shape, |t, condition| {
            let (x, y) = (if_true.value(t, self.shape)?, if_false.value(t, self.shape)?);
            t.b.select(condition, x, y)
        })
    }
}

impl<E: Numeric, S: Extents> Tile<E, S> {
    /// The greater; a NaN loses, unless [`with`](Self::with)`(Attr::PropagateNan)`.
    #[track_caller]
    pub fn max(self, other: impl Operand<E, S>) -> Self {
        binary([self, Tile::full(self.shape, other)], |b, x, y, _| b.maxf(x, y), Builder::maxi)
    }

    /// The lesser; a NaN loses, unless [`with`](Self::with)`(Attr::PropagateNan)`.
    #[track_caller]
    pub fn min(self, other: impl Operand<E, S>) -> Self {
        binary([self, Tile::full(self.shape, other)], |b, x, y, _| b.minf(x, y), Builder::mini)
    }

    /// The magnitude.
    #[track_caller]
    pub fn abs(self) -> Self {
        self.then(self.shape, |t, x| match E::SIGNEDNESS {
            _ if E::TYPE.is_float() => t.b.absf(x),
            Signedness::Signed => t.b.absi(x),
            Signedness::Unsigned => Ok(x),
        })
    }
}

impl<E: Integer, S: Extents> Tile<E, S> {
    /// The quotient, rounded up.
    #[track_caller]
    pub fn div_ceil(self, divisor: impl Operand<E, S>) -> Self {
        (self / Tile::<E, S>::full(self.shape, divisor)).with(Rounding::PositiveInf)
    }

    /// The high half of the product of both as unsigned numbers.
    #[track_caller]
    pub fn mul_high(self, other: impl Operand<E, S>) -> Self {
        self.then(self.shape, |t, x| other.value(t, self.shape).and_then(|y| t.b.mulhii(x, y)))
    }
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident $op:ident($($other:ident: $element:ty),*),)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self $(, $other: impl Operand<$element, S>)*) -> Self {
            self.then(self.shape, |t, x| {
                $(let $other = $other.value(t, self.shape)?;)*
                t.b.$op(x $(, $other)*)
            })
        }
    )*};
}

impl<E: Float, S: Extents> Tile<E, S> {
    functions! {
        /// The angle of the point whose y is `self`.
        atan2 atan2(run: E),
        /// Rounded up.
        ceil ceil(),
        /// The cosine.
        cos cos(),
        /// The hyperbolic cosine.
        cosh cosh(),
        /// e to this power.
        exp exp(),
        /// 2 to this power.
        exp2 exp2(),
        /// Rounded down.
        floor floor(),
        /// The natural logarithm.
        ln log(),
        /// The base-2 logarithm.
        log2 log2(),
        /// `self * factor + addend`, rounded once.
        mul_add fma(factor: E, addend: E),
        /// To a floating-point power.
        powf fpowf(exponent: E),
        /// To an integer power.
        powi fpowi(exponent: i32),
        /// One over the square root.
        rsqrt rsqrt(),
        /// The sine.
        sin sin(),
        /// The hyperbolic sine.
        sinh sinh(),
        /// The square root.
        sqrt sqrt(),
        /// The tangent.
        tan tan(),
        /// The hyperbolic tangent.
        tanh tanh(),
    }
}
