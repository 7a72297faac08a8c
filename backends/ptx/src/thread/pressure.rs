//! How many registers the assembler will need for a kernel, against how many it may use.
//!
//! This is a model of `ptxas`, and `benches/spills.py` measures how well the two agree.

use super::reorder::{Graph, Order};
use super::{Body, Class, Inst, Kernel, Op, Reg, Shuffle, Special, liveness};
use crate::target::registers_for_each_of;

/// The most that an instruction can name.
const MOST_REGISTERS: u32 = 255;
/// What the assembler keeps for itself, or loses to the alignment of vectors.
const OVERHEAD: u32 = 6;

/// The registers of one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pressure {
    /// An estimate of the fewest with which nothing spills.
    pub needed: u32,
    pub limit: u32,
}

impl Pressure {
    /// Of the partition that spills most, or else of the one that needs most.
    pub fn of(kernel: &Kernel) -> Pressure {
        let all = Pressure::of_partitions(kernel).into_iter();
        all.max_by_key(|pressure| (pressure.excess(), pressure.needed))
            .unwrap_or(Pressure { needed: 0, limit: 0 })
    }

    /// Of the code up to the first `setmaxnreg`, and then of that after each.
    pub(crate) fn of_partitions(kernel: &Kernel) -> Vec<Pressure> {
        let body = &kernel.body;
        let varies = varying(body);
        // Predicates, and what all lanes of a warp agree on, have registers of their own.
        let words = |reg: Reg| match reg.class() != Class::Pred && varies[reg.index()] {
            true => reg.class().bits().div_ceil(32),
            false => 0,
        };
        let (mut earlier, mut open) =
            (Vec::new(), Pressure { needed: OVERHEAD, limit: limit_at_launch(kernel) });
        for block in liveness::blocks(body) {
            let insts = &body.insts[block.insts];
            // Each partition's code is in one piece, and starts with its own count.
            for inst in insts {
                if let Op::SetMaxNReg { count, .. } = inst.op {
                    earlier.push(std::mem::replace(&mut open, Pressure { needed: OVERHEAD, limit: count }));
                }
            }
            let graph = Graph::new(insts, &block.live_out, words);
            // Beside `mma.sync` the assembler would rather spill than make the tensor cores wait for operands.
            let peak = match insts.iter().any(|inst| matches!(inst.op, Op::Mma(_))) {
                true => graph.peak(Order::AsWritten),
                false => graph.peak(Order::Eager).min(graph.peak(Order::Lazy)),
            };
            open.needed = open.needed.max(peak + OVERHEAD);
        }
        earlier.push(open);
        earlier
    }

    /// The registers that are expected to spill.
    pub fn excess(self) -> u32 {
        self.needed.saturating_sub(self.limit)
    }
}

fn limit_at_launch(kernel: &Kernel) -> u32 {
    let warps = kernel.launch.threads / 32 * kernel.min_blocks_per_sm.unwrap_or(1);
    kernel.max_registers.unwrap_or(MOST_REGISTERS).min(registers_for_each_of(warps))
}

/// For each register, whether the uniform datapath, which does integer arithmetic once for a warp, cannot compute it.
fn varying(body: &Body) -> Vec<bool> {
    let mut readers = vec![Vec::<&Inst>::new(); body.registers as usize];
    let mut work = Vec::<&Reg>::new();
    for inst in &body.insts {
        let follows_sources = match inst.op {
            Op::Shfl(Shuffle::Idx) if inst.src[1].as_imm().is_some() => continue,
            Op::Special(special) => !matches!(special, Special::Tid | Special::LaneId),
            Op::Cvt { to, from, .. } => !to.is_float() && !from.is_float(),
            Op::Param(_) | Op::Address(_) | Op::GenericAddress(_) | Op::Mapa => true,
            op => matches!(op, Op::Mov | Op::Join | Op::Split | Op::Int(..) | Op::Setp(..) | Op::Selp),
        };
        match follows_sources {
            true => inst.reads().for_each(|reg| readers[reg.index()].push(inst)),
            false => work.extend(&inst.dst),
        }
    }
    let mut varies = vec![false; body.registers as usize];
    while let Some(&reg) = work.pop() {
        if !std::mem::replace(&mut varies[reg.index()], true) {
            work.extend(readers[reg.index()].iter().flat_map(|inst| &inst.dst));
        }
    }
    varies
}
