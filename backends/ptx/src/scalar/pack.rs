//! Elements to and from the 32-bit words that memory holds, first element lowest.
//!
//! Packing looks at how its elements were made, and redoes two at a time what the target can: the
//! scalar instructions then die unless something else needs them.

use crate::target::Features;
use rustc_hash::FxHashMap;
use tegula_ir::Element;

use super::{from_bits, small_integers, to_bits};
use crate::thread::{Builder, Class, IntOp, Op, Operand, Operands, Round, Ty};

/// How long a chain of 16-bit arithmetic is paired, which bounds the recursion.
const PAIRING_DEPTH: u32 = 64;

fn memory_bits(element: Element) -> u32 {
    if element.bits() == 1 { 8 } else { element.bits() }
}

/// The `B32` words that hold `values`. A last word that they do not fill is padded with zeros.
pub fn pack(b: &mut Builder, element: impl Into<Element>, values: &[Operand]) -> Vec<Operand> {
    let element = element.into();
    let mut bits = memory_bits(element);
    if bits == 64 {
        return values.iter().flat_map(|&value| b.split(Class::B64, value)).collect();
    }
    let mut parts: Vec<_> = values.iter().map(|&value| to_bits(b, element, value)).collect();
    let mut paired = FxHashMap::default();
    while bits < 32 {
        let pairs = parts.chunks(2).map(|pair| (pair[0], pair.get(1).copied().unwrap_or(Operand::ZERO)));
        let join = |(low, high)| match bits {
            16 => join_halves(b, low, high, PAIRING_DEPTH, &mut paired),
            _ => join_small(b, bits, low, high),
        };
        parts = pairs.map(join).collect();
        bits *= 2;
    }
    parts
}

/// All the elements that the `B32` `words` hold.
pub fn unpack(b: &mut Builder, element: impl Into<Element>, words: &[Operand]) -> Vec<Operand> {
    let element = element.into();
    let mut parts: Vec<_> = match memory_bits(element) {
        64 => return words.chunks_exact(2).map(|pair| b.join(Class::B64, pair[0], pair[1])).collect(),
        32 => return words.to_vec(),
        _ => words.iter().flat_map(|&word| b.split(Class::B32, word)).collect(),
    };
    for bits in [8, 4].into_iter().filter(|&bits| bits >= memory_bits(element)) {
        let halves = |part| [b.and(Class::B16, part, (1 << bits) - 1), b.shr(Ty::U16, part, bits)];
        parts = parts.into_iter().flat_map(halves).collect();
    }
    parts.into_iter().map(|part| from_bits(b, element, part)).collect()
}

/// The word that `value` was split from, and which half it is.
pub(super) fn half_of_word(b: &Builder, value: Operand) -> Option<(Operand, usize)> {
    let inst = b.definition(value).filter(|inst| inst.op == Op::Split)?;
    Some((inst.src[0], usize::from(Operand::Reg(inst.dst[1]) == value)))
}

/// A `B16` that holds the byte `value`, with its neighbour if it was unpacked, and which byte it is.
pub(super) fn byte_of_pair(b: &Builder, value: Operand) -> (Operand, usize) {
    match b.definition(value).map(|inst| (inst.op, &inst.src[..])) {
        Some((Op::Int(IntOp::And, _), &[pair, Operand::Imm(255)])) => (pair, 0),
        Some((Op::Int(IntOp::Shr, Ty::U16), &[pair, Operand::Imm(8)])) => (pair, 1),
        _ => (value, 0),
    }
}

/// The instruction that made both operands, and the sources of each.
fn twin_definitions(b: &Builder, low: Operand, high: Operand) -> Option<(Op, Operands, Operands)> {
    let (low, high) = (b.nearby_definition(low)?, b.nearby_definition(high)?);
    (low.op == high.op).then(|| (low.op, low.src[..].into(), high.src[..].into()))
}

/// Two values of 4 or 8 `bits` side by side in a `B16`.
fn join_small(b: &mut Builder, bits: u32, low: Operand, high: Operand) -> Operand {
    if let Some((Op::Int(IntOp::Shr, Ty::U16), &[whole, amount])) =
        b.definition(high).map(|inst| (inst.op, &inst.src[..]))
        && amount == bits.into()
        && b.possible_ones(whole) >> (2 * bits) == 0
        && b.and(Class::B16, whole, (1 << bits) - 1) == low
    {
        return b.snapshot(whole);
    }
    if let Some((Op::Cvt { to: to @ (Ty::E4m3x2 | Ty::E5m2x2), from: Ty::F32, mode }, low, high)) =
        twin_definitions(b, low, high)
    {
        return b.cvt_float(to, Ty::F32, mode, &[high[1], low[1]]);
    }
    let high = b.shl(Ty::U16, high, bits);
    b.or(Class::B16, low, high)
}

fn join_halves(
    b: &mut Builder,
    low: Operand,
    high: Operand,
    depth: u32,
    paired: &mut FxHashMap<(Operand, Operand), Operand>,
) -> Operand {
    if let Some(&word) = paired.get(&(low, high)) {
        return word;
    }
    if let Some(word) = small_integers::pair(b, low, high) {
        return word;
    }
    let doubled = |ty| if ty == Ty::F16 { Ty::F16x2 } else { Ty::BF16x2 };
    let word = match twin_definitions(b, low, high).filter(|_| depth > 0) {
        Some((Op::Cvt { to: to @ (Ty::F16 | Ty::BF16), from: Ty::F32, mode }, low, high))
            if b.has(Features::BF16) && matches!(mode.round, Round::Rn | Round::Rz) =>
        {
            b.cvt_float(doubled(to), Ty::F32, mode, &[high[0], low[0]])
        }
        Some((Op::Float(op, ty @ (Ty::F16 | Ty::BF16), mode), low, high)) => {
            let pairs =
                low.iter().zip(&high).map(|(&low, &high)| join_halves(b, low, high, depth - 1, paired));
            let operands: Operands = pairs.collect();
            b.float(op, doubled(ty), mode, &operands)
        }
        _ => b.join(Class::B32, low, high),
    };
    paired.insert((low, high), word);
    word
}
