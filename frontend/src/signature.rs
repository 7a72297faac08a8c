//! What a kernel is specialised on, and the entry point and the parameters' handles that follow from it.

#![allow(missing_docs, reason = "only the macros use this")]

use std::marker::PhantomData;

use tegula_ir::{Assumption, Element, Size, Value};

use crate::out::TileOrder;
use crate::tensor::TensorInfo;
use crate::trace::{Chain, Handle, Result, Trace};
use crate::view::PerAxis;
use crate::{Elem, Out, S0, Scalar, Shape, Tensor, TensorMut, Tile};

/// One parameter of the entry, and what the kernel may assume of it.
#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    pub element: Element,
    pub divisor: u8,
    pub least: Option<u8>,
    /// It is an extent that the author wants nothing more to depend on.
    pub is_dynamic: bool,
}

impl Parameter {
    pub fn new(element: impl Into<Element>, divisor: u64) -> Parameter {
        Parameter { element: element.into(), divisor: divisor as u8, least: None, is_dynamic: false }
    }
}

/// An extent or a stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Length {
    Constant(u32),
    Parameter(u32),
}

pub(crate) struct TensorSignature {
    pub pointer: u32,
    pub extents: PerAxis<Length>,
    pub strides: PerAxis<Length>,
    pub is_mutable: bool,
    pub order: TileOrder,
}

/// All of the arguments that a trace depends on.
pub(crate) struct Signature {
    pub parameters: Vec<Parameter>,
    pub tensors: Vec<TensorSignature>,
    /// The parameter of each scalar.
    pub scalars: PerAxis<u32>,
    /// The compile-time arguments. For one kernel, the bytes of each say where they end.
    pub constants: Vec<u8>,
}

/// The handles of the parameters, to be taken in order.
#[derive(Default)]
pub struct Declared {
    tensors: std::vec::IntoIter<(Handle, TileOrder)>,
    scalars: std::vec::IntoIter<Handle>,
}

impl Signature {
    pub fn with_room(parameters: usize) -> Signature {
        Signature {
            parameters: Vec::with_capacity(5 * parameters),
            tensors: Vec::with_capacity(parameters),
            scalars: PerAxis::new(),
            constants: Vec::new(),
        }
    }

    /// Appends bytes that tell it from every other signature of the same kernel, whose types fix the rest.
    pub fn identify(&self, key: &mut Vec<u8>) {
        key.extend((self.constants.len() as u64).to_le_bytes());
        key.extend_from_slice(&self.constants);
        for TensorSignature { extents, strides, order, pointer: _, is_mutable: _ } in &self.tensors {
            for length in extents.iter().chain(strides) {
                key.extend(match *length {
                    Length::Constant(length) => length.to_le_bytes(),
                    Length::Parameter(index) => (!index).to_le_bytes(),
                });
            }
            key.extend(order.single.iter().map(|&is_single| u8::from(is_single)));
            key.extend(order.group.to_le_bytes());
        }
        key.extend(
            self.parameters.iter().map(|parameter| parameter.divisor << 1 | parameter.least.unwrap_or(0)),
        );
    }

    /// Starts the kernel: assumes what is known, and makes a view of each tensor and a token for each mutable one.
    pub fn declare(&self, t: &mut Trace, name: &str) -> Result<Declared> {
        let mut values = t.b.begin_kernel(
            name,
            &self.parameters.iter().map(|parameter| parameter.element).collect::<Vec<_>>(),
        )?;
        for (index, (value, parameter)) in values.iter_mut().zip(&self.parameters).enumerate() {
            if let Some(least) = parameter.least {
                *value =
                    t.b.assume(*value, Assumption::Bounded { lower: Some(least.into()), upper: None })?;
            }
            if parameter.divisor > 1 {
                *value = t.b.assume(*value, Assumption::div_by(parameter.divisor.into()))?;
            }
            if !parameter.is_dynamic {
                t.guards.parameters.insert(*value, index as u32);
            }
        }
        t.tokens.push(t.b.make_token()?);
        let tensors =
            self.tensors.iter().map(|tensor| Ok((tensor.declare(t, &values)?, tensor.order.clone())));
        let tensors = tensors.collect::<Result<Vec<_>>>()?.into_iter();
        let scalars: Vec<_> = self.scalars.iter().map(|&index| t.handle(values[index as usize])).collect();
        Ok(Declared { tensors, scalars: scalars.into_iter() })
    }
}

impl TensorSignature {
    fn declare(&self, t: &mut Trace, parameters: &[Value]) -> Result<Handle> {
        let size = |length: &Length| match *length {
            Length::Constant(length) => Size::Static(length.into()),
            Length::Parameter(index) => Size::Dynamic(parameters[index as usize]),
        };
        let mut values = |lengths: &[Length]| {
            let value = |length| match size(length) {
                Size::Static(length) => t.b.scalar(length as i32),
                Size::Dynamic(value) => Ok(value),
            };
            lengths.iter().map(value).collect::<Result<Vec<_>>>()
        };
        let (pointer, extents, strides) =
            (parameters[self.pointer as usize], values(&self.extents)?, values(&self.strides)?);
        let view =
            t.b.make_tensor_view(pointer, self.extents.iter().map(size), self.strides.iter().map(size))?;
        let chain = if self.is_mutable { Chain::Own(t.tokens.len()) } else { Chain::ReadOnly };
        t.tokens.extend(self.is_mutable.then_some(t.tokens[0]));
        t.tensors.push(TensorInfo { pointer, view, extents, strides, chain });
        Ok(t.handle(view))
    }
}

impl Declared {
    pub fn input<E, const R: usize, X>(&mut self) -> Tensor<E, R, X> {
        Tensor { view: self.tensors.next().unwrap_or_default().0, marker: PhantomData }
    }

    pub fn shared<E, const R: usize, X>(&mut self) -> TensorMut<E, R, X> {
        TensorMut(self.input())
    }

    #[track_caller]
    pub fn output<E: Elem, S: Shape>(&mut self, shape: S) -> Out<E, S> {
        let (view, order) = self.tensors.next().unwrap_or_default();
        Out::new(view, shape, &order)
    }

    pub fn scalar<E>(&mut self) -> Scalar<E> {
        Tile::from_handle(self.scalars.next().unwrap_or_default(), S0)
    }
}
