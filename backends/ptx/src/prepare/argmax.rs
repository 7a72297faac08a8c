//! Rewrites an argmax or argmin as two plain reductions: the best value, then the first position that has it.
//!
//! A body that breaks ties and minds NaN takes 14 instructions for each element, and shuffles pairs. The two reductions take
//! four, and cross a warp by `redux.sync`.
//!
//! A body is recognised by what it does. If it only compares and selects, a few samples that lie in every order tell all.

use std::cmp::Ordering;

use rustc_hash::FxHashMap;
use tegula_ir::ScalarType::{self, BF16, F16, F32, F64, I1, I16, I32, I64};
use tegula_ir::scalar::Elementwise;
use tegula_ir::{
    Attr, Builder, Comparison, Diagnostic, Module, Number, Op, OpKind, Region, Signedness, Value,
};
use tegula_passes::analysis::axis::Axes;
use tegula_passes::analysis::flow::index_bits;
use tegula_passes::layout::bits::ones;

type Result<T = Value> = std::result::Result<T, Diagnostic>;

/// A maximum or a minimum.
#[derive(Clone, Copy)]
struct Extreme {
    ty: ScalarType,
    is_max: bool,
    /// For integers: whether they are signed. For floats: whether a NaN wins.
    variant: bool,
}

/// A `reduce` of (value, position) pairs.
struct Argmax {
    op: Op,
    /// Which of its two operands has the values.
    values: usize,
    best: Extreme,
    /// Which position wins among equal values.
    tie: Extreme,
}

pub(super) fn split(m: &mut Module, body: Region) -> Result<()> {
    let mut axes = None;
    let mut found: Vec<Argmax> = m.walk(body).filter_map(|op| Argmax::of(m, op)).collect();
    found.retain(|argmax| {
        !argmax.needs_exact_value(m)
            || argmax.has_distinct_positions(m, axes.get_or_insert_with(|| Axes::of(m, body)))
    });
    found.into_iter().try_for_each(|argmax| {
        let results = m.build_before(argmax.op, |b| argmax.build(b))?;
        m.replace(argmax.op, &results);
        Ok(())
    })
}

impl Extreme {
    fn all(ty: ScalarType) -> impl Iterator<Item = Extreme> {
        let kinds = [(true, false), (true, true), (false, false), (false, true)];
        kinds.into_iter().map(move |(is_max, variant)| Extreme { ty, is_max, variant })
    }

    /// Pairs of these compare in every way that two elements can.
    fn samples(self) -> Vec<u64> {
        match self.ty.float() {
            Some(format) => {
                vec![
                    format.zero(true),
                    format.zero(false),
                    format.infinity(false),
                    format.nan(),
                    self.ty.mask(),
                ]
            }
            None => vec![1, 2, self.ty.mask()],
        }
    }

    /// `Greater` if `a` wins.
    fn rank(self, a: u64, b: u64) -> Ordering {
        let oriented = |order: Ordering, is_kept: bool| if is_kept { order } else { order.reverse() };
        let Some(format) = self.ty.float() else {
            return oriented(self.ty.int().compare(a, b, self.variant), self.is_max);
        };
        match format.to_f64(a).partial_cmp(&format.to_f64(b)) {
            Some(order) => oriented(order, self.is_max),
            None => oriented(format.is_nan(a).cmp(&format.is_nan(b)), self.variant),
        }
    }

    fn identity(self) -> Number {
        let (least, greatest) = match self.ty.float() {
            Some(format) => (format.infinity(true).into(), format.infinity(false).into()),
            None => self.ty.int().range(self.variant),
        };
        Number::from_bits(self.ty, if self.is_max { least } else { greatest } as u64)
    }

    fn reduce(self, b: &mut Builder, tile: Value, dim: usize) -> Result {
        let signedness = if self.variant { Signedness::Signed } else { Signedness::Unsigned };
        b.reduce(tile, dim, self.identity(), |b, x, y| {
            if self.ty.is_float() && self.variant {
                b.with(Attr::PropagateNan);
            }
            match (self.ty.is_float(), self.is_max) {
                (true, true) => b.maxf(x, y),
                (true, false) => b.minf(x, y),
                (false, true) => b.maxi(x, y, signedness),
                (false, false) => b.mini(x, y, signedness),
            }
        })
    }
}

impl Argmax {
    fn of(m: &Module, op: Op) -> Option<Argmax> {
        if m.kind(op) != OpKind::Reduce || m.operands(op).len() != 2 || !only_compares(m, m.regions(op)[0]) {
            return None;
        }
        let candidates = |values: usize| {
            let [value, position] = [values, 1 - values].map(|at| m.element(m.operands(op)[at]).scalar());
            let is_integer = |ty: &ScalarType| ty.is_integer() && ty.bits() >= 8;
            let value = value.filter(|ty| is_integer(ty) || matches!(ty, F16 | BF16 | F32 | F64))?;
            let position = position.filter(is_integer)?;
            let with_ties =
                move |best| Extreme::all(position).map(move |tie| Argmax { op, values, best, tie });
            Some(Extreme::all(value).flat_map(with_ties))
        };
        [0, 1].into_iter().filter_map(candidates).flatten().find(|argmax| argmax.is_body(m))
    }

    /// Floats that tie may differ in their bits: zeros in their sign, and NaNs in their payload.
    fn needs_exact_value(&self, m: &Module) -> bool {
        self.best.ty.is_float() && m.is_used(m.results(self.op)[self.values])
    }

