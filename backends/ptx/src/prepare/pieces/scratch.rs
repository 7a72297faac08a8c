//! Stored tiles: in global scratch, or in a cluster, in registers.

use tegula_ir::ScalarType::{F4E2M1FN, F32, I4, I8, I64};
use tegula_ir::{
    Attr, Dense, Element, Global, Number, Op, OpKind, Role, ScalarType, Signedness, Type, Value, Visibility,
};

use super::context::{Context, Home};
use super::piece::Piece;

const ALIGNMENT: u64 = 128;

pub(super) struct Scratch {
    /// Follows every access to it so far, and every late load. Each loop and branch carries it.
    pub token: Value,
    /// Buffers are allocated before this op, which comes first in the entry.
    pub anchor: Op,
    pub bytes: u64,
}

/// Memory holds no pointers, and nothing that pointers cannot name.
fn stored_type(element: Element) -> ScalarType {
    match element.storage() {
        _ if element.pointee().is_some() => I64,
        F4E2M1FN => F32,
        I4 => I8,
        other => other,
    }
}

/// Room for `tile`.
pub(super) fn allocate(cx: &mut Context, tile: Value) -> Value {
    let (element, count) = (stored_type(cx.old.element(tile)), cx.old.element_count(tile) as u64);
    let (ty, attrs) =
        (cx.w.m.tile_type(&[], Element::pointer(element)), [Attr::Count(count), Attr::Alignment(ALIGNMENT)]);
    let op = cx.w.m.insert_new(cx.scratch.anchor, OpKind::Alloca, &[], &attrs, &[ty]);
    cx.w.m.copy_place(cx.w.place, op);
    cx.scratch.bytes += count * element.bytes() as u64;
    cx.w.m.result(op)
}

/// Stores `value`, which is `piece` of `tile`, where the users of `tile` will look for it.
pub(super) fn keep(cx: &mut Context, tile: Value, piece: &Piece, value: Value) {
    if cx.spread.is_some() {
        cx.homes.insert(tile, Home::Held(piece.clone(), value));
    } else if cx.demands.needed.contains(&tile) {
        let buffer = allocate(cx, tile);
        cx.homes.insert(tile, Home::Scratch { buffer, spare: None });
        write(cx, buffer, piece, value);
    }
}

fn pointers(cx: &mut Context, buffer: Value, piece: &Piece, shape: &[usize]) -> Value {
    let (starts, offsets) = (cx.w.spread(buffer, shape), cx.w.numbers(piece, piece.all(), shape));
    cx.w.binary(OpKind::Offset, starts, offsets)
}

/// `value` in the type in which it is stored.
pub(super) fn storable(cx: &mut Context, value: Value) -> Value {
    let (element, shape) = (cx.w.m.element(value), cx.w.shape(value));
    match element.storage() {
        _ if element.pointee().is_some() => cx.w.convert(OpKind::PtrToInt, value, I64),
        F4E2M1FN => cx.w.convert(OpKind::FToF, value, F32),
        I4 => cx.w.tile(OpKind::ExtI, &[value], &[Signedness::Signed.into()], &shape, I8),
        _ => value,
    }
}

pub(super) fn write(cx: &mut Context, buffer: Value, piece: &Piece, value: Value) {
    let (stored, shape) = (storable(cx, value), cx.w.shape(value));
    let pointers = pointers(cx, buffer, piece, &shape);
    let store = cx.w.op(
        OpKind::StorePtr,
        &[&[pointers], &[stored], &[], &[cx.scratch.token]],
        &[],
        &[Type::TOKEN],
        &[],
    );
    cx.scratch.token = cx.w.m.result(store);
}

/// A piece of `tile` from `buffer`, in the type in which it is stored. Gives the load.
fn load(cx: &mut Context, buffer: Value, tile: Value, piece: &Piece) -> Op {
    let shape = piece.shape(cx.old.shape(tile));
    let (pointers, ty) =
        (pointers(cx, buffer, piece, &shape), cx.w.m.tile_type(&shape, stored_type(cx.old.element(tile))));
    cx.w.op(OpKind::LoadPtr, &[&[pointers]], &[], &[ty, Type::TOKEN], &[])
}

/// A piece of `tile` from scratch, in the type in which it is stored.
pub(super) fn read_as_stored(cx: &mut Context, buffer: Value, tile: Value, piece: &Piece) -> Value {
    let load = load(cx, buffer, tile, piece);
    cx.w.m.set_group(load, Role::Token, &[cx.scratch.token]);
    cx.scratch.token = cx.w.m.results(load)[1];
    cx.w.m.result(load)
}

/// The inverse of [`storable`].
pub(super) fn restore(cx: &mut Context, stored: Value, element: Element) -> Value {
    match element.storage() {
        _ if element.pointee().is_some() => cx.w.convert(OpKind::IntToPtr, stored, element),
        F4E2M1FN => cx.w.convert(OpKind::FToF, stored, element),
        I4 => cx.w.convert(OpKind::TruncI, stored, element),
        _ => stored,
    }
}

/// A piece of a constant whose elements differ, from a global that holds them.
pub(super) fn read_constant(cx: &mut Context, tile: Value, elements: &Dense, piece: &Piece) -> Value {
    let stored = stored_type(elements.element().into());
    let widen = |bits| match Number::from_bits(elements.element(), bits).as_f64() {
        Some(number) if stored != elements.element() => Number::from_f64(stored, number).bits,
        _ => bits,
    };
    let table = Dense::new(stored, elements.stored().map(widen));
    let is_same = |global: &&Global| {
        global.constant && global.visibility == Visibility::Private && global.value == table
    };
    let name = cx.w.m.globals().iter().find(is_same).map(|global| global.name.clone()).unwrap_or_else(|| {
        let mut name = format!("constant{}", tile.index());
        while cx.w.m.global(&name).is_some() || cx.w.m.entry(&name).is_some() {
            name.push('_');
        }
        let ty = cx.w.m.tile_type(&[cx.old.element_count(tile)], stored);
        let global = cx.w.m.add_global(Global::new(&name, ty, table.clone()));
        (global.constant, global.visibility, global.alignment) = (true, Visibility::Private, ALIGNMENT);
        global.name.clone()
    });
    let buffer = cx.w.tile(OpKind::GetGlobal, &[], &[Attr::Symbol(name)], &[], Element::pointer(stored));
    let load = load(cx, buffer, tile, piece);
    restore(cx, cx.w.m.result(load), cx.old.element(tile))
}
