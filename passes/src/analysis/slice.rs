//! The part of an entry that one group of warps has to run.

use rustc_hash::FxHashSet;
use tegula_ir::{Effects, Op, OpKind, Role, Value};

use super::facts::Facts;
use super::tokens::acts_as_write;
use crate::analysis::flow::{giver, is_exit, is_loop, nested};

/// Ops and values that are closed under what they need. Tokens are left out: they hold no data.
#[derive(Clone, Default)]
pub struct Slice {
    ops: FxHashSet<Op>,
    values: FxHashSet<Value>,
}

impl Slice {
    /// What `roots` need. An op for which `is_supplied` holds gets its result from other warps.
    pub fn of(facts: &Facts, roots: impl Iterator<Item = Op>, is_supplied: impl Fn(Op) -> bool) -> Slice {
        Slice::closure(facts, roots.collect(), Vec::new(), is_supplied)
    }

    fn closure(
        facts: &Facts,
        mut ops: Vec<Op>,
        mut values: Vec<Value>,
        is_supplied: impl Fn(Op) -> bool,
    ) -> Slice {
        let (m, mut slice) = (facts.m, Slice::default());
        ops.extend(facts.all(OpKind::Return));
        loop {
            if let Some(value) = values.pop() {
                if !m.is_token(value) && slice.values.insert(value) {
                    ops.extend(giver(m, value));
                    values.extend(facts.edges.senders(value));
                }
                continue;
            }
            let Some(op) = ops.pop() else { return slice };
            if !slice.ops.insert(op) {
                continue;
            }
            ops.extend(m.parent_op(op));
            if is_loop(m, op) {
                ops.extend(
                    nested(m, op).filter(|&inner| is_exit(m, inner) && m.exit_target(inner) == Some(op)),
                );
            }
            match m.kind(op) {
                OpKind::Reduce | OpKind::Scan => {
                    let body = m.regions(op)[0];
                    values.extend([m.operands(op), m.args(body), m.operands(m.terminator(body))].concat());
                }
                kind if kind.family() == tegula_ir::Family::Control => {
                    values.extend(
                        m.groups(op).filter(|group| group.0 != Role::Values).flat_map(|group| group.1),
                    );
                }
                _ if is_supplied(op) => {}
                _ => values.extend(m.operands(op)),
            }
        }
    }

    pub fn runs(&self, op: Op) -> bool {
        self.ops.contains(&op)
    }

    pub fn needs(&self, value: Value) -> bool {
        self.values.contains(&value)
    }

    pub fn ops(&self) -> impl Iterator<Item = Op> {
        self.ops.iter().copied()
    }

    /// Everything with an effect, and what that needs.
    pub fn of_effects(facts: &Facts, is_supplied: impl Fn(Op) -> bool) -> Slice {
        Slice::of_effects_and(facts, std::iter::empty(), is_supplied)
    }

    /// The same, and what `values` need.
    pub fn of_effects_and(
        facts: &Facts,
        values: impl Iterator<Item = Value>,
        is_supplied: impl Fn(Op) -> bool,
    ) -> Slice {
        let is_root =
            |&op: &Op| facts.m.kind(op).effects() == Effects::External || acts_as_write(facts.m, op);
        Slice::closure(facts, facts.ops().filter(is_root).collect(), values.collect(), is_supplied)
    }
}
