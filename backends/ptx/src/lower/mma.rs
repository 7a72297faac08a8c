//! Matrix products: bringing the factors to where an engine wants them, and the two synchronous engines.

use crate::plan::mma::{Engine, Mma, SCALAR_UNROLL_BITS};
use tegula_ir::{Op, OpKind, Role, ScalarType, Signedness};
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{BitMap, Bits, ones, subsets};
use tegula_passes::layout::shared::SharedLayout;

use super::shared::members;
use super::{Lowerer, Result, Tile};
use crate::scalar;
use crate::target::MmaShape;
use crate::thread::Ty::U32;
use crate::thread::{self, Cmp, Fence, MmaTy, Operand};

/// Where a factor is.
#[derive(Clone)]
pub(super) enum Factor {
    /// In the layout of its fragments.
    Registers(Tile),
    /// At this offset in the shared arena.
    Shared(Operand, SharedLayout),
}

/// A part of K for which both factors are at hand: the lowest `depth` bits vary, and the rest are as in `number`.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub depth: usize,
    pub number: u32,
}

impl Slice {
    /// The index bits of factor `which` for position `k` of the slice.
    pub fn index(self, mma: &Mma, which: usize, k: u32) -> u32 {
        (self.number << self.depth | k) * mma.factors[which].depth.first().copied().unwrap_or(0)
    }
}

/// The tensor cores' name for an element type.
pub(super) fn core_type(element: ScalarType, signedness: Signedness) -> MmaTy {
    match element {
        ScalarType::F16 => MmaTy::F16,
        ScalarType::BF16 => MmaTy::BF16,
        ScalarType::TF32 => MmaTy::TF32,
        ScalarType::F8E4M3FN => MmaTy::E4m3,
        ScalarType::F8E5M2 => MmaTy::E5m2,
        ScalarType::I8 if signedness == Signedness::Signed => MmaTy::S8,
        ScalarType::I8 => MmaTy::U8,
        ScalarType::F64 => MmaTy::F64,
        ScalarType::I32 => MmaTy::S32,
        _ => MmaTy::F32,
    }
}

