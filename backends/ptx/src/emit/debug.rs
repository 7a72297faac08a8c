//! `print_tko` and `assert`.

use rustc_hash::FxHashMap;
use tegula_ir::{Module, Op, Role, Value};
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{BitMap, Bits, ones};
use tegula_passes::layout::shared::SharedLayout;

use super::context::Context;
use super::{Result, Tile, ordering, windows};
use crate::scalar::{self, Segment};
use crate::thread::Ty::U32;
use crate::thread::{Access, Builder, Class, Operand};

const SLEEP_NANOSECONDS: u32 = 1000;

/// One thread prints. Tiles reach it through scratch, in as many rounds as that takes.
pub(super) fn print(cx: &mut Context, op: Op) -> Result {
    let (m, room) = (cx.m, cx.barriers.scratch.len());
    let mut tiles = FxHashMap::default();
    for &value in m.group(op, Role::Values) {
        let order: Bits = ones(m.element_count(value) as u32 - 1).collect();
        let own = cx.partition.layouts.tiles.get(&value).copied();
        let layout = own.unwrap_or_else(|| Layout::blocked(&order, 0, cx.partition.warps));
        tiles.insert(value, (layout, cx.get(value, &layout)?));
    }
    ordering::order(cx, op);
    let segments = scalar::segments(m, op, room);
    let mut rest = &segments[..];
    while !rest.is_empty() {
        let ends = rest.iter().scan(0, |end, segment| {
            *end += scratch_bytes(m, segment);
            Some(*end)
        });
        let (round, later) = rest.split_at(ends.take_while(|&end| end <= room).count());
        print_round(cx, round, &tiles);
        rest = later;
    }
    ordering::note_access(cx, op);
    Ok(())
}

fn print_round(cx: &mut Context, segments: &[Segment], tiles: &FxHashMap<Value, (Layout, Tile)>) {
    let m = cx.m;
    let bytes = segments.iter().map(|segment| scratch_bytes(m, segment)).sum::<usize>() as u32;
    let scratch = (bytes > 0).then(|| cx.barriers.claim_scratch(cx.b, bytes));
    // For each segment, where its tile would start if all of it were there.
    let (mut origins, mut offset) = (Vec::new(), scratch.as_ref().map_or(0, |scratch| scratch.start));
    for segment in segments {
        let mut origin = Operand::ZERO;
        if let (Segment::Elements { value, range, .. }, bytes @ 1..) = (segment, scratch_bytes(m, segment)) {
            let (element, (layout, elements)) = (m.scalar_type(*value), &tiles[value]);
            let order: Bits = ones(range.len() as u32 - 1).collect();
            let shared = SharedLayout::dense(layout.all(), &order, element.bytes() as u32);
            let address = cx.b.shared_address(offset);
            windows::write_shared(cx, element, (address, &shared), layout, range.start as u32, elements);
            origin = cx.b.sub(U32, address, range.start * element.bytes());
            offset += bytes as u32;
        }
        origins.push(origin);
    }
    scratch.into_iter().for_each(|scratch| cx.barriers.publish_scratch(cx.b, scratch));
    let mut fetch = |b: &mut Builder, segment: usize, value: Value, index: Operand| {
        let element = m.scalar_type(value);
        if m.element_count(value) == 1 {
            return tiles[&value].1[0];
        }
        let address = b.mad(U32, index, element.bytes(), origins[segment]);
        let bits = b.ld(Access::SHARED, 8 * element.bytes() as u32, 1, address)[0];
        scalar::from_bits(b, element, bits)
    };
    let printer = cx.threads.is_owner(cx.b, &Layout::replicated(0, cx.partition.warps));
    scalar::print(cx.b, printer, m, segments, &mut fetch);
}

/// Each thread reports the first false element that it owns. No thread gets past a failure, or it might fault
/// before the message is out.
pub(super) fn assert(cx: &mut Context, op: Op) -> Result {
    let layout = cx.partition.layouts.working[&op];
    let conditions = cx.get(cx.m.operands(op)[0], &layout)?;
    let all_hold = conditions.iter().fold(Operand::TRUE, |all, &holds| cx.b.and(Class::Pred, all, holds));
    let fails = cx.b.not(Class::Pred, all_hold);
    cx.b.if_(fails, false);
    if !cx.partition.is_producer() {
        let positions = cx.threads.positions(cx.b, &layout, &BitMap::dropping(layout.all(), 0));
        let candidates = conditions.iter().zip(positions).rev();
        let first = candidates.fold(Operand::ZERO, |first, (&holds, at)| cx.b.selp(U32, holds, first, at));
        let owner = cx.threads.is_owner(cx.b, &layout);
        scalar::assert_fail(cx.b, owner, cx.m, op, first);
    }
    let until_reported = cx.b.loop_(false);
    cx.b.nanosleep(SLEEP_NANOSECONDS);
    cx.b.end_loop(until_reported);
    cx.b.end_if();
    if layout.register_mask() != layout.all() {
        cx.barriers.sync(cx.b);
    }
    Ok(())
}

fn scratch_bytes(m: &Module, segment: &Segment) -> usize {
    match segment {
        Segment::Elements { value, range, .. } if m.element_count(*value) > 1 => {
            (range.len() * m.scalar_type(*value).bytes()).next_multiple_of(16)
        }
        _ => 0,
    }
}
