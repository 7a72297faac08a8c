//! Unrolling and splitting of `for` loops.

use tegula_ir::{Attr, Comparison, Module, Op, OpKind, Region, Role, Value, ValueMap, limits};

use super::{bodies, loop_bound, splat_before, trip_count};
use crate::analysis::range::loop_signedness;

/// Whether `copies` copies of the body of `op` stay within `max_ops`, and the module well within its limits.
fn fits(m: &Module, op: Op, copies: u64, max_ops: usize) -> bool {
    let body = m.walk(m.regions(op)[0]).take(max_ops.saturating_add(1));
    let (ops, values) = body.fold((0, 0), |(ops, values), inner| {
        (ops + 1, values + m.results(inner).len() + m.operands(inner).len())
    });
    let grown = |size: usize| size.saturating_mul(copies as usize);
    grown(ops) <= max_ops
        && grown(ops + values).saturating_add(m.op_count() + m.value_count()) <= limits::MAX_OPS
}

/// Replaces each `for` of at most `max_trips` trips, known at compile time, with copies of its body, if those come
/// to at most `max_ops` ops. A loop with a `continue` inside an `if` stays.
pub fn unroll(module: &mut Module, max_trips: u64, max_ops: usize) {
    bodies(module).into_iter().for_each(|body| unroll_in(module, body, max_trips, max_ops));
}

/// [`unroll`] in one region.
#[doc(hidden)]
pub fn unroll_in(m: &mut Module, region: Region, max_trips: u64, max_ops: usize) {
    unroll_where(m, region, max_ops, |_, trips| trips <= max_trips);
}

/// The same for the loops that `is_wanted`, given each with its trips.
#[doc(hidden)]
pub fn unroll_where(m: &mut Module, region: Region, max_ops: usize, is_wanted: impl Fn(Op, u64) -> bool) {
    for op in loops_innermost_first(m, region) {
        let body = m.regions(op)[0];
        let Some(trips) =
            trip_count(m, op).filter(|&trips| is_wanted(op, trips) && fits(m, op, trips, max_ops))
        else {
            continue;
        };
        let ([Some(lower), Some(step)], &[end]) =
            ([0, 2].map(|position| loop_bound(m, op, position)), &m.exits(body)[..])
        else {
            continue;
        };
        let (args, mut carried) = (m.args(body).to_vec(), m.group(op, Role::Values).to_vec());
        let ops: Vec<_> = m.ops(body).filter(|&inner| inner != end).collect();
        for trip in 0..trips {
            let mut map = ValueMap::default();
            map.insert(&args, &[splat_before(m, op, args[0], (lower + i128::from(trip) * step) as u64)]);
            map.insert(&args[1..], &carried);
            for &inner in &ops {
                let copy = m.clone_op(inner, &mut map);
                m.insert_before(op, copy);
            }
            carried = m.operands(end).iter().map(|&value| map.get(value)).collect();
        }
        m.replace(op, &carried);
    }
}

/// A branch's test of a loop's counter against a value from outside the loop.
struct Test {
    condition: Value,
    bound: Value,
    /// Whether the test changes just after the bound, not at it.
    is_inclusive: bool,
    /// What it gives before it changes.
    holds_first: bool,
}

fn find_test(m: &Module, op: Op) -> Option<Test> {
    let body = m.regions(op)[0];
    let counter = m.args(body)[0];
    m.walk(body).filter(|&inner| m.kind(inner) == OpKind::If).find_map(|branch| {
        let condition = m.operands(branch)[0];
        let test = m
            .def_op(condition)
            .filter(|&test| m.kind(test) == OpKind::CmpI && m.signedness(test) == loop_signedness(m, op))?;
        let side = m.operands(test).iter().position(|&operand| operand == counter)?;
        let bound = m.operands(test)[1 - side];
        let is_inside = |region| {
            m.owner(region).is_some_and(|owner| owner == op || m.ancestors(owner).any(|around| around == op))
        };
        let (is_less, or_equal) = match m.comparison(test) {
            Comparison::LessThan => (true, false),
            Comparison::LessThanOrEqual => (true, true),
            Comparison::GreaterThan => (false, false),
            Comparison::GreaterThanOrEqual => (false, true),
            Comparison::Equal | Comparison::NotEqual => return None,
        };
        let holds_first = is_less == (side == 0);
        (!is_inside(m.def_region(bound))).then_some(Test {
            condition,
            bound,
            is_inclusive: holds_first == or_equal,
            holds_first,
        })
    })
}

/// Splits each `for` with a step of 1 that branches on a comparison of its counter with an invariant, into one loop
/// where that holds and one where it does not, if the two come to at most `max_ops` ops.
///
/// Run [`licm`](super::licm) before, to make the bound invariant, and [`canonicalize`](super::canonicalize) after,
/// to remove the branches.
pub fn split_loops(module: &mut Module, max_ops: usize) {
    bodies(module).into_iter().for_each(|body| split_loops_in(module, body, max_ops));
}

/// [`split_loops`] in one region.
#[doc(hidden)]
pub fn split_loops_in(m: &mut Module, region: Region, max_ops: usize) {
    for op in loops_innermost_first(m, region) {
        if loop_bound(m, op, 2) == Some(1)
            && fits(m, op, 2, max_ops)
            && let Some(test) = find_test(m, op)
        {
            split(m, op, &test);
        }
    }
}

fn split(m: &mut Module, op: Op, test: &Test) {
    let &[lower, upper, one, ..] = m.operands(op) else { return };
    let (sign, counter_type, flag_type) =
        (Attr::Signedness(loop_signedness(m, op)), m.ty(lower), m.ty(test.condition));
    let mut emit = |kind, operands: &[Value], attrs: &[Attr], ty| {
        let groups: Vec<_> = operands.iter().map(std::slice::from_ref).collect();
        let new = m.insert_new(op, kind, &groups, attrs, &[ty]);
        m.result(new)
    };
    // The successor is only chosen where it does not wrap.
    let is_early =
        emit(OpKind::CmpI, &[test.bound, upper], &[Comparison::LessThan.into(), sign.clone()], flag_type);
    let change = if test.is_inclusive {
        emit(OpKind::AddI, &[test.bound, one], &[], counter_type)
    } else {
        test.bound
    };
    let first_end = emit(OpKind::Select, &[is_early, change, upper], &[], counter_type);
    let second_start = emit(OpKind::MaxI, &[first_end, lower], &[sign], counter_type);

    let mut map = ValueMap::default();
    let first = m.clone_op(op, &mut map);
    m.insert_before(op, first);
    m.set_operand(first, 1, first_end);
    m.set_operand(op, 0, second_start);
    let carried = m.results(first).to_vec();
    m.set_group(op, Role::Values, &carried);
    for (condition, holds) in
        [(map.get(test.condition), test.holds_first), (test.condition, !test.holds_first)]
    {
        let known = splat_before(m, first, condition, holds.into());
        m.replace_all_uses(condition, known);
    }
}

fn loops_innermost_first(m: &Module, region: Region) -> Vec<Op> {
    let mut loops: Vec<Op> = m.walk(region).filter(|&op| m.kind(op) == OpKind::For).collect();
    loops.reverse();
    loops
}
