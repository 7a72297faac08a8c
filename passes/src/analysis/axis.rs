//! Contiguity, constancy and divisibility, for each bit of a tile's index.
//!
//! A *step* says what setting one index bit adds to the element, modulo its width. A run of neighbouring
//! addresses has the steps 1, 2, 4 and so on, times the pointee's size; a broadcast has steps of zero. Since
//! steps are exact in modular arithmetic, wrap-around matters only where a value is widened or compared.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tegula_ir::{
    Assumption, Comparison, Element, Module, Op, OpKind, Region, Role, Rounding, Signedness, Value,
};

use super::flow::{all_bits, carried_args, index_bits, is_loop, source_map, transfers};
use crate::layout::bits::{BitMap, ones};

/// Rounds of the fixed point after which loop-carried values are given up on.
const MAX_ROUNDS: usize = 6;
const ANY_DIVISOR: u32 = 64;

/// What is known of the elements of one tile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    steps: SmallVec<[Option<i64>; 4]>,
    /// The power of two that divides every element whose bits with known steps are all clear.
    base_zeros: u32,
    /// The value of every element, sign-extended.
    constant: Option<i64>,
}

impl Axis {
    fn filled(all: u32, step: Option<i64>) -> Axis {
        Axis { steps: SmallVec::from_elem(step, all.count_ones() as usize), base_zeros: 0, constant: None }
    }

    pub fn step(&self, bit: u32) -> Option<i64> {
        self.steps[bit.trailing_zeros() as usize]
    }

    pub fn constant(&self) -> Option<i64> {
        self.constant
    }

    fn bits_where(&self, chosen: impl Fn(Option<i64>) -> bool) -> u32 {
        self.steps.iter().enumerate().filter(|(_, step)| chosen(**step)).map(|(at, _)| 1 << at).sum()
    }

    /// The bits whose steps are known.
    pub fn known(&self) -> u32 {
        self.bits_where(|step| step.is_some())
    }

    /// The bits that the elements do not depend on.
    pub fn uniform(&self) -> u32 {
        self.bits_where(|step| step == Some(0))
    }

    /// The trailing zeros of every element in which the bits of `clear` are clear, given known steps there.
    pub fn zeros_without(&self, clear: u32) -> u32 {
        let steps = ones(self.known() & !clear).filter_map(|bit| self.step(bit));
        steps.fold(self.base_zeros, |zeros, step| zeros.min(step.trailing_zeros()))
    }

    /// The trailing zeros of every element.
    pub fn zeros(&self) -> u32 {
        self.zeros_without(0)
    }

    /// Forgets the steps outside `kept`.
    fn keeping(&self, kept: u32) -> Axis {
        let steps = self.steps.iter().enumerate().map(|(at, step)| step.filter(|_| kept >> at & 1 == 1));
        Axis { steps: steps.collect(), base_zeros: self.zeros_without(kept), constant: None }
    }

    /// The bits that only move an element within an aligned range of at most `2^limit`, so never carry out.
    fn local(&self, limit: u32) -> u32 {
        let within = |zeros: u32| {
            let bits = self.bits_where(|step| step.is_some_and(|step| step.trailing_zeros() < zeros));
            let mut steps = ones(bits).filter_map(|bit| self.step(bit));
            let reach = steps.try_fold(0u64, |sum, step| sum.checked_add(u64::try_from(step).ok()?))?;
            (reach >> zeros == 0).then_some(bits)
        };
        (0..=self.base_zeros.min(limit).min(62)).rev().find_map(within).unwrap_or(0) | self.uniform()
    }

    fn scaled(&self, factor: i64) -> Axis {
        Axis {
            steps: self.steps.iter().map(|step| step.map(|step| step.wrapping_mul(factor))).collect(),
            base_zeros: (self.base_zeros + factor.trailing_zeros()).min(ANY_DIVISOR),
            constant: self.constant.map(|value| value.wrapping_mul(factor)),
        }
    }

