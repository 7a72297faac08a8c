//! Steps that take loops and branches apart.

use super::draft::Draft;
use super::trace::Trace;
use super::{Edit, edit};
use crate::differential::Case;
use crate::ir::{Module, Op, OpKind, Role, Value};

/// Puts one side of a branch for the branch, and one trip of a loop for the loop.
pub(super) fn inline<'a>(case: &Case, trace: &'a Trace) -> Vec<Edit<'a>> {
    let (m, mut edits) = (&case.module, Vec::new());
    for op in m.walk_all() {
        match m.kind(op) {
            OpKind::If => edits.extend([0, 1].map(|side| edit(move |draft| take_side(draft, op, side)))),
            OpKind::For | OpKind::Loop => {
                let trips =
                    m.args(m.regions(op)[0]).iter().map(|&arg| trace.visits(arg).len()).max().unwrap_or(0);
                edits.extend(
                    (0..trips.max(1)).map(|trip| edit(move |draft| take_trip(draft, op, trip, trace))),
                );
            }
            _ => {}
        }
    }
    edits
}

fn take_side(draft: &mut Draft, op: Op, side: usize) -> Option<()> {
    let region = draft.m.regions(draft.live(op)?)[side];
    draft.m.inline_branch(op, region);
    Some(())
}

/// The body once, starting from the counter and the carried values that it had on this trip.
fn take_trip(draft: &mut Draft, op: Op, trip: usize, trace: &Trace) -> Option<()> {
    let body = draft.m.regions(draft.live(op)?)[0];
    let end = draft.m.terminator(body);
    for exit in draft.m.exits(body).into_iter().filter(|&exit| exit != end) {
        if draft.live(exit).is_some() && draft.m.kind(exit) != OpKind::Return {
            let branch = draft.m.parent_op(exit)?;
            let other = usize::from(draft.m.regions(branch)[0] == draft.m.parent(exit));
            take_side(draft, branch, other)?;
        }
    }
    let (end, lower) = (draft.m.terminator(body), draft.m.optional(op, Role::Lower));
    let first: Vec<_> = lower.into_iter().chain(draft.m.group(op, Role::Values).iter().copied()).collect();
    let mut arguments = Vec::new();
    for (arg, first) in draft.m.args(body).to_vec().into_iter().zip(first) {
        let held = trace.visits(arg).get(trip).filter(|_| trip > 0);
        arguments.push(held.and_then(|elements| draft.constant(op, arg, Some(elements))).unwrap_or(first));
    }
    draft.m.inline_before(op, body, &arguments);
    let mut given = draft.m.operands(end).to_vec();
    draft.m.erase(end);
    // A `loop` gives what its `break` does, which is mostly some of what it carries.
    for result in draft.m.results(op).to_vec() {
        if let Some(position) = given.iter().position(|&value| draft.m.ty(value) == draft.m.ty(result)) {
            draft.m.replace_all_uses(result, given.remove(position));
        }
    }
    draft.remove(op)
}

/// The arguments of a loop's body that it carries.
fn carried(m: &Module, op: Op) -> &[Value] {
    &m.args(m.regions(op)[0])[usize::from(m.kind(op) == OpKind::For)..]
}

/// Has a carried value keep its first contents, so that the loop need not carry it.
pub(super) fn carried_values<'a>(case: &Case, _: &'a Trace) -> Vec<Edit<'a>> {
    let m = &case.module;
    let loops = m.walk_all().filter(|&op| matches!(m.kind(op), OpKind::For | OpKind::Loop));
    let fix = |op: Op, arg: Value| {
        edit(move |draft| {
            let position = carried(&draft.m, draft.live(op)?).iter().position(|&other| other == arg)?;
            let (body, m) = (draft.m.regions(op)[0], &mut draft.m);
            let (first, counters) =
                (m.group(op, Role::Values)[position], usize::from(m.kind(op) == OpKind::For));
            m.replace_all_uses(arg, first);
            m.retain_args(body, |other| other != counters + position);
            if m.kind(op) == OpKind::For {
                m.replace_all_uses(m.results(op)[position], first);
                m.retain_results(op, |other| other != position);
            }
            let continues: Vec<_> =
                m.exits(body).into_iter().filter(|&exit| m.kind(exit) == OpKind::Continue).collect();
            for sender in continues.into_iter().chain([op]) {
                let mut values = m.group(sender, Role::Values).to_vec();
                values.remove(position);
                m.set_group(sender, Role::Values, &values);
            }
            Some(())
        })
    };
    loops.flat_map(|op| carried(m, op).iter().map(move |&arg| fix(op, arg))).collect()
}
