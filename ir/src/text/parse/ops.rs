//! What the custom and generic forms share: value names, regions, and making the op.

use smallvec::SmallVec;

use super::scanner::Result;
use super::{Parser, attrs};
use crate::limits::{MAX_NESTING, MAX_OPERANDS};
use crate::{Attr, OpKind, Region, Role, Type, Value};

/// An op that is being read.
pub(super) struct Draft {
    pub(super) kind: OpKind,
    /// The offset of the op.
    pub(super) start: usize,
    /// The operands of each group of the op table.
    pub(super) groups: Vec<SmallVec<[Value; 2]>>,
    pub(super) attrs: Vec<Attr>,
    pub(super) results: Vec<Type>,
    pub(super) regions: Vec<Region>,
    /// How many results the text gives names to.
    pub(super) named_results: usize,
}

impl Draft {
    pub(super) fn group(&mut self, role: Role) -> &mut SmallVec<[Value; 2]> {
        let position = self.kind.info().operands.iter().position(|spec| spec.role == role);
        &mut self.groups[position.expect("the op has the groups that its syntax names")]
    }
}

/// The name of a value that is about to be defined, and its offset.
pub(super) type Binding<'t> = (&'t str, usize);
pub(super) type Argument<'t> = (Binding<'t>, Type);

/// The op with this mnemonic, now or in an earlier version.
fn kind_of(mnemonic: &str) -> Option<OpKind> {
    match mnemonic.strip_prefix("cuda_tile.").unwrap_or(mnemonic) {
        "pow" => Some(OpKind::FPowF),
        "print" => Some(OpKind::Print),
        mnemonic => OpKind::from_mnemonic(mnemonic),
    }
}

