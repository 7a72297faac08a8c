//! Stores and reductions by TMA. Each warp has buffers of its own, so none waits for another.

use tegula_ir::{Op, Role};
use tegula_passes::layout::bits::{compress, subsets};

use super::context::Context;
use super::{Result, ordering, tma, windows};
use crate::plan::TmaStore;
use crate::thread::Ty::U32;
use crate::thread::{Class, Fence, Operand};

pub(super) fn store(cx: &mut Context, op: Op, store: &TmaStore) -> Result {
    let (m, shared, buffer_bytes) = (cx.m, &cx.plan.shared, cx.plan.store_buffer_bytes());
    let value = m.operand(op, Role::Value);
    let elements = cx.get(value, &store.layout)?;
    ordering::order(cx, op);
    let tokens = &cx.plan.request.tokens;
    let follows_threads = store.follows_other_access && (tokens.follows_read(m, op) || cx.has_plain_writes);
    let (elected, acts) = (cx.b.elect(), cx.threads.is_acting_block(cx.b, &store.layout));
    let issuer = cx.b.and(Class::Pred, elected, acts);
    let for_warp = shared.store_buffers * buffer_bytes;
    let warp = cx.b.mad(U32, cx.threads.consumer, cx.partition.warps, cx.threads.warp);
    let own = cx.b.mad(U32, warp, for_warp, shared.store_offset);
    let (map, boxes) = (
        tma::map_address(cx, cx.plan.tensor_maps.numbers[&op]),
        store.layout.register_mask() & !store.buffer.stored(),
    );
    let corners: Vec<u32> = subsets(boxes).collect();
    // A fence is slow, so boxes share one: all that have a buffer, or else half as many, while TMA reads the others.
    let buffers = shared.store_buffers as usize;
    let batch = if corners.len() <= buffers { corners.len() } else { 1 << (buffers / 2).max(1).ilog2() };
    let in_flight = buffers / batch;
    for (round, corners) in corners.chunks(batch).enumerate() {
        if round == 0 || round >= in_flight {
            cx.b.bulk_wait(issuer, if round == 0 { 0 } else { in_flight as u32 - 1 }, true);
            cx.b.sync_warp();
        }
        let mut written = Vec::new();
        for (number, &corner) in (round % in_flight * batch..).zip(corners) {
            let offset = cx.b.add(U32, own, number as u32 * buffer_bytes);
            let buffer = cx.b.shared_address(offset);
            let window =
                windows::window(cx, m.scalar_type(value), (buffer, &store.buffer), &store.layout, true);
            window.write(cx.b, Operand::TRUE, boxes, corner, &elements);
            let coordinates = tma::coordinates(cx, op, corner, |cx, dim| {
                cx.threads.warp_part(cx.b, &store.layout, |bit| compress(bit, dim))
            })?;
            written.push((buffer, coordinates));
        }
        cx.b.fence(
            true,
            if follows_threads && round == 0 { Fence::ProxyAsync } else { Fence::ProxyAsyncShared },
        );
        cx.b.sync_warp();
        cx.b.if_(issuer, false);
        for (buffer, coordinates) in written {
            let is_inside = tma::starts_inside(cx, op, &coordinates);
            cx.b.tensor_store(is_inside, store.reduction, buffer, map, &coordinates);
        }
        cx.b.bulk_commit(true);
        cx.b.end_if();
    }
    ordering::note_access(cx, op);
    Ok(())
}

/// Waits until this warp's stores need neither their buffers nor their maps.
pub(super) fn finish(cx: &mut Context) {
    if cx.plan.tma_stores.taken().next().is_some() {
        let issuer = cx.b.elect();
        cx.b.bulk_wait(issuer, 0, true);
    }
}
