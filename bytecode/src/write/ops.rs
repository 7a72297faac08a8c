//! Ops, regions and attributes, driven by the op table.

use tegula_ir::{
    Arity, Assumption, Attr, AttrKey, AttrSpec, Entry, HintValue, Hints, Number, Op, OpKind, Presence,
    Region, ScalarType, Value, Version,
};

use super::Writer;
use super::encoder::Encode;
use crate::format::{attr_tag, hint_set_bytes};

/// A byte that says which of two signed numbers are there, then those.
fn optional_pair(out: &mut Vec<u8>, pair: [Option<i64>; 2]) {
    out.push(u8::from(pair[0].is_some()) | u8::from(pair[1].is_some()) << 1);
    pair.into_iter().flatten().for_each(|number| out.signed_varint(number));
}

#[deny(clippy::wildcard_enum_match_arm)]
fn assumption(out: &mut Vec<u8>, assumption: &Assumption) {
    match *assumption {
        Assumption::DivBy { divisor, every, along } => {
            out.push(attr_tag::DIV_BY);
            out.varint(divisor);
            optional_pair(out, [every, along]);
        }
        Assumption::SameElements(ref runs) => {
            out.push(attr_tag::SAME_ELEMENTS);
            out.dimensions(8, runs.iter().copied());
        }
        Assumption::Bounded { lower, upper } => {
            out.push(attr_tag::BOUNDED);
            optional_pair(out, [lower, upper]);
        }
        _ => tegula_ir::no_other_variant(),
    }
}

impl Writer<'_> {
    pub(super) fn number(&mut self, values: &[Value]) {
        self.usage.values += values.len();
        for value in values {
            self.numbers[value.index()] = self.next_number;
            self.next_number += 1;
        }
    }

    pub(super) fn op(&mut self, out: &mut Vec<u8>, op: Op) {
        let (m, version, kind) = (self.m, self.version, self.m.kind(op));
        let (info, layout) = (kind.info(), self.layouts[kind as usize]);
        self.usage.ops += 1;
        self.usage.operands += m.operands(op).len();
        self.add_location(m.location(op));
        out.varint(info.opcode.into());

        let results = if kind == OpKind::Print && version == Version::V13_1 { &[] } else { m.results(op) };
        if layout.counts_results {
            out.count(results.len());
        }
        results.iter().for_each(|&result| self.value_type(out, m.ty(result)));

        let specs = info.attrs.iter().filter(|spec| spec.since <= version);
        let groups =
            || info.operands.iter().zip(m.groups(op)).map(|(spec, (_, operands))| (spec.arity, operands));
        if layout.flags > 0 {
            let attrs = specs
                .clone()
                .filter(|spec| spec.presence == Presence::Optional)
                .map(|spec| m.attr(op, spec.key).is_some());
            let operands =
                groups().filter(|group| group.0 == Arity::Optional).map(|group| !group.1.is_empty());
            out.varint(attrs.chain(operands).zip(0..).map(|(is_set, bit)| u64::from(is_set) << bit).sum());
        }
        specs.for_each(|spec| self.attr(out, op, spec));

        if layout.counts_all_operands {
            out.count(m.operands(op).len());
        }
        for (arity, operands) in groups() {
            if arity == Arity::Variadic && !layout.counts_all_operands {
                out.count(operands.len());
            }
            operands.iter().for_each(|operand| out.varint(self.numbers[operand.index()].into()));
        }

        if info.regions > 0 {
            out.count(info.regions);
            m.regions(op).iter().for_each(|&region| self.region(out, region));
        }
        self.number(results);
    }

    fn region(&mut self, out: &mut Vec<u8>, region: Region) {
        let (m, outer) = (self.m, self.next_number);
        if m.is_omitted(region) {
            return out.count(0);
        }
        out.count(1);
        self.value_types(out, m.args(region));
        self.number(m.args(region));
        out.count(m.ops(region).count());
        m.ops(region).for_each(|op| self.op(out, op));
        self.next_number = outer;
    }

    fn attr(&mut self, out: &mut Vec<u8>, op: Op, spec: &AttrSpec) {
        let m = self.m;
        match m.attr(op, spec.key) {
            _ if spec.key == AttrKey::InBounds => {
                out.dimensions(1, (0..m.indices(op).len()).map(|dim| m.in_bounds(op, dim).into()));
            }
            None => out.extend(spec.default_code()),
            Some(Attr::Dim(dim)) => out.count(*dim),
            Some(Attr::Count(number) | Attr::Alignment(number)) => out.varint(*number),
            Some(Attr::Text(text) | Attr::Symbol(text)) => self.string(out, text),
            Some(Attr::Assumption(promise)) => assumption(out, promise),
            Some(Attr::Value(dense)) => self.constant(out, dense),
            Some(Attr::Permutation(order)) => out.sizes(4, order),
            Some(Attr::Hints(hints)) => self.hints(out, hints),
            Some(Attr::Identities(numbers)) => {
                out.count(numbers.len());
                numbers.iter().for_each(|&number| self.tagged_number(out, number));
            }
            // An optional flag is all in the op's flags.
            Some(attr) => out.extend(attr.code().or((spec.presence != Presence::Optional).then_some(1))),
        }
    }

    pub(super) fn parameter_attributes(&mut self, out: &mut Vec<u8>, entry: &Entry) {
        let divisors: Vec<_> = self.m.args(entry.body).iter().map(|arg| entry.divisors.get(arg)).collect();
        let listed = if divisors.iter().any(Option::is_some) { &divisors[..] } else { &[] };
        out.push(attr_tag::ARRAY);
        out.count(listed.len());
        for divisor in listed {
            out.extend([attr_tag::DICTIONARY, u8::from(divisor.is_some())]);
            if let Some(&&divisor) = divisor.as_ref() {
                self.string(out, Entry::DIV_BY);
                assumption(out, &Assumption::div_by(divisor));
            }
        }
    }

    fn tagged_number(&mut self, out: &mut Vec<u8>, Number { ty, bits }: Number) {
        if ty == ScalarType::I1 {
            return out.extend([attr_tag::BOOL, bits as u8]);
        }
        out.push(if ty.is_float() { attr_tag::FLOAT } else { attr_tag::INTEGER });
        self.scalar_type(out, ty);
        match ty.bits() {
            _ if ty.is_integer() => out.varint(bits),
            ..=8 => out.push(bits as u8),
            _ => out.signed_varint(ty.encode(bits) as i64),
        }
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    pub(super) fn hints(&mut self, out: &mut Vec<u8>, hints: &Hints) {
        out.count(hints.iter().len());
        for (arch, set) in hints.iter() {
            self.usage.hints = self.usage.hints.max(hints.iter().len()).max(set.len());
            self.usage.expanded_bytes += hint_set_bytes(set);
            self.string(out, arch);
            out.push(attr_tag::DICTIONARY);
            out.count(set.len());
            for (name, value) in set {
                self.string(out, name);
                match value {
                    HintValue::Number(number) => self.tagged_number(out, *number),
                    HintValue::Text(text) => {
                        out.push(attr_tag::STRING);
                        self.string(out, text);
                    }
                    _ => tegula_ir::no_other_variant(),
                }
            }
        }
    }
}
