//! The registers that a basic block needs in several orders of its instructions.
//!
//! The emitter finishes one op for a whole tile before it starts the next, so far more is live in its order than in the
//! one that the assembler finds when registers are short.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Inst, Op, Reg};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    AsWritten,
    /// As written, but an instruction that frees as many registers as it takes goes as soon as it can.
    Eager,
    /// The same, and any other waits until an effect or a result of the block needs it.
    Lazy,
}

type Indices = SmallVec<[usize; 4]>;

/// What a register holds from one write to the next.
struct Value {
    words: u32,
    writer: Option<usize>,
    readers: Indices,
    is_live_out: bool,
}

#[derive(Default)]
struct Node {
    reads: Indices,
    writes: Indices,
    /// The nodes that must come before it, and after it.
    predecessors: Indices,
    successors: Indices,
    has_effect: bool,
}

/// The dependences among the instructions of one block.
#[derive(Default)]
pub(super) struct Graph {
    values: Vec<Value>,
    nodes: Vec<Node>,
}

impl Graph {
    /// `words` is how many of the machine's registers one takes.
    pub fn new(insts: &[Inst], live_out: &[Reg], words: impl Fn(Reg) -> u32) -> Graph {
        let (mut graph, mut current) = (Graph::default(), FxHashMap::<Reg, usize>::default());
        let (mut last_effect, mut loads) = (None, Vec::new());
        for inst in insts {
            let mut node = Node { has_effect: inst.op.has_effect(), ..Node::default() };
            for reg in inst.reads() {
                node.reads.push(*current.entry(reg).or_insert_with(|| graph.add_value(words(reg), None)));
            }
            if inst.guard.is_some() {
                node.reads.extend(inst.dst.iter().filter_map(|reg| current.get(reg).copied()));
            } else if let (Op::Mov | Op::Split, &[source]) = (inst.op, &node.reads[..])
                && graph.values[source].words > 0
            {
                // A copy or a half stays where it is.
                current.extend(inst.dst.iter().map(|&reg| (reg, source)));
                continue;
            }
            let at = graph.nodes.len();
            node.reads.sort_unstable();
            node.reads.dedup();
            for &value in &node.reads {
                graph.values[value].readers.push(at);
                node.predecessors.extend(graph.values[value].writer);
            }
            node.writes.extend(inst.dst.iter().map(|&reg| graph.add_value(words(reg), Some(at))));
            current.extend(inst.dst.iter().copied().zip(node.writes.iter().copied()));
            // Effects keep their order, and a load stays between the same two.
            if node.has_effect {
                node.predecessors.extend(last_effect.replace(at).into_iter().chain(loads.drain(..)));
            } else if matches!(inst.op, Op::Ld { .. } | Op::Ldmatrix { .. }) {
                node.predecessors.extend(last_effect);
                loads.push(at);
            }
            node.predecessors.iter().for_each(|&earlier| graph.nodes[earlier].successors.push(at));
            graph.nodes.push(node);
        }
        for &reg in live_out {
            let value = current.get(&reg).copied().unwrap_or_else(|| graph.add_value(words(reg), None));
            graph.values[value].is_live_out = true;
        }
        graph
    }

    fn add_value(&mut self, words: u32, writer: Option<usize>) -> usize {
        self.values.push(Value { words, writer, readers: Indices::new(), is_live_out: false });
        self.values.len() - 1
    }

    /// The most registers that are live at once.
    pub fn peak(&self, order: Order) -> u32 {
        let live = self.values.iter().filter(|value| value.writer.is_none()).map(|value| value.words).sum();
        let mut run = Run {
            graph: self,
            is_eager: order != Order::AsWritten,
            reads_left: self
                .values
                .iter()
                .map(|value| value.readers.len() + usize::from(value.is_live_out))
                .collect(),
            waits: self.nodes.iter().map(|node| Some(node.predecessors.len())).collect(),
            live,
            peak: live,
        };
        for (at, node) in self.nodes.iter().enumerate() {
            if order != Order::Lazy || node.has_effect || node.successors.is_empty() {
                run.demand(at);
            }
        }
        run.peak
    }
}

struct Run<'a> {
    graph: &'a Graph,
    is_eager: bool,
    reads_left: Vec<usize>,
    /// For each node, its predecessors that have not been issued; `None` once it has been itself.
    waits: Vec<Option<usize>>,
    live: u32,
    peak: u32,
}

impl Run<'_> {
    /// Issues a node after all that it depends on, depth first.
    fn demand(&mut self, root: usize) {
        let mut stack = SmallVec::<[_; 16]>::from_slice(&[(root, 0)]);
        while let Some((at, next)) = stack.pop() {
            match self.waits[at] {
                None => {}
                Some(0) => self.issue(at),
                Some(_) => stack.extend([(at, next + 1), (self.graph.nodes[at].predecessors[next], 0)]),
            }
        }
    }

    fn issue(&mut self, demanded: usize) {
        let (Graph { values, nodes }, mut candidates) = (self.graph, Indices::from_slice(&[demanded]));
        while let Some(at) = candidates.pop() {
            let node = &nodes[at];
            if self.waits[at] != Some(0) {
                continue;
            }
            let words = |all: &Indices, counts: fn(usize) -> bool| -> u32 {
                all.iter()
                    .filter(|&&value| counts(self.reads_left[value]))
                    .map(|&value| values[value].words)
                    .sum()
            };
            let (freed, taken) = (words(&node.reads, |left| left == 1), words(&node.writes, |left| left > 0));
            if at != demanded && !(self.is_eager && taken <= freed) {
                continue;
            }
            self.waits[at] = None;
            self.live = self.live + taken - freed;
            self.peak = self.peak.max(self.live);
            for &value in &node.reads {
                self.reads_left[value] -= 1;
                if self.reads_left[value] == 1 {
                    candidates.extend_from_slice(&values[value].readers);
                }
            }
            for &later in &node.successors {
                self.waits[later] = self.waits[later].map(|waits| waits - 1);
                candidates.push(later);
            }
        }
    }
}
