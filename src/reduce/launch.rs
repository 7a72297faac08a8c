//! Steps on what is around a kernel's body: other symbols, parameters, the grid, arguments and tensors.

use super::draft::Draft;
use super::trace::Trace;
use super::{Edit, chunks, edit};
use crate::differential::{Argument, Case};
use crate::ir::{Attr, Dense, Number, OpKind, Value};
use crate::runtime::Array;

/// How many of the first blocks are tried alone, beside the last.
const BLOCKS: u32 = 8;

/// Removes entries and globals.
pub(super) fn symbols<'a>(case: &Case, _: &'a Trace) -> Vec<Edit<'a>> {
    let (m, launched) = (&case.module, case.launch.as_ref().map(|launch| &*launch.entry));
    let entries: Vec<_> =
        m.entries().iter().map(|entry| entry.name.clone()).filter(|name| Some(&**name) != launched).collect();
    let globals: Vec<_> = m.globals().iter().map(|global| global.name.clone()).collect();
    let remove = |names: Vec<_>| {
        edit(move |draft| {
            draft.m.retain_entries(|entry| !names.contains(&entry.name));
            draft.m.retain_globals(|global| !names.contains(&global.name));
            Some(())
        })
    };
    chunks(&entries).chain(chunks(&globals)).map(remove).collect()
}

/// Removes the parameters that nothing uses, with their arguments and tensors.
pub(super) fn parameters<'a>(case: &Case, _: &'a Trace) -> Vec<Edit<'a>> {
    let m = &case.module;
    let parameters = m.entries().iter().flat_map(|entry| m.args(entry.body));
    let unused: Vec<Value> = parameters.copied().filter(|&parameter| !m.is_used(parameter)).collect();
    let remove = |draft: &mut Draft, doomed: &[Value]| {
        for body in draft.m.entries().iter().map(|entry| entry.body).collect::<Vec<_>>() {
            let kept: Vec<_> = draft.m.args(body).iter().map(|arg| !doomed.contains(arg)).collect();
            draft.m.retain_args(body, |position| kept[position]);
            if draft.launched_body() == Some(body) {
                let (launch, mut kept) = (draft.launch.as_mut()?, kept.iter());
                launch.arguments.retain(|_| kept.next() != Some(&false));
                let is_named = |wanted: &String| {
                    launch
                        .arguments
                        .iter()
                        .any(|argument| matches!(argument, Argument::Tensor { name, .. } if name == wanted))
                };
                launch.tensors.retain(|name, _| is_named(name));
            }
        }
        Some(())
    };
    chunks(&unused).map(|doomed| edit(move |draft| remove(draft, &doomed))).collect()
}

/// Runs one block alone, as the block that it was; or else fewer blocks.
pub(super) fn grid<'a>(case: &Case, _: &'a Trace) -> Vec<Edit<'a>> {
    let Some(grid @ [width, height, _]) = case.launch.as_ref().map(|launch| launch.grid) else {
        return Vec::new();
    };
    let alone = move |block: [u32; 3]| {
        edit(move |draft| {
            draft.launch.as_mut().filter(|launch| launch.grid == grid)?.grid = [1; 3];
            for op in draft.m.walk(draft.launched_body()?).collect::<Vec<_>>() {
                let numbers = match draft.m.kind(op) {
                    OpKind::GetTileBlockId => block,
                    OpKind::GetNumTileBlocks => grid,
                    _ => continue,
                };
                let values = draft.m.build_before(op, |b| numbers.map(|number| b.scalar(number as i32).ok()));
                draft.m.replace(op, &values.into_iter().collect::<Option<Vec<_>>>()?);
            }
            Some(())
        })
    };
    let fewer = |axis: usize, shrink: fn(u32) -> u32| {
        edit(move |draft| {
            draft.launch.as_mut().map(|launch| launch.grid[axis] = shrink(launch.grid[axis]).max(1))
        })
    };
    let first = (0..BLOCKS).filter_map(|index| {
        Some([index.checked_rem(width)?, (index / width).checked_rem(height)?, index / width / height])
    });
    let blocks =
        first.filter(|block| block[2] < grid[2]).chain([grid.map(|extent| extent.saturating_sub(1))]);
    let shrinks: [fn(u32) -> u32; 4] =
        [|_| 1, |extent| extent.min(2), |extent| extent / 2, |extent| extent.saturating_sub(1)];
    let mut edits: Vec<_> = (0..3).flat_map(|axis| shrinks.map(|shrink| fewer(axis, shrink))).collect();
    edits.splice(0..0, blocks.map(alone));
    edits
}

/// Makes integer arguments and constants smaller, and so trip counts and extents.
pub(super) fn integers<'a>(case: &Case, _: &'a Trace) -> Vec<Edit<'a>> {
    const SHRINKS: [fn(i64) -> i64; 5] = [|_| 0, |_| 1, |_| 2, |integer| integer >> 8, |integer| integer / 2];
    let smaller = |number: Number, shrink: fn(i64) -> i64| {
        Some(Number::from_bits(number.ty, shrink(number.as_i64()?) as u64))
    };
    let (m, mut edits) = (&case.module, Vec::new());
    for position in 0..case.launch.as_ref().map_or(0, |launch| launch.arguments.len()) {
        edits.extend(SHRINKS.map(|shrink| {
            edit(move |draft| {
                let Argument::Number(number) = draft.launch.as_mut()?.arguments.get_mut(position)? else {
                    return None;
                };
                smaller(*number, shrink).map(|new| *number = new)
            })
        }));
    }
    for op in m.walk_all().filter(|&op| m.kind(op) == OpKind::Constant) {
        edits.extend(SHRINKS.map(|shrink| {
            edit(move |draft| {
                let number = smaller(draft.m.constant_splat(draft.m.result(draft.live(op)?))?, shrink)?;
                draft.m.set_attr(op, Attr::Value(Dense::splat(number)));
                Some(())
            })
        }));
    }
    edits
}

/// Drops tensors that no argument names, and cuts the others short.
pub(super) fn tensors<'a>(case: &Case, _: &'a Trace) -> Vec<Edit<'a>> {
    let mut edits = Vec::new();
    for name in case.launch.iter().flat_map(|launch| launch.tensors.keys()) {
        let is_named =
            |argument: &Argument| matches!(argument, Argument::Tensor { name: other, .. } if other == name);
        if !case.launch.iter().flat_map(|launch| &launch.arguments).any(is_named) {
            let name = name.clone();
            edits.push(edit(move |draft| draft.launch.as_mut()?.tensors.remove(&name).map(drop)));
            continue;
        }
        edits.extend([64, 8, 2, 2].map(|divisor| {
            let name = name.clone();
            edit(move |draft| {
                let array = draft.launch.as_mut()?.tensors.get_mut(&name)?;
                let (dtype, count) =
                    (array.dtype(), (array.bytes().len() / array.dtype().size()).div_ceil(divisor));
                *array = Array::from_bytes(dtype, &[count], array.bytes()[..count * dtype.size()].to_vec())
                    .ok()?;
                Some(())
            })
        }));
    }
    edits
}
