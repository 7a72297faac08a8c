//! The least and greatest value of each integer tile's elements.
//!
//! One sweep in program order finds them from constants, `iota`, the grid, loop bounds and `assume bounded`.
//! Values that a loop carries can be anything.

use tegula_ir::OpKind::*;
use tegula_ir::{Assumption, Comparison, Def, Module, Op, Overflow, Rounding, ScalarType, Signedness, Value};

/// Every element lies from `min` to `max`, both inclusive, read as a signed integer. So `true` is -1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    /// No element is less.
    pub min: i64,
    /// No element is greater.
    pub max: i64,
}

/// Bounds on exact results, before they wrap.
type Wide = (i128, i128);

fn hull(corners: impl IntoIterator<Item = i128>) -> Wide {
    corners.into_iter().fold((i128::MAX, i128::MIN), |(min, max), corner| (min.min(corner), max.max(corner)))
}

fn all_of(ty: ScalarType) -> Wide {
    (-(1 << (ty.bits() - 1)), (1 << (ty.bits() - 1)) - 1)
}

/// The range of every integer value of a module.
#[derive(Clone, Debug)]
pub struct Ranges(Vec<Option<Range>>);

impl Ranges {
    /// Analyses a module that verifies.
    pub fn of(module: &Module) -> Self {
        let mut ranges = Self(vec![None; module.value_count()]);
        module.entries().iter().for_each(|entry| ranges.region(module, entry.body));
        ranges
    }

    /// The range of `value`, if it is a tile of integers.
    pub fn get(&self, value: Value) -> Option<Range> {
        *self.0.get(value.index())?
    }

    /// Which operand a `mini` or `maxi` always gives, if ranges settle that.
    pub(crate) fn chosen_operand(&self, m: &Module, op: Op) -> Option<usize> {
        let [lhs, rhs] = [0, 1].map(|side| self.read(m, m.operands(op)[side], m.signedness(op)));
        let lesser = [lhs.1 <= rhs.0, rhs.1 <= lhs.0].iter().position(|&is_lesser| is_lesser)?;
        Some(if m.kind(op) == MinI { lesser } else { 1 - lesser })
    }

    fn signed(&self, value: Value) -> Wide {
        self.get(value).map_or(all_of(ScalarType::I64), |range| (range.min.into(), range.max.into()))
    }

    /// The bounds of `value` as an op with this signedness reads it.
    fn read(&self, m: &Module, value: Value, signedness: Signedness) -> Wide {
        let ((min, max), modulus) = (self.signed(value), 1i128 << m.element(value).bits());
        match signedness {
            Signedness::Unsigned if max < 0 => (min + modulus, max + modulus),
            Signedness::Unsigned if min < 0 => (0, modulus - 1),
            _ => (min, max),
        }
    }

    /// Records exact bounds, as they are after wrapping to the type of `value`.
    fn set(&mut self, m: &Module, value: Value, bounds: Option<Wide>) {
        let Some(ty) =
            m.type_of(value).as_tile().and_then(|tile| tile.element.scalar()).filter(|ty| ty.is_integer())
        else {
            return;
        };
        let wrapped = bounds.filter(|(min, max)| {
            max.checked_sub(*min).is_some_and(|span| (0..=ty.mask().into()).contains(&span))
        });
        let wrapped = wrapped.map(|(min, max)| (ty.sign_extend(min as u64), ty.sign_extend(max as u64)));
        let (min, max) =
            wrapped.filter(|(min, max)| min <= max).unwrap_or((all_of(ty).0 as i64, all_of(ty).1 as i64));
        self.0[value.index()] = Some(Range { min, max });
    }

    fn region(&mut self, m: &Module, region: tegula_ir::Region) {
        m.args(region).iter().for_each(|&arg| self.set(m, arg, None));
        if let Some(op) = m.owner(region).filter(|&op| m.kind(op) == For) {
            let [lower, upper, step] =
                [0, 1, 2].map(|position| self.read(m, m.operands(op)[position], loop_signedness(m, op)));
            self.set(m, m.args(region)[0], (step.0 > 0).then_some((lower.0, upper.1 - 1)));
        }
        for op in m.ops(region) {
            m.regions(op).iter().for_each(|&inner| self.region(m, inner));
            for (position, &result) in m.results(op).iter().enumerate() {
                if m.type_of(result)
                    .as_tile()
                    .is_some_and(|tile| tile.element.scalar().is_some_and(ScalarType::is_integer))
                {
                    self.set(m, result, self.result(m, op, position));
                }
            }
        }
    }

