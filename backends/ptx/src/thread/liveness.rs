//! The basic blocks of a body, and the registers that are live between them.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Body, Op, Reg};

pub(super) struct Block {
    pub insts: Range<usize>,
    /// The registers that a later block may read before it writes them.
    pub live_out: Vec<Reg>,
    predecessors: SmallVec<[usize; 2]>,
}

/// In the order of their instructions. It takes time in proportion to the body and the result.
pub(super) fn blocks(body: &Body) -> Vec<Block> {
    let mut blocks = split(body);
    // For each register, the blocks that read what an earlier one wrote, and those that overwrite it.
    let (mut reads, mut writes) = (Vec::new(), vec![SmallVec::<[usize; 2]>::new(); body.registers as usize]);
    for (at, block) in blocks.iter().enumerate() {
        for inst in &body.insts[block.insts.clone()] {
            reads.extend(
                inst.reads().filter(|reg| writes[reg.index()].last() != Some(&at)).map(|reg| (reg, at)),
            );
            for reg in &inst.dst {
                // A guarded write keeps the old value in some threads, if there is one.
                let earlier = &mut writes[reg.index()];
                if inst.guard.is_none() || earlier.is_empty() {
                    earlier.push(at);
                }
            }
        }
    }
    reads.sort_unstable();

    let mut work = Vec::new();
    for reads in reads.chunk_by(|a, b| a.0 == b.0) {
        let reg = reads[0].0;
        work.extend(reads.iter().map(|read| read.1));
        work.dedup();
        while let Some(reader) = work.pop() {
            for at in blocks[reader].predecessors.clone() {
                if blocks[at].live_out.last() != Some(&reg) {
                    blocks[at].live_out.push(reg);
                    // Nothing is live before its first write, even if that is on one side of a branch.
                    let writes = &writes[reg.index()];
                    let is_written =
                        writes.binary_search(&at).is_ok() || writes.first().is_none_or(|&first| at < first);
                    work.extend((!is_written).then_some(at));
                }
            }
        }
    }
    blocks
}

fn split(body: &Body) -> Vec<Block> {
    let (mut blocks, mut block_of_label) = (Vec::<Block>::new(), vec![0; body.labels as usize]);
    let leaves = |op: Op| matches!(op, Op::Bra { .. } | Op::Exit);
    let mut start = 0;
    for insts in body.insts.chunk_by(|before, next| !leaves(before.op) && !matches!(next.op, Op::Label(_))) {
        if let Op::Label(label) = insts[0].op {
            block_of_label[label as usize] = blocks.len();
        }
        blocks.push(Block {
            insts: start..start + insts.len(),
            live_out: Vec::new(),
            predecessors: SmallVec::new(),
        });
        start += insts.len();
    }
    for at in 0..blocks.len() {
        let last = &body.insts[blocks[at].insts.end - 1];
        if let Op::Bra { target, .. } = last.op {
            blocks[block_of_label[target as usize]].predecessors.push(at);
        }
        if let Some(next) = blocks.get_mut(at + 1).filter(|_| last.guard.is_some() || !leaves(last.op)) {
            next.predecessors.push(at);
        }
    }
    blocks
}
