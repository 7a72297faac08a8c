//! Typing rules of arithmetic, comparisons, conversions, `select` and `offset`.

use super::rules::{ALL_FLOATS, Checked, FLOATS, INTEGERS, NUMBERS, Rules};
use crate::Rounding::{self, *};
use crate::ScalarType::{self, *};
use crate::{OpKind, Overflow, Role, Signedness};

const IEEE: &[Rounding] = &[NearestEven, Zero, NegativeInf, PositiveInf];

impl Rounding {
    /// The modes that `ftof` takes between two float types in the latest version.
    #[doc(hidden)]
    pub fn for_conversion(from: ScalarType, to: ScalarType) -> &'static [Rounding] {
        let is_exact = match to {
            F64 => true,
            F32 => !matches!(from, F64 | F8E8M0FNU),
            TF32 => !matches!(from, F64 | F32 | F8E8M0FNU),
            BF16 => matches!(from, F8E4M3FN | F8E5M2 | F8E5M3FNU | F4E2M1FN),
            F16 => matches!(from, F8E4M3FN | F8E5M2 | F4E2M1FN),
            _ => false,
        };
        match (from, to) {
            _ if is_exact => &[NearestEven, Zero, NegativeInf, PositiveInf, NearestAway],
            (F64, F32) => IEEE,
            (F32, TF32) => &[NearestEven, Zero, NearestAway],
            (_, F32 | TF32 | F16 | BF16) => &[NearestEven, Zero],
            (_, F8E8M0FNU) => &[Zero, PositiveInf],
            _ => &[NearestEven],
        }
    }
}

impl Rules<'_> {
    /// Operands and result have one type, a tile of one of `allowed`.
    fn uniform(self, allowed: &[ScalarType]) -> Checked<ScalarType> {
        let first = self.operands().next().expect("arithmetic has an operand");
        let element = self.tile_of(first, allowed)?;
        self.alike(self.operands().chain([self.result()])).map(|()| element)
    }

    pub(super) fn float_arithmetic(self) -> Checked {
        let element = self.uniform(FLOATS)?;
        if self.m.attrs(self.op).is_empty() {
            return Ok(());
        }
        self.rounds(match self.kind() {
            OpKind::DivF => &[NearestEven, Zero, NegativeInf, PositiveInf, Approx, Full],
            OpKind::Sqrt => &[NearestEven, Zero, NegativeInf, PositiveInf, Approx],
            OpKind::Exp | OpKind::TanH => &[Approx, Full],
            _ => IEEE,
        })?;
        ensure!(!self.m.flush_to_zero(self.op) || element == F32, "flush_to_zero needs f32, found {element}");
        let rounding = self.m.rounding(self.op);
        let needs_f32 = rounding == Approx || (rounding == Full && self.kind() == OpKind::DivF);
        ensure!(!needs_f32 || element == F32, "the rounding mode {rounding} needs f32, found {element}");

        Ok(())
    }

    pub(super) fn integer_arithmetic(self) -> Checked {
        let (m, op) = (self.m, self.op);
        self.uniform(INTEGERS)?;
        match self.kind() {
            OpKind::DivI if m.signedness(op) == Signedness::Unsigned && m.rounding(op) == NegativeInf => {
                Err("the rounding mode negative_inf is for signed division only".into())
            }
            OpKind::DivI => self.rounds(&[Zero, NegativeInf, PositiveInf]),
            OpKind::NegI if m.overflow(op) == Overflow::NoUnsignedWrap => {
                Err("a negation cannot promise no_unsigned_wrap".into())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn integer_power(self) -> Checked {
        let (base, exponent) = (self.get(Role::Lhs), self.get(Role::Rhs));
        self.tile_of(base, FLOATS)?;
        self.tile_of(exponent, &[I1, I8, I16, I32])?;
        self.same_shape(exponent, base)?;
        self.same_type(self.result(), base)
    }

    pub(super) fn comparison(self, allowed: &[ScalarType]) -> Checked {
        let lhs = self.get(Role::Lhs);
        self.tile_of(lhs, allowed)?;
        self.alike(self.operands())?;
        self.is_tile(self.result(), lhs.ty.shape(), I1)
    }

    /// The element types of a source and a result of one shape.
    fn conversion(self, from: &[ScalarType], to: &[ScalarType]) -> Checked<(ScalarType, ScalarType)> {
        let (source, result) = (self.get(Role::Source), self.result());
        let elements = (self.tile_of(source, from)?, self.tile_of(result, to)?);
        self.same_shape(result, source).map(|()| elements)
    }

    pub(super) fn bitcast(self) -> Checked {
        let (from, to) = self.conversion(NUMBERS, NUMBERS)?;
        let widths = [from, to].map(ScalarType::encoded_bits);
        ensure!(
            widths[0] == widths[1],
            "expected types of one width, found {from} and {to}, of {widths:?} bits"
        );
        Ok(())
    }

    pub(super) fn resize(self) -> Checked {
        let integers = &[I1, I4, I8, I16, I32, I64];
        let (from, to) = self.conversion(integers, integers)?;
        match self.kind() {
            OpKind::ExtI => ensure!(to.bits() > from.bits(), "expected a type wider than {from}, found {to}"),
            _ => ensure!(to.bits() < from.bits(), "expected a type narrower than {from}, found {to}"),
        }
        Ok(())
    }

    pub(super) fn float_to_float(self) -> Checked {
        let (from, to) = self.conversion(ALL_FLOATS, ALL_FLOATS)?;
        ensure!(from != to, "expected two different types, found {from} twice");
        self.rounds(Rounding::for_conversion(from, to))
            .map_err(|problem| format!("from {from} to {to}, {problem}"))
    }

    pub(super) fn float_to_integer(self) -> Checked {
        self.conversion(ALL_FLOATS, INTEGERS)?;
        self.rounds(&[NearestIntToZero])
    }

    pub(super) fn integer_to_float(self) -> Checked {
        let (_, to) = self.conversion(INTEGERS, ALL_FLOATS)?;
        ensure!(to != F8E8M0FNU, "integers do not convert to {to} directly; go through another float type");
        self.rounds(&[NearestEven])
    }

    pub(super) fn pointer_cast(self) -> Checked {
        let (source, result) = (self.get(Role::Source), self.result());
        for (value, integer_for) in [(source, OpKind::IntToPtr), (result, OpKind::PtrToInt)] {
            if self.kind() == integer_for {
                self.tile_of(value, &[I64])?;
            } else {
                self.pointers(value)?;
            }
        }
        self.same_shape(result, source)
    }

    pub(super) fn offset(self) -> Checked {
        let (pointer, offset) = (self.get(Role::Pointer), self.get(Role::Offset));
        self.pointers(pointer)?;
        self.tile_of(offset, INTEGERS)?;
        self.same_shape(offset, pointer)?;
        self.same_type(self.result(), pointer)
    }

    pub(super) fn select(self) -> Checked {
        let (condition, lhs) = (self.get(Role::Condition), self.get(Role::Lhs));
        self.tile_of(condition, &[I1])?;
        ensure!(self.tile(lhs)?.element != F4E2M1FN.into(), "it does not take the sub-byte type f4E2M1FN");
        self.alike([lhs, self.get(Role::Rhs), self.result()].into_iter())?;
        self.same_shape(condition, lhs)
    }
}
