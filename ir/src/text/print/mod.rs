//! The printer. It takes any module, verified or not.

mod ops;
mod types;

use std::fmt::{self, Display, Write};

pub(crate) use self::types::joined;
use self::types::{dense, name, quoted};
use crate::{DebugId, DebugNode, Entry, Global, Module, Op, Type, Value, Visibility};

/// The names that the text form gives to a module's values.
///
/// Each entry has parameters `%arg0`, `%arg1` and so on, and numbers all else from `%0`.
#[derive(Clone, Debug)]
pub struct ValueNames(Vec<Name>);

#[derive(Clone, Copy, Debug)]
enum Name {
    /// The value is in no entry.
    Missing,
    Parameter(u32),
    Local(u32),
}

impl ValueNames {
    /// Names every value of `module`.
    pub fn new(module: &Module) -> Self {
        let mut names = vec![Name::Missing; module.value_count()];
        for entry in module.entries() {
            for (parameter, number) in module.args(entry.body).iter().zip(0..) {
                names[parameter.index()] = Name::Parameter(number);
            }
            let locals = module.walk(entry.body).flat_map(|op| {
                module
                    .results(op)
                    .iter()
                    .chain(module.regions(op).iter().flat_map(|&region| module.args(region)))
            });
            for (local, number) in locals.zip(0..) {
                names[local.index()] = Name::Local(number);
            }
        }
        Self(names)
    }

    /// The name of `value`, with its `%`.
    pub fn of(&self, value: Value) -> String {
        let mut name = String::new();
        self.push(&mut name, value);
        name
    }

    fn push(&self, out: &mut String, value: Value) {
        let (prefix, number) = match self.0.get(value.index()) {
            Some(Name::Local(number)) => ("%", *number),
            Some(Name::Parameter(number)) => ("%arg", *number),
            Some(Name::Missing) | None => ("%undefined", value.0),
        };
        out.push_str(prefix);
        // `write!` would take most of the printer's time here.
        let mut unit = 10u32.pow(number.checked_ilog10().unwrap_or(0));
        while unit > 0 {
            out.push(char::from(b'0' + (number / unit % 10) as u8));
            unit /= 10;
        }
    }
}

/// A module as text, with options. See [`Module::display`].
#[derive(Clone, Copy)]
pub struct Printed<'m> {
    module: &'m Module,
    locations: bool,
}

impl Printed<'_> {
    /// Whether to print debug locations and scopes; the default is not to.
    #[must_use]
    pub fn locations(self, locations: bool) -> Self {
        Self { locations, ..self }
    }
}

impl Display for Printed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = ValueNames::new(self.module);
        let mut printer = Printer::new(self.module, &names, Some(f));
        printer.module(self.locations)?;
        printer.flush()
    }
}

impl Module {
    /// The text form, to print with options: `module.display().locations(true).to_string()`.
    /// The module's own `Display` prints it with none.
    pub fn display(&self) -> Printed<'_> {
        Printed { module: self, locations: false }
    }

    /// The text of one op on one line, without the contents of its regions.
    pub fn op_text(&self, op: Op, names: &ValueNames) -> String {
        let mut printer = Printer::new(self, names, None);
        printer.op(op).expect("a string takes any text");
        printer.out
    }
}

impl Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.display().fmt(f)
    }
}

struct Printer<'a> {
    module: &'a Module,
    names: &'a ValueNames,
    /// The text that is not yet in `sink`.
    out: String,
    /// `None` when printing one op without its regions.
    sink: Option<&'a mut dyn Write>,
    depth: usize,
    type_texts: rustc_hash::FxHashMap<Type, String>,
    /// The number of each debug node's alias; empty when locations are not printed.
    aliases: Vec<u32>,
}

impl<'a> Printer<'a> {
    fn new(module: &'a Module, names: &'a ValueNames, sink: Option<&'a mut dyn Write>) -> Self {
        let (out, type_texts, aliases) = Default::default();
        Self { module, names, out, sink, depth: 0, type_texts, aliases }
    }

    fn flush(&mut self) -> fmt::Result {
        if let Some(sink) = &mut self.sink {
            sink.write_str(&self.out)?;
            self.out.clear();
        }
        Ok(())
    }

    fn new_line(&mut self) -> fmt::Result {
        if self.out.len() > 1 << 16 {
            self.flush()?;
        }
        self.out.push('\n');
        (0..self.depth).for_each(|_| self.out.push_str("  "));
        Ok(())
    }

