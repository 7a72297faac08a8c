//! Shapes. Every open value starts as a scalar and grows to hold what flows into it.

use std::collections::BTreeSet;

use tegula_ir::OpKind::*;
use tegula_ir::{Def, Module, Op, Results, Role, Shape, TypeData, Value};

use super::{Result, note, receivers};

/// The shape that NumPy gives to an operation on these two.
fn joined(a: &[usize], b: &[usize]) -> Option<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let (outer, inner) = long.split_at(long.len() - short.len());
    let inner = inner.iter().zip(short).map(|(&x, &y)| (x == y || x.min(y) == 1).then_some(x.max(y)));
    outer.iter().copied().map(Some).chain(inner).collect()
}

fn conflict<T>(m: &Module, op: Op, sides: [(Value, &[usize]); 2]) -> Result<T> {
    let error =
        m.error(op, format_args!("the shapes {:?} and {:?} do not broadcast to one", sides[0].1, sides[1].1));
    Err(sides.iter().fold(error, |error, (value, shape)| {
        error.with_note(note(m, *value, format_args!("this has the shape {shape:?}")))
    }))
}

/// The operands of `op` that must all have one shape, which is also its result's.
fn alike(m: &Module, op: Op) -> Vec<Value> {
    let is_pointwise = m.kind(op).is_elementwise()
        || matches!(m.kind(op), AtomicCas | AtomicRmw | LoadPtr | StorePtr | Reduce | Scan);
    m.operands(op).iter().copied().filter(|&value| is_pointwise && Some(value) != m.token(op)).collect()
}

/// The shape that holds all of `values`.
fn common<'a>(
    m: &Module,
    op: Op,
    values: &[Value],
    shape_of: impl Fn(Value) -> &'a [usize],
) -> Result<Shape> {
    let mut shape = Shape::new();
    for &value in values {
        let Some(grown) = joined(&shape, shape_of(value)) else {
            let other = values
                .iter()
                .find(|&&other| joined(shape_of(other), shape_of(value)).is_none())
                .unwrap_or(&values[0]);
            return conflict(m, op, [*other, value].map(|value| (value, shape_of(value))));
        };
        shape = grown;
    }
    Ok(shape)
}

pub(super) struct Shapes {
    /// By value: its shape so far, and the value that last made it grow.
    all: Vec<(Shape, Option<Value>)>,
}

impl Shapes {
    pub(super) fn get(&self, value: Value) -> &[usize] {
        &self.all[value.index()].0
    }
}

struct Solver<'m> {
    m: &'m Module,
    shapes: Shapes,
    /// By op: its place in program order.
    positions: Vec<usize>,
    /// The ops whose operands have changed, by position.
    pending: BTreeSet<usize>,
}

/// The shape that the type of `value` states.
fn stated(m: &Module, value: Value) -> Option<Shape> {
    m.type_of(value).known_tile().map_or(Some(Shape::new()), |known| known.shape)
}

pub(super) fn solve(m: &Module, ops: &[Op]) -> Result<Shapes> {
    let shapes = Shapes { all: vec![Default::default(); m.value_count()] };
    let mut solver =
        Solver { m, shapes, positions: vec![0; m.op_count()], pending: (0..ops.len()).collect() };
    for (position, &op) in ops.iter().enumerate() {
        solver.positions[op.index()] = position;
        let args = m.regions(op).iter().flat_map(|&region| m.args(region));
        for &value in m.operands(op).iter().chain(m.results(op)).chain(args) {
            solver.shapes.all[value.index()].0 = stated(m, value).unwrap_or_default();
        }
    }
    while let Some(position) = solver.pending.pop_first() {
        solver.visit(ops[position])?;
    }
    Ok(solver.shapes)
}

