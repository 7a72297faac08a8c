//! Attributes in MLIR's general syntax, and their conversion to typed ones.

use std::rc::Rc;
use std::sync::Arc;

use super::Parser;
use super::scanner::{Literal, Result};
use crate::limits::{MAX_HINTS, MAX_RANK};
use crate::{
    Assumption, Attr, AttrKey, DebugId, Dense, Element, Entry, HintValue, Hints, Number, OpKind, ScalarType,
    Type,
};

type Converted<T> = std::result::Result<T, String>;

/// An attribute, before it is known what it is for.
#[derive(Debug)]
pub(super) enum Parsed {
    Unit,
    /// With its type, if one is written.
    Number(Literal, Option<ScalarType>),
    String(Arc<str>),
    Symbol(Arc<str>),
    /// The word in `#cuda_tile.rounding<zero>`.
    Keyword(String),
    Array(Vec<Rc<Parsed>>),
    Dictionary(Vec<Named>),
    Dense(Dense, Type),
    Assumption(Assumption),
    Hints(Hints),
    Debug(DebugId),
    Type(Type),
    Element(Element),
    Function(Vec<Type>, Vec<Type>),
}

/// One entry of a dictionary.
#[derive(Debug)]
pub(super) struct Named {
    pub(super) offset: usize,
    pub(super) name: String,
    pub(super) value: Rc<Parsed>,
}

pub(super) fn find<'a>(entries: &'a [Named], name: &str) -> Option<&'a Parsed> {
    entries.iter().find(|entry| entry.name == name).map(|entry| &*entry.value)
}

/// The divisor among the attributes of a parameter.
pub(super) fn divisor(entries: &[Named]) -> Converted<Option<u64>> {
    match find(entries, Entry::DIV_BY) {
        Some(&Parsed::Assumption(Assumption::DivBy { divisor, every: None, along: None })) => {
            Ok(Some(divisor))
        }
        Some(_) => Err(format!("expected `div_by<N>` for `{}`", Entry::DIV_BY)),
        None => Ok(None),
    }
}

impl Parsed {
    /// About the bytes that one more use of it adds to a module.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::String(text) | Self::Symbol(text) => text.len(),
            Self::Array(items) => 16 * items.len(),
            Self::Dense(dense, _) => dense.stored_count() * dense.element().bytes(),
            Self::Hints(hints) => {
                let size = |(name, value): (&Arc<str>, &HintValue)| 64 + name.len() + value.to_string().len();
                hints.iter().map(|(arch, set)| 512 + arch.len() + set.iter().map(size).sum::<usize>()).sum()
            }
            Self::Assumption(Assumption::SameElements(runs)) => 8 * runs.len(),
            Self::Function(parameters, results) => 4 * (parameters.len() + results.len()),
            _ => 0,
        }
    }

    pub(super) fn integer<T: TryFrom<i128>>(&self, what: &str) -> Converted<T> {
        match self {
            Self::Number(literal, _) => literal.integer(what),
            _ => Err(format!("expected an integer for {what}")),
        }
    }

    fn number(&self) -> Converted<Number> {
        match self {
            Self::Number(literal, ty) => literal.number(ty.unwrap_or(literal.default_type())),
            _ => Err("expected a number".into()),
        }
    }

    pub(super) fn boolean(&self) -> Converted<bool> {
        match self {
            Self::Unit => Ok(true),
            Self::Number(Literal::Bool(truth), _) => Ok(*truth),
            _ => Err("expected `true` or `false`".into()),
        }
    }

    pub(super) fn items<T>(&self, item: impl Fn(&Self) -> Converted<T>) -> Converted<Vec<T>> {
        match self {
            Self::Array(items) => items.iter().map(|parsed| item(parsed)).collect(),
            _ => Err("expected a list".into()),
        }
    }

    /// The position of its keyword among `keywords`.
    pub(super) fn code(&self, keywords: &[&str]) -> Converted<usize> {
        let code = match self {
            Self::Keyword(word) => keywords.iter().position(|keyword| keyword == word),
            _ => self.integer("a code").ok().filter(|&code| code < keywords.len()),
        };
        code.ok_or_else(|| format!("expected one of {}", keywords.join(", ")))
    }

    /// The attribute `key` with this value; `None` for a false flag.
    pub(super) fn typed(&self, key: AttrKey) -> Converted<Option<Attr>> {
        Ok(Some(match (key, self) {
            _ if key.flag().is_some() => return Ok(self.boolean()?.then(|| key.flag()).flatten()),
            _ if !key.keywords().is_empty() => return Ok(key.with_code(self.code(key.keywords())? as u8)),
            (AttrKey::Dim, _) => Attr::Dim(self.integer("a dimension")?),
            (AttrKey::Count, _) => Attr::Count(self.integer("a number of elements")?),
            (AttrKey::Alignment, _) => Attr::Alignment(self.integer("an alignment")?),
            (AttrKey::Permutation, _) => Attr::Permutation(self.items(|dim| dim.integer("a dimension"))?),
            (AttrKey::Identities, _) => Attr::Identities(self.items(Self::number)?),
            (AttrKey::InBounds, _) => Attr::InBounds(self.items(Self::boolean)?),
            (AttrKey::Text, Self::String(text)) => Attr::Text(text.clone()),
            (AttrKey::Symbol, Self::Symbol(name)) => Attr::Symbol(name.clone()),
            (AttrKey::Assumption, Self::Assumption(assumption)) => Attr::Assumption(assumption.clone()),
            (AttrKey::Value, Self::Dense(dense, _)) => Attr::Value(dense.clone()),
            (AttrKey::Hints, Self::Hints(hints)) => Attr::Hints(hints.clone()),
            (AttrKey::Text, _) => return Err("expected a string".into()),
            (AttrKey::Symbol, _) => return Err("expected a name that starts with `@`".into()),
            (AttrKey::Assumption, _) => return Err("expected div_by, same_elements or bounded".into()),
            (AttrKey::Hints, _) => return Err("expected optimization hints".into()),
            _ => return Err("expected the elements of a constant".into()),
        }))
    }
}

