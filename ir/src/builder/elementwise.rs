//! Builder methods for arithmetic, comparisons and conversions.

use super::{Builder, Result};
use crate::{Attr, Comparison, Element, NanOrdering, OpKind, ScalarType, Signedness, Value};

/// Methods whose arguments are the operands, then keyword attributes.
macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident $kind:ident($($operand:ident),* $(; $attr:ident: $attr_type:ty)?),)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&mut self, $($operand: Value,)* $($attr: $attr_type)?) -> Result<Value> {
            self.value(OpKind::$kind, &[$(&[$operand]),*], &[$($attr.into())?])
        }
    )*};
}

/// Methods that convert `source` to the element type `to`.
macro_rules! conversions {
    ($($(#[$doc:meta])* $name:ident $kind:ident($to_type:ty $(; $attr:ident: $attr_type:ty)?),)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&mut self, source: Value, to: $to_type, $($attr: $attr_type)?) -> Result<Value> {
            self.typed(OpKind::$kind, &[&[source]], &[$($attr.into())?], |typing| typing.elementwise(Some(to.into())))
        }
    )*};
}

/// Floating-point arithmetic. Results round to nearest unless [`with`](Self::with) says otherwise.
impl Builder {
    methods! {
        /// `|x|`
        absf AbsF(x),
        /// `lhs + rhs`
        addf AddF(lhs, rhs),
        /// The angle of the point (`x`, `y`).
        atan2 Atan2(y, x),
        /// `x` rounded up.
        ceil Ceil(x),
        /// The cosine of `x`.
        cos Cos(x),
        /// The hyperbolic cosine of `x`.
        cosh CosH(x),
        /// `lhs / rhs`
        divf DivF(lhs, rhs),
        /// e to the power of `x`.
        exp Exp(x),
        /// 2 to the power of `x`.
        exp2 Exp2(x),
        /// `x` rounded down.
        floor Floor(x),
        /// `lhs * rhs + acc`, rounded once.
        fma Fma(lhs, rhs, acc),
        /// `base` to a floating-point power.
        fpowf FPowF(base, exponent),
        /// `base` to an integer power.
        fpowi FPowI(base, exponent),
        /// The natural logarithm of `x`.
        log Log(x),
        /// The base-2 logarithm of `x`.
        log2 Log2(x),
        /// The greater operand; a NaN loses, unless with [`Attr::PropagateNan`].
        maxf MaxF(lhs, rhs),
        /// The lesser operand; a NaN loses, unless with [`Attr::PropagateNan`].
        minf MinF(lhs, rhs),
        /// `lhs * rhs`
        mulf MulF(lhs, rhs),
        /// `-x`
        negf NegF(x),
        /// `lhs % rhs`
        remf RemF(lhs, rhs),
        /// `1 / sqrt(x)`
        rsqrt Rsqrt(x),
        /// The sine of `x`.
        sin Sin(x),
        /// The hyperbolic sine of `x`.
        sinh SinH(x),
        /// The square root of `x`.
        sqrt Sqrt(x),
        /// `lhs - rhs`
        subf SubF(lhs, rhs),
        /// The tangent of `x`.
        tan Tan(x),
        /// The hyperbolic tangent of `x`.
        tanh TanH(x),
    }

    /// Compares floats as Rust does: with a NaN, only `NotEqual` holds. A [`NanOrdering`] overrides that.
    #[track_caller]
    pub fn cmpf(&mut self, comparison: Comparison, lhs: Value, rhs: Value) -> Result<Value> {
        let ordering =
            if comparison == Comparison::NotEqual { NanOrdering::Unordered } else { NanOrdering::Ordered };
        self.value(OpKind::CmpF, &[&[lhs], &[rhs]], &[comparison.into(), ordering.into()])
    }
}

/// Integer arithmetic. Results wrap unless [`with`](Self::with) promises that they need not.
impl Builder {
    methods! {
        /// `|x|`
        absi AbsI(x),
        /// `lhs + rhs`
        addi AddI(lhs, rhs),
        /// `lhs & rhs`
        andi AndI(lhs, rhs),
        /// `lhs / rhs`, towards zero unless a [`Rounding`](crate::Rounding) says otherwise.
        divi DivI(lhs, rhs; signedness: Signedness),
        /// The greater operand.
        maxi MaxI(lhs, rhs; signedness: Signedness),
        /// The lesser operand.
        mini MinI(lhs, rhs; signedness: Signedness),
        /// The high half of the unsigned product.
        mulhii MulHiI(lhs, rhs),
        /// `lhs * rhs`
        muli MulI(lhs, rhs),
        /// `-x`
        negi NegI(x),
        /// `lhs | rhs`
        ori OrI(lhs, rhs),
        /// `lhs % rhs`
        remi RemI(lhs, rhs; signedness: Signedness),
        /// `lhs << rhs`
        shli ShlI(lhs, rhs),
        /// `lhs >> rhs`
        shri ShrI(lhs, rhs; signedness: Signedness),
        /// `lhs - rhs`
        subi SubI(lhs, rhs),
        /// `lhs ^ rhs`
        xori XorI(lhs, rhs),
    }

    /// Compares integers.
    #[track_caller]
    pub fn cmpi(
        &mut self,
        comparison: Comparison,
        lhs: Value,
        rhs: Value,
        signedness: Signedness,
    ) -> Result<Value> {
        self.value(OpKind::CmpI, &[&[lhs], &[rhs]], &[Attr::Comparison(comparison), signedness.into()])
    }
}

/// Conversions, selection and pointer arithmetic.
impl Builder {
    conversions! {
        /// The same bits as another type of that width.
        bitcast Bitcast(ScalarType),
        /// Widens integers.
        exti ExtI(ScalarType; signedness: Signedness),
        /// Converts floats to another float type.
        ftof FToF(ScalarType),
        /// Converts floats to integers, towards zero.
        ftoi FToI(ScalarType; signedness: Signedness),
        /// Converts integers to floats.
        itof IToF(ScalarType; signedness: Signedness),
        /// Narrows integers.
        trunci TruncI(ScalarType),
        /// The pointers of type `to`, an [`Element::pointer`], with these `i64` addresses.
        int_to_ptr IntToPtr(Element),
        /// The same addresses as pointers of type `to`, an [`Element::pointer`].
        ptr_to_ptr PtrToPtr(Element),
    }

    methods! {
        /// The addresses of `pointers`, as `i64`.
        ptr_to_int PtrToInt(pointers),
        /// `pointers`, advanced by `elements`.
        offset Offset(pointers, elements),
        /// `if_true` where `condition` holds, else `if_false`.
        select Select(condition, if_true, if_false),
    }
}
