//! Cuts tiles that are too large for a block's registers into pieces, so that no later stage meets one.
//!
//! A *large* tile is never formed. An op that needs one, such as a store or a reduction, becomes a loop over its pieces,
//! and in each trip works out one piece of the tile, back through the ops that lead to it, as far as the loads. What
//! cannot or should not be worked out again is *stored* in global scratch instead, which always works.
//!
//! Alternatively the tiles are *spread* over a cluster. Each block then takes one piece and keeps it in registers, so
//! memory is read once.
//!
//! `demand.rs` decides what is stored. `control.rs` then writes the entry anew, with `evaluate.rs` for the pieces.

mod access;
mod context;
mod control;
mod debug;
mod demand;
mod evaluate;
mod folds;
mod piece;
mod products;
pub(super) mod quarters;
mod scratch;
mod writer;

use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::ScalarType::I32;
use tegula_ir::{Assumption, Attr, Effects, Entry, MemoryOrder, Module, Op, OpKind, Type, Value};
use tegula_passes::analysis::flow::is_mma;
use tegula_passes::analysis::range::Ranges;
use tegula_passes::transform::{canonicalize, cse, dce, licm};

use self::context::Context;
use self::scratch::Scratch;
use self::writer::Writer;
use crate::plan::Reason;
use crate::target::MBARRIER_BYTES;

enum Setback {
    Refused(Reason),
    /// A user asked for a piece of this tile that the op that gives it cannot make.
    MustStore(Value),
}

type Result<T = Value> = std::result::Result<T, Setback>;

/// An entry whose large tiles have become loops over pieces.
#[derive(Clone, Copy, Debug)]
pub struct Loops {
    /// The most elements of a piece.
    pub elements: usize,
    pub scratch_bytes: u64,
}

/// An entry that each block of a cluster runs on its own piece of every large tile.
#[derive(Clone, Debug)]
pub struct Spread {
    pub blocks: u32,
    /// The block's rank in its cluster. It comes from a last parameter of the entry, which no launch passes.
    pub rank: Value,
    /// The accesses that every block makes, each on its piece. Any other write is the first block's to make.
    pub divided: FxHashSet<Op>,
    /// The reductions whose results are partial until the blocks have exchanged them. Each has a number, and a
    /// place in a buffer.
    pub exchanges: FxHashMap<Op, (u32, u32)>,
    pub exchanged_bytes: u32,
}

impl Spread {
    /// The buffer, and then an `mbarrier` for each exchange.
    pub fn shared_bytes(&self) -> u32 {
        self.exchanged_bytes + self.exchanges.len() as u32 * MBARRIER_BYTES
    }

    /// The room for every block's partial `result`, with at least a word for each element.
    pub fn exchange_bytes(&self, m: &Module, result: Value) -> u32 {
        self.blocks * (m.element_count(result) * m.scalar_type(result).bytes().max(4)) as u32
    }
}

/// The module with no tile of over `elements` left in its entry `index`.
pub(super) fn into_loops(
    old: &Module,
    index: usize,
    elements: usize,
) -> std::result::Result<(Module, Loops), Reason> {
    let (mut m, _, scratch_bytes) = rewrite(old, index, elements, None)?;
    tidy(&mut m, index, &[canonicalize, licm, cse, dce]);
    Ok((m, Loops { elements, scratch_bytes }))
}

/// The same for a cluster of `blocks`.
pub(super) fn over_cluster(
    old: &Module,
    index: usize,
    elements: usize,
    blocks: u32,
) -> std::result::Result<(Module, Spread), Reason> {
    let is_large = |&value: &Value| old.is_tile(value) && old.element_count(value) > elements;
    let has_no_form = |&op: &Op| match old.kind(op) {
        OpKind::Scan => is_large(&old.result(op)),
        OpKind::AtomicRmw => old.is_used(old.result(op)),
        OpKind::AtomicRedView => false,
        kind => {
            is_mma(old, op)
                || matches!(kind.effects(), Effects::ReadWrite | Effects::External | Effects::Allocate)
                || old.memory_order(op) != MemoryOrder::Weak
        }
    };
    if let Some(op) = old.walk(old.entries()[index].body).find(has_no_form) {
        return Err(format!("the blocks could not share the `{}`", old.kind(op)).into());
    }
    let (mut m, spread, _) = rewrite(old, index, elements, Some(blocks))?;
    // Equal reductions must not be merged, since only one may be among the exchanges.
    tidy(&mut m, index, &[canonicalize, licm, dce]);
    Ok((m, spread.ok_or("there is no cluster")?))
}

/// Also gives the bytes of scratch.
fn rewrite(
    old: &Module,
    index: usize,
    limit: usize,
    blocks: Option<u32>,
) -> std::result::Result<(Module, Option<Spread>, u64), Reason> {
    let (body, ranges, mut must_store) = (old.entries()[index].body, &Ranges::of(old), FxHashSet::default());
    let anchor = old.terminator(body);
    loop {
        let (mut m, demands) =
            (old.clone(), &demand::analyse(old, body, limit, blocks.is_some(), &must_store));
        let mut w = Writer { m: &mut m, region: body, place: anchor };
        let (scratch, spread) =
            (Scratch { token: w.token(), anchor, bytes: 0 }, blocks.map(|blocks| spread(&mut w, blocks)));
        let (map, homes, known) = Default::default();
        let mut cx =
            Context { old, ranges, demands, w, limit, spread, quarter: None, map, homes, scratch, known };
        match control::rewrite_entry(&mut cx, body) {
            Ok(()) => {
                let (spread, bytes) = (cx.spread, cx.scratch.bytes);
                old.ops(body).rev().for_each(|op| m.erase(op));
                return Ok((m, spread, bytes));
            }
            Err(Setback::MustStore(tile)) if must_store.insert(tile) => {}
            Err(Setback::MustStore(_)) => return Err("a piece of a view's tile is no tile of a view".into()),
            Err(Setback::Refused(reason)) => return Err(reason),
        }
    }
}

fn spread(w: &mut Writer, blocks: u32) -> Spread {
    let ty: Type = w.m.tile_type(&[], I32);
    let (parameter, bounds) = (
        w.m.add_arg(w.region, ty),
        Assumption::Bounded { lower: Some(0), upper: Some(i64::from(blocks) - 1) },
    );
    let rank = w.tile(OpKind::Assume, &[parameter], &[Attr::Assumption(bounds)], &[], I32);
    Spread { blocks, rank, divided: Default::default(), exchanges: Default::default(), exchanged_bytes: 0 }
}

/// Runs `passes`, which take a whole module, on one entry. The others meanwhile have an empty body.
fn tidy(m: &mut Module, index: usize, passes: &[fn(&mut Module)]) {
    let (empty, end) = (m.new_region(&[]), m.new_op(OpKind::Return, &[], &[], &[], &[]));
    m.append(empty, end);
    let mut entries: Vec<Entry> = m.entries().iter().map(|entry| Entry::new(&entry.name, empty)).collect();
    entries.swap_with_slice(m.entries_mut());
    std::mem::swap(&mut entries[index], &mut m.entries_mut()[index]);
    passes.iter().for_each(|pass| pass(m));
    std::mem::swap(&mut entries[index], &mut m.entries_mut()[index]);
    entries.swap_with_slice(m.entries_mut());
    m.clear_region(empty);
}
