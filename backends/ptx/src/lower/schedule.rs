//! The loop in which a thread block works through its tile blocks.

use crate::plan::Plan;
use crate::plan::schedule::Schedule;
use tegula_ir::OpKind;

use super::{Lowerer, Result};
use crate::thread::Ty::{U32, U64};
use crate::thread::{Builder, Class, Cmp, Operand, Special};

/// With fewer tile blocks than this for each worker, dealing them out in pairs leaves too many workers idle at
/// the end, and every block runs its own.
const MIN_TILES_TO_PAIR: u32 = 8;

/// The extents of the grid of tile blocks.
pub(super) fn grid(b: &mut Builder, plan: &Plan) -> [Operand; 3] {
    [0, 1, 2].map(|axis| {
        b.special(if plan.cluster > 1 { Special::NClusterId(axis) } else { Special::NCtaId(axis) })
    })
}

fn own_point(b: &mut Builder, plan: &Plan) -> [Operand; 3] {
    [0, 1, 2]
        .map(|axis| b.special(if plan.cluster > 1 { Special::ClusterId(axis) } else { Special::CtaId(axis) }))
}

/// The place of this block's grid point in launch order, in 64 bits.
pub(super) fn launch_rank(b: &mut Builder, plan: &Plan) -> Operand {
    let ([x, y, z], [width, height, _]) = (own_point(b, plan), grid(b, plan));
    let row = b.mad(U32, z, height, y);
    let (before, x) = (b.mul_wide(U32, row, width), b.cvt(U64, U32, x));
    b.add(U64, before, x)
}

/// How many blocks of a persistent kernel work, and whether they take tile blocks in pairs.
fn workers(b: &mut Builder, plan: &Plan, is_uneven: bool) -> (Operand, Operand) {
    let multiprocessors = b.special(Special::NSmId);
    let blocks = b.mul(U32, multiprocessors, plan.registers.resident);
    let fitting = b.div(U32, blocks, plan.cluster);
    let fitting = b.max(U32, fitting, 1);
    if !is_uneven {
        return (fitting, Operand::FALSE);
    }
    let [width, height, depth] = grid(b, plan);
    let rows = b.mul(U32, height, depth);
    let (total, enough) = (b.mul_wide(U32, rows, width), b.mul_wide(U32, fitting, MIN_TILES_TO_PAIR));
    let (pairs, total) = (b.setp(Cmp::Ge, U64, total, enough), b.cvt(U32, U64, total));
    (b.selp(U32, pairs, fitting, total), pairs)
}

/// Ends the blocks whose tile blocks others run.
pub(super) fn dismiss_idle_blocks(b: &mut Builder, plan: &Plan) {
    if let Schedule::Persistent { uneven_axis } = plan.schedule {
        let (workers, _) = workers(b, plan, uneven_axis.is_some());
        let (workers, rank) = (b.cvt(U64, U32, workers), launch_rank(b, plan));
        let is_idle = b.setp(Cmp::Ge, U64, rank, workers);
        b.exit(is_idle);
    }
}

/// Moves `point` on by `steps` in launch order. Counting by axes needs no more than 32 bits.
fn advanced(b: &mut Builder, point: [Operand; 3], steps: Operand, extents: [Operand; 3]) -> [Operand; 3] {
    let mut carry = steps;
    [0, 1, 2].map(|axis| {
        let sum = b.add(U32, point[axis], carry);
        if axis == 2 {
            return sum;
        }
        carry = b.div(U32, sum, extents[axis]);
        let whole = b.mul(U32, carry, extents[axis]);
        b.sub(U32, sum, whole)
    })
}

impl Lowerer<'_> {
    pub(super) fn run_tile_blocks(&mut self) -> Result {
        let Schedule::Persistent { uneven_axis } = self.plan.schedule else {
            self.tile_block = own_point(self.b, self.plan);
            return self.run_tile_block();
        };
        let (b, plan) = (&mut *self.b, self.plan);
        let ((workers, pairs), real) = (workers(b, plan, uneven_axis.is_some()), grid(b, plan));
        let mut extents = real;
        if let Some(axis) = uneven_axis {
            let rounded = b.add(U32, real[axis], 1);
            let half = b.shr(U32, rounded, 1);
            extents[axis] = b.selp(U32, pairs, half, real[axis]);
        }
        let rank = launch_rank(b, plan);
        let rank = b.cvt(U32, U64, rank);
        let first = if uneven_axis.is_some() {
            advanced(b, [Operand::ZERO; 3], rank, extents)
        } else {
            own_point(b, plan)
        };
        let (point, is_second) =
            (first.map(|coordinate| b.var_with(U32, coordinate)), b.var_with(Class::Pred, false));
        let is_own = self.begin_relay();
        let hazards = self.enter_loop(None);
        let open = self.b.loop_(true);
        self.b.no_unroll();
        self.tile_block = point.map(|coordinate| self.b.snapshot(coordinate));
        let mut has_second = Operand::FALSE;
        if let Some(axis) = uneven_axis {
            // Work most often grows along the axis, and the long tile blocks should start first.
            let last = self.b.sub(U32, real[axis], 1);
            let mirrored = self.b.sub(U32, last, point[axis]);
            self.tile_block[axis] = self.b.selp(U32, is_second, point[axis], mirrored);
            let differs = self.b.setp(Cmp::Ne, U32, self.tile_block[axis], point[axis]);
            has_second = self.b.and(Class::Pred, pairs, differs);
        }
        match is_own {
            Some(is_own) => self.in_turn(is_own, Self::run_tile_block)?,
            None => self.run_tile_block()?,
        }
        let steps = self.b.selp(U32, has_second, 0, workers);
        let next = advanced(self.b, point, steps, extents);
        self.b.assign_all(&point, &next);
        self.b.assign(is_second, has_second);
        let again = self.b.setp(Cmp::Lt, U32, next[2], extents[2]);
        self.b.end_loop_while(open, again);
        self.leave_loop(hazards);
        is_own.into_iter().for_each(|is_own| self.end_relay(is_own));
        Ok(())
    }

    /// A `return` from inside a region breaks out of a loop that runs once.
    fn run_tile_block(&mut self) -> Result {
        let (m, body) = (self.m, self.plan.facts.entry.body);
        if !m.walk(body).any(|op| m.kind(op) == OpKind::Return && m.parent(op) != body) {
            return self.entry_body();
        }
        let once = self.b.loop_(true);
        self.targets.tile_block = Some(once);
        self.entry_body()?;
        self.b.end_loop_while(once, false);
        Ok(())
    }
}
