//! Types that no arithmetic takes: those under a byte, the 8-bit floats and `tf32`.

use tegula_ir::ScalarType::{self, *};
use tegula_ir::{Signedness, Value};

use crate::smith::{Made, Smith};

/// The narrow types that memory can hold.
pub(crate) const NARROW_FLOATS: [ScalarType; 8] =
    [F8E4M3FN, F4E2M1FN, F8E5M2, TF32, F8E8M0FNU, F8E5M3FNU, F4E2M1FN, F8E4M3FN];

/// Takes `tile` to a narrow type, moves or stores it there, and gives it back in a type of the pool.
pub(crate) fn detour(smith: &mut Smith, tile: Value) -> Made {
    let (from, count) = (smith.ty(tile), smith.b.module().element_count(tile));
    // Four-bit floats come in pairs.
    let tile = if count == 1 { smith.refit(tile, &[2])? } else { tile };
    if from.is_integer() && smith.dice.one_in(2) {
        return through_i4(smith, tile);
    }
    let ty = smith.dice.pick(&NARROW_FLOATS);
    let mut narrow = to_narrow(smith, tile, ty)?;
    for _ in 0..smith.dice.below(3) {
        narrow = shuffle(smith, narrow)?;
    }
    if smith.dice.one_in(2) {
        smith.keep(narrow)?;
    }
    if ty == F4E2M1FN && smith.dice.one_in(3) {
        return repack(smith, narrow);
    }
    let to = smith.any_type();
    smith.convert(narrow, if to == I1 { F32 } else { to })
}

/// Converts to a narrow float, leaving out the inputs whose result is not specified.
pub(crate) fn to_narrow(smith: &mut Smith, mut tile: Value, to: ScalarType) -> Made {
    let is_unsigned = matches!(to, F8E8M0FNU | F8E5M3FNU);
    if smith.ty(tile).is_integer() {
        match to {
            F8E8M0FNU => tile = smith.convert(tile, F32)?,
            F8E5M3FNU => return smith.b.itof(tile, to, Signedness::Unsigned),
            _ => return smith.convert(tile, to),
        }
    }
    if to == F4E2M1FN {
        tile = smith.without_nans(tile)?;
    } else if is_unsigned {
        tile = smith.b.absf(tile)?;
    }
    smith.convert(tile, to)
}

fn through_i4(smith: &mut Smith, tile: Value) -> Made {
    let mut nibbles = match smith.ty(tile) {
        I1 => smith.convert(tile, I4)?,
        _ if smith.dice.one_in(3) => {
            let count = smith.b.module().element_count(tile);
            let bytes = smith.convert(tile, I8)?;
            let bytes = smith.refit(bytes, &[count / 2])?;
            let ty = smith.dice.pick(&[I4, F4E2M1FN]);
            smith.b.unpack(bytes, ty)?
        }
        _ => smith.convert(tile, I4)?,
    };
    for _ in 0..smith.dice.below(3) {
        nibbles = shuffle(smith, nibbles)?;
    }
    if smith.dice.one_in(3) {
        return repack(smith, nibbles);
    }
    let to = if smith.ty(nibbles) == I4 { smith.dice.pick(&[I8, I32, I16, I64]) } else { F32 };
    smith.convert(nibbles, to)
}

fn repack(smith: &mut Smith, nibbles: Value) -> Made {
    let count = smith.b.module().element_count(nibbles);
    let flat = smith.b.reshape(nibbles, &[count])?;
    smith.b.pack(flat)
}

/// Moves the elements of `tile`, and leaves at least two.
fn shuffle(smith: &mut Smith, tile: Value) -> Made {
    let shape = smith.shape(tile);
    let count: usize = shape.iter().product();
    match smith.dice.below(4) {
        0 | 1 if shape.len() > 1 => smith.b.permute(tile, &smith.dice.order(shape.len())),
        2 if count <= 1 << 11 => smith.b.cat(tile, tile, smith.dice.below(shape.len())),
        _ => {
            let count = (count * smith.dice.pick(&[4, 4, 1, 16]) / 4).clamp(2, 1 << 12);
            let shape = smith.shape_of(count);
            smith.refit(tile, &shape)
        }
    }
}