    fn plus(&self, other: &Axis) -> Axis {
        let both = self.known() & other.known();
        let steps = self.steps.iter().zip(&other.steps).map(|(a, b)| Some(a.as_ref()?.wrapping_add((*b)?)));
        Axis {
            steps: steps.collect(),
            base_zeros: self.zeros_without(both).min(other.zeros_without(both)),
            constant: self.constant.zip(other.constant).map(|(a, b)| a.wrapping_add(b)),
        }
    }

    /// What holds of a tile that is either this one or `other`, the choice being the same along `agreed`.
    fn either(&self, other: &Axis, agreed: u32) -> Axis {
        let same = ones(self.known() & agreed).filter(|&bit| self.step(bit) == other.step(bit)).sum();
        let mut axis = self.keeping(same);
        axis.base_zeros = axis.base_zeros.min(other.zeros_without(same));
        axis.constant = self.constant.filter(|_| self.constant == other.constant);
        axis
    }

    fn widened(&self, width: u32, signed: bool) -> Axis {
        let mut axis = self.keeping(self.local(width - 1));
        axis.base_zeros = axis.base_zeros.min(if self.constant == Some(0) { ANY_DIVISOR } else { width });
        axis.constant = self.constant.filter(|&value| signed || value >= 0);
        axis
    }

    fn wrapped(mut self, width: u32) -> Axis {
        let wrap = |value: i64| value << (64 - width) >> (64 - width);
        self.steps.iter_mut().for_each(|step| *step = step.map(wrap));
        self.constant = self.constant.map(wrap);
        self
    }

    fn through(&self, map: &BitMap) -> Axis {
        let step = |bit| if map.apply(bit) == 0 { Some(0) } else { self.step(map.apply(bit)) };
        Axis { steps: ones(map.source()).map(step).collect(), ..*self }
    }

    fn uniform_along(all: u32, uniform: u32, zeros: u32) -> Axis {
        let steps = ones(all).map(|bit| (bit & uniform != 0).then_some(0)).collect();
        Axis { steps, base_zeros: zeros.min(ANY_DIVISOR), constant: None }
    }
}

/// The [`Axis`] of every tile of one entry.
pub struct Axes(FxHashMap<Value, Axis>);

impl std::ops::Index<Value> for Axes {
    type Output = Axis;

    fn index(&self, tile: Value) -> &Axis {
        &self.0[&tile]
    }
}

impl Axes {
    pub fn of(m: &Module, body: Region) -> Axes {
        let mut solver = Solver { m, axes: Axes(FxHashMap::default()), changed: false, give_up: false };
        m.args(body).iter().for_each(|&parameter| solver.unknown(parameter));
        for round in 0.. {
            (solver.changed, solver.give_up) = (false, round == MAX_ROUNDS);
            solver.region(body);
            if !solver.changed {
                break;
            }
        }
        solver.axes
    }
}

struct Solver<'m> {
    m: &'m Module,
    axes: Axes,
    changed: bool,
    give_up: bool,
}

/// The width in which a tile's elements have steps other than zero.
fn arithmetic_width(m: &Module, tile: Value) -> Option<u32> {
    let scalar = m.scalar_type(tile);
    (scalar.is_integer() && scalar.bits() >= 8).then_some(scalar.bits())
}

/// What one more element adds: the pointee's bytes, or one for an integer. A packed pointee has no step.
#[deny(clippy::wildcard_enum_match_arm)]
fn unit(m: &Module, tile: Value) -> Option<i64> {
    match m.element(tile) {
        Element::Pointer(pointer) => (pointer.pointee.bits() != 4).then(|| pointer.pointee.bytes() as i64),
        Element::Scalar(_) => Some(1),
        _ => tegula_ir::no_other_variant(),
    }
}