impl<'t> Parser<'t> {
    pub(super) fn binding(&mut self) -> Result<Binding<'t>> {
        let offset = self.s.mark();
        Ok((self.s.sigil_name("%", "a value name")?, offset))
    }

    /// `%name: type`
    pub(super) fn argument(&mut self) -> Result<Argument<'t>> {
        self.parameter().map(|(argument, _)| argument)
    }

    /// An argument, with the divisor that its attributes give.
    pub(super) fn parameter(&mut self) -> Result<(Argument<'t>, Option<u64>)> {
        let argument = (self.binding()?, self.s.expect(":").and_then(|()| self.ty())?);
        let (start, mut divisor) = (self.s.mark(), None);
        if self.s.peek("{") {
            let attrs = self.dictionary()?;
            self.refuse_unknown(&attrs, "an argument", |_| false)?;
            divisor = attrs::divisor(&attrs).or_else(|problem| self.s.error_at(start, problem))?;
        }
        self.trailing_location().map(|_| (argument, divisor))
    }

    fn define(&mut self, (name, offset): Binding<'t>, values: SmallVec<[Value; 2]>) -> Result<()> {
        self.defined.push(name);
        match self.values.insert(name, values) {
            Some(_) => self.s.error_at(offset, format_args!("`%{name}` is defined twice")),
            None => Ok(()),
        }
    }

    pub(super) fn value(&mut self) -> Result<Value> {
        let start = self.s.mark();
        let name = self.s.sigil_name("%", "a value")?;
        let position: usize = if self.s.eat("#") { self.s.digits("a result number")? } else { 0 };
        match self.values.get(name) {
            Some(values) if position < values.len() => Ok(values[position]),
            Some(values) => {
                self.s.error_at(start, format_args!("`%{name}` has only {} results", values.len()))
            }
            None => {
                if self.deferred.is_ok() {
                    self.deferred = self.s.error_at(start, format_args!("`%{name}` is not defined here"));
                }
                let scratch = self.m.new_region(&[Type::OPEN]);
                Ok(self.m.args(scratch)[0])
            }
        }
    }

    /// Checks that the type written at `offset` is that of `value`, or `_`.
    pub(super) fn check_type(&mut self, kind: OpKind, offset: usize, written: Type, value: Value) {
        if self.m.ty(value) != written && written != Type::OPEN && self.deferred.is_ok() {
            let (written, found) = (self.m.type_data(written), self.m.type_of(value));
            let message =
                format_args!("`{kind}`: expected an operand of the type written, {written}, found {found}");
            self.deferred = self.s.error_at(offset, message);
        }
    }

    /// `{ ops }`. Without `args`, a label may give them. Without a terminator, it gets one of kind `implied`.
    pub(super) fn region(&mut self, args: &[Argument<'t>], implied: Option<OpKind>) -> Result<Region> {
        let (start, outer) = (self.s.mark(), self.defined.len());
        self.deferred.clone()?;
        self.s.expect("{")?;
        if self.depth >= MAX_NESTING {
            return self.s.error_at(start, format_args!("regions nest over the limit of {MAX_NESTING} deep"));
        }
        let mut labelled = Vec::new();
        if args.is_empty() && self.s.peek("^") {
            self.s.sigil_name("^", "a label")?;
            if self.s.peek("(") {
                labelled = self.list("(", ")", Self::argument)?;
            }
            self.s.expect(":")?;
        }
        self.m.check_room(args.len() + labelled.len()).or_else(|problem| self.s.error_at(start, problem))?;
        let region = self.m.new_region(&[]);
        for &(binding, ty) in args.iter().chain(&labelled) {
            let arg = self.m.add_arg(region, ty);
            self.define(binding, smallvec::smallvec![arg])?;
        }
        self.depth += 1;
        while !self.s.peek("}") {
            self.op(region)?;
        }
        self.depth -= 1;
        if let Some(kind) = implied.filter(|_| crate::verify::check_terminated(&self.m, region).is_err()) {
            let terminator = self.m.new_op(kind, &[], &[], &[], &[]);
            self.m.set_origin(terminator, self.s.origin(self.s.offset));
            self.m.append(region, terminator);
        }
        self.defined.drain(outer..).for_each(|name| drop(self.values.remove(name)));
        self.s.expect("}").map(|()| region)
    }

    /// `%a, %b:2 =`, as each name with its number of results.
    fn result_names(&mut self) -> Result<Vec<(Binding<'t>, usize)>> {
        if !self.s.peek("%") {
            return Ok(Vec::new());
        }
        let names = self.commas(|parser| {
            Ok((
                parser.binding()?,
                if parser.s.eat(":") { parser.s.digits::<u32>("a number of results")? as usize } else { 1 },
            ))
        })?;
        self.s.expect("=").map(|()| names)
    }

    fn op_kind(&mut self) -> Result<OpKind> {
        let start = self.s.mark();
        if self.s.peek("^") {
            return self.s.error_at(start, "a region must have one block");
        }
        let mnemonic = self.s.name("an op or `}`")?;
        kind_of(&mnemonic).map_or_else(
            || self.s.error_at(start, format_args!("there is no op `{}`", mnemonic.escape_debug())),
            Ok,
        )
    }

    fn op(&mut self, parent: Region) -> Result<()> {
        let names = self.result_names()?;
        let (start, is_generic) = (self.s.mark(), self.s.peek("\""));
        let (origin, kind) = (self.s.origin(start), self.op_kind()?);
        let groups = vec![SmallVec::new(); kind.info().operands.len()];
        let named_results = names.iter().map(|name| name.1).sum();
        let mut draft = Draft {
            kind,
            start,
            groups,
            attrs: Vec::new(),
            results: Vec::new(),
            regions: Vec::new(),
            named_results,
        };
        if is_generic {
            self.generic_op(&mut draft)?
        } else {
            self.custom_op(&mut draft)?
        }
        self.deferred.clone()?;
        let op = self
            .make(&draft)
            .or_else(|problem| self.s.error_at(start, format_args!("`{kind}`: {problem}")))?;
        let location = self.trailing_location()?;
        self.m.convert_half_identities(op);
        self.m.set_location(op, location);
        self.m.set_origin(op, origin);
        self.m.append(parent, op);
        let mut first = 0;
        for (binding, count) in names {
            self.define(binding, self.m.results(op)[first..first + count].into())?;
            first += count;
        }
        Ok(())
    }

    fn make(&mut self, draft: &Draft) -> std::result::Result<crate::Op, String> {
        let (info, named, found) = (draft.kind.info(), draft.named_results, draft.results.len());
        ensure!(named == 0 || named == found, "it has {found} results, and names are given for {named}");
        ensure!(
            draft.regions.len() == info.regions,
            "expected {} regions, found {}",
            info.regions,
            draft.regions.len()
        );
        for (spec, group) in info.operands.iter().zip(&draft.groups) {
            ensure!(spec.arity.allows(group.len()), "it cannot have {} {} operands", group.len(), spec.role);
        }
        ensure!(
            self.m.operand_count() <= MAX_OPERANDS,
            "the module is over the limit of {MAX_OPERANDS} operands"
        );
        self.m.check_room(found)?;
        let groups: SmallVec<[&[Value]; 5]> = draft.groups.iter().map(|group| &group[..]).collect();
        Ok(self.m.new_op(draft.kind, &groups, &draft.attrs, &draft.results, &draft.regions))
    }
}
