//! Reductions: over registers, then lanes by shuffles, then warps through shared memory.

use crate::target::Features;
use smallvec::SmallVec;
use tegula_ir::{Op, OpKind, ScalarType, Signedness};
use tegula_passes::analysis::flow::index_bits;
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{BitMap, ones};

use super::convert::lane_bit;
use super::{Lowerer, Result, Tile};
use crate::scalar;
use crate::thread::Ty::{S32, U32};
use crate::thread::{Cmp, IntOp, Operand, Shuffle};

/// One element of each operand of a reduction or scan.
pub(super) type Tuple = SmallVec<[Operand; 2]>;

/// Up to this many warps, every thread folds all their partial results by itself.
const FEW_WARP_BITS: u32 = 2;

impl Lowerer<'_> {
    /// The operands of `op` in `layout`, element by element.
    pub(super) fn tuples(&mut self, op: Op, layout: &Layout) -> Result<Vec<Tuple>> {
        let tiles: Vec<Tile> =
            self.m.operands(op).iter().map(|&operand| self.get(operand, layout)).collect::<Result<_>>()?;
        Ok(zip_tiles(&tiles))
    }

    pub(super) fn define_tuples(&mut self, op: Op, layout: &Layout, tuples: &[Tuple]) {
        for (which, &result) in self.m.results(op).iter().enumerate() {
            self.define(result, layout, tuples.iter().map(|tuple| tuple[which]).collect());
        }
    }

    pub(super) fn convert_tuples(
        &mut self,
        op: Op,
        tuples: &[Tuple],
        from: &Layout,
        to: &Layout,
    ) -> Vec<Tuple> {
        let m = self.m;
        let convert = |(which, &operand)| {
            let tile: Tile = tuples.iter().map(|tuple| tuple[which]).collect();
            self.convert(m.scalar_type(operand), &tile, from, to)
        };
        zip_tiles(&m.operands(op).iter().enumerate().map(convert).collect::<Vec<Tile>>())
    }

    /// The body of `op`, on what comes first and what comes after it.
    pub(super) fn combine(&mut self, op: Op, earlier: &Tuple, later: &Tuple) -> Result<Tuple> {
        let (m, body) = (self.m, self.m.regions(op)[0]);
        for (pair, (&first, &second)) in m.args(body).chunks(2).zip(earlier.iter().zip(later)) {
            self.define_scalar(pair[0], first);
            self.define_scalar(pair[1], second);
        }
        let was_uniform = std::mem::replace(&mut self.targets.is_uniform, false);
        self.scoped(|this| this.body(body))?;
        self.targets.is_uniform = was_uniform;
        let yielded = m.operands(m.terminator(body)).iter();
        Ok(yielded
            .map(|&value| self.scalar(value))
            .collect::<Tuple>()
            .into_iter()
            .map(|element| self.b.snapshot(element))
            .collect())
    }

    pub(super) fn select_tuple(
        &mut self,
        op: Op,
        condition: Operand,
        chosen: &Tuple,
        other: &Tuple,
    ) -> Tuple {
        let classes = self.m.operands(op).iter().map(|&operand| scalar::class_of(self.m.element(operand)));
        classes
            .zip(chosen.iter().zip(other))
            .map(|(class, (&chosen, &other))| self.b.selp(class, condition, chosen, other))
            .collect()
    }

    /// The body's one op, if that is all it has and the order of its operands makes no difference.
    fn commutative_op(&self, op: Op) -> Option<Op> {
        use OpKind::*;
        let (m, body) = (self.m, self.m.regions(op)[0]);
        let (&[first, second], &[yielded]) = (m.args(body), m.operands(m.terminator(body))) else {
            return None;
        };
        m.def_op(yielded).filter(|&inner| {
            matches!(m.kind(inner), AddF | MulF | MaxF | MinF | AddI | MulI | MaxI | MinI | AndI | OrI | XorI)
                && [[first, second], [second, first]].iter().any(|order| m.operands(inner) == order)
        })
    }

    /// Combines with the lane that differs in `lane`. Returns the result, which both get, and what the other had.
    pub(super) fn butterfly(
        &mut self,
        op: Op,
        own: &Tuple,
        lane: u32,
        is_later: Operand,
    ) -> Result<(Tuple, Tuple)> {
        let other: Tuple = own.iter().map(|&element| self.b.shfl(Shuffle::Bfly, element, lane)).collect();
        let total = if self.commutative_op(op).is_some() {
            self.combine(op, own, &other)?
        } else {
            let (earlier, later) =
                (self.select_tuple(op, is_later, &other, own), self.select_tuple(op, is_later, own, &other));
            self.combine(op, &earlier, &later)?
        };
        Ok((total, other))
    }

    pub(super) fn has_thread_bit(&mut self, bit: u32) -> Operand {
        let set = self.b.and(U32, self.team.thread, bit);
        self.b.setp(Cmp::Ne, U32, set, 0)
    }

    /// The `redux.sync` that does the work of the body.
    fn warp_reduction(&self, op: Op) -> Option<(IntOp, crate::thread::Ty)> {
        let m = self.m;
        let inner = self
            .commutative_op(op)
            .filter(|_| self.b.has(Features::REDUX) && m.scalar_type(m.result(op)) == ScalarType::I32)?;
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

    pub(super) fn reduce(&mut self, op: Op) -> Result {
        let m = self.m;
        let mut layout = self.role.working[&op];
        let mut tuples = self.tuples(op, &layout)?;
        let mut axis = index_bits(m, m.operands(op)[0]).dim(m.dim(op));
        let is_commutative = self.commutative_op(op).is_some();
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
                    .map(|at| self.combine(op, &tuples[at], &tuples[at | position]))
                    .collect::<Result<_>>()?;
            } else if done & layout.lane_mask() == 0 {
                let gathered = across_warps(&layout, axis & layout.warp_mask());
                (tuples, layout) = (self.convert_tuples(op, &tuples, &layout, &gathered), gathered);
                continue;
            } else if let Some((kind, ty)) = self.warp_reduction(op).filter(|_| candidates.count_ones() == 5)
            {
                tuples.iter_mut().for_each(|tuple| tuple[0] = self.b.redux(kind, ty, tuple[0]));
                done = candidates;
            } else {
                let lane = lane_bit(&layout, done);
                let is_later = self.has_thread_bit(lane);
                tuples = tuples
                    .iter()
                    .map(|own| Ok(self.butterfly(op, own, lane, is_later)?.0))
                    .collect::<Result<_>>()?;
            }
            let map = BitMap::dropping(layout.all(), done);
            (layout, axis) = (layout.map(&map), map.apply(axis));
        }
        self.define_tuples(op, &layout, &tuples);
        Ok(())
    }
}

fn zip_tiles(tiles: &[Tile]) -> Vec<Tuple> {
    (0..tiles[0].len()).map(|at| tiles.iter().map(|tile| tile[at]).collect()).collect()
}

/// `layout` with the warp bits of `mask` moved to registers, or where they are many, to lanes that hold copies.
fn across_warps(layout: &Layout, mask: u32) -> Layout {
    let gathered = layout.gathering(mask);
    let mut surplus = ones(mask).skip(FEW_WARP_BITS as usize);
    let lanes =
        gathered.lanes().iter().map(|&lane| if lane == 0 { surplus.next().unwrap_or(0) } else { lane });
    let columns: Vec<u32> = lanes.chain(gathered.warps().iter().copied()).collect();
    Layout::from_columns(layout.all(), layout.warp_count(), columns).with_block(layout.block())
}
