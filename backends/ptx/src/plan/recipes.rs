//! Tensor maps as recipes, for the launcher to build.

use rustc_hash::FxHashMap;
use tegula_ir::{Comparison, Def, Module, Op, OpKind, Rounding, Signedness, Value};
use tegula_passes::analysis::view::Size;

use super::copies::TensorMap;
use super::request::Request;
use crate::launch::{Formula, Operator, Step, TensorMapRecipe};

/// The recipe of a map that is known at launch, if integer arithmetic gives all of it.
pub fn of(r: &Request, map: &TensorMap) -> Option<TensorMapRecipe> {
    let size = |size: Size| match size {
        Size::Static(size) => Some(Formula(vec![Step::Constant(size)])),
        Size::Dynamic(value) => formula(r.m, value),
    };
    let extents: Vec<Formula> = map.extents.iter().copied().map(size).collect::<Option<_>>()?;
    let side = |(dim, &side): (usize, &u32)| match map.shortened() == Some(dim) {
        true => short_side(r.m, &extents[dim], side),
        false => Formula(vec![Step::Constant(side.into())]),
    };
    Some(TensorMapRecipe {
        data_type: map.element(),
        address: formula(r.m, map.base?)?,
        strides: map.used_strides().map(|(_, stride)| size(stride)).collect::<Option<_>>()?,
        box_extents: map.boxes.iter().enumerate().map(side).collect(),
        extents,
        swizzle_bytes: map.swizzle,
        // On an H200, 128 changed no time by more than 1%, and 256 cost up to 14% where rows are not aligned to it.
        l2_promotion_bytes: 0,
    })
}

/// What is left of `extent` for the last box of that `side`.
fn short_side(m: &Module, extent: &Formula, side: u32) -> Formula {
    let mut writer = Writer { m, steps: extent.0.clone(), known: FxHashMap::default() };
    for (operator, number) in [(Operator::Sub, 1), (Operator::And, side - 1), (Operator::Add, 1)] {
        let right = writer.push(Step::Constant(number.into()));
        writer.apply(operator, 32, false, [right - 1, right]);
    }
    Formula(writer.steps)
}

fn formula(m: &Module, value: Value) -> Option<Formula> {
    let mut writer = Writer { m, steps: Vec::new(), known: FxHashMap::default() };
    writer.value(value)?;
    Some(Formula(writer.steps))
}

/// Writes each value after its operands. Its step gives its bits and no more, so it reads as unsigned.
struct Writer<'a> {
    m: &'a Module,
    steps: Vec<Step>,
    known: FxHashMap<Value, u32>,
}

impl Writer<'_> {
    fn push(&mut self, step: Step) -> u32 {
        self.steps.push(step);
        self.steps.len() as u32 - 1
    }

    fn apply(&mut self, operator: Operator, bits: u32, signed: bool, operands: [u32; 2]) -> u32 {
        self.push(Step::Apply { operator, bits, signed, operands })
    }

    fn value(&mut self, value: Value) -> Option<u32> {
        if let Some(&step) = self.known.get(&value) {
            return Some(step);
        }
        let element = self.m.scalar_type(value);
        let step = match self.m.def(value) {
            _ if element.float().is_some() => return None,
            // Any byte but zero is a true `i1`.
            Def::Arg(..) if element.bits() == 1 => return None,
            Def::Arg(_, position) => {
                self.push(Step::Argument { position: position as u32, bits: element.bits() })
            }
            Def::Result(op, _) => self.result(op, element.bits())?,
        };
        self.known.insert(value, step);
        Some(step)
    }

    fn result(&mut self, op: Op, bits: u32) -> Option<u32> {
        use OpKind::*;
        let (m, kind) = (self.m, self.m.kind(op));
        if let Some(dense) = m.dense(op) {
            return Some(self.push(Step::Constant(dense.bits(0) & u64::MAX >> (64 - bits))));
        }
        let steps: Vec<u32> =
            m.operands(op).iter().map(|&operand| self.value(operand)).collect::<Option<_>>()?;
        let (left, right) = (*steps.first()?, *steps.last()?);
        let width = |operand: usize| m.scalar_type(m.operands(op)[operand]).bits();
        let signed = matches!(kind, DivI | RemI | MinI | MaxI | ShrI | ExtI | CmpI)
            && m.signedness(op) == Signedness::Signed;
        let operator = match kind {
            Assume | Reshape | Bitcast | PtrToPtr | PtrToInt | IntToPtr => return Some(left),
            Select => return Some(self.push(Step::Select([left, steps[1], right]))),
            CmpI => return Some(self.compare(m.comparison(op), width(0), signed, [left, right])),
            ExtI | TruncI => {
                let wide = self.apply(Operator::Extend, width(0), signed, [left; 2]);
                return Some(self.apply(Operator::Extend, bits, false, [wide; 2]));
            }
            Offset => {
                let pointee = m.element(m.result(op)).pointee().filter(|pointee| pointee.bits() != 4)?;
                let count = self.apply(Operator::Extend, width(1), true, [right; 2]);
                let size = self.push(Step::Constant(pointee.bytes() as u64));
                let bytes = self.apply(Operator::Mul, 64, true, [count, size]);
                return Some(self.apply(Operator::Add, 64, false, [left, bytes]));
            }
            DivI => match m.rounding(op) {
                Rounding::PositiveInf => Operator::DivCeil,
                Rounding::NegativeInf => Operator::DivFloor,
                _ => Operator::Div,
            },
            AddI => Operator::Add,
            SubI => Operator::Sub,
            MulI => Operator::Mul,
            RemI => Operator::Rem,
            MinI => Operator::Min,
            MaxI => Operator::Max,
            AndI => Operator::And,
            OrI => Operator::Or,
            XorI => Operator::Xor,
            ShlI => Operator::Shl,
            ShrI => Operator::Shr,
            _ => return None,
        };
        Some(self.apply(operator, bits, signed, [left, right]))
    }

    fn compare(&mut self, comparison: Comparison, bits: u32, signed: bool, [left, right]: [u32; 2]) -> u32 {
        use Comparison::*;
        let mut less = |operands| self.apply(Operator::Less, bits, signed, operands);
        let holds = match comparison {
            LessThan | GreaterThanOrEqual => less([left, right]),
            GreaterThan | LessThanOrEqual => less([right, left]),
            NotEqual | Equal => {
                let either = [less([left, right]), less([right, left])];
                self.apply(Operator::Or, 1, false, either)
            }
        };
        if matches!(comparison, LessThan | GreaterThan | NotEqual) {
            return holds;
        }
        let one = self.push(Step::Constant(1));
        self.apply(Operator::Xor, 1, false, [holds, one])
    }
}
