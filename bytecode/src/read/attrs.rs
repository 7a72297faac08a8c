//! Attributes and constants.

use tegula_ir::{
    Assumption, Attr, AttrKey, AttrSpec, Dense, Element, Entry, HintValue, Hints, Number, TileType, Type,
    limits,
};

use super::Reader;
use super::cursor::{Cursor, Result};
use crate::format::{attr_tag, hint_set_bytes};

pub(super) fn expect_tag(at: &mut Cursor, tag: u8, what: &str) -> Result<()> {
    let start = *at;
    match at.byte()? {
        found if found == tag => Ok(()),
        found => start.error(format_args!("expected {what}, found attribute tag {found}")),
    }
}

/// Two optional signed numbers, after a byte that says which are there.
fn optional_pair(at: &mut Cursor) -> Result<[Option<i64>; 2]> {
    let flags = at.below(4, "flags")?;
    let mut number = |bit: usize| (flags & bit != 0).then(|| at.signed_varint()).transpose();
    Ok([number(1)?, number(2)?])
}

fn assumption(at: &mut Cursor) -> Result<Assumption> {
    let start = *at;
    Ok(match at.byte()? {
        attr_tag::DIV_BY => {
            let (divisor, [every, along]) = (at.varint()?, optional_pair(at)?);
            Assumption::DivBy { divisor, every, along }
        }
        attr_tag::SAME_ELEMENTS => Assumption::SameElements(at.dimensions(8)?),
        attr_tag::BOUNDED => {
            let [lower, upper] = optional_pair(at)?;
            Assumption::Bounded { lower, upper }
        }
        tag => return start.error(format_args!("expected an assumption, found attribute tag {tag}")),
    })
}

impl Reader<'_> {
    /// The attribute `spec` of an op with these result types; `None` for a false boolean.
    pub(super) fn attr(
        &mut self,
        at: &mut Cursor,
        spec: &AttrSpec,
        results: &[Type],
    ) -> Result<Option<Attr>> {
        Ok(Some(match spec.key {
            AttrKey::Dim => Attr::Dim(at.below(limits::MAX_RANK, "a dimension")?),
            AttrKey::Count => Attr::Count(at.varint()?),
            AttrKey::Alignment => Attr::Alignment(at.varint()?),
            AttrKey::Text => Attr::Text(self.string(at)?),
            AttrKey::Symbol => Attr::Symbol(self.string(at)?),
            AttrKey::Assumption => Attr::Assumption(assumption(at)?),
            AttrKey::Value => Attr::Value(self.constant(at, results[0])?),
            AttrKey::Permutation => Attr::Permutation(at.sizes(4)?),
            AttrKey::InBounds => Attr::InBounds(at.dimensions(1)?.into_iter().map(|dim| dim != 0).collect()),
            AttrKey::Hints => Attr::Hints(self.hints(at)?),
            AttrKey::Identities => {
                let count = at.count(limits::MAX_VALUES, "identities")?;
                Attr::Identities((0..count).map(|_| self.number(at)).collect::<Result<_>>()?)
            }
            key if key.flag().is_some() => return Ok(at.boolean()?.then(|| key.flag()).flatten()),
            key => return Ok(key.with_code(at.below(key.keywords().len(), spec.name)? as u8)),
        }))
    }

    fn number(&self, at: &mut Cursor) -> Result<Number> {
        let (start, tag) = (*at, at.byte()?);
        let ty = match tag {
            attr_tag::BOOL => return Ok(at.boolean()?.into()),
            attr_tag::INTEGER | attr_tag::FLOAT => self.scalar_type(at)?,
            _ => return start.error(format_args!("expected a number, found attribute tag {tag}")),
        };
        let encoded = match tag {
            attr_tag::INTEGER => at.varint()?,
            _ if ty.bits() <= 8 => u64::from(at.byte()?),
            _ => at.signed_varint()? as u64,
        };
        if ty.is_float() != (tag == attr_tag::FLOAT) || ty.encode(ty.decode(encoded)) != encoded {
            return start
                .error(format_args!("{encoded:#x} with attribute tag {tag} is not a number of type {ty}"));
        }
        Ok(Number { ty, bits: ty.decode(encoded) })
    }

    pub(super) fn constant(&mut self, at: &mut Cursor, ty: Type) -> Result<Dense> {
        let start = *at;
        let index = at.below(self.constants.len(), "a constant index")?;
        let dense = match (self.dense.get(&(index, ty)), self.module.type_data(ty).as_tile()) {
            (Some(dense), _) => dense.clone(),
            (None, Some(tile @ TileType { element: Element::Scalar(scalar), .. })) => {
                let mut entry = self.constants.entry(index)?;
                let len = entry.varint()?;
                let bytes = entry.take(len)?;
                let dense = Dense::decode(*scalar, tile.element_count(), bytes.rest());
                let dense = dense.or_else(|problem| bytes.error(problem))?;
                // Decoding cost this much, even if a splat came of it.
                self.expand(&start, if dense.is_splat() { bytes.rest().len() } else { 0 })?;
                self.dense.insert((index, ty), dense.clone());
                dense
            }
            (None, _) => {
                let found = self.module.type_data(ty);
                return start.error(format_args!("a constant must be a tile of numbers, found {found}"));
            }
        };
        self.expand(&start, dense.stored_count() * dense.element().bytes())?;
        Ok(dense)
    }

    pub(super) fn hints(&mut self, at: &mut Cursor) -> Result<Hints> {
        let mut hints = Hints::default();
        for _ in 0..at.count(limits::MAX_HINTS, "architectures")? {
            let set = hints.for_arch(&self.string(at)?);
            expect_tag(at, attr_tag::DICTIONARY, "a dictionary of hints")?;
            for _ in 0..at.count(limits::MAX_HINTS, "hints")? {
                let name = self.string(at)?;
                let value = match at.rest().first() {
                    Some(&attr_tag::STRING) => HintValue::Text(at.byte().and_then(|_| self.string(at))?),
                    _ => HintValue::Number(self.number(at)?),
                };
                set.insert(name, value);
            }
            self.expand(at, hint_set_bytes(set))?;
        }
        Ok(hints)
    }

    /// A dictionary for each parameter, or none at all. The one attribute that a parameter can have is its divisor.
    pub(super) fn parameter_attributes(&mut self, at: &mut Cursor, entry: &mut Entry) -> Result<()> {
        let (start, parameters) = (*at, self.module.args(entry.body).to_vec());
        expect_tag(at, attr_tag::ARRAY, "parameter attributes")?;
        for position in 0..at.count(limits::MAX_VALUES, "parameters")? {
            expect_tag(at, attr_tag::DICTIONARY, "a dictionary of parameter attributes")?;
            for _ in 0..at.count(limits::MAX_HINTS, "parameter attributes")? {
                let (attribute, name) = (*at, self.string(at)?);
                if *name != *Entry::DIV_BY {
                    let name = name.escape_debug();
                    return attribute
                        .error(format_args!("the parameter attribute `{name}` is not supported"));
                }
                let Assumption::DivBy { divisor, every: None, along: None } = assumption(at)? else {
                    return attribute.error(format_args!("expected `div_by<N>` for `{name}`"));
                };
                let Some(&parameter) = parameters.get(position) else {
                    return start.error(format_args!(
                        "there are attributes for more than {} parameters",
                        parameters.len()
                    ));
                };
                entry.divisors.insert(parameter, divisor);
            }
        }
        Ok(())
    }
}
