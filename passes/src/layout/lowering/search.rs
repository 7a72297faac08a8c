//! Weighs other layouts for a kernel's main tile against the one that its memory accesses propose.
//!
//! What matters is along which dimensions a thread holds several elements. A reduction along those needs no shuffles, an
//! operand that is broadcast along them is loaded once for all, and so is what the taps of a stencil have in common.

use tegula_ir::{Diagnostic, Op, OpKind, Value};

use super::assign::assign;
use super::cost::cost;
use super::{Constraints, Layouts, Placement};
use crate::analysis::facts::Facts;
use crate::analysis::flow::{all_bits, giver, index_bits, loop_depth};
use crate::analysis::stencil::Stencil;
use crate::layout::Layout;
use crate::layout::bits::{Bits, ones};

const MAX_CANDIDATES: usize = 16;
/// The estimate is rough, so another layout must cost less than this share of the coalesced one.
const CLEARLY_LESS: f32 = 0.9;

/// Fails only if a thread would hold too much of a tile, which more warps may mend.
pub fn lower(facts: &Facts, placement: &Placement, constraints: &Constraints) -> Result<Layouts, Diagnostic> {
    let m = facts.m;
    let ops: Vec<Op> = facts.ops().filter(|&op| placement.runs(op)).collect();
    let mut best = assign(facts, placement, constraints, &ops, None)?;
    // The estimate knows nothing of scans.
    if !constraints.may_search || facts.has(OpKind::Scan) {
        return Ok(best);
    }
    let repeats = |op: Op| {
        let source = m.operands(op)[0];
        placement.in_registers(source) && m.element_count(source) > 1
    };
    let has_choice =
        !facts.stencils.is_empty() || facts.has(OpKind::Reduce) || facts.all(OpKind::Broadcast).any(repeats);
    let Some(tile) = main_tile(facts, placement).filter(|_| has_choice) else { return Ok(best) };

    let mut bound = CLEARLY_LESS * cost(facts, &ops, &best);
    for layout in candidates(facts, tile, constraints.warps) {
        let Ok(layouts) = assign(facts, placement, constraints, &ops, Some((tile, layout))) else { continue };
        let cost = cost(facts, &ops, &layouts);
        if cost < bound {
            (best, bound) = (layouts, cost);
        }
    }
    Ok(best)
}

/// The largest tile in the deepest loop; among equals, one that is loaded.
fn main_tile(facts: &Facts, placement: &Placement) -> Option<Value> {
    let m = facts.m;
    let reduced = facts.all(OpKind::Reduce).filter(|&op| placement.runs(op)).map(|op| m.operands(op)[0]);
    placement.register_tiles(facts).chain(reduced).max_by_key(|&tile| {
        let is_loaded = m.def_op(tile).is_some_and(|op| facts.accesses.contains_key(&op));
        (m.element_count(tile), giver(m, tile).map(|op| loop_depth(m, op)), is_loaded)
    })
}

/// A layout for each way to divide a thread's elements among the dimensions of `tile`.
fn candidates(facts: &Facts, tile: Value, warps: u32) -> Vec<Layout> {
    let (m, all) = (facts.m, all_bits(facts.m, tile));
    let (order, vector): (Bits, usize) = match m.def_op(tile).and_then(|op| facts.accesses.get(&op)) {
        Some(access) => (access.order.clone(), access.vector),
        None => (ones(all).collect(), (16 / m.scalar_type(tile).bytes()).ilog2() as usize),
    };
    // Taps share what a thread holds side by side, even if it is loaded an element at a time.
    let vector = if facts.stencils.iter().any(Stencil::is_large) { vector.max(2) } else { vector };
    let dims: Bits = index_bits(m, tile).dims().iter().copied().filter(|&dim| dim != 0).collect();
    let Some(register_bits) = all.count_ones().checked_sub((32 * warps).ilog2()).filter(|_| dims.len() > 1)
    else {
        return Vec::new();
    };
    // Neighbours, except where lanes should be: in memory, right after a vector.
    let held = |dim: u32, count: usize| -> u32 {
        let low = if order[0] & dim == 0 { count } else { count.min(vector) };
        ones(dim).take(low).chain(ones(dim).skip(dim.count_ones() as usize - (count - low))).sum()
    };
    let choices = dims.iter().fold(vec![0u32], |chosen, &dim| {
        let counts = 0..=dim.count_ones() as usize;
        let longer =
            chosen.iter().flat_map(|before| counts.clone().map(move |count| before | held(dim, count)));
        longer.filter(|registers| registers.count_ones() <= register_bits).collect()
    });
    let layout = |registers: u32| {
        let spread: Bits = order.iter().copied().filter(|bit| bit & registers == 0).collect();
        Layout::blocked_in(all, &spread, 0, warps)
    };
    let full = choices.into_iter().filter(|registers| registers.count_ones() == register_bits);
    full.take(MAX_CANDIDATES).map(layout).collect()
}
