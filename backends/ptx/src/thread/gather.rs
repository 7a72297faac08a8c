//! Rewrites the addresses and masks of one thread's part of a gather or scatter, so that they share all they can.
//!
//! An address is taken apart into a sum of terms, and a mask into conditions. What all elements have in common is worked out
//! once. Within each part, what changes in fewer loops comes first, so that it can be hoisted. Neighbours along a
//! dimension then differ by a constant times its stride, which is one `IMAD.WIDE`.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Operand::Imm;
use super::Ty::{S32, S64, U32, U64};
use super::sliding::{self, Sliding};
use super::{Builder, Class, Cmp, IntOp, Op, Operand, Ty, eval};

/// The most instructions of one address or mask that are taken apart.
const MAX_STEPS: u32 = 32;
/// Indices that differ from one register by up to this much are measured from one origin.
const REACH: i64 = 1 << 15;

/// Each takes three registers across the loop. Fewer would not repay the work ahead of it.
const HOISTED_ELEMENTS: RangeInclusive<usize> = 4..=16;

/// A 64-bit number that is not taken apart further.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Factor {
    Whole(Operand),
    /// Of two 32-bit numbers, which are signed or not.
    Product(Operand, Operand, bool),
    Widened(Operand, bool),
}

/// A factor and its coefficient.
type Term = (Factor, u64);
type Conditions = SmallVec<[Operand; 4]>;

#[derive(Clone, Default)]
struct Sum {
    terms: SmallVec<[Term; 8]>,
    constant: u64,
}

impl Sum {
    fn add(&mut self, factor: Factor, coefficient: u64) {
        match (factor, self.terms.iter_mut().find(|term| term.0 == factor)) {
            (Factor::Widened(Imm(bits), is_signed), _) => {
                let number = eval::extend(narrow_type(is_signed), bits);
                self.constant = self.constant.wrapping_add(number.wrapping_mul(coefficient));
            }
            (_, Some(term)) => term.1 = term.1.wrapping_add(coefficient),
            (_, None) => self.terms.push((factor, coefficient)),
        }
    }
}

fn narrow_type(is_signed: bool) -> Ty {
    if is_signed { S32 } else { U32 }
}

/// The items that all of `lists` have.
fn common<'a, T: Copy + PartialEq + 'a>(mut lists: impl Iterator<Item = &'a [T]>) -> Vec<T> {
    let mut shared = lists.next().unwrap_or_default().to_vec();
    lists.for_each(|list| shared.retain(|item| list.contains(item)));
    shared
}

/// New (address, mask) pairs for `elements`. A new address is the same as the old wherever its mask holds.
///
/// Where the thread `has_registers` to spare, each element's own part is kept across the loop around the gather.
pub fn simplify(
    b: &mut Builder,
    elements: &[(Operand, Operand)],
    has_registers: bool,
) -> Vec<(Operand, Operand)> {
    let hoists = has_registers && HOISTED_ELEMENTS.contains(&elements.len());
    let conditions: Vec<Conditions> = elements.iter().map(|element| conditions(b, element.1)).collect();
    let mut sums: Vec<Sum> = elements.iter().map(|element| sum(b, element.0)).collect();
    let runs = indices_with_neighbours(b, &sums);
    for (sum, conditions) in sums.iter_mut().zip(&conditions) {
        *sum = measured_from_origins(b, sum, conditions, &runs, hoists);
    }
    addresses(b, &sums, hoists).into_iter().zip(masks(b, &conditions, hoists)).collect()
}

fn addresses(b: &mut Builder, sums: &[Sum], hoists: bool) -> Vec<Operand> {
    let shared = common(sums.iter().map(|sum| &sum.terms[..]));
    let start = add_terms(b, Operand::ZERO, shared.iter().copied());
    let address = |sum: &Sum| {
        let own = sum.terms.iter().copied().filter(|term| !shared.contains(term));
        let is_fixed_product = |(factor, _)| matches!(factor, Factor::Product(x, y, _) if b.is_invariant(x) && b.is_invariant(y));
        let address = if hoists && own.clone().filter(|&term| is_fixed_product(term)).count() > 1 {
            let distance = add_terms(b, Operand::ZERO, own);
            b.hoist(distance);
            b.add(U64, start, distance)
        } else {
            add_terms(b, start, own)
        };
        b.add(U64, address, sum.constant)
    };
    sums.iter().map(address).collect()
}

