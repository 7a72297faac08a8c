//! Flattens a nest of loops around MMAs, such as a convolution's over taps and channels, into one loop.
//!
//! MMAs run on from one iteration into the next, but are waited for at the end of their loop. With few trips in the innermost,
//! the tensor cores would idle each time. The one loop carries the old counters, and steps them as an odometer does.

use tegula_ir::ScalarType::{I32, I64};
use tegula_ir::Signedness::Signed;
use tegula_ir::{Assumption, Builder, Comparison, Diagnostic, Module, Op, OpKind, Region, Role, Value};
use tegula_passes::analysis::flow::{carried_args, is_mma};
use tegula_passes::analysis::range::{Range, Ranges};
use tegula_passes::transform::trip_count;

use crate::target::Tuned;

type Result<T> = std::result::Result<T, Diagnostic>;

/// One loop of a nest.
struct Level {
    op: Op,
    counter: Value,
    lower: Value,
    upper: Value,
    range: Range,
}

pub(super) fn flatten(m: &mut Module, body: Region, tuned: &Tuned) -> Result<()> {
    let is_short = |&op: &Op| {
        is_plain(m, op)
            && m.ops(m.regions(op)[0]).any(|inner| is_mma(m, inner))
            && trip_count(m, op).is_none_or(|trips| trips <= tuned.most_flattened_trips)
    };
    let nests: Vec<Vec<Op>> =
        m.walk(body).filter(is_short).map(|op| nest(m, op)).filter(|nest| nest.len() > 1).collect();
    if nests.is_empty() {
        return Ok(());
    }
    let ranges = Ranges::of(m);
    nests.into_iter().try_for_each(|nest| {
        let level = |op: Op| {
            let (counter, operands) = (m.args(m.regions(op)[0])[0], m.operands(op));
            Some(Level { op, counter, lower: operands[0], upper: operands[1], range: ranges.get(counter)? })
        };
        match nest.into_iter().map(level).collect::<Option<Vec<_>>>() {
            Some(levels) => merge(m, &levels),
            None => Ok(()),
        }
    })
}

/// A `for` that counts an `i32` up by one, and ends its iterations in one place.
fn is_plain(m: &Module, op: Op) -> bool {
    m.kind(op) == OpKind::For
        && !m.unsigned_cmp(op)
        && m.scalar_type(m.operand(op, Role::Step)) == I32
        && m.constant_int(m.operand(op, Role::Step)) == Some(1)
        && m.exits(m.regions(op)[0]).len() == 1
}

/// `innermost`, and the loops around it that do nothing else, from the inside out.
fn nest(m: &Module, innermost: Op) -> Vec<Op> {
    let mut nest = vec![innermost];
    while let Some(outer) = m.parent_op(nest[nest.len() - 1]).filter(|&outer| only_repeats(m, outer, &nest)) {
        nest.push(outer);
    }
    nest
}

/// Whether `outer` runs `nest` with the same bounds each time, and beside that only works out indices.
fn only_repeats(m: &Module, outer: Op, nest: &[Op]) -> bool {
    let (inner, body) = (nest[nest.len() - 1], m.parent(nest[nest.len() - 1]));
    let is_indexing = |op: Op| {
        let is_cheap = |&result: &Value| {
            m.is_tile(result)
                && !m.scalar_type(result).is_float()
                && (m.element_count(result) == 1 || !matches!(m.kind(op), OpKind::DivI | OpKind::RemI))
        };
        m.kind(op).effects().is_none() && m.kind(op) != OpKind::MmaI && m.results(op).iter().all(is_cheap)
    };
    is_plain(m, outer)
        && m.next_op(inner) == Some(m.terminator(body))
        && m.operands(m.terminator(body)) == m.results(inner)
        && m.group(inner, Role::Values) == carried_args(m, outer)
        && carried_args(m, outer).iter().all(|&carried| m.uses(carried).count() == 1)
        && nest.iter().flat_map(|&op| &m.operands(op)[..3]).all(|&bound| m.def_region(bound) != body)
        && m.ops(body).take_while(|&op| op != inner).all(is_indexing)
}

/// Makes the innermost of `levels` do the work of all.
fn merge(m: &mut Module, levels: &[Level]) -> Result<()> {
    let (flat, outermost) = (levels[0].op, levels[levels.len() - 1].op);
    let (body, kept) = (m.regions(flat)[0], m.results(flat).len());
    let bounds = m.build_before(outermost, |b| bounds(b, levels))?;
    for level in &levels[1..] {
        let first = m.ops(body).next().unwrap_or(m.terminator(body));
        let indexing: Vec<Op> =
            m.ops(m.regions(level.op)[0]).take_while(|&op| m.kind(op) != OpKind::For).collect();
        indexing.into_iter().for_each(|op| m.insert_before(first, op));
    }
    m.insert_before(outermost, flat);
    let inits: Vec<Value> = m
        .group(outermost, Role::Values)
        .iter()
        .copied()
        .chain(levels.iter().map(|level| level.lower))
        .collect();
    m.set_group(flat, Role::Values, &inits);
    bounds.into_iter().enumerate().for_each(|(at, bound)| m.set_operand(flat, at, bound));

    let (first, end) = (m.ops(body).next().unwrap_or(m.terminator(body)), m.terminator(body));
    let mut counters = Vec::new();
    for level in levels {
        let counter = m.add_arg(body, m.ty(level.lower));
        m.add_result(flat, m.ty(level.lower));
        let range = Assumption::Bounded { lower: Some(level.range.min), upper: Some(level.range.max) };
        let bounded = m.build_before(first, |b| b.assume(counter, range))?;
        m.replace_all_uses(level.counter, bounded);
        counters.push(counter);
    }
    m.set_type(levels[0].counter, m.ty(bounds[0]));
    let next = m.build_before(end, |b| stepped(b, levels, &counters))?;
    m.set_group(end, Role::Values, &[m.operands(end), &next].concat());
    let results = m.results(flat)[..kept].to_vec();
    m.replace(outermost, &results);
    Ok(())
}

/// The lower bound, upper bound and step of the one loop. They have 64 bits, unless the trips are known to be few enough.
fn bounds(b: &mut Builder, levels: &[Level]) -> Result<[Value; 3]> {
    let (zero, one) = (b.scalar(0i64)?, b.scalar(1i64)?);
    let (mut trips, mut most) = (one, 1i64);
    for level in levels {
        let (lower, upper) = (b.exti(level.lower, I64, Signed)?, b.exti(level.upper, I64, Signed)?);
        let own = b.subi(upper, lower).and_then(|span| b.maxi(span, zero, Signed))?;
        (trips, most) = (b.muli(trips, own)?, most.saturating_mul(level.range.max - level.range.min + 1));
    }
    if most > i32::MAX.into() {
        return Ok([zero, trips, one]);
    }
    Ok([b.trunci(zero, I32)?, b.trunci(trips, I32)?, b.trunci(one, I32)?])
}

/// What follows `counters`.
fn stepped(b: &mut Builder, levels: &[Level], counters: &[Value]) -> Result<Vec<Value>> {
    let (mut carry, one) = (b.scalar(true)?, b.scalar(1)?);
    let step = |(level, &counter): (&Level, &Value)| {
        let next = b.addi(counter, one)?;
        let wraps = b.cmpi(Comparison::Equal, next, level.upper, Signed)?;
        let wrapped = b.select(wraps, level.lower, next)?;
        let stepped = b.select(carry, wrapped, counter)?;
        carry = b.andi(carry, wraps)?;
        Ok(stepped)
    };
    levels.iter().zip(counters).map(step).collect()
}
