//! How many registers the assembler will need for a kernel, against how many it may use.

use super::{Class, Kernel, Op, Reg, liveness};
use crate::target::REGISTER_FILE;

/// The most that an instruction can name.
const MOST_REGISTERS: u32 = 255;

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
        let (body, mut limit) = (&kernel.body, limit_at_launch(kernel));
        let (mut worst, mut is_live) = (Pressure { needed: 1, limit }, vec![false; body.registers as usize]);
        for block in liveness::blocks(body) {
            let insts = &body.insts[block.insts];
            for inst in insts {
                if let Op::SetMaxNReg { count, .. } = inst.op {
                    limit = count;
                }
            }
            let mut set = |reg: Reg, live: bool| {
                if std::mem::replace(&mut is_live[reg.index()], live) == live { 0 } else { words(reg) }
            };
            let mut live: u32 = block.live_out.iter().map(|&reg| set(reg, true)).sum();
            let mut needed = live;
            for inst in insts.iter().rev() {
                live -= inst.dst.iter().map(|&reg| set(reg, false)).sum::<u32>();
                live += inst.reads().map(|reg| set(reg, true)).sum::<u32>();
                needed = needed.max(live);
            }
            for reg in insts.iter().flat_map(|inst| inst.reads()).chain(block.live_out) {
                is_live[reg.index()] = false;
            }
            let here = Pressure { needed, limit };
            worst = std::cmp::max_by_key(worst, here, |pressure| (pressure.excess(), pressure.needed));
        }
        worst
    }

    /// The registers that are expected to spill.
    pub fn excess(self) -> u32 {
        self.needed.saturating_sub(self.limit)
    }
}

fn words(reg: Reg) -> u32 {
    if reg.class() == Class::Pred { 0 } else { reg.class().bits().div_ceil(32) }
}

fn limit_at_launch(kernel: &Kernel) -> u32 {
    // Registers come in eights, and each quarter of a multiprocessor holds whole warps.
    let warps = (kernel.launch.threads / 32 * kernel.min_blocks_per_sm.unwrap_or(1)).next_multiple_of(4);
    kernel.max_registers.unwrap_or(MOST_REGISTERS).min(REGISTER_FILE / 32 / warps / 8 * 8)
}
