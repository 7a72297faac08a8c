//! Debug locations and scopes.

use std::sync::Arc;

use super::Parser;
use super::attrs::{self, Parsed};
use super::scanner::Result;
use crate::{DebugId, DebugNode, SourcePosition};

impl Parser<'_> {
    /// The `loc(...)` that may follow an op or argument.
    pub(super) fn trailing_location(&mut self) -> Result<DebugId> {
        if self.s.peek("loc") { self.debug_reference() } else { Ok(DebugId::UNKNOWN) }
    }

    fn debug_reference(&mut self) -> Result<DebugId> {
        let start = self.s.mark();
        match *self.attribute()? {
            Parsed::Debug(id) => Ok(id),
            _ => self.s.error_at(start, "expected a location or debug scope"),
        }
    }

    fn add_debug(&mut self, node: DebugNode) -> Result<DebugId> {
        self.check_count(self.m.debug_count(), "debug nodes").map(|()| self.m.intern_debug(node))
    }

    /// What stands inside `loc(...)`. Tile IR has no names, ranges or fusions: they become their first position.
    pub(super) fn location(&mut self) -> Result<DebugId> {
        let inner = |parser: &mut Self| parser.nested(Self::location);
        if self.s.peek("#") {
            return self.debug_reference();
        } else if self.s.eat("unknown") {
            return Ok(DebugId::UNKNOWN);
        } else if self.s.eat("callsite") {
            let callee = self.s.expect("(").and_then(|()| inner(self))?;
            let caller = self.s.expect("at").and_then(|()| inner(self))?;
            return self.s.expect(")").and_then(|()| self.add_debug(DebugNode::CallSite { callee, caller }));
        } else if self.s.eat("fused") {
            if self.s.eat("<") {
                self.attribute().and_then(|_| self.s.expect(">"))?;
            }
            let parts = self.list("[", "]", inner)?;
            return Ok(parts.into_iter().find(|&part| part != DebugId::UNKNOWN).unwrap_or(DebugId::UNKNOWN));
        } else if !self.s.peek("\"") {
            return self.s.expected("a location");
        }
        let file = self.s.string()?.into();
        if self.s.eat("(") {
            return inner(self).and_then(|named| self.s.expect(")").map(|()| named));
        } else if !self.s.eat(":") {
            return Ok(DebugId::UNKNOWN);
        }
        let line = self.s.digits("a line")?;
        let column = if self.s.eat(":") { self.s.digits("a column")? } else { 0 };
        if self.s.eat("to") {
            if self.s.peek_digit() {
                self.s.digits::<u32>("a line")?;
            }
            self.s.expect(":").and_then(|()| self.s.digits::<u32>("a column"))?;
        }
        self.add_debug(DebugNode::Location { position: SourcePosition { file, line, column }, scope: None })
    }

    /// What follows `#cuda_tile.NAME`, for a name that starts with `di_`.
    pub(super) fn debug_node(&mut self, start: usize, name: &str) -> Result<DebugId> {
        let node = match name {
            "di_file" => {
                let name = self.s.expect("<").and_then(|()| self.s.string())?.into();
                let directory = self.s.expect("in").and_then(|()| self.s.string())?.into();
                self.s.expect(">").map(|()| DebugNode::File { name, directory })?
            }
            "di_loc" => {
                let location = self.s.expect("<").and_then(|()| self.debug_reference())?;
                let scope = Some(self.s.expect("in").and_then(|()| self.debug_reference())?);
                let DebugNode::Location { position, scope: None } = self.m.debug_node(location).clone()
                else {
                    return self.s.error_at(start, "di_loc needs a location with a file, line and column");
                };
                self.expand(start, position.file.len())?;
                self.s.expect(">").map(|()| DebugNode::Location { position, scope })?
            }
            _ => {
                let fields = self.list("<", ">", Self::named)?;
                self.expand(start, fields.iter().map(|field| field.value.size()).sum())?;
                scope(name, &fields)
                    .or_else(|problem| self.s.error_at(start, format_args!("{name}: {problem}")))?
            }
        };
        self.add_debug(node)
    }
}

fn scope(name: &str, fields: &[attrs::Named]) -> std::result::Result<DebugNode, String> {
    let node = |field| match attrs::find(fields, field) {
        Some(Parsed::Debug(id)) => Ok(*id),
        _ => Err(format!("expected a debug node for `{field}`")),
    };
    let text = |field| match attrs::find(fields, field) {
        Some(Parsed::String(text)) => Ok(Arc::clone(text)),
        _ => Err(format!("expected a string for `{field}`")),
    };
    let number = |field| attrs::find(fields, field).map_or(Ok(0), |number| number.integer(field));
    Ok(match name {
        "di_compile_unit" => DebugNode::CompileUnit { file: node("file")? },
        "di_lexical_block" => DebugNode::LexicalBlock {
            scope: node("scope")?,
            file: node("file")?,
            line: number("line")?,
            column: number("column")?,
        },
        "di_subprogram" => DebugNode::Subprogram {
            file: node("file")?,
            line: number("line")?,
            name: text("name")?,
            linkage_name: text("linkageName")?,
            unit: node("compileUnit")?,
            scope_line: number("scopeLine")?,
            is_declaration: attrs::find(fields, "flags")
                .map(|flags| flags.code(&["declaration"]))
                .transpose()?
                .is_some(),
        },
        _ => return Err("there is no such attribute".into()),
    })
}
