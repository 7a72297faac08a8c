//! A cluster whose blocks each hold a piece of the large tiles: how they meet, and how they finish a reduction through
//! distributed shared memory.

use tegula_ir::{OpKind, Value};
use tegula_passes::analysis::flow::loop_depth;
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::BitMap;

use super::Result;
use super::context::Context;
use super::fold::{Fold, Tuple};
use crate::plan::Plan;
use crate::scalar;
use crate::target::MBARRIER_BYTES;
use crate::thread::Ty::{U16, U32};
use crate::thread::{Access, Builder, Class, Cmp, Fence, Operand, Special};

#[derive(Clone, Copy)]
pub(super) struct Exchanges {
    /// A variable with a bit for each exchange: the parity of its `mbarrier`.
    phases: Operand,
    /// Whether this block has yet to learn that the others' barriers are ready.
    is_starting: bool,
}

impl Exchanges {
    /// Initialises an `mbarrier` for each exchange, if the entry has any.
    pub fn start(b: &mut Builder, plan: &Plan) -> Option<Exchanges> {
        let (r, thread) = (plan.request, b.tid());
        let spread = r.cut.spread().filter(|spread| !spread.exchanges.is_empty())?;
        let is_first = b.setp(Cmp::Eq, U32, thread, 0);
        b.if_(is_first, false);
        for number in 0..spread.exchanges.len() as u32 {
            let barrier = b.shared_address(spread.exchanged_bytes + number * MBARRIER_BYTES);
            b.mbarrier_init(true, barrier, 1);
        }
        b.fence(true, Fence::MbarrierInit);
        b.end_if();
        b.cluster_arrive(true);
        // In straight code the loads can go first.
        let is_starting = ![OpKind::If, OpKind::For, OpKind::Loop].into_iter().any(|kind| r.has(kind))
            && r.all(OpKind::Reduce).any(|op| spread.exchanges.contains_key(&op));
        if !is_starting {
            b.cluster_wait();
        }
        Some(Exchanges { phases: b.var_with(U32, 0), is_starting })
    }
}

fn finish_starting(cx: &mut Context) {
    if cx.barriers.exchanges.as_mut().is_some_and(|exchanges| std::mem::take(&mut exchanges.is_starting)) {
        cx.b.cluster_wait();
    }
}

/// There is no producer, so all the cluster's threads come.
pub(super) fn meet(cx: &mut Context) {
    finish_starting(cx);
    cx.b.cluster_arrive(false);
    cx.b.cluster_wait();
    cx.barriers.pending = Default::default();
}

/// An element travels in a word of 32 or 64 bits.
fn word_class(cx: &Context, tile: Value) -> Class {
    Class::holding(cx.m.scalar_type(tile).bits().max(32))
}

/// Each block sends its `partial` results to every block's buffer. All then combine them in the order of the ranks, and so
/// agree to the last bit. A block ends only after it has received everything, so nobody writes to one that has gone.
pub(super) fn across_cluster(
    cx: &mut Context,
    fold: &mut Fold,
    layout: &Layout,
    partial: Vec<Tuple>,
) -> Result<Vec<Tuple>> {
    let (m, results) = (cx.m, cx.m.results(fold.op));
    let Some((spread, Exchanges { phases, .. })) = cx.plan.request.cut.spread().zip(cx.barriers.exchanges)
    else {
        return Ok(partial);
    };
    let Some(&(number, start)) = spread.exchanges.get(&fold.op) else { return Ok(partial) };
    let bytes =
        |results: &[Value]| results.iter().map(|&result| spread.exchange_bytes(m, result)).sum::<u32>();
    let address = |cx: &mut Context, which: usize, rank, position| {
        let index = cx.b.mad(U32, rank, layout.elements(), position);
        let offset =
            cx.b.mad(U32, index, word_class(cx, results[which]).bits() / 8, start + bytes(&results[..which]));
        cx.b.shared_address(offset)
    };
    let (barrier, positions) = (
        cx.b.shared_address(spread.exchanged_bytes + number * MBARRIER_BYTES),
        cx.threads.positions(cx.b, layout, &BitMap::dropping(layout.all(), 0)),
    );
    finish_starting(cx);
    let (leader, sends) = (cx.threads.is_leader(cx.b), cx.threads.is_first_holder(cx.b, layout));
    cx.b.mbarrier_arrive_expect_tx(leader, barrier, bytes(results));
    cx.b.if_(sends, false);
    let own_rank = cx.b.special(Special::ClusterCtaRank);
    for (tuple, &position) in partial.iter().zip(&positions) {
        for (which, &result) in results.iter().enumerate() {
            let (mut word, own) = (
                scalar::to_bits(cx.b, m.element(result), tuple[which]),
                address(cx, which, own_rank, position),
            );
            if m.scalar_type(result).bits() <= 16 {
                word = cx.b.cvt(U32, U16, word);
            }
            for rank in 0..spread.blocks {
                let [remote, signal] = [own, barrier].map(|address| cx.b.mapa(address, rank));
                cx.b.st_async(word_class(cx, result), remote, word, signal);
            }
        }
    }
    cx.b.end_if();
    let (parity, next) = (cx.b.bfe(U32, phases, number, 1), cx.b.xor(U32, phases, 1u32 << number));
    cx.b.mbarrier_wait(barrier, parity);
    cx.b.assign(phases, next);
    let mut totals = Vec::new();
    for &position in &positions {
        let of_rank = |cx: &mut Context, rank: u32| -> Tuple {
            let read = |(which, &result)| {
                let address = address(cx, which, rank.into(), position);
                let word = cx.b.ld(Access::SHARED, word_class(cx, result).bits(), 1, address)[0];
                let bits = if m.scalar_type(result).bits() <= 16 { cx.b.cvt(U16, U32, word) } else { word };
                scalar::from_bits(cx.b, m.element(result), bits)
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
    // A fast block must not send the next trip's results over these.
    if loop_depth(m, fold.op) > 0 {
        meet(cx);
    }
    Ok(totals)
}
