//! Constants, and the ops that rearrange a tile.

use tegula_ir::{Assumption, Dense, Module, Op, OpKind, ScalarType, Value};
use tegula_passes::analysis::flow::{index_bits, result_map, source_map};
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::BitMap;

use super::context::Context;
use super::elementwise::{by_steps, elementwise};
use super::windows::decode;
use super::{Result, Tile, conversions};
use crate::scalar;
use crate::thread::Ty::{U16, U32, U64};
use crate::thread::{Access, Class, Cmp, Operand};

/// The result of `op` in `layout`, from its operands in whichever layouts that takes.
pub(super) fn evaluate(cx: &mut Context, op: Op, layout: &Layout) -> Result<Tile> {
    let m = cx.m;
    let result = m.result(op);
    match m.kind(op) {
        OpKind::Constant => {
            let dense = m.dense(op).ok_or_else(|| m.error(op, "it has no value"))?;
            Ok(constant(cx, dense, layout))
        }
        OpKind::Iota => {
            let positions = cx.threads.positions(cx.b, layout, &BitMap::dropping(layout.all(), 0));
            Ok(by_steps(cx, result, layout, |cx, at| {
                Ok(scalar::narrowed(cx.b, m.scalar_type(result), positions[at]))
            })?)
        }
        OpKind::Assume if m.element_count(result) == 1 && m.scalar_type(result).is_integer() => {
            let (element, ones) = (sourced(cx, op, 0, layout)?[0], promised_ones(m, op));
            Ok([cx.b.assuming(element, ones)].into())
        }
        OpKind::Assume | OpKind::Reshape | OpKind::Permute | OpKind::Broadcast => sourced(cx, op, 0, layout),
        OpKind::Cat => {
            let top = index_bits(m, result).beyond(&index_bits(m, m.operands(op)[0]));
            let parts = [sourced(cx, op, 1, layout)?, sourced(cx, op, 0, layout)?];
            Ok(overlay(cx, result, layout, top, top.into(), parts))
        }
        OpKind::Insert => {
            let (slices, chosen) = chosen_slice(cx, op, result, m.operands(op)[0]);
            let parts = [sourced(cx, op, 0, layout)?, sourced(cx, op, 1, layout)?];
            Ok(overlay(cx, result, layout, slices, chosen, parts))
        }
        OpKind::Pack | OpKind::Unpack => split_into_pieces(cx, op, layout),
        _ => elementwise(cx, op, layout),
    }
}

/// The bits that an `assume` of a scalar leaves open.
fn promised_ones(m: &Module, op: Op) -> u64 {
    match m.assumption(op) {
        Some(&Assumption::Bounded { lower: Some(0..), upper }) => {
            let highest =
                upper.map_or(u64::MAX, |upper| upper as u64).min(m.scalar_type(m.result(op)).mask() >> 1);
            (highest + 1).next_power_of_two() - 1
        }
        _ => u64::MAX,
    }
}

fn constant(cx: &mut Context, dense: &Dense, layout: &Layout) -> Tile {
    let element = dense.element();
    if dense.is_splat() || layout.register_mask() == layout.all() {
        return layout.slots().map(|slot| scalar::constant(element, dense.bits(slot as usize))).collect();
    }
    let width = element.bytes();
    let bytes: Vec<u8> = dense.stored().flat_map(|bits| bits.to_le_bytes().into_iter().take(width)).collect();
    let table = cx.b.constant_bytes(&bytes, 16);
    let (table, first) = (cx.b.global_address(table), cx.threads.part(cx.b, layout, |bit| bit));
    let offset = cx.b.mul_wide(U32, first, width);
    let own = cx.b.add(U64, table, offset);
    let stored = if element.bits() == 4 { ScalarType::I8 } else { element };
    let load = |slot: u32| {
        let address = cx.b.add(U64, own, slot as usize * width);
        let loaded = cx.b.ld(Access { read_only: true, ..Access::GLOBAL }, 8 * width as u32, 1, address);
        decode(cx.b, stored, &loaded, 1)[0]
    };
    layout.slots().map(load).collect()
}

/// For each element of the result, the one of operand `which` that it comes from.
fn sourced(cx: &mut Context, op: Op, which: usize, layout: &Layout) -> Result<Tile> {
    let operand = cx.m.operands(op)[which];
    let map = source_map(cx.m, op, operand).ok_or_else(|| cx.m.error(op, "its shapes do not fit"))?;
    let source_layout = layout.map(&map);
    let source = cx.get(operand, &source_layout)?;
    Ok(layout.slots().map(|slot| source[source_layout.register_of(map.apply(slot))]).collect())
}

