//! Loads and stores of one 4-bit element, whose byte it shares with another.

use crate::thread::Ty::{U16, U32, U64};
use crate::thread::{Access, AtomOp, Builder, Cmp, Operand, Order};

/// The address of a byte, and where the element starts in it: 0 or 4.
type Place = (Operand, Operand);

/// Gives `otherwise` where `guard` is false.
pub fn load_nibble(
    b: &mut Builder,
    guard: Operand,
    access: Access,
    place: Place,
    otherwise: Operand,
) -> Operand {
    let byte = b.ld_if(guard, access, 8, place.0, &[Operand::ZERO])[0];
    let lowered = b.shr(U16, byte, place.1);
    let nibble = b.and(U16, lowered, 0xf);
    b.selp(U16, guard, nibble, otherwise)
}

/// Another thread may be storing the other half of the byte, so this goes by atomics on the word around it.
pub fn store_nibble(
    b: &mut Builder,
    guard: Operand,
    access: Access,
    (address, shift): Place,
    nibble: Operand,
) {
    let (word, low_bits) = (b.and(U64, address, !3), b.cvt(U32, U64, address));
    let byte = b.and(U32, low_bits, 3);
    let shift = b.mad(U32, byte, 8, shift);
    let [ones, field] = [b.cvt(U32, U16, nibble), 0xf.into()].map(|bits| b.shl(U32, bits, shift));
    let (others, access) = (b.not(U32, field), Access { is_subword: true, ..access });
    if access.order == Order::Weak {
        let (relaxed, kept) = (access.ordered(Order::Relaxed, access.scope), b.or(U32, others, ones));
        b.atom(guard, relaxed, AtomOp::And, U32, word, &[kept]);
        b.atom(guard, relaxed, AtomOp::Or, U32, word, &[ones]);
        return;
    }
    // Other blocks may be looking, so the element must change at once.
    b.if_(guard, false);
    let (expected, retry) = (b.var_with(U32, 0), b.loop_(false));
    let cleared = b.and(U32, expected, others);
    let wanted = b.or(U32, cleared, ones);
    let seen = b.atom(true, access, AtomOp::Cas, U32, word, &[expected, wanted]);
    let has_lost = b.setp(Cmp::Ne, U32, seen, expected);
    b.assign(expected, seen);
    b.end_loop_while(retry, has_lost);
    b.end_if();
}
