//! Token threading: gives memory ops the order in which they were written.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Diagnostic, Effects, MemoryOrder, Module, Op, OpKind, Region, Role, Type, Value};

/// What a builder notes for token threading while it builds one kernel.
#[derive(Debug, Default)]
pub(super) struct Accesses {
    /// The ops that take a token and were made with threading on.
    pub(super) ops: Vec<Op>,
    /// The pointers whose memory nothing writes.
    pub(super) read_only: FxHashSet<Value>,
}

impl Accesses {
    /// Whether all that `op` accesses is reached from a read-only pointer.
    fn is_read_only(&self, m: &Module, op: Op) -> bool {
        let source = |&value: &Value| {
            let op = m.def_op(value)?;
            let keeps_base = m.kind(op).family() == crate::Family::View
                || matches!(
                    m.kind(op),
                    OpKind::Offset | OpKind::Broadcast | OpKind::Reshape | OpKind::Assume
                )
                || matches!(m.kind(op), OpKind::PtrToPtr | OpKind::Permute);
            keeps_base.then(|| m.operands(op)[0])
        };
        let address = m.optional(op, Role::Pointer).or(m.optional(op, Role::View));
        !self.read_only.is_empty()
            && std::iter::successors(address, source).any(|value| self.read_only.contains(&value))
    }

    /// Refuses a write to read-only memory.
    pub(super) fn check(&self, m: &Module, op: Op) -> Result<(), Diagnostic> {
        if m.kind(op).effects().writes() && self.is_read_only(m, op) {
            return Err(Diagnostic::new("it writes through a pointer that was declared `read_only`"));
        }
        Ok(())
    }

    /// Orders the ops, which are in `body`.
    pub(super) fn thread(self, m: &mut Module, body: Region) {
        let needs_order = |&op: &Op| m.is_attached(op) && (acts_as_write(m, op) || !self.is_read_only(m, op));
        let mut ops: Vec<_> = self.ops.iter().copied().filter(needs_order).collect();
        // Reads alone need no order, and an op with a token of its own matters only to those without.
        if !ops.iter().any(|&op| acts_as_write(m, op)) || ops.iter().all(|&op| m.token(op).is_some()) {
            ops.clear();
        }
        let mut holders = FxHashMap::default();
        for &op in &ops {
            m.ancestors(op).for_each(|holder| *holders.entry(holder).or_default() |= acts_as_write(m, op));
        }
        if !ops.is_empty() {
            Threader { m, ops: ops.into_iter().collect(), holders }.region(body, Order::default());
        }
    }
}

/// Whether later reads must wait for `op`. They must for a load that is not weak, which may be what tells that
/// another block's writes are done.
fn acts_as_write(m: &Module, op: Op) -> bool {
    m.kind(op).effects() != Effects::Read || m.memory_order(op) != MemoryOrder::Weak
}

/// What later ops have to wait for.
#[derive(Clone, Default)]
struct Order {
    /// The last write. Reads wait for this alone.
    write: Option<Value>,
    /// The reads since. A write waits for them too.
    reads: Vec<Value>,
}

struct Threader<'a> {
    m: &'a mut Module,
    ops: FxHashSet<Op>,
    /// The ops with regions that hold any of `ops`, and whether any of those writes.
    holders: FxHashMap<Op, bool>,
}

impl Threader<'_> {
    fn region(&mut self, region: Region, mut order: Order) {
        for op in self.m.ops(region).collect::<Vec<_>>() {
            let kind = self.m.kind(op);
            if self.ops.contains(&op) {
                let token = *self.m.results(op).last().expect("an op that takes a token gives one");
                order = match (self.m.token(op).is_some(), acts_as_write(self.m, op)) {
                    (true, writes) => self.note(op, token, writes, order),
                    (false, false) => {
                        self.m.set_group(op, Role::Token, order.write.as_slice());
                        order.reads.push(token);
                        order
                    }
                    (false, true) => {
                        let earlier = self.everything(&order, op);
                        self.m.set_group(op, Role::Token, earlier.as_slice());
                        Order { write: Some(token), reads: Vec::new() }
                    }
                };
            } else if let Some(&writes) = self.holders.get(&op) {
                order = self.holder(op, writes, order);
            } else if kind == OpKind::If {
                // It has no accesses, but may leave a loop that carries tokens.
                self.m.regions(op).to_vec().into_iter().for_each(|inner| self.region(inner, order.clone()));
            } else if let Some(&writes) = self.m.exit_target(op).and_then(|target| self.holders.get(&target))
            {
                self.pass(&order, writes, op);
            }
        }
    }

    /// `op` has a token of its own, and waits for nothing else. Later ops wait for it as well as for what they did.
    fn note(&mut self, op: Op, token: Value, writes: bool, mut order: Order) -> Order {
        let next = self.m.next_op(op).expect("a terminator follows every access");
        let joined = match order.write.filter(|&write| Some(write) != self.m.token(op)) {
            Some(write) => self.token_before(next, OpKind::JoinTokens, &[&[write, token]]),
            None => token,
        };
        if !writes || !order.reads.is_empty() {
            order.reads.push(joined);
        }
        Order { write: if writes { Some(joined) } else { order.write }, ..order }
    }

    /// A loop or branch carries a token for all accesses so far, and one for the last write if it has writes.
    fn holder(&mut self, op: Op, writes: bool, order: Order) -> Order {
        let carried = |mut add: Box<dyn FnMut() -> Value + '_>| Order {
            reads: vec![add()],
            write: if writes { Some(add()) } else { order.write },
        };
        for region in self.m.regions(op).to_vec() {
            let inner = match self.m.kind(op) {
                OpKind::If => order.clone(),
                _ => {
                    self.pass(&order, writes, op);
                    carried(Box::new(|| self.m.add_arg(region, Type::TOKEN)))
                }
            };
            self.region(region, inner);
        }
        carried(Box::new(|| self.m.add_result(op, Type::TOKEN)))
    }

    /// Appends the tokens of `order` to the values of a loop or terminator.
    fn pass(&mut self, order: &Order, writes: bool, op: Op) {
        let mut values = self.m.group(op, Role::Values).to_vec();
        let tokens = [self.everything(order, op), order.write];
        for token in &tokens[..1 + usize::from(writes)] {
            values.push(token.unwrap_or_else(|| self.token_before(op, OpKind::MakeToken, &[])));
        }
        self.m.set_group(op, Role::Values, &values);
    }

    /// A token that comes after all of `order`, for use by `op`.
    fn everything(&mut self, order: &Order, op: Op) -> Option<Value> {
        // The last of the reads comes after the write already.
        match order.reads[..] {
            [] => order.write,
            [read] => Some(read),
            _ => Some(self.token_before(op, OpKind::JoinTokens, &[&order.reads])),
        }
    }

    fn token_before(&mut self, anchor: Op, kind: OpKind, groups: &[&[Value]]) -> Value {
        let op = self.m.insert_new(anchor, kind, groups, &[], &[Type::TOKEN]);
        self.m.result(op)
    }
}
