//! Token simplification.

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::Dfs;
use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::{Module, Op, OpKind, Role, Value};

/// How many earlier tokens are searched for each operand of a join. It keeps the pass linear.
const SEARCH_STEPS: usize = 64;
/// A join in a join is taken apart if it has at most this many operands.
const MAX_FLATTENED: usize = 8;

/// Each token, with an edge to each that it directly waits for.
#[derive(Default)]
struct Order {
    graph: DiGraph<(), ()>,
    nodes: FxHashMap<Value, NodeIndex>,
}

impl Order {
    fn node(&mut self, token: Value) -> NodeIndex {
        *self.nodes.entry(token).or_insert_with(|| self.graph.add_node(()))
    }

    fn add(&mut self, token: Value, earlier: &[Value]) {
        let node = self.node(token);
        for &earlier in earlier.iter().take(SEARCH_STEPS) {
            let earlier = self.node(earlier);
            self.graph.add_edge(node, earlier, ());
        }
    }

    /// `tokens` without repeats, and without those that another of them waits for.
    fn latest(&mut self, mut tokens: Vec<Value>) -> Vec<Value> {
        let nodes: Vec<_> = tokens.iter().map(|&token| self.node(token)).collect();
        let earlier = nodes.iter().flat_map(|&node| self.graph.neighbors(node)).collect();
        let mut search = Dfs::from_parts(earlier, FxHashSet::default());
        for _ in 0..SEARCH_STEPS * tokens.len() {
            if search.next(&self.graph).is_none() {
                break;
            }
        }
        tokens.retain(|token| search.discovered.insert(self.nodes[token]));
        tokens
    }
}

/// Removes from each `join_tokens` the operands that order nothing more: fresh tokens, repeats, and those that
/// another operand already waits for. A join of one token is that token, and no op waits for a fresh one.
pub fn simplify_tokens(module: &mut Module) {
    let (m, mut order) = (module, Order::default());
    for op in m.walk_all().collect::<Vec<_>>() {
        if m.kind(op) == OpKind::JoinTokens {
            join(m, op, &mut order);
        } else if let Some(token) = m.token(op) {
            order.add(*m.results(op).last().expect("an op that takes a token gives one"), &[token]);
            if is_fresh(m, token) && m.kind(op) != OpKind::MemoryFenceAlias {
                m.set_group(op, Role::Token, &[]);
            }
        }
    }
}

fn is_fresh(m: &Module, token: Value) -> bool {
    m.def_op(token).is_some_and(|op| m.kind(op) == OpKind::MakeToken)
}

fn join(m: &mut Module, op: Op, order: &mut Order) {
    let parts = m.operands(op).iter().flat_map(|token| match m.def_op(*token) {
        Some(inner) if m.kind(inner) == OpKind::JoinTokens && m.operands(inner).len() <= MAX_FLATTENED => {
            m.operands(inner)
        }
        _ => std::slice::from_ref(token),
    });
    match order.latest(parts.copied().filter(|&token| !is_fresh(m, token)).collect())[..] {
        [] => m.replace(op, &[m.operands(op)[0]]),
        [only] => m.replace(op, &[only]),
        ref tokens => {
            m.set_group(op, Role::Values, tokens);
            order.add(m.result(op), tokens);
        }
    }
}