    fn module(&mut self, locations: bool) -> fmt::Result {
        let module = self.module;
        let nodes = if locations { module.used_debug_nodes() } else { Vec::new() };
        if locations {
            self.aliases = vec![0; module.debug_count()];
            nodes.iter().zip(0..).for_each(|(node, number)| self.aliases[node.index()] = number);
        }
        write!(self.out, "cuda_tile.module @{}", name(&module.name))?;
        if let Some(producer) = &module.producer {
            write!(self.out, " attributes {{producer = {}}}", quoted(producer))?;
        }
        self.out.push_str(" {");
        self.depth += 1;
        module.globals().iter().try_for_each(|global| self.global(global))?;
        module.entries().iter().try_for_each(|entry| self.entry(entry))?;
        self.depth -= 1;
        self.out.push_str("\n}");
        nodes.into_iter().try_for_each(|node| self.debug_node(node))?;
        self.new_line()
    }

    fn global(&mut self, global: &Global) -> fmt::Result {
        self.new_line()?;
        let private = if global.visibility == Visibility::Private { " private" } else { "" };
        let constant = if global.constant { " constant" } else { "" };
        write!(self.out, "global{private}{constant} @{}", name(&global.name))?;
        if global.alignment != 0 {
            write!(self.out, " alignment = {}", global.alignment)?;
        }
        let ty = self.module.type_data(global.ty);
        write!(self.out, " {} : {ty}", dense(&global.value, ty.shape()))
    }

    fn entry(&mut self, entry: &Entry) -> fmt::Result {
        self.new_line()?;
        let keyword = if entry.results.is_some() { "testing$func" } else { "entry" };
        write!(self.out, "{keyword} @{}", name(&entry.name))?;
        // The types of views are long.
        let has_views =
            self.module.args(entry.body).iter().any(|&arg| self.module.tensor_view(arg).is_some());
        self.arguments(entry.body, if has_views { "\n      " } else { "" }, &entry.divisors);
        if let Some(results @ [_, ..]) = entry.results.as_deref() {
            let types = results.iter().map(|&ty| self.module.type_data(ty));
            write!(self.out, " -> ({})", joined(types, ", "))?;
        }
        if !entry.hints.is_empty() {
            write!(self.out, " optimization_hints={}", entry.hints)?;
        }
        self.region(entry.body, None)?;
        self.location(entry.location)
    }

    fn alias(&self, id: DebugId) -> String {
        let prefix = match self.module.debug_node(id) {
            DebugNode::Unknown => return "unknown".into(),
            DebugNode::Location { .. } | DebugNode::CallSite { .. } => "loc",
            DebugNode::File { .. } => "file",
            DebugNode::CompileUnit { .. } => "unit",
            DebugNode::Subprogram { .. } | DebugNode::LexicalBlock { .. } => "scope",
        };
        format!("#{prefix}{}", self.aliases[id.index()])
    }

    fn shows(&self, location: DebugId) -> bool {
        !self.aliases.is_empty() && location != DebugId::UNKNOWN
    }

    fn location(&mut self, location: DebugId) -> fmt::Result {
        if self.shows(location) {
            let alias = self.alias(location);
            write!(self.out, " loc({alias})")?;
        }
        Ok(())
    }

    fn debug_node(&mut self, id: DebugId) -> fmt::Result {
        self.new_line()?;
        let alias = |id: &DebugId| self.alias(*id);
        let text = match self.module.debug_node(id) {
            DebugNode::Unknown => "loc(unknown)".into(),
            DebugNode::Location { position, scope } => {
                let plain = format!("loc({}:{}:{})", quoted(&position.file), position.line, position.column);
                match scope {
                    Some(scope) => format!("#cuda_tile.di_loc<{plain} in {}>", alias(scope)),
                    None => plain,
                }
            }
            DebugNode::CallSite { callee, caller } => {
                format!("loc(callsite({} at {}))", alias(callee), alias(caller))
            }
            DebugNode::File { name, directory } => {
                format!("#cuda_tile.di_file<{} in {}>", quoted(name), quoted(directory))
            }
            DebugNode::CompileUnit { file } => format!("#cuda_tile.di_compile_unit<file = {}>", alias(file)),
            DebugNode::Subprogram { file, line, name, linkage_name, unit, scope_line, is_declaration } => {
                format!(
                    "#cuda_tile.di_subprogram<file = {}, line = {line}, name = {}, linkageName = {}, \
                 compileUnit = {}, scopeLine = {scope_line}{}>",
                    alias(file),
                    quoted(name),
                    quoted(linkage_name),
                    alias(unit),
                    if *is_declaration { ", flags = declaration" } else { "" },
                )
            }
            DebugNode::LexicalBlock { scope, file, line, column } => format!(
                "#cuda_tile.di_lexical_block<scope = {}, file = {}, line = {line}, column = {column}>",
                alias(scope),
                alias(file),
            ),
        };
        let alias = self.alias(id);
        write!(self.out, "{alias} = {text}")
    }
}
