//! Removes instructions that cannot run or whose results nothing needs.

use super::{AtomOp, Body, Inst, Op, Order, Reg};

/// `results` are the registers that the caller reads.
pub(super) fn remove(body: &mut Body, results: &[Reg]) {
    remove_unreachable(body);
    remove_unused(body, results);
    if remove_idle_branches(body) {
        remove_unused(body, results);
    }
}

/// Control flow is structured, so a label is first reached by falling or jumping forwards.
fn remove_unreachable(body: &mut Body) {
    let mut targeted = vec![false; body.labels as usize];
    let mut reachable = true;
    body.insts.retain(|inst| {
        if let Op::Label(label) = inst.op {
            reachable |= targeted[label as usize];
        }
        let keep = reachable;
        if let (true, Op::Bra { target, .. }) = (keep, inst.op) {
            targeted[target as usize] = true;
        }
        reachable &= inst.guard.is_some() || !matches!(inst.op, Op::Bra { .. } | Op::Exit);
        keep
    });
}

/// Mark and sweep. A register that is read anywhere keeps all its definitions.
fn remove_unused(body: &mut Body, results: &[Reg]) {
    const NONE: u32 = u32::MAX;
    // Each register's definitions, as a linked list of (instruction, previous link).
    let mut latest = vec![NONE; body.registers as usize];
    let mut links = Vec::with_capacity(body.insts.len());
    let mut live: Vec<_> = body.insts.iter().map(|inst| inst.op.has_effect()).collect();
    let mut work = results.to_vec();
    for (index, inst) in body.insts.iter().enumerate() {
        for reg in &inst.dst {
            links.push((index, latest[reg.index()]));
            latest[reg.index()] = links.len() as u32 - 1;
        }
        if live[index] {
            work.extend(inst.reads());
        }
    }
    while let Some(reg) = work.pop() {
        let mut link = std::mem::replace(&mut latest[reg.index()], NONE);
        while link != NONE {
            let (index, previous) = links[link as usize];
            if !std::mem::replace(&mut live[index], true) {
                work.extend(body.insts[index].reads());
            }
            link = previous;
        }
    }
    let mut live = live.into_iter();
    body.insts.retain_mut(|inst| {
        if has_red_form(inst) && inst.dst.iter().all(|reg| latest[reg.index()] != NONE) {
            inst.dst.clear();
        }
        live.next() == Some(true)
    });
}

fn has_red_form(inst: &Inst) -> bool {
    matches!(inst.op, Op::Atom { access, op, .. }
        if matches!(access.order, Order::Weak | Order::Relaxed | Order::Release) && !matches!(op, AtomOp::Exch | AtomOp::Cas))
}

/// Drops branches that skip nothing, and labels that nothing targets. Says whether a branch went.
fn remove_idle_branches(body: &mut Body) -> bool {
    let mut keep = vec![true; body.insts.len()];
    let mut targeted = vec![false; body.labels as usize];
    let mut labels_ahead = vec![];
    for (index, inst) in body.insts.iter().enumerate().rev() {
        match inst.op {
            Op::Label(label) => labels_ahead.push(label),
            Op::Bra { target, .. } if labels_ahead.contains(&target) => keep[index] = false,
            Op::Bra { target, .. } => {
                targeted[target as usize] = true;
                labels_ahead.clear();
            }
            _ => labels_ahead.clear(),
        }
    }
    let removed = keep.contains(&false);
    let mut keep = keep.into_iter();
    body.insts.retain(|inst| {
        keep.next() == Some(true) && !matches!(inst.op, Op::Label(label) if !targeted[label as usize])
    });
    removed
}
