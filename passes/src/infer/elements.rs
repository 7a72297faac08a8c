//! Element types, by union-find over the values that must share one.

use tegula_ir::OpKind::*;
use tegula_ir::ScalarType::{self, F32, F64, I1, I8, I32, I64};
use tegula_ir::{Element, Family, Module, Op, Results, Role, Type, TypeData, Value};

use super::{Result, note, receivers};

/// What a value is, but for its shape.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Known {
    Element(Element),
    /// A token or view.
    Other(Type),
}

impl From<ScalarType> for Known {
    fn from(scalar: ScalarType) -> Self {
        Self::Element(scalar.into())
    }
}

/// What says that a class has its type.
#[derive(Clone, Copy)]
enum Witness {
    Definition(Value),
    Use(Op),
}

#[derive(Clone, Default)]
struct Class {
    /// `None` for the value that stands for the class.
    parent: Option<Value>,
    known: Option<(Known, Witness)>,
    /// What it is if nothing says: the greatest that any member asks for.
    fallback: Option<Fallback>,
    /// If it is of pointers, the accesses that wait to learn to what.
    accesses: Vec<Op>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fallback {
    Bool,
    Integer,
    WideInteger,
    Float,
}

pub(super) struct Elements(Vec<Class>);

impl Elements {
    fn root(&mut self, value: Value) -> Value {
        let mut root = value;
        while let Some(parent) = self.0[root.index()].parent {
            // Halving the path keeps later searches short.
            self.0[root.index()].parent = self.0[parent.index()].parent.or(Some(parent));
            root = parent;
        }
        root
    }

    fn class(&mut self, value: Value) -> &mut Class {
        let root = self.root(value);
        &mut self.0[root.index()]
    }

    pub(super) fn get(&mut self, value: Value) -> Known {
        let class = self.class(value);
        let fallback = match class.fallback {
            Some(Fallback::Bool) => I1,
            Some(Fallback::Integer) | None => I32,
            Some(Fallback::WideInteger) => I64,
            Some(Fallback::Float) => F32,
        };
        class.known.map_or(fallback.into(), |known| known.0)
    }
}

struct Solver<'m> {
    m: &'m Module,
    elements: Elements,
    /// The accesses whose pointer type has become known.
    ready: Vec<Op>,
}

pub(super) fn solve(m: &Module, ops: &[Op]) -> Result<Elements> {
    let mut solver =
        Solver { m, elements: Elements(vec![Class::default(); m.value_count()]), ready: Vec::new() };
    let regions = ops.iter().flat_map(|&op| m.regions(op)).chain(m.entries().iter().map(|entry| &entry.body));
    for &value in ops.iter().flat_map(|&op| m.results(op)).chain(regions.flat_map(|&region| m.args(region))) {
        let known = match m.type_of(value) {
            data @ (TypeData::Tile(_) | TypeData::Open(_)) => data.element().map(Known::Element),
            _ => Some(Known::Other(m.ty(value))),
        };
        solver.elements.0[value.index()].known = known.map(|known| (known, Witness::Definition(value)));
    }
    for entry in m.entries() {
        for op in m.walk(entry.body) {
            solver.constrain(op, entry.results.as_deref().unwrap_or_default())?;
            solver.settle_accesses()?;
        }
    }
    // An accumulator that nothing else types gets the usual type for its operands.
    for &op in ops.iter().filter(|&&op| m.kind(op) == MmaF) {
        if solver.elements.class(m.result(op)).known.is_none()
            && solver.elements.get(m.operands(op)[0]) == F64.into()
        {
            solver.require(op, m.result(op), F64.into())?;
        }
    }
    Ok(solver.elements)
}

