//! Loads whose tiles are called into the L2 cache early, where nothing else would hide their trip to memory.

use rustc_hash::FxHashSet;
use tegula_ir::{MemoryOrder, Op, OpKind, Role, Value};
use tegula_passes::analysis::flow::{is_loop, is_mma, tile_bytes, unassumed};

use super::choice::{Choices, Reason, require};
use super::partition::Partition;
use super::request::Request;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefetch {
    /// Before this loop of MMAs, whose epilogue the load is in.
    BeforeLoop(Op),
    /// After the load, for the tile block that will take this one's place. A cluster that fills its multiprocessors'
    /// registers has them to itself, and memory would idle while it computes. The value is the index that counts tile blocks.
    ForSuccessor(Value),
}

fn suits(r: &Request, load: Op) -> Result<(), Reason> {
    let (m, access) = (r.m, &r.accesses[&load]);
    let is_dense = m.tiled_view(m.operand(load, Role::View)).is_some_and(|view| view.sparse_dim().is_none());
    require(r.opt_level >= 2, "that needs -O2")?;
    require(r.overrides.prefetch != Some(0), "overridden")?;
    require(m.memory_order(load) == MemoryOrder::Weak, "it is not weak")?;
    require(is_dense && access.width >= 8 && access.vector > 0, "its rows are not known to be contiguous")
}

fn before_loop(r: &Request, load: Op, multiplying: Op) -> Result<Prefetch, Reason> {
    let tensor = r.accesses[&load].view.iter().flat_map(|view| view.0.values());
    let is_early = |value: Value| r.m.def_op(value).is_none_or(|op| r.position(op) < r.position(multiplying));
    suits(r, load)?;
    require(
        tensor.chain(r.m.indices(load).iter().copied()).all(is_early),
        "its address is worked out after the loop",
    )?;
    Ok(Prefetch::BeforeLoop(multiplying))
}

fn for_successor(r: &Request, load: Op) -> Result<Prefetch, Reason> {
    let m = r.m;
    let is_block = |&&index: &&Value| {
        let widening = m.def_op(index).filter(|&op| m.kind(op) == OpKind::ExtI);
        let narrow = unassumed(m, widening.map_or(index, |op| m.operands(op)[0]));
        r.all(OpKind::GetTileBlockId).any(|op| m.result(op) == narrow)
    };
    suits(r, load)?;
    Ok(Prefetch::ForSuccessor(
        *m.indices(load).iter().find(is_block).ok_or("no index is the tile block's first coordinate")?,
    ))
}

/// Loads in flight each hold a line of L1.
pub fn wants_l1(r: &Request, load: Op) -> bool {
    tile_bytes(r.m, r.m.result(load)) >= r.target.tuned.least_bytes_wanting_l1
}

pub fn choose(r: &Request, consumer: &Partition) -> Choices<Prefetch> {
    let m = r.m;
    let multiplying: FxHashSet<Op> =
        r.ops().filter(|&op| is_mma(m, op)).filter_map(|op| m.parent_op(op)).collect();
    let (mut last_loop, mut choices) = (None, Vec::new());
    for op in r.ops() {
        // A loop's own ops come after it, and lie in another region.
        let before = last_loop.filter(|&last| m.parent(last) == m.parent(op) && multiplying.contains(&last));
        let is_large_load = m.kind(op) == OpKind::LoadView
            && consumer.layouts.working.contains_key(&op)
            && tile_bytes(m, m.result(op)) >= r.target.tuned.least_prefetched_bytes;
        match before {
            _ if is_loop(m, op) => last_loop = Some(op).filter(|&op| m.kind(op) == OpKind::For),
            Some(multiplying) if is_large_load => choices.push((op, before_loop(r, op, multiplying))),
            None if is_large_load && r.cut.spread().is_some() && m.parent(op) == r.entry.body => {
                choices.push((op, for_successor(r, op)))
            }
            _ => {}
        }
    }
    choices.into_iter().collect()
}