    fn union(&self, values: impl IntoIterator<Item = Value>) -> Wide {
        hull(values.into_iter().flat_map(|value| <[i128; 2]>::from(self.signed(value))))
    }

    /// The most that dimension `dim` of the tensor under `view` can hold.
    fn longest_extent(&self, m: &Module, view: Value, dim: usize) -> Option<i128> {
        let source = |&op: &Op| m.def_op(*m.operands(op).first()?).filter(|_| m.regions(op).is_empty());
        let maker = std::iter::successors(m.def_op(view), source).find(|&op| m.kind(op) == MakeTensorView)?;
        let shape = &m.tensor_view(m.result(maker))?.shape;
        let dynamic = m
            .group(maker, tegula_ir::Role::Shape)
            .get(shape[..dim].iter().filter(|size| size.is_none()).count());
        shape[dim].map(i128::from).or_else(|| Some(self.read(m, *dynamic?, Signedness::Unsigned).1))
    }

    fn result(&self, m: &Module, op: Op, position: usize) -> Option<Wide> {
        let (operands, result) = (m.operands(op), m.results(op)[position]);
        let ty = m.scalar_type(result);
        Some(match m.kind(op) {
            Constant => hull(m.dense(op)?.stored().map(|bits| ty.sign_extend(bits).into())),
            Iota => (0, m.element_count(result) as i128 - 1),
            GetTileBlockId => (0, i128::from(i32::MAX) - 1),
            GetNumTileBlocks => (1, i32::MAX.into()),
            GetIndexSpaceShape => {
                let view = m.tiled_view(operands[0])?;
                let longest = self.longest_extent(m, operands[0], view.dim_map[position])?;
                (0, (longest + view.step(position) as i128 - 1) / view.step(position) as i128)
            }
            Broadcast | Extract | Permute | Reshape | TruncI => self.signed(operands[0]),
            ExtI => self.read(m, operands[0], m.signedness(op)),
            Cat | Insert => self.union(operands[..2].iter().copied()),
            Select => self.union(operands[1..].iter().copied()),
            If => {
                let yields = m
                    .regions(op)
                    .iter()
                    .map(|&region| m.terminator(region))
                    .filter(|&end| m.kind(end) == Yield);
                self.union(yields.map(|end| m.operands(end)[position]))
            }
            Assume => match (m.assumption(op)?, self.signed(operands[0])) {
                (Assumption::Bounded { lower, upper }, (min, max)) => (
                    lower.map_or(min, |lower| min.max(lower.into())),
                    upper.map_or(max, |upper| max.min(upper.into())),
                ),
                (_, bounds) => bounds,
            },
            CmpI => self.comparison(m, op).map(|holds| (holds.into(), holds.into()))?,
            AbsI | AddI | MulI | NegI | ShlI | SubI => {
                let ((min, max), all) = (self.arithmetic(m, op)?, all_of(ty));
                let cannot_wrap = matches!(m.overflow(op), Overflow::NoSignedWrap | Overflow::NoWrap);
                if cannot_wrap { (min.max(all.0), max.min(all.1)) } else { (min, max) }
            }
            DivI | MaxI | MinI | RemI | ShrI => self.with_signedness(m, op)?,
            AndI | OrI | XorI => self.bitwise(m, op),
            _ => return None,
        })
    }

