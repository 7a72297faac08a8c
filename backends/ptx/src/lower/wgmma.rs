//! Asynchronous products on Hopper.
//!
//! Each accumulator keeps one set of variables that `wgmma` updates in place, and everything that a batch
//! reads is prepared before its fence: otherwise the assembler runs the instructions one at a time.

use crate::plan::mma::Mma;
use crate::plan::overlap::{Overlap, sole_user};
use tegula_ir::{Op, Role, ScalarType, Signedness, Value};
use tegula_passes::layout::bits::{Bits, subsets};

use super::mma::{Factor, Slice, core_type};
use super::shared::members;
use super::{Lowerer, Result, Tile};
use crate::scalar;
use crate::thread::Ty::{F32, U32};
use crate::thread::{Class, Fence, FloatOp, Operand, Round, Wgmma};

/// A descriptor holds 14 bits of an address, in units of 16 bytes.
const DESCRIPTOR_ADDRESS_MASK: u32 = 0x3_FFFF;

/// One `wgmma`, with its operands ready.
struct Instruction {
    shape: Wgmma,
    /// The index of its first accumulator element.
    corner: u32,
    left: Vec<Operand>,
    right: Operand,
    is_first: bool,
}

/// The accumulator's index bits in the order of one instruction's registers.
fn accumulator_group(mma: &Mma) -> Bits {
    [&[mma.columns[0], mma.rows[3]], &mma.columns[3..mma.instruction_columns()]].concat().into()
}

