//! Where each MMA finds its operands and keeps its accumulator.

use std::ops::Deref;

use rustc_hash::FxHashMap;
use tegula_ir::{Op, OpKind, Role, Value};
use tegula_passes::analysis::flow::{carried_args, giver, sole_user};
use tegula_passes::layout::bits::{Bits, ones};
use tegula_passes::layout::shared::SharedLayout;

use super::engines::{A, B, Engine};
use super::partition::Partition;
use super::request::Request;
use super::staging::Staging;
use super::tiled_mma::{TiledMma, TiledMmas};
use crate::target::BUFFER_ALIGNMENT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A pipeline stage, where the producer has put it.
    Stage,
    /// The threads have its fragments, or work them out.
    Registers,
    /// Shared memory to which the threads write it first, with rows along K or along M or N.
    Scratch { is_mn_major: bool },
}

#[derive(Clone, Debug)]
pub struct PlacedMma {
    tiled: TiledMma,
    pub sources: [Source; 2],
    /// Whether `wgmma` updates the very registers that hold its `acc` operand, and so need not wait for it.
    pub is_in_place: bool,
}

pub type PlacedMmas = FxHashMap<Op, PlacedMma>;

impl Deref for PlacedMma {
    type Target = TiledMma;

    fn deref(&self) -> &TiledMma {
        &self.tiled
    }
}

impl PlacedMma {
    pub fn scratch_operands(&self) -> impl Iterator<Item = usize> {
        [A, B].into_iter().filter(|&operand| matches!(self.sources[operand], Source::Scratch { .. }))
    }

    pub fn uses_scratch(&self) -> bool {
        self.scratch_operands().next().is_some()
    }

    /// The fewest bits of K that a slice of the operands in scratch may have.
    pub fn least_k_bits(&self) -> usize {
        if self.engine() == Engine::Scalar { 0 } else { self.instruction_k_bits() }
    }

    /// The buffer for the lowest `k_bits` of K of an operand that passes through scratch.
    pub fn scratch_layout(&self, operand: usize, k_bits: usize) -> SharedLayout {
        let (k, all) = (&self.operands[operand].k, self.fragments[operand].all());
        let others = all & !k.iter().sum::<u32>() & !self.fragments[operand].block();
        let (inner, outer): (Bits, Bits) = if self.sources[operand] == (Source::Scratch { is_mn_major: true })
        {
            let mn: u32 = self.operands[operand].mn.iter().sum();
            (ones(others & mn).collect(), k[..k_bits].iter().copied().chain(ones(others & !mn)).collect())
        } else {
            (k[..k_bits].into(), ones(others).collect())
        };
        SharedLayout::swizzled(all, &inner, &outer, self.element_bytes())
    }

    /// The size of that buffer, with its padding.
    pub fn operand_bytes(&self, operand: usize, k_bits: usize) -> u32 {
        self.scratch_layout(operand, k_bits).bytes().next_multiple_of(BUFFER_ALIGNMENT)
    }

    /// The same for all operands that need one.
    pub fn scratch_bytes(&self, k_bits: usize) -> u32 {
        self.scratch_operands().map(|operand| self.operand_bytes(operand, k_bits)).sum()
    }
}

fn source(r: &Request, consumer: &Partition, mma: &TiledMma, operand: usize) -> Source {
    let (shape, layout) = (&mma.operands[operand], consumer.layouts.tiles.get(&mma.operands[operand].value));
    let has_fragments = match layout {
        Some(layout) => mma.takes_registers(operand) && layout.covers(&mma.fragments[operand]),
        None => mma.rematerialises_fragments(operand, r.target.tuned),
    };
    // Rows run along the dimension in which threads hold neighbours, or else lanes do, where the engine can transpose.
    let can_transpose = (mma.element_bytes() == 2 || mma.engine() == Engine::Scalar) && shape.mn.len() >= 4;
    let is_mn_major = layout.filter(|_| can_transpose).is_some_and(|layout| {
        let run =
            |bits: &[u32]| bits.iter().take(3).take_while(|&bit| bit & layout.register_mask() != 0).count();
        let has_lanes = |bits: &[u32]| bits.contains(&layout.lanes()[0]);
        (run(&shape.mn), has_lanes(&shape.mn)) > (run(&shape.k), has_lanes(&shape.k))
    });
    if has_fragments { Source::Registers } else { Source::Scratch { is_mn_major } }
}

/// Whether `value` is in registers that can be assigned: those of a loop, a branch or another `wgmma`.
fn is_in_variables(r: &Request, consumer: &Partition, mmas: &TiledMmas, value: Value) -> bool {
    let (m, layout) = (r.m, |value: &Value| consumer.layouts.tiles.get(value));
    giver(m, value).is_some_and(|op| match m.kind(op) {
        OpKind::If | OpKind::Loop => true,
        // A result shares the variables of its argument, if their layouts agree.
        OpKind::For => {
            let mut pairs = m.results(op).iter().zip(carried_args(m, op));
            pairs.all(|(result, arg)| {
                *result != value || layout(arg).is_none_or(|own| Some(own) == layout(result))
            })
        }
        _ => mmas
            .get(&op)
            .is_some_and(|mma| mma.is_wgmma() && !mma.promotes && layout(&value) == Some(&mma.acc)),
    })
}

pub fn place(r: &Request, mmas: &TiledMmas, staging: &Staging, consumer: &Partition) -> PlacedMmas {
    let m = r.m;
    let place = |(&op, mma): (&Op, &TiledMma)| {
        let sources = [A, B].map(|operand| match staging.feeds_in_place(op, operand) {
            true => Source::Stage,
            false => source(r, consumer, mma, operand),
        });
        let acc = m.operand(op, Role::Acc);
        let is_in_place = mma.is_wgmma()
            && !mma.promotes
            && sole_user(m, acc).is_some()
            && m.def_region(acc) == m.parent(op)
            && consumer.layouts.tiles.get(&acc) == Some(&mma.acc)
            && is_in_variables(r, consumer, mmas, acc);
        (op, PlacedMma { tiled: mma.clone(), sources, is_in_place })
    };
    mmas.iter().map(place).collect()
}
