//! Scans, in any layout.
//!
//! The bits of the axis are taken from the lowest up, in runs that are all registers, all lanes or all warps.
//! Each run finds what precedes an element inside it and hands the run's total to the next; then those prefixes
//! are applied from the top down. The identity is never used: that nothing precedes is a predicate.

use tegula_ir::Op;
use tegula_passes::analysis::flow::index_bits;
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{BitMap, compress, ones, subsets};

use super::convert::lane_bit;
use super::reduce::Tuple;
use super::{Lowerer, Result};
use crate::thread::{Class, Operand};

/// The combination of some elements, which means something only where `exists` holds.
#[derive(Clone)]
struct Prefix {
    tuple: Tuple,
    exists: Operand,
}

/// One run of bits, as it left the elements of its layout.
struct Run {
    /// The run's bits among those that number the registers.
    registers: u32,
    prefixes: Vec<Option<Prefix>>,
    totals: Vec<Tuple>,
}

impl Lowerer<'_> {
    pub(super) fn scan(&mut self, op: Op) -> Result {
        let m = self.m;
        let layout = self.role.working[&op];
        let tuples = self.tuples(op, &layout)?;
        let axis = index_bits(m, m.result(op)).dim(m.dim(op));
        let scanned = match self.run(op, &tuples, &layout, axis)? {
            None => tuples,
            Some((run, outer)) => {
                let mut scanned = Vec::with_capacity(tuples.len());
                for (at, (inner, tuple)) in run.prefixes.into_iter().zip(tuples).enumerate() {
                    // This repeats the run's own running total, which value numbering has at hand.
                    let within = self.joined(op, inner, Some(Prefix { tuple, exists: Operand::TRUE }))?;
                    let before = outer[compress(at as u32, !run.registers) as usize].clone();
                    scanned.extend(self.joined(op, before, within)?.map(|whole| whole.tuple));
                }
                scanned
            }
        };
        self.define_tuples(op, &layout, &scanned);
        Ok(())
    }

    /// The lowest run of `axis`, and what precedes each of its totals.
    fn run(
        &mut self,
        op: Op,
        tuples: &[Tuple],
        layout: &Layout,
        axis: u32,
    ) -> Result<Option<(Run, Vec<Option<Prefix>>)>> {
        let Some(lowest) = ones(axis).next() else { return Ok(None) };
        let kind = [layout.register_mask(), layout.lane_mask()]
            .into_iter()
            .find(|kind| kind & lowest != 0)
            .unwrap_or(layout.warp_mask());
        let bits: u32 = ones(axis).take_while(|bit| bit & kind != 0).sum();
        let run = match kind {
            _ if kind == layout.register_mask() => {
                self.run_of_registers(op, tuples, layout.register_of(bits) as u32)?
            }
            _ if kind == layout.lane_mask() => self.run_of_lanes(op, tuples, layout, bits)?,
            _ => self.run_of_warps(op, tuples, layout, bits)?,
        };
        let map = BitMap::dropping(layout.all(), bits);
        let outer = match self.run(op, &run.totals, &layout.map(&map), map.apply(axis))? {
            None => vec![None; run.totals.len()],
            Some((next, further)) => {
                let join = |(at, inner)| {
                    self.joined(op, further[compress(at as u32, !next.registers) as usize].clone(), inner)
                };
                next.prefixes.iter().cloned().enumerate().map(join).collect::<Result<_>>()?
            }
        };
        Ok(Some((run, outer)))
    }

    fn joined(&mut self, op: Op, earlier: Option<Prefix>, later: Option<Prefix>) -> Result<Option<Prefix>> {
        let (Some(earlier), Some(later)) = (&earlier, &later) else { return Ok(earlier.or(later)) };
        let both = self.combine(op, &earlier.tuple, &later.tuple)?;
        let with_earlier = self.select_tuple(op, later.exists, &both, &earlier.tuple);
        let tuple = self.select_tuple(op, earlier.exists, &with_earlier, &later.tuple);
        Ok(Some(Prefix { tuple, exists: self.b.or(Class::Pred, earlier.exists, later.exists) }))
    }

    fn run_of_registers(&mut self, op: Op, tuples: &[Tuple], registers: u32) -> Result<Run> {
        let flip = if self.m.reverse(op) { registers } else { 0 };
        let mut run = Run { registers, prefixes: vec![None; tuples.len()], totals: Vec::new() };
        for first in subsets((tuples.len() as u32 - 1) & !registers) {
            let mut total = None;
            for at in subsets(registers).map(|member| (first | member ^ flip) as usize) {
                run.prefixes[at] = total.clone();
                total = self.joined(
                    op,
                    total,
                    Some(Prefix { tuple: tuples[at].clone(), exists: Operand::TRUE }),
                )?;
            }
            run.totals.extend(total.map(|total| total.tuple));
        }
        Ok(run)
    }

    fn run_of_lanes(&mut self, op: Op, tuples: &[Tuple], layout: &Layout, bits: u32) -> Result<Run> {
        let mut run = Run { registers: 0, prefixes: vec![None; tuples.len()], totals: tuples.to_vec() };
        for lane in ones(bits).map(|bit| lane_bit(layout, bit)) {
            let is_set = self.has_thread_bit(lane);
            let is_later = if self.m.reverse(op) { self.b.not(Class::Pred, is_set) } else { is_set };
            for (total, prefix) in run.totals.iter_mut().zip(&mut run.prefixes) {
                let other;
                (*total, other) = self.butterfly(op, total, lane, is_later)?;
                *prefix = self.joined(op, Some(Prefix { tuple: other, exists: is_later }), prefix.take())?;
            }
        }
        Ok(run)
    }

    /// Every warp gets all the warps' totals, scans them, and picks what precedes its own.
    fn run_of_warps(&mut self, op: Op, tuples: &[Tuple], layout: &Layout, bits: u32) -> Result<Run> {
        let gathered = layout.gathering(bits);
        let all = self.convert_tuples(op, tuples, layout, &gathered);
        let run = self.run_of_registers(op, &all, gathered.register_of(bits) as u32)?;
        let filled: Vec<Tuple> = run
            .prefixes
            .into_iter()
            .zip(all)
            .map(|(prefix, own)| prefix.map_or(own, |prefix| prefix.tuple))
            .collect();
        let is_first = self.holds(layout, bits, if self.m.reverse(op) { bits } else { 0 });
        let exists = self.b.not(Class::Pred, is_first);
        let prefixes = self
            .convert_tuples(op, &filled, &gathered, layout)
            .into_iter()
            .map(|tuple| Some(Prefix { tuple, exists }));
        Ok(Run { registers: 0, prefixes: prefixes.collect(), totals: run.totals })
    }
}