impl Lowerer<'_> {
    pub(super) fn mma(&mut self, op: Op) -> Result {
        let (m, mma) = (self.m, &self.plan.mmas[&op]);
        if mma.engine == Engine::Warpgroup {
            return self.wgmma(op);
        }
        let result = m.scalar_type(m.result(op));
        // Multiply-adds in f16 would round at every step.
        let working =
            if mma.engine == Engine::Scalar && result == ScalarType::F16 { ScalarType::F32 } else { result };
        let acc = self.get(m.operand(op, Role::Acc), &mma.acc)?;
        let mut acc = self.converted(&acc, result, working, true);
        self.for_each_slice(op, |this, factors, slice| {
            match mma.engine {
                Engine::Warp(instruction) => this.warp_product(op, instruction, factors, slice, &mut acc),
                _ => this.scalar_product(op, working, factors, slice, &mut acc),
            }
            Ok(())
        })?;
        let acc = self.converted(&acc, working, result, true);
        self.define(m.result(op), &mma.acc, acc.into());
        Ok(())
    }

    fn converted(
        &mut self,
        elements: &[Operand],
        from: ScalarType,
        to: ScalarType,
        signed: bool,
    ) -> Vec<Operand> {
        elements
            .iter()
            .map(
                |&element| {
                    if from == to { element } else { scalar::convert(self.b, from, to, signed, element) }
                },
            )
            .collect()
    }

    /// Factor `which` of `op`, if it need not pass through scratch.
    pub(super) fn ready_factor(&mut self, op: Op, which: usize) -> Result<Option<Factor>> {
        let (plan, mma) = (self.plan, &self.plan.mmas[&op]);
        let factor = &mma.factors[which];
        if plan.pipeline.feeds_in_place(self.m, &plan.mmas, op, which) {
            let staged = &plan.pipeline.tiles[&factor.value];
            return Ok(Some(Factor::Shared(self.buffer_offset(staged.load), staged.layout.clone())));
        }
        match self.role.gives_fragments(mma, which) {
            true => Ok(Some(Factor::Registers(self.get(factor.value, &factor.fragments)?))),
            false => Ok(None),
        }
    }

    /// A factor that is on its way to shared memory, in whichever layout it has.
    pub(super) fn factor_in_registers(&mut self, mma: &Mma, which: usize) -> Result<(Layout, Tile)> {
        let (value, half) = (mma.factors[which].value, mma.factors[which].fragments.block());
        // The buffer holds only this block's half.
        let home = self.role.layouts.get(&value).map(|home| home.gathering(half).with_block(half));
        let layout = home.unwrap_or_else(|| mma.spread_layout(which));
        Ok((layout, self.get(value, &layout)?))
    }

    /// Calls `multiply` for slices of K that are as deep as scratch allows.
    pub(super) fn for_each_slice(
        &mut self,
        op: Op,
        mut multiply: impl FnMut(&mut Self, &[Factor; 2], Slice) -> Result,
    ) -> Result {
        let mma = &self.plan.mmas[&op];
        let ready = [self.ready_factor(op, 0)?, self.ready_factor(op, 1)?];
        let mut waiting = Vec::new();
        for which in (0..2).filter(|&which| ready[which].is_none()) {
            let (layout, elements) = self.factor_in_registers(mma, which)?;
            waiting.push((which, layout, elements));
        }
        let bytes = |depth| waiting.iter().map(|(which, ..)| mma.slice_bytes(*which, depth)).sum::<u32>();
        let whole = mma.factors[0].depth.len();
        let depth =
            (mma.least_depth()..=whole).rev().find(|&depth| bytes(depth) as usize <= self.team.scratch.len());
        let depth = depth
            .ok_or_else(|| self.m.error(op, "its factors do not fit in shared memory; use smaller tiles"))?;
        for number in 0..1 << (whole - depth) {
            let (slice, mut factors) = (Slice { depth, number }, ready.clone());
            if !waiting.is_empty() {
                let scratch = self.claim_scratch(bytes(depth));
                let mut offset = scratch.start;
                for (which, layout, elements) in &waiting {
                    let (shared, address) = (mma.scratch_layout(*which, depth), self.shared_address(offset));
                    self.write_shared(
                        mma.element,
                        (address, &shared),
                        layout,
                        slice.index(mma, *which, 0),
                        elements,
                    );
                    factors[*which] = Some(Factor::Shared(offset.into(), shared));
                    offset += mma.slice_bytes(*which, depth);
                }
                self.b.fence(mma.engine == Engine::Warpgroup, Fence::ProxyAsyncShared);
                self.publish_scratch(scratch);
            }
            if let [Some(left), Some(right)] = factors {
                multiply(self, &[left, right], slice)?;
            }
        }
        Ok(())
    }

    /// The fragments of a factor for the `2^depth` positions of K from index `first`. The rest are left zero.
    fn fragments(&mut self, mma: &Mma, which: usize, factor: &Factor, first: u32, depth: usize) -> Tile {
        let plan = &mma.factors[which];
        let (offset, shared) = match factor {
            Factor::Registers(elements) => return elements.clone(),
            Factor::Shared(offset, shared) => (*offset, shared),
        };
        let fixed: u32 = plan.depth[depth..].iter().sum();
        let free = plan.fragments.register_mask() & !fixed;
        // In the order of an instruction's operands, so that what is loaded together need not be moved apart.
        let within_word = plan.depth.iter().take((4 / mma.element_bytes()).max(1).ilog2() as usize);
        let wanted = within_word
            .chain(plan.side.get(3).filter(|_| which == 0))
            .chain(&plan.depth)
            .copied()
            .chain(ones(free));
        let mut registers = Bits::new();
        for bit in wanted.filter(|bit| bit & free != 0) {
            if !registers.contains(&bit) {
                registers.push(bit);
            }
        }
        let (address, mut elements) =
            (self.shared_address(offset), vec![Operand::ZERO; plan.fragments.per_thread()]);
        let window = self.window_over(mma.element, (address, shared), &plan.fragments, &registers, false);
        window.read(self.b, Operand::TRUE, fixed, first, &mut elements);
        elements.into()
    }

    /// The registers of an instruction's operand: the elements that `group` numbers from `first`. A bit that
    /// the tile lacks is zero, which repeats rows to fill the instruction.
    pub(super) fn operand_words(
        &mut self,
        element: ScalarType,
        (elements, layout): (&[Operand], &Layout),
        first: u32,
        group: &[u32],
    ) -> Vec<Operand> {
        let chosen: Vec<Operand> =
            members(first, group).map(|index| elements[layout.register_of(index)]).collect();
        if element == ScalarType::F64 { chosen } else { scalar::pack(self.b, element, &chosen) }
    }

    fn warp_product(
        &mut self,
        op: Op,
        instruction: MmaShape,
        factors: &[Factor; 2],
        slice: Slice,
        acc: &mut [Operand],
    ) {
        let (m, mma) = (self.m, &self.plan.mmas[&op]);
        let result = m.scalar_type(m.result(op));
        let MmaShape { element, m: rows, k } = instruction;
        let is_double = element == ScalarType::F64;
        let packed = (32 / element.bits().next_power_of_two()).max(1).ilog2() as usize;
        // Four lanes share each row of an operand.
        let taken = (k / 4).ilog2() as usize;
        let [a, b] =
            [m.signedness(op), m.rhs_signedness(op)].map(|signedness| core_type(element, signedness));
        let shape = thread::Mma { m: rows, k, a, b, acc: core_type(result, Signedness::Signed) };
        let lower_rows = |rows: &[u32]| (!is_double).then(|| rows.get(3).copied().unwrap_or(0));
        let acc_group: Bits =
            std::iter::once(mma.columns.first().copied().unwrap_or(0)).chain(lower_rows(&mma.rows)).collect();
        let step = mma.instruction_depth();
        for k in (0..1 << slice.depth).step_by(1 << step) {
            let tiles = [0, 1].map(|which| {
                let fragments = self.fragments(mma, which, &factors[which], slice.index(mma, which, k), step);
                self.converted(&fragments, mma.element, element, true)
            });
            // Which of its registers an instruction takes along K is free, as long as both factors agree.
            let depths = [0, 1].map(|which| -> Bits {
                let factor = &mma.factors[which];
                factor.depth[..step]
                    .iter()
                    .copied()
                    .filter(|bit| bit & factor.fragments.register_mask() != 0)
                    .collect()
            });
            for part in 0..1 << (depths[0].len() - taken) {
                for corner in subsets(mma.acc.register_mask() & !acc_group.iter().sum::<u32>()) {
                    let [left, right] = [0, 1].map(|which| {
                        let (factor, depth) = (&mma.factors[which], &depths[which]);
                        let rest = members(0, &depth[taken..]).nth(part).unwrap_or(0);
                        let rows = lower_rows(&factor.side).filter(|_| which == 0);
                        let group: Bits = depth[..packed]
                            .iter()
                            .copied()
                            .chain(rows)
                            .chain(depth[packed..taken].iter().copied())
                            .collect();
                        let first = factor.from_acc.apply(corner) | slice.index(mma, which, k) | rest;
                        self.operand_words(element, (&tiles[which], &factor.fragments), first, &group)
                    });
                    let before = self.operand_words(result, (acc, &mma.acc), corner, &acc_group);
                    let after = self.b.mma(shape, &left, &right, &before);
                    let after =
                        if is_double { after.to_vec() } else { scalar::unpack(self.b, result, &after) };
                    members(corner, &acc_group)
                        .zip(after)
                        .for_each(|(index, sum)| acc[mma.acc.register_of(index)] = sum);
                }
            }
        }
    }

    /// A few steps of K are unrolled. If there are more, both factors are in shared memory, and a loop runs.
    fn scalar_product(
        &mut self,
        op: Op,
        working: ScalarType,
        factors: &[Factor; 2],
        slice: Slice,
        acc: &mut [Operand],
    ) {
        let (m, mma) = (self.m, &self.plan.mmas[&op]);
        let unrolled = slice.depth.min(SCALAR_UNROLL_BITS);
        let class = scalar::class_of(working);
        let sums: Vec<Operand> = acc.iter().map(|&sum| self.b.var_with(class, sum)).collect();
        let (trip, trips) = (self.b.var_with(U32, 0), 1u32 << (slice.depth - unrolled));
        let open = self.b.loop_(true);
        let tiles = [0, 1].map(|which| {
            let first = slice.index(mma, which, 0);
            let elements = match &factors[which] {
                Factor::Registers(elements) => elements.clone(),
                Factor::Shared(offset, shared) => {
                    let moving = &mma.factors[which].depth[unrolled..slice.depth];
                    self.moving_fragments(mma, which, (*offset, shared), first, (trip, moving), unrolled)
                }
            };
            let signedness = if which == 0 { m.signedness(op) } else { m.rhs_signedness(op) };
            self.converted(
                &elements,
                mma.element,
                working,
                m.kind(op) == OpKind::MmaF || signedness == Signedness::Signed,
            )
        });
        let mut updated = sums.clone();
        for k in 0..1 << unrolled {
            for (sum, slot) in updated.iter_mut().zip(mma.acc.slots()) {
                let [left, right] = [0, 1].map(|which| {
                    let factor = &mma.factors[which];
                    tiles[which][factor
                        .fragments
                        .register_of(factor.from_acc.apply(slot) | slice.index(mma, which, k))]
                });
                *sum = scalar::multiply_add(self.b, working, left, right, *sum);
            }
        }
        self.b.assign_all(&sums, &updated);
        let next = self.b.add(U32, trip, 1);
        self.b.assign(trip, next);
        let again = if trips == 1 { Operand::FALSE } else { self.b.setp(Cmp::Lt, U32, next, trips) };
        self.b.end_loop_while(open, again);
        acc.iter_mut().zip(sums).for_each(|(sum, variable)| *sum = self.b.snapshot(variable));
    }

    /// Like [`Self::fragments`], with the bits of K in `moving` set to the number `trip`.
    fn moving_fragments(
        &mut self,
        mma: &Mma,
        which: usize,
        (offset, shared): (Operand, &SharedLayout),
        first: u32,
        (trip, moving): (Operand, &[u32]),
        depth: usize,
    ) -> Tile {
        let factor = &mma.factors[which];
        let fixed: u32 = factor.depth[depth..].iter().sum();
        let registers: Bits = ones(factor.fragments.register_mask() & !fixed).collect();
        let (address, mut elements) =
            (self.shared_address(offset), vec![Operand::ZERO; factor.fragments.per_thread()]);
        let mut window =
            self.window_over(mma.element, (address, shared), &factor.fragments, &registers, false);
        window.shift(self.b, trip, &BitMap::new(moving.iter().copied(), shared.all()));
        window.read(self.b, Operand::TRUE, fixed, first, &mut elements);
        elements.into()
    }
}
