//! Order barriers: two sets of warps take turns. Each waits at a named barrier of its own, at which the other arrives.

use super::barriers::{FINISH_BARRIER, ORDER_BARRIERS};
use super::context::Context;
use super::stages::{PipelineState, Stages};
use super::tma_store;
use crate::schedule::Order;
use crate::target::WARPGROUP_WARPS;
use crate::thread::Ty::U32;
use crate::thread::{Access, Class, Cmp, Operand, Shuffle};

fn both_sets(cx: &Context) -> u32 {
    32 * cx.plan.consumer_warps()
}

/// The barrier of this warpgroup, or with `other` set, of the other.
fn warpgroup_barrier(cx: &mut Context, other: u32) -> Operand {
    let warpgroup = cx.b.shr(U32, cx.threads.warp, WARPGROUP_WARPS.ilog2());
    let whose = cx.b.xor(U32, warpgroup, other);
    cx.b.add(U32, whose, ORDER_BARRIERS)
}

/// The word that tells a consumer the state in which it takes a pipeline over.
fn state_word(cx: &mut Context, consumer: Operand, pipeline: usize) -> Operand {
    let shared = &cx.plan.shared;
    let offset =
        cx.b.mad(U32, consumer, 4 * shared.rings.len(), shared.pipeline_states + 4 * pipeline as u32);
    cx.b.shared_address(offset)
}

fn wait_for_pipelines(cx: &mut Context) {
    let own = cx.b.add(U32, cx.threads.consumer, ORDER_BARRIERS);
    cx.b.bar_sync(own, both_sets(cx));
}

pub(super) fn wait(cx: &mut Context, stages: &Stages, order: Order) {
    if order == Order::TensorCores {
        let own = warpgroup_barrier(cx, 0);
        return cx.b.bar_sync(own, both_sets(cx));
    }
    wait_for_pipelines(cx);
    for (pipeline, next) in stages.next.iter().enumerate() {
        let address = state_word(cx, cx.threads.consumer, pipeline);
        let word = cx.b.ld(Access::SHARED, 32, 1, address)[0];
        // The shuffle tells the assembler that all lanes have the same, so descriptors stay in uniform registers.
        let word = cx.b.shfl(Shuffle::Idx, word, 0);
        let state = [cx.b.shr(U32, word, 1), cx.b.and(U32, word, 1)];
        cx.b.assign_all(&[next.index, next.parity], &state);
    }
}

pub(super) fn pass(cx: &mut Context, stages: &Stages, order: Order) {
    if order == Order::TensorCores {
        let other = warpgroup_barrier(cx, 1);
        return cx.b.bar_arrive(other, both_sets(cx));
    }
    let (other, is_leader) = (cx.b.xor(U32, cx.threads.consumer, 1), cx.threads.is_leader(cx.b));
    for (pipeline, &PipelineState { index, parity }) in stages.next.iter().enumerate() {
        let (word, address) = (cx.b.mad(U32, index, 2, parity), state_word(cx, other, pipeline));
        cx.b.st(is_leader, Access::SHARED, 32, address, &[word]);
    }
    let barrier = cx.b.add(U32, other, ORDER_BARRIERS);
    cx.b.bar_arrive(barrier, both_sets(cx));
}

/// The second warpgroup gives the first its first turn at the tensor cores.
pub(super) fn open_tensor_cores(cx: &mut Context) {
    let is_second = cx.b.setp(Cmp::Ge, U32, cx.threads.warp, WARPGROUP_WARPS);
    cx.b.if_(is_second, true);
    cx.b.bar_arrive(ORDER_BARRIERS, both_sets(cx));
    cx.b.end_if();
}

/// The first takes the turn that is left over.
pub(super) fn close_tensor_cores(cx: &mut Context) {
    let is_first = cx.b.setp(Cmp::Lt, U32, cx.threads.warp, WARPGROUP_WARPS);
    cx.b.if_(is_first, true);
    cx.b.bar_sync(ORDER_BARRIERS, both_sets(cx));
    cx.b.end_if();
}

/// The second consumer gives the first its first turn. Returns a variable that says whether the next tile block is this
/// consumer's.
pub(super) fn open_pipelines(cx: &mut Context, stages: &Stages) -> Operand {
    let is_second = cx.b.setp(Cmp::Ne, U32, cx.threads.consumer, 0);
    cx.b.if_(is_second, true);
    pass(cx, stages, Order::Pipelines);
    cx.b.end_if();
    let is_first = cx.b.not(Class::Pred, is_second);
    cx.b.var_with(Class::Pred, is_first)
}

/// The consumer whose turn it is takes the one that is left over, and both meet.
pub(super) fn close_pipelines(cx: &mut Context, has_turn: Operand) {
    cx.b.if_(has_turn, true);
    wait_for_pipelines(cx);
    cx.b.end_if();
    tma_store::finish(cx);
    cx.b.bar_sync(FINISH_BARRIER, both_sets(cx));
}
