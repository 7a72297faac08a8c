//! The steps of asynchronous MMAs.
//!
//! Each accumulator keeps one set of variables that `wgmma` updates in place, and everything that a commit group
//! reads is prepared before its fence: otherwise the assembler runs the instructions one at a time.

use tegula_ir::{Op, Role, ScalarType, Signedness, Value};
use tegula_passes::analysis::flow::carried_args;
use tegula_passes::layout::bits::subsets;

use super::context::Context;
use super::mma_operands::{Feed, KSlice, Location, core_type, in_stage, operand_words};
use super::stages::Stages;
use super::windows::members;
use super::{Result, Tile};
use crate::plan::{A, B, Deferred, PlacedMma};
use crate::scalar;
use crate::schedule::{For, MmaStep};
use crate::target::WGMMA_ROWS;
use crate::thread::Ty::{F32, U32};
use crate::thread::{Builder, Class, FloatOp, Operand, Round, Wgmma};

/// A descriptor holds 14 bits of an address, in units of 16 bytes.
const DESCRIPTOR_ADDRESS_MASK: u32 = 0x3_FFFF;

/// One `wgmma`, with its operands ready.
struct Instruction {
    shape: Wgmma,
    /// The index of its first accumulator element.
    corner: u32,
    a: Vec<Operand>,
    b: Operand,
    starts_slice: bool,
}

/// What the steps of one MMA hand on to each other.
#[derive(Default)]
struct Open {
    /// The variables that the instructions write.
    variables: Tile,
    /// Whether the next commit group may overwrite them, since they stand for zero.
    overwrites: bool,
    /// The running total of a promoted MMA.
    sums: Vec<Operand>,
    feed: Option<Feed>,
    /// Where the operands are, once the double buffer has those that need it.
    buffered: Option<Vec<Location>>,
    instructions: Vec<Instruction>,
}

pub(super) struct Wgmmas {
    open: Open,
    /// Which half of the double buffer is written next.
    half: Operand,
    /// For the deferred MMA of the open loop: the variables of its A, and its accumulator.
    deferred: Option<(Tile, Value)>,
}

impl Wgmmas {
    pub fn new(b: &mut Builder) -> Wgmmas {
        Wgmmas { open: Open::default(), half: b.var_with(U32, 0), deferred: None }
    }

    pub fn enter_loop(&mut self, cx: &mut Context, each: &For) {
        if let Some(Deferred { mma: op, carried, .. }) = each.deferred {
            let mma = &cx.plan.mmas[&op];
            let a = cx.new_variables(mma.operands[A].value, &mma.fragments[A]);
            self.deferred = Some((a, carried_args(cx.m, each.op)[carried]));
        }
    }

