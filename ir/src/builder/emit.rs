//! The one path by which the builder makes an op: gathering its operands, placing it and checking it.

use smallvec::SmallVec;

use super::{Builder, Extras, Result, results};
use crate::{Attr, Diagnostic, Op, OpKind, Region, Role, Type, Value, verify};

impl Builder {
    fn check_scope(&self, role: Role, value: Value) -> std::result::Result<(), Diagnostic> {
        if self.is_in_scope(value) {
            return Ok(());
        }
        let error = Diagnostic::new(format_args!("{role} is used outside the region that defines it"));
        let definition =
            (value.index() < self.module.value_count()).then(|| self.module.def_op(value)).flatten();
        Err(definition.into_iter().fold(error, |error, op| {
            error.with_note(Diagnostic::new("it is defined here").at(self.module.place(op)))
        }))
    }

    /// Makes and checks an op. `results` runs once the operands are known to be in scope.
    #[track_caller]
    pub(super) fn emit(
        &mut self,
        kind: OpKind,
        groups: &[&[Value]],
        attrs: &[Attr],
        regions: &[Region],
        results: impl FnOnce(&mut results::Typing) -> std::result::Result<SmallVec<[Type; 4]>, String>,
    ) -> Result<Op> {
        let (extras, location) = (std::mem::take(&mut self.next), self.here());
        match self.try_emit(kind, groups, attrs, regions, extras, results) {
            Ok(op) => {
                self.module.set_location(op, location);
                self.anchor
                    .into_iter()
                    .for_each(|anchor| self.module.set_origin(op, self.module.origin(anchor)));
                Ok(op)
            }
            // An error at one of the op's terminators has its place already.
            Err(error) if !error.place().is_unknown() => Err(error),
            Err(error) => {
                let placed = self.misuse(format_args!("`{kind}`: {}", error.message()));
                Err(error.notes().iter().cloned().fold(placed, Diagnostic::with_note))
            }
        }
    }

    fn try_emit(
        &mut self,
        kind: OpKind,
        groups: &[&[Value]],
        attrs: &[Attr],
        regions: &[Region],
        mut extras: Extras,
        results: impl FnOnce(&mut results::Typing) -> std::result::Result<SmallVec<[Type; 4]>, String>,
    ) -> Result<Op> {
        let mut all: [&[Value]; 5] = Default::default();
        let all = self.gather(kind, groups, &extras.operands, &mut all)?;
        let region = self.check_place(kind, regions).map_err(Diagnostic::new)?;
        let attrs = if extras.attrs.is_empty() {
            attrs
        } else {
            extras.attrs.splice(..0, attrs.iter().cloned());
            &extras.attrs
        };
        let mut typing =
            results::Typing { m: &mut self.module, groups: all, attrs, defers: self.defers_types };
        let results = results(&mut typing).map_err(Diagnostic::new)?;
        self.module.check_room(results.len()).map_err(Diagnostic::new)?;

        let op = self.module.new_op(kind, all, attrs, &results, regions);
        match self.insertion_anchor() {
            Some(anchor) => self.module.insert_before(anchor, op),
            None => self.module.append(region, op),
        }
        self.check(op).inspect_err(|_| self.module.erase(op))?;
        if !self.leaves_tokens && kind.has_role(Role::Token) {
            self.accesses.ops.push(op);
        }
        Ok(op)
    }

