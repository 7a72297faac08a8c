//! What every phase starts from: an entry, its analyses, the target and the caller's wishes.

use std::ops::Deref;

use rustc_hash::FxHashSet;
use tegula_ir::{Effects, MemoryOrder, Op, OpKind, Region, Role, Value};
use tegula_passes::analysis::facts::Facts;
use tegula_passes::analysis::flow::{ancestor_in, is_loop, unassumed};
use tegula_passes::analysis::range::Ranges;
use tegula_passes::layout::Layout;

use super::choice::{Reason, require};
use crate::options::Options;
use crate::overrides::Overrides;
use crate::prepare::Cut;
use crate::target::{Features, Target};

pub struct Request<'a> {
    pub facts: Facts<'a>,
    pub ranges: &'a Ranges,
    pub target: &'a Target,
    /// At 0, only the plain lowering that is always legal.
    pub opt_level: u8,
    pub overrides: &'a Overrides,
    /// Layouts that the user has fixed.
    pub pins: &'a [(Value, Layout)],
    /// What has become of tiles that were too large.
    pub cut: &'a Cut,
    /// The loops that have others in them.
    outer_loops: FxHashSet<Op>,
}

impl<'a> Deref for Request<'a> {
    type Target = Facts<'a>;

    fn deref(&self) -> &Facts<'a> {
        &self.facts
    }
}

impl<'a> Request<'a> {
    pub fn new(
        facts: Facts<'a>,
        ranges: &'a Ranges,
        target: &'a Target,
        options: &'a Options,
        pins: &'a [(Value, Layout)],
        cut: &'a Cut,
    ) -> Request<'a> {
        let (m, loops) = (facts.m, facts.all(OpKind::For).chain(facts.all(OpKind::Loop)));
        let outer_loops = loops.filter_map(|op| m.ancestors(op).find(|&outer| is_loop(m, outer))).collect();
        let (opt_level, overrides) = (options.opt_level, &options.overrides);
        Request { facts, ranges, target, opt_level, overrides, pins, cut, outer_loops }
    }

    /// The regions that each run a tile block, or a quarter of one.
    pub fn bodies(&self) -> Vec<Region> {
        self.cut.quarters().map_or(vec![self.entry.body], |quarters| vec![quarters.whole, quarters.quarter])
    }

    /// Whether `op` is of the form that only the last wave takes, and so has no say in what suits the kernel.
    pub fn is_in_quarter(&self, op: Op) -> bool {
        self.cut.quarters().is_some_and(|quarters| ancestor_in(self.m, op, quarters.quarter).is_some())
    }

    /// The loop around `op`, if that has no other in it.
    pub fn innermost_loop(&self, op: Op) -> Option<Op> {
        self.m.ancestors(op).find(|&outer| is_loop(self.m, outer)).filter(|op| !self.outer_loops.contains(op))
    }

    pub fn is_in_innermost_loop(&self, op: Op) -> bool {
        self.innermost_loop(op).is_some()
    }

    /// Whether `value` is defined outside every innermost loop, and so is the same in each iteration of one.
    pub fn is_steady(&self, value: Value) -> bool {
        let inside = self.m.def_op(value).or_else(|| self.m.ops(self.m.def_region(value)).next());
        inside.is_none_or(|op| !self.is_in_innermost_loop(op))
    }

    pub fn hint(&self, name: &str) -> Option<i64> {
        self.entry.hints.get(&self.target.hint_key(), name)
    }

    /// Whether each block loops over its share of the work, so that the grid is small.
    pub fn strides_over_grid(&self) -> bool {
        let m = self.m;
        let starts_at_block = |op: Op| {
            let start = m.def_op(unassumed(m, m.operand(op, Role::Lower)));
            start.is_some_and(|start| m.kind(start) == OpKind::GetTileBlockId)
                && m.constant_int(m.operand(op, Role::Step)) != Some(1)
        };
        self.has(OpKind::GetNumTileBlocks) || self.all(OpKind::For).any(starts_at_block)
    }

    /// Such a kernel was launched with as many blocks as its author expects to be resident.
    pub fn expected_residents(&self) -> Option<u32> {
        let most = self.target.multiprocessors.blocks.into();
        self.strides_over_grid().then(|| self.hint("occupancy").unwrap_or(1).clamp(1, most) as u32)
    }

    /// The same, if the author has said so.
    pub fn hinted_residents(&self) -> Option<u32> {
        self.hint("occupancy").and(self.expected_residents())
    }

    /// What the author has asked for, or else launches blocks for.
    pub fn wanted_residents(&self) -> Option<u32> {
        let most = self.target.multiprocessors.blocks.into();
        self.hint("occupancy").map(|blocks| blocks.clamp(1, most) as u32).or(self.expected_residents())
    }

    /// Whether a tile block can tell what others have done, and so may wait for them.
    pub fn may_wait(&self) -> bool {
        let m = self.m;
        self.accesses.keys().any(|&op| match m.kind(op) {
            OpKind::AtomicCas | OpKind::AtomicRmw => m.is_used(m.result(op)),
            kind => kind.effects() == Effects::Read && m.memory_order(op) != MemoryOrder::Weak,
        })
    }

    /// Blocks that wait for each other may count on `occupancy`, so for them it is more than a hint.
    pub fn promised_residents(&self) -> Option<u32> {
        let most = self.target.multiprocessors.blocks.into();
        self.hint("occupancy")
            .filter(|&blocks| blocks > 1 && self.may_wait())
            .map(|blocks| blocks.min(most) as u32)
    }

    /// Whether `setmaxnreg` would take effect.
    pub fn may_rebalance_registers(&self) -> Result<(), Reason> {
        require(self.target.has(Features::SETMAXNREG), "the target has no `setmaxnreg`")?;
        require(self.overrides.rebalance != Some(0), "the assembler would ignore `setmaxnreg`")?;
        require(
            !self.has(OpKind::Assert) && !self.has(OpKind::Print),
            "the assembler ignores `setmaxnreg` beside an `assert` or a print",
        )
    }
}
