//! The multimem ops on one element.
//!
//! No instruction is narrower than 32 bits, so a 16-bit element is reached through the word that holds it.

use crate::target::Features;
use tegula_ir::{Diagnostic, Module, Op, OpKind, Reduction, ScalarType};

use super::{access, class_of};
use crate::thread::Ty::{U16, U32, U64};
use crate::thread::{AtomOp, Builder, Operand, Order, Ty};

#[deny(clippy::wildcard_enum_match_arm)]
fn operation(module: &Module, op: Op, scalar: ScalarType) -> (AtomOp, Ty) {
    let (signed, unsigned) = (class_of(scalar).signed(), class_of(scalar).unsigned());
    #[allow(clippy::wildcard_enum_match_arm)]
    let float = match scalar {
        ScalarType::F16 => Some(Ty::F16x2),
        ScalarType::BF16 => Some(Ty::BF16x2),
        ScalarType::F32 => Some(Ty::F32),
        ScalarType::F64 => Some(Ty::F64),
        _ => None,
    };
    match module.reduction(op) {
        _ if module.kind(op) == OpKind::MultimemStoreView => (AtomOp::Exch, unsigned),
        Reduction::Add => (AtomOp::Add, float.unwrap_or(unsigned)),
        Reduction::Min => (AtomOp::Min, float.unwrap_or(signed)),
        Reduction::Max => (AtomOp::Max, float.unwrap_or(signed)),
        Reduction::UMin => (AtomOp::Min, unsigned),
        Reduction::UMax => (AtomOp::Max, unsigned),
        Reduction::And => (AtomOp::And, unsigned),
        Reduction::Or => (AtomOp::Or, unsigned),
        Reduction::Xor => (AtomOp::Xor, unsigned),
        _ => tegula_ir::no_other_variant(),
    }
}

/// Does `op` at `address` where `guard` holds. With a `value` it writes, and with none it gives what it loads.
pub fn multimem(
    b: &mut Builder,
    (module, op): (&Module, Op),
    scalar: ScalarType,
    guard: Operand,
    address: Operand,
    value: Option<Operand>,
) -> Result<Operand, Diagnostic> {
    if !b.has(Features::MULTIMEM) {
        return Err(module.error(
            op,
            format_args!("multimem accesses need sm_90 or later and CUDA 12.1, not {}", b.program.target),
        ));
    }
    let (access, (atom, ty)) = (access(b, module, op), operation(module, op, scalar));
    if scalar.bits() > 16 {
        value.into_iter().for_each(|value| b.multimem_write(guard, access, (atom, ty), address, value));
        return Ok(value.unwrap_or_else(|| b.multimem_load(guard, access, atom, ty, address)));
    }
    let (word, low_bits) = (b.and(U64, address, !3), b.cvt(U32, U64, address));
    let byte = b.and(U32, low_bits, 2);
    let shift = b.mul(U32, byte, 8);
    let Some(value) = value else {
        let both = b.multimem_load(guard, access, atom, ty, word);
        let mine = b.shr(U32, both, shift);
        return Ok(b.cvt(U16, U32, mine));
    };
    let [mine, mask] = [b.cvt(U32, U16, value), 0xffff.into()].map(|bits| b.shl(U32, bits, shift));
    let others = b.not(U32, mask);
    if atom == AtomOp::Add {
        // Adding -0 changes nothing.
        let neutral = b.and(U32, others, 0x8000_8000u32);
        let both = b.or(U32, mine, neutral);
        b.multimem_write(guard, access, (atom, ty), word, both);
    } else if access.order == Order::Weak {
        let relaxed = access.ordered(Order::Relaxed, access.scope);
        b.multimem_write(guard, relaxed, (AtomOp::And, U32), word, others);
        b.multimem_write(guard, relaxed, (AtomOp::Or, U32), word, mine);
    } else {
        return Err(module.error(
            op,
            "a multimem store of 16-bit elements must be weak: one alone cannot be written atomically",
        ));
    }
    Ok(value)
}
