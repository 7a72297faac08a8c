//! Finishes a reduction whose operand is spread over a cluster, through distributed shared memory.

use tegula_passes::analysis::flow::loop_depth;
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::BitMap;

use super::context::Context;
use super::fold::{Fold, Tuple};
use super::windows::{decode, encode};
use super::{Result, ordering};
use crate::thread::Ty::U32;
use crate::thread::{Access, Space, Special};

/// Each block writes its `partial` results to every block's buffer. All then combine them in the order of the ranks, and
/// so agree to the last bit.
pub(super) fn across_cluster(
    cx: &mut Context,
    fold: &mut Fold,
    layout: &Layout,
    partial: Vec<Tuple>,
) -> Result<Vec<Tuple>> {
    let (m, spread) = (cx.m, cx.plan.request.cut.spread());
    let Some((spread, &start)) = spread.and_then(|spread| Some((spread, spread.exchanges.get(&fold.op)?)))
    else {
        return Ok(partial);
    };
    cx.barriers.scratch_end = cx.barriers.scratch_end.max(spread.exchanged_bytes);
    let results = m.results(fold.op);
    let positions = cx.threads.positions(cx.b, layout, &BitMap::dropping(layout.all(), 0));
    let (writes, own_rank) =
        (cx.threads.is_first_holder(cx.b, layout), cx.b.special(Special::ClusterCtaRank));
    let address = |cx: &mut Context, which: usize, rank, position| {
        let before: u32 = results[..which].iter().map(|&result| spread.exchange_bytes(m, result)).sum();
        let index = cx.b.mad(U32, rank, layout.elements(), position);
        let offset = cx.b.mad(U32, index, m.scalar_type(results[which]).bytes(), start + before);
        cx.b.shared_address(offset)
    };
    for (tuple, &position) in partial.iter().zip(&positions) {
        for (which, &result) in results.iter().enumerate() {
            let ((bits, value), own) = (
                encode(cx.b, m.scalar_type(result), &[tuple[which]]),
                address(cx, which, own_rank, position),
            );
            for rank in 0..spread.blocks {
                let remote = cx.b.mapa(own, rank);
                cx.b.st(writes, Access::weak(Space::SharedCluster), bits, remote, &value);
            }
        }
    }
    ordering::meet_spread_blocks(cx);
    let mut totals = Vec::new();
    for &position in &positions {
        let of_rank = |cx: &mut Context, rank: u32| -> Tuple {
            let read = |(which, &result)| {
                let (element, address) = (m.scalar_type(result), address(cx, which, rank.into(), position));
                let bits = cx.b.ld(Access::SHARED, 8 * element.bytes() as u32, 1, address);
                decode(cx.b, element, &bits, 1)[0]
            };
            results.iter().enumerate().map(read).collect()
        };
        let mut parts: Vec<Tuple> = (0..spread.blocks).map(|rank| of_rank(cx, rank)).collect();
        while parts.len() > 1 {
            parts =
                parts.chunks(2).map(|pair| fold.combine(cx, &pair[0], &pair[1])).collect::<Result<_>>()?;
        }
        totals.extend(parts);
    }
    // A fast block must not write the next trip's results over these.
    if loop_depth(m, fold.op) > 0 {
        ordering::meet_spread_blocks(cx);
    }
    Ok(totals)
}
