//! Scans, in any layout.
//!
//! The bits of the axis are taken from the lowest up, in runs that are all registers, all lanes or all warps.
//! Each run finds what precedes an element inside it and hands the run's total to the next; then those prefixes
//! are applied from the top down. The identity is never used: that nothing precedes is a predicate.

use tegula_passes::analysis::flow::index_bits;
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{BitMap, compress, ones, subsets};

use super::Result;
use super::context::Context;
use super::conversions::lane_bit;
use super::fold::{Fold, Tuple};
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

pub(super) fn scan(cx: &mut Context, fold: &mut Fold) -> Result {
    let m = cx.m;
    let layout = cx.partition.layouts.working[&fold.op];
    let tuples = fold.tuples(cx, &layout)?;
    let axis = index_bits(m, m.result(fold.op)).dim(m.dim(fold.op));
    let scanned = match lowest_run(cx, fold, &tuples, &layout, axis)? {
        None => tuples,
        Some((run, outer)) => {
            let mut scanned = Vec::with_capacity(tuples.len());
            for (at, (inner, tuple)) in run.prefixes.into_iter().zip(tuples).enumerate() {
                // This repeats the run's own running total, which value numbering has at hand.
                let within = joined(cx, fold, inner, Some(Prefix { tuple, exists: Operand::TRUE }))?;
                let before = outer[compress(at as u32, !run.registers) as usize].clone();
                scanned.extend(joined(cx, fold, before, within)?.map(|whole| whole.tuple));
            }
            scanned
        }
    };
    fold.define_tuples(cx, &layout, &scanned);
    Ok(())
}

/// The lowest run of `axis`, and what precedes each of its totals.
fn lowest_run(
    cx: &mut Context,
    fold: &mut Fold,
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
            run_of_registers(cx, fold, tuples, layout.register_of(bits) as u32)?
        }
        _ if kind == layout.lane_mask() => run_of_lanes(cx, fold, tuples, layout, bits)?,
        _ => run_of_warps(cx, fold, tuples, layout, bits)?,
    };
    let map = BitMap::dropping(layout.all(), bits);
    let outer = match lowest_run(cx, fold, &run.totals, &layout.map(&map), map.apply(axis))? {
        None => vec![None; run.totals.len()],
        Some((next, further)) => {
            let join = |(at, inner)| {
                joined(cx, fold, further[compress(at as u32, !next.registers) as usize].clone(), inner)
            };
            next.prefixes.iter().cloned().enumerate().map(join).collect::<Result<_>>()?
        }
    };
    Ok(Some((run, outer)))
}

fn joined(
    cx: &mut Context,
    fold: &mut Fold,
    earlier: Option<Prefix>,
    later: Option<Prefix>,
) -> Result<Option<Prefix>> {
    let (Some(earlier), Some(later)) = (&earlier, &later) else { return Ok(earlier.or(later)) };
    let both = fold.combine(cx, &earlier.tuple, &later.tuple)?;
    let with_earlier = fold.select_tuple(cx, later.exists, &both, &earlier.tuple);
    let tuple = fold.select_tuple(cx, earlier.exists, &with_earlier, &later.tuple);
    Ok(Some(Prefix { tuple, exists: cx.b.or(Class::Pred, earlier.exists, later.exists) }))
}

fn run_of_registers(cx: &mut Context, fold: &mut Fold, tuples: &[Tuple], registers: u32) -> Result<Run> {
    let flip = if cx.m.reverse(fold.op) { registers } else { 0 };
    let mut run = Run { registers, prefixes: vec![None; tuples.len()], totals: Vec::new() };
    for first in subsets((tuples.len() as u32 - 1) & !registers) {
        let mut total = None;
        for at in subsets(registers).map(|member| (first | member ^ flip) as usize) {
            run.prefixes[at] = total.clone();
            total =
                joined(cx, fold, total, Some(Prefix { tuple: tuples[at].clone(), exists: Operand::TRUE }))?;
        }
        run.totals.extend(total.map(|total| total.tuple));
    }
    Ok(run)
}

fn run_of_lanes(
    cx: &mut Context,
    fold: &mut Fold,
    tuples: &[Tuple],
    layout: &Layout,
    bits: u32,
) -> Result<Run> {
    let mut run = Run { registers: 0, prefixes: vec![None; tuples.len()], totals: tuples.to_vec() };
    for lane in ones(bits).map(|bit| lane_bit(layout, bit)) {
        let is_set = cx.threads.has_bit(cx.b, lane);
        let is_later = if cx.m.reverse(fold.op) { cx.b.not(Class::Pred, is_set) } else { is_set };
        for (total, prefix) in run.totals.iter_mut().zip(&mut run.prefixes) {
            let other;
            (*total, other) = fold.butterfly(cx, total, lane, is_later)?;
            *prefix = joined(cx, fold, Some(Prefix { tuple: other, exists: is_later }), prefix.take())?;
        }
    }
    Ok(run)
}

/// Every warp gets all the warps' totals, scans them, and picks what precedes its own.
fn run_of_warps(
    cx: &mut Context,
    fold: &mut Fold,
    tuples: &[Tuple],
    layout: &Layout,
    bits: u32,
) -> Result<Run> {
    let gathered = layout.gathering(bits);
    let all = fold.convert_tuples(cx, tuples, layout, &gathered);
    let run = run_of_registers(cx, fold, &all, gathered.register_of(bits) as u32)?;
    let filled: Vec<Tuple> = run
        .prefixes
        .into_iter()
        .zip(all)
        .map(|(prefix, own)| prefix.map_or(own, |prefix| prefix.tuple))
        .collect();
    let is_first = cx.threads.holds(cx.b, layout, bits, if cx.m.reverse(fold.op) { bits } else { 0 });
    let exists = cx.b.not(Class::Pred, is_first);
    let prefixes = fold
        .convert_tuples(cx, &filled, &gathered, layout)
        .into_iter()
        .map(|tuple| Some(Prefix { tuple, exists }));
    Ok(Run { registers: 0, prefixes: prefixes.collect(), totals: run.totals })
}
