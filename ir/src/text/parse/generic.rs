//! MLIR's generic form: `"name"(operands) <{properties}> (regions) {attributes} : type`.

use super::Parser;
use super::attrs::{self, Named, Parsed};
use super::ops::Draft;
use super::scanner::Result;
use crate::{Arity, Entry, Global, OpKind, Origin, Region, Type, Visibility};

const GLOBAL_ATTRIBUTES: &[&str] = &["sym_name", "value", "alignment", "constant", "symbol_visibility"];
/// MLIR keeps the attributes of parameters and results in the last two.
const ENTRY_ATTRIBUTES: &[&str] =
    &["sym_name", "function_type", "optimization_hints", "arg_attrs", "res_attrs"];

impl Parser<'_> {
    fn properties(&mut self) -> Result<Vec<Named>> {
        if self.s.eat("<") {
            self.dictionary().and_then(|entries| self.s.expect(">").map(|()| entries))
        } else {
            Ok(Vec::new())
        }
    }

    /// What follows the regions: adds the attributes to `entries`, and gives the operand and result types.
    fn generic_tail(&mut self, entries: &mut Vec<Named>) -> Result<(Vec<Type>, Vec<Type>)> {
        if self.s.peek("{") {
            entries.extend(self.dictionary()?);
        }
        let operands = self.s.expect(":").and_then(|()| self.list("(", ")", Self::ty))?;
        Ok((operands, self.s.expect("->").and_then(|()| self.result_types())?))
    }

    fn generic_regions(&mut self, kind: Option<OpKind>) -> Result<Vec<Region>> {
        let mut position = 0;
        let region = |parser: &mut Self| {
            let start = parser.s.mark();
            position += 1;
            if parser.s.eat("{") && parser.s.eat("}") {
                let is_else = kind == Some(OpKind::If) && position == 2;
                return if is_else {
                    Ok(parser.m.new_omitted_else())
                } else {
                    parser.s.error_at(start, "a region must have one block")
                };
            }
            parser.s.offset = start;
            parser.region(&[], None)
        };
        if self.s.peek("(") { self.list("(", ")", region) } else { Ok(Vec::new()) }
    }

    pub(super) fn generic_op(&mut self, draft: &mut Draft) -> Result<()> {
        let (kind, operands) = (draft.kind, self.list("(", ")", Self::value)?);
        let mut entries = self.properties()?;
        draft.regions = self.generic_regions(Some(kind))?;
        let types;
        (types, draft.results) = self.generic_tail(&mut entries)?;
        if types.len() != operands.len() {
            let message = format_args!(
                "`{kind}`: expected a type for each of {} operands, found {}",
                operands.len(),
                types.len()
            );
            return self.s.error_at(draft.start, message);
        }
        types.iter().zip(&operands).for_each(|(&ty, &value)| self.check_type(kind, draft.start, ty, value));
        draft.attrs = self.op_attributes(kind, &entries)?;

        let sizes = group_sizes(kind, operands.len(), attrs::find(&entries, "operandSegmentSizes"));
        let mut rest = &operands[..];
        let sizes =
            sizes.or_else(|problem| self.s.error_at(draft.start, format_args!("`{kind}`: {problem}")))?;
        for (group, size) in draft.groups.iter_mut().zip(sizes) {
            *group = rest.split_off(..size).unwrap_or_default().into();
        }
        Ok(())
    }

    /// A module, entry or global.
    pub(super) fn generic_item(&mut self, start: usize, origin: Origin) -> Result<()> {
        let name = self.s.string()?;
        self.s.expect_all("()")?;
        let (mut entries, mut regions) = (self.properties()?, Vec::new());
        match name.as_str() {
            "builtin.module" | "cuda_tile.module" => {
                self.s.expect("(").and_then(|()| self.items()).and_then(|()| self.s.expect(")"))?
            }
            "cuda_tile.entry" | "cuda_tile.testing$func" => {
                regions = self.body(|parser| parser.generic_regions(None))?
            }
            "cuda_tile.global" => {}
            _ => {
                return self.s.error_at(
                    start,
                    format_args!("expected a module, entry or global, found `{}`", name.escape_debug()),
                );
            }
        }
        self.generic_tail(&mut entries)?;
        self.expand(start, entries.iter().map(|entry| entry.value.size()).sum())?;
        let location = self.trailing_location()?;
        let symbol = match attrs::find(&entries, "sym_name") {
            Some(Parsed::String(symbol)) => Some(symbol.to_string()),
            _ if name == "builtin.module" => None,
            _ => return self.s.error_at(start, "expected a string for `sym_name`"),
        };
        let made = match (name.as_str(), symbol) {
            ("cuda_tile.global", Some(symbol)) => {
                self.refuse_unknown(&entries, "a global", |name| GLOBAL_ATTRIBUTES.contains(&name))?;
                global(&symbol, &entries).map(|global| _ = self.m.add_global(Global { origin, ..global }))
            }
            ("cuda_tile.entry" | "cuda_tile.testing$func", Some(symbol)) => {
                self.refuse_unknown(&entries, "an entry", |name| ENTRY_ATTRIBUTES.contains(&name))?;
                self.generic_entry(&symbol, name != "cuda_tile.entry", &regions, &entries)
                    .map(|entry| _ = self.m.add_entry(Entry { origin, location, ..entry }))
            }
            (_, symbol) => return self.name_module(start, symbol, &entries),
        };
        made.or_else(|problem| self.s.error_at(start, problem))
    }

    fn generic_entry(
        &self,
        name: &str,
        is_function: bool,
        regions: &[Region],
        entries: &[Named],
    ) -> std::result::Result<Entry, String> {
        let &[body] = regions else { return Err(format!("expected 1 region, found {}", regions.len())) };
        let Some(Parsed::Function(parameters, results)) = attrs::find(entries, "function_type") else {
            return Err("expected a function type for `function_type`".into());
        };
        let are_alike = self.m.args(body).iter().map(|&arg| self.m.ty(arg)).eq(parameters.iter().copied());
        ensure!(are_alike, "the arguments of the body must have the types of `function_type`");
        ensure!(is_function || results.is_empty(), "an entry cannot have results");
        let mut entry = Entry { results: is_function.then(|| results.clone()), ..Entry::new(name, body) };
        match attrs::find(entries, "optimization_hints") {
            Some(Parsed::Hints(hints)) => entry.hints = hints.clone(),
            Some(_) => return Err("expected optimization hints".into()),
            None => {}
        }
        if let Some(dictionaries) = attrs::find(entries, "arg_attrs") {
            let divisors = dictionaries.items(|dictionary| match dictionary {
                Parsed::Dictionary(entries) => attrs::divisor(entries),
                _ => Err("expected a dictionary for each parameter in `arg_attrs`".into()),
            })?;
            entry.divisors = self.divisors(body, divisors);
        }
        Ok(entry)
    }
}

