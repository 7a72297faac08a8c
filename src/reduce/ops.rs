//! Steps that remove ops: from the effects backwards, and from the inputs forwards.

use std::collections::HashSet;

use super::draft::{Draft, has_effect};
use super::trace::Trace;
use super::{Edit, chunks, edit};
use crate::differential::{Argument, Case};
use crate::ir::{Builder, DebugId, Dense, Diagnostic, Hints, Module, Op, OpKind, Presence, Role, Value};
use crate::passes::transform;

/// How many earlier values of its type are tried in place of a value.
const NEIGHBOURS: usize = 3;

/// Removes stores, atomics, asserts, prints and early exits, and with them all that only they needed.
pub(super) fn effects<'a>(case: &Case, _: &'a Trace) -> Vec<Edit<'a>> {
    let m = &case.module;
    let effects: Vec<_> = m.walk_all().filter(|&op| has_effect(m, op)).collect();
    let remove = |ops: Vec<Op>| {
        edit(move |draft| {
            let live: Vec<_> = ops.iter().filter_map(|&op| draft.live(op)).collect();
            live.first()?;
            live.into_iter().try_for_each(|op| draft.remove(op))
        })
    };
    let nested = m.walk_all().filter(|&op| !m.regions(op).is_empty()).map(|op| vec![op]);
    chunks(&effects).chain(nested).map(remove).collect()
}

/// The number of ops that `value` is computed from, without those in regions.
fn cone_size(m: &Module, value: Value) -> usize {
    let (mut seen, mut open) = (HashSet::new(), vec![value]);
    while let Some(value) = open.pop() {
        open.extend(m.def_op(value).filter(|&op| seen.insert(op)).into_iter().flat_map(|op| m.operands(op)));
    }
    seen.len()
}

/// The tiles of numbers that ops compute, each with its op.
fn computed_tiles(m: &Module) -> Vec<(Op, Value)> {
    let is_numbers = |&(_, value): &(Op, Value)| {
        m.type_of(value).as_tile().is_some_and(|tile| tile.element.scalar().is_some())
    };
    let ops = m.walk_all().filter(|&op| m.kind(op) != OpKind::Constant);
    ops.flat_map(|op| m.results(op).iter().map(move |&value| (op, value))).filter(is_numbers).collect()
}

/// A view of one tile of this shape at `pointer`, and that tile's indices.
fn whole_view(b: &mut Builder, pointer: Value, shape: &[usize]) -> Result<(Value, Vec<Value>), Diagnostic> {
    let strides = (1..=shape.len()).map(|inner| shape[inner..].iter().product::<usize>() as i64);
    let tensor = b.make_tensor_view(pointer, shape.iter().map(|&extent| extent as i64), strides)?;
    Ok((b.make_partition_view(tensor, shape)?, vec![b.scalar(0)?; shape.len()]))
}

/// Makes one value the kernel's only output, the earliest first. A wrong value then needs none of the ops after it.
pub(super) fn store_directly<'a>(case: &Case, _: &'a Trace) -> Vec<Edit<'a>> {
    let mut tiles = computed_tiles(&case.module);
    tiles.sort_by_cached_key(|&(_, value)| cone_size(&case.module, value));
    let store = |draft: &mut Draft, op: Op, value: Value, keeps_earlier: bool| {
        let (next, shape, ty) =
            (draft.m.next_op(draft.live(op)?)?, draft.m.shape(value).to_vec(), draft.m.scalar_type(value));
        let skipped = if keeps_earlier { draft.m.walk_all().position(|other| other == next)? } else { 0 };
        let others: Vec<_> =
            draft.m.walk_all().skip(skipped).filter(|&other| has_effect(&draft.m, other)).collect();
        let pointer = draft.tensor(ty, vec![0; draft.m.element_count(value) * ty.bytes()])?;
        let stored = draft.m.build_before(next, |b| match shape.is_empty() {
            true => b.store_ptr(pointer, value),
            false => {
                whole_view(b, pointer, &shape).and_then(|(view, indices)| b.store_view(value, view, &indices))
            }
        });
        stored.ok()?;
        others.into_iter().try_for_each(|other| draft.remove(other))
    };
    // A load may be wrong only after the store that it follows.
    let edits = [false, true]
        .map(|keeps| tiles.iter().map(move |&(op, value)| edit(move |draft| store(draft, op, value, keeps))));
    edits.into_iter().flatten().collect()
}

/// `elements` in a form that no pass can fold: a parameter, or a load from a new tensor.
fn opaque(draft: &mut Draft, anchor: Op, like: Value, elements: &Dense) -> Option<Value> {
    let (shape, ty) = (draft.m.shape(like).to_vec(), elements.element());
    if shape.is_empty() {
        return draft.parameter(ty.into(), Argument::Number(elements.get(0)));
    }
    let bytes = |index| elements.bits(index).to_le_bytes().into_iter().take(ty.bytes());
    let all = (0..draft.m.element_count(like)).flat_map(bytes).collect();
    let pointer = draft.tensor(Some(ty).filter(|ty| ty.bits() != 4)?, all)?;
    let load = |b: &mut Builder| {
        whole_view(b, pointer, &shape).and_then(|(view, indices)| b.load_view(view, &indices))
    };
    draft.m.build_before(anchor, load).ok()
}

