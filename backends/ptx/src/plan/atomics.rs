//! How many elements one atomic instruction adds.

use tegula_ir::ScalarType::{BF16, F16, F32};
use tegula_ir::{AtomicMode, OpKind};
use tegula_passes::analysis::facts::Facts;

use crate::target::{Features, Target};

/// Lets additions of floats take the vectors that `target` has. Layouts are then made to suit them.
pub fn widen_atomics(facts: &mut Facts, target: &Target) {
    let m = facts.m;
    for (&op, access) in &mut facts.accesses {
        if matches!(m.kind(op), OpKind::AtomicRmw | OpKind::AtomicRedView)
            && m.atomic_mode(op) == AtomicMode::AddF
        {
            access.vector = match m.scalar_type(access.tile) {
                F32 | F16 | BF16 if target.has(Features::VECTOR_ATOMICS) => access.aligned,
                F16 => access.aligned.min(1),
                _ => 0,
            };
        }
    }
}
