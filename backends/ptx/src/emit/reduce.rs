//! Reductions: over registers, then lanes by shuffles, then warps through shared memory.

use super::context::Context;
use super::conversions::lane_bit;
use super::first_hit::first_hit;
use super::fold::{Fold, Tuple, commutative_op};
use super::{Result, exchange};
use crate::target::Features;
use crate::thread::Ty::{S32, U32};
use crate::thread::{Builder, Cmp, IntOp, Operand, Ty};
use smallvec::smallvec;
use tegula_ir::ScalarType::{F32, I32};
use tegula_ir::{Module, OpKind, Signedness};
use tegula_passes::analysis::flow::index_bits;
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{BitMap, ones, subsets};

/// The `redux.sync` that does the work of a body.
#[derive(Clone, Copy)]
enum Redux {
    Integer(IntOp, Ty),
    /// A minimum or maximum of `f32`, as one of integers in the same order.
    Float {
        op: IntOp,
        nan_wins: bool,
    },
}

impl Redux {
    fn of(m: &Module, fold: &Fold) -> Option<Redux> {
        let inner = commutative_op(m, fold.op)?;
        let compared = if m.signedness(inner) == Signedness::Signed { S32 } else { U32 };
        let float =
            |op| (!m.flush_to_zero(inner)).then_some(Redux::Float { op, nan_wins: m.propagate_nan(inner) });
        match (m.kind(inner), m.scalar_type(m.result(fold.op))) {
            (OpKind::AddI, I32) => Some(Redux::Integer(IntOp::Add, U32)),
            (OpKind::MaxI, I32) => Some(Redux::Integer(IntOp::Max, compared)),
            (OpKind::MinI, I32) => Some(Redux::Integer(IntOp::Min, compared)),
            (OpKind::AndI, I32) => Some(Redux::Integer(IntOp::And, U32)),
            (OpKind::OrI, I32) => Some(Redux::Integer(IntOp::Or, U32)),
            (OpKind::XorI, I32) => Some(Redux::Integer(IntOp::Xor, U32)),
            (OpKind::MaxF, F32) => float(IntOp::Max),
            (OpKind::MinF, F32) => float(IntOp::Min),
            _ => None,
        }
    }

    /// Whether it can reduce over the index bits `lanes`, and is the cheaper. Lanes that hold copies do no harm where an
    /// element may count twice.
    fn suits(self, cx: &Context, layout: &Layout, lanes: u32) -> bool {
        let counts_copies = matches!(self, Redux::Integer(IntOp::Add | IntOp::Xor, _));
        cx.b.has(Features::REDUX)
            && lanes == layout.lane_mask()
            && lanes.count_ones() >= if counts_copies { 5 } else { 3 }
    }

    fn emit(self, b: &mut Builder, element: Operand) -> Operand {
        match self {
            Redux::Integer(op, ty) => b.redux(op, ty, element),
            Redux::Float { op, nan_wins } => {
                // The keys at both ends are those of NaNs.
                let nan = if (op == IntOp::Max) == nan_wins { i32::MAX } else { i32::MIN };
                let (is_nan, key) = (b.setp(Cmp::Nan, Ty::F32, element, element), ordered_key(b, element));
                let key = b.selp(U32, is_nan, nan, key);
                let best = b.redux(op, S32, key);
                ordered_key(b, best)
            }
        }
    }
}

/// Turns an `f32` into a signed integer in the same order, and back.
fn ordered_key(b: &mut Builder, bits: Operand) -> Operand {
    let sign = b.shr(S32, bits, 31);
    let flipped = b.and(U32, sign, i32::MAX);
    b.xor(U32, bits, flipped)
}

pub(super) fn reduce(cx: &mut Context, fold: &mut Fold) -> Result {
    let m = cx.m;
    let mut layout = cx.partition.layouts.working[&fold.op];
    let mut tuples = fold.tuples(cx, &layout)?;
    let mut axis = index_bits(m, m.operands(fold.op)[0]).dim(m.dim(fold.op));
    let is_commutative = commutative_op(cx.m, fold.op).is_some();
    while axis != 0 {
        // Any other body sees neighbours only, in their order, so that it need only be associative.
        let cheapest =
            [layout.register_mask(), layout.lane_mask(), axis].into_iter().find(|kind| kind & axis != 0);
        let candidates = if is_commutative { axis & cheapest.unwrap_or(axis) } else { axis };
        let mut done = candidates & candidates.wrapping_neg();
        if done & layout.register_mask() != 0
            && let Some(hits) = first_hits(cx, fold, &layout, candidates, &tuples)
        {
            (tuples, done) = (hits, candidates);
        } else if done & layout.register_mask() != 0 {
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
        } else if let Some(redux) = Redux::of(m, fold).filter(|redux| redux.suits(cx, &layout, candidates)) {
            tuples.iter_mut().for_each(|tuple| tuple[0] = redux.emit(cx.b, tuple[0]));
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
    let tuples = exchange::across_cluster(cx, fold, &layout, tuples)?;
    fold.define_tuples(cx, &layout, &tuples);
    Ok(())
}

/// The reduction over the register bits `axis`, if each line of it is a [`first_hit`].
fn first_hits(
    cx: &mut Context,
    fold: &Fold,
    layout: &Layout,
    axis: u32,
    tuples: &[Tuple],
) -> Option<Vec<Tuple>> {
    let Some(Redux::Integer(op @ (IntOp::Min | IntOp::Max), ty)) = Redux::of(cx.m, fold) else { return None };
    let line = |first: u32| {
        let elements: Vec<_> =
            subsets(axis).map(|slot| tuples[layout.register_of(first | slot)][0]).collect();
        Some(smallvec![first_hit(cx.b, op, ty, &elements)?])
    };
    subsets(layout.register_mask() & !axis).map(line).collect()
}

/// `layout` with the warp bits of `mask` moved to registers, or where they are many, to lanes that hold copies.
fn across_warps(layout: &Layout, mask: u32, few_warps: u32) -> Layout {
    layout.gathering(mask).dealing(ones(mask).skip(few_warps.ilog2() as usize).sum())
}