fn masks(b: &mut Builder, conditions: &[Conditions], hoists: bool) -> Vec<Operand> {
    let shared = common(conditions.iter().map(|each| &each[..]));
    let own: Vec<Vec<Operand>> = conditions
        .iter()
        .map(|all| all.iter().copied().filter(|each| !shared.contains(each)).collect())
        .collect();
    let start = conjunction(b, Operand::TRUE, shared.into_iter());
    let as_bits = hoists.then(|| sliding::masks(b, start, &own)).flatten();
    as_bits.unwrap_or_else(|| own.into_iter().map(|own| conjunction(b, start, own.into_iter())).collect())
}

/// Whether all of `masks` hold. Of bounds checks on neighbouring indices, the last implies the others.
pub fn all_of(b: &mut Builder, masks: &[Operand]) -> Operand {
    let mut needed: Vec<Operand> = masks.iter().flat_map(|&mask| conditions(b, mask)).collect();
    // Indices of one aligned run, which cannot wrap, with their bound; and the place of this one in the run.
    let place = |condition: Operand| {
        let inst = b
            .definition(condition)
            .filter(|inst| matches!(inst.op, Op::Setp(Cmp::Lt, ty) if !ty.is_float()))?;
        let (base, offset) = b.split_offset(inst.src[0]);
        let low = (1 << b.possible_ones(base).trailing_zeros().min(8)) - 1;
        Some(((inst.op, base, offset & !low, inst.src[1]), offset & low))
    };
    let places: Vec<_> = needed.iter().filter_map(|&condition| place(condition)).collect();
    needed.retain(|&condition| {
        place(condition).is_none_or(|(run, at)| !places.iter().any(|other| other.0 == run && other.1 > at))
    });
    conjunction(b, Operand::TRUE, needed.into_iter())
}

fn conditions(b: &Builder, mask: Operand) -> Conditions {
    let (mut found, mut work, mut steps) = (Conditions::new(), Conditions::from_slice(&[mask]), 0..MAX_STEPS);
    while let Some(condition) = work.pop() {
        match b.made_by(IntOp::And, condition).filter(|_| steps.next().is_some()) {
            Some(both) => work.extend(both),
            None => found.push(condition),
        }
    }
    found
}

/// Checks along one dimension take the same place in each mask, so that masks share what comes before.
fn conjunction(b: &mut Builder, start: Operand, conditions: impl Iterator<Item = Operand>) -> Operand {
    let mut conditions: Conditions = conditions.collect();
    conditions.sort_by_key(|&condition| {
        let index =
            b.definition(condition).and_then(|inst| inst.src.first()).map(|&index| b.split_offset(index).0);
        (b.loop_level(condition), index, condition)
    });
    conditions.dedup();
    conditions.into_iter().fold(start, |all, condition| b.and(Class::Pred, all, condition))
}

fn sum(b: &Builder, address: Operand) -> Sum {
    let (mut sum, mut steps) = (Sum::default(), 0..MAX_STEPS);
    let mut work = SmallVec::<[(Operand, u64); 8]>::from_slice(&[(address, 1)]);
    while let Some((operand, scale)) = work.pop() {
        let made =
            b.definition(operand).filter(|_| steps.next().is_some()).map(|inst| (inst.op, &inst.src[..]));
        match (operand, made) {
            (Imm(bits), _) => sum.constant = sum.constant.wrapping_add(bits.wrapping_mul(scale)),
            (_, Some((Op::Int(IntOp::Add, _), &[x, y]))) => work.extend([(x, scale), (y, scale)]),
            (_, Some((Op::Int(IntOp::Shl, _), &[x, Imm(by @ ..64)]))) => work.push((x, scale << by)),
            (_, Some((Op::Int(IntOp::Mul, _), &[x, Imm(by)]))) => work.push((x, scale.wrapping_mul(by))),
            (_, Some((Op::Int(IntOp::MulWide, ty), &[x, Imm(by)]))) => {
                sum.add(Factor::Widened(x, ty.is_signed()), scale.wrapping_mul(eval::extend(ty, by)));
            }
            (_, Some((Op::Int(IntOp::MulWide, ty), &[x, y]))) => {
                sum.add(Factor::Product(x, y, ty.is_signed()), scale)
            }
            _ => match b.widened_from(operand) {
                Some((x, ty)) => sum.add(Factor::Widened(x, ty.is_signed()), scale),
                None => sum.add(Factor::Whole(operand), scale),
            },
        }
    }
    sum
}

