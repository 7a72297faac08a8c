//! Token threading: gives memory ops the order in which they were written.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Effects, Module, Op, OpKind, Region, Role, Type, Value};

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

/// Orders `ops`, which are in `body` and have no token.
pub(super) fn thread(m: &mut Module, body: Region, ops: &[Op]) {
    let ops: FxHashSet<_> = ops.iter().copied().filter(|&op| m.is_attached(op)).collect();
    let mut holders = FxHashMap::default();
    for &op in &ops {
        m.ancestors(op)
            .for_each(|holder| *holders.entry(holder).or_default() |= m.kind(op).effects() != Effects::Read);
    }
    if !ops.is_empty() {
        Threader { m, ops, holders }.region(body, Order::default());
    }
}

impl Threader<'_> {
    fn region(&mut self, region: Region, mut order: Order) {
        for op in self.m.ops(region).collect::<Vec<_>>() {
            let kind = self.m.kind(op);
            if self.ops.contains(&op) {
                let token = *self.m.results(op).last().expect("an op that takes a token gives one");
                if kind.effects() == Effects::Read {
                    self.m.set_group(op, Role::Token, order.write.as_slice());
                    order.reads.push(token);
                } else {
                    let earlier = self.everything(&order, op);
                    self.m.set_group(op, Role::Token, earlier.as_slice());
                    order = Order { write: Some(token), reads: Vec::new() };
                }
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
        // Each of the reads comes after the write already.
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
