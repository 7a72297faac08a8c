//! Near copies of earlier ops, and ops that nearly cancel: what a simplifier must not merge or fold.

use tegula_ir::OpKind::*;
use tegula_ir::ScalarType::{I32, I64};
use tegula_ir::{Attr, AttrKey, Comparison, Rounding, Signedness, Value};

use crate::content::Content;
use crate::smith::{Made, Smith};

/// Makes tiles that a careless simplifier would take for one another, and stores them.
pub(crate) fn statement(smith: &mut Smith) -> Made<()> {
    let pair = match smith.dice.below(6) {
        0 => permutes(smith)?,
        1 | 2 => return sweep(smith),
        _ => {
            let tile = if smith.dice.one_in(3) { smith.conversion()? } else { smith.arithmetic()? };
            [tile, variant(smith, tile)?]
        }
    };
    smith.keep(pair[1])?;
    smith.pool.extend(pair);
    Ok(())
}

/// Several single ops on one small tile of hard values. Each result is stored at once, so that nothing can hide it.
fn sweep(smith: &mut Smith) -> Made<()> {
    let (ty, count) = (smith.any_type(), smith.dice.pick(&[128, 64, 256]).min(smith.config.max_elements));
    let content = smith.dice.pick(&[Content::Edges, Content::Edges, Content::Tiny, Content::Any]);
    let (lanes, first) = (smith.b.iota(1 << count.max(1).ilog2(), I32)?, smith.pool.len());
    for _ in 0..2 {
        let pointers = smith.buffer(ty, count, content, true).and_then(|base| smith.pointers(base, lanes))?;
        smith.pool.push(smith.b.load_ptr(pointers)?);
    }
    let inputs = [smith.pool[first], smith.pool[first + 1]];
    for _ in 0..3 + smith.dice.below(6) {
        smith.within_limits(|smith| {
            let result = match smith.dice.below(4) {
                0 | 1 => near_identity(smith, inputs[0])?,
                _ => smith.arithmetic_on(inputs[0], Some(inputs[1]))?,
            };
            // An assembler may know the range of a result, and get it wrong for what takes that result.
            let widened =
                if smith.ty(result).is_integer() && smith.dice.one_in(3) { I64 } else { smith.ty(result) };
            smith.convert(result, widened).and_then(|result| smith.keep(result))
        })?;
    }
    Ok(())
}

/// Two permutes of a cube, side by side or one after the other. Every order gives a cube the same type.
fn permutes(smith: &mut Smith) -> Made<[Value; 2]> {
    let (shape, ty) = ([smith.dice.pick(&[4, 2, 8, 16]); 3], smith.any_type());
    let cube = smith.load(&shape, ty)?;
    let first = smith.b.permute(cube, &smith.dice.order(3))?;
    let source = smith.dice.pick(&[cube, first]);
    Ok([first, smith.b.permute(source, &smith.dice.order(3))?])
}

/// `tile`, through an op with a constant that is neutral or absorbing for some values only; or there and back.
fn near_identity(smith: &mut Smith, tile: Value) -> Made {
    let ty = smith.ty(tile);
    if smith.dice.one_in(4) {
        let other = smith.any_type();
        return smith.convert(tile, other).and_then(|converted| smith.convert(converted, ty));
    }
    let other = match smith.dice.below(6) {
        0 => tile,
        1 => smith.constant(&smith.shape(tile), ty, Content::Edges)?,
        _ => {
            let value = smith.dice.pick(&[0.0, 1.0, 0.0, -1.0, -0.0]);
            smith.like(tile, value)?
        }
    };
    let operands = smith.dice.pick(&[[tile, other], [tile, other], [other, tile]]);
    if ty.is_float() {
        let kind = smith.dice.pick(&[AddF, MulF, AddF, MulF, SubF, DivF, MaxF, CmpF]);
        return smith.float_op(kind, &operands);
    }
    let kinds = [AddI, AndI, OrI, XorI, MaxI, CmpI, SubI, MulI, MinI];
    let kind = smith.dice.pick(&kinds);
    smith.integer_op(kind, &operands)
}

/// The op that gave `tile` once more, with one attribute changed or with its operands swapped.
fn variant(smith: &mut Smith, tile: Value) -> Made {
    let m = smith.b.module();
    let Some(op) = m.def_op(tile) else { return Ok(tile) };
    let (kind, mut operands, mut attrs) = (m.kind(op), m.operands(op).to_vec(), m.attrs(op).to_vec());
    let other_sign = match m.signedness(op) {
        Signedness::Signed => Signedness::Unsigned,
        _ => Signedness::Signed,
    };
    match kind {
        CmpI | CmpF if smith.dice.one_in(2) => attrs.push(smith.dice.pick(Comparison::ALL).into()),
        SubI | SubF | DivF | RemF | CmpF if smith.dice.one_in(2) => operands.swap(0, 1),
        Select => operands.swap(1, 2),
        AddF | SubF | MulF | DivF | Fma | Sqrt => {
            let modes = [Rounding::Zero, Rounding::NegativeInf, Rounding::PositiveInf, Rounding::NearestEven];
            attrs.push(smith.dice.pick(&modes).into());
        }
        MaxF | MinF if attrs.contains(&Attr::PropagateNan) => {
            attrs.retain(|attr| attr.key() != AttrKey::PropagateNan)
        }
        MaxF | MinF => attrs.push(Attr::PropagateNan),
        CmpI | MaxI | MinI | ShrI | RemI | ExtI | IToF => attrs.push(other_sign.into()),
        _ => return Ok(tile),
    }
    let (groups, ty) = (operands.chunks(1).collect::<Vec<_>>(), m.ty(tile));
    smith.b.build(kind, &groups, &attrs, &[ty], &[]).map(|copy| smith.b.module().result(copy))
}
