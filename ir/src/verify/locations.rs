//! Rules of debug information.

use std::mem::discriminant;

use super::rules::Checked;
use crate::limits::MAX_DEBUG_DEPTH;
use crate::{DebugId, DebugNode, Entry, Module, Op};

#[derive(Clone, Copy)]
struct Facts {
    /// What is wrong with the node, or with one that it refers to.
    problem: Option<&'static str>,
    /// How many call sites are inside this call site, or blocks around this block.
    depth: usize,
    /// The subprogram that it lies in; for a call site, the outermost caller's.
    subprogram: Option<DebugId>,
}

/// What is known of each debug node.
pub(super) struct Locations(Vec<Facts>);

fn is_location(node: &DebugNode) -> bool {
    matches!(node, DebugNode::Unknown | DebugNode::Location { .. } | DebugNode::CallSite { .. })
}

impl Locations {
    pub(super) fn new(m: &Module) -> Self {
        let is_file = |id| matches!(m.debug_node(id), DebugNode::File { .. });
        let is_unit = |id| matches!(m.debug_node(id), DebugNode::CompileUnit { .. });
        let is_scope =
            |id| matches!(m.debug_node(id), DebugNode::Subprogram { .. } | DebugNode::LexicalBlock { .. });
        let mut all: Vec<Facts> = Vec::with_capacity(m.debug_count());
        for id in (0..m.debug_count() as u32).map(DebugId) {
            let node = m.debug_node(id);
            let within = |parent: DebugId| all[parent.index()].subprogram;
            let (is_sound, subprogram) = match *node {
                DebugNode::Unknown | DebugNode::File { .. } => (true, None),
                DebugNode::Location { scope, .. } => (scope.is_none_or(is_scope), scope.and_then(within)),
                DebugNode::CallSite { caller, .. } => {
                    (node.children().all(|id| is_location(m.debug_node(id))), within(caller))
                }
                DebugNode::CompileUnit { file } => (is_file(file), None),
                DebugNode::Subprogram { file, unit, .. } => (is_file(file) && is_unit(unit), Some(id)),
                DebugNode::LexicalBlock { scope, file, .. } => {
                    (is_scope(scope) && is_file(file), within(scope))
                }
            };
            let is_alike = |child: &DebugId| discriminant(m.debug_node(*child)) == discriminant(node);
            let depth =
                node.children().filter(is_alike).map(|child| all[child.index()].depth + 1).max().unwrap_or(0);
            let problem = (node.children().find_map(|child| all[child.index()].problem))
                .or((!is_sound).then_some("refers to a debug node of the wrong kind"))
                .or((depth >= MAX_DEBUG_DEPTH).then_some("nests scopes and call sites over the limit"));
            all.push(Facts { problem, depth, subprogram });
        }
        Self(all)
    }

    fn subprogram(&self, m: &Module, location: DebugId) -> Checked<Option<DebugId>> {
        ensure!(is_location(m.debug_node(location)), "its debug location is a file or scope, not a location");
        let facts = self.0[location.index()];
        facts.problem.map_or(Ok(facts.subprogram), |problem| Err(format!("its debug location {problem}")))
    }

    pub(super) fn check_entry(&self, m: &Module, entry: &Entry) -> Checked {
        self.subprogram(m, entry.location)?;
        match m.debug_node(entry.location) {
            DebugNode::CallSite { .. } => Err("its debug location cannot be a call site".into()),
            DebugNode::Location { scope: Some(scope), .. } => match m.debug_node(*scope) {
                DebugNode::Subprogram { linkage_name, .. } if *linkage_name == entry.name => Ok(()),
                _ => {
                    Err("its debug scope must be a subprogram whose linkage name is the entry's name".into())
                }
            },
            _ => Ok(()),
        }
    }

    pub(super) fn check_op(&self, m: &Module, entry: &Entry, op: Op) -> Checked {
        let found = self.subprogram(m, m.location(op))?;
        let fits = found.is_none() || found == self.0[entry.location.index()].subprogram;
        ensure!(fits, "its debug scope must lie in the subprogram of its entry");
        Ok(())
    }
}