    /// Returns the assignments that have to wait for the iteration's others.
    pub fn step(
        &mut self,
        cx: &mut Context,
        stages: &Stages,
        op: Op,
        step: MmaStep,
    ) -> Result<Vec<(Operand, Operand)>> {
        let (m, mma, open) = (cx.m, &cx.plan.mmas[&op], &mut self.open);
        let out_of_order = || m.error(op, "a bug in tegula: the steps of this MMA are out of order");
        match step {
            MmaStep::Begin => *open = begin(cx, stages, op)?,
            MmaStep::WriteBuffer => {
                let (halves, feed) =
                    (&cx.plan.shared.double_buffer, open.feed.as_ref().ok_or_else(out_of_order)?);
                let offset = cx.b.mad(U32, self.half, halves.len() / 2, halves.start);
                open.buffered = Some(feed.write(cx, offset, KSlice::whole(mma)));
            }
            MmaStep::Prepare { slice } => {
                let feed = open.feed.as_ref().ok_or_else(out_of_order)?;
                let locations = open.buffered.clone().unwrap_or_else(|| feed.locate(cx, feed.slice(slice)));
                open.instructions = instructions(cx, op, &locations, feed.slice(slice))?;
            }
            MmaStep::Issue { part: None } => {
                let overwrites = std::mem::take(&mut open.overwrites);
                issue(cx.b, mma, open.instructions.iter(), &open.variables, overwrites);
                if open.buffered.is_some() {
                    let other = cx.b.xor(U32, self.half, 1);
                    cx.b.assign(self.half, other);
                }
                if cx.partition.layouts.tiles.get(&m.result(op)) == Some(&mma.acc) {
                    cx.define_variables(m.result(op), &mma.acc, open.variables.clone());
                }
            }
            MmaStep::Issue { part: Some(part) } => {
                open.variables = cx.new_variables(m.result(op), &mma.acc);
                let own =
                    open.instructions.iter().filter(|instruction| instruction.corner == corner(mma, part));
                issue(cx.b, mma, own, &open.variables, true);
            }
            MmaStep::Promote { part } => {
                for at in
                    members(corner(mma, part), &mma.wgmma_registers()).map(|index| mma.acc.register_of(index))
                {
                    open.sums[at] =
                        cx.b.float(FloatOp::Add, F32, Round::Rn, &[open.sums[at], open.variables[at]]);
                }
            }
            MmaStep::Collect if mma.promotes => cx.define(m.result(op), &mma.acc, open.sums[..].into()),
            MmaStep::Collect => cx.define_variables(m.result(op), &mma.acc, open.variables.clone()),
            MmaStep::Defer => {
                let (variables, _) = self.deferred.as_ref().ok_or_else(out_of_order)?;
                let words = cx.contents(mma.operands[A].value, &mma.fragments[A])?;
                return Ok(variables.iter().copied().zip(words.iter().copied()).collect());
            }
            MmaStep::IssueDeferred => {
                let (words, accumulator) = self.deferred.clone().ok_or_else(out_of_order)?;
                let variables = cx.variables(accumulator, &mma.acc).ok_or_else(out_of_order)?;
                let a = if mma.element == ScalarType::TF32 {
                    words
                } else {
                    scalar::unpack(cx.b, mma.element, &words).into()
                };
                let locations = [Location::Registers(a), in_stage(cx, stages, mma, B, true)];
                let instructions = instructions(cx, op, &locations, KSlice::whole(mma))?;
                issue(cx.b, mma, instructions.iter(), &variables, false);
            }
        }
        Ok(Vec::new())
    }
}

fn begin(cx: &mut Context, stages: &Stages, op: Op) -> Result<Open> {
    let (mma, acc, mut open) = (&cx.plan.mmas[&op], cx.m.operand(op, Role::Acc), Open::default());
    if mma.promotes {
        open.sums = cx.get(acc, &mma.acc)?.to_vec();
    } else if mma.is_in_place {
        let moved = || cx.m.error(op, "a bug in tegula: its accumulator is not where the plan has it");
        open.variables = cx.variables(acc, &mma.acc).ok_or_else(moved)?;
    } else {
        open.variables = cx.new_variables(acc, &mma.acc);
        let contents = cx.contents(acc, &mma.acc)?;
        open.overwrites = contents.iter().all(|&content| content == Operand::ZERO);
        if !open.overwrites {
            cx.b.assign_all(&open.variables, &contents);
        }
    }
    open.feed = Some(Feed::new(cx, stages, op)?);
    Ok(open)
}

/// The index of the first accumulator element of a part.
fn corner(mma: &PlacedMma, part: u32) -> u32 {
    subsets(mma.wgmma_corners()).nth(part as usize).unwrap_or(0)
}

fn sixteenth(b: &mut Builder, bytes: Operand) -> Operand {
    let (varying, constant) = b.split_offset(bytes);
    let varying = b.shr(U32, varying, 4);
    b.add(U32, varying, constant / 16)
}

