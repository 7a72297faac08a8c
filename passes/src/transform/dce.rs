//! Dead code elimination, by marking what is live. So a cycle of carried values that only feed each other goes too.

use rustc_hash::FxHashMap;
use tegula_ir::OpKind::*;
use tegula_ir::{Def, Effects, MemoryOrder, Module, Op, Role, Type, Value};

/// Removes the ops, weak loads, carried values and branch results that no effect depends on.
///
/// A `loop` stays, since it may never end.
pub fn dce(module: &mut Module) {
    let ops: Vec<_> = module.walk_all().collect();
    let live = Liveness::of(module, &ops);
    // Terminators first: they go by the positions that their targets still have.
    for &op in &ops {
        if live.ops[op.index()] && module.kind(op).is_terminator() {
            let carried = carried_values(module, op);
            retain_operands(module, op, |position| {
                carried.as_ref().is_none_or(|values| live.values[values[position].index()])
            });
        }
    }
    for &op in &ops {
        if live.ops[op.index()] {
            if matches!(module.kind(op), For | If | Loop) {
                prune(module, op, &live.values);
            }
        } else if module.is_attached(op) {
            forward_token(module, op, &live.values);
            module.erase(op);
        }
    }
}

/// The values that the operands of a terminator become, where each can go by itself.
fn carried_values(m: &Module, exit: Op) -> Option<Vec<Value>> {
    let target = m.exit_target(exit)?;
    match (m.kind(exit), m.kind(target)) {
        (Continue, Loop) => Some(m.args(m.regions(target)[0]).into()),
        (_, For | If | Loop) => Some(m.results(target).into()),
        _ => None,
    }
}

fn retain_operands(m: &mut Module, op: Op, keep: impl Fn(usize) -> bool) {
    let old = m.group(op, Role::Values);
    let kept: Vec<_> =
        (0..old.len()).filter(|&position| keep(position)).map(|position| old[position]).collect();
    if kept.len() < old.len() {
        m.set_group(op, Role::Values, &kept);
    }
}

fn prune(m: &mut Module, op: Op, live: &[bool]) {
    let are_live = |values: &[Value]| values.iter().map(|value| live[value.index()]).collect::<Vec<_>>();
    let (body, results) = (m.regions(op)[0], are_live(m.results(op)));
    let (args, counters) = (are_live(m.args(body)), usize::from(m.kind(op) == For));
    m.retain_results(op, |position| results[position]);
    m.retain_args(body, |position| position < counters || args[position]);
    retain_operands(m, op, |position| args[position + counters]);
}

/// What waited for a dead load waits for what that did.
fn forward_token(m: &mut Module, op: Op, live: &[bool]) {
    if let Some(&token) = m.results(op).last().filter(|token| live[token.index()]) {
        let earlier = m.token(op).unwrap_or_else(|| {
            let fresh = m.insert_new(op, MakeToken, &[], &[], &[Type::TOKEN]);
            m.result(fresh)
        });
        m.replace_all_uses(token, earlier);
    }
}

struct Liveness<'m> {
    m: &'m Module,
    /// The terminators that hand values to each op.
    exits: FxHashMap<Op, Vec<Op>>,
    live: Live,
    pending_ops: Vec<Op>,
    pending_values: Vec<Value>,
}

struct Live {
    ops: Vec<bool>,
    values: Vec<bool>,
}

fn is_weak_load(m: &Module, op: Op) -> bool {
    m.kind(op).effects() == Effects::Read && m.memory_order(op) == MemoryOrder::Weak
}

impl<'m> Liveness<'m> {
    fn of(m: &'m Module, ops: &[Op]) -> Live {
        let live = Live { ops: vec![false; m.op_count()], values: vec![false; m.value_count()] };
        let mut state = Self {
            m,
            exits: FxHashMap::default(),
            live,
            pending_ops: Vec::new(),
            pending_values: Vec::new(),
        };
        for &op in ops {
            let is_root = match m.kind(op).effects() {
                Effects::Pure | Effects::Partial | Effects::Allocate => false,
                Effects::Nested | Effects::Terminator => matches!(m.kind(op), Loop | Return),
                _ => !is_weak_load(m, op),
            };
            state.pending_ops.extend(is_root.then_some(op));
            m.exit_target(op).into_iter().for_each(|target| state.exits.entry(target).or_default().push(op));
        }
        loop {
            if let Some(op) = state.pending_ops.pop() {
                state.mark_op(op);
            } else if let Some(value) = state.pending_values.pop() {
                state.mark_value(value);
            } else {
                return state.live;
            }
        }
    }

    fn mark_op(&mut self, op: Op) {
        let m = self.m;
        if std::mem::replace(&mut self.live.ops[op.index()], true) {
            return;
        }
        self.pending_ops.extend(m.parent_op(op));
        self.pending_ops.extend(m.regions(op).iter().map(|&region| m.terminator(region)));
        self.pending_ops.extend(self.exits.get(&op).into_iter().flatten());
        // Carried values come alive one by one.
        self.pending_values.extend_from_slice(match m.kind(op) {
            For => &m.operands(op)[..3],
            Loop => &[],
            Break | Continue | Yield if carried_values(m, op).is_some() => &[],
            _ => m.operands(op),
        });
    }

    fn mark_value(&mut self, value: Value) {
        let m = self.m;
        if std::mem::replace(&mut self.live.values[value.index()], true) {
            return;
        }
        match m.def(value) {
            Def::Result(op, 1) if is_weak_load(m, op) => {
                self.pending_values.extend(m.token(op));
                self.pending_ops.extend(m.parent_op(op));
            }
            Def::Result(op, position) => {
                self.pending_ops.push(op);
                match m.kind(op) {
                    For => self.pending_values.push(m.args(m.regions(op)[0])[position + 1]),
                    If => self.mark_exits(op, Yield, position),
                    Loop => self.mark_exits(op, Break, position),
                    _ => {}
                }
            }
            Def::Arg(region, position) => {
                let Some(op) = m.owner(region).filter(|&op| matches!(m.kind(op), For | Loop)) else { return };
                let Some(position) = position.checked_sub(usize::from(m.kind(op) == For)) else { return };
                self.pending_values.push(m.group(op, Role::Values)[position]);
                self.pending_values.extend((m.kind(op) == For).then(|| m.results(op)[position]));
                self.mark_exits(op, Continue, position);
            }
        }
    }

    fn mark_exits(&mut self, target: Op, kind: tegula_ir::OpKind, position: usize) {
        let exits = self.exits.get(&target).into_iter().flatten().filter(|&&exit| self.m.kind(exit) == kind);
        self.pending_values.extend(exits.map(|&exit| self.m.operands(exit)[position]));
    }
}
