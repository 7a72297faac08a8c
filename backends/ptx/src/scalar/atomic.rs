//! Atomics on global memory.

use crate::target::Features;
use tegula_ir::scalar::{Float, Rounding};
use tegula_ir::{AtomicMode, MemoryOrder, MemoryScope, Module, Op, ScalarType};

use super::class_of;
use crate::thread::{Access, AtomOp, Builder, Cmp, FloatOp, Operand, Order, Scope, Ty};

/// A global access with the order and scope of `op`. Set the kernel's cluster size first: a tile block
/// spans the cluster.
#[deny(clippy::wildcard_enum_match_arm)]
pub fn access(b: &Builder, module: &Module, op: Op) -> Access {
    let order = match module.memory_order(op) {
        MemoryOrder::Weak => Order::Weak,
        MemoryOrder::Relaxed => Order::Relaxed,
        MemoryOrder::Acquire => Order::Acquire,
        MemoryOrder::Release => Order::Release,
        MemoryOrder::AcqRel => Order::AcqRel,
        _ => tegula_ir::no_other_variant(),
    };
    let scope = match module.memory_scope(op) {
        Some(MemoryScope::TileBlock) if b.kernel.launch.cluster > 1 => Scope::Cluster,
        Some(MemoryScope::TileBlock) => Scope::Cta,
        Some(MemoryScope::Device) | None => Scope::Gpu,
        Some(MemoryScope::System) => Scope::Sys,
        _ => tegula_ir::no_other_variant(),
    };
    Access::GLOBAL.ordered(order, scope)
}

/// Combines `value` into memory where `guard` holds. Returns the old value there, and zero elsewhere.
pub fn atomic_rmw(
    b: &mut Builder,
    guard: Operand,
    access: Access,
    mode: AtomicMode,
    scalar: ScalarType,
    address: Operand,
    value: Operand,
) -> Operand {
    if scalar == ScalarType::BF16 && !b.has(Features::BF16_ADD) {
        return add_bf16_by_cas(b, guard, access, address, value);
    }
    let (op, ty) = atomic_operation(mode, scalar);
    b.atom(guard, access, op, ty, address, &[value])
}

/// The operation and type by which PTX knows an atomic.
pub fn atomic_operation(mode: AtomicMode, scalar: ScalarType) -> (AtomOp, Ty) {
    let (signed, unsigned) = (class_of(scalar).signed(), class_of(scalar).unsigned());
    match (mode, scalar) {
        (AtomicMode::And, _) => (AtomOp::And, unsigned),
        (AtomicMode::Or, _) => (AtomOp::Or, unsigned),
        (AtomicMode::Xor, _) => (AtomOp::Xor, unsigned),
        (AtomicMode::Add, _) => (AtomOp::Add, unsigned),
        (AtomicMode::Max, _) => (AtomOp::Max, signed),
        (AtomicMode::Min, _) => (AtomOp::Min, signed),
        (AtomicMode::UMax, _) => (AtomOp::Max, unsigned),
        (AtomicMode::UMin, _) => (AtomOp::Min, unsigned),
        (AtomicMode::Xchg, _) => (AtomOp::Exch, unsigned),
        (AtomicMode::AddF, ScalarType::BF16) => (AtomOp::Add, Ty::BF16),
        (AtomicMode::AddF, ScalarType::F16) => (AtomOp::Add, Ty::F16),
        (AtomicMode::AddF, ScalarType::F64) => (AtomOp::Add, Ty::F64),
        (AtomicMode::AddF, _) => (AtomOp::Add, Ty::F32),
        _ => tegula_ir::no_other_variant(),
    }
}

/// Adds neighbouring floats with one instruction, which the target must have. Returns what [`atomic_rmw`] would.
pub fn atomic_add_vector(
    b: &mut Builder,
    guard: Operand,
    access: Access,
    scalar: ScalarType,
    address: Operand,
    values: &[Operand],
) -> Vec<Operand> {
    let ty = match scalar {
        ScalarType::F16 => Ty::F16x2,
        ScalarType::BF16 => Ty::BF16x2,
        _ => Ty::F32,
    };
    let words = super::pack(b, scalar, values);
    let old = b.atom_vector(guard, access, AtomOp::Add, ty, address, &words);
    super::unpack(b, scalar, &old)
}

/// Returns the old value where `guard` holds, and `expected` elsewhere.
pub fn atomic_cas(
    b: &mut Builder,
    guard: Operand,
    access: Access,
    scalar: ScalarType,
    address: Operand,
    expected: Operand,
    new: Operand,
) -> Operand {
    let ty = class_of(scalar).unsigned();
    let old = b.atom(guard, access, AtomOp::Cas, ty, address, &[expected, new]);
    b.selp(ty, guard, old, expected)
}

fn add_bf16_by_cas(
    b: &mut Builder,
    guard: Operand,
    access: Access,
    address: Operand,
    value: Operand,
) -> Operand {
    let old = b.var_with(Ty::U16, 0);
    b.if_(guard, false);
    let first = b.ld(access.ordered(Order::Relaxed, access.scope), 16, 1, address)[0];
    b.assign(old, first);
    let retry = b.loop_(false);
    let sum =
        super::float::arithmetic(b, FloatOp::Add, Float::BF16, Rounding::NearestEven, false, &[old, value]);
    let seen = b.atom(true, access, AtomOp::Cas, Ty::U16, address, &[old, sum]);
    let lost = b.setp(Cmp::Ne, Ty::U16, seen, old);
    b.assign(old, seen);
    b.end_loop_while(retry, lost);
    b.end_if();
    b.snapshot(old)
}
