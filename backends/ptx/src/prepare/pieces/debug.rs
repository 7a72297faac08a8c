//! `assert` and `print_tko` of large tiles.

use tegula_ir::ScalarType::I32;
use tegula_ir::scalar::printf::{self, Conversion};
use tegula_ir::{Attr, Comparison, Number, Op, OpKind, Role, Type, Value};
use tegula_passes::analysis::flow::{all_bits, index_bits};

use super::context::Context;
use super::evaluate::evaluate;
use super::piece::Piece;
use super::{Result, access, scratch};
use crate::scalar::assert_place;

/// Runs `then` if `condition` holds. It takes a token and gives one.
fn when(
    cx: &mut Context,
    condition: Value,
    token: Value,
    then: impl FnOnce(&mut Context) -> Value,
) -> Result {
    let end = |cx: &mut Context, token: Value| {
        cx.w.op(OpKind::Yield, &[&[token]], &[], &[], &[]);
        Ok(())
    };
    let taken = cx.region(&[], |cx, _| {
        let token = then(cx);
        end(cx, token)
    })?;
    let skipped = cx.region(&[], |cx, _| end(cx, token))?;
    let op = cx.w.op(OpKind::If, &[&[condition]], &[], &[Type::TOKEN], &[taken, skipped]);
    Ok(cx.w.m.result(op))
}

fn say(cx: &mut Context, format: &str, values: &[Value], token: Value) -> Value {
    let op = cx.w.op(OpKind::Print, &[values, &[token]], &[Attr::Text(format.into())], &[Type::TOKEN], &[]);
    cx.w.m.result(op)
}

fn escaped(text: &str) -> String {
    text.replace('%', "%%")
}

/// Reports the first false element by its place in the whole tile.
pub(super) fn assert(cx: &mut Context, op: Op) -> Result<()> {
    let (old, tile, token) = (cx.old, cx.old.operands(op)[0], cx.w.token());
    let (bits, (file, line)) = (index_bits(old, tile), assert_place(old, op));
    let places = vec!["%u"; bits.dims().len()].join(", ");
    let format = format!("{} at element [{places}]\n", escaped(&format!("{file}:{line}: {}", old.text(op))));
    cx.each_piece(op, tile, &[], |cx, piece, _| {
        let (holds, flat) = (evaluate(cx, tile, piece)?, [piece.element_count()]);
        let (holds, indices) = (cx.w.reshape(holds, &flat), cx.w.numbers(piece, bits.all(), &flat));
        let none = cx.w.int(u32::MAX);
        let nones = cx.w.spread(none, &flat);
        let (failed, ty) = (cx.w.select(holds, nones, indices), cx.w.m.ty(none));
        let lesser = cx.region(&[ty, ty], |cx, args| {
            let lesser = cx.w.binary(OpKind::MinI, args[0], args[1]);
            cx.w.op(OpKind::Yield, &[&[lesser]], &[], &[], &[]);
            Ok(())
        })?;
        let attrs = [Attr::Dim(0), Attr::Identities(vec![Number::from_bits(I32, u32::MAX.into())])];
        let first = cx.w.op(OpKind::Reduce, &[&[failed]], &attrs, &[ty], &[lesser]);
        let first = cx.w.m.result(first);
        let [all_hold, any_fails] =
            [Comparison::Equal, Comparison::NotEqual].map(|comparison| cx.w.compare(comparison, first, none));
        when(cx, any_fails, token, |cx| {
            let coordinate = |&dim: &u32| {
                let own = cx.w.by(OpKind::AndI, first, dim.into());
                cx.w.by(OpKind::ShrI, own, (dim.trailing_zeros() % 32).into())
            };
            let coordinates: Vec<Value> = bits.dims().iter().map(coordinate).collect();
            say(cx, &format, &coordinates, token)
        })?;
        cx.like(op, &[&[all_hold]], &[]);
        Ok(Vec::new())
    })?;
    Ok(())
}

fn spelled(conversion: Conversion) -> String {
    let length = match conversion.integer_bits() {
        8 => "hh",
        16 => "h",
        64 => "ll",
        _ => "",
    };
    conversion.spelled(length, conversion.letter())
}

/// Prints a large tile an element at a time, from scratch.
pub(super) fn print(cx: &mut Context, op: Op) -> Result<()> {
    let old = cx.old;
    let mut token = access::token_before(cx, op).unwrap_or_else(|| cx.w.token());
    let mut values = old.group(op, Role::Values).iter();
    for part in printf::pieces(old.text(op)) {
        let conversion = match part {
            printf::Piece::Text(text) => {
                token = say(cx, &escaped(text), &[], token);
                continue;
            }
            printf::Piece::Conversion(conversion) => conversion,
        };
        let Some(&tile) = values.next() else { break };
        let format = spelled(conversion.for_type(old.scalar_type(tile)));
        token = if cx.is_large(tile) {
            let buffer = scratch::allocate(cx, tile);
            super::control::copy_to(cx, op, tile, buffer)?;
            let dims = index_bits(old, tile);
            print_rows(cx, (tile, buffer, &format), dims.dims(), Piece::whole(all_bits(old, tile)), token)?
        } else {
            say(cx, &format, &[cx.map.get(tile)], token)
        };
    }
    cx.map.insert(old.results(op), &[token]);
    Ok(())
}

/// Prints `piece`, which keeps just the bits of `dims`.
fn print_rows(
    cx: &mut Context,
    printed: (Value, Value, &str),
    dims: &[u32],
    piece: Piece,
    token: Value,
) -> Result {
    let ((tile, buffer, format), [outer, inner @ ..]) = (printed, dims) else {
        let (tile, buffer, format) = printed;
        let element = scratch::read_as_stored(cx, buffer, tile, &piece);
        let element = cx.w.reshape(element, &[]);
        return Ok(say(cx, format, &[element], token));
    };
    let opened = say(cx, "[", &[], token);
    let done = cx.repeat(*outer, &[opened], |cx, row, token| {
        let zero = cx.w.int(0);
        let is_later = cx.w.compare(Comparison::NotEqual, row, zero);
        let token = when(cx, is_later, token[0], |cx| say(cx, ", ", &[], token[0]))?;
        Ok(vec![print_rows(cx, (tile, buffer, format), inner, piece.fixing(*outer, row), token)?])
    })?;
    Ok(say(cx, "]", &[], done[0]))
}
