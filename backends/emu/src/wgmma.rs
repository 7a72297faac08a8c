//! `wgmma`: shared-memory descriptors, and the registers that an unfinished one owns.

use std::ops::Range;

use tegula_ptx::thread::{Inst, MmaTy, Op, Operand, Wgmma};

use crate::copies::swizzle;
use crate::fault::{Result, Site, fault, require};
use crate::machine::Machine;
use crate::matrix::{Product, decode, operand_rows};
use crate::memory::{Place, little_endian};
use crate::shadow::{Manner, Touch};
use crate::warp::{Mask, Registers, Warp};

#[derive(Clone, Copy, Default)]
struct Use {
    /// The last group that uses the register, and where.
    group: u32,
    site: Site,
    accumulator: bool,
    /// How many fences had been executed when an ordinary instruction last wrote it, and which one did.
    written: (u32, Site),
}

/// A warp's unfinished `wgmma`s.
pub(crate) struct InFlight {
    /// By register slot; empty in a kernel that has no `wgmma`.
    uses: Vec<Use>,
    completed_groups: u32,
    fences: u32,
}

impl InFlight {
    pub fn new(slots: usize) -> InFlight {
        InFlight { uses: vec![Use::default(); slots], completed_groups: 0, fences: 0 }
    }

    pub fn fence(&mut self) {
        self.fences += 1;
    }

    /// Checks that an instruction keeps off the registers in flight, and notes those that it writes.
    #[inline]
    pub fn check(&mut self, regs: &Registers, inst: &Inst, site: Site, active: Mask) -> Result {
        if self.uses.is_empty() || active == 0 {
            return Ok(());
        }
        let reads = inst.src.iter().filter_map(|operand| operand.as_reg()).map(|reg| (reg, false));
        let writes = inst.dst.iter().filter(|_| !matches!(inst.op, Op::Wgmma(_))).map(|&reg| (reg, true));
        for (reg, writes) in reads.chain(writes) {
            let usage = &mut self.uses[regs.slot(reg)];
            if usage.group > self.completed_groups && (writes || usage.accumulator) {
                let message = "missing wait: an instruction touches a register of a `wgmma` in flight";
                return Err(fault(message).note(usage.site, "the `wgmma` is"));
            }
            if writes {
                usage.written = (self.fences, site);
            }
        }
        Ok(())
    }
}

/// A matrix in shared memory.
struct Descriptor {
    start: u64,
    leading_offset: u64,
    stride_offset: u64,
    /// The swizzle's width in bytes; 16 for none.
    span: u64,
}

impl Descriptor {
    fn decode(bits: u64) -> Result<Descriptor> {
        require!(
            bits & 0x3fff_c000_c000_c000 == 0,
            "descriptor {bits:#x} has reserved bits or a base offset"
        );
        let field = |shift: u32| (bits >> shift & 0x3fff) << 4;
        let span = [16, 128, 64, 32][(bits >> 62) as usize];
        Ok(Descriptor { start: field(0), leading_offset: field(16), stride_offset: field(32), span })
    }

    /// The address of the 16 bytes at `byte` of a line: a row if K-major, else one K across the rows.
    fn address(&self, line: u64, byte: u64, transposed: bool) -> u64 {
        let (lines, spans) = match (transposed, self.span) {
            (true, 16) => (self.leading_offset, self.stride_offset),
            _ => (self.stride_offset, self.leading_offset),
        };
        let offset = line / 8 * lines + line % 8 * self.span + byte / self.span * spans + byte % self.span;
        swizzle(self.start + offset, self.span)
    }
}