/// Makes what is to stand for a value.
type Replacement<'a> = Box<dyn Fn(&mut Draft) -> Option<Value> + 'a>;

/// Puts the numbers that a value held for the value, the one that stands for most ops first.
pub(super) fn constants<'a>(case: &Case, trace: &'a Trace) -> Vec<Edit<'a>> {
    let m = &case.module;
    let mut tiles = computed_tiles(m);
    tiles.sort_by_cached_key(|&(_, value)| std::cmp::Reverse(cone_size(m, value)));
    // A parameter in place of a scalar constant is an op less.
    let scalars =
        m.walk_all().filter(|&op| m.kind(op) == OpKind::Constant && m.shape(m.result(op)).is_empty());
    tiles.extend(scalars.map(|op| (op, m.result(op))));
    let mut edits = Vec::new();
    for (op, value) in tiles {
        let mut put = |make: Replacement<'a>| {
            edits.push(edit(move |draft| {
                draft.live(op).filter(|_| draft.m.is_used(value) && draft.m.results(op).contains(&value))?;
                make(draft).map(|new| draft.m.replace_all_uses(value, new))
            }))
        };
        let visits = trace.visits(value);
        for elements in [visits.first(), visits.last()].into_iter().flatten() {
            if m.kind(op) != OpKind::Constant {
                put(Box::new(move |draft| draft.constant(op, value, Some(elements))));
            }
            put(Box::new(move |draft| opaque(draft, op, value, elements)));
        }
        put(Box::new(move |draft| draft.constant(op, value, None)));
    }
    edits
}

/// Has an op's users take one of its operands, or an earlier value of the type, and drops optional operands.
pub(super) fn bypass<'a>(case: &Case, _: &'a Trace) -> Vec<Edit<'a>> {
    let (m, mut edits) = (&case.module, Vec::new());
    for op in m.walk_all().collect::<Vec<_>>().into_iter().rev().filter(|&op| !m.kind(op).is_terminator()) {
        for &value in m.results(op) {
            let before = std::iter::successors(m.previous_op(op), |&op| m.previous_op(op))
                .flat_map(|op| m.results(op));
            let is_alike = |other: &&Value| m.ty(**other) == m.ty(value);
            let earlier = before.chain(m.args(m.parent(op))).filter(is_alike).take(NEIGHBOURS);
            for &other in m.operands(op).iter().filter(is_alike).chain(earlier) {
                edits.push(edit(move |draft| {
                    draft.live(op).filter(|_| draft.m.is_used(value))?;
                    draft.m.replace_all_uses(value, other);
                    if !draft.m.results(op).iter().any(|&result| draft.m.is_used(result)) {
                        draft.m.erase(op);
                    }
                    Some(())
                }));
            }
        }
        edits.push(edit(move |draft| draft.remove(draft.live(op)?)));
        for roles in [&[Role::Mask, Role::Padding][..], &[Role::Padding], &[Role::Token]] {
            if m.optional(op, roles[0]).is_some() && m.kind(op) != OpKind::MemoryFenceAlias {
                let roles: Vec<_> = roles.iter().copied().filter(|&role| m.kind(op).has_role(role)).collect();
                edits.push(edit(move |draft| {
                    draft.live(op).map(|op| roles.iter().for_each(|&role| draft.m.set_group(op, role, &[])))
                }));
            }
        }
    }
    edits
}

/// Lets the standard passes shrink what they can.
pub(super) fn passes<'a>(_: &Case, _: &'a Trace) -> Vec<Edit<'a>> {
    let passes: [fn(&mut Module); 3] = [transform::cse, transform::canonicalize, transform::simplify_tokens];
    let run = |pass: fn(&mut Module)| {
        edit(move |draft| {
            pass(&mut draft.m);
            Some(())
        })
    };
    passes.into_iter().map(run).collect()
}

/// Drops locations, hints, and the attributes that have defaults.
pub(super) fn attributes<'a>(case: &Case, _: &'a Trace) -> Vec<Edit<'a>> {
    let m = &case.module;
    let without_locations = edit(|draft| {
        draft
            .m
            .walk_all()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|op| draft.m.set_location(op, DebugId::UNKNOWN));
        draft.m.entries_mut().iter_mut().for_each(|entry| entry.location = DebugId::UNKNOWN);
        Some(())
    });
    let without_hints = edit(|draft| {
        draft.m.entries_mut().iter_mut().for_each(|entry| entry.hints = Hints::default());
        Some(())
    });
    let mut edits = vec![without_locations, without_hints];
    for op in m.walk_all() {
        let is_optional =
            |&key: &_| m.kind(op).attr_spec(key).is_some_and(|spec| spec.presence != Presence::Required);
        let keys = m.attrs(op).iter().map(|attr| attr.key()).filter(is_optional);
        edits
            .extend(keys.map(|key| edit(move |draft| draft.live(op).map(|op| draft.m.remove_attr(op, key)))));
    }
    edits
}
