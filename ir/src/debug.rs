//! Debug information: source locations and the scopes that they lie in.

use std::sync::Arc;

use crate::arena::handle;
use crate::{Module, Op, Origin, SourcePosition};

handle! {
    /// A [`DebugNode`] interned in a module. A node refers only to nodes with lower indices.
    DebugId
}

impl DebugId {
    /// The unknown location, in every module.
    pub const UNKNOWN: DebugId = DebugId(0);
}

/// A location or a scope.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DebugNode {
    /// No location.
    Unknown,
    /// A position in a source file.
    Location {
        /// The file, line and column.
        position: SourcePosition,
        /// The subprogram or lexical block around it.
        scope: Option<DebugId>,
    },
    /// A location in an inlined function.
    CallSite {
        /// The location inside the function.
        callee: DebugId,
        /// The location of the call.
        caller: DebugId,
    },
    /// A source file.
    File {
        /// Its name.
        name: Arc<str>,
        /// Its directory.
        directory: Arc<str>,
    },
    /// A translation unit.
    CompileUnit {
        /// Its main file.
        file: DebugId,
    },
    /// A source function.
    Subprogram {
        /// The file that declares it.
        file: DebugId,
        /// The line that declares it.
        line: u32,
        /// Its name in the source.
        name: Arc<str>,
        /// Its symbol.
        linkage_name: Arc<str>,
        /// Its translation unit.
        unit: DebugId,
        /// The line where its body starts.
        scope_line: u32,
        /// Whether its translation unit only declares it.
        is_declaration: bool,
    },
    /// A block inside a function.
    LexicalBlock {
        /// The subprogram or block around it.
        scope: DebugId,
        /// The file where it starts.
        file: DebugId,
        /// The line where it starts.
        line: u32,
        /// The column where it starts.
        column: u32,
    },
}

impl DebugNode {
    /// The nodes that this one refers to.
    pub fn children(&self) -> impl DoubleEndedIterator<Item = DebugId> + use<> {
        let children = match *self {
            Self::Unknown | Self::File { .. } => [None, None],
            Self::Location { scope, .. } => [scope, None],
            Self::CallSite { callee, caller } => [Some(callee), Some(caller)],
            Self::CompileUnit { file } => [Some(file), None],
            Self::Subprogram { file, unit, .. } => [Some(file), Some(unit)],
            Self::LexicalBlock { scope, file, .. } => [Some(scope), Some(file)],
        };
        children.into_iter().flatten()
    }
}

impl Module {
    /// Every node but the unknown location that entries and ops refer to, in the order of first use, and each
    /// after those that it refers to.
    #[doc(hidden)]
    pub fn used_debug_nodes(&self) -> Vec<DebugId> {
        let mut seen = vec![false; self.debug_count()];
        seen[DebugId::UNKNOWN.index()] = true;
        let (mut order, mut path) = (Vec::new(), Vec::new());
        for entry in self.entries() {
            for root in
                std::iter::once(entry.location).chain(self.walk(entry.body).map(|op| self.location(op)))
            {
                path.extend((!seen[root.index()]).then_some(root));
                while let Some(&node) = path.last() {
                    seen[node.index()] = true;
                    match self.debug_node(node).children().find(|child| !seen[child.index()]) {
                        Some(child) => path.push(child),
                        None => order.extend(path.pop()),
                    }
                }
            }
        }
        order
    }

    /// Interns a location or scope.
    pub fn intern_debug(&mut self, node: DebugNode) -> DebugId {
        DebugId(self.debug.intern(node))
    }

    /// What `id` stands for.
    pub fn debug_node(&self, id: DebugId) -> &DebugNode {
        self.debug.get(id.0)
    }

    /// One more than the greatest [`DebugId`] index.
    pub fn debug_count(&self) -> usize {
        self.debug.len()
    }

    /// The innermost position of a location: for a call site, the one in the inlined function.
    pub fn position_of(&self, mut location: DebugId) -> Option<&SourcePosition> {
        loop {
            match self.debug_node(location) {
                DebugNode::Location { position, .. } => return Some(position),
                DebugNode::CallSite { callee, .. } => location = *callee,
                _ => return None,
            }
        }
    }

    /// The source line of `op`: its debug location, or else its place in the text that it was parsed from.
    pub fn source_position(&self, op: Op) -> Option<SourcePosition> {
        self.position_of(self.location(op)).cloned().or_else(|| match self.origin(op) {
            Origin::Text { line, column } => {
                Some(SourcePosition { file: self.source_name.clone()?, line, column })
            }
            _ => None,
        })
    }
}
