//! The consumer hands the producer what only it may find out, such as a ticket, or that it has a lock.
//!
//! By then it has waited for every stage that was filled before, so the producer is there already, and a barrier of
//! both costs nothing.

use tegula_ir::Op;

use super::barriers::HANDOVER_BARRIER;
use super::context::Context;
use super::windows::{decode, encode};
use crate::target::Features;
use crate::thread::{Access, Fence, Operand};

pub(super) fn meet(cx: &mut Context, op: Op) {
    let (plan, value) = (cx.plan, cx.plan.staging.handovers[&op]);
    let threads = 32 * plan.partitions.iter().map(|partition| partition.warps).sum::<u32>();
    let (word, has_tma) = (cx.b.shared_address(plan.shared.handover_word), cx.b.has(Features::TMA));
    if !cx.partition.is_producer() {
        if cx.barriers.pending.tma_stores {
            let issuer = cx.b.elect();
            cx.b.bulk_wait(issuer, 0, false);
        }
        cx.b.fence(has_tma, Fence::ProxyAsyncGlobal);
        if let Some(value) = value {
            let (element, leader) = (cx.scalar(value), cx.threads.is_leader(cx.b));
            let (bits, registers) = encode(cx.b, cx.m.scalar_type(value), &[element]);
            cx.b.st(leader, Access::SHARED, bits, word, &registers);
        }
    }
    cx.b.bar_sync(HANDOVER_BARRIER, threads);
    if cx.partition.is_producer() {
        cx.b.fence(has_tma, Fence::ProxyAsyncGlobal);
        if let Some(value) = value {
            let element = cx.m.scalar_type(value);
            let (bits, _) = encode(cx.b, element, &[Operand::ZERO]);
            let registers = cx.b.ld(Access::SHARED, bits, 1, word);
            let element = decode(cx.b, element, &registers, 1)[0];
            cx.define_scalar(value, element);
        }
    }
    // The word is free for the next handover only once it has been read.
    if value.is_some() {
        cx.b.bar_sync(HANDOVER_BARRIER, threads);
    }
}
