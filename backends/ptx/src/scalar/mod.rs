//! Everything about one element, for every type and target.
//!
//! An `i1` sits in a predicate. Any other element sits, zero-extended, in the narrowest register that
//! holds it, with the bits that it has in memory.

mod atomic;
mod convert;
mod float;
mod integer;
mod math;
mod multimem;
mod narrow;
mod nibble;
mod pack;
mod print;
mod quotients;
mod small_integers;

use tegula_ir::{Diagnostic, Element, Module, Op, OpKind, ScalarType, Signedness};

pub use atomic::{access, atomic_add_vector, atomic_cas, atomic_operation, atomic_rmw};
pub use convert::convert;
pub use float::multiply_add;
pub use integer::{extend, narrowed};
pub use multimem::multimem;
pub use nibble::{load_nibble, store_nibble};
pub use pack::{pack, unpack};
pub use print::{Segment, assert_fail, assert_place, print, segments};
pub use quotients::{LEAST_SHARING_DIVIDENDS, quotients};

use crate::thread::{Builder, Class, Cmp, Operand, Ty};

/// The class of register that holds an element.
pub fn class_of(element: impl Into<Element>) -> Class {
    match element.into().bits() {
        1 => Class::Pred,
        bits => Class::holding(bits),
    }
}

/// The element with these bits.
pub fn constant(element: impl Into<Element>, bits: u64) -> Operand {
    Operand::Imm(bits & element.into().storage().mask())
}

/// The bits that memory holds for an element: a byte, in a `B16`, for `i1`.
pub fn to_bits(b: &mut Builder, element: impl Into<Element>, value: Operand) -> Operand {
    if class_of(element) == Class::Pred { b.selp(Class::B16, value, 1, 0) } else { value }
}

/// The inverse of [`to_bits`]; any nonzero byte is true.
pub fn from_bits(b: &mut Builder, element: impl Into<Element>, bits: Operand) -> Operand {
    if class_of(element) == Class::Pred { b.setp(Cmp::Ne, Ty::U16, bits, 0) } else { bits }
}

/// One element of the result of an elementwise op, from one element of each operand.
pub fn elementwise(
    b: &mut Builder,
    module: &Module,
    op: Op,
    operands: &[Operand],
) -> Result<Operand, Diagnostic> {
    use tegula_ir::Family;
    if operands.iter().all(|operand| operand.as_imm().is_some())
        && let Some(exact) = tegula_ir::scalar::Elementwise::of(module, op)
    {
        let bits = |index: usize| operands.get(index).and_then(|operand| operand.as_imm()).unwrap_or(0);
        return Ok(exact.apply([bits(0), bits(1), bits(2)]).into());
    }
    let kind = module.kind(op);
    let type_of = |index: usize| module.element(module.operands(op)[index]);
    let value = match kind.info().family {
        Family::Float => float::emit(b, module, op, operands),
        Family::Integer => integer::emit(b, module, op, operands),
        Family::Conversion => Some(convert::emit(b, module, op, operands[0])),
        _ if kind == OpKind::Select => {
            Some(b.selp(class_of(type_of(1)), operands[0], operands[1], operands[2]))
        }
        _ if kind == OpKind::Offset => type_of(0)
            .pointee()
            .map(|pointee| offset(b, pointee, operands[0], type_of(1).storage(), operands[1])),
        _ => None,
    };
    let unsupported = || {
        module.error(op, format_args!("`{}` has no form for one element of this type", kind.info().mnemonic))
    };
    value.map(|value| b.snapshot(value)).ok_or_else(unsupported)
}

/// Advances a pointer by a signed `count` of elements.
pub fn offset(
    b: &mut Builder,
    pointee: ScalarType,
    pointer: Operand,
    count_type: ScalarType,
    count: Operand,
) -> Operand {
    let bytes = if pointee.bits() == 4 {
        let count = extend(b, count_type, count, Ty::S64);
        b.shr(Ty::S64, count, 1)
    } else if count_type == ScalarType::I64 {
        b.mul(Ty::S64, count, pointee.bytes())
    } else {
        let count = extend(b, count_type, count, Ty::S32);
        b.mul_wide(Ty::S32, count, pointee.bytes())
    };
    b.add(Ty::U64, pointer, bytes)
}

fn is_signed(module: &Module, op: Op) -> bool {
    module.signedness(op) == Signedness::Signed
}

fn integer_ty(class: Class, signed: bool) -> Ty {
    if signed { class.signed() } else { class.unsigned() }
}

/// The ordered and the unordered form of a comparison.
fn comparison(module: &Module, op: Op) -> [Cmp; 2] {
    use tegula_ir::Comparison::*;
    match module.comparison(op) {
        Equal => [Cmp::Eq, Cmp::Equ],
        NotEqual => [Cmp::Ne, Cmp::Neu],
        LessThan => [Cmp::Lt, Cmp::Ltu],
        LessThanOrEqual => [Cmp::Le, Cmp::Leu],
        GreaterThan => [Cmp::Gt, Cmp::Gtu],
        GreaterThanOrEqual => [Cmp::Ge, Cmp::Geu],
    }
}
