//! A case that is being edited, and how small a case is.

use crate::differential::{Argument, Case, Launch, array};
use crate::ir::{
    Attr, DebugId, Dense, Effects, Element, Module, Number, Op, OpKind, Region, ScalarType, Value,
};
use crate::passes::transform;

pub(super) struct Draft {
    pub m: Module,
    pub launch: Option<Launch>,
}

/// Measures of a case, of which the earlier count for more. Every kept edit lowers this, so reduction ends.
pub(super) fn size(case: &Case) -> [u128; 9] {
    let (m, launch) = (&*case.module, case.launch.as_ref());
    let sum = |measure: &dyn Fn(Op) -> usize| m.walk_all().map(measure).sum::<usize>() as u128;
    let parameters: usize = m.entries().iter().map(|entry| m.args(entry.body).len()).sum();
    let hinted = m.entries().iter().filter(|entry| !entry.hints.is_empty()).count();
    let located = |location| usize::from(location != DebugId::UNKNOWN);
    let located_entries: usize = m.entries().iter().map(|entry| located(entry.location)).sum();
    let arguments =
        launch.into_iter().flat_map(|launch| &launch.arguments).filter_map(|argument| match argument {
            Argument::Number(number) => Some(*number),
            Argument::Tensor { .. } => None,
        });
    let scalars = m.walk_all().filter_map(|op| m.constant_splat(*m.results(op).first()?));
    [
        // One block comes first: it lets the numbers that a value held stand for it.
        launch.map_or(0, |launch| launch.grid.iter().map(|&extent| u128::from(extent)).product()),
        // So does a body in place of its loop.
        sum(&|op| usize::from(matches!(m.kind(op), OpKind::For | OpKind::Loop))),
        sum(&|_| 1) + (m.globals().len() + m.entries().len()) as u128,
        sum(&|op| m.operands(op).len()) + parameters as u128,
        sum(&|op| m.results(op).iter().map(|&result| m.element_count(result) + m.shape(result).len()).sum()),
        sum(&|op| m.attrs(op).len() + located(m.location(op))) + (hinted + located_entries) as u128,
        sum(&|op| m.dense(op).map_or(0, Dense::stored_count)),
        arguments
            .chain(scalars)
            .filter_map(Number::as_i64)
            .map(|integer| u128::from(integer.unsigned_abs()))
            .sum(),
        launch
            .into_iter()
            .flat_map(|launch| launch.tensors.values())
            .map(|array| 1 + array.bytes().len() as u128)
            .sum(),
    ]
}

/// Whether `op` itself does more than give its results.
pub(super) fn has_effect(m: &Module, op: Op) -> bool {
    let effects = m.kind(op).effects();
    effects.writes() || effects == Effects::External
}

impl Draft {
    pub(super) fn of(case: &Case) -> Draft {
        Draft { m: Module::clone(&case.module), launch: case.launch.clone() }
    }

    /// The case, if it verifies.
    pub(super) fn finish(mut self, removes_dead_code: bool) -> Option<Case> {
        if removes_dead_code {
            self.m.check().ok()?;
            transform::dce(&mut self.m);
        }
        Some(Case { module: self.m.verify().ok()?, launch: self.launch })
    }

    /// `op`, unless an earlier edit has removed it.
    pub(super) fn live(&self, op: Op) -> Option<Op> {
        self.m.is_attached(op).then_some(op)
    }

    /// The body of the kernel that is launched.
    pub(super) fn launched_body(&self) -> Option<Region> {
        Some(self.m.entry(&self.launch.as_ref()?.entry)?.body)
    }

    /// A new constant before `anchor` with the type of `like`, if that is a tile of numbers. It is zero by default.
    pub(super) fn constant(&mut self, anchor: Op, like: Value, elements: Option<&Dense>) -> Option<Value> {
        let ty = self.m.type_of(like).as_tile()?.element.scalar()?;
        let elements = elements.cloned().unwrap_or(Dense::splat(Number::from_bits(ty, 0)));
        let op =
            self.m.insert_new(anchor, OpKind::Constant, &[], &[Attr::Value(elements)], &[self.m.ty(like)]);
        Some(self.m.result(op))
    }

    /// The simplest thing to put for `value`, a result of `op`: a constant, or else one of the op's operands.
    pub(super) fn stand_in(&mut self, op: Op, value: Value) -> Option<Value> {
        let alike =
            self.m.operands(op).iter().copied().find(|&operand| self.m.ty(operand) == self.m.ty(value));
        match alike {
            None if self.m.is_token(value) => self.m.build_before(op, |b| b.make_token()).ok(),
            _ => self.constant(op, value, None).or(alike),
        }
    }

    /// Erases `op`, and puts stand-ins for the results that are used.
    pub(super) fn remove(&mut self, op: Op) -> Option<()> {
        for value in self.m.results(op).to_vec() {
            if self.m.is_used(value) {
                let stand_in = self.stand_in(op, value)?;
                self.m.replace_all_uses(value, stand_in);
            }
        }
        self.m.erase(op);
        Some(())
    }

    /// A new parameter of the launched kernel.
    pub(super) fn parameter(&mut self, element: Element, argument: Argument) -> Option<Value> {
        let (body, ty) = (self.launched_body()?, self.m.tile_type(&[], element));
        self.launch.as_mut()?.arguments.push(argument);
        Some(self.m.add_arg(body, ty))
    }

    /// A new parameter that points to a new tensor.
    pub(super) fn tensor(&mut self, ty: ScalarType, bytes: Vec<u8>) -> Option<Value> {
        let tensors = &mut self.launch.as_mut()?.tensors;
        let name = (0..).map(|number| format!("t{number}")).find(|name| !tensors.contains_key(name))?;
        tensors.insert(name.clone(), array(ty, bytes));
        self.parameter(Element::pointer(ty), Argument::Tensor { name, offset: 0 })
    }
}
