//! Calls tiles into the L2 cache.

use tegula_ir::{MemoryOrder, Op, OpKind};
use tegula_passes::layout::bits::subsets;

use super::context::Context;
use super::{Result, addresses};
use crate::plan::Prefetch;
use crate::scalar;
use crate::thread::Ty::U32;
use crate::thread::{Class, Evict, Special};

/// Each thread asks for a few lines of the tile of `load`.
fn prefetch(cx: &mut Context, load: Op) -> Result {
    let r = cx.plan.request;
    let (access, bytes) =
        (&r.accesses[&load], r.overrides.prefetch.unwrap_or(r.target.tuned.prefetched_line_bytes));
    let in_line = ((8 * u64::from(bytes) / u64::from(access.width)).max(1).ilog2() as usize).min(access.run);
    let layout = access.coalesced_over(in_line, cx.partition.warps);
    let (addresses, is_first) =
        (addresses::addresses(cx, load, &layout)?, cx.threads.is_first_holder(cx.b, &layout));
    for slot in subsets(layout.register_mask() & !access.order[..in_line].iter().sum::<u32>()) {
        let (is_inside, address) = (addresses.mask(cx.b, slot), addresses.address(cx.b, slot));
        let guard = cx.b.and(Class::Pred, is_first, is_inside);
        cx.b.prefetch(guard, address);
    }
    Ok(())
}

pub(super) fn before_loop(cx: &mut Context, op: Op) -> Result {
    let planned = cx.plan.prefetches.taken().filter(|&(_, &when)| when == Prefetch::BeforeLoop(op));
    let mut loads: Vec<Op> = planned.map(|(load, _)| load).filter(|_| !cx.partition.is_producer()).collect();
    loads.sort_unstable();
    loads.into_iter().try_for_each(|load| prefetch(cx, load))
}

pub(super) fn after_load(cx: &mut Context, load: Op) -> Result {
    let Some(&Prefetch::ForSuccessor(index)) = cx.plan.prefetches.get(load) else { return Ok(()) };
    let (own, multiprocessors) = (cx.scalar(index), cx.b.special(Special::NSmId));
    // Clusters leave some multiprocessors unused, and a tile that comes a whole wave early may be evicted.
    let quarters = cx.b.mul(U32, multiprocessors, 3u32);
    let running = cx.b.div(U32, quarters, 4 * cx.plan.cluster_size());
    let successor = cx.b.add(scalar::class_of(cx.m.element(index)).unsigned(), own, running);
    cx.define_scalar(index, successor);
    prefetch(cx, load)?;
    cx.define_scalar(index, own);
    Ok(())
}

/// What a cluster has read or written makes way for its successor's tiles, which would else be evicted unread.
pub(super) fn eviction(cx: &Context, op: Op) -> Evict {
    let is_weak_store = cx.m.kind(op) == OpKind::StoreView && cx.m.memory_order(op) == MemoryOrder::Weak;
    let mut planned = cx.plan.prefetches.taken();
    let makes_way = planned
        .any(|(load, when)| matches!(when, Prefetch::ForSuccessor(_)) && (load == op || is_weak_store));
    if makes_way { Evict::First } else { Evict::Normal }
}
