//! Ops in NVIDIA's custom syntax, read by the templates that also print them.

use super::Parser;
use super::ops::{Argument, Draft};
use super::scanner::{Result, split_tokens};
use crate::text::syntax::{self, Piece};
use crate::{Arity, Attr, AttrKey, Element, OpKind, Results, Role, ScalarType, Type, Value};

impl<'t> Parser<'t> {
    pub(super) fn custom_op(&mut self, draft: &mut Draft) -> Result<()> {
        if draft.kind.is_terminator() {
            self.extra_attributes(draft)?;
        }
        self.pieces(draft, syntax::pieces(draft.kind))?;
        if draft.results.is_empty() && draft.kind.info().results == Results::Token {
            draft.results.push(Type::TOKEN);
        }
        self.extra_attributes(draft)
    }

    /// MLIR lets any attribute be given by name, in a dictionary before the types.
    fn extra_attributes(&mut self, draft: &mut Draft) -> Result<()> {
        if self.s.eat("attributes") || self.s.peek("{") {
            let entries = self.dictionary()?;
            draft.attrs.extend(self.op_attributes(draft.kind, &entries)?);
        }
        Ok(())
    }

    fn pieces(&mut self, draft: &mut Draft, pieces: &[Piece]) -> Result<()> {
        for piece in pieces {
            match piece {
                // The older `print` has no result.
                Piece::Literal(" -> ") if draft.kind == OpKind::Print && !self.s.peek("->") => break,
                Piece::Literal(text) => {
                    if text.starts_with(" :") || text.starts_with(" ->") {
                        self.extra_attributes(draft)?;
                    }
                    self.s.expect_all(text)?;
                }
                Piece::Operands(role) => self.operands(draft, *role)?,
                Piece::Types(role) | Piece::SharedType(role) => {
                    let values = draft.group(*role).clone();
                    self.operand_types(draft.kind, &values, matches!(piece, Piece::SharedType(_)))?;
                }
                Piece::Attr(AttrKey::MemoryScope)
                    if draft.attrs == [crate::MemoryOrder::Weak.into()]
                        && draft.kind.effects() != crate::Effects::ReadWrite =>
                {
                    return self.s.expected("a value (a weak access takes no memory scope)");
                }
                Piece::Attr(key) => draft.attrs.extend(self.custom_attribute(*key)?),
                Piece::ResultTypes if matches!(draft.kind.info().results, Results::One) => {
                    draft.results = vec![self.ty()?]
                }
                Piece::ResultTypes => {
                    draft.results = self.commas(Self::ty)?;
                    self.find_padding(draft);
                }
                Piece::SharedResultType => draft.results = vec![self.ty()?; 3],
                Piece::Optional(part) if self.is_present(draft, part) => self.pieces(draft, part)?,
                Piece::Optional(_) => {}
                Piece::Special => self.special(draft)?,
            }
        }
        Ok(())
    }

    /// Looks ahead for an optional part.
    fn is_present(&mut self, draft: &mut Draft, part: &[Piece]) -> bool {
        let start = self.s.mark();
        let lead = if let Piece::Literal(text) = part[0] { text } else { "" };
        let keyword = split_tokens(lead).next().filter(|token| *token != ",");
        let is_present = match (syntax::anchor(part), keyword) {
            (Piece::Types(role), _) => !draft.group(*role).is_empty(),
            (Piece::SharedType(role), _) => !draft.group(*role).is_empty() || self.s.peek(","),
            (_, Some(keyword)) => self.s.peek(keyword),
            (Piece::Operands(role), None) => {
                (lead.trim().is_empty() || self.s.eat(","))
                    && (self.s.peek("%") || (*role == Role::Padding && self.s.peek("padding")))
            }
            // It is written in the dictionary.
            (Piece::Attr(AttrKey::Reduction), None) => false,
            (Piece::Attr(key), None) if key.flag().is_some() => {
                draft.kind.attr_spec(*key).is_some_and(|spec| self.s.peek(spec.name))
            }
            _ => self.s.word().is_some(),
        };
        self.s.offset = start;
        is_present
    }

    fn operands(&mut self, draft: &mut Draft, role: Role) -> Result<()> {
        if role == Role::Padding && self.s.eat("padding") {
            self.s.expect("=")?;
        }
        let is_list =
            draft.kind.info().operands.iter().any(|spec| spec.role == role && spec.arity == Arity::Variadic);
        *draft.group(role) = match is_list {
            true if self.s.peek("%") => self.commas(Self::value)?.into(),
            true => Default::default(),
            false => smallvec::smallvec![self.value()?],
        };
        Ok(())
    }