/// The registers or the descriptor of an operand from the element `index` on, and whether it is MN-major.
fn argument(
    cx: &mut Context,
    op: Op,
    operand: usize,
    location: &Location,
    index: u32,
) -> Result<(Vec<Operand>, bool)> {
    let (mma, b) = (&cx.plan.mmas[&op], &mut *cx.b);
    let (shape, fragments) = (&mma.operands[operand], &mma.fragments[operand]);
    let (offset, shared) = match location {
        Location::Shared(offset, shared) => (*offset, shared),
        Location::Registers(elements) => {
            let packed = (4 / mma.element_bytes()).ilog2() as usize;
            let group = [&shape.k[..packed], &[shape.mn[3], shape.k[packed + 2]]].concat();
            let words = operand_words(b, mma.element, (elements, fragments), index, &group);
            return Ok((words.into_iter().map(|word| b.in_register(Class::B32, word)).collect(), false));
        }
    };
    let mn_bits = if operand == A { WGMMA_ROWS.ilog2() as usize } else { mma.wgmma_n_bits };
    let found = mma
        .descriptor(operand, mn_bits, shared)
        .ok_or_else(|| cx.m.error(op, "no descriptor fits an operand's buffer"))?;
    // The four warps of a warpgroup find their own rows.
    let own_rows = if operand == A { shape.mn[4] | shape.mn[5] } else { 0 };
    let own = cx.threads.warp_part(b, fragments, |bit| shared.plain_offset(bit & !own_rows) / 16);
    let base = b.shared_base();
    let base = b.and(U32, base, DESCRIPTOR_ADDRESS_MASK);
    let [base, offset] = [base, offset].map(|bytes| sixteenth(b, bytes));
    let start = b.add(U32, base, own);
    let start = b.add(U32, start, offset);
    let low = b.add(U32, start, shared.plain_offset(index) / 16 + ((found.leading_bytes / 16) << 16));
    let high = (found.stride_bytes / 16) | ((8 - shared.span().ilog2()) << 30);
    Ok((vec![b.join(Class::B64, low, high)], found.is_mn_major))
}

/// The instructions of one slice, K outermost.
fn instructions(cx: &mut Context, op: Op, locations: &[Location], slice: KSlice) -> Result<Vec<Instruction>> {
    let (m, mma) = (cx.m, &cx.plan.mmas[&op]);
    let [a_type, b_type] =
        [m.signedness(op), m.rhs_signedness(op)].map(|signedness| core_type(mma.element, signedness));
    let (n, acc) = (1 << mma.wgmma_n_bits, core_type(m.scalar_type(m.result(op)), Signedness::Signed));
    let mut instructions = Vec::new();
    for k in (0..1 << slice.k_bits).step_by(1 << mma.instruction_k_bits()) {
        for corner in subsets(mma.wgmma_corners()) {
            let index =
                |operand: usize| mma.operands[operand].from_acc.apply(corner) | slice.index(mma, operand, k);
            let (a, transpose_a) = argument(cx, op, A, &locations[A], index(A))?;
            let (b, transpose_b) = argument(cx, op, B, &locations[B], index(B))?;
            let shape = Wgmma { n, a: a_type, b: b_type, acc, transpose_a, transpose_b };
            instructions.push(Instruction { shape, corner, a, b: b[0], starts_slice: k == 0 });
        }
    }
    Ok(instructions)
}

/// Issues one commit group.
fn issue<'i>(
    b: &mut Builder,
    mma: &PlacedMma,
    instructions: impl Iterator<Item = &'i Instruction>,
    variables: &[Operand],
    overwrites: bool,
) {
    let (per_variable, registers) = (mma.acc.per_thread() / variables.len(), mma.wgmma_registers());
    b.wgmma_fence();
    for instruction in instructions {
        let elements = members(instruction.corner, &registers).step_by(per_variable);
        let accumulator: Vec<Operand> =
            elements.map(|index| variables[mma.acc.register_of(index) / per_variable]).collect();
        b.wgmma(
            instruction.shape,
            &accumulator,
            &instruction.a,
            instruction.b,
            !(overwrites && instruction.starts_slice),
        );
    }
    b.wgmma_commit();
}