    fn has_distinct_positions(&self, m: &Module, axes: &Axes) -> bool {
        let positions = m.operands(self.op)[1 - self.values];
        let mut bits = ones(index_bits(m, positions).dim(m.dim(self.op))).enumerate();
        bits.all(|(at, bit)| axes[positions].step(bit) == Some(1 << at))
    }

    /// Whether the body picks the same pair as this, of any two.
    fn is_body(&self, m: &Module) -> bool {
        let positions = self.tie.samples();
        let pairs: Vec<[u64; 2]> = self
            .best
            .samples()
            .into_iter()
            .flat_map(|value| positions.iter().map(move |&at| [value, at]))
            .collect();
        let agrees = |first: [u64; 2], second: [u64; 2]| {
            let order = self.best.rank(first[0], second[0]).then(self.tie.rank(first[1], second[1]));
            let winner = if order.is_gt() { first } else { second };
            let mut arguments = [[first[0], second[0]], [first[1], second[1]]];
            arguments.rotate_left(self.values);
            evaluate(m, m.regions(self.op)[0], arguments.as_flattened()).is_some_and(|results| {
                let (value, position) = (results[self.values], results[1 - self.values]);
                let may_differ = order.is_eq() || !self.needs_exact_value(m);
                position == winner[1]
                    && (value == winner[0] || may_differ && self.best.rank(value, winner[0]).is_eq())
            })
        };
        pairs.iter().all(|&first| pairs.iter().all(|&second| agrees(first, second)))
    }

    fn build(&self, b: &mut Builder) -> Result<[Value; 2]> {
        let m = b.module();
        let [values, positions] = [self.values, 1 - self.values].map(|at| m.operands(self.op)[at]);
        let (dim, shape, needs_exact_value) =
            (m.dim(self.op), m.shape(values).to_vec(), self.needs_exact_value(m));
        let spread = |b: &mut Builder, reduced: Value| {
            let mut thin = shape.clone();
            thin[dim] = 1;
            b.reshape(reduced, &thin).and_then(|thin| b.broadcast(thin, &shape))
        };
        let mut value = self.best.reduce(b, values, dim)?;
        let best = spread(b, value)?;
        let is_best = if self.best.ty.is_float() {
            // If NaN wins, each is the best. If it loses, it is the best only where there is nothing else.
            let tested = if self.best.variant { values } else { best };
            let (is_equal, is_nan) =
                (b.cmpf(Comparison::Equal, values, best)?, b.cmpf(Comparison::NotEqual, tested, tested)?);
            b.ori(is_equal, is_nan)?
        } else {
            b.cmpi(Comparison::Equal, values, best, Signedness::Signed)?
        };
        let last = b.splat(&shape, self.tie.identity())?;
        let candidates = b.select(is_best, positions, last)?;
        let position = self.tie.reduce(b, candidates, dim)?;
        if needs_exact_value {
            let ty = [I16, I32, I64][self.best.ty.bytes().ilog2() as usize - 1];
            let (winner, zero) = (spread(b, position)?, Number::from_bits(ty, 0));
            let is_winner = b.cmpi(Comparison::Equal, positions, winner, Signedness::Signed)?;
            let (bits, zeros) = (b.bitcast(values, ty)?, b.splat(&shape, zero)?);
            let kept = b.select(is_winner, bits, zeros)?;
            let bits = b.reduce(kept, dim, zero, |b, x, y| b.ori(x, y))?;
            value = b.bitcast(bits, self.best.ty)?;
        }
        Ok(if self.values == 0 { [value, position] } else { [position, value] })
    }
}

/// Whether the results depend only on how the two elements of each operand compare with each other.
fn only_compares(m: &Module, body: Region) -> bool {
    use OpKind::*;
    let is_flag = |value: Value| m.element(value) == I1.into();
    // The operand that each number is an element of.
    let mut origins: FxHashMap<Value, usize> = m.args(body).iter().copied().zip([0, 0, 1, 1]).collect();
    m.ops(body).all(|op| {
        let numbers: Vec<_> = m.operands(op).iter().filter(|&&value| !is_flag(value)).collect();
        let sources: Vec<Option<usize>> = numbers.iter().map(|value| origins.get(value).copied()).collect();
        match (m.kind(op), &sources[..]) {
            (Yield, sources) => sources == [Some(0), Some(1)],
            (Constant | AndI | OrI | XorI | Select | CmpI, []) => is_flag(m.result(op)),
            (CmpF | CmpI | Select | MaxF | MinF | MaxI | MinI, &[Some(first), Some(second)]) => {
                origins.insert(m.result(op), first);
                first == second && !m.flush_to_zero(op)
            }
            _ => false,
        }
    })
}

/// What a body of elementwise ops yields, unless it reads a variable from outside.
fn evaluate(m: &Module, body: Region, arguments: &[u64]) -> Option<[u64; 2]> {
    let mut known: FxHashMap<Value, u64> =
        m.args(body).iter().copied().zip(arguments.iter().copied()).collect();
    for op in m.ops(body).filter(|&op| m.kind(op) != OpKind::Constant) {
        let mut operands = [0; 3];
        for (bits, &operand) in operands.iter_mut().zip(m.operands(op)) {
            *bits = known.get(&operand).copied().or_else(|| m.constant(operand)?.splat_bits())?;
        }
        if m.kind(op) == OpKind::Yield {
            return Some([operands[0], operands[1]]);
        }
        known.insert(m.result(op), Elementwise::of(m, op)?.apply(operands));
    }
    None
}