    /// A padding with no mask is written where the mask would be.
    fn find_padding(&mut self, draft: &mut Draft) {
        if draft.kind == OpKind::LoadPtr
            && draft.group(Role::Padding).is_empty()
            && let [operand] = draft.group(Role::Mask)[..]
            && self.m.ty(operand) == draft.results[0]
            && self
                .m
                .type_of(operand)
                .element()
                .is_some_and(|element| element != Element::Scalar(ScalarType::I1))
        {
            *draft.group(Role::Padding) = std::mem::take(draft.group(Role::Mask));
        }
    }

    /// The types of `values`; if `may_share`, one may stand for all.
    fn operand_types(&mut self, kind: OpKind, values: &[Value], may_share: bool) -> Result<()> {
        if values.is_empty() && self.peek_type() {
            let message =
                format_args!("`{kind}`: there are no operands or indices for this type to stand for");
            return self.s.error_at(self.s.offset, message);
        }
        let (mut start, mut written, mut is_shared) = (0, Type::OPEN, false);
        for (position, &value) in values.iter().enumerate() {
            if position == 1 && may_share {
                // A multimem op has the type of its token after those of its indices.
                let comma = self.s.mark();
                is_shared = !self.s.eat(",") || self.s.peek("token") || self.s.peek("!cuda_tile.token");
                self.s.offset = comma;
            }
            if !is_shared {
                if position > 0 && !self.s.eat(",") {
                    return self.s.expected(format_args!("a type for each of the {} operands", values.len()));
                }
                (start, written) = (self.s.mark(), self.ty()?);
            }
            self.check_type(kind, start, written, value);
        }
        Ok(())
    }

    fn custom_attribute(&mut self, key: AttrKey) -> Result<Option<Attr>> {
        let start = self.s.mark();
        Ok(match key {
            AttrKey::Reverse => (self.s.one_of(&["false", "true"])? == 1).then_some(Attr::Reverse),
            _ if key.flag().is_some() => self.s.word().and(key.flag()),
            _ if !key.keywords().is_empty() => key.with_code(self.s.one_of(key.keywords())? as u8),
            // A `:` after these starts the op's types, not the number's.
            AttrKey::Dim => Some(Attr::Dim(self.s.integer("a dimension")?)),
            AttrKey::Count => Some(Attr::Count(self.s.integer("a number of elements")?)),
            AttrKey::Alignment => Some(Attr::Alignment(self.s.integer("an alignment")?)),
            AttrKey::Hints if self.s.peek("<") => Some(Attr::Hints(self.hints()?)),
            _ => {
                let parsed = self.attribute()?;
                self.typed_attribute(start, &parsed, key)?
            }
        })
    }

