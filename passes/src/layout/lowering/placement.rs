//! Which tiles are kept in registers at all. That does not depend on the number of warps, which depends on it.

use rustc_hash::FxHashMap;
use tegula_ir::{Module, Op, OpKind, Value};

use crate::analysis::facts::Facts;
use crate::analysis::slice::Slice;

/// The longest chain of ops that is worked out again for each user.
const MAX_REMATERIALISED_DEPTH: u32 = 24;

/// Where a tile is between its definition and its uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Nowhere: it is cheap, so each user works it out in the layout that it wants.
    Rematerialised,
    /// In a memory of the back end's, from which its users' instructions take it.
    External,
    Registers,
}

/// The ops that some warps run, and where those keep their tiles.
pub struct Placement {
    pub slice: Slice,
    storage: FxHashMap<Value, Storage>,
}

fn is_cheap(m: &Module, op: Op) -> bool {
    use OpKind::*;
    match m.kind(op) {
        DivI | RemI => m.constant(m.operands(op)[1]).is_some_and(|divisor| divisor.is_splat()),
        AbsF | AddF | CmpF | Fma | MaxF | MinF | MulF | NegF | SubF | Reshape | Permute | Assume => true,
        kind => kind.is_elementwise() && kind.family() != tegula_ir::Family::Float,
    }
}

impl Placement {
    /// `required` gives the storage of the tiles that have no choice.
    pub fn new(facts: &Facts, slice: Slice, required: impl Fn(Value) -> Option<Storage>) -> Placement {
        let m = facts.m;
        let (mut storage, mut depths) = (FxHashMap::default(), FxHashMap::<Value, u32>::default());
        storage.extend(m.args(facts.entry.body).iter().map(|&parameter| (parameter, Storage::Registers)));
        for op in facts.ops().filter(|&op| slice.runs(op)) {
            let arguments = m.regions(op).iter().flat_map(|&region| m.args(region));
            for &value in
                arguments.chain(m.results(op)).filter(|&&value| m.is_tile(value) && slice.needs(value))
            {
                let (required, below) = (required(value), |operand: &Value| depths.get(operand).copied());
                let depth = match m.kind(op) {
                    _ if m.element_count(value) == 1 || required.is_some() => None,
                    OpKind::Constant | OpKind::Iota => Some(0),
                    OpKind::Broadcast => Some(below(&m.operands(op)[0]).map_or(0, |depth| depth + 1)),
                    _ if is_cheap(m, op) => m
                        .operands(op)
                        .iter()
                        .try_fold(0, |depth, operand| Some(depth.max(below(operand)? + 1))),
                    _ => None,
                };
                let depth = depth.filter(|&depth| depth < MAX_REMATERIALISED_DEPTH);
                depths.extend(depth.map(|depth| (value, depth)));
                let free = if depth.is_some() { Storage::Rematerialised } else { Storage::Registers };
                storage.insert(value, required.unwrap_or(free));
            }
        }
        Placement { slice, storage }
    }

    pub fn runs(&self, op: Op) -> bool {
        self.slice.runs(op)
    }

    /// `None` for what is not a tile, or is not needed.
    pub fn storage(&self, value: Value) -> Option<Storage> {
        self.storage.get(&value).copied()
    }

    pub fn in_registers(&self, value: Value) -> bool {
        self.storage(value) == Some(Storage::Registers)
    }

    pub fn is_rematerialised(&self, value: Value) -> bool {
        self.storage(value) == Some(Storage::Rematerialised)
    }

    /// The tiles in registers, in the order of their definitions.
    pub fn register_tiles<'a>(&'a self, facts: &'a Facts) -> impl Iterator<Item = Value> + 'a {
        let m = facts.m;
        let defined = |op| m.regions(op).iter().flat_map(|&region| m.args(region)).chain(m.results(op));
        let values = m.args(facts.entry.body).iter().chain(facts.ops().flat_map(defined));
        values.copied().filter(|&value| self.in_registers(value))
    }
}