/// The index bits that number the slices of `whole`, and their value in the slice that `op` names.
fn chosen_slice(cx: &mut Context, op: Op, whole: Value, part: Value) -> (u32, Operand) {
    let m = cx.m;
    let bits = index_bits(m, whole);
    let (slices, mut chosen) = (bits.beyond(&index_bits(m, part)), Operand::ZERO);
    for (&index, dim) in m.indices(op).iter().zip(bits.dims()).filter(|(_, dim)| *dim & slices != 0) {
        let number = cx.scalar(index);
        let number = scalar::extend(cx.b, m.scalar_type(index), number, U32);
        let placed = cx.b.shl(U32, number, (dim & slices).trailing_zeros());
        let placed = cx.b.and(U32, placed, dim & slices);
        chosen = cx.b.or(U32, chosen, placed);
    }
    (slices, chosen)
}

/// The first of `parts` where an element's index has `chosen` in the bits of `mask`, the second elsewhere.
fn overlay(
    cx: &mut Context,
    tile: Value,
    layout: &Layout,
    mask: u32,
    chosen: Operand,
    parts: [Tile; 2],
) -> Tile {
    let (class, own) =
        (scalar::class_of(cx.m.element(tile)), cx.threads.part(cx.b, layout, |bit| bit & mask));
    let wanted = cx.b.xor(U32, chosen, own);
    let pick = |(at, slot): (usize, u32)| {
        let is_chosen = cx.b.setp(Cmp::Eq, U32, wanted, slot & mask);
        cx.b.selp(class, is_chosen, parts[0][at], parts[1][at])
    };
    layout.slots().enumerate().map(pick).collect()
}

pub(super) fn extract(cx: &mut Context, op: Op) -> Result {
    let m = cx.m;
    let (source, result, mut layout) = (m.operands(op)[0], m.result(op), cx.partition.layouts.working[&op]);
    let element = m.scalar_type(result);
    let (slices, chosen) = chosen_slice(cx, op, source, result);
    let part = layout.map(&BitMap::dropping(layout.all(), slices));
    let mut elements = cx.get(source, &layout)?;
    let in_registers = slices & layout.register_mask();
    elements =
        conversions::select_registers(cx, element, &elements, layout.register_mask(), in_registers, chosen);
    if slices != in_registers {
        let (own, wanted) = (
            cx.threads.part(cx.b, &layout, |bit| bit & slices),
            cx.b.and(U32, chosen, slices & !in_registers),
        );
        let has_it = cx.b.setp(Cmp::Eq, U32, own, wanted);
        let is_first = cx.threads.is_first_holder(cx.b, &layout);
        let writes = cx.b.and(Class::Pred, has_it, is_first);
        layout = cx.layout(result);
        elements = conversions::exchange(cx, element, &elements, &part, &layout, writes);
    } else {
        layout = part;
    }
    cx.define(result, &layout, elements);
    Ok(())
}

/// A `pack` or `unpack` whose result has as many elements as its source, or more.
fn split_into_pieces(cx: &mut Context, op: Op, layout: &Layout) -> Result<Tile> {
    let m = cx.m;
    let (from, to) = (m.scalar_type(m.operands(op)[0]), m.scalar_type(m.result(op)));
    let wholes = sourced(cx, op, 0, layout)?;
    let pieces = cx.threads.positions(
        cx.b,
        layout,
        &BitMap::dropping(layout.all(), layout.all() & !(from.bits() / to.bits() - 1)),
    );
    let piece = |(&whole, piece): (&Operand, Operand)| {
        let ty = if from.bits() == 64 { U64 } else { U32 };
        let whole = match from.bits() {
            1 => cx.b.selp(U32, whole, 1, 0),
            ..=16 => cx.b.cvt(U32, U16, whole),
            _ => whole,
        };
        let distance = cx.b.mul(U32, piece, to.bits());
        let shifted = cx.b.shr(ty, whole, distance);
        let masked = cx.b.and(ty, shifted, to.mask());
        scalar::narrowed(cx.b, to, masked)
    };
    Ok(wholes.iter().zip(pieces).map(piece).collect())
}

/// A `pack` or `unpack` whose result has fewer elements than its source.
pub(super) fn merge_pieces(cx: &mut Context, op: Op) -> Result {
    let m = cx.m;
    let (source, result, layout) = (m.operands(op)[0], m.result(op), cx.partition.layouts.working[&op]);
    let map = result_map(m, op).ok_or_else(|| m.error(op, "its shapes do not fit"))?;
    let (from, to, pieces) = (m.scalar_type(source), m.scalar_type(result), cx.get(source, &layout)?);
    let class = scalar::class_of(to);
    let merge = |pieces: &[Operand]| {
        pieces.iter().enumerate().fold(Operand::ZERO, |whole, (at, &piece)| {
            let piece = scalar::to_bits(cx.b, from, piece);
            let piece = cx.b.cvt(class.unsigned(), U16, piece);
            let placed = cx.b.shl(class.unsigned(), piece, at as u32 * from.bits());
            cx.b.or(class, whole, placed)
        })
    };
    let wholes = pieces.chunks(map.dropped() as usize + 1).map(merge).collect();
    cx.define(result, &layout.map(&map), wholes);
    Ok(())
}
