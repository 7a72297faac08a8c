//! The parser: modules, globals and entries.

mod aliases;
mod attrs;
mod constants;
mod custom;
mod generic;
mod locations;
mod ops;
mod scanner;
mod types;

use std::collections::{BTreeMap, HashMap};

use smallvec::SmallVec;

use self::aliases::Alias;
use self::attrs::Parsed;
use self::scanner::{Result, Scanner};
use crate::limits::{MAX_EXPANDED_BYTES, MAX_FILE_BYTES, MAX_NESTING, MAX_TABLE_ENTRIES};
use crate::{Diagnostic, Entry, Global, Module, OpKind, Origin, Region, Value, Visibility};

/// Parses the text form: a module, or bare entries and globals. The module is not yet verified.
///
/// ```
/// let module = tegula_ir::parse("entry @k(%n: tile<i32>) { %twice = addi %n, %n : tile<i32> }")?;
/// assert_eq!(module.verify()?.entries().len(), 1);
///
/// let error = tegula_ir::parse("entry @k() {\n  %x = negi %y : tile<i32>\n}").unwrap_err();
/// assert_eq!(error.to_string(), "2:13: `%y` is not defined here");
/// # Ok::<(), tegula_ir::Diagnostic>(())
/// ```
pub fn parse(text: &str) -> std::result::Result<Module, Diagnostic> {
    parse_module(text).map_err(|error| match text.contains('\0') {
        true => error.with_note(Diagnostic::new("the text has NULs, as UTF-16 does; save it as UTF-8")),
        false => error,
    })
}

fn parse_module(text: &str) -> Result<Module> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Diagnostic::new(format_args!("the text is over the limit of {MAX_FILE_BYTES} bytes")));
    }
    let mut parser = Parser {
        s: Scanner::new(text.strip_prefix('\u{feff}').unwrap_or(text)),
        m: Module::default(),
        has_module: false,
        aliases: HashMap::new(),
        values: HashMap::new(),
        defined: Vec::new(),
        deferred: Ok(()),
        depth: 0,
        attr_depth: 0,
        expanded_bytes: 0,
    };
    // `tileirdisasm` prints no module, and the producer as a comment.
    let first_line = text.trim_start_matches('\u{feff}').split(['\r', '\n']).next();
    parser.m.producer = first_line.and_then(|line| line.strip_prefix("// Producer: ")).map(Into::into);
    parser.read_aliases()?;
    while !parser.s.rest().is_empty() {
        parser.item()?;
    }
    // More likely a failed export than a module with nothing in it, which can be written as one.
    if !parser.has_module && parser.m.entries().is_empty() && parser.m.globals().is_empty() {
        return parser.s.expected("`module`, `entry` or `global`");
    }
    Ok(parser.m)
}

struct Parser<'t> {
    s: Scanner<'t>,
    m: Module,
    has_module: bool,
    /// By sigil and name.
    aliases: HashMap<(&'static str, &'t str), Alias>,
    /// The values in scope. `%name:2` has two.
    values: HashMap<&'t str, SmallVec<[Value; 2]>>,
    /// The keys of `values`, oldest first.
    defined: Vec<&'t str>,
    /// The first operand that is undefined or of another type. A fault in the same op's syntax comes before it.
    deferred: Result<()>,
    /// The regions and modules that are open.
    depth: usize,
    /// The brackets and aliases that are open in the attribute or type being read.
    attr_depth: usize,
    expanded_bytes: usize,
}

impl<'t> Parser<'t> {
    fn check_count(&mut self, count: usize, what: &str) -> Result<()> {
        if count > MAX_TABLE_ENTRIES {
            return self.s.error_at(
                self.s.offset,
                format_args!("there are more {what} than the limit of {MAX_TABLE_ENTRIES}"),
            );
        }
        Ok(())
    }

    /// Counts what an alias can make the module hold many times over.
    fn expand(&mut self, at: usize, bytes: usize) -> Result<()> {
        self.expanded_bytes += bytes;
        if self.expanded_bytes > MAX_EXPANDED_BYTES {
            return self.s.error_at(
                at,
                format_args!(
                    "the strings and constants in use are over the limit of {MAX_EXPANDED_BYTES} bytes"
                ),
            );
        }
        Ok(())
    }

