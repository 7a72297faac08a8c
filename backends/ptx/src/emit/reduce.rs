//! Reductions: over registers, then lanes by shuffles, then warps through shared memory.

use super::Result;
use super::context::Context;
use super::conversions::lane_bit;
use super::fold::Fold;
use crate::target::Features;
use crate::thread::IntOp;
use crate::thread::Ty::{S32, U32};
use tegula_ir::{OpKind, ScalarType, Signedness};
use tegula_passes::analysis::flow::index_bits;
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{BitMap, ones};

/// The `redux.sync` that does the work of the body.
fn warp_reduction(cx: &Context, fold: &Fold) -> Option<(IntOp, crate::thread::Ty)> {
    let m = cx.m;
    let inner = fold
        .commutative_op(cx.m)
        .filter(|_| cx.b.has(Features::REDUX) && m.scalar_type(m.result(fold.op)) == ScalarType::I32)?;
    let compared = if m.signedness(inner) == Signedness::Signed { S32 } else { U32 };
    match m.kind(inner) {
        OpKind::AddI => Some((IntOp::Add, U32)),
        OpKind::MaxI => Some((IntOp::Max, compared)),
        OpKind::MinI => Some((IntOp::Min, compared)),
        OpKind::AndI => Some((IntOp::And, U32)),
        OpKind::OrI => Some((IntOp::Or, U32)),
        OpKind::XorI => Some((IntOp::Xor, U32)),
        _ => None,
    }
}

pub(super) fn reduce(cx: &mut Context, fold: &mut Fold) -> Result {
    let m = cx.m;
    let mut layout = cx.partition.layouts.working[&fold.op];
    let mut tuples = fold.tuples(cx, &layout)?;
    let mut axis = index_bits(m, m.operands(fold.op)[0]).dim(m.dim(fold.op));
    let is_commutative = fold.commutative_op(cx.m).is_some();
    while axis != 0 {
        // Any other body sees neighbours only, in their order, so that it need only be associative.
        let cheapest =
            [layout.register_mask(), layout.lane_mask(), axis].into_iter().find(|kind| kind & axis != 0);
        let candidates = if is_commutative { axis & cheapest.unwrap_or(axis) } else { axis };
        let mut done = candidates & candidates.wrapping_neg();
        if done & layout.register_mask() != 0 {
            let position = layout.register_of(done);
            let pairs = (0..tuples.len()).filter(|at| at & position == 0);
            tuples = pairs
                .map(|at| fold.combine(cx, &tuples[at], &tuples[at | position]))
                .collect::<Result<_>>()?;
        } else if done & layout.lane_mask() == 0 {
            let gathered = across_warps(
                &layout,
                axis & layout.warp_mask(),
                cx.plan.request.target.tuned.few_reducing_warps,
            );
            (tuples, layout) = (fold.convert_tuples(cx, &tuples, &layout, &gathered), gathered);
            continue;
        } else if let Some((kind, ty)) = warp_reduction(cx, fold).filter(|_| candidates.count_ones() == 5) {
            tuples.iter_mut().for_each(|tuple| tuple[0] = cx.b.redux(kind, ty, tuple[0]));
            done = candidates;
        } else {
            let lane = lane_bit(&layout, done);
            let is_later = cx.threads.has_bit(cx.b, lane);
            tuples = tuples
                .iter()
                .map(|own| Ok(fold.butterfly(cx, own, lane, is_later)?.0))
                .collect::<Result<_>>()?;
        }
        let map = BitMap::dropping(layout.all(), done);
        (layout, axis) = (layout.map(&map), map.apply(axis));
    }
    fold.define_tuples(cx, &layout, &tuples);
    Ok(())
}

/// `layout` with the warp bits of `mask` moved to registers, or where they are many, to lanes that hold copies.
fn across_warps(layout: &Layout, mask: u32, few_warps: u32) -> Layout {
    let gathered = layout.gathering(mask);
    let mut surplus = ones(mask).skip(few_warps.ilog2() as usize);
    let lanes =
        gathered.lanes().iter().map(|&lane| if lane == 0 { surplus.next().unwrap_or(0) } else { lane });
    let columns: Vec<u32> = lanes.chain(gathered.warps().iter().copied()).collect();
    Layout::from_columns(layout.all(), layout.warp_count(), columns).with_block(layout.block())
}
