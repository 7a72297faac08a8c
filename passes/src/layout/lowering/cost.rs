//! An estimate of the instructions that a thread issues under some layouts.

use rustc_hash::FxHashMap;
use tegula_ir::{Op, OpKind};

use super::{Conversion, Layouts, Method};
use crate::analysis::access::Access;
use crate::analysis::facts::Facts;
use crate::analysis::flow::{index_bits, is_loop};
use crate::layout::Layout;
use crate::transform::trip_count;

/// What a loop is taken to make, where that is not known.
const TRIPS: u64 = 16;
/// A load or store, with its address and its mask.
const ACCESS: f32 = 3.0;
/// A turn at the L1 cache, which the four schedulers of a multiprocessor share. It serves one line at a time.
const WAVEFRONT: f32 = 2.0;
const LINE_BITS: u32 = 1024;
/// A shuffle, and the instruction that takes its result.
const SHUFFLE: f32 = 3.0;
/// A barrier, and the wait for shared memory around it.
const BARRIER: f32 = 30.0;
/// A division, or an elementary function.
const FUNCTION: f32 = 8.0;
/// What a stencil loads is held until its last tap. Beyond this many words, each costs a store and a load.
const HELD_WORDS: f32 = 128.0;
const SPILL: f32 = 10.0;

pub(super) fn cost(facts: &Facts, ops: &[Op], layouts: &Layouts) -> f32 {
    let m = facts.m;
    let runs = |op: Op| -> f32 {
        let loops = m.ancestors(op).filter(|&outer| is_loop(m, outer));
        let trips = |outer| (m.kind(outer) == OpKind::For).then(|| trip_count(m, outer)).flatten();
        loops.map(|outer| trips(outer).unwrap_or(TRIPS) as f32).product()
    };
    // Of a stencil's loads, and of their conversions, only the different ones are made.
    let (mut shares, mut spills) = (FxHashMap::default(), 0.0);
    for stencil in &facts.stencils {
        let Some(layout) = layouts.working.get(&stencil.loads[0]) else { continue };
        let share = stencil.distinct_share(layout);
        let bits =
            layout.per_thread() * stencil.loads.len() * facts.accesses[&stencil.loads[0]].width as usize;
        spills += runs(stencil.loads[0]) * SPILL * (share * bits as f32 / 32.0 - HELD_WORDS).max(0.0);
        for &load in &stencil.loads {
            let users =
                m.uses(m.result(load)).map(|usage| usage.op).filter(|&user| m.operands(user).len() == 1);
            shares.extend(
                users.filter(|&user| m.kind(user).is_elementwise()).chain([load]).map(|op| (op, share)),
            );
        }
    }
    let work = ops.iter().map(|op| runs(*op) * shares.get(op).unwrap_or(&1.0) * of_op(facts, layouts, *op));
    work.chain(layouts.conversions.iter().map(|each| runs(each.op) * of_conversion(each))).sum::<f32>()
        + spills
}

fn of_op(facts: &Facts, layouts: &Layouts, op: Op) -> f32 {
    use OpKind::*;
    let m = facts.m;
    match (m.kind(op), layouts.working.get(&op)) {
        (_, Some(layout)) if let Some(access) = facts.accesses.get(&op) => of_access(access, layout),
        // Other warps load it, and reading their buffer costs much the same.
        (LoadPtr | LoadView, None) => {
            layouts.tiles.get(&m.result(op)).map_or(0.0, |layout| of_access(&facts.accesses[&op], layout))
        }
        (Reduce, Some(layout)) => {
            let axis = index_bits(m, m.operands(op)[0]).dim(m.dim(op));
            m.operands(op).len() as f32 * of_reduction(layout, axis)
        }
        (kind, _) if kind.is_elementwise() => {
            let is_function =
                matches!(kind, DivF | DivI | RemF | RemI | Exp | Log | Log2 | Sqrt | TanH | Sin | Cos);
            let elements = layouts.tiles.get(&m.result(op)).map_or(0, Layout::per_thread);
            elements as f32 * if is_function { FUNCTION } else { 1.0 }
        }
        _ => 0.0,
    }
}

fn of_access(access: &Access, layout: &Layout) -> f32 {
    let vector = access.vector_in(layout).len();
    let in_line = access.order[..access.run].iter().take((LINE_BITS / access.width).ilog2() as usize);
    let lines = 1 << (layout.lane_mask() & !in_line.sum::<u32>()).count_ones();
    // Even where lanes read the same line, a turn gives each no more than 64 bits.
    let wavefronts = ((access.width << vector) / 64).max(lines);
    (layout.per_thread() >> vector) as f32 * (ACCESS + WAVEFRONT * wavefronts as f32)
}

fn of_reduction(layout: &Layout, axis: u32) -> f32 {
    let [registers, lanes, warps] = [layout.register_mask(), layout.lane_mask(), layout.warp_mask()]
        .map(|mask| (mask & axis).count_ones());
    let results = (layout.per_thread() >> registers) as f32;
    let across_warps = if warps == 0 { 0.0 } else { BARRIER + results * SHUFFLE * (1 + warps) as f32 };
    layout.per_thread() as f32 + results * SHUFFLE * lanes as f32 + across_warps
}

fn of_conversion(&Conversion { from, to, method, .. }: &Conversion) -> f32 {
    let dealt_out = (from.register_mask() & !to.register_mask()).count_ones();
    match method {
        Method::Select => 0.0,
        Method::Shuffle => SHUFFLE * (to.per_thread() << dealt_out) as f32,
        Method::SharedMemory => BARRIER + WAVEFRONT * (from.per_thread() + to.per_thread()) as f32,
    }
}
