//! Larger edits, for passes: inserting, replacing, inlining and cloning.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Module, Op, Region, Value};
use crate::{Assumption, Attr, OpKind, Type};

/// Which value stands for which in a copy. A value that it does not list stands for itself.
#[derive(Clone, Debug, Default)]
pub struct ValueMap(FxHashMap<Value, Value>);

impl ValueMap {
    /// Has each of `new` stand for the value of `old` at its position.
    pub fn insert(&mut self, old: &[Value], new: &[Value]) {
        self.0.extend(old.iter().copied().zip(new.iter().copied()));
    }

    /// What stands for `value`.
    pub fn get(&self, value: Value) -> Value {
        self.0.get(&value).copied().unwrap_or(value)
    }
}

impl Module {
    /// Makes an op with no regions just before `anchor`, with its place. Unlike
    /// [`build_before`](Self::build_before), it neither infers nor checks.
    pub fn insert_new(
        &mut self,
        anchor: Op,
        kind: OpKind,
        groups: &[&[Value]],
        attrs: &[Attr],
        results: &[Type],
    ) -> Op {
        let op = self.new_op(kind, groups, attrs, results, &[]);
        self.copy_place(anchor, op);
        self.insert_before(anchor, op);
        op
    }

    /// Turns the [`divisors`](crate::Entry::divisors) of parameters into `assume` ops, so that analyses need know only
    /// those.
    pub fn assume_divisors(&mut self) {
        for index in 0..self.entries.len() {
            let (body, divisors) =
                (self.entries[index].body, std::mem::take(&mut self.entries[index].divisors));
            let Some(first) = self.ops(body).next() else { continue };
            for (parameter, divisor) in divisors {
                let (promise, ty) = (Attr::Assumption(Assumption::div_by(divisor)), self.ty(parameter));
                if self.is_used(parameter) {
                    let op = self.insert_new(first, OpKind::Assume, &[&[parameter]], &[promise], &[ty]);
                    self.replace_all_uses(parameter, self.result(op));
                    self.set_operand(op, 0, parameter);
                }
            }
        }
    }

    /// Gives `to` the debug location and origin of `from`.
    pub fn copy_place(&mut self, from: Op, to: Op) {
        self.set_location(to, self.location(from));
        self.set_origin(to, self.origin(from));
    }

    /// Has `values` stand for the results of `op`, and erases it.
    ///
    /// # Panics
    /// If there is not one value for each result.
    pub fn replace(&mut self, op: Op, values: &[Value]) {
        assert_eq!(values.len(), self.results(op).len(), "values for the results of `{}`", self.kind(op));
        for (position, &value) in values.iter().enumerate() {
            self.replace_all_uses(self.results(op)[position], value);
        }
        self.erase(op);
    }

    /// Erases every op of `region`.
    pub fn clear_region(&mut self, region: Region) {
        while let Some(op) = self.ops(region).next_back() {
            self.erase(op);
        }
    }

    /// Moves every op of `region`, its terminator too, to just before `anchor`, with `args` for its arguments.
    pub fn inline_before(&mut self, anchor: Op, region: Region, args: &[Value]) {
        for (position, &value) in args.iter().enumerate() {
            self.replace_all_uses(self.args(region)[position], value);
        }
        while let Some(op) = self.ops(region).next() {
            self.insert_before(anchor, op);
        }
    }

    /// Puts one region of the `if` `op` in its place. If that leaves the region around it, what follows is erased.
    pub fn inline_branch(&mut self, op: Op, taken: Region) {
        let end = self.terminator(taken);
        self.inline_before(op, taken, &[]);
        if self.kind(end) == OpKind::Yield {
            let values = self.operands(end).to_vec();
            self.erase(end);
            self.replace(op, &values);
        } else {
            while let Some(unreachable) = self.next_op(end) {
                self.erase(unreachable);
            }
        }
    }

    /// A copy of `op` and its regions that is in no region yet. Operands go through `map`, which gets the results.
    pub fn clone_op(&mut self, op: Op, map: &mut ValueMap) -> Op {
        let old_regions: SmallVec<[Region; 2]> = self.regions(op).into();
        let regions: SmallVec<[Region; 2]> =
            old_regions.iter().map(|&region| self.clone_region(region, map)).collect();
        let operands: SmallVec<[Value; 8]> = self.operands(op).iter().map(|&value| map.get(value)).collect();
        let groups: SmallVec<[&[Value]; 5]> =
            self.group_ranges(op).map(|(_, range)| &operands[range]).collect();
        let results: SmallVec<[Type; 4]> = self.results(op).iter().map(|&value| self.ty(value)).collect();
        let copy = self.new_op(self.kind(op), &groups, &[], &results, &regions);
        self.ops[copy.index()].attrs = self.attrs_id(op);
        self.copy_place(op, copy);
        map.insert(self.results(op), self.results(copy));
        copy
    }

    /// A copy of `region` that no op holds yet. Operands go through `map`, which gets all that the region defines.
    pub fn clone_region(&mut self, region: Region, map: &mut ValueMap) -> Region {
        let types: Vec<_> = self.args(region).iter().map(|&arg| self.ty(arg)).collect();
        let copy = self.new_region(&types);
        self.regions[copy.index()].implicit = self.regions[region.index()].implicit;
        map.insert(self.args(region), self.args(copy));
        let mut next = self.ops(region).next();
        while let Some(op) = next {
            let op_copy = self.clone_op(op, map);
            self.append(copy, op_copy);
            next = self.next_op(op);
        }
        copy
    }

    /// The terminators that leave `region`: its own, and those in its `if` ops at any depth that are not `yield`.
    /// A `return` in a nested `loop` is not among them.
    pub fn exits(&self, region: Region) -> Vec<Op> {
        let (mut exits, mut open) = (Vec::new(), vec![self.ops(region)]);
        while let Some(ops) = open.last_mut() {
            let Some(op) = ops.next() else {
                open.pop();
                continue;
            };
            match self.kind(op) {
                OpKind::If => open.extend(self.regions(op).iter().rev().map(|&inner| self.ops(inner))),
                OpKind::Yield if self.parent(op) != region => {}
                kind => exits.extend(kind.is_terminator().then_some(op)),
            }
        }
        exits
    }
}