const ASSUMPTIONS: &[&str] = &["div_by", "same_elements", "bounded"];

impl Parser<'_> {
    pub(super) fn attribute(&mut self) -> Result<Rc<Parsed>> {
        self.nested(|parser| {
            let rest = parser.s.rest();
            match ["#", "!"]
                .into_iter()
                .find(|sigil| rest.starts_with(sigil) && !rest[1..].starts_with("cuda_tile."))
            {
                Some(sigil) => Ok(parser.alias(sigil)?.0),
                None => parser.plain_attribute().map(Rc::new),
            }
        })
    }

    fn plain_attribute(&mut self) -> Result<Parsed> {
        let start = self.s.mark();
        Ok(if self.s.eat_prefix("#cuda_tile.") || ASSUMPTIONS.iter().any(|name| self.s.peek(name)) {
            self.dialect_attribute(start)?
        } else if self.s.peek("\"") {
            Parsed::String(self.s.string()?.into())
        } else if self.s.peek("@") {
            Parsed::Symbol(self.s.symbol()?.into())
        } else if self.s.peek("[") {
            Parsed::Array(self.list("[", "]", Self::attribute)?)
        } else if self.s.peek("{") {
            Parsed::Dictionary(self.dictionary()?)
        } else if self.s.peek("(") {
            let parameters = self.list("(", ")", Self::ty)?;
            Parsed::Function(parameters, self.s.expect("->").and_then(|()| self.result_types())?)
        } else if self.s.eat("declaration") {
            Parsed::Keyword("declaration".into())
        } else if self.s.eat("unit") {
            Parsed::Unit
        } else if self.s.eat("loc") {
            let location = self.s.expect("(").and_then(|()| self.location())?;
            self.s.expect(")").map(|()| Parsed::Debug(location))?
        } else if self.s.eat("array") {
            self.s.expect("<").and_then(|()| self.scalar_type())?;
            let items = if self.s.eat(":") { self.commas(Self::attribute)? } else { Vec::new() };
            self.s.expect(">").map(|()| Parsed::Array(items))?
        } else if self.s.peek("dense") {
            self.constant().map(|(dense, ty)| Parsed::Dense(dense, ty))?
        } else if self.s.peek_digit() || self.s.peek("-") {
            let literal = self.s.literal()?;
            Parsed::Number(literal, self.s.eat(":").then(|| self.scalar_type()).transpose()?)
        } else if self.s.peek("true") || self.s.peek("false") {
            Parsed::Number(self.s.literal()?, None)
        } else if let Some(scalar) = self.eat_scalar_type() {
            Parsed::Element(scalar.into())
        } else if self.s.peek("ptr") || self.s.peek("!cuda_tile.ptr") {
            Parsed::Element(self.element()?)
        } else if self.peek_type() {
            Parsed::Type(self.ty()?)
        } else {
            return self.s.expected("an attribute");
        })
    }

    fn dialect_attribute(&mut self, start: usize) -> Result<Parsed> {
        let Some(name) = self.s.word() else { return self.s.expected("the name of an attribute") };
        let assumption = match name {
            "optimization_hints" => return self.hints().map(Parsed::Hints),
            _ if name.starts_with("di_") => return self.debug_node(start, name).map(Parsed::Debug),
            "div_by" => {
                let divisor = self.s.expect("<").and_then(|()| self.s.integer("a divisor"))?;
                let (mut every, mut along) = (None, None);
                if self.s.eat(",") {
                    every = Some(self.s.expect("every").and_then(|()| self.s.integer("a run length"))?);
                    along = Some(self.s.expect("along").and_then(|()| self.s.integer("a dimension"))?);
                }
                Assumption::DivBy { divisor, every, along }
            }
            "same_elements" => {
                self.s.expect("<")?;
                Assumption::SameElements(self.list("[", "]", |parser| parser.s.integer("a run length"))?)
            }
            "bounded" => {
                let lower = self.s.expect("<").and_then(|()| self.dynamic("a bound or `?`"))?;
                Assumption::Bounded {
                    lower,
                    upper: self.s.expect(",").and_then(|()| self.dynamic("a bound or `?`"))?,
                }
            }
            _ => {
                let keyword = self.s.expect("<").and_then(|()| self.s.name("a keyword"))?;
                return self.s.expect(">").map(|()| Parsed::Keyword(keyword));
            }
        };
        self.s.expect(">").map(|()| Parsed::Assumption(assumption))
    }

    pub(super) fn named(&mut self) -> Result<Named> {
        let (offset, name) = (self.s.mark(), self.s.name("the name of an attribute")?);
        Ok(Named {
            offset,
            name,
            value: if self.s.eat("=") { self.attribute()? } else { Rc::new(Parsed::Unit) },
        })
    }

    fn distinct(&mut self, entries: Vec<Named>) -> Result<Vec<Named>> {
        let mut seen = std::collections::HashSet::new();
        if let Some(repeated) = entries.iter().find(|entry| !seen.insert(&entry.name)) {
            return self.s.error_at(
                repeated.offset,
                format_args!("`{}` is given twice", repeated.name.escape_debug()),
            );
        }
        Ok(entries)
    }

    pub(super) fn dictionary(&mut self) -> Result<Vec<Named>> {
        self.list("{", "}", Self::named).and_then(|entries| self.distinct(entries))
    }

    /// `<sm_90 = {occupancy = 2}, ...>`
    pub(super) fn hints(&mut self) -> Result<Hints> {
        self.s.eat("#cuda_tile.optimization_hints");
        let (mut hints, archs) = (Hints::default(), self.list("<", ">", Self::named)?);
        let count = archs.len();
        for arch in self.distinct(archs)? {
            let entries = match &*arch.value {
                Parsed::Dictionary(entries) if entries.len().max(count) <= MAX_HINTS => entries,
                Parsed::Dictionary(_) => {
                    return self
                        .s
                        .error_at(arch.offset, format_args!("the hints are over the limit of {MAX_HINTS}"));
                }
                _ => {
                    return self.s.error_at(
                        arch.offset,
                        format_args!("expected a dictionary of hints for `{}`", arch.name.escape_debug()),
                    );
                }
            };
            let set = hints.for_arch(&arch.name);
            for Named { offset, name, value } in entries {
                self.expand(*offset, 64 + name.len() + value.size())?;
                let value = match &**value {
                    Parsed::String(text) => Ok(HintValue::Text(text.clone())),
                    // NVIDIA's front ends write `i32`, and its printer leaves the type out.
                    Parsed::Number(literal, None) if let Ok(small) = literal.integer::<i32>("") => {
                        Ok(HintValue::Number(small.into()))
                    }
                    other => other.number().map(HintValue::Number),
                };
                set.insert(name.as_str().into(), value.or_else(|problem| self.s.error_at(*offset, problem))?);
            }
        }
        Ok(hints)
    }

    /// As in MLIR, a name with a dot belongs to another dialect and may be dropped.
    pub(super) fn refuse_unknown(
        &mut self,
        entries: &[Named],
        owner: &str,
        is_known: impl Fn(&str) -> bool,
    ) -> Result<()> {
        match entries.iter().find(|entry| !entry.name.contains('.') && !is_known(&entry.name)) {
            Some(entry) => self.s.error_at(
                entry.offset,
                format_args!("{owner} has no attribute `{}`", entry.name.escape_debug()),
            ),
            None => Ok(()),
        }
    }

    /// The attribute `key` from what was parsed at `offset`.
    pub(super) fn typed_attribute(
        &mut self,
        offset: usize,
        parsed: &Parsed,
        key: AttrKey,
    ) -> Result<Option<Attr>> {
        self.expand(offset, parsed.size())?;
        match parsed.typed(key) {
            Ok(Some(Attr::Permutation(order))) if order.len() > MAX_RANK => {
                self.s.error_at(offset, format_args!("a permutation is over the limit of rank {MAX_RANK}"))
            }
            typed => typed.or_else(|problem| self.s.error_at(offset, problem)),
        }
    }

    /// The attributes of an op of this kind among `entries`.
    pub(super) fn op_attributes(&mut self, kind: OpKind, entries: &[Named]) -> Result<Vec<Attr>> {
        let spec = |name: &str| kind.info().attrs.iter().find(|spec| spec.name == name);
        self.refuse_unknown(entries, &format!("`{kind}`"), |name| {
            spec(name).is_some() || name == "operandSegmentSizes"
        })?;
        let mut attrs = Vec::new();
        for entry in entries {
            if let Some(spec) = spec(&entry.name) {
                attrs.extend(self.typed_attribute(entry.offset, &entry.value, spec.key)?);
            }
        }
        Ok(attrs)
    }
}
