//! What the ops of one region need from each other, and which of them therefore wait for an MMA.

use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Reversed, Walker};
use rustc_hash::{FxBuildHasher, FxHashSet};
use tegula_ir::{Module, Op, Region};
use tegula_passes::analysis::flow::{ancestor_in, is_mma};

/// The position of `acc` among an MMA's operands.
pub(crate) const ACC: usize = 2;

pub(crate) struct Dependences {
    /// From each op to those that use its results, tokens included, themselves or in their regions.
    graph: DiGraphMap<Op, (), FxBuildHasher>,
    waiting: FxHashSet<Op>,
}

impl Dependences {
    pub fn of(m: &Module, region: Region) -> Dependences {
        let (mut graph, mut waiting) = (DiGraphMap::default(), FxHashSet::default());
        for op in m.ops(region) {
            graph.add_node(op);
            for usage in m.results(op).iter().flat_map(|&result| m.uses(result)) {
                let Some(user) = ancestor_in(m, usage.op, region) else { continue };
                graph.add_edge(op, user, ());
                // The tensor cores keep MMAs on one accumulator in order by themselves.
                let passes_on = (is_mma(m, user) && usage.index == ACC) || user == m.terminator(region);
                waiting.extend((is_mma(m, op) && !passes_on).then_some(user));
            }
        }
        Dependences { graph, waiting }
    }

    /// Whether `op` reads the result of an MMA of the region.
    pub fn waits(&self, op: Op) -> bool {
        self.waiting.contains(&op)
    }

    /// `op`, and all that it needs.
    pub fn ancestors(&self, op: Op) -> FxHashSet<Op> {
        Dfs::new(&self.graph, op).iter(Reversed(&self.graph)).collect()
    }
}
