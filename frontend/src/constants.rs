//! Cache keys for a kernel's compile-time arguments, chosen by type as in [`staging`](crate::staging).

#![allow(missing_docs, reason = "only the macros use this")]

use crate::element::Exact;
use crate::staging::Probe;
use crate::{Dyn, Literal};

/// A compile-time argument whose whole value can be part of a cache key.
pub trait Constant {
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
    [] str => |text| text.as_bytes();
    [] crate::cute::Layout => |layout| layout.to_string().as_bytes();
}

pub trait KnownConstant {
    fn staged_key(self) -> Option<Vec<u8>>;
}

impl<T: Constant + ?Sized> KnownConstant for Probe<&T> {
    fn staged_key(self) -> Option<Vec<u8>> {
        let mut key = vec![];
        self.0.identify(&mut key);
        Some(key)
    }
}

pub trait OpaqueConstant {
    fn staged_key(self) -> Option<Vec<u8>>;
}

/// A closure that captures nothing is told apart by its type alone.
impl<T> OpaqueConstant for &Probe<&T> {
    fn staged_key(self) -> Option<Vec<u8>> {
        (size_of::<T>() == 0).then(Vec::new)
    }
}

pub trait UnsizedConstant {
    fn staged_key(self) -> Option<Vec<u8>>;
}

impl<T: ?Sized> UnsizedConstant for &mut Probe<&T> {
    fn staged_key(self) -> Option<Vec<u8>> {
        None
    }
}