/// For each register that is part of an index: whether several indices are that register plus a constant.
fn indices_with_neighbours(b: &Builder, sums: &[Sum]) -> FxHashMap<Operand, bool> {
    let (mut first, mut has_several) = (FxHashMap::default(), FxHashMap::default());
    for (factor, _) in sums.iter().flat_map(|sum| &sum.terms) {
        let indices: &[Operand] = match *factor {
            Factor::Whole(_) => &[],
            Factor::Widened(x, _) => &[x],
            Factor::Product(x, y, _) => &[x, y],
        };
        for (base, offset) in indices.iter().map(|&index| b.split_offset(index)) {
            *has_several.entry(base).or_default() |= *first.entry(base).or_insert(offset) != offset;
        }
    }
    has_several
}

/// Takes the constants out of the indices of `sum` where they have neighbours, and if it `hoists`, the steps of a loop.
///
/// A 32-bit sum may wrap, so its parts cannot in general be widened apart. But if a bounds check finds an index to be
/// non-negative, then that index less a non-negative distance has not wrapped.
fn measured_from_origins(
    b: &mut Builder,
    sum: &Sum,
    conditions: &[Operand],
    has_neighbours: &FxHashMap<Operand, bool>,
    hoists: bool,
) -> Sum {
    let origin_of = |b: &mut Builder, index: Operand| {
        let checks = |&condition: &Operand| {
            b.definition(condition).is_some_and(|inst| {
                inst.op == Op::Setp(Cmp::Lt, U32) && inst.src[0] == index && b.is_non_negative(inst.src[1])
            })
        };
        let (base, offset) = b.split_offset(index);
        if !b.is_non_negative(index) && !conditions.iter().any(checks) {
            None
        } else if has_neighbours[&base] {
            let distance = (eval::extend(S32, offset) as i64 + REACH).rem_euclid(2 * REACH) as u64;
            Some((b.sub(U32, index, distance), Imm(distance)))
        } else {
            Sliding::of(b, index).filter(|_| hoists).map(|index| (index.origin(b), index.step))
        }
    };
    let mut measured = Sum { constant: sum.constant, ..Sum::default() };
    for &(factor, coefficient) in &sum.terms {
        let orders: &[(Operand, Operand, bool)] = match factor {
            Factor::Whole(_) => &[],
            Factor::Widened(index, is_signed) => &[(index, Imm(1), is_signed)],
            Factor::Product(x, y, is_signed) => &[(x, y, is_signed), (y, x, is_signed)],
        };
        let split = orders.iter().find_map(|&(index, stride, is_signed)| {
            Some((stride, (is_signed || b.is_non_negative(stride)).then(|| origin_of(b, index))??))
        });
        let Some((stride, (origin, distance))) = split else {
            measured.add(factor, coefficient);
            continue;
        };
        for part in [origin, distance] {
            match (part, stride) {
                (Imm(distance), _) => {
                    measured.add(Factor::Widened(stride, true), coefficient.wrapping_mul(distance))
                }
                (_, Imm(_)) => measured.add(Factor::Widened(part, true), coefficient),
                _ => measured.add(Factor::Product(part, stride, true), coefficient),
            }
        }
    }
    measured
}

/// Terms with one coefficient are summed before they are scaled.
fn add_terms(b: &mut Builder, start: Operand, terms: impl Iterator<Item = Term>) -> Operand {
    let level = |factor: Factor| match factor {
        Factor::Whole(x) | Factor::Widened(x, _) => b.loop_level(x),
        Factor::Product(x, y, _) => b.loop_level(x).max(b.loop_level(y)),
    };
    let mut terms: SmallVec<[_; 8]> =
        terms.map(|(factor, coefficient)| (coefficient, level(factor), factor)).collect();
    terms.sort();
    let mut groups: SmallVec<[_; 4]> = terms.chunk_by(|one, next| one.0 == next.0).collect();
    groups.sort_by_key(|group| (group[group.len() - 1].1, group[0].2));
    groups.into_iter().fold(start, |address, group| {
        let total = group.iter().fold(Operand::ZERO, |total, &(_, _, factor)| {
            let value = match factor {
                Factor::Whole(x) => x,
                Factor::Widened(x, is_signed) => b.cvt(S64, narrow_type(is_signed), x),
                Factor::Product(x, y, is_signed) => b.mul_wide(narrow_type(is_signed), x, y),
            };
            b.add(U64, total, value)
        });
        b.mad(U64, total, group[0].0, address)
    })
}
