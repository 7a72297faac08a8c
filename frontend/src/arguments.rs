//! From a launch's arguments to their bits and their [`Signature`]: validation and specialisation.

#![allow(missing_docs, reason = "only the macros use this")]

use std::marker::PhantomData;

use smallvec::{SmallVec, smallvec};
use tegula_ir::limits::MAX_GRID_EXTENT;
use tegula_ir::{Element, ScalarType};
use tegula_runtime::encoded::Memory;

use crate::element::Takes;
use crate::out::TileOrder;
use crate::signature::{Length, Parameter, Signature, TensorSignature};
use crate::view::PerAxis;
use crate::{
    ANY, Elem, Known, Literal, OptionalView, Out, Partition, Scalar, Shape, Tensor, TensorMut, View, ViewMut,
};

const MOST_DIVISIBLE: u64 = 16;

/// With no more rows in a group than this, the size of a band of tiles fits `i32` on any grid.
const SAFE_GROUP: u32 = i32::MAX as u32 / MAX_GRID_EXTENT;

/// What a kernel's attribute says of one parameter.
#[derive(Clone, Copy)]
pub struct Described {
    pub name: &'static str,
    /// Empty if it is not listed in `shapes`.
    pub axes: &'static [NamedAxis],
    /// It is a scalar, or a tensor all of whose axes are, `dynamic`.
    pub is_dynamic: bool,
}

#[derive(Clone, Copy)]
pub struct NamedAxis {
    /// Empty for `_`.
    pub name: &'static str,
    pub is_dynamic: bool,
}

impl Described {
    fn axis(&self, axis: usize) -> NamedAxis {
        let named = self.axes.get(axis).copied().unwrap_or(NamedAxis { name: "", is_dynamic: false });
        NamedAxis { is_dynamic: named.is_dynamic || self.is_dynamic, ..named }
    }
}

/// The first extent that had a name, which the others of that name must equal.
struct NamedExtent {
    name: &'static str,
    argument: &'static str,
    extent: usize,
    length: Length,
}

