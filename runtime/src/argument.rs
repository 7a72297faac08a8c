//! What a launch passes to a kernel.

use std::fmt;

use tegula_ir::Number;

use crate::Tensor;

/// One argument of a launch. [`args!`](crate::args) makes a list of them.
///
/// A pointer parameter takes a `&`[`Tensor`] or an [`Arg::address`]. An integer parameter takes any Rust integer
/// that fits its width, read as signed or as unsigned; `i1` also takes a `bool`. A float parameter takes any float,
/// converted as a kernel's cast would. A [`Number`] passes exact bits, to a parameter of just its type.
#[derive(Clone, Copy, Debug)]
pub struct Arg<'a>(pub(crate) Given<'a>);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Given<'a> {
    Tensor { tensor: &'a Tensor, offset: usize, is_written: bool },
    Address(u64),
    Integer(i128),
    Float(f64),
    Bool(bool),
    Number(Number),
}

/// The arguments of a launch, each converted to an [`Arg`]: `&args![&x, &y, n, 2.5]`.
#[macro_export]
macro_rules! args {
    ($($argument:expr),* $(,)?) => { [$($crate::Arg::from($argument)),*] };
}

impl<'a> Arg<'a> {
    /// A pointer to `bytes` past the start of a tensor.
    pub fn offset(tensor: &'a Tensor, bytes: usize) -> Arg<'a> {
        Arg(Given::Tensor { tensor, offset: bytes, is_written: true })
    }

    /// Says that the kernel does not write through this pointer, so that it may overlap other streams' reads of the
    /// tensor. Otherwise it is taken to. A launch that belies this has undefined behaviour on a GPU.
    #[must_use]
    pub fn read_only(mut self) -> Arg<'a> {
        if let Given::Tensor { is_written, .. } = &mut self.0 {
            *is_written = false;
        }
        self
    }

    /// A pointer to memory that the caller manages, such as a `cudarc` slice. Only its alignment is validated.
    pub fn address(address: u64) -> Arg<'a> {
        Arg(Given::Address(address))
    }
}

impl<'a> From<&'a Tensor> for Arg<'a> {
    fn from(tensor: &'a Tensor) -> Arg<'a> {
        Arg::offset(tensor, 0)
    }
}

macro_rules! scalars {
    ($($variant:ident($held:ty): $($host:ty)*;)*) => {$($(
        impl From<$host> for Arg<'_> {
            fn from(value: $host) -> Self {
                Arg(Given::$variant(value as $held))
            }
        }
    )*)*};
}

scalars! {
    Integer(i128): i8 i16 i32 i64 isize u8 u16 u32 u64 usize;
    Float(f64): f32 f64;
    Bool(bool): bool;
    Number(Number): Number;
}

macro_rules! halves {
    ($($host:ty)*) => {$(
        impl From<$host> for Arg<'_> {
            fn from(value: $host) -> Self {
                value.to_f64().into()
            }
        }
    )*};
}

halves!(half::f16 half::bf16);

impl fmt::Display for Arg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Given::Tensor { tensor, offset: 0, .. } => write!(f, "a tensor of {}", tensor.dtype()),
            Given::Tensor { tensor, offset, .. } => {
                write!(f, "a tensor of {} plus {offset} bytes", tensor.dtype())
            }
            Given::Address(address) => write!(f, "the address {address:#x}"),
            Given::Integer(value) => write!(f, "the integer {value}"),
            Given::Float(value) => write!(f, "the float {value:?}"),
            Given::Bool(value) => write!(f, "`{value}`"),
            Given::Number(number) => write!(f, "a number of type {}", number.ty),
        }
    }
}
