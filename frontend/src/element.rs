//! Element types, and the host numbers that stand for their values.

use std::marker::PhantomData;

use tegula_ir::{Element, Number, ScalarType, Signedness};
use tegula_runtime::DType;
#[doc(no_inline)]
pub use tegula_runtime::half::{bf16, f16};

use crate::sealed::Sealed;
use crate::trace::{Result, refuse};

/// What a tile can hold: a number or a [`Ptr`].
pub trait Stored: Sealed + Copy + 'static {
    #[doc(hidden)]
    const ELEMENT: Element;
}

/// A number type, or `bool`.
pub trait Elem: Stored {
    #[doc(hidden)]
    const TYPE: ScalarType;
    #[doc(hidden)]
    const SIGNEDNESS: Signedness;
    /// The type of the tensors that hold it.
    const DTYPE: DType;
}

/// A type with arithmetic. The float types of fewer than 16 bits, `tf32` and `i4` only convert.
pub trait Numeric: Elem + Takes<Whole> {}

/// `f16`, `bf16`, `f32` or `f64`.
pub trait Float: Numeric + Takes<Real> {}

/// An integer type or `bool`.
pub trait Bits: Elem {}

/// An integer type of 8 to 64 bits. Arithmetic wraps.
pub trait Integer: Numeric + Bits {}

/// A pointer to an `E` in global memory.
#[derive(Clone, Copy, Debug)]
pub struct Ptr<E>(PhantomData<E>);

impl<E> Sealed for Ptr<E> {}

impl<E: Elem> Stored for Ptr<E> {
    const ELEMENT: Element = Element::pointer(E::TYPE);
}

/// An element type that host numbers of this kind can stand for.
#[diagnostic::on_unimplemented(message = "this kind of host number cannot stand for a `{Self}`")]
pub trait Takes<Kind: LiteralKind>: Sealed {}

/// A kind of [`Literal`]: [`Whole`], [`Real`] or [`Truth`].
pub trait LiteralKind: Sealed {}

/// The kind of Rust's integers.
#[derive(Debug)]
pub enum Whole {}
/// The kind of the floats.
#[derive(Debug)]
pub enum Real {}
/// The kind of `bool`.
#[derive(Debug)]
pub enum Truth {}

/// A host number, which becomes a constant of the type that it meets. An integer must fit that type, and a
/// float is rounded to it.
pub trait Literal: Copy {
    /// What decides the element types that it can stand for.
    type Kind: LiteralKind;
    #[doc(hidden)]
    fn exact(self) -> Exact;
}

#[derive(Clone, Copy)]
pub enum Exact {
    Integer(i128),
    Float(f64),
}

impl Exact {
    pub(crate) fn number<E: Elem>(self) -> Result<Number> {
        let signed = E::SIGNEDNESS == Signedness::Signed;
        match self {
            Exact::Float(value) => Ok(Number::from_f64(E::TYPE, value)),
            Exact::Integer(value) if E::TYPE.is_float() => Ok(Number::from_f64(E::TYPE, value as f64)),
            Exact::Integer(value) if E::TYPE.int().holds(value, signed) => {
                Ok(Number::from_bits(E::TYPE, value as u64))
            }
            Exact::Integer(value) => {
                refuse(format_args!("{value} does not fit `{}`", std::any::type_name::<E>()))
            }
        }
    }
}

macro_rules! literals {
    ($($kind:ident $variant:ident($wide:ty): $($host:ty)*;)*) => {$(
        impl Sealed for $kind {}
        impl LiteralKind for $kind {}
        $(impl Literal for $host {
            type Kind = $kind;

            fn exact(self) -> Exact {
                Exact::$variant(self as $wide)
            }
        })*
    )*};
}
literals! {
    Whole Integer(i128): i8 i16 i32 i64 isize u8 u16 u32 u64 usize;
    Real Float(f64): f32 f64;
    Truth Integer(i128): bool;
}

macro_rules! half_literals {
    ($($host:ty)*) => {$(
        impl Literal for $host {
            type Kind = Real;

            fn exact(self) -> Exact {
                Exact::Float(self.to_f64())
            }
        }
    )*};
}
half_literals!(f16 bf16);

macro_rules! markers {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[allow(non_camel_case_types, reason = "they stand beside the primitive types")]
        #[derive(Clone, Copy, Debug)]
        pub enum $name {}
    )*};
}
markers! {
    /// TensorFloat-32, for matrix products; its tensors are of `f32`.
    tf32,
    /// An 8-bit float up to 448.
    f8e4m3,
    /// An 8-bit float up to 57344.
    f8e5m2,
    /// A power of two, for scales.
    f8e8m0,
    /// An unsigned 8-bit float, for scales; its tensors are of `u8`.
    f8e5m3,
    /// A 4-bit float, which is had by [`unpack`](crate::Tile::unpack)ing bytes.
    f4e2m1,
    /// A signed 4-bit integer, which is had by [`unpack`](crate::Tile::unpack)ing bytes.
    i4,
}

macro_rules! elements {
    ($($name:ident: $scalar:ident $signedness:ident $dtype:ident, $($class:path),*;)*) => {$(
        impl Sealed for $name {}
        impl Stored for $name {
            const ELEMENT: Element = Element::Scalar(ScalarType::$scalar);
        }
        impl Elem for $name {
            const TYPE: ScalarType = ScalarType::$scalar;
            const SIGNEDNESS: Signedness = Signedness::$signedness;
            const DTYPE: DType = DType::$dtype;
        }
        $(impl $class for $name {})*
    )*};
}
elements! {
    bool: I1 Unsigned Bool, Takes<Truth>, Bits;
    i4: I4 Signed U8, Takes<Whole>;
    i8: I8 Signed I8, Takes<Whole>, Bits, Numeric, Integer;
    i16: I16 Signed I16, Takes<Whole>, Bits, Numeric, Integer;
    i32: I32 Signed I32, Takes<Whole>, Bits, Numeric, Integer;
    i64: I64 Signed I64, Takes<Whole>, Bits, Numeric, Integer;
    u8: I8 Unsigned U8, Takes<Whole>, Bits, Numeric, Integer;
    u16: I16 Unsigned U16, Takes<Whole>, Bits, Numeric, Integer;
    u32: I32 Unsigned U32, Takes<Whole>, Bits, Numeric, Integer;
    u64: I64 Unsigned U64, Takes<Whole>, Bits, Numeric, Integer;
    f16: F16 Signed F16, Takes<Whole>, Takes<Real>, Numeric, Float;
    bf16: BF16 Signed BF16, Takes<Whole>, Takes<Real>, Numeric, Float;
    f32: F32 Signed F32, Takes<Whole>, Takes<Real>, Numeric, Float;
    f64: F64 Signed F64, Takes<Whole>, Takes<Real>, Numeric, Float;
    tf32: TF32 Signed F32, Takes<Whole>, Takes<Real>;
    f8e4m3: F8E4M3FN Signed F8E4M3, Takes<Whole>, Takes<Real>;
    f8e5m2: F8E5M2 Signed F8E5M2, Takes<Whole>, Takes<Real>;
    f8e8m0: F8E8M0FNU Signed F8E8M0, Takes<Whole>, Takes<Real>;
    f8e5m3: F8E5M3FNU Signed U8, Takes<Whole>, Takes<Real>;
    f4e2m1: F4E2M1FN Signed U8, Takes<Whole>, Takes<Real>;
}
