//! A cuTile kernel's arguments, as the parameters of its Tile IR and as the facts that its code depends on.

use std::ops::Range;

use pyo3::exceptions::PyOverflowError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyTuple};

use crate::array::stretches;
use crate::call::{Call, Word};
use crate::error::{Result, wrong_argument};
use crate::specialise::{ArrayAnnotation, ArrayFacts};

/// A parameter's annotation: one of the classes in `tegula.cutile._signature`.
#[derive(FromPyObject)]
pub enum Annotation {
    Leaf {
        constant: bool,
        scalar_bits: u32,
        array: ArrayAnnotation,
    },
    /// `tuple[A, B]`, or `tuple[A, ...]`, whose one item `repeats`.
    Tuple {
        items: Vec<Annotation>,
        repeats: bool,
    },
}

/// One node of the arguments, parents first, with all of it that the kernel's code depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Part {
    Tuple(usize),
    /// The number of fields. The class is the next part, a constant.
    Dataclass(usize),
    Integer(i64),
    /// Any other constant, by the number that the kernel's table of constants gives it.
    Constant(usize),
    Scalar(&'static str),
    Array(ArrayFacts),
    List(ArrayFacts),
}

/// The flattening of one launch's arguments.
pub struct Flat<'a, 'py> {
    pub call: Call,
    pub parts: Vec<Part>,
    /// Each constant, in order.
    values: Vec<Bound<'py, PyAny>>,
    /// For each array or list: which part it is, and which of the call's arrays it has.
    holders: Vec<(usize, Range<usize>)>,
    constants: &'a Bound<'py, PyDict>,
}

