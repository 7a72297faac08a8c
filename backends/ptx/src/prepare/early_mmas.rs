//! Moves each MMA of a loop above the arithmetic that waits for earlier ones, as far as its operands and the registers
//! allow. The tensor cores then work on it during that arithmetic.

use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::{Effects, Module, Op, OpKind, Region, Value};
use tegula_passes::analysis::facts::Facts;
use tegula_passes::analysis::flow::{is_mma, nested, tile_bytes};
use tegula_passes::analysis::slice::Slice;
use tegula_passes::analysis::tokens::acts_as_write;
use tegula_passes::layout::lowering::{Placement, Storage};

use crate::dependences::{ACC, Dependences};
use crate::plan::live_words;
use crate::target::{Features, Target, Tuned, WARPGROUP_WARPS, WGMMA_ROWS};

pub(super) fn issue_early(m: &mut Module, target: &Target) {
    for entry in (0..m.entries().len()).filter(|_| target.has(Features::WGMMA)) {
        let bodies = m.walk(m.entries()[entry].body).filter(|&op| m.kind(op) == OpKind::For);
        let has_several = |&body: &Region| {
            (2..=target.tuned.most_reordered_mmas).contains(&m.ops(body).filter(|&op| is_mma(m, op)).count())
        };
        let bodies: Vec<Region> = bodies.map(|op| m.regions(op)[0]).filter(has_several).collect();
        let Some(mut live) = bodies.first().and_then(|_| profile(m, entry)) else { continue };
        let (entry, peak) = (&m.entries()[entry], live.values().copied().max().unwrap_or(0));
        let is_narrow = |op: Op| m.shape(m.result(op)).iter().rev().nth(1) < Some(&(2 * WGMMA_ROWS as usize));
        let prefers_one = m.walk(entry.body).any(|op| is_mma(m, op) && is_narrow(op))
            || entry.hints.get(&target.hint_key(), "occupancy") > Some(1);
        let budget = budget(target.tuned, peak, prefers_one);
        bodies.into_iter().for_each(|body| reorder(m, body, &mut live, budget));
    }
}

/// The `peak` of live words decides between one warpgroup and two, and may grow only while that stays as it is.
fn budget(tuned: &Tuned, peak: u32, prefers_one: bool) -> u32 {
    let most = if prefers_one { tuned.most_four_warp_registers } else { tuned.four_warp_registers };
    let threads = 32 * WARPGROUP_WARPS;
    let roomy =
        if peak <= threads * most { most.min(tuned.roomy_registers) } else { 2 * tuned.roomy_registers };
    peak.max(threads * roomy)
}

/// Whether only MMAs read `tile`, which they can do from shared memory.
fn is_only_multiplied(m: &Module, tile: Value) -> bool {
    m.uses(tile).all(|usage| match m.kind(usage.op) {
        OpKind::Reshape | OpKind::Permute => is_only_multiplied(m, m.result(usage.op)),
        _ => is_mma(m, usage.op) && usage.index < ACC,
    })
}

fn stays_in_a_stage(m: &Module, tile: Value) -> bool {
    let relabelled = |&op: &Op| {
        matches!(m.kind(op), OpKind::Reshape | OpKind::Permute).then(|| m.def_op(m.operands(op)[0])).flatten()
    };
    let source = std::iter::successors(m.def_op(tile), relabelled).last();
    source.is_some_and(|op| m.kind(op).effects() == Effects::Read) && is_only_multiplied(m, tile)
}

/// The words of tiles that are live at each op. `None` if the entry cannot be analysed, which the planner reports.
fn profile(m: &Module, entry: usize) -> Option<FxHashMap<Op, u32>> {
    let facts = Facts::of(m, &m.entries()[entry], true).ok()?;
    let slice = Slice::of_effects(&facts, |_| false);
    let placement =
        Placement::new(&facts, slice, |tile| stays_in_a_stage(m, tile).then_some(Storage::External));
    Some(facts.ops().zip(live_words(&facts, &placement)).collect())
}

/// Whether `op` may change places with ops on which it does not depend. Tokens keep the order of memory.
fn is_movable(m: &Module, op: Op) -> bool {
    let is_quiet = |op: Op| match m.kind(op).effects() {
        Effects::Read => !acts_as_write(m, op),
        effects => effects.is_none() || matches!(m.kind(op), OpKind::If | OpKind::Reduce | OpKind::Yield),
    };
    std::iter::once(op).chain(nested(m, op)).all(is_quiet)
}

fn reorder(m: &mut Module, body: Region, live: &mut FxHashMap<Op, u32>, budget: u32) {
    let dependences = Dependences::of(m, body);
    let mmas: Vec<Op> = m.ops(body).filter(|&op| is_mma(m, op)).collect();
    for mma in mmas {
        // One whose B passes through scratch is waited for at once.
        if !stays_in_a_stage(m, m.operands(mma)[1]) {
            continue;
        }
        let needed = dependences.ancestors(mma);
        // Back to the latest op that it cannot pass or take along, and from there to the first wait.
        let stops = |op: Op| match needed.contains(&op) {
            true => dependences.waits(op) || is_mma(m, op) || !is_movable(m, op),
            false => !(is_movable(m, op) || m.kind(op).effects() == Effects::Write),
        };
        let mut passed: Vec<Op> = std::iter::successors(m.previous_op(mma), |&op| m.previous_op(op))
            .take_while(|&op| !stops(op))
            .collect();
        passed.reverse();
        let Some(wait) =
            passed.iter().position(|&op| dependences.waits(op)).filter(|_| !dependences.waits(mma))
        else {
            continue;
        };
        let (mut moved, stayed): (Vec<Op>, Vec<Op>) =
            passed[wait..].iter().partition(|op| needed.contains(op));
        let words = words_in_flight(m, mma, &moved.iter().copied().collect());
        if stayed.iter().all(|op| live[op] + words <= budget) {
            stayed.iter().for_each(|op| *live.entry(*op).or_default() += words);
            moved.push(mma);
            for op in moved {
                m.detach(op);
                m.insert_before(stayed[0], op);
            }
        }
    }
}

/// The words that `mma` holds from its issue on, if the ops in `moved` go with it. An accumulator that stays behind is
/// live already, and is updated in place.
fn words_in_flight(m: &Module, mma: Op, moved: &FxHashSet<Op>) -> u32 {
    let [a, acc] = [0, ACC].map(|index| m.operands(mma)[index]);
    let is_new =
        |tile: Value| m.def_op(tile).is_some_and(|op| moved.contains(&op)) && !stays_in_a_stage(m, tile);
    let held = [is_new(a).then_some(a), (is_new(acc) || m.constant(acc).is_some()).then_some(acc)];
    held.into_iter().flatten().map(|tile| tile_bytes(m, tile) as u32 / 4).sum()
}