/// How many of `count` operands each group has.
fn group_sizes(
    kind: OpKind,
    count: usize,
    given: Option<&Parsed>,
) -> std::result::Result<Vec<usize>, String> {
    let specs = kind.info().operands;
    let open = specs.iter().filter(|spec| spec.arity != Arity::One).count();
    let spare = count.saturating_sub(specs.len() - open);
    let sizes = match given {
        Some(sizes) => {
            sizes.items(|size| size.integer::<u32>("operandSegmentSizes").map(|size| size as usize))?
        }
        None if open > 1 && spare > 0 => {
            return Err("operandSegmentSizes must say which group each operand is in".into());
        }
        None => specs.iter().map(|spec| if spec.arity == Arity::One { 1 } else { spare }).collect(),
    };
    ensure!(
        sizes.len() == specs.len(),
        "expected {} operandSegmentSizes, found {}",
        specs.len(),
        sizes.len()
    );
    let total: usize = sizes.iter().sum();
    ensure!(total == count, "expected {total} operands, found {count}");
    Ok(sizes)
}

fn global(name: &str, entries: &[Named]) -> std::result::Result<Global, String> {
    let field = |name| attrs::find(entries, name);
    let Some(Parsed::Dense(value, ty)) = field("value") else {
        return Err("expected elements for `value`".into());
    };
    Ok(Global {
        alignment: field("alignment").map_or(Ok(0), |alignment| alignment.integer("an alignment"))?,
        constant: field("constant").map_or(Ok(false), Parsed::boolean)?,
        visibility: Visibility::ALL
            [field("symbol_visibility").map_or(Ok(0), |word| word.code(Visibility::KEYWORDS))?],
        ..Global::new(name, *ty, value.clone())
    })
}