impl<'a, 'py> Flat<'a, 'py> {
    /// Adds `arguments` to `call`. `constants` numbers each constant that the kernel has been given.
    pub fn new(
        call: Call,
        arguments: &[Bound<'py, PyAny>],
        annotations: &[Annotation],
        constants: &'a Bound<'py, PyDict>,
    ) -> Result<Flat<'a, 'py>> {
        let (given, wanted) = (arguments.len(), annotations.len());
        if given != wanted {
            return Err(wrong_argument(format_args!(
                "the number of arguments is {given}, and the kernel takes {wanted}"
            )));
        }
        let mut flat = Flat {
            call,
            parts: Vec::with_capacity(given),
            values: Vec::new(),
            holders: Vec::with_capacity(given),
            constants,
        };
        for (index, (argument, annotation)) in arguments.iter().zip(annotations).enumerate() {
            flat.add(argument, annotation).map_err(|failure| failure.about_argument(index))?;
        }
        Ok(flat)
    }

    fn add(&mut self, value: &Bound<'py, PyAny>, annotation: &Annotation) -> Result {
        let tuple = value.cast_exact::<PyTuple>().ok();
        self.parts.extend(tuple.map(|tuple| Part::Tuple(tuple.len())));
        match (annotation, tuple) {
            (Annotation::Tuple { items, repeats }, Some(tuple)) if *repeats || items.len() == tuple.len() => {
                tuple
                    .iter()
                    .zip(items.iter().cycle())
                    .try_for_each(|(item, annotation)| self.add(&item, annotation))
            }
            (Annotation::Tuple { items, repeats }, _) => {
                let length = if *repeats { String::new() } else { format!(" of length {}", items.len()) };
                Err(wrong_argument(format_args!("its annotation wants a tuple{length}")))
            }
            (leaf, Some(tuple)) => tuple.iter().try_for_each(|item| self.add(&item, leaf)),
            (&Annotation::Leaf { constant, scalar_bits, ref array }, None) => {
                if constant && !is_dataclass(value)? {
                    self.add_constant(value)
                } else if self.add_scalar(value, scalar_bits)? || self.add_arrays(value, array)? {
                    Ok(())
                } else {
                    self.add_dataclass(value, annotation)
                }
            }
        }
    }

    fn add_constant(&mut self, value: &Bound<'py, PyAny>) -> Result {
        self.values.push(value.clone());
        if let Some(integer) = value.cast_exact::<PyInt>().ok().and_then(|integer| integer.extract().ok()) {
            self.parts.push(Part::Integer(integer));
            return Ok(());
        }
        // Equality would confuse 0.0 with -0.0, and never find a NaN again.
        let key = match value.cast::<PyFloat>() {
            Ok(float) => (value.get_type(), float.value().to_bits()).into_pyobject(value.py())?,
            Err(_) if value.hash().is_ok() => (value.get_type(), value).into_pyobject(value.py())?,
            Err(_) => {
                return Err(wrong_argument(format_args!(
                    "a `{}` cannot be a constant",
                    value.get_type().name()?
                )));
            }
        };
        let number =
            self.constants.call_method1(intern!(value.py(), "setdefault"), (key, self.constants.len()))?;
        self.parts.push(Part::Constant(number.extract()?));
        Ok(())
    }

    fn add_scalar(&mut self, value: &Bound<'py, PyAny>, bits: u32) -> Result<bool> {
        let (dtype, word) = if let Ok(flag) = value.cast::<PyBool>() {
            ("bool", Word::Integer(flag.is_true().into()))
        } else if let Ok(float) = value.cast::<PyFloat>() {
            ("float32", Word::Float(float.value()))
        } else if !value.is_instance_of::<PyInt>() {
            return Ok(false);
        } else if bits == 64 {
            ("int64", Word::Integer(value.extract()?))
        } else {
            let problem = |_| {
                PyOverflowError::new_err(format!(
                    "{value} needs more than 32 bits: annotate it `ct.ScalarInt64`"
                ))
            };
            ("int32", Word::Integer(value.extract::<i32>().map_err(problem)?.into()))
        };
        self.parts.push(Part::Scalar(dtype));
        self.call.words.push(word);
        Ok(true)
    }

    /// An array is passed as its address, extents and strides; a list, as a table of those and a length.
    fn add_arrays(&mut self, value: &Bound<'py, PyAny>, annotation: &ArrayAnnotation) -> Result<bool> {
        let (first, list) = (self.call.arrays.len(), value.cast::<PyList>().ok());
        if let Some(list) = list {
            for item in list {
                self.call.add_array(&item)?.ok_or_else(|| wrong_argument("a list may hold only arrays"))?;
            }
        } else if self.call.add_array(value)?.is_none() {
            return Ok(false);
        }
        let Call { arrays, words, tables, .. } = &mut self.call;
        let (head, rest) =
            arrays[first..].split_first().ok_or_else(|| wrong_argument("a list may not be empty"))?;
        let mut facts = annotation.facts(head)?;
        rest.iter().try_for_each(|array| annotation.narrow(&mut facts, array))?;
        let flattened = arrays.iter().enumerate().skip(first).flat_map(|(index, array)| {
            let sizes = array.shape.iter().chain(&array.strides).map(|&size| Word::Integer(size));
            [Word::Array(index)].into_iter().chain(sizes)
        });
        self.holders.push((self.parts.len(), first..arrays.len()));
        if list.is_some() {
            words.extend([Word::Table(tables.len()), Word::Integer((arrays.len() - first) as i64)]);
            tables.push(flattened.collect());
            self.parts.push(Part::List(facts));
        } else {
            words.extend(flattened);
            self.parts.push(Part::Array(facts));
        }
        Ok(true)
    }

    fn add_dataclass(&mut self, value: &Bound<'py, PyAny>, annotation: &Annotation) -> Result {
        if !is_dataclass(value)? {
            let class = value.get_type().fully_qualified_name()?;
            return Err(wrong_argument(format_args!(
                "a `{class}` is not supported: a kernel takes arrays, lists of arrays, Python's own numbers, plain tuples and \
                 dataclasses, and other constants where it says `ct.Constant`"
            )));
        }
        let fields = value.py().import("dataclasses")?.call_method1("fields", (value,))?;
        self.parts.push(Part::Dataclass(fields.len()?));
        self.add_constant(value.get_type().as_any())?;
        for field in fields.try_iter()? {
            let name: String = field?.getattr("name")?.extract()?;
            self.add(&value.getattr(name)?, annotation)?;
        }
        Ok(())
    }

    /// Tells the kernel which arguments share memory, so that it orders their accesses.
    pub fn note_aliases(&mut self) {
        let mut group = 0;
        for stretch in stretches(&self.call.arrays) {
            let holds = |arrays: &Range<usize>| stretch.arrays.iter().any(|index| arrays.contains(index));
            let sharers: Vec<_> =
                self.holders.iter().filter(|(_, arrays)| holds(arrays)).map(|(part, _)| *part).collect();
            if sharers.len() > 1 {
                for part in sharers {
                    if let Part::Array(facts) | Part::List(facts) = &mut self.parts[part] {
                        facts.alias_groups.push(group);
                    }
                }
                group += 1;
            }
        }
    }

    /// Each part as a tag and a value, from which Python makes cuTile's signature.
    pub fn describe(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        let mut values = self.values.iter();
        let describe = |part: &Part| match part.clone() {
            Part::Tuple(length) => ("tuple", length).into_pyobject(py),
            Part::Dataclass(fields) => ("dataclass", fields).into_pyobject(py),
            Part::Integer(_) | Part::Constant(_) => ("constant", values.next()).into_pyobject(py),
            Part::Scalar(dtype) => ("scalar", dtype).into_pyobject(py),
            Part::Array(facts) => ("array", facts).into_pyobject(py),
            Part::List(facts) => ("list", facts).into_pyobject(py),
        };
        self.parts.iter().map(describe).collect()
    }
}

fn is_dataclass(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(!value.is_instance_of::<PyInt>()
        && value.get_type().hasattr(intern!(value.py(), "__dataclass_fields__"))?)
}