    fn special(&mut self, draft: &mut Draft) -> Result<()> {
        match draft.kind {
            OpKind::Constant => {
                let (dense, ty) = self.constant()?;
                draft.attrs.push(Attr::Value(dense));
                draft.results.push(ty);
            }
            OpKind::Reduce | OpKind::Scan => {
                let args = self.list("(", ")", Self::argument)?;
                draft.regions.push(self.region(&args, Some(OpKind::Yield))?);
            }
            OpKind::If => self.branch(draft)?,
            OpKind::For => self.for_loop(draft)?,
            OpKind::Loop => self.general_loop(draft)?,
            OpKind::MakeTensorView => self.make_tensor_view(draft)?,
            _shape_query if self.s.eat("->") => {
                draft.results = self.commas(Self::ty)?;
                let rank = self.m.tensor_view(draft.groups[0][0]).map_or(1, |tensor| tensor.shape.len());
                if let [shared] = draft.results[..] {
                    // With names for too many or too few, the verifier says how many there must be.
                    draft.results =
                        vec![
                            shared;
                            if draft.named_results > 0 { draft.named_results.min(rank + 1) } else { rank }
                        ];
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn branch(&mut self, draft: &mut Draft) -> Result<()> {
        self.operands(draft, Role::Condition)?;
        if self.s.eat("->") {
            draft.results = self.result_types()?;
        }
        draft.regions.push(self.region(&[], Some(OpKind::Yield))?);
        let otherwise = if self.s.eat("else") {
            self.region(&[], Some(OpKind::Yield))?
        } else {
            self.m.new_omitted_else()
        };
        draft.regions.push(otherwise);
        Ok(())
    }

    /// `iter_values(%arg = %init, ...)`, then the types that `types` reads.
    fn iter_values(
        &mut self,
        draft: &mut Draft,
        types: fn(&mut Self) -> Result<Vec<Type>>,
    ) -> Result<Vec<Argument<'t>>> {
        if !self.s.eat("iter_values") {
            return Ok(Vec::new());
        }
        let pairs = self.list("(", ")", |parser| {
            Ok((parser.binding()?, parser.s.expect("=").and_then(|()| parser.value())?))
        })?;
        let (start, types) = (self.s.mark(), types(self)?);
        if types.len() != pairs.len() {
            let message = format_args!(
                "`{}`: expected a type for each of {} iter_values, found {}",
                draft.kind,
                pairs.len(),
                types.len()
            );
            return self.s.error_at(start, message);
        }
        // The verifier compares these types with those of the initial values.
        *draft.group(Role::Values) = pairs.iter().map(|pair| pair.1).collect();
        Ok(pairs.into_iter().map(|pair| pair.0).zip(types).collect())
    }

    fn for_loop(&mut self, draft: &mut Draft) -> Result<()> {
        draft.attrs.extend(self.s.eat("unsigned").then_some(Attr::UnsignedCmp));
        let counter = self.binding()?;
        for (before, role) in [("in (", Role::Lower), ("to", Role::Upper), (", step", Role::Step)] {
            self.s.expect_all(before).and_then(|()| self.operands(draft, role))?;
        }
        let mut args = vec![(counter, self.s.expect_all(") :").and_then(|()| self.ty())?)];
        args.extend(
            self.iter_values(draft, |parser| parser.s.expect("->").and_then(|()| parser.result_types()))?,
        );
        draft.results = args[1..].iter().map(|arg| arg.1).collect();
        draft.regions.push(self.region(&args, Some(OpKind::Continue))?);
        Ok(())
    }

    fn general_loop(&mut self, draft: &mut Draft) -> Result<()> {
        let args =
            self.iter_values(draft, |parser| parser.s.expect(":").and_then(|()| parser.commas(Self::ty)))?;
        if self.s.eat("->") || (args.is_empty() && self.s.eat(":")) {
            draft.results = self.commas(Self::ty)?;
        }
        draft.regions.push(self.region(&args, Some(OpKind::Continue))?);
        Ok(())
    }

    fn make_tensor_view(&mut self, draft: &mut Draft) -> Result<()> {
        let mut lists = Vec::new();
        for (before, role) in [("shape =", Role::Shape), (", strides =", Role::Strides)] {
            self.s.expect_all(before)?;
            let size = |parser: &mut Self| match parser.s.peek("%") {
                true => parser.value().map(|value| draft.group(role).push(value)).map(|()| None),
                false => parser.s.integer::<i64>("an integer or a value").map(Some),
            };
            lists.push((role, self.s.mark(), self.list("[", "]", size)?));
        }
        self.extra_attributes(draft)?;
        self.s.expect(":")?;
        let (start, mut operand_types) = (self.s.mark(), self.commas(Self::ty)?);
        let result = if self.s.eat("->") { self.ty()? } else { operand_types.remove(0) };
        draft.results.push(result);
        for written in operand_types {
            let is_pointer =
                self.m.type_data(written).element().is_some_and(|element| element.pointee().is_some());
            let values = if is_pointer { &draft.groups[..1] } else { &draft.groups[1..] };
            values.iter().flatten().for_each(|&value| self.check_type(draft.kind, start, written, value));
        }
        let found = self.m.type_data(result);
        let crate::TypeData::TensorView(tensor) = found else {
            return self.s.error_at(
                start,
                format_args!("`make_tensor_view`: expected a tensor view type, found {found}"),
            );
        };
        match lists.into_iter().zip([&tensor.shape, &tensor.strides]).find(|((.., sizes), wanted)| sizes != *wanted) {
            Some(((role, start, _), _)) => self.s.error_at(
                start,
                format_args!("`make_tensor_view`: this list must match the {role} of {tensor}, with a value for each `?`"),
            ),
            None => Ok(()),
        }
    }
}
