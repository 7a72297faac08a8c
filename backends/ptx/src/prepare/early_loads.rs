//! Moves loads up to the first ones of their region, so that the block waits for memory once.
//!
//! Programs load a norm's weights or a residual where they use them. The assembler moves no load past a branch, such as that of a
//! division or of a tile at the edge, and seldom past a barrier.

use rustc_hash::FxHashSet;
use tegula_ir::{Effects, MemoryOrder, Module, Op, OpKind, Region};
use tegula_passes::analysis::flow::{is_mma, nested, tile_bytes};

use crate::target::Tuned;

pub(super) fn hoist(m: &mut Module, body: Region, tuned: &Tuned) {
    // Beside MMAs registers are short, and a producer runs the loads ahead.
    if m.walk(body).any(|op| is_mma(m, op)) {
        return;
    }
    let loops = m.walk(body).filter(|&op| m.kind(op) == OpKind::For).map(|op| m.regions(op)[0]);
    for region in loops.chain([body]).collect::<Vec<_>>() {
        let Some((anchor, loads)) = late_loads(m, region, tuned) else { continue };
        let mut late: FxHashSet<Op> = m.ops(region).skip_while(|&op| op != anchor).collect();
        loads.into_iter().for_each(|load| move_before(m, anchor, load, &mut late));
    }
}

fn is_weak_load(m: &Module, op: Op) -> bool {
    matches!(m.kind(op), OpKind::LoadPtr | OpKind::LoadView) && m.memory_order(op) == MemoryOrder::Weak
}

/// Whether what follows `op` may not be reached, or may count on something that no token shows.
fn is_obstacle(m: &Module, op: Op) -> bool {
    std::iter::once(op).chain(nested(m, op)).any(|inner| {
        matches!(m.kind(inner), OpKind::If | OpKind::Loop) || m.kind(inner).effects() == Effects::External
    })
}

fn may_branch_or_wait(m: &Module, op: Op) -> bool {
    matches!(m.kind(op), OpKind::DivF | OpKind::Sqrt | OpKind::Reduce | OpKind::Scan | OpKind::For)
}

/// The first op that needs more than addresses, and the loads after it that need no more.
fn late_loads(m: &Module, region: Region, tuned: &Tuned) -> Option<(Op, Vec<Op>)> {
    let bytes = |load: Op| tile_bytes(m, m.result(load));
    let sizes: Vec<usize> = m.ops(region).filter(|&op| is_weak_load(m, op)).map(bytes).collect();
    // Loads that cross a branch or a barrier hold registers that were free. They may be as large together as the largest.
    let mut room = sizes.iter().copied().max().filter(|_| sizes.len() <= tuned.most_grouped_loads)?;
    let (mut computed, mut anchor, mut loads) = (FxHashSet::default(), None, Vec::new());
    let mut is_late = false;
    for op in m.ops(region).take_while(|&op| !is_obstacle(m, op)) {
        let is_free = !m.operands(op).iter().any(|operand| computed.contains(operand));
        if is_free && m.kind(op).effects().is_none() {
            continue;
        }
        computed.extend(m.results(op).iter().copied());
        if !is_free || !is_weak_load(m, op) {
            anchor.get_or_insert(op);
            is_late |= may_branch_or_wait(m, op);
        } else if anchor.is_some() {
            let held = if is_late { bytes(op) } else { 0 };
            if held <= room {
                room -= held;
                loads.push(op);
            }
        }
        if m.kind(op) == OpKind::For {
            room = room.min(tuned.most_bytes_held_over_loop);
        }
    }
    Some((anchor?, loads))
}

/// Moves `op`, and first those of the `late` ops that it needs.
fn move_before(m: &mut Module, anchor: Op, op: Op, late: &mut FxHashSet<Op>) {
    let mut path = vec![op];
    while let Some(&last) = path.last() {
        match m
            .operands(last)
            .iter()
            .filter_map(|&operand| m.def_op(operand))
            .find(|source| late.contains(source))
        {
            Some(source) => path.push(source),
            None => {
                m.insert_before(anchor, last);
                late.remove(&last);
                path.pop();
            }
        }
    }
}