pub struct Arguments<'a> {
    pub(crate) signature: Signature,
    /// The value of each parameter of the entry.
    pub(crate) bits: Vec<u64>,
    /// Of each tensor: its memory and whether it is written, and its name.
    pub(crate) memory: Vec<(Memory<'a>, bool)>,
    pub(crate) names: SmallVec<[&'static str; 8]>,
    named_extents: Vec<NamedExtent>,
    /// Each output's name and number of tiles.
    pub(crate) outputs: SmallVec<[(&'static str, usize); 2]>,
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

/// What is wrong with `view` as a tensor of `E` with these extents, if anything.
fn mismatch<E: Elem>(view: &View<'_>, known: &[usize], described: &Described) -> Option<String> {
    let (dtype, extents) = (view.dtype, &view.extents);
    let differs = |(&known, &extent): (&usize, &usize)| known != ANY && known != extent;
    Some(if let Some(mistake) = &view.mistake {
        mistake.clone()
    } else if E::TYPE.bits() == 4 {
        "4-bit elements are passed as `u8` and unpacked".to_owned()
    } else if dtype != E::DTYPE {
        format!("expected a tensor of {}, found one of {dtype}", E::DTYPE)
    } else if extents.len() != known.len() {
        format!("expected a tensor of rank {}, found one of shape {extents:?}", known.len())
    } else if ![0, known.len()].contains(&described.axes.len()) {
        format!("it has rank {}, and `shapes` gives it {} axes", known.len(), described.axes.len())
    } else if let Some(axis) = known.iter().zip(extents).position(differs) {
        format!("expected an extent of {} on axis {axis}, found the shape {extents:?}", known[axis])
    } else if extents.iter().chain(&view.strides).any(|&length| i32::try_from(length).is_err()) {
        "an extent or stride does not fit `i32`".to_owned()
    } else if view.address & (dtype.size() as u64 - 1) != 0 {
        format!("its address, {:#x}, is not aligned for {dtype}", view.address)
    } else {
        return None;
    })
}

impl<'a> Arguments<'a> {
    /// With room for a kernel of this many parameters, so that a launch seldom allocates twice.
    pub fn new(parameters: usize) -> Self {
        Arguments {
            signature: Signature::with_room(parameters),
            bits: Vec::with_capacity(5 * parameters),
            memory: Vec::with_capacity(parameters),
            names: SmallVec::new(),
            named_extents: Vec::new(),
            outputs: SmallVec::new(),
            must_trace: false,
            mistake: None,
        }
    }

    #[cold]
    fn refuse(&mut self, name: &str, problem: impl std::fmt::Display) {
        self.mistake.get_or_insert_with(|| format!("argument `{name}`: {problem}"));
    }

    fn pass(&mut self, parameter: Parameter, bits: u64) -> u32 {
        self.signature.parameters.push(parameter);
        self.bits.push(bits);
        self.bits.len() as u32 - 1
    }

    fn pass_length(&mut self, length: usize, divisor: u64, is_dynamic: bool) -> Length {
        let parameter = Parameter {
            least: Some(length.min(1) as u8),
            is_dynamic,
            ..Parameter::new(ScalarType::I32, divisor)
        };
        Length::Parameter(self.pass(parameter, length as u64))
    }

    /// Extents with one name share a parameter, which proves that an index into one tensor fits the other.
    fn extent(
        &mut self,
        argument: &'static str,
        axis: usize,
        named: NamedAxis,
        known: usize,
        extent: usize,
    ) -> Length {
        let NamedAxis { name, is_dynamic } = named;
        let earlier = self.named_extents.iter().find(|earlier| earlier.name == name);
        let (earlier, is_first) = (earlier.map(|e| (e.argument, e.extent, e.length)), earlier.is_none());
        let length = match earlier {
            Some((other, wanted, length)) if wanted != extent => {
                self.refuse(argument, format_args!("its axis {axis} is `{name}`, which is {wanted} in `{other}`, but has the extent {extent}"));
                length
            }
            _ if known != ANY => Length::Constant(known as u32),
            Some((.., length)) => length,
            None => self.pass_length(extent, if is_dynamic { 1 } else { divisor(extent as u64) }, is_dynamic),
        };
        if is_first && !name.is_empty() {
            self.named_extents.push(NamedExtent { name, argument, extent, length });
        }
        length
    }

    fn tensor<E: Elem>(&mut self, described: &Described, view: &View<'a>, known: &[usize], is_mutable: bool) {
        match mismatch::<E>(view, known, described) {
            Some(problem) => self.refuse(described.name, problem),
            None => self.valid_tensor(described, view, Element::pointer(E::TYPE), known, is_mutable),
        }
    }

    fn valid_tensor(
        &mut self,
        described: &Described,
        view: &View<'a>,
        pointer: Element,
        known: &[usize],
        is_mutable: bool,
    ) {
        let strides = &view.strides;
        // The strides outside a dynamic axis, and the start of a slice along it, may be any multiple of its own stride.
        let dynamic = || (0..known.len()).filter(|&axis| described.axis(axis).is_dynamic);
        let alignment =
            dynamic().map(|axis| (strides[axis] * view.dtype.size()) as u64).fold(view.address, |a, b| a | b);
        let pointer = self.pass(Parameter::new(pointer, divisor(alignment)), view.address);
        let extent =
            |axis| self.extent(described.name, axis, described.axis(axis), known[axis], view.extents[axis]);
        let extents = (0..known.len()).map(extent).collect();
        let stride = |(axis, &stride): (usize, &usize)| {
            let is_inside = |&inner: &usize| (strides[inner], axis) < (stride, inner);
            match dynamic().filter(is_inside).map(|inner| strides[inner]).reduce(|a, b| a | b) {
                None if stride == 1 => Length::Constant(1),
                inner => self.pass_length(stride, divisor((stride | inner.unwrap_or(0)) as u64), false),
            }
        };
        let strides = strides.iter().enumerate().map(stride).collect();
        self.signature.tensors.push(TensorSignature {
            pointer,
            extents,
            strides,
            is_mutable,
            order: TileOrder::default(),
        });
        self.memory.push((view.memory, is_mutable));
        self.names.push(described.name);
    }

    pub fn input<E: Elem, const R: usize, X: Known<R>>(
        &mut self,
        _: PhantomData<Tensor<E, R, X>>,
        described: &Described,
        view: impl Into<View<'a>>,
    ) {
        self.tensor::<E>(described, &view.into(), &X::EXTENTS, false);
    }

    /// Gives whether there is a tensor.
    pub fn optional<E: Elem, const R: usize, X: Known<R>>(
        &mut self,
        marker: PhantomData<Tensor<E, R, X>>,
        described: &Described,
        view: impl Into<OptionalView<'a>>,
    ) -> bool {
        let is_given = view.into().0.map(|view| self.input(marker, described, view)).is_some();
        self.signature.constants.push(is_given.into());
        is_given
    }

    pub fn shared<E: Elem, const R: usize, X: Known<R>>(
        &mut self,
        _: PhantomData<TensorMut<E, R, X>>,
        described: &Described,
        view: impl Into<ViewMut<'a>>,
    ) {
        self.tensor::<E>(described, &view.into().0, &X::EXTENTS, true);
    }

    /// Gives the shape of the tiles.
    pub fn output<E: Elem, S: Shape>(
        &mut self,
        _: PhantomData<Out<E, S>>,
        described: &Described,
        partition: Partition<'a, S>,
    ) -> S {
        let (view, tile, name) = (&partition.view.0, partition.shape.as_slice(), described.name);
        let unknown: PerAxis = smallvec![ANY; tile.len()];
        self.tensor::<E>(described, view, &unknown, true);
        if !tile.iter().all(|extent| extent.is_power_of_two()) {
            self.refuse(name, format_args!("the extents of its tiles, {tile:?}, must be powers of two"));
        }
        let counts: PerAxis =
            view.extents.iter().zip(tile).map(|(extent, &side)| extent.div_ceil(side.max(1))).collect();
        self.outputs.push((name, counts.iter().fold(1, |total: usize, &count| total.saturating_mul(count))));
        let rows = counts.iter().rev().nth(1).map_or(1, |&rows| u32::try_from(rows).unwrap_or(u32::MAX));
        let is_single = |(axis, &count): (usize, &usize)| count == 1 && !described.axis(axis).is_dynamic;
        if let Some(tensor) = self.signature.tensors.last_mut() {
            let single = counts.iter().enumerate().map(is_single).collect();
            tensor.order = TileOrder { single, group: partition.group.min(rows.max(SAFE_GROUP)) };
        }
        self.signature.constants.extend(tile.iter().map(|side| side.trailing_zeros() as u8));
        partition.shape
    }

    pub fn scalar<E: Elem>(
        &mut self,
        _: PhantomData<Scalar<E>>,
        described: &Described,
        value: impl ScalarArgument<E>,
    ) {
        let bits = value.exact().number::<E>().map(|number| number.bits).unwrap_or_else(|error| {
            self.refuse(described.name, error.message());
            0
        });
        let is_specialised = E::TYPE.is_integer() && E::TYPE.bits() >= 8 && !described.is_dynamic;
        let parameter =
            self.pass(Parameter::new(E::TYPE, if is_specialised { divisor(bits) } else { 1 }), bits);
        self.signature.scalars.push(parameter);
    }

    /// `identify` appends the bytes that tell a compile-time argument from others, or says that it cannot.
    pub fn constant(&mut self, identify: impl FnOnce(&mut Vec<u8>) -> bool) {
        self.must_trace |= !identify(&mut self.signature.constants);
    }
}
