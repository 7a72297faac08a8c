//! From a launch's arguments to the entry point: validation, specialisation, and the parameters' handles.

#![allow(missing_docs, reason = "only the macros use this")]

use std::marker::PhantomData;

use tegula_ir::{Assumption, Element, Number, ScalarType, Size, Value};
use tegula_runtime::Arg;

use crate::element::Takes;
use crate::out::TileOrder;
use crate::tensor::TensorInfo;
use crate::trace::{Chain, Handle, Result, Trace};
use crate::{
    ANY, Elem, Known, Literal, Out, Partition, S0, Scalar, Shape, Tensor, TensorMut, Tile, View, ViewMut,
};

const MOST_DIVISIBLE: u64 = 16;

/// One parameter of the entry, and what the kernel may assume of it.
#[derive(Clone, Hash)]
pub(crate) struct Parameter {
    pub element: Element,
    pub divisor: u64,
    least: Option<i64>,
}

/// An extent or a stride.
#[derive(Clone, Copy, Hash)]
enum Length {
    Constant(usize),
    Parameter(usize),
}

#[derive(Clone, Hash)]
struct TensorSignature {
    pointer: usize,
    extents: Vec<Length>,
    strides: Vec<Length>,
    mutable: bool,
    order: TileOrder,
    tile: Vec<usize>,
}

/// All of the arguments that a trace depends on.
#[derive(Clone, Default, Hash)]
pub(crate) struct Signature {
    pub parameters: Vec<Parameter>,
    tensors: Vec<TensorSignature>,
    /// The parameter of each scalar.
    scalars: Vec<usize>,
    constants: Vec<Vec<u8>>,
}

#[derive(Default)]
pub struct Arguments<'a> {
    pub(crate) signature: Signature,
    pub(crate) values: Vec<Arg<'a>>,
    /// Each extent that has been passed, and its parameter. Equal extents share one, which is what lets an index
    /// into one tensor be proved to fit another.
    extents: Vec<(usize, usize)>,
    /// Each output's name and number of tiles.
    pub(crate) outputs: Vec<(&'static str, usize)>,
    /// Some compile-time argument cannot be compared with that of an earlier launch.
    pub(crate) must_trace: bool,
    pub(crate) mistake: Option<String>,
}

/// A host number that can be passed for a `Scalar<E>`.
pub trait ScalarArgument<E: Elem>: Literal {}

impl<E: Elem + Takes<N::Kind>, N: Literal> ScalarArgument<E> for N {}

fn divisor(bits: u64) -> u64 {
    1 << (bits | MOST_DIVISIBLE).trailing_zeros()
}

impl<'a> Arguments<'a> {
    fn refuse(&mut self, name: &str, problem: impl std::fmt::Display) {
        self.mistake.get_or_insert_with(|| format!("argument `{name}`: {problem}"));
    }

    fn pass(
        &mut self,
        element: impl Into<Element>,
        value: impl Into<Arg<'a>>,
        divisor: u64,
        least: Option<i64>,
    ) -> usize {
        self.signature.parameters.push(Parameter { element: element.into(), divisor, least });
        self.values.push(value.into());
        self.values.len() - 1
    }

    fn pass_length(&mut self, length: usize) -> usize {
        self.pass(ScalarType::I32, length, divisor(length as u64), Some(length.min(1) as i64))
    }

    fn tensor<E: Elem>(&mut self, name: &str, view: &View<'a>, known: &[usize], mutable: bool) {
        let (dtype, extents) = (view.tensor.dtype(), &view.extents);
        let fits = |(&known, &extent): (&usize, &usize)| known == ANY || known == extent;
        if let Some(mistake) = &view.mistake {
            self.refuse(name, mistake);
        } else if E::TYPE.bits() == 4 {
            self.refuse(name, "4-bit elements are passed as `u8` and unpacked");
        } else if dtype != E::DTYPE {
            self.refuse(name, format_args!("expected a tensor of {}, found one of {dtype}", E::DTYPE));
        } else if extents.len() != known.len() {
            self.refuse(
                name,
                format_args!("expected a tensor of rank {}, found one of shape {extents:?}", known.len()),
            );
        } else if let Some(axis) = known.iter().zip(extents).position(|pair| !fits(pair)) {
            self.refuse(
                name,
                format_args!(
                    "expected an extent of {} on axis {axis}, found the shape {extents:?}",
                    known[axis]
                ),
            );
        } else if extents.iter().chain(&view.strides).any(|&length| i32::try_from(length).is_err()) {
            self.refuse(name, "an extent or stride does not fit `i32`");
        }
        let offset = view.offset * dtype.size();
        let alignment = divisor(view.tensor.address() + offset as u64);
        let pointer = self.pass(Element::pointer(E::TYPE), Arg::offset(view.tensor, offset), alignment, None);
        let extent = |(&known, &extent): (&usize, &usize)| match self
            .extents
            .iter()
            .find(|earlier| earlier.0 == extent)
        {
            _ if known != ANY => Length::Constant(known),
            Some(&(_, parameter)) => Length::Parameter(parameter),
            None => {
                self.extents.push((extent, self.values.len()));
                Length::Parameter(self.pass_length(extent))
            }
        };
        let extents = known.iter().zip(extents).map(extent).collect();
        let stride = |&stride: &usize| {
            if stride == 1 { Length::Constant(1) } else { Length::Parameter(self.pass_length(stride)) }
        };
        let strides = view.strides.iter().map(stride).collect();
        self.signature.tensors.push(TensorSignature {
            pointer,
            extents,
            strides,
            mutable,
            order: TileOrder::default(),
            tile: vec![],
        });
    }

