//! What a kernel wants of its arguments.

use std::collections::HashMap;

use tegula_ir::{Assumption, Diagnostic, Element, Entry, Module, OpKind, Place, ScalarType};

use crate::argument::Given;
use crate::{Arg, DType, Device};

/// One parameter of a kernel, with what the kernel unconditionally assumes of it.
#[derive(Clone, Debug)]
pub struct Parameter {
    ty: Element,
    divisor: u64,
    bounds: (i64, i64),
    /// Where the divisor and the bounds are assumed.
    places: [Place; 2],
}

/// The parameters of `entry`.
pub(crate) fn parameters(module: &Module, entry: &Entry) -> Result<Vec<Parameter>, Diagnostic> {
    module.check_runnable(entry)?;
    let mut parameters = Vec::new();
    // Each value that is a parameter under another name, or a view that starts at one.
    let mut aliases = HashMap::new();
    for (index, &value) in module.args(entry.body).iter().enumerate() {
        let (ty, bounds) = (module.element(value), (i64::MIN, i64::MAX));
        parameters.push(Parameter { ty, divisor: 1, bounds, places: Default::default() });
        if let Some(&divisor) = entry.divisors.get(&value) {
            parameters[index]
                .assume(&Assumption::div_by(divisor), module.place_at(entry.origin, entry.location));
        }
        aliases.insert(value, index);
    }
    // What is assumed after a possible `return` need not hold at every launch.
    let may_return = |&op: &_| {
        module
            .regions(op)
            .iter()
            .any(|&region| module.walk(region).any(|op| module.kind(op) == OpKind::Return))
    };
    for op in module.ops(entry.body).take_while(|op| !may_return(op)) {
        if matches!(module.kind(op), OpKind::Assume | OpKind::MakeTensorView)
            && let Some(&index) = aliases.get(&module.operands(op)[0])
            && !tegula_cpu::is_only_an_idle_stride(module, module.result(op))
        {
            aliases.insert(module.result(op), index);
            module
                .assumption(op)
                .into_iter()
                .for_each(|fact| parameters[index].assume(fact, module.place(op)));
        }
    }
    Ok(parameters)
}

/// Whether a pointer to `pointee` may point into a tensor of `dtype`.
fn holds(dtype: DType, pointee: ScalarType) -> bool {
    match (dtype.float(), pointee) {
        _ if dtype == DType::U8 => true,
        (_, ScalarType::TF32) => dtype == DType::F32,
        (None, ScalarType::F4E2M1FN | ScalarType::F8E5M3FNU) => dtype.size() == 1,
        (format, _) => format == pointee.float() && dtype.size() == pointee.bytes(),
    }
}

impl Parameter {
    /// A number type, or a pointer to one.
    pub fn ty(&self) -> Element {
        self.ty
    }

    /// A power of two that must divide the argument: for a pointer, its alignment in bytes.
    pub fn divisor(&self) -> u64 {
        self.divisor.max(self.ty.pointee().map_or(1, |pointee| pointee.bytes() as u64))
    }

    /// Whether it is a pointer that takes an array of `dtype`.
    pub fn can_point_into(&self, dtype: DType) -> bool {
        self.ty.pointee().is_some_and(|pointee| holds(dtype, pointee))
    }

    fn assume(&mut self, fact: &Assumption, place: Place) {
        match *fact {
            Assumption::DivBy { divisor, .. } if divisor > self.divisor => {
                (self.divisor, self.places[0]) = (divisor, place)
            }
            Assumption::Bounded { lower, upper } => {
                let (least, greatest) = self.bounds;
                self.bounds =
                    (lower.map_or(least, |x| x.max(least)), upper.map_or(greatest, |x| x.min(greatest)));
                self.places[1] = place;
            }
            _ => {}
        }
    }

    /// The bits to pass for `argument`, or what the parameter wants instead.
    #[inline]
    pub(crate) fn encode(&self, argument: &Arg<'_>, device: &Device) -> Result<u64, Diagnostic> {
        let ty = self.ty.storage();
        let wants =
            |what: &dyn std::fmt::Display| Diagnostic::new(format_args!("wants {what}, and got {argument}"));
        let bits = match (argument.0, self.ty.pointee(), ty.float()) {
            (Given::Tensor { tensor, offset, .. }, Some(pointee), _) if holds(tensor.dtype(), pointee) => {
                if !tensor.device().shares_memory(device) {
                    return Err(wants(&format_args!("a tensor made on this device ({device})")));
                }
                if offset > tensor.size_in_bytes() {
                    return Err(wants(&format_args!(
                        "an offset within the tensor's {} bytes",
                        tensor.size_in_bytes()
                    )));
                }
                tensor.address() + offset as u64
            }
            (Given::Address(address), Some(_), _) => address,
            (_, Some(pointee), _) => return Err(wants(&format_args!("a tensor of {pointee}"))),
            (Given::Number(number), ..) if number.ty == ty => number.bits,
            (Given::Float(value), _, Some(format)) => format.cast_from_f64(value),
            (Given::Bool(value), ..) if ty == ScalarType::I1 => value.into(),
            (Given::Integer(value), _, None) if ty.int().holds(value, value < 0) => {
                ty.int().wrap(value as u64)
            }
            (_, _, Some(_)) => return Err(wants(&format_args!("a float ({ty})"))),
            (_, _, None) => return Err(wants(&format_args!("an integer that fits {ty}"))),
        };
        let assumed = |error: Diagnostic, place: &Place| match place.is_unknown() {
            true => error,
            false => error.with_note(Diagnostic::new("the kernel assumes it here").at(place.clone())),
        };
        let (divisor, (least, greatest)) = (self.divisor(), self.bounds);
        if bits & (divisor - 1) != 0 {
            let what =
                if self.ty.pointee().is_some() { "an address that is a multiple" } else { "a multiple" };
            return Err(assumed(wants(&format_args!("{what} of {divisor}")), &self.places[0]));
        }
        match ty.sign_extend(bits) {
            value if value < least => {
                Err(assumed(wants(&format_args!("a signed value of at least {least}")), &self.places[1]))
            }
            value if value > greatest => {
                Err(assumed(wants(&format_args!("at most {greatest}")), &self.places[1]))
            }
            _ => Ok(bits),
        }
    }
}