impl Solver<'_> {
    fn unknown(&mut self, value: Value) {
        if self.m.is_tile(value) {
            self.axes.0.insert(value, Axis::filled(all_bits(self.m, value), None));
        }
    }

    fn region(&mut self, region: Region) {
        let m = self.m;
        for op in m.ops(region) {
            self.receive(op);
            match m.kind(op) {
                OpKind::For => {
                    let zeros = |role| self.axes[m.operand(op, role)].zeros();
                    let counter = Axis::uniform_along(0, 0, zeros(Role::Lower).min(zeros(Role::Step)));
                    self.axes.0.insert(m.args(m.regions(op)[0])[0], counter);
                }
                OpKind::If | OpKind::Loop => {}
                _ => {
                    let arguments = m.regions(op).iter().flat_map(|&body| m.args(body));
                    arguments.chain(m.results(op)).for_each(|&value| self.unknown(value));
                    if let [result] = *m.results(op)
                        && m.is_tile(result)
                        && let Some(axis) = self.transfer(op, result)
                    {
                        let width = m.scalar_type(result).bits();
                        self.axes.0.insert(result, axis.wrapped(width));
                    }
                }
            }
            if self.give_up && is_loop(m, op) {
                carried_args(m, op).iter().for_each(|&value| self.unknown(value));
            }
            m.regions(op).iter().for_each(|&inner| self.region(inner));
            // A loop that never ends, or an `if` that always leaves, sends nothing to its results.
            for &result in m.results(op) {
                if !self.axes.0.contains_key(&result) {
                    self.unknown(result);
                }
            }
        }
    }

    fn receive(&mut self, op: Op) {
        let m = self.m;
        for (sender, receiver) in transfers(m, op).into_iter().filter(|edge| m.is_tile(edge.0)) {
            let (sent, before) = (&self.axes[sender], self.axes.0.get(&receiver));
            let merged = before.map_or_else(|| sent.clone(), |before| before.either(sent, u32::MAX));
            // Only a back edge reaches a value whose users have been visited.
            let goes_back = m.kind(op) == OpKind::Continue && m.def_op(receiver).is_none();
            self.changed |= goes_back && before != Some(&merged);
            self.axes.0.insert(receiver, merged);
        }
    }

    fn transfer(&self, op: Op, result: Value) -> Option<Axis> {
        let m = self.m;
        let all = all_bits(m, result);
        let operand = |at: usize| &self.axes[m.operands(op)[at]];
        match m.kind(op) {
            OpKind::Constant => {
                m.dense(op)?.splat_bits()?;
                let constant = m.constant_int(result).filter(|_| arithmetic_width(m, result).is_some());
                let zeros = constant.map_or(0, i64::trailing_zeros);
                Some(Axis { constant, ..Axis::uniform_along(all, all, zeros) })
            }
            OpKind::Iota => arithmetic_width(m, result).map(|_| Axis {
                steps: ones(all).map(|bit| Some(bit.into())).collect(),
                base_zeros: ANY_DIVISOR,
                constant: None,
            }),
            OpKind::Broadcast | OpKind::Reshape | OpKind::Permute => {
                Some(operand(0).through(&source_map(m, op, m.operands(op)[0])?))
            }
            OpKind::Assume => Some(self.assumed(op, result, operand(0).clone())),
            OpKind::Select => Some(operand(1).either(operand(2), operand(0).uniform())),
            OpKind::GetGlobal => {
                Some(Axis::uniform_along(0, 0, m.global(m.symbol(op))?.alignment.max(1).ilog2()))
            }
            OpKind::Alloca => Some(Axis::uniform_along(0, 0, m.alignment(op).max(1).ilog2())),
            kind if kind.is_elementwise() => {
                let uniform =
                    m.operands(op).iter().fold(all, |bits, &value| bits & self.axes[value].uniform());
                Some(
                    self.integer(op, result, uniform).unwrap_or_else(|| Axis::uniform_along(all, uniform, 0)),
                )
            }
            _ => None,
        }
    }

    fn integer(&self, op: Op, result: Value, uniform: u32) -> Option<Axis> {
        let m = self.m;
        let (operands, all) = (m.operands(op), all_bits(m, result));
        let (first, last) = (operands[0], *operands.last()?);
        let (width, last_width) = (arithmetic_width(m, first)?, arithmetic_width(m, last)?);
        let (a, b) = (&self.axes[first], &self.axes[last]);
        let signed = m.signedness(op) == Signedness::Signed;
        let flat = |uniform, zeros| Axis::uniform_along(all, uniform, zeros);
        if m.kind(op) == OpKind::CmpI {
            // An aligned range lies wholly below, or wholly not below, a multiple of its size.
            let below = |low: &Axis, bound: &Axis| low.local(bound.zeros().min(width - 1)) & bound.uniform();
            return match m.comparison(op) {
                Comparison::LessThan | Comparison::GreaterThanOrEqual => Some(flat(below(a, b), 0)),
                Comparison::GreaterThan | Comparison::LessThanOrEqual => Some(flat(below(b, a), 0)),
                _ => None,
            };
        }
        arithmetic_width(m, result)?;
        let shift = b.constant.and_then(|amount| u32::try_from(amount).ok()).filter(|&amount| amount < width);
        Some(match m.kind(op) {
            OpKind::AddI => a.plus(b),
            OpKind::SubI => a.plus(&b.scaled(-1)),
            OpKind::NegI => a.scaled(-1),
            OpKind::Offset if last_width == width => a.plus(&b.scaled(unit(m, first)?)),
            OpKind::Offset => a.plus(&b.widened(last_width, true).scaled(unit(m, first)?)),
            OpKind::MulI => match (a.constant, b.constant) {
                (_, Some(factor)) => a.scaled(factor),
                (Some(factor), _) => b.scaled(factor),
                _ => flat(uniform, a.zeros() + b.zeros()),
            },
            OpKind::ShlI => a.scaled(1 << shift?),
            OpKind::ShrI => flat(a.local(shift?), 0),
            OpKind::DivI
                if m.rounding(op) == Rounding::NegativeInf
                    || (!signed && m.rounding(op) == Rounding::Zero) =>
            {
                b.constant.filter(|&divisor| divisor > 0)?;
                flat(a.local(b.zeros()), 0)
            }
            OpKind::RemI if !signed => {
                let mut axis = a.keeping(a.local(b.zeros().min(width - 1)) & b.uniform());
                axis.base_zeros = axis.base_zeros.min(b.zeros());
                axis
            }
            OpKind::RemI | OpKind::MinI | OpKind::MaxI | OpKind::OrI | OpKind::XorI => {
                flat(uniform, a.zeros().min(b.zeros()))
            }
            OpKind::AndI => match b.constant.filter(|mask| mask & 1 == 1) {
                Some(mask) => a.keeping(a.local(mask.trailing_ones().min(width - 1))),
                None => flat(uniform, a.zeros().max(b.zeros())),
            },
            OpKind::ExtI => a.widened(width, signed),
            OpKind::TruncI | OpKind::Bitcast | OpKind::IntToPtr | OpKind::PtrToInt | OpKind::PtrToPtr => {
                a.clone()
            }
            _ => return None,
        })
    }

    fn assumed(&self, op: Op, result: Value, mut axis: Axis) -> Axis {
        let m = self.m;
        let bits = index_bits(m, result);
        // Groups of any size are made of aligned groups of the largest power of two that divides it.
        let group = |dim: usize, size: i64| {
            let whole = size >= m.shape(result)[dim] as i64;
            ones(bits.dim(dim)).take(if whole { 32 } else { size.trailing_zeros() as usize })
        };
        match (m.assumption(op), arithmetic_width(m, result)) {
            (Some(&Assumption::DivBy { divisor, every, along }), Some(_)) => {
                let (every, along) = (every.unwrap_or(1).max(1), along.unwrap_or(0) as usize);
                let mut zeros = divisor.trailing_zeros();
                if every > 1 {
                    let Some(unit) = unit(m, result) else { return axis };
                    for (at, bit) in group(along, every).enumerate() {
                        axis.steps[bit.trailing_zeros() as usize] = Some(unit << at);
                    }
                    if every < m.shape(result)[along] as i64 && every.count_ones() > 1 {
                        zeros = zeros.min(every.trailing_zeros() + unit.trailing_zeros());
                    }
                }
                axis.base_zeros = axis.base_zeros.max(zeros);
            }
            (Some(Assumption::SameElements(sizes)), _) => {
                for bit in sizes.iter().enumerate().flat_map(|(dim, &size)| group(dim, size.max(1))) {
                    axis.steps[bit.trailing_zeros() as usize] = Some(0);
                }
            }
            _ => {}
        }
        axis
    }
}