impl Solver<'_> {
    fn conflict(&self, op: Op, sides: [(Known, Witness); 2]) -> Result {
        let m = self.m;
        let [a, b] = sides.map(|(known, _)| match known {
            Known::Element(element) => element.to_string(),
            Known::Other(ty) => m.type_data(ty).to_string(),
        });
        let error = m.error(op, format_args!("the types {a} and {b} must be the same"));
        Err(sides.iter().zip([a, b]).fold(error, |error, ((_, witness), ty)| {
            error.with_note(match *witness {
                Witness::Definition(value) => note(m, value, format_args!("this is {ty}")),
                Witness::Use(op) => m.error(op, format_args!("this needs {ty}")),
            })
        }))
    }

    fn learn(&mut self, op: Op, value: Value, known: (Known, Witness)) -> Result {
        let class = self.elements.class(value);
        self.ready.append(&mut class.accesses);
        match *class.known.get_or_insert(known) {
            earlier if earlier.0 != known.0 => self.conflict(op, [earlier, known]),
            _ => Ok(()),
        }
    }

    fn require(&mut self, op: Op, value: Value, known: Known) -> Result {
        self.learn(op, value, (known, Witness::Use(op)))
    }

    fn prefer(&mut self, value: Value, fallback: Fallback) {
        let class = self.elements.class(value);
        class.fallback = class.fallback.max(Some(fallback));
    }

    /// Gives all of `values` one element type.
    fn unify(&mut self, op: Op, values: impl IntoIterator<Item = Value>) -> Result {
        let mut values = values.into_iter();
        let Some(first) = values.next() else { return Ok(()) };
        for value in values {
            let (a, b) = (self.elements.root(first), self.elements.root(value));
            match (self.elements.0[a.index()].known, self.elements.0[b.index()].known) {
                // Known classes stay apart, so that each keeps the witness nearest to it.
                (_, Some(known)) => self.learn(op, a, known)?,
                (Some(known), None) => self.learn(op, b, known)?,
                (None, None) if a != b => {
                    let merged = std::mem::replace(
                        &mut self.elements.0[b.index()],
                        Class { parent: Some(a), ..Class::default() },
                    );
                    let class = &mut self.elements.0[a.index()];
                    class.fallback = class.fallback.max(merged.fallback);
                    class.accesses.extend(merged.accesses);
                }
                (None, None) => {}
            }
        }
        Ok(())
    }

    /// The tiles that an access reads from or writes to memory.
    fn moved(&self, op: Op) -> Vec<Value> {
        let loaded = (self.m.kind(op).info().results == Results::TileAndToken).then(|| self.m.result(op));
        [Role::Value, Role::Expected, Role::Padding]
            .into_iter()
            .filter_map(|role| self.m.optional(op, role))
            .chain(loaded)
            .collect()
    }

    fn settle_accesses(&mut self) -> Result {
        while let Some(op) = self.ready.pop() {
            let pointers = self.m.operand(op, Role::Pointer);
            match self.elements.class(pointers).known {
                Some((Known::Element(Element::Pointer(pointer)), _)) => {
                    self.moved(op)
                        .into_iter()
                        .try_for_each(|tile| self.require(op, tile, pointer.pointee.into()))?;
                }
                // The verifier says what is wrong with it.
                Some(_) => {}
                None => self.elements.class(pointers).accesses.push(op),
            }
        }
        Ok(())
    }

    fn constrain(&mut self, op: Op, returns: &[Type]) -> Result {
        let m = self.m;
        let (kind, operands, results) = (m.kind(op), m.operands(op), m.results(op));
        for (role, known) in
            [(Role::Condition, I1.into()), (Role::Mask, I1.into()), (Role::Token, Known::Other(Type::TOKEN))]
        {
            m.optional(op, role).into_iter().try_for_each(|value| self.require(op, value, known))?;
        }
        if matches!(kind.info().results, Results::Token | Results::TileAndToken) {
            self.require(op, results[results.len() - 1], Known::Other(Type::TOKEN))?;
        }
        for (&value, &receiver) in m.group(op, Role::Values).iter().zip(receivers(m, op)) {
            self.unify(op, [receiver, value])?;
        }
        if kind.family() == Family::Float || matches!(kind, FToF | FToI | MmaF) {
            self.prefer(operands[0], Fallback::Float);
        }
        let with_results = |values: &[Value]| {
            values.iter().chain(results).copied().collect::<smallvec::SmallVec<[Value; 4]>>()
        };
        match kind {
            Constant => {
                let dense = m.dense(op).expect("the structure has been checked");
                let is_small = |bits| i32::try_from(dense.element().sign_extend(bits)).is_ok();
                self.prefer(
                    results[0],
                    match dense.element() {
                        I1 => Fallback::Bool,
                        ty if ty.is_float() => Fallback::Float,
                        _ if dense.stored().all(is_small) => Fallback::Integer,
                        _ => Fallback::WideInteger,
                    },
                );
                Ok(())
            }
            CmpF | CmpI => self
                .unify(op, operands.iter().copied())
                .and_then(|()| self.require(op, results[0], I1.into())),
            FPowI | Offset | Assume | Broadcast | Permute | Reshape => {
                self.unify(op, with_results(&operands[..1]))
            }
            Select => self.unify(op, with_results(&operands[1..])),
            Cat | JoinTokens => self.unify(op, with_results(operands)),
            _ if matches!(kind.family(), Family::Float | Family::Integer) => {
                self.unify(op, with_results(operands))
            }
            Extract | Insert => {
                m.indices(op).iter().try_for_each(|&index| self.require(op, index, I32.into()))?;
                self.unify(op, with_results(&operands[..operands.len() - m.indices(op).len()]))
            }
            IntToPtr => self.require(op, operands[0], I64.into()),
            PtrToInt => self.require(op, results[0], I64.into()),
            Pack => self.require(op, results[0], I8.into()),
            Unpack => self.require(op, operands[0], I8.into()),
            FToF | IToF => {
                self.prefer(results[0], Fallback::Float);
                Ok(())
            }
            MmaF | MmaFScaled | MmaI => {
                self.prefer(results[0], if kind == MmaI { Fallback::Integer } else { Fallback::Float });
                [&operands[..2], &with_results(&operands[2..3]), &operands[3..]]
                    .into_iter()
                    .try_for_each(|group| self.unify(op, group.iter().copied()))
            }
            Reduce | Scan => {
                m.args(m.regions(op)[0]).chunks(2).enumerate().try_for_each(|(position, args)| {
                    self.unify(op, [operands[position], args[0], args[1], results[position]])
                })
            }
            For => {
                let (counter, carried) = m.args(m.regions(op)[0]).split_at(1);
                self.unify(op, operands[..3].iter().chain(counter).copied())?;
                carried.iter().zip(results).try_for_each(|(&arg, &result)| self.unify(op, [arg, result]))
            }
            Return => operands.iter().zip(returns).try_for_each(|(&value, &ty)| match m.type_data(ty) {
                TypeData::Tile(tile) => self.require(op, value, Known::Element(tile.element)),
                _ => self.require(op, value, Known::Other(ty)),
            }),
            MakeTensorView => self.unify(op, operands[1..].iter().copied()),
            AtomicCas | AtomicRmw | LoadPtr | StorePtr => {
                self.ready.push(op);
                self.unify(op, self.moved(op))
            }
            _ if let Some(view) = m.optional(op, Role::View).and_then(|view| m.tiled_view(view)) => {
                self.moved(op)
                    .into_iter()
                    .try_for_each(|tile| self.require(op, tile, view.tensor.element.into()))?;
                let dense =
                    m.indices(op).iter().enumerate().filter(|&(dim, _)| view.sparse_dim() != Some(dim));
                self.unify(op, dense.map(|(_, &index)| index))
            }
            _ => Ok(()),
        }
    }
}
