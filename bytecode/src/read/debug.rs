//! The debug section: for each function a list of locations, its own and then one for each op.

use tegula_ir::{DebugId, DebugNode, SourcePosition, Version, limits};

use super::Reader;
use super::cursor::{Array, Cursor, Result, Table};
use crate::format::debug_tag;

#[derive(Default)]
pub(super) struct DebugSection<'a> {
    /// Where each function's list starts in `locations`.
    starts: Array<'a>,
    locations: Array<'a>,
    nodes: Table<'a>,
    /// The entries of `nodes` that have been read.
    ids: Vec<Option<DebugId>>,
    /// The rest of the current function's list.
    current: Option<Cursor<'a>>,
}

impl<'a> DebugSection<'a> {
    pub(super) fn new(section: Option<Cursor<'a>>) -> Result<Self> {
        let Some(mut at) = section else { return Ok(Self::default()) };
        let starts = at.array(4, limits::MAX_TABLE_ENTRIES, "functions")?;
        let locations = at.array(8, limits::MAX_OPS + limits::MAX_TABLE_ENTRIES, "locations")?;
        let nodes = at.table(4, "debug nodes")?;
        Ok(Self { starts, locations, nodes, ids: vec![None; nodes.len()], current: None })
    }

    /// Reads which list a function has: they count from 1, and 0 is none.
    pub(super) fn start_function(&mut self, at: &mut Cursor) -> Result<()> {
        self.current = None;
        if self.starts.len == 0 {
            at.varint()?;
        } else if let Some(list) = at.below(self.starts.len + 1, "a debug list")?.checked_sub(1) {
            self.current = Some(self.locations.from(self.starts.get(list)? as usize)?);
        }
        Ok(())
    }

    /// The next node index of the current function, and where it stands.
    pub(super) fn next_index(&mut self) -> Result<Option<(u64, Cursor<'a>)>> {
        let Some(list) = &mut self.current else { return Ok(None) };
        let at = *list;
        if at.is_empty() {
            return at.error("the debug section has fewer locations than there are ops");
        }
        Ok(Some((list.fixed(8)? as u64, at)))
    }
}

impl Reader<'_> {
    /// Nodes count from 1, and 0 is the unknown location.
    pub(super) fn debug_node(&mut self, index: u64, at: &Cursor, depth: usize) -> Result<DebugId> {
        let Some(index) = (index as usize).checked_sub(1) else { return Ok(DebugId::UNKNOWN) };
        match self.debug.ids.get(index) {
            Some(Some(id)) => return Ok(*id),
            // Call sites, a location, blocks, then a subprogram, its unit and that one's file.
            Some(None) if depth < 2 * limits::MAX_DEBUG_DEPTH + 4 => {}
            Some(None) => {
                let limit = limits::MAX_DEBUG_DEPTH;
                return at
                    .error(format_args!("debug nodes form a cycle, or nest over the limit of {limit} deep"));
            }
            None => return at.error(format_args!("there is no debug node {}", index + 1)),
        }
        let mut entry = self.debug.nodes.entry(index)?;
        let node = self.decode_debug_node(&mut entry, depth)?;
        entry.finish("a debug node")?;
        let id = self.module.intern_debug(node);
        self.debug.ids[index] = Some(id);
        Ok(id)
    }

    fn decode_debug_node(&mut self, at: &mut Cursor, depth: usize) -> Result<DebugNode> {
        let start = *at;
        let child = |reader: &mut Self, at: &mut Cursor| reader.debug_node(at.varint()?, &start, depth + 1);
        Ok(match at.byte()? {
            debug_tag::UNKNOWN => DebugNode::Unknown,
            debug_tag::COMPILE_UNIT => DebugNode::CompileUnit { file: child(self, at)? },
            debug_tag::FILE => DebugNode::File { name: self.string(at)?, directory: self.string(at)? },
            debug_tag::CALL_SITE => {
                DebugNode::CallSite { callee: child(self, at)?, caller: child(self, at)? }
            }
            debug_tag::LEXICAL_BLOCK => DebugNode::LexicalBlock {
                scope: child(self, at)?,
                file: child(self, at)?,
                line: at.u32("a line")?,
                column: at.u32("a column")?,
            },
            debug_tag::LOCATION => DebugNode::Location {
                scope: Some(child(self, at)?),
                position: SourcePosition {
                    file: self.string(at)?,
                    line: at.u32("a line")?,
                    column: at.u32("a column")?,
                },
            },
            debug_tag::SUBPROGRAM => DebugNode::Subprogram {
                file: child(self, at)?,
                line: at.u32("a line")?,
                name: self.string(at)?,
                linkage_name: self.string(at)?,
                unit: child(self, at)?,
                scope_line: at.u32("a line")?,
                is_declaration: self.version >= Version::V13_5 && at.below(2, "a subprogram's flags")? == 1,
            },
            tag => return start.error(format_args!("unknown debug node tag {tag}")),
        })
    }
}
