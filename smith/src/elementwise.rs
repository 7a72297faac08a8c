//! Arithmetic and conversions whose results are specified to the bit.

use tegula_ir::OpKind::{self, *};
use tegula_ir::ScalarType::{self, *};
use tegula_ir::{Attr, AttrKey, Comparison, NanOrdering, Rounding, Signedness, Value};

use crate::general::TYPES;
use crate::smith::{Made, Smith};

impl Smith<'_> {
    pub(crate) fn arithmetic(&mut self) -> Made {
        let lhs = self.recent();
        self.arithmetic_on(lhs, None)
    }

    /// Any op on `lhs`, with `rhs` or else some tile as its other operands.
    pub(crate) fn arithmetic_on(&mut self, lhs: Value, rhs: Option<Value>) -> Made {
        let (shape, ty) = (self.shape(lhs), self.ty(lhs));
        let kind = self.dice.pick(match ty {
            I1 => &[XorI, AndI, OrI, Select, CmpI, AddI, MaxI],
            _ if ty.is_float() => {
                &[AddF, SubF, MulF, DivF, Fma, MaxF, MinF, NegF, AbsF, Floor, Ceil, Sqrt, RemF, CmpF, Select]
            }
            _ => &[
                AddI, SubI, MulI, MulHiI, DivI, RemI, AndI, OrI, XorI, ShlI, ShrI, MinI, MaxI, NegI, AbsI,
                CmpI, Select,
            ],
        });
        let mut operands = if kind == Select { vec![self.tile(&shape, I1)?, lhs] } else { vec![lhs] };
        while operands.len() < kind.info().operands.len() {
            operands.push(rhs.map_or_else(|| self.tile(&shape, ty), Ok)?);
        }
        match kind {
            DivI | RemI => operands[1] = self.divisor(operands[1])?,
            ShlI | ShrI => operands[1] = self.by(AndI, operands[1], ty.bits() as usize - 1)?,
            _ => {}
        }
        if ty.is_float() { self.float_op(kind, &operands) } else { self.integer_op(kind, &operands) }
    }

    /// Neither 0 nor -1.
    fn divisor(&mut self, tile: Value) -> Made {
        if self.dice.one_in(3) {
            let constant = self.dice.pick(&[3.0, 2.0, 7.0, 16.0, -4.0, -5.0, 100.0, 1.0]);
            return self.like(tile, constant);
        }
        let even = self.by(ShlI, tile, 2)?;
        self.by(OrI, even, 2)
    }

    pub(crate) fn integer_op(&mut self, kind: OpKind, operands: &[Value]) -> Made {
        let (mut attrs, signedness) = (Vec::new(), self.signedness());
        attrs.extend(kind.attr_spec(AttrKey::Signedness).map(|_| Attr::from(signedness)));
        match (kind, self.dice.below(4)) {
            (CmpI, _) => attrs.push(self.dice.pick(Comparison::ALL).into()),
            (DivI, 2) if signedness == Signedness::Signed => attrs.push(Rounding::NegativeInf.into()),
            (DivI, 3) => attrs.push(Rounding::PositiveInf.into()),
            _ => {}
        }
        self.op(kind, operands, &attrs)
    }

    pub(crate) fn float_op(&mut self, kind: OpKind, operands: &[Value]) -> Made {
        let mut attrs = Vec::new();
        for spec in kind.info().attrs {
            attrs.extend(match spec.key {
                AttrKey::Comparison => Some(self.dice.pick(Comparison::ALL).into()),
                AttrKey::NanOrdering => Some(self.dice.pick(NanOrdering::ALL).into()),
                AttrKey::PropagateNan if self.dice.one_in(2) => Some(Attr::PropagateNan),
                AttrKey::FlushToZero if self.ty(operands[0]) == F32 && self.dice.one_in(3) => {
                    Some(Attr::FlushToZero)
                }
                AttrKey::Rounding if self.dice.one_in(4) => Some(
                    self.dice.pick(&[Rounding::Zero, Rounding::NegativeInf, Rounding::PositiveInf]).into(),
                ),
                _ => None,
            });
        }
        self.op(kind, operands, &attrs)
    }

    pub(crate) fn conversion(&mut self) -> Made {
        let (tile, to) = (self.recent(), self.any_type());
        let from = self.ty(tile);
        match self.dice.below(4) {
            3 if from != I1 => {
                let alike: Vec<_> = TYPES.into_iter().filter(|ty| ty.bits() == from.bits()).collect();
                let tile = self.without_nans(tile)?;
                self.b.bitcast(tile, self.dice.pick(&alike))
            }
            _ => self.convert(tile, to),
        }
    }

    /// Replaces NaNs, whose bits are not specified.
    pub(crate) fn without_nans(&mut self, tile: Value) -> Made {
        if self.ty(tile).is_integer() {
            return Ok(tile);
        }
        let (is_number, other) = (self.b.cmpf(Comparison::Equal, tile, tile)?, self.like(tile, 1.5)?);
        self.b.select(is_number, tile, other)
    }

    pub(crate) fn convert(&mut self, tile: Value, to: ScalarType) -> Made {
        let from = self.ty(tile);
        if from == to {
            return Ok(tile);
        }
        let signedness = self.signedness();
        match (from.is_float(), to.is_float()) {
            (true, true) => {
                let modes = Rounding::for_conversion(from, to);
                self.b.with(if self.dice.one_in(3) { self.dice.pick(modes) } else { modes[0] }).ftof(tile, to)
            }
            (true, false) if to == I1 && self.dice.one_in(3) => self.b.ftoi(tile, to, signedness),
            (true, false) if to == I1 => {
                let zero = self.like(tile, 0.0)?;
                self.b.cmpf(Comparison::GreaterThan, tile, zero)
            }
            (true, false) => self.b.with(Attr::Saturating).ftoi(tile, to, signedness),
            (false, true) => self.b.itof(tile, to, signedness),
            (false, false) if to.bits() > from.bits() => self.b.exti(tile, to, signedness),
            (false, false) => self.b.trunci(tile, to),
        }
    }

    /// Whole numbers of type `to` from -1 to 2, which depend on `tile`.
    pub(crate) fn small(&mut self, tile: Value, to: ScalarType) -> Made {
        let whole = self.convert(tile, I32)?;
        let low = self.by(AndI, whole, 3)?;
        let small = self.by(SubI, low, 1)?;
        if to.is_float() { self.b.itof(small, to, Signedness::Signed) } else { self.convert(small, to) }
    }
}
