//! Ops and regions as text.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use super::Printer;
use super::types::{dense, dynamic, joined, name, quoted};
use crate::text::syntax::{self, Piece};
use crate::{Attr, AttrKey, Element, Op, OpKind, Region, Role, ScalarType, Value};

impl Printer<'_> {
    pub(super) fn op(&mut self, op: Op) -> fmt::Result {
        let (kind, results) = (self.module.kind(op), self.module.results(op));
        if !results.is_empty() {
            self.values(results);
            self.out.push_str(" = ");
        }
        self.out.push_str(kind.mnemonic());
        self.pieces(op, syntax::pieces(kind))?;
        self.location(self.module.location(op))
    }

    /// Prints ` { ... }`, leaving out a last op of kind `implied` that has nothing to show.
    pub(super) fn region(&mut self, region: Region, implied: Option<OpKind>) -> fmt::Result {
        let m = self.module;
        if self.sink.is_none() {
            return self.out.write_str(" {...}");
        }
        self.out.push_str(" {");
        self.depth += 1;
        for op in m.ops(region) {
            let is_implied =
                Some(m.kind(op)) == implied && m.operands(op).is_empty() && m.next_op(op).is_none();
            if !is_implied || self.shows(m.location(op)) {
                self.new_line()?;
                self.op(op)?;
            }
        }
        self.depth -= 1;
        self.new_line()?;
        self.out.write_str("}")
    }

    /// Prints `(%a: type, ...)`, with `lead` before each and any divisor after it.
    pub(super) fn arguments(&mut self, region: Region, lead: &str, divisors: &BTreeMap<Value, u64>) {
        self.out.push('(');
        self.list(self.module.args(region), |printer, &arg| {
            if !lead.is_empty() {
                printer.out.truncate(printer.out.trim_end_matches(' ').len());
                printer.out.push_str(lead);
            }
            printer.values(&[arg]);
            printer.out.push_str(": ");
            printer.types(&[arg]);
            if let Some(divisor) = divisors.get(&arg) {
                printer.out += &format!(" {{{} = #cuda_tile.div_by<{divisor}>}}", crate::Entry::DIV_BY);
            }
        });
        self.out.push(')');
    }

    fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut print: impl FnMut(&mut Self, T)) {
        for (position, item) in items.into_iter().enumerate() {
            if position > 0 {
                self.out.push_str(", ");
            }
            print(self, item);
        }
    }

    fn values(&mut self, values: &[Value]) {
        self.list(values, |printer, &value| printer.names.push(&mut printer.out, value));
    }

    fn types(&mut self, values: &[Value]) {
        let m = self.module;
        self.list(values, |printer, &value| {
            let text = printer.type_texts.entry(m.ty(value)).or_insert_with(|| m.type_of(value).to_string());
            printer.out.push_str(text);
        });
    }

    fn shared_type(&mut self, values: &[Value]) {
        let is_shared = values.windows(2).all(|pair| self.module.ty(pair[0]) == self.module.ty(pair[1]));
        self.types(if is_shared { &values[..values.len().min(1)] } else { values });
    }

    /// Prints the types of `values` between two texts, or nothing if there are none.
    fn types_between(&mut self, before: &str, values: &[Value], after: &str) {
        if !values.is_empty() {
            self.out.push_str(before);
            self.types(values);
            self.out.push_str(after);
        }
    }

    fn pieces(&mut self, op: Op, pieces: &[Piece]) -> fmt::Result {
        let m = self.module;
        for piece in pieces {
            match piece {
                Piece::Literal(text) => self.out.push_str(text),
                Piece::Operands(role) => {
                    self.mark_padding(op, *role);
                    self.values(m.group(op, *role));
                }
                Piece::Types(role) => self.types(m.group(op, *role)),
                Piece::SharedType(role) => self.shared_type(m.group(op, *role)),
                Piece::Attr(key) => self.attr(op, *key)?,
                Piece::ResultTypes => self.types(m.results(op)),
                Piece::SharedResultType => self.shared_type(m.results(op)),
                Piece::Special => self.special(op)?,
                Piece::Optional(part) => {
                    let is_present = match *syntax::anchor(part) {
                        Piece::Operands(role) | Piece::Types(role) | Piece::SharedType(role) => {
                            !m.group(op, role).is_empty()
                        }
                        Piece::Attr(key) => m.attr(op, key).is_some(),
                        _ => true,
                    };
                    if is_present {
                        self.pieces(op, part)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// A padding with no mask stands where the mask would. Its type tells them apart, unless that is `i1`.
    fn mark_padding(&mut self, op: Op, role: Role) {
        let m = self.module;
        if role == Role::Padding
            && m.mask(op).is_none()
            && matches!(
                m.type_of(m.operand(op, role)).element(),
                None | Some(Element::Scalar(ScalarType::I1))
            )
        {
            self.out.push_str("padding = ");
        }
    }

    fn attr(&mut self, op: Op, key: AttrKey) -> fmt::Result {
        let (m, out) = (self.module, &mut self.out);
        if key == AttrKey::Reverse {
            return write!(out, "{}", m.reverse(op));
        }
        if key == AttrKey::Reduction {
            return write!(
                out,
                "attributes {{reduction = #cuda_tile.multimem_reduction_kind<{}>}}",
                m.reduction(op)
            );
        }
        if let Some(keyword) = m.attr_code(op, key).and_then(|code| key.keywords().get(usize::from(code))) {
            return out.write_str(keyword);
        }
        match m.attr(op, key) {
            None => out.write_str("<missing>"),
            Some(Attr::Dim(dim)) => write!(out, "{dim}"),
            Some(Attr::Count(number) | Attr::Alignment(number)) => write!(out, "{number}"),
            Some(Attr::Text(text)) => write!(out, "{}", quoted(text)),
            Some(Attr::Symbol(symbol)) => write!(out, "@{}", name(symbol)),
            Some(Attr::Assumption(assumption)) => write!(out, "{assumption}"),
            Some(Attr::Permutation(order)) => write!(out, "[{}]", joined(order, ", ")),
            Some(Attr::Identities(numbers)) => write!(out, "[{}]", joined(numbers, ", ")),
            Some(Attr::InBounds(dims)) => write!(out, "[{}]", joined(dims, ", ")),
            Some(Attr::Hints(hints)) => write!(out, "{hints}"),
            Some(_flag) => out.write_str(m.kind(op).attr_spec(key).map_or("", |spec| spec.name)),
        }
    }

    fn special(&mut self, op: Op) -> fmt::Result {
        let m = self.module;
        let (results, regions) = (m.results(op), m.regions(op));
        match m.kind(op) {
            OpKind::Constant => {
                let shape = results.first().map_or(&[][..], |&result| m.type_of(result).shape());
                m.dense(op).iter().try_for_each(|value| write!(self.out, "{}", dense(value, shape)))?;
                self.types_between(" : ", results, "");
                Ok(())
            }
            OpKind::Reduce | OpKind::Scan => {
                if self.sink.is_some() {
                    self.new_line()?
                } else {
                    self.out.push(' ')
                }
                self.arguments(regions[0], "", &BTreeMap::new());
                self.region(regions[0], None)
            }
            OpKind::If => {
                self.out.push(' ');
                self.values(m.operands(op));
                self.types_between(" -> (", results, ")");
                self.region(regions[0], Some(OpKind::Yield))?;
                if m.is_omitted(regions[1]) {
                    return Ok(());
                }
                self.out.push_str(" else");
                self.region(regions[1], Some(OpKind::Yield))
            }
            OpKind::For => self.for_loop(op),
            OpKind::Loop => {
                self.iter_values(m.args(regions[0]), m.operands(op));
                self.types_between(" : ", m.args(regions[0]), "");
                self.types_between(if m.operands(op).is_empty() { " : " } else { " -> " }, results, "");
                self.region(regions[0], Some(OpKind::Continue))
            }
            OpKind::MakeTensorView => self.tensor_view(op),
            _shape_query => {
                self.out.push_str(if results.is_empty() { "" } else { " -> " });
                self.shared_type(results);
                Ok(())
            }
        }
    }

    fn for_loop(&mut self, op: Op) -> fmt::Result {
        let m = self.module;
        let body = m.regions(op)[0];
        let (counter, carried) = m.args(body).split_at(m.args(body).len().min(1));
        self.out.push_str(if m.unsigned_cmp(op) { " unsigned " } else { " " });
        self.values(counter);
        for (before, role) in [(" in (", Role::Lower), (" to ", Role::Upper), (", step ", Role::Step)] {
            self.out.push_str(before);
            self.values(m.group(op, role));
        }
        self.types_between(") : ", counter, "");
        self.iter_values(carried, m.group(op, Role::Values));
        self.types_between(" -> (", m.results(op), ")");
        self.region(body, Some(OpKind::Continue))
    }

    fn iter_values(&mut self, args: &[Value], inits: &[Value]) {
        if !inits.is_empty() {
            self.out.push_str(" iter_values(");
            self.list(args.iter().zip(inits), |printer, (&arg, &init)| {
                printer.values(&[arg]);
                printer.out.push_str(" = ");
                printer.values(&[init]);
            });
            self.out.push(')');
        }
    }

    fn tensor_view(&mut self, op: Op) -> fmt::Result {
        let m = self.module;
        let tensor = m.results(op).first().and_then(|&result| m.tensor_view(result));
        let (shape, strides) = tensor.map_or((&[][..], &[][..]), |tensor| (&tensor.shape, &tensor.strides));
        for (before, role, sizes) in
            [("shape = [", Role::Shape, shape), ("], strides = [", Role::Strides, strides)]
        {
            self.out.push_str(before);
            let mut operands = m.group(op, role).iter();
            self.list(sizes, |printer, &size| match size.is_none().then(|| operands.next()).flatten() {
                Some(&operand) => printer.values(&[operand]),
                None => printer.out.push_str(&dynamic(size).to_string()),
            });
        }
        self.out.push_str("] : ");
        let (pointer, sizes) = m.operands(op).split_at(1);
        if matches!(m.type_of(pointer[0]).element(), Some(Element::Pointer(ty)) if ty.kind.is_some()) {
            self.types_between("", pointer, if sizes.is_empty() { " -> " } else { ", " });
        }
        self.types_between("", &sizes[..sizes.len().min(1)], " -> ");
        self.types(m.results(op));
        Ok(())
    }
}
