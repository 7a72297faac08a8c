//! Global scratch, for tensor maps and `alloca`.
//!
//! No parameter can carry it, so each kernel has a pool in its module. A block claims a slot with an atomic
//! and gives it back when it ends, which stays correct however many launches run at once.

use crate::plan::{Plan, TENSOR_MAP_BYTES};
use rustc_hash::FxHashMap;
use tegula_ir::limits::MAX_ALLOCA_BYTES;
use tegula_ir::{Op, OpKind};
use tegula_passes::analysis::flow::loop_depth;

use super::{Lowerer, Result};
use crate::thread::Ty::{U32, U64};
use crate::thread::{Access, AtomOp, Builder, Cmp, Global, GlobalId, Operand, Order, Scope};

/// More than any card has.
const MULTIPROCESSORS: u64 = 256;
/// With slots so large that fewer fit than blocks can be resident, blocks wait for one.
const MAX_POOL_BYTES: u64 = 1 << 26;
/// Flags lie a sector apart, so that claims do not queue.
const FLAG_BYTES: u32 = 32;

pub(super) struct Pool {
    flags: GlobalId,
    slots: GlobalId,
    count: u32,
    slot_bytes: u32,
    allocas: FxHashMap<Op, u32>,
}

/// The slot that this block holds. Its tensor maps come first.
pub(super) struct Slot {
    pub address: Operand,
    flag: Option<Operand>,
    allocas: FxHashMap<Op, u32>,
}

impl Pool {
    pub fn new(b: &mut Builder, plan: &Plan) -> Result<Option<Pool>> {
        let m = plan.facts.m;
        let (mut end, mut align) =
            (plan.tensor_maps.len() as u64 * u64::from(TENSOR_MAP_BYTES), u64::from(TENSOR_MAP_BYTES));
        let mut allocas = FxHashMap::default();
        for op in m
            .walk(plan.facts.entry.body)
            .filter(|&op| m.kind(op) == OpKind::Alloca && plan.compute.slice.runs(op))
        {
            let bytes = m.element(m.result(op)).pointee().map_or(1, |pointee| pointee.bytes() as u64);
            let start = end.checked_next_multiple_of(m.alignment(op).max(bytes)).unwrap_or(u64::MAX);
            (end, align) = (
                start.saturating_add(m.alloca_count(op).max(1).saturating_mul(bytes)),
                align.max(m.alignment(op)),
            );
            if end.max(align) > MAX_ALLOCA_BYTES {
                return Err(
                    m.error(op, format_args!("an entry may allocate at most {MAX_ALLOCA_BYTES} bytes"))
                );
            }
            allocas.insert(op, start as u32);
        }
        if end == 0 {
            return Ok(None);
        }
        let slot_bytes = end.next_multiple_of(align);
        let resident = if plan.registers.resident == 0 { 32 } else { plan.registers.resident.into() };
        let count = 1 << (MULTIPROCESSORS * resident).min(MAX_POOL_BYTES / slot_bytes).ilog2();
        let mut zeroed =
            |size, align| b.program.add_global(Global { visible_as: None, size, align, init: Vec::new() });
        let (flags, slots) =
            (zeroed(count * u64::from(FLAG_BYTES), FLAG_BYTES), zeroed(count * slot_bytes, align as u32));
        Ok(Some(Pool { flags, slots, count: count as u32, slot_bytes: slot_bytes as u32, allocas }))
    }

    fn flag(&self, b: &mut Builder, index: Operand) -> Operand {
        let (flags, offset) = (b.global_address(self.flags), b.mul_wide(U32, index, FLAG_BYTES));
        b.add(U64, flags, offset)
    }

    /// Run by one thread: takes the first free slot from `guess` on, and leaves its number at `word`.
    pub fn claim(&self, b: &mut Builder, guess: Operand, word: Operand) {
        let candidate = b.var_with(U32, guess);
        let search = b.loop_(false);
        let index = b.and(U32, candidate, self.count - 1);
        let flag = self.flag(b, index);
        // Tensor maps have their own fences.
        let order = if self.allocas.is_empty() { Order::Relaxed } else { Order::Acquire };
        let was_taken =
            b.atom(true, Access::GLOBAL.ordered(order, Scope::Gpu), AtomOp::Exch, U32, flag, &[1.into()]);
        b.st(true, Access::SHARED, 32, word, &[index]);
        let next = b.add(U32, index, 1);
        b.assign(candidate, next);
        let again = b.setp(Cmp::Ne, U32, was_taken, 0);
        b.end_loop_while(search, again);
    }

    pub fn into_slot(self, b: &mut Builder, word: Operand) -> Slot {
        let index = b.ld(Access::SHARED, 32, 1, word)[0];
        let index = b.shfl(crate::thread::Shuffle::Idx, index, 0);
        let (slots, offset) = (b.global_address(self.slots), b.mul_wide(U32, index, self.slot_bytes));
        Slot { address: b.add(U64, slots, offset), flag: Some(self.flag(b, index)), allocas: self.allocas }
    }
}

impl Slot {
    pub fn none() -> Slot {
        Slot { address: Operand::ZERO, flag: None, allocas: FxHashMap::default() }
    }
}

impl Lowerer<'_> {
    pub(super) fn alloca(&mut self, op: Op) -> Result {
        // No token orders the accesses to one allocation after those to the one before, which had these bytes.
        if loop_depth(self.m, op) > 0 {
            self.barrier();
        }
        let address = self.b.add(U64, self.pool.address, self.pool.allocas[&op]);
        self.define_scalars(op, &[address])
    }

    /// The compute warps outlast every copy that the producer started, so they give the slot back.
    pub(super) fn release_slot(&mut self) {
        let Some(flag) = self.pool.flag.filter(|_| self.team.number == 0) else { return };
        self.finish_bulk_stores();
        self.barrier();
        let leader = self.b.setp(Cmp::Eq, U32, self.team.thread, 0);
        let order = if self.pool.allocas.is_empty() { Order::Relaxed } else { Order::Release };
        self.b.st(leader, Access::GLOBAL.ordered(order, Scope::Gpu), 32, flag, &[Operand::ZERO]);
    }
}
