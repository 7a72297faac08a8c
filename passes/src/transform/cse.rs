//! Common subexpression elimination.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tegula_ir::{Module, Op, OpKind, Region, Type, Value};

use super::bodies;

/// All that the results of a pure op depend on. The result type says how `make_tensor_view` groups its operands.
type Key = (OpKind, u32, SmallVec<[Value; 3]>, SmallVec<[Type; 3]>, Vec<Step>);

/// An op in the body of a `reduce` or `scan`, in a form that equal bodies share.
type Step = (OpKind, u32, Vec<Operand>, Vec<Type>);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Operand {
    /// The value that the body defines in this position.
    Local(usize),
    Outer(Value),
}

fn steps(m: &Module, body: Region) -> Vec<Step> {
    let mut locals: FxHashMap<Value, usize> = m.args(body).iter().copied().zip(0..).collect();
    let step = |op| {
        let operand = |value: &Value| {
            locals.get(value).map_or(Operand::Outer(*value), |&position| Operand::Local(position))
        };
        let (operands, first) = (m.operands(op).iter().map(operand).collect(), locals.len());
        let defined = m.results(op).iter().chain(m.regions(op).iter().flat_map(|&region| m.args(region)));
        locals.extend(defined.clone().copied().zip(first..));
        (m.kind(op), m.attrs_id(op), operands, defined.map(|&value| m.ty(value)).collect())
    };
    m.walk(body).map(step).collect()
}

/// Replaces each pure op, `reduce` and `scan` with an equal one that comes before it, in its region or one around it.
///
/// The body of a `reduce` or `scan` keeps its own ops, so that it stays a function of its arguments.
pub fn cse(module: &mut Module) {
    bodies(module).into_iter().for_each(|body| region(module, body, &mut FxHashMap::default()));
}

fn region(m: &mut Module, region: Region, known: &mut FxHashMap<Key, Op>) {
    let mut added = Vec::new();
    for op in m.ops(region).collect::<Vec<_>>() {
        let kind = m.kind(op);
        for inner in m.regions(op).to_vec() {
            match kind {
                OpKind::Reduce | OpKind::Scan => self::region(m, inner, &mut FxHashMap::default()),
                _ => self::region(m, inner, known),
            }
        }
        let body = match kind {
            OpKind::Reduce | OpKind::Scan => steps(m, m.regions(op)[0]),
            _ if kind.effects().is_none() => Vec::new(),
            _ => continue,
        };
        let key = (
            kind,
            m.attrs_id(op),
            m.operands(op).into(),
            m.results(op).iter().map(|&result| m.ty(result)).collect(),
            body,
        );
        match known.get(&key) {
            Some(&twin) => m.replace(op, &SmallVec::<[Value; 3]>::from(m.results(twin))),
            None => {
                added.push(key.clone());
                known.insert(key, op);
            }
        }
    }
    for key in added {
        known.remove(&key);
    }
}
