//! What reductions and scans share: their operands as tuples, and their body as a function of two tuples.

use smallvec::SmallVec;
use tegula_ir::{Module, Op, OpKind};
use tegula_passes::layout::Layout;

use super::context::Context;
use super::{Result, Tile, conversions};
use crate::scalar;
use crate::thread::{Operand, Shuffle};

/// One element of each operand.
pub(super) type Tuple = SmallVec<[Operand; 2]>;

pub(super) struct Fold<'f> {
    pub op: Op,
    /// Emits the steps of its body.
    pub body: &'f mut dyn FnMut(&mut Context) -> Result,
}

fn zip_tiles(tiles: &[Tile]) -> Vec<Tuple> {
    (0..tiles[0].len()).map(|at| tiles.iter().map(|tile| tile[at]).collect()).collect()
}

/// The one op in the body of `fold`, if that is all it has and the order of its operands makes no difference.
pub(crate) fn commutative_op(m: &Module, fold: Op) -> Option<Op> {
    use OpKind::*;
    let body = m.regions(fold)[0];
    let (&[first, second], &[yielded]) = (m.args(body), m.operands(m.terminator(body))) else {
        return None;
    };
    m.def_op(yielded).filter(|&inner| {
        matches!(m.kind(inner), AddF | MulF | MaxF | MinF | AddI | MulI | MaxI | MinI | AndI | OrI | XorI)
            && [[first, second], [second, first]].iter().any(|order| m.operands(inner) == order)
    })
}

impl Fold<'_> {
    /// The operands in `layout`, element by element.
    pub fn tuples(&self, cx: &mut Context, layout: &Layout) -> Result<Vec<Tuple>> {
        let tiles: Vec<Tile> =
            cx.m.operands(self.op).iter().map(|&operand| cx.get(operand, layout)).collect::<Result<_>>()?;
        Ok(zip_tiles(&tiles))
    }

    pub fn define_tuples(&self, cx: &mut Context, layout: &Layout, tuples: &[Tuple]) {
        for (position, &result) in cx.m.results(self.op).iter().enumerate() {
            cx.define(result, layout, tuples.iter().map(|tuple| tuple[position]).collect());
        }
    }

    pub fn convert_tuples(
        &self,
        cx: &mut Context,
        tuples: &[Tuple],
        from: &Layout,
        to: &Layout,
    ) -> Vec<Tuple> {
        let m = cx.m;
        let convert = |(position, &operand)| {
            let tile: Tile = tuples.iter().map(|tuple| tuple[position]).collect();
            conversions::convert(cx, m.scalar_type(operand), &tile, from, to)
        };
        zip_tiles(&m.operands(self.op).iter().enumerate().map(convert).collect::<Vec<Tile>>())
    }

    /// The body, on what comes first and what comes after it.
    pub fn combine(&mut self, cx: &mut Context, earlier: &Tuple, later: &Tuple) -> Result<Tuple> {
        let (m, body) = (cx.m, cx.m.regions(self.op)[0]);
        for (pair, (&first, &second)) in m.args(body).chunks(2).zip(earlier.iter().zip(later)) {
            cx.define_scalar(pair[0], first);
            cx.define_scalar(pair[1], second);
        }
        let was_uniform = std::mem::replace(&mut cx.is_uniform, false);
        cx.scoped(|cx| (self.body)(cx))?;
        cx.is_uniform = was_uniform;
        let yielded: Tuple = m.operands(m.terminator(body)).iter().map(|&value| cx.scalar(value)).collect();
        Ok(yielded.into_iter().map(|element| cx.b.snapshot(element)).collect())
    }

    pub fn select_tuple(&self, cx: &mut Context, condition: Operand, chosen: &Tuple, other: &Tuple) -> Tuple {
        let classes = cx.m.operands(self.op).iter().map(|&operand| scalar::class_of(cx.m.element(operand)));
        classes
            .zip(chosen.iter().zip(other))
            .map(|(class, (&chosen, &other))| cx.b.selp(class, condition, chosen, other))
            .collect()
    }

    /// Combines with the lane that differs in `lane`. Returns the result, which both get, and what the other had.
    pub fn butterfly(
        &mut self,
        cx: &mut Context,
        own: &Tuple,
        lane: u32,
        is_later: Operand,
    ) -> Result<(Tuple, Tuple)> {
        let other: Tuple = own.iter().map(|&element| cx.b.shfl(Shuffle::Bfly, element, lane)).collect();
        let total = if commutative_op(cx.m, self.op).is_some() {
            self.combine(cx, own, &other)?
        } else {
            let (earlier, later) =
                (self.select_tuple(cx, is_later, &other, own), self.select_tuple(cx, is_later, own, &other));
            self.combine(cx, &earlier, &later)?
        };
        Ok((total, other))
    }
}