impl Solver<'_> {
    fn set(&mut self, value: Value, shape: Shape, cause: Option<Value>) {
        if stated(self.m, value).is_none() && *self.shapes.get(value) != *shape {
            self.shapes.all[value.index()] = (shape, cause);
            // A `for` gives what it carries.
            let owner = if let Def::Arg(region, _) = self.m.def(value) { self.m.owner(region) } else { None };
            self.pending.extend(
                self.m.uses(value).map(|used| used.op).chain(owner).map(|op| self.positions[op.index()]),
            );
        }
    }

    fn visit(&mut self, op: Op) -> Result {
        let (m, results) = (self.m, self.m.results(op));
        let combines = m.exit_target(op).is_some_and(|target| matches!(m.kind(target), Reduce | Scan));
        for (&value, &receiver) in
            m.group(op, Role::Values).iter().zip(receivers(m, op)).filter(|_| !combines)
        {
            let (held, cause) = &self.shapes.all[receiver.index()];
            match joined(held, self.shapes.get(value)) {
                Some(grown) => self.set(receiver, grown, Some(value)),
                None => {
                    return conflict(
                        m,
                        op,
                        [(cause.unwrap_or(receiver), held), (value, self.shapes.get(value))],
                    );
                }
            }
        }
        if m.kind(op) == For {
            for (&result, &arg) in results.iter().zip(receivers(m, op)) {
                self.set(result, self.shapes.get(arg).into(), None);
            }
        } else if let Some(shape) = self.result_shape(op)? {
            let count = if m.kind(op).info().results == Results::TileAndToken { 1 } else { results.len() };
            results[..count].iter().for_each(|&result| self.set(result, shape.clone(), None));
        }
        Ok(())
    }

    /// `None` also while the operands are too small for the op: they may grow yet, or the verifier will say.
    fn result_shape(&self, op: Op) -> Result<Option<Shape>> {
        let (m, pointwise) = (self.m, alike(self.m, op));
        let operand = |position: usize| Shape::from(self.shapes.get(m.operands(op)[position]));
        let mut shape = common(m, op, &pointwise, |value| self.shapes.get(value))?;
        Ok(match m.kind(op) {
            StorePtr => None,
            Reduce => (m.dim(op) < shape.len()).then(|| shape.remove(m.dim(op))).map(|_| shape),
            _ if !pointwise.is_empty() => Some(shape),
            Assume => Some(operand(0)),
            Insert => Some(operand(1)),
            Permute => m.permutation(op).iter().map(|&dim| operand(0).get(dim).copied()).collect(),
            Cat => {
                let (mut shape, added) = (operand(0), operand(1).get(m.dim(op)).copied());
                shape
                    .get_mut(m.dim(op))
                    .zip(added)
                    .map(|(extent, added)| *extent = extent.saturating_add(added))
                    .map(|()| shape)
            }
            MmaF | MmaFScaled | MmaI => {
                let mut shape = operand(0);
                shape.last_mut().zip(operand(1).last()).map(|(k, n)| *k = *n).map(|()| shape)
            }
            Pack | Unpack => {
                let bits = |value| m.type_of(value).element().map(|element| element.bits() as usize);
                let widths = bits(m.operands(op)[0]).zip(bits(m.result(op)));
                widths.map(|(from, to)| {
                    operand(0).iter().map(|count| count.saturating_mul(from) / to).collect()
                })
            }
            LoadView | MultimemLoadReduceView => m.known_shape(m.operand(op, Role::View)).map(Shape::from),
            _ => None,
        })
    }
}

/// Broadcasts the operands of `op`, whose types are all known by now, to the shapes that it needs.
pub(super) fn broadcast_operands(m: &mut Module, op: Op, literals: &[bool]) -> Result {
    let (operands, pointwise) = (m.operands(op).to_vec(), alike(m, op));
    if m.kind(op) == Broadcast && m.shape(operands[0]).len() < m.shape(m.result(op)).len() {
        let shape = m.shape(m.result(op)).to_vec();
        let grown = m.build_before(op, |b| b.broadcast_to(operands[0], &shape))?;
        m.replace(op, &[grown]);
        return Ok(());
    }
    // For each operand position, the shape that it needs and the value that says so.
    let mut needs: Vec<(usize, Shape, Value)> = Vec::new();
    let range = |role| m.group_ranges(op).find(|group| group.0 == role).map_or(0..0, |group| group.1);
    let like = |position, model: Value| (position, m.shape(model).into(), model);
    match m.kind(op) {
        Reduce | Scan | StorePtr => {
            let shape = common(m, op, &pointwise, |value| m.shape(value))?;
            needs.extend((0..pointwise.len()).map(|position| (position, shape.clone(), operands[0])));
        }
        _ if !pointwise.is_empty() => {
            needs.extend((0..pointwise.len()).map(|position| like(position, m.result(op))))
        }
        MmaF | MmaFScaled | MmaI => needs.push(like(2, m.result(op))),
        Yield if m.exit_target(op).is_some_and(|target| m.kind(target) != If) => {}
        _ if let Some(view) = m.optional(op, Role::View) => {
            needs.extend(range(Role::Value).map(|position| like(position, view)))
        }
        _ => needs.extend(
            range(Role::Values).zip(receivers(m, op)).map(|(position, &receiver)| like(position, receiver)),
        ),
    }
    for (position, shape, model) in needs {
        let value = operands[position];
        let Some(tile) = m.type_of(value).as_tile().filter(|tile| tile.shape != shape) else { continue };
        if joined(&tile.shape, &shape).as_ref() != Some(&shape) {
            return conflict(m, op, [(model, &shape), (value, &tile.shape)]);
        }
        let wanted = TypeData::tile(&shape, tile.element);
        wanted.check().map_err(|problem| m.error(op, problem))?;
        if literals.get(value.index()) == Some(&true)
            && m.constant(value).is_some_and(|dense| dense.is_splat())
        {
            let ty = m.intern(wanted);
            m.set_type(value, ty);
        } else {
            let grown = m.build_before(op, |b| b.broadcast_to(value, &shape))?;
            m.set_operand(op, position, grown);
        }
    }
    Ok(())
}