    pub fn input<E: Elem, const R: usize, X: Known<R>>(
        &mut self,
        _: PhantomData<Tensor<E, R, X>>,
        name: &str,
        view: impl Into<View<'a>>,
    ) {
        self.tensor::<E>(name, &view.into(), &X::EXTENTS, false);
    }

    pub fn shared<E: Elem, const R: usize, X: Known<R>>(
        &mut self,
        _: PhantomData<TensorMut<E, R, X>>,
        name: &str,
        view: impl Into<ViewMut<'a>>,
    ) {
        self.tensor::<E>(name, &view.into().0, &X::EXTENTS, true);
    }

    /// Gives the shape of the tiles.
    pub fn output<E: Elem, S: Shape>(
        &mut self,
        _: PhantomData<Out<E, S>>,
        name: &'static str,
        partition: Partition<'a, S>,
    ) -> S {
        let (view, tile) = (&partition.view.0, partition.shape.as_slice());
        self.tensor::<E>(name, view, &vec![ANY; tile.len()], true);
        if !tile.iter().all(|extent| extent.is_power_of_two()) {
            self.refuse(name, format_args!("the extents of its tiles, {tile:?}, must be powers of two"));
        }
        let counts: Vec<_> =
            view.extents.iter().zip(tile).map(|(extent, &side)| extent.div_ceil(side.max(1))).collect();
        self.outputs.push((name, counts.iter().fold(1, |total: usize, &count| total.saturating_mul(count))));
        // No more rows than there are, so that a band's size cannot overflow.
        let rows = counts.iter().rev().nth(1).map_or(1, |&rows| rows.min(partition.group as usize) as u32);
        if let Some(tensor) = self.signature.tensors.last_mut() {
            tensor.order =
                TileOrder { single: counts.iter().map(|&count| count == 1).collect(), group: rows };
            tensor.tile = tile.to_vec();
        }
        partition.shape
    }

    pub fn scalar<E: Elem>(&mut self, _: PhantomData<Scalar<E>>, name: &str, value: impl ScalarArgument<E>) {
        let number = value.exact().number::<E>().unwrap_or_else(|error| {
            self.refuse(name, error.message());
            Number::from_bits(E::TYPE, 0)
        });
        let divisor = if E::TYPE.is_integer() && E::TYPE.bits() >= 8 { divisor(number.bits) } else { 1 };
        let parameter = self.pass(E::TYPE, number, divisor, None);
        self.signature.scalars.push(parameter);
    }

    pub fn constant(&mut self, key: Option<Vec<u8>>) {
        self.must_trace |= key.is_none();
        self.signature.constants.extend(key);
    }
}

/// The handles of the parameters, to be taken in order.
#[derive(Default)]
pub struct Declared {
    tensors: std::vec::IntoIter<(Handle, TileOrder)>,
    scalars: std::vec::IntoIter<Handle>,
}

impl Signature {
    /// Starts the kernel: assumes what is known, and makes a view of each tensor and a token for each mutable one.
    pub fn declare(&self, t: &mut Trace, name: &str) -> Result<Declared> {
        let mut values = t.b.begin_kernel(
            name,
            &self.parameters.iter().map(|parameter| parameter.element).collect::<Vec<_>>(),
        )?;
        for (value, parameter) in values.iter_mut().zip(&self.parameters) {
            if parameter.least.is_some() {
                *value = t.b.assume(*value, Assumption::Bounded { lower: parameter.least, upper: None })?;
            }
            if parameter.divisor > 1 {
                *value = t.b.assume(*value, Assumption::div_by(parameter.divisor))?;
            }
        }
        t.tokens.push(t.b.make_token()?);
        let tensors =
            self.tensors.iter().map(|tensor| Ok((tensor.declare(t, &values)?, tensor.order.clone())));
        let tensors = tensors.collect::<Result<Vec<_>>>()?.into_iter();
        Ok(Declared {
            tensors,
            scalars: self
                .scalars
                .iter()
                .map(|&index| t.handle(values[index]))
                .collect::<Vec<_>>()
                .into_iter(),
        })
    }
}

impl TensorSignature {
    fn declare(&self, t: &mut Trace, parameters: &[Value]) -> Result<Handle> {
        let size = |length: &Length| match *length {
            Length::Constant(length) => Size::Static(length as i64),
            Length::Parameter(index) => Size::Dynamic(parameters[index]),
        };
        let mut values = |lengths: &[Length]| {
            let value = |length| match size(length) {
                Size::Static(length) => t.b.scalar(length as i32),
                Size::Dynamic(value) => Ok(value),
            };
            lengths.iter().map(value).collect::<Result<Vec<_>>>()
        };
        let (pointer, extents, strides) =
            (parameters[self.pointer], values(&self.extents)?, values(&self.strides)?);
        let view =
            t.b.make_tensor_view(pointer, self.extents.iter().map(size), self.strides.iter().map(size))?;
        let chain = if self.mutable { Chain::Own(t.tokens.len()) } else { Chain::ReadOnly };
        t.tokens.extend(self.mutable.then_some(t.tokens[0]));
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
