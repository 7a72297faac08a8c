//! The variables that run-time loops and branches carry.

use crate::trace::Handle;
use crate::{Dyn, Out, Tensor, TensorMut, Tile, Tiles};

/// A value that may be assigned inside a run-time loop or branch, or be its result.
///
/// Tiles are carried. Host numbers are only watched: changing one there is an error. For a struct, visit each field:
///
/// ```
/// use tegula_frontend::{Carry, Scalar, Visitor};
///
/// struct Mean {
///     sum: Scalar<f32>,
///     count: Scalar<i32>,
/// }
///
/// impl Carry for Mean {
///     fn visit(&mut self, visitor: &mut Visitor) {
///         self.sum.visit(visitor);
///         self.count.visit(visitor);
///     }
/// }
/// ```
pub trait Carry {
    /// Visits each part, always in the same order.
    fn visit(&mut self, visitor: &mut Visitor);
}

/// What [`Carry::visit`] passes on.
#[derive(Debug)]
pub struct Visitor {
    seen: State,
    /// What the tiles become, in reverse order.
    replacements: Vec<Handle>,
}

/// The parts of some values.
#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    pub handles: Vec<Handle>,
    pub host: Vec<u64>,
    /// The type of one whose parts are unknown.
    pub opaque: Option<&'static str>,
}

pub(crate) type Variables<'a, 'b> = &'a mut [&'b mut dyn Carry];

impl State {
    pub fn of(variables: Variables) -> State {
        State::replace(variables, vec![])
    }

    /// Gives the tiles of `variables` these handles, and returns what they had.
    pub fn replace(variables: Variables, mut replacements: Vec<Handle>) -> State {
        replacements.reverse();
        let mut visitor = Visitor { seen: State::default(), replacements };
        variables.iter_mut().for_each(|variable| variable.visit(&mut visitor));
        visitor.seen
    }
}

impl Visitor {
    pub(crate) fn opaque(&mut self, type_name: &'static str) {
        self.seen.opaque = Some(type_name);
    }
}

impl<E, S> Carry for Tile<E, S> {
    fn visit(&mut self, visitor: &mut Visitor) {
        visitor.seen.handles.push(self.handle);
        self.handle = visitor.replacements.pop().unwrap_or(self.handle);
    }
}

macro_rules! host_values {
    ($([$($generics:tt)*] $host:ty => |$value:pat_param| $bits:expr;)*) => {$(
        impl<$($generics)*> Carry for $host {
            fn visit(&mut self, visitor: &mut Visitor) {
                let $value = &*self;
                visitor.seen.host.extend($bits);
            }
        }
    )*};
    ($($host:ty)*) => { host_values!($([] $host => |&value| [value as u64];)*); };
}
host_values!(bool i8 i16 i32 i64 isize u8 u16 u32 u64 usize);
host_values! {
    [] f32 => |value| [u64::from(value.to_bits())];
    [] f64 => |value| [value.to_bits()];
    [const R: usize] Dyn<R> => |shape| shape.0.map(|extent| extent as u64);
    // The trace itself carries the order of their accesses.
    [E, S] Out<E, S> => |out| [out.identity()];
    [E, const R: usize, X] Tensor<E, R, X> => |tensor| [tensor.view.identity()];
    [E, const R: usize, X] TensorMut<E, R, X> => |tensor| [tensor.view.identity()];
    [E, S, const R: usize] Tiles<E, S, R> => |tiles| [tiles.identity()];
}

impl<T: Carry + ?Sized> Carry for &mut T {
    fn visit(&mut self, visitor: &mut Visitor) {
        (**self).visit(visitor);
    }
}

impl<T: Carry> Carry for [T] {
    fn visit(&mut self, visitor: &mut Visitor) {
        visitor.seen.host.push(self.len() as u64);
        self.iter_mut().for_each(|element| element.visit(visitor));
    }
}

impl<T: Carry, const N: usize> Carry for [T; N] {
    fn visit(&mut self, visitor: &mut Visitor) {
        self[..].visit(visitor);
    }
}

impl<T: Carry> Carry for Vec<T> {
    fn visit(&mut self, visitor: &mut Visitor) {
        self[..].visit(visitor);
    }
}

impl<T: Carry> Carry for Option<T> {
    fn visit(&mut self, visitor: &mut Visitor) {
        self.as_mut_slice().visit(visitor);
    }
}

macro_rules! tuples {
    () => {
        impl Carry for () {
            fn visit(&mut self, _: &mut Visitor) {}
        }
    };
    ($first:ident $($rest:ident)*) => {
        impl<$first: Carry, $($rest: Carry),*> Carry for ($first, $($rest),*) {
            #[allow(non_snake_case, reason = "each field is named for its type")]
            fn visit(&mut self, visitor: &mut Visitor) {
                let ($first, $($rest),*) = self;
                $first.visit(visitor);
                $($rest.visit(visitor);)*
            }
        }
        tuples!($($rest)*);
    };
}
tuples!(A B C D E F G H);
