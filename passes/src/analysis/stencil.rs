//! Finds the taps of stencils: gathers that differ only by constants added to their indices.
//!
//! A thread that holds neighbouring elements loads the same ones for several taps. This is an estimate for choosing layouts
//! and vectors, and no result relies on it.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tegula_ir::{Op, OpKind, Role, Value};

use super::access::Access;
use super::facts::Facts;
use super::flow::{all_bits, index_bits, source_map};
use crate::layout::Layout;
use crate::layout::bits::{compress, ones, subsets};

/// With this many taps, a stencil is bound by its instructions and not by memory.
const MANY_TAPS: usize = 7;

/// An integer or pointer tile, as an expression and the constants that were added on the way.
#[derive(Clone, Default)]
struct Shifted {
    /// A hash of the expression without those constants.
    outline: u64,
    /// Added to something that does not count along any dimension yet.
    addend: i64,
    /// The lowest index bit of a dimension, and how far the tile has moved along it.
    shifts: SmallVec<[(u32, i64); 2]>,
}

/// Two or more loads of one region.
pub struct Stencil {
    pub loads: Vec<Op>,
    /// The index bits of each dimension.
    dims: Vec<u32>,
    /// For each load, how far it is moved along each dimension.
    shifts: Vec<Vec<i64>>,
}

fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

impl Stencil {
    pub(super) fn all(facts: &Facts) -> Vec<Stencil> {
        let m = facts.m;
        let loads: Vec<Op> =
            facts.all(OpKind::LoadPtr).filter(|&op| facts.tokens.is_free_load(m, op)).collect();
        if loads.len() < 2 {
            return Vec::new();
        }
        let mut known = FxHashMap::default();
        for op in facts.ops() {
            if let Some(shifted) = shifted(facts, &known, op) {
                known.insert(m.result(op), shifted);
            }
        }
        let mut stencils = FxHashMap::<_, Stencil>::default();
        for op in loads {
            let pointers = m.operand(op, Role::Pointer);
            let (Some(tap), dims) = (known.get(&pointers), index_bits(m, pointers).dims().to_vec()) else {
                continue;
            };
            let along = |dim: &u32| {
                tap.shifts
                    .iter()
                    .filter(|shift| shift.0 & dim != 0)
                    .fold(0, |sum, shift| shift.1.wrapping_add(sum))
            };
            let shifts = dims.iter().map(along).collect();
            let key = (m.parent(op), m.ty(pointers), tap.outline);
            let stencil =
                stencils.entry(key).or_insert(Stencil { loads: Vec::new(), dims, shifts: Vec::new() });
            stencil.loads.push(op);
            stencil.shifts.push(shifts);
        }
        stencils.into_values().filter(|stencil| stencil.loads.len() > 1).collect()
    }

    pub fn is_large(&self) -> bool {
        self.loads.len() >= MANY_TAPS
    }

    /// The index bits of the dimensions along which the taps differ.
    fn moved(&self) -> u32 {
        let differs = |at: usize| self.shifts.iter().any(|shifts| shifts[at] != self.shifts[0][at]);
        (0..self.dims.len()).filter(|&at| differs(at)).map(|at| self.dims[at]).sum()
    }

    /// Has the taps load alike, so that they can share: each element under its own mask, and in a large stencil only by
    /// vectors that every tap can load whole.
    pub(super) fn align_taps(&self, accesses: &mut FxHashMap<Op, Access>) {
        let whole = |access: &Access| {
            access.order[..access.vector].iter().take_while(|&bit| bit & access.mask_uniform != 0).count()
        };
        let common = self.loads.iter().map(|load| whole(&accesses[load])).min().filter(|_| self.is_large());
        for load in &self.loads {
            accesses.entry(*load).and_modify(|access| {
                access.vector = common.unwrap_or(access.vector);
                access.mask_uniform &= !self.moved() | access.order[..access.vector].iter().sum::<u32>();
            });
        }
    }

    /// Which fraction of the elements that a thread loads in `layout` are different ones.
    pub fn distinct_share(&self, layout: &Layout) -> f32 {
        let position = |slot: u32, shifts: &[i64]| -> SmallVec<[i64; 4]> {
            self.dims
                .iter()
                .zip(shifts)
                .map(|(&dim, shift)| shift.wrapping_add(compress(slot, dim).into()))
                .collect()
        };
        let slots = subsets(layout.register_mask() & self.moved());
        let distinct: FxHashSet<_> = slots
            .clone()
            .flat_map(|slot| self.shifts.iter().map(move |shifts| position(slot, shifts)))
            .collect();
        distinct.len() as f32 / (slots.count() * self.loads.len()) as f32
    }
}

/// `None` for an op that is no index arithmetic.
fn shifted(facts: &Facts, known: &FxHashMap<Value, Shifted>, op: Op) -> Option<Shifted> {
    let (m, kind) = (facts.m, facts.m.kind(op));
    if kind == OpKind::Constant {
        return Some(Shifted { addend: m.constant_int(m.result(op))?, ..Shifted::default() });
    }
    let only_moves = matches!(kind, OpKind::Assume | OpKind::Broadcast | OpKind::Permute | OpKind::Reshape);
    if !only_moves && !kind.is_elementwise() || m.scalar_type(m.result(op)).is_float() {
        return None;
    }
    let operand = |value: &Value| {
        known.get(value).cloned().unwrap_or_else(|| Shifted { outline: hash(value), ..Shifted::default() })
    };
    let (result, operands) = (m.result(op), m.operands(op).iter().map(operand).collect::<SmallVec<[_; 3]>>());
    let mut shifts: SmallVec<_> =
        operands.iter().flat_map(|operand| operand.shifts.iter().copied()).take(16).collect();
    let (outline, mut addend) = match (kind, &operands[..]) {
        (OpKind::AddI, [a, b]) => (a.outline.wrapping_add(b.outline), a.addend.wrapping_add(b.addend)),
        (OpKind::SubI, [a, b]) => (a.outline.wrapping_sub(b.outline), a.addend.wrapping_sub(b.addend)),
        (_, [source]) if only_moves => {
            let forward = source_map(m, op, m.operands(op)[0])?.inverse();
            shifts.iter_mut().for_each(|shift: &mut (u32, i64)| shift.0 = forward.apply(shift.0));
            (source.outline, source.addend)
        }
        _ => {
            (operands.iter().fold(hash(kind), |all, operand| hash((all, operand.outline, operand.addend))), 0)
        }
    };
    if let Some(bit) =
        ones(all_bits(m, result)).find(|&bit| addend != 0 && facts.axes[result].step(bit) == Some(1))
    {
        shifts.push((bit, std::mem::take(&mut addend)));
    }
    Some(Shifted { outline, addend, shifts })
}