impl Lowerer<'_> {
    fn descriptor(
        &mut self,
        op: Op,
        which: usize,
        factor: &Factor,
        index: u32,
    ) -> Result<(Vec<Operand>, bool)> {
        let mma = &self.plan.mmas[&op];
        let plan = &mma.factors[which];
        let (offset, shared) = match factor {
            Factor::Shared(offset, shared) => (*offset, shared),
            Factor::Registers(elements) => {
                let packed = (4 / mma.element_bytes()).ilog2() as usize;
                let group = [&plan.depth[..packed], &[plan.side[3], plan.depth[packed + 2]]].concat();
                let words = self.operand_words(mma.element, (elements, &plan.fragments), index, &group);
                return Ok((
                    words.into_iter().map(|word| self.b.in_register(Class::B32, word)).collect(),
                    false,
                ));
            }
        };
        let found = mma
            .descriptor(which, shared)
            .ok_or_else(|| self.m.error(op, "no descriptor fits a factor's buffer"))?;
        // The four warps of a warpgroup find their own rows.
        let own_rows = if which == 0 { plan.side[4] | plan.side[5] } else { 0 };
        let own = self.warp_part(&plan.fragments, |bit| shared.plain_offset(bit & !own_rows) / 16);
        let base = self.b.shared_base();
        let base = self.b.and(U32, base, DESCRIPTOR_ADDRESS_MASK);
        let [base, offset] = [base, offset].map(|bytes| self.sixteenth(bytes));
        let start = self.b.add(U32, base, own);
        let start = self.b.add(U32, start, offset);
        let low = self.b.add(U32, start, shared.plain_offset(index) / 16 + ((found.leading / 16) << 16));
        let high = (found.stride / 16) | ((8 - shared.span().ilog2()) << 30);
        Ok((vec![self.b.join(Class::B64, low, high)], found.transposed))
    }

    fn sixteenth(&mut self, bytes: Operand) -> Operand {
        let (varying, constant) = self.b.split_offset(bytes);
        let varying = self.b.shr(U32, varying, 4);
        self.b.add(U32, varying, constant / 16)
    }

    /// The instructions of one slice, K outermost.
    fn instructions(&mut self, op: Op, factors: &[Factor; 2], slice: Slice) -> Result<Vec<Instruction>> {
        let (m, mma) = (self.m, &self.plan.mmas[&op]);
        let [a, b] =
            [m.signedness(op), m.rhs_signedness(op)].map(|signedness| core_type(mma.element, signedness));
        let (n, acc) =
            (1 << mma.instruction_columns(), core_type(m.scalar_type(m.result(op)), Signedness::Signed));
        let corners = mma.acc.register_mask() & !accumulator_group(mma).iter().sum::<u32>();
        let mut instructions = Vec::new();
        for k in (0..1 << slice.depth).step_by(1 << mma.instruction_depth()) {
            for corner in subsets(corners) {
                let index =
                    |which: usize| mma.factors[which].from_acc.apply(corner) | slice.index(mma, which, k);
                let (left, transpose_a) = self.descriptor(op, 0, &factors[0], index(0))?;
                let (right, transpose_b) = self.descriptor(op, 1, &factors[1], index(1))?;
                let shape = Wgmma { n, a, b, acc, transpose_a, transpose_b };
                instructions.push(Instruction { shape, corner, left, right: right[0], is_first: k == 0 });
            }
        }
        Ok(instructions)
    }

    /// The variables among `cells` that the instruction at `corner` updates.
    fn accumulator_of(&self, op: Op, cells: &[Operand], corner: u32) -> Vec<Operand> {
        let mma = &self.plan.mmas[&op];
        let per_cell = mma.acc.per_thread() / cells.len();
        members(corner, &accumulator_group(mma))
            .step_by(per_cell)
            .map(|index| cells[mma.acc.register_of(index) / per_cell])
            .collect()
    }

    fn issue(
        &mut self,
        op: Op,
        instructions: &[Instruction],
        cells: &[Operand],
        overwrites: bool,
        result: Option<Value>,
    ) {
        self.b.wgmma_fence();
        for Instruction { shape, corner, left, right, is_first } in instructions {
            let accumulator = self.accumulator_of(op, cells, *corner);
            self.b.wgmma(*shape, &accumulator, left, *right, !(overwrites && *is_first));
        }
        self.b.wgmma_commit();
        self.flight.start(result);
    }

    pub(super) fn wgmma(&mut self, op: Op) -> Result {
        if self.flight.defers(op) {
            return Ok(());
        }
        let (m, mma) = (self.m, &self.plan.mmas[&op]);
        let (acc, result) = (m.operand(op, Role::Acc), m.result(op));
        let is_free = sole_user(m, acc).is_some() && m.def_region(acc) == m.parent(op);
        let is_in_place = !mma.promotes && is_free && self.own_cells(acc, &mma.acc).is_some();
        self.await_sources(m.operands(op)[..3 - usize::from(is_in_place)].iter().copied());
        if mma.promotes {
            return self.promoted_product(op);
        }
        let (cells, is_zero) = match self.own_cells(acc, &mma.acc).filter(|_| is_free) {
            Some(cells) => (cells, false),
            None => {
                let (cells, contents) = (self.new_cells(acc, &mma.acc), self.cell_contents(acc, &mma.acc)?);
                let is_zero = contents.iter().all(|&content| content == Operand::ZERO);
                if !is_zero {
                    self.b.assign_all(&cells, &contents);
                }
                (cells, is_zero)
            }
        };
        if self.plan.overlaps.values().any(|overlap| *overlap == Overlap::Buffer(op)) {
            return self.buffered_product(op, cells);
        }
        let waits_at_once = !(0..2).all(|which| self.plan.is_ready(op, which));
        self.for_each_slice(op, |this, factors, slice| {
            let instructions = this.instructions(op, factors, slice)?;
            this.await_turn(op);
            this.issue(op, &instructions, &cells, is_zero && slice.number == 0, Some(result));
            if waits_at_once {
                this.await_products();
            }
            Ok(())
        })?;
        if self.role.layouts.get(&result) != Some(&mma.acc) {
            self.await_products();
        }
        self.define_cells(result, &mma.acc, cells);
        Ok(())
    }

    /// Every warp waits for the product before ahead of the barrier, so the half that it read is free after it.
    fn buffered_product(&mut self, op: Op, cells: Tile) -> Result {
        let (mma, halves) = (&self.plan.mmas[&op], &self.plan.shared.factor_buffers);
        let slice = Slice { depth: mma.factors[0].depth.len(), number: 0 };
        let (half, (layout, elements)) = (self.flight.factor_half, self.factor_in_registers(mma, 1)?);
        let offset = self.b.mad(U32, half, halves.len() / 2, halves.start);
        let (address, shared) = (self.shared_address(offset), mma.scratch_layout(1, slice.depth));
        self.write_shared(mma.element, (address, &shared), &layout, 0, &elements);
        self.b.fence(true, Fence::ProxyAsyncShared);
        self.b.wgmma_wait(0);
        self.barrier();
        if let Some(left) = self.ready_factor(op, 0)? {
            let instructions = self.instructions(op, &[left, Factor::Shared(offset, shared)], slice)?;
            self.issue(op, &instructions, &cells, false, Some(self.m.result(op)));
        }
        let other = self.b.xor(U32, half, 1);
        self.b.assign(half, other);
        self.define_cells(self.m.result(op), &mma.acc, cells);
        Ok(())
    }

    /// The tensor cores sum fp8 products in fewer bits than f32 has, so each product is added in apart.
    fn promoted_product(&mut self, op: Op) -> Result {
        let (m, mma) = (self.m, &self.plan.mmas[&op]);
        let mut sums = self.get(m.operand(op, Role::Acc), &mma.acc)?.to_vec();
        let group = accumulator_group(mma);
        self.for_each_slice(op, |this, factors, slice| {
            let mut instructions = this.instructions(op, factors, slice)?;
            instructions.sort_by_key(|instruction| instruction.corner);
            for part in instructions.chunk_by(|a, b| a.corner == b.corner) {
                let cells = this.new_cells(m.result(op), &mma.acc);
                this.issue(op, part, &cells, true, None);
                this.await_products();
                for at in members(part[0].corner, &group).map(|index| mma.acc.register_of(index)) {
                    sums[at] = this.b.float(FloatOp::Add, F32, Round::Rn, &[sums[at], cells[at]]);
                }
            }
            Ok(())
        })?;
        self.define(m.result(op), &mma.acc, sums.into());
        Ok(())
    }

    /// Starts a product that was put off, with its left factor in the variables `left`.
    pub(super) fn issue_late(&mut self, op: Op, left: Tile, accumulator: Value) -> Result {
        let mma = &self.plan.mmas[&op];
        let cells = self
            .own_cells(accumulator, &mma.acc)
            .ok_or_else(|| self.m.error(op, "its accumulator has moved"))?;
        let left = if mma.element == ScalarType::TF32 {
            left
        } else {
            scalar::unpack(self.b, mma.element, &left).into()
        };
        if let Some(right) = self.ready_factor(op, 1)? {
            let slice = Slice { depth: mma.factors[0].depth.len(), number: 0 };
            let instructions = self.instructions(op, &[Factor::Registers(left), right], slice)?;
            self.issue(op, &instructions, &cells, false, Some(accumulator));
        }
        Ok(())
    }
}
