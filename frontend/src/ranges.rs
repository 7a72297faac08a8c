//! What is known of the integers of a trace, which removes bounds checks or shows that one must fail.

use rustc_hash::FxHashMap;
use tegula_ir::{Assumption, Comparison, OpKind, Rounding, Signedness, Value};

use crate::trace::{Result, Trace, refuse};

/// How far back through its operands a value is followed.
const DEPTH: u32 = 12;

/// The least and the greatest signed value.
pub(crate) type Range = (i128, i128);

/// `ceil(extent / step)`: how many tiles cover an extent.
#[derive(Clone, Copy)]
pub(crate) struct Count {
    pub extent: Value,
    pub step: usize,
}

#[derive(Default)]
pub(crate) struct Facts {
    pub ranges: FxHashMap<Value, Range>,
    /// The values that are counts.
    pub counts: FxHashMap<Value, Count>,
    /// For a loop counter or a block's tile index, a value that it is less than.
    pub bounds: FxHashMap<Value, Value>,
}

impl Trace {
    pub fn range(&self, value: Value) -> Range {
        self.range_within(value, DEPTH)
    }

    fn range_within(&self, value: Value, depth: u32) -> Range {
        let m = self.module();
        let whole = m.scalar_type(value).int().range(true);
        if let Some(known) =
            m.constant_int(value).map(|n| (n.into(), n.into())).or(self.facts.ranges.get(&value).copied())
        {
            return known;
        }
        let Some(op) = m.def_op(value).filter(|_| depth > 0) else { return whole };
        let operand = |index: usize| self.range_within(m.operands(op)[index], depth - 1);
        if let Some(&Assumption::Bounded { lower, upper }) = m.assumption(op) {
            let (low, high) = operand(0);
            return (lower.map_or(low, |n| low.max(n.into())), upper.map_or(high, |n| high.min(n.into())));
        }
        use OpKind::*;
        let (x, y) = match m.kind(op) {
            Assume => return operand(0),
            AddI | SubI | MulI | DivI | RemI | MinI | MaxI | AndI => (operand(0), operand(1)),
            _ => return whole,
        };
        let natural = x.0 >= 0 && y.0 >= 0;
        let signed = natural || m.signedness(op) == Signedness::Signed;
        let (low, high) = match m.kind(op) {
            AddI => (x.0 + y.0, x.1 + y.1),
            SubI => (x.0 - y.1, x.1 - y.0),
            MulI if natural => (x.0 * y.0, x.1 * y.1),
            // A GPU divides by zero without complaint, and gives anything.
            DivI | RemI if y.0 <= 0 => whole,
            DivI if natural && m.rounding(op) == Rounding::PositiveInf => (x.0 / y.1, (x.1 + y.0 - 1) / y.0),
            DivI if natural => (x.0 / y.1, x.1 / y.0),
            RemI if natural => (0, x.1.min(y.1 - 1)),
            MinI if signed => (x.0.min(y.0), x.1.min(y.1)),
            MaxI if signed => (x.0.max(y.0), x.1.max(y.1)),
            AndI if y.0 >= 0 => (0, y.1),
            _ => whole,
        };
        // A result that may have wrapped can be anything.
        if low >= whole.0 && high <= whole.1 { (low, high) } else { whole }
    }

    /// Whether `value` is at most `count`, or with `strictly` less, as signed numbers. If that is not known, `others`
    /// gets counts that it is within.
    fn is_within(
        &self,
        value: Value,
        count: Count,
        strictly: bool,
        depth: u32,
        others: &mut Vec<Count>,
    ) -> bool {
        let m = self.module();
        let own = self.facts.counts.get(&value).filter(|_| !strictly);
        others.extend(own);
        let mut within =
            |value, strictly| depth > 0 && self.is_within(value, count, strictly, depth - 1, others);
        if own.is_some_and(|own| own.extent == count.extent && own.step >= count.step)
            || self.facts.bounds.get(&value).is_some_and(|&bound| within(bound, false))
            || (self.range(value).1 - i128::from(!strictly)) * (count.step as i128)
                < self.range(count.extent).0
        {
            return true;
        }
        let Some(op) = m.def_op(value).filter(|&op| m.signedness(op) == Signedness::Signed) else {
            return false;
        };
        match (m.kind(op), m.operands(op)) {
            (OpKind::MinI, &[x, y]) => within(x, strictly) || within(y, strictly),
            (OpKind::RemI, &[_, y]) => self.range(y).0 > 0 && within(y, false),
            (OpKind::DivI, &[x, y]) => self.range(x).0 >= 0 && self.range(y).0 > 0 && within(x, strictly),
            (OpKind::SubI, &[x, y]) => {
                self.range(x).0 >= 0 && self.range(y).0 >= 0 && within(x, strictly && self.range(y).0 == 0)
            }
            _ => false,
        }
    }

    /// Makes sure that the tile at `index`, of those that start `step` apart, starts inside `extent`.
    pub fn check_index(&mut self, index: Value, extent: Value, step: usize, axis: usize) -> Result<()> {
        let (low, high) = self.range(index);
        if high < 0 || low * step as i128 >= self.range(extent).1 {
            return refuse(format_args!("the tile index on axis {axis} is always out of bounds"));
        }
        let (count, mut others) = (Count { extent, step }, vec![]);
        if !self.checks_bounds || (low >= 0 && self.is_within(index, count, true, DEPTH / 2, &mut others)) {
            return Ok(());
        }
        if low >= 0 && self.guards_index(&others, high, count) {
            return Ok(());
        }
        let step = self.constant_like(extent, step as i64)?;
        let count = self.b.with(Rounding::PositiveInf).divi(extent, step, Signedness::Unsigned)?;
        let inside = self.b.cmpi(Comparison::LessThan, index, count, Signedness::Unsigned)?;
        self.b.assert(inside, &format!("the tile index on axis {axis} is out of bounds"))
    }
}
