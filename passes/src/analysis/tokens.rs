//! What each token waits for, and what waits for it.

use rustc_hash::FxHashSet;
use tegula_ir::{MemoryOrder, Module, Op, OpKind, Region, Value};

use super::flow::{Edges, Values};

/// Whether other accesses must be ordered around `op` as around a write. Any access that is not weak counts,
/// because other blocks can tell when it happens.
pub fn acts_as_write(m: &Module, op: Op) -> bool {
    m.kind(op).effects().writes()
        || m.memory_order(op) != MemoryOrder::Weak
        || matches!(m.kind(op), OpKind::Print | OpKind::MemoryFenceAlias | OpKind::GdcLaunchDependents)
}

/// The token order of one entry, summarised by kind of access.
pub struct Tokens {
    after_read: FxHashSet<Value>,
    after_write: FxHashSet<Value>,
    after_launch_wait: FxHashSet<Value>,
    before_write: FxHashSet<Value>,
}

fn tokens_among(m: &Module, values: &[Value]) -> Values {
    values.iter().copied().filter(|&value| m.is_token(value)).collect()
}

fn closure(seeds: impl Iterator<Item = Value>, next: impl Fn(Value) -> Values) -> FxHashSet<Value> {
    let (mut reached, mut work) = (FxHashSet::default(), seeds.collect::<Vec<_>>());
    while let Some(token) = work.pop() {
        if reached.insert(token) {
            work.extend(next(token));
        }
    }
    reached
}

impl Tokens {
    pub fn of(m: &Module, body: Region, edges: &Edges) -> Tokens {
        let is_plain = |op: &Op| m.regions(*op).is_empty();
        let later = |token| {
            let users = m.uses(token).map(|usage| usage.op).filter(is_plain);
            let given = users.flat_map(|op| tokens_among(m, m.results(op)));
            given.chain(edges.receivers(token).iter().copied()).collect()
        };
        let earlier = |token| match m.def_op(token).filter(is_plain) {
            Some(op) => tokens_among(m, m.operands(op)),
            None => edges.senders(token).into(),
        };
        let after = |chosen: &dyn Fn(Op) -> bool| {
            closure(
                m.walk(body).filter(|&op| chosen(op)).flat_map(|op| tokens_among(m, m.results(op))),
                later,
            )
        };
        Tokens {
            after_read: after(&|op| m.kind(op).effects().reads()),
            after_write: after(&|op| acts_as_write(m, op)),
            after_launch_wait: after(&|op| m.kind(op) == OpKind::GdcWait),
            before_write: closure(
                m.walk(body).filter(|&op| acts_as_write(m, op)).filter_map(|op| m.token(op)),
                earlier,
            ),
        }
    }

    pub fn follows_read(&self, m: &Module, op: Op) -> bool {
        m.token(op).is_some_and(|token| self.after_read.contains(&token))
    }

    pub fn follows_write(&self, m: &Module, op: Op) -> bool {
        m.token(op).is_some_and(|token| self.after_write.contains(&token))
    }

    /// Whether `op` waits for the kernel that was launched before this one.
    pub fn follows_launch_wait(&self, m: &Module, op: Op) -> bool {
        m.token(op).is_some_and(|token| self.after_launch_wait.contains(&token))
    }

    pub fn precedes_write(&self, m: &Module, op: Op) -> bool {
        m.results(op).last().is_some_and(|token| self.before_write.contains(token))
    }

    /// Whether `op` is a load that no write of this block is ordered with, so that it may happen at any time.
    pub fn is_free_load(&self, m: &Module, op: Op) -> bool {
        self.may_run_early(m, op) && !self.precedes_write(m, op)
    }

    /// Whether `op` is a load that waits for no write of this block.
    pub fn may_run_early(&self, m: &Module, op: Op) -> bool {
        matches!(m.kind(op), OpKind::LoadPtr | OpKind::LoadView)
            && !acts_as_write(m, op)
            && !self.follows_write(m, op)
    }
}
