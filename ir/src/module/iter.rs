//! Iterators over ops and uses.

use super::{Module, NONE, Op, Region, Value};

/// The ops of one region, in order. See [`Module::ops`].
#[derive(Clone)]
pub struct Ops<'m> {
    module: &'m Module,
    front: u32,
    back: u32,
}

impl Ops<'_> {
    fn take(&mut self, index: u32) -> Option<Op> {
        if self.front == self.back {
            (self.front, self.back) = (NONE, NONE);
        } else if index == self.front {
            self.front = self.module.ops[index as usize].next;
        } else {
            self.back = self.module.ops[index as usize].previous;
        }
        (index != NONE).then_some(Op(index))
    }
}

impl Iterator for Ops<'_> {
    type Item = Op;

    #[inline]
    fn next(&mut self) -> Option<Op> {
        Ops::take(self, self.front)
    }
}

impl DoubleEndedIterator for Ops<'_> {
    fn next_back(&mut self) -> Option<Op> {
        Ops::take(self, self.back)
    }
}

/// Every op in a region at any depth, each before those in its own regions. See [`Module::walk`].
#[derive(Clone)]
pub struct Walk<'m> {
    open: smallvec::SmallVec<[Ops<'m>; 8]>,
}

impl Iterator for Walk<'_> {
    type Item = Op;

    fn next(&mut self) -> Option<Op> {
        loop {
            let ops = self.open.last_mut()?;
            let module = ops.module;
            if let Some(op) = ops.next() {
                self.open.extend(module.regions(op).iter().rev().map(|&region| module.ops(region)));
                return Some(op);
            }
            self.open.pop();
        }
    }
}

/// One operand of one op.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Use {
    /// The op that uses the value.
    pub op: Op,
    /// The position in [`Module::operands`].
    pub index: usize,
}

/// The uses of one value. See [`Module::uses`].
#[derive(Clone)]
pub struct Uses<'m> {
    module: &'m Module,
    slot: u32,
}

impl Iterator for Uses<'_> {
    type Item = Use;

    fn next(&mut self) -> Option<Use> {
        let link = self.module.use_links.get(self.slot as usize)?;
        let index = (self.slot - self.module.ops[link.op.index()].operands.start) as usize;
        self.slot = link.next;
        Some(Use { op: link.op, index })
    }
}

impl Module {
    /// The ops of `region`, its terminator last.
    pub fn ops(&self, region: Region) -> Ops<'_> {
        let region = &self.regions[region.index()];
        Ops { module: self, front: region.first, back: region.last }
    }

    /// Every op in `region` at any depth, in the order of the text form.
    pub fn walk(&self, region: Region) -> Walk<'_> {
        Walk { open: smallvec::smallvec![self.ops(region)] }
    }

    /// Every op of every entry, in the order of the text form.
    pub fn walk_all(&self) -> impl Iterator<Item = Op> + '_ {
        self.entries.iter().flat_map(|entry| self.walk(entry.body))
    }

    /// The uses of `value`, the most recently made first.
    pub fn uses(&self, value: Value) -> Uses<'_> {
        Uses { module: self, slot: self.values[value.index()].first_use }
    }

    /// Whether any op uses `value`.
    pub fn is_used(&self, value: Value) -> bool {
        self.values[value.index()].first_use != NONE
    }

    /// The ops around `op`, innermost first.
    pub fn ancestors(&self, op: Op) -> impl Iterator<Item = Op> + '_ {
        std::iter::successors(self.parent_op(op), |&op| self.parent_op(op))
    }
}
