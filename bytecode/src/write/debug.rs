//! The debug section.
//!
//! Bytecode has no location without a scope, while the builder and text do. Those get the subprogram of their
//! entry, and an entry with none gets one made from its name and first position.

use rustc_hash::FxHashMap;
use tegula_ir::{DebugId, DebugNode, Entry, SourcePosition, Version};

use super::Writer;
use super::encoder::{Encode, Table};
use crate::format::debug_tag;

#[derive(Default)]
pub(super) struct DebugSection {
    /// Where each function's list starts in `locations`.
    starts: Vec<u32>,
    locations: Vec<u32>,
    pub(super) nodes: Table,
    /// The nodes written for the current function.
    numbers: FxHashMap<DebugId, u64>,
    /// The subprogram of the current function; `None` if it has no locations.
    subprogram: Option<u64>,
}

impl DebugSection {
    /// `None` if no function has a location.
    pub(super) fn encode(&self) -> Option<Vec<u8>> {
        (!self.starts.is_empty()).then(|| {
            let mut out = Vec::new();
            out.array(4, &self.starts);
            out.array(8, &self.locations);
            self.nodes.encode(4, out)
        })
    }
}

impl Writer<'_> {
    /// Starts the list of `entry`, and gives its number: from 1, or 0 if it needs none.
    pub(super) fn start_locations(&mut self, entry: &Entry) -> usize {
        let m = self.m;
        self.debug.numbers = FxHashMap::default();
        self.debug.subprogram = None;
        let mut locations =
            std::iter::once(entry.location).chain(m.walk(entry.body).map(|op| m.location(op)));
        let Some(first) = locations.find_map(|location| m.position_of(location)) else { return 0 };
        let subprogram = match *m.debug_node(entry.location) {
            DebugNode::Location { scope: Some(scope), .. } => self.node(scope),
            _ => {
                let file = self.file(&first.file, "");
                let unit = self.add_node(debug_tag::COMPILE_UNIT, &[file]);
                self.subprogram([file, unit], [first.line; 2], [&entry.name; 2], false)
            }
        };
        self.debug.subprogram = Some(subprogram);
        self.debug.starts.push(self.debug.locations.len() as u32);
        let own = self.position(m.position_of(entry.location).unwrap_or(first), subprogram);
        self.debug.locations.push(own as u32);
        self.debug.starts.len()
    }

    /// Adds the location of the next op to the list, if there is one.
    #[inline]
    pub(super) fn add_location(&mut self, location: DebugId) {
        if self.debug.subprogram.is_some() {
            let number = self.node(location);
            self.debug.locations.push(number as u32);
        }
    }

    fn add_node(&mut self, tag: u8, fields: &[u64]) -> u64 {
        let mut entry = vec![tag];
        fields.iter().for_each(|&field| entry.varint(field));
        self.debug.nodes.index(&entry) + 1
    }

    fn file(&mut self, name: &str, directory: &str) -> u64 {
        let fields = [name, directory].map(|text| self.string_index(text));
        self.add_node(debug_tag::FILE, &fields)
    }

    fn subprogram(
        &mut self,
        [file, unit]: [u64; 2],
        [line, scope_line]: [u32; 2],
        names: [&str; 2],
        is_declaration: bool,
    ) -> u64 {
        let [name, linkage_name] = names.map(|name| self.string_index(name));
        let fields = [file, line.into(), name, linkage_name, unit, scope_line.into(), is_declaration.into()];
        self.add_node(debug_tag::SUBPROGRAM, &fields[..if self.version >= Version::V13_5 { 7 } else { 6 }])
    }

    fn position(&mut self, position: &SourcePosition, scope: u64) -> u64 {
        let file = self.string_index(&position.file);
        self.add_node(debug_tag::LOCATION, &[scope, file, position.line.into(), position.column.into()])
    }

    fn node(&mut self, id: DebugId) -> u64 {
        if let Some(&number) = self.debug.numbers.get(&id) {
            return number;
        }
        let node = self.m.debug_node(id);
        let children: Vec<_> = node.children().map(|child| self.node(child)).collect();
        let number = match node {
            DebugNode::Location { position, .. } => {
                self.position(position, children.first().copied().or(self.debug.subprogram).unwrap_or(0))
            }
            DebugNode::CallSite { .. } => self.add_node(debug_tag::CALL_SITE, &children),
            DebugNode::File { name, directory } => self.file(name, directory),
            DebugNode::CompileUnit { .. } => self.add_node(debug_tag::COMPILE_UNIT, &children),
            DebugNode::Subprogram { line, name, linkage_name, scope_line, is_declaration, .. } => self
                .subprogram(
                    [children[0], children[1]],
                    [*line, *scope_line],
                    [name, linkage_name],
                    *is_declaration,
                ),
            &DebugNode::LexicalBlock { line, column, .. } => self
                .add_node(debug_tag::LEXICAL_BLOCK, &[children[0], children[1], line.into(), column.into()]),
            _unknown => 0,
        };
        self.debug.numbers.insert(id, number);
        number
    }
}
