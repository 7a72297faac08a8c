//! Cache keys for a kernel's compile-time arguments, chosen by type as in [`staging`](crate::staging).

#![allow(missing_docs, reason = "only the macros use this")]

use std::mem::MaybeUninit;

use crate::element::Exact;
use crate::staging::Probe;
use crate::{Dyn, Literal};

/// A compile-time argument whose whole value can be part of a cache key: a number, a string, a [`Dyn`] shape or a
/// layout, or an array, slice, vector or option of them.
pub trait Constant {
    #[doc(hidden)]
    fn identify(&self, key: &mut Vec<u8>);
}

impl<N: Literal> Constant for N {
    fn identify(&self, key: &mut Vec<u8>) {
        key.extend(match self.exact() {
            Exact::Integer(value) => value.to_le_bytes(),
            Exact::Float(value) => i128::from(value.to_bits()).to_le_bytes(),
        });
    }
}

impl<T: Constant> Constant for [T] {
    fn identify(&self, key: &mut Vec<u8>) {
        self.len().identify(key);
        self.iter().for_each(|element| element.identify(key));
    }
}

macro_rules! constants {
    ($([$($generics:tt)*] $type:ty => |$value:ident| $parts:expr;)*) => {$(
        impl<$($generics)*> Constant for $type {
            fn identify(&self, key: &mut Vec<u8>) {
                let $value = self;
                $parts.identify(key);
            }
        }
    )*};
}
constants! {
    [T: Constant, const N: usize] [T; N] => |array| array[..];
    [T: Constant] Vec<T> => |vector| vector[..];
    [T: Constant] Option<T> => |option| option.as_slice();
    [const R: usize] Dyn<R> => |shape| shape.0;
    [T: Constant] &[T] => |slice| slice[..];
    [] &str => |text| text.as_bytes();
    [] str => |text| text.as_bytes();
    [] crate::cute::Layout => |layout| layout.to_string().as_bytes();
}

pub trait KnownConstant {
    fn staged_key(self, key: &mut Vec<u8>, is_owned: bool) -> bool;
}

impl<T: Constant + ?Sized> KnownConstant for Probe<&T> {
    fn staged_key(self, key: &mut Vec<u8>, _: bool) -> bool {
        self.0.identify(key);
        true
    }
}

pub trait OpaqueConstant {
    fn staged_key(self, key: &mut Vec<u8>, is_owned: bool) -> bool;
}

/// A value that is too small to hold a pointer is told apart by its type and its bytes: a fieldless enum, or a closure
/// that captures nothing or owns one `f32`. One that is only borrowed could change before it is traced.
impl<T> OpaqueConstant for &Probe<&T> {
    fn staged_key(self, key: &mut Vec<u8>, is_owned: bool) -> bool {
        size_of::<T>() == 0
            || (is_owned && small_value(self.0).map(|bytes| key.extend(&bytes[..size_of::<T>()])).is_some())
    }
}

/// The bytes of `value`, if it is smaller than a pointer. Its padding is arbitrary, which at worst costs a trace.
#[allow(unsafe_code)]
fn small_value<T>(value: &T) -> Option<[u8; size_of::<usize>()]> {
    if size_of::<T>() >= size_of::<usize>() || cfg!(not(any(target_arch = "x86_64", target_arch = "aarch64")))
    {
        return None;
    }
    #[allow(unused_assignments, reason = "on other processors")]
    let (mut padded, mut bits) = (MaybeUninit::<usize>::zeroed(), 0usize);
    // SAFETY: the value fits. Rust may not read padding, but a register may take it in and always gives out a number.
    unsafe {
        padded
            .as_mut_ptr()
            .cast::<u8>()
            .copy_from_nonoverlapping(std::ptr::from_ref(value).cast(), size_of::<T>());
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        std::arch::asm!("/* {0} */", inout(reg) padded => bits, options(nomem, nostack, preserves_flags));
    }
    Some(bits.to_ne_bytes())
}

pub trait UnsizedConstant {
    fn staged_key(self, key: &mut Vec<u8>, is_owned: bool) -> bool;
}

impl<T: ?Sized> UnsizedConstant for &mut Probe<&T> {
    fn staged_key(self, _: &mut Vec<u8>, _: bool) -> bool {
        false
    }
}