impl Machine<'_> {
    /// Some rows of an operand, each with 32 bytes of K.
    fn shared_rows(
        &mut self,
        warp: &Warp,
        touch: &Touch,
        descriptor: Operand,
        ty: MmaTy,
        transposed: bool,
        rows: Range<usize>,
    ) -> Result<Vec<f64>> {
        let bits = warp.regs.get(descriptor);
        require!(bits.iter().all(|&lane| lane == bits[0]), "the lanes of a warp give different descriptors");
        require!(!transposed || ty.bits() == 16, "only 16-bit operands can be transposed");
        let (descriptor, size) = (Descriptor::decode(bits[0])?, ty.bits() as usize / 8);
        let k = 32 / size;
        let (lines, bytes) =
            if transposed { (0..k, rows.start * size..rows.end * size) } else { (rows.clone(), 0..32) };
        let mut values = vec![0.0; rows.len() * k];
        for line in lines {
            for byte in bytes.clone().step_by(16) {
                let (address, mut data) = (descriptor.address(line as u64, byte as u64, transposed), [0; 16]);
                self.read(touch, Place::Shared { block: warp.block, address }, &mut data)?;
                for (index, element) in data.chunks(size).enumerate() {
                    let (row, column) =
                        if transposed { (byte / size + index, line) } else { (line, byte / size + index) };
                    values[(row - rows.start) * k + column] = decode(ty, little_endian(element));
                }
            }
        }
        Ok(values)
    }

    pub fn wgmma(&mut self, warp: &mut Warp, inst: &Inst, shape: Wgmma) -> Result {
        let whole = warp.live == Mask::MAX && (warp.index | 3) < self.kernel.launch.threads as usize / 32;
        require!(whole, "`wgmma` needs a whole warpgroup");
        let group = self.blocks[warp.block].wgmma_groups[warp.index] + 1;
        let (a, rest) = inst.src.split_at(inst.src.len() - 2);
        let fragments =
            a.iter().filter(|_| a.len() > 1).filter_map(|operand| operand.as_reg()).map(|reg| (reg, false));
        for (reg, accumulator) in fragments.chain(inst.dst.iter().map(|&reg| (reg, true))) {
            let usage = &mut warp.in_flight.uses[warp.regs.slot(reg)];
            if usage.written.0 == warp.in_flight.fences {
                let message = "missing `wgmma.fence` between the write of a register and its use";
                return Err(fault(message).note(usage.written.1, "the write is"));
            }
            *usage = Use { group, site: warp.site, accumulator, ..*usage };
        }
        let touch =
            Touch { agent: self.warpgroup_agent(warp), time: group, ..warp.touch(0, Manner::AsyncProxy) };
        let (k, first_row) = (shape.k() as usize, warp.index % 4 * 16);
        let a = match a {
            &[descriptor] => self.shared_rows(
                warp,
                &touch,
                descriptor,
                shape.a,
                shape.transpose_a,
                first_row..first_row + 16,
            )?,
            _ => operand_rows(&warp.regs, a, shape.a, 2, k),
        };
        let b = self.shared_rows(warp, &touch, rest[0], shape.b, shape.transpose_b, 0..shape.n.into())?;
        let (product, keeps) = (Product { a: &a, b: &b, k, acc: shape.acc }, warp.regs.lane(rest[1], 0) != 0);
        for (index, &dst) in inst.dst.iter().enumerate() {
            product.accumulate(&mut warp.regs, index, dst, if keeps { dst.into() } else { Operand::ZERO });
        }
        Ok(())
    }

    /// A group is the work of all four warps, so it completes only when each has committed it.
    pub fn wgmma_wait(&mut self, warp: &mut Warp, pending: u32) -> bool {
        let committed = &self.blocks[warp.block].wgmma_groups;
        let done = committed[warp.index].saturating_sub(pending);
        let complete = committed.iter().skip(warp.index & !3).take(4).all(|&groups| groups >= done);
        if complete && done > warp.in_flight.completed_groups {
            let agent = self.warpgroup_agent(warp);
            warp.in_flight.completed_groups = done;
            warp.knowledge.update(warp.live, |clock| clock.advance(agent, done));
        }
        complete
    }
}
