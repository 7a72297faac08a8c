//! Raw pointers, and memory that is no parameter: scratch and tables.

#![allow(unsafe_code, reason = "declares obligations; does nothing unsafe on the host")]

use std::marker::PhantomData;

use tegula_ir::{Element, Signedness};

use crate::tensor::TensorInfo;
use crate::trace::{self, Chain};
use crate::{Elem, Extents, Integer, Literal, Places, Ptr, S0, Scalar, Takes, Tensor, Tile};

impl<E: Elem, S: Extents> Tile<Ptr<E>, S> {
    /// Advanced by a signed number of elements.
    #[track_caller]
    pub fn offset<I: Integer>(self, elements: Tile<I, S>) -> Self {
        let elements =
            if I::SIGNEDNESS == Signedness::Signed { elements.handle } else { elements.cast::<i64>().handle };
        self.then(self.shape, |t, pointers| t.b.offset(pointers, t.value(elements)?))
    }

    /// The same addresses, as pointers to another type.
    #[track_caller]
    pub fn cast_pointer<T: Elem>(self) -> Tile<Ptr<T>, S> {
        self.then(self.shape, |t, pointers| t.b.ptr_to_ptr(pointers, Element::pointer(T::TYPE)))
    }

    /// The addresses.
    #[track_caller]
    pub fn address(self) -> Tile<u64, S> {
        self.then(self.shape, |t, pointers| t.b.ptr_to_int(pointers))
    }

    /// Pointers with these addresses.
    #[track_caller]
    pub fn from_address(addresses: Tile<u64, S>) -> Self {
        addresses.then(addresses.shape, |t, addresses| t.b.int_to_ptr(addresses, Element::pointer(E::TYPE)))
    }

    /// What they point to. Its accesses are ordered against those to every mutable tensor.
    ///
    /// # Safety
    /// Each place that is accessed must be valid and aligned, and may not be written if it lies in a
    /// [`Tensor`] or in another block's [`Out`](crate::Out) tile.
    pub unsafe fn places(self) -> Places<E, S> {
        Places::new(self.handle, None, self.shape, Chain::Everything)
    }
}

/// Memory for `count` elements that is this block's own until the enclosing run-time branch or loop body ends.
#[track_caller]
pub fn scratch<E: Elem>(count: usize) -> Scalar<Ptr<E>> {
    Tile::from_builder_step(S0, |t| t.b.alloca(E::TYPE, count as u64))
}

/// A constant tensor that is part of the module: a look-up table.
#[track_caller]
pub fn table<E: Elem + Takes<N::Kind>, N: Literal>(elements: &[N]) -> Tensor<E, 1> {
    let view = trace::emit(|t| {
        let (name, count) = (format!("table.{}", t.module().globals().len()), elements.len());
        // The tile that holds them needs a power of two.
        let padded: Vec<_> = elements.iter().cycle().take(count.next_power_of_two()).copied().collect();
        t.b.global(&name, padded.len(), crate::tile::dense::<E>(&padded)?)?;
        let pointer = t.b.get_global(&name)?;
        let view = t.b.make_tensor_view(pointer, [count as i64], [1])?;
        let (extents, strides) = (vec![t.b.scalar(count as i32)?], vec![t.b.scalar(1)?]);
        t.tensors.push(TensorInfo { pointer, view, extents, strides, chain: Chain::ReadOnly });
        Ok(view)
    });
    Tensor { view, marker: PhantomData }
}
