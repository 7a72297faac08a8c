//! Masks of a gather whose window slides, as that of a convolution does from tap to tap.
//!
//! Each index is an element's own, which the loop leaves alone, plus a small step that all share. So each element's checks
//! are made for every step ahead of the loop, and kept as a word of bits. In the loop, one `LOP3` tests them.

use super::Ty::{S32, U32};
use super::{Builder, Cmp, IntOp, Op, Operand};

/// Each step has this many bits of a word, one for each of its values.
const STEP_BITS: u32 = 8;
const MAX_STEPS: usize = 3;
/// Set in every word, so that testing it fails them all.
const ALWAYS: u32 = 1 << 31;

/// `fixed + offset + step`, where only the step changes in the innermost loop, and is not negative.
#[derive(Clone, Copy)]
pub(super) struct Sliding {
    fixed: Operand,
    offset: u64,
    pub step: Operand,
}

impl Sliding {
    pub fn of(b: &Builder, index: Operand) -> Option<Sliding> {
        let (sum, offset) = b.split_offset(index);
        let [x, y] = b.made_by(IntOp::Add, sum)?;
        let (fixed, step) = if b.is_invariant(x) { (x, y) } else { (y, x) };
        (b.is_invariant(fixed) && !b.is_invariant(step) && b.is_non_negative(step)).then_some(Sliding {
            fixed,
            offset,
            step,
        })
    }

    /// The index where the step is zero.
    pub fn origin(self, b: &mut Builder) -> Operand {
        b.add(U32, self.fixed, self.offset)
    }
}

/// The index and the bound of a check on a window that slides by few steps.
fn sliding_check(b: &Builder, condition: Operand) -> Option<(Sliding, Operand)> {
    let inst = b
        .definition(condition)
        .filter(|inst| inst.op == Op::Setp(Cmp::Lt, U32) && b.is_invariant(inst.src[1]))?;
    let index = Sliding::of(b, inst.src[0]).filter(|index| b.possible_ones(index.step) < STEP_BITS.into())?;
    b.is_non_negative(inst.src[1]).then_some((index, inst.src[1]))
}

/// A bit for each step at which `index` is negative or not below `bound`. A shift by 32 or more gives zero.
fn failing_steps(b: &mut Builder, index: Sliding, bound: Operand) -> Operand {
    let first = index.origin(b);
    let [inside, beyond] = [Operand::ZERO, bound].map(|edge| {
        let nearest = b.min(S32, first, edge);
        let steps = b.sub(U32, edge, nearest);
        b.shl(U32, u32::MAX, steps)
    });
    let before = b.not(U32, inside);
    let outside = b.or(U32, before, beyond);
    b.and(U32, outside, (1 << STEP_BITS) - 1)
}

/// For each element, whether `shared` and all of its own conditions hold. `None` unless those slide or are invariant.
pub(super) fn masks(b: &mut Builder, shared: Operand, elements: &[Vec<Operand>]) -> Option<Vec<Operand>> {
    let changing = elements.iter().flatten().filter(|&&condition| !b.is_invariant(condition));
    let mut steps: Vec<Operand> =
        changing.map(|&condition| Some(sliding_check(b, condition)?.0.step)).collect::<Option<_>>()?;
    steps.sort_unstable();
    steps.dedup();
    if !(1..=MAX_STEPS).contains(&steps.len()) {
        return None;
    }
    let first_bit = |step: Operand| 1u32 << (STEP_BITS * steps.partition_point(|&other| other < step) as u32);
    let tested = steps.iter().fold(b.selp(U32, shared, 0, ALWAYS), |tested, &step| {
        let bit = b.shl(U32, first_bit(step), step);
        b.or(U32, tested, bit)
    });
    let mask = |conditions: &Vec<Operand>| {
        let failures = conditions.iter().fold(Operand::from(ALWAYS), |failures, &condition| {
            let failed = match sliding_check(b, condition) {
                Some((index, bound)) => {
                    let failed = failing_steps(b, index, bound);
                    b.mul(U32, failed, first_bit(index.step))
                }
                None => b.selp(U32, condition, 0, u32::MAX),
            };
            b.or(U32, failures, failed)
        });
        b.hoist(failures);
        let failed = b.and(U32, failures, tested);
        b.setp(Cmp::Eq, U32, failed, 0)
    };
    Some(elements.iter().map(mask).collect())
}