    /// Puts the given and the optional operands into one group each, and checks their number and scope.
    fn gather<'v, 's>(
        &self,
        kind: OpKind,
        groups: &[&'v [Value]],
        optional: &'v [(Role, Value)],
        all: &'s mut [&'v [Value]; 5],
    ) -> Result<&'s [&'v [Value]]> {
        let specs = kind.info().operands;
        if groups.len() > specs.len() {
            return Err(Diagnostic::new(format_args!(
                "expected {} operand groups, found {}",
                specs.len(),
                groups.len()
            )));
        }
        all[..groups.len()].copy_from_slice(groups);
        for (role, value) in optional {
            match specs.iter().position(|spec| spec.role == *role) {
                Some(position) if all[position].is_empty() => all[position] = std::slice::from_ref(value),
                _ => return Err(Diagnostic::new(format_args!("it takes no {role}, or has one already"))),
            }
        }
        for (spec, group) in specs.iter().zip(&*all) {
            if !spec.arity.allows(group.len()) {
                return Err(Diagnostic::new(format_args!(
                    "it cannot have {} {} operands",
                    group.len(),
                    spec.role
                )));
            }
            group.iter().try_for_each(|&value| self.check_scope(spec.role, value))?;
        }
        Ok(&all[..specs.len()])
    }

    /// The region that takes the next op, if it can take one with these regions.
    fn check_place(&self, kind: OpKind, regions: &[Region]) -> std::result::Result<Region, String> {
        let m = &self.module;
        ensure!(
            regions.len() == kind.info().regions,
            "expected {} regions, found {}",
            kind.info().regions,
            regions.len()
        );
        let is_free = |region: &Region| {
            region.index() < m.region_count()
                && m.owner(*region).is_none()
                && !self.frames.contains(region)
                && m.entries().iter().all(|entry| entry.body != *region)
        };
        let are_distinct = regions.len() < 2 || regions[0] != regions[1];
        ensure!(
            are_distinct && regions.iter().all(is_free),
            "a region must have been ended, and can serve once"
        );
        ensure!(!self.is_terminated(), "no op can follow the terminator of its region");
        self.frames.last().copied().ok_or_else(|| "ops must be built inside a kernel".into())
    }

    fn checks_types(&self, op: Op) -> bool {
        let m = &self.module;
        let is_closed = |values: &[Value]| !values.iter().any(|&value| m.is_open(value));
        let is_closed_region = |&region: &Region| {
            is_closed(m.args(region))
                && m.ops(region).next_back().is_none_or(|last| is_closed(m.operands(last)))
        };
        !self.defers_types
            && is_closed(m.operands(op))
            && is_closed(m.results(op))
            && m.regions(op).iter().all(is_closed_region)
    }

    fn check(&self, op: Op) -> Result<()> {
        let m = &self.module;
        verify::check_op(m, op, self.checks_types(op)).map_err(Diagnostic::new)?;
        verify::check_padding(m, op).map_err(Diagnostic::new)?;
        self.accesses.check(m, op)?;
        match m.kind(op) {
            OpKind::GetGlobal => {
                verify::check_get_global(m, op, m.global(m.symbol(op))).map_err(Diagnostic::new)
            }
            OpKind::Reduce | OpKind::Scan => {
                let body = m.regions(op)[0];
                m.walk(body).try_for_each(|inner| {
                    verify::check_combining(m.kind(inner)).map_err(|problem| m.error(inner, problem))
                })?;
                self.check_exits(body, false)
            }
            _ => m.regions(op).iter().try_for_each(|&region| self.check_exits(region, false)),
        }
    }

    /// Checks the terminators in `region` whose targets are built by now: all of them, if it is a kernel's body.
    pub(super) fn check_exits(&self, region: Region, is_body: bool) -> Result<()> {
        let m = &self.module;
        let owner = m.owner(region).map(|owner| m.kind(owner));
        let is_settled = |exit: Op| match (m.kind(exit), owner) {
            _ if is_body => true,
            (kind, Some(OpKind::If)) => kind == OpKind::Yield,
            (OpKind::Return, Some(OpKind::Loop)) => false,
            _ => true,
        };
        let own = [m.terminator(region)];
        let exits = if owner == Some(OpKind::If) { own.to_vec() } else { m.exits(region) };
        exits.into_iter().filter(|&exit| is_settled(exit)).try_for_each(|exit| {
            let checks_types =
                self.checks_types(exit) && m.exit_target(exit).is_none_or(|target| self.checks_types(target));
            verify::check_exit(m, exit, None, checks_types).map_err(|problem| m.error(exit, problem))
        })
    }
}
