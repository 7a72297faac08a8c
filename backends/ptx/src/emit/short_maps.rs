//! Loading only the rows that exist, once the others have been padded in every stage. The plan's `short_maps.rs` says why.

use tegula_ir::Op;
use tegula_passes::analysis::flow::nested;

use super::context::Context;
use super::{Result, addresses, tma};
use crate::plan::{PartitionKind, Plan};
use crate::thread::Ty::U32;
use crate::thread::{Builder, Class, Cmp, Operand};

/// The side of a short map's box: what is left of `extent` for the last box of that `side`.
pub(super) fn short_side(b: &mut Builder, extent: Operand, side: u32) -> Operand {
    let last = b.sub(U32, extent, 1);
    let within_box = b.and(U32, last, side - 1);
    b.add(U32, within_box, 1)
}

/// Whether a short map leaves out enough rows to be used, and so has to be published.
pub(super) fn is_worthwhile(b: &mut Builder, plan: &Plan, extent: Operand, side: u32) -> Operand {
    let rows = short_side(b, extent, side);
    b.setp(Cmp::Lt, U32, rows, side - plan.request.target.tuned.most_padded_rows)
}

/// A load that has a short map, while its loop is open.
#[derive(Clone, Copy)]
pub(super) struct ShortLoad {
    /// A variable: how often it has been made in this run of the loop.
    fills: Operand,
    /// How often it must be made whole.
    whole_fills: Operand,
    /// What the short map leaves out of each box.
    pub missing_bytes: Operand,
}

impl ShortLoad {
    fn new(cx: &mut Context, load: Op) -> Result<ShortLoad> {
        let (plan, map) = (cx.plan, cx.plan.tensor_maps.of(load));
        let dim = map.rows().expect("a short map has rows");
        let (start, side) = (tma::own_start(cx, load, dim)?, map.boxes[dim]);
        let (extent, b) = (addresses::size(cx, map.extents[dim], U32), &mut *cx.b);
        let rows = short_side(b, extent, side);
        let (end, missing_rows) = (b.add(U32, start, rows), b.sub(U32, side, rows));
        let is_last = b.setp(Cmp::Ge, U32, end, extent);
        let is_worthwhile = is_worthwhile(b, plan, extent, side);
        let is_at_edge = b.and(Class::Pred, is_last, is_worthwhile);
        let pipeline = plan.pipelines.landing_pipeline(load);
        Ok(ShortLoad {
            fills: b.var_with(U32, 0),
            whole_fills: b.selp(U32, is_at_edge, plan.shared.rings[pipeline].stages, u32::MAX),
            missing_bytes: b.mul(U32, missing_rows, map.box_bytes() / side),
        })
    }

    /// Counts a fill, and says whether it may be short. A count that wraps only has the stages padded again.
    pub fn count(&self, b: &mut Builder) -> Operand {
        let fills = b.add(U32, self.fills, 1);
        let is_short = b.setp(Cmp::Gt, U32, fills, self.whole_fills);
        b.assign(self.fills, fills);
        is_short
    }
}

/// Ahead of a loop, starts counting the fills of its loads that have short maps.
pub(super) fn enter_loop(cx: &mut Context, around: Op) -> Result {
    let plan = cx.plan;
    let is_own = |load: &Op| {
        plan.tensor_maps.short.contains_key(load) && plan.request.innermost_loop(*load) == Some(around)
    };
    if cx.partition.kind == PartitionKind::Producer {
        for load in nested(cx.m, around).filter(is_own) {
            let short = ShortLoad::new(cx, load)?;
            cx.short_loads.insert(load, short);
        }
    }
    Ok(())
}
