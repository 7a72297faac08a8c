//! A group of warps, the ops that it runs, and where it keeps their values.

use rustc_hash::FxHashMap;
use tegula_ir::{Module, Op, OpKind, Value};

use super::Facts;
use super::mma::Mma;
use super::pipeline::Pipeline;
pub use super::slice::Slice;
use tegula_passes::layout::Layout;

/// The longest chain of ops that is worked out again for each user.
const MAX_FLOATING_DEPTH: u32 = 24;
/// The most fragments of a floating factor that a thread works out for itself.
const MAX_FLOATING_FRAGMENTS: usize = 128;

/// Where a tile is between its definition and its uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// Nowhere: it is cheap, so each user works it out in the layout that it wants.
    Floating,
    /// Only in a pipeline buffer, from which matrix products take it.
    Staged,
    /// In registers, in the layout that [`Role::layouts`] gives.
    Held,
}

/// A move of a tile between threads.
#[derive(Clone, Copy, Debug)]
pub struct Conversion {
    /// The op that needs it.
    pub op: Op,
    pub value: Value,
    pub from: Layout,
    pub to: Layout,
}

pub struct Role {
    pub warps: u32,
    pub slice: Slice,
    pub homes: FxHashMap<Value, Home>,
    pub layouts: FxHashMap<Value, Layout>,
    /// The layout in which an op works, where that need not be its result's: memory accesses, and the ops
    /// that shrink a tile, whose operands come in it.
    pub working: FxHashMap<Op, Layout>,
    pub conversions: Vec<Conversion>,
    /// Layouts to convert a value to as soon as it is defined, because a loop needs them.
    pub early: FxHashMap<Value, Vec<Layout>>,
}

fn is_cheap(m: &Module, op: Op) -> bool {
    use OpKind::*;
    match m.kind(op) {
        DivI | RemI => m.constant(m.operands(op)[1]).is_some_and(|divisor| divisor.is_splat()),
        AbsF | AddF | CmpF | Fma | MaxF | MinF | MulF | NegF | SubF | Reshape | Permute | Assume => true,
        kind => kind.is_elementwise() && kind.family() != tegula_ir::Family::Float,
    }
}

impl Role {
    /// Decides which values are held at all. Their layouts wait for the number of warps.
    pub(super) fn new(facts: &Facts, slice: Slice, pipeline: &Pipeline, mmas: &FxHashMap<Op, Mma>) -> Role {
        let m = facts.m;
        let (mut homes, mut depths) = (FxHashMap::default(), FxHashMap::<Value, u32>::default());
        homes.extend(m.args(facts.entry.body).iter().map(|&parameter| (parameter, Home::Held)));
        for op in facts.ops().filter(|&op| slice.runs(op)) {
            let arguments = m.regions(op).iter().flat_map(|&region| m.args(region));
            for &value in
                arguments.chain(m.results(op)).filter(|&&value| m.is_tile(value) && slice.needs(value))
            {
                let below = |operand: &Value| depths.get(operand).copied();
                let depth = match m.kind(op) {
                    _ if m.element_count(value) == 1
                        || facts.request.pins.iter().any(|pin| pin.0 == value) =>
                    {
                        None
                    }
                    OpKind::Constant | OpKind::Iota => Some(0),
                    OpKind::Broadcast => Some(below(&m.operands(op)[0]).map_or(0, |depth| depth + 1)),
                    _ if is_cheap(m, op) => m
                        .operands(op)
                        .iter()
                        .try_fold(0, |depth, operand| Some(depth.max(below(operand)? + 1))),
                    _ => None,
                };
                let home = if let Some(depth) = depth.filter(|&depth| depth < MAX_FLOATING_DEPTH) {
                    depths.insert(value, depth);
                    Home::Floating
                } else if pipeline.is_only_staged(m, mmas, value) {
                    Home::Staged
                } else {
                    Home::Held
                };
                homes.insert(value, home);
            }
        }
        let (layouts, working, early) = Default::default();
        Role { warps: 1, slice, homes, layouts, working, conversions: Vec::new(), early }
    }

    pub fn is_held(&self, value: Value) -> bool {
        self.homes.get(&value) == Some(&Home::Held)
    }

    pub fn is_floating(&self, value: Value) -> bool {
        self.homes.get(&value) == Some(&Home::Floating)
    }

    /// Whether threads have the fragments of a factor in registers, or can work them out.
    pub fn gives_fragments(&self, mma: &Mma, which: usize) -> bool {
        let factor = &mma.factors[which];
        mma.takes_registers(which)
            && match self.layouts.get(&factor.value) {
                Some(home) => home.covers(&factor.fragments),
                None => {
                    factor.fragments.per_thread() <= MAX_FLOATING_FRAGMENTS && factor.fragments.block() == 0
                }
            }
    }

    /// The held values, in the order of their definitions.
    pub fn held<'a>(&'a self, facts: &'a Facts) -> impl Iterator<Item = Value> + 'a {
        let m = facts.m;
        let defined = |op| m.regions(op).iter().flat_map(|&region| m.args(region)).chain(m.results(op));
        let values = m.args(facts.entry.body).iter().chain(facts.ops().flat_map(defined));
        values.copied().filter(|&value| self.is_held(value))
    }
}