    fn arithmetic(&self, m: &Module, op: Op) -> Option<Wide> {
        let (a, b) = (self.signed(m.operands(op)[0]), self.signed(*m.operands(op).last()?));
        let product = |b: Wide| hull([a.0 * b.0, a.0 * b.1, a.1 * b.0, a.1 * b.1]);
        Some(match m.kind(op) {
            AbsI => (a.0.max(-a.1).max(0), a.1.max(-a.0)),
            NegI => (-a.1, -a.0),
            AddI => (a.0 + b.0, a.1 + b.1),
            SubI => (a.0 - b.1, a.1 - b.0),
            MulI => product(b),
            _ if b.0 >= 0 && b.1 < m.element(m.result(op)).bits().into() => product((1 << b.0, 1 << b.1)),
            _ => return None,
        })
    }

    fn with_signedness(&self, m: &Module, op: Op) -> Option<Wide> {
        let [a, b] = [0, 1].map(|side| self.read(m, m.operands(op)[side], m.signedness(op)));
        let divide = |x: i128, y: i128| match m.rounding(op) {
            Rounding::NegativeInf => x.div_euclid(y),
            Rounding::PositiveInf => -(-x).div_euclid(y),
            _ => x / y,
        };
        Some(match m.kind(op) {
            MaxI => (a.0.max(b.0), a.1.max(b.1)),
            MinI => (a.0.min(b.0), a.1.min(b.1)),
            DivI if b.0 > 0 => hull([divide(a.0, b.0), divide(a.0, b.1), divide(a.1, b.0), divide(a.1, b.1)]),
            RemI if b.0 > 0 => (a.0.clamp(1 - b.1, 0), a.1.clamp(0, b.1 - 1)),
            ShrI if b.0 >= 0 && b.1 < m.element(m.result(op)).bits().into() => {
                hull([a.0 >> b.0, a.0 >> b.1, a.1 >> b.0, a.1 >> b.1])
            }
            _ => return None,
        })
    }

    fn bitwise(&self, m: &Module, op: Op) -> Wide {
        let [a, b] = [0, 1].map(|side| self.read(m, m.operands(op)[side], Signedness::Unsigned));
        let ones = (a.1.max(b.1) as u128 + 1).next_power_of_two() as i128 - 1;
        match m.kind(op) {
            AndI if a.0 == a.1 && b.0 == b.1 => (a.0 & b.0, a.0 & b.0),
            AndI => (0, a.1.min(b.1)),
            OrI => (a.0.max(b.0), ones),
            _ => (0, ones),
        }
    }

    fn comparison(&self, m: &Module, op: Op) -> Option<bool> {
        let (&[lhs, rhs], signedness) = (m.operands(op), m.signedness(op)) else { return None };
        let less = |x: Value, y: Value| {
            let (a, b) = (self.read(m, x, signedness), self.read(m, y, signedness));
            if a.1 < b.0 || counts_up_to(m, x, y, signedness) {
                Some(true)
            } else {
                (a.0 >= b.1 || counts_up_to(m, y, x, signedness)).then_some(false)
            }
        };
        let differs = || match (less(lhs, rhs), less(rhs, lhs)) {
            (Some(true), _) | (_, Some(true)) => Some(true),
            (Some(false), Some(false)) => Some(false),
            _ => None,
        };
        match m.comparison(op) {
            Comparison::LessThan => less(lhs, rhs),
            Comparison::GreaterThan => less(rhs, lhs),
            Comparison::LessThanOrEqual => less(rhs, lhs).map(|holds| !holds),
            Comparison::GreaterThanOrEqual => less(lhs, rhs).map(|holds| !holds),
            Comparison::NotEqual => differs(),
            Comparison::Equal => differs().map(|holds| !holds),
        }
    }
}

/// Whether `counter` counts a loop whose bound is `bound`: the one fact here that relates two values.
fn counts_up_to(m: &Module, counter: Value, bound: Value, signedness: Signedness) -> bool {
    let Def::Arg(body, 0) = m.def(counter) else { return false };
    m.owner(body).is_some_and(|op| {
        m.kind(op) == For && m.operands(op)[1] == bound && loop_signedness(m, op) == signedness
    })
}

/// How a `for` reads its bounds.
pub(crate) fn loop_signedness(m: &Module, op: Op) -> Signedness {
    if m.unsigned_cmp(op) { Signedness::Unsigned } else { Signedness::Signed }
}