    /// Items between `open` and `close`, with commas between them.
    fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.s.expect(open)?;
        let items = if self.s.peek(close) { Vec::new() } else { self.commas(item)? };
        self.s.expect(close).map(|()| items)
    }

    /// One or more items with commas between them.
    fn commas<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.s.eat(",") {
            items.push(item(self)?);
            self.check_count(items.len(), "items in a list")?;
        }
        Ok(items)
    }

    /// Whatever may stand outside an entry.
    fn item(&mut self) -> Result<()> {
        let start = self.s.mark();
        if let Some(sigil) = ["#", "!"].into_iter().find(|sigil| self.depth == 0 && self.s.peek(sigil)) {
            let (_, end) = self.alias(sigil)?;
            self.s.expect("=")?;
            self.s.offset = end;
            return Ok(());
        }
        let origin = self.s.origin(start);
        self.check_count(self.m.entries().len() + self.m.globals().len(), "entries and globals")?;
        if self.s.peek("\"") {
            return self.generic_item(start, origin);
        }
        match self.s.word().map(|word| word.strip_prefix("cuda_tile.").unwrap_or(word)) {
            Some("module" | "builtin.module") => self.module(start),
            Some("global") => self.global(origin),
            Some("entry") => self.entry(origin, false),
            Some("testing$func") => self.entry(origin, true),
            _ => {
                self.s.offset = start;
                self.s.expected("`module`, `entry` or `global`")
            }
        }
    }

    /// A module with a name, or MLIR's own nameless one around it.
    fn module(&mut self, start: usize) -> Result<()> {
        let is_named = self.s.rest().starts_with('@') || !(self.s.peek("{") || self.s.peek("attributes"));
        let name = is_named.then(|| self.s.symbol()).transpose()?;
        let attrs = if self.s.eat("attributes") { self.dictionary()? } else { Vec::new() };
        self.name_module(start, name, &attrs)?;
        self.items()?;
        self.trailing_location().map(drop)
    }

    /// Several modules in one file read as one, with the name of the first.
    fn name_module(&mut self, start: usize, name: Option<String>, attrs: &[attrs::Named]) -> Result<()> {
        self.refuse_unknown(attrs, "a module", |name| matches!(name, "sym_name" | "producer"))?;
        if let Some(name) = name.filter(|_| !std::mem::replace(&mut self.has_module, true)) {
            self.m.name = name.into();
        }
        match attrs::find(attrs, "producer") {
            Some(Parsed::String(producer)) => self.m.producer = Some(producer.clone()),
            Some(_) => return self.s.error_at(start, "the producer must be a string"),
            None => {}
        }
        Ok(())
    }

    fn items(&mut self) -> Result<()> {
        self.s.expect("{")?;
        // MLIR's module and ours make two.
        if self.depth >= 2 {
            return self.s.error_at(self.s.offset - 1, "modules cannot nest");
        }
        self.depth += 1;
        if self.s.peek("^") {
            self.s.sigil_name("^", "a label").and_then(|_| self.s.expect(":"))?;
        }
        while !self.s.eat("}") {
            self.item()?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn global(&mut self, origin: Origin) -> Result<()> {
        let visibility =
            self.s.eat_one_of(Visibility::KEYWORDS).map_or(Visibility::Public, |code| Visibility::ALL[code]);
        let (constant, name) = (self.s.eat("constant"), self.s.symbol()?);
        let mut alignment = 0;
        if self.s.eat("alignment") {
            alignment = self.s.expect("=").and_then(|()| self.s.integer("an alignment"))?;
        }
        let (value, ty) = self.constant()?;
        self.trailing_location()?;
        self.m.add_global(Global { name: name.into(), ty, value, alignment, constant, visibility, origin });
        Ok(())
    }

    fn entry(&mut self, origin: Origin, is_function: bool) -> Result<()> {
        let (name, parameters) = (self.s.symbol()?, self.list("(", ")", Self::parameter)?);
        let (parameters, divisors): (Vec<_>, Vec<_>) = parameters.into_iter().unzip();
        let arrow = self.s.mark();
        let results = if self.s.eat("->") { self.result_types()? } else { Vec::new() };
        if !is_function && !results.is_empty() {
            return self.s.error_at(arrow, "an entry cannot have results");
        }
        let has_hints = self.s.eat("optimization_hints");
        let hints = has_hints.then(|| self.s.expect("=").and_then(|()| self.hints())).transpose()?;
        if self.s.eat("attributes") {
            self.entry_attributes()?;
        }
        let body = self.body(|parser| parser.region(&parameters, Some(OpKind::Return)))?;
        if self.s.peek("{") {
            self.entry_attributes()?;
        }
        let divisors = self.divisors(body, divisors);
        let (hints, results, location) =
            (hints.unwrap_or_default(), is_function.then_some(results), self.trailing_location()?);
        self.m.add_entry(Entry { name: name.into(), body, hints, divisors, results, location, origin });
        Ok(())
    }

    /// An entry has no attributes beside those that its syntax spells, but other dialects may give it some.
    fn entry_attributes(&mut self) -> Result<()> {
        let attrs = self.dictionary()?;
        self.refuse_unknown(&attrs, "an entry", |_| false)
    }

    /// Pairs the parameters of `body` with their divisors.
    fn divisors(&self, body: Region, divisors: Vec<Option<u64>>) -> BTreeMap<Value, u64> {
        self.m
            .args(body)
            .iter()
            .zip(divisors)
            .filter_map(|(&parameter, divisor)| Some((parameter, divisor?)))
            .collect()
    }

    /// Regions count from an entry's body, whatever modules are around it.
    fn body<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let modules = std::mem::take(&mut self.depth);
        parse(self).inspect(|_| self.depth = modules)
    }

    /// Runs `parse` one bracket or alias deeper.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.attr_depth >= 2 * MAX_NESTING {
            let start = self.s.mark();
            return self
                .s
                .error_at(start, "an alias refers to itself, or brackets and aliases nest over the limit");
        }
        self.attr_depth += 1;
        parse(self).inspect(|_| self.attr_depth -= 1)
    }
}
