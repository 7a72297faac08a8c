//! What a back end makes calls for: functions whose last bits are not specified, asserts and prints.

use tegula_ir::OpKind::{self, *};
use tegula_ir::ScalarType::{BF16, F16, F32, F64, I32, I64};
use tegula_ir::{Comparison, Value};

use crate::smith::{Made, Smith};

/// The second operand of `atan2` and of the powers.
const SECOND: f64 = 3.0;

type Function = (OpKind, fn(f64) -> f64);

const FUNCTIONS: [Function; 13] = [
    (Sin, f64::sin),
    (Cos, f64::cos),
    (Tan, f64::tan),
    (Exp, f64::exp),
    (Log, f64::ln),
    (Log2, f64::log2),
    (TanH, f64::tanh),
    (SinH, f64::sinh),
    (CosH, f64::cosh),
    (Rsqrt, |x| x.sqrt().recip()),
    (Atan2, |x| x.atan2(SECOND)),
    (FPowF, |x| x.powf(SECOND)),
    (FPowI, |x| x.powf(SECOND)),
];

/// An `i1` tile that depends on `tile` through an inexact function.
///
/// The function gets one of four arguments, and its result is compared with a bound that is far from all four results.
pub(crate) fn inexact(smith: &mut Smith, tile: Value) -> Made {
    let functions = if smith.dice.one_in(2) { &FUNCTIONS[..] } else { &FUNCTIONS[..3] };
    let ((kind, function), ty) = (smith.dice.pick(functions), smith.dice.pick(&[F32, F32, F64, F16, BF16]));
    // Huge angles take another path through range reduction.
    let is_huge = matches!(kind, Sin | Cos | Tan) && ty.bits() >= 32 && smith.dice.one_in(2);
    let scale = if is_huge { 2f64.powi(40) } else { 0.5 };
    let mut results = [1.0, 2.0, 3.0, 4.0].map(|x| function(x * scale));
    results.sort_by(f64::total_cmp);
    let gaps = results.windows(2).map(|pair| (pair[1] - pair[0], pair[0].midpoint(pair[1])));
    let (_, bound) = gaps.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are three gaps");

    let small = smith.small(tile, ty)?;
    let (positive, scale) = (smith.by(AddF, small, 2)?, smith.like(small, scale)?);
    let mut operands = vec![smith.b.mulf(positive, scale)?];
    match kind {
        Atan2 | FPowF => operands.push(smith.like(small, SECOND)?),
        FPowI => operands.push(smith.b.splat(&smith.shape(small), SECOND as i32)?),
        _ => {}
    }
    let (result, bound) = (smith.op(kind, &operands, &[])?, smith.like(small, bound)?);
    smith.b.cmpf(Comparison::GreaterThan, result, bound)
}

/// An assert about `tile` that holds.
pub(crate) fn assert(smith: &mut Smith, tile: Value) -> Made<()> {
    let whole = smith.convert(tile, I32)?;
    let digits = smith.by(RemI, whole, 10)?;
    let holds = smith.is_below(digits, 10)?;
    smith.b.assert(holds, "a remainder is below its divisor")
}

/// Prints something of `tile`, on a line of its own. Only the first block does, so that lines cannot mix.
pub(crate) fn print(smith: &mut Smith, tile: Value) -> Made<()> {
    let ty = smith.dice.pick(&[I32, F32, I64, F16]);
    // A large tile is compiled, but mostly not printed.
    let (stays_whole, is_large) = (smith.dice.one_in(3), smith.b.module().element_count(tile) > 64);
    let part = if stays_whole || !is_large { tile } else { smith.refit(tile, &[4])? };
    let numbers = smith.small(part, ty)?;
    let [x, y, z] = smith.b.get_tile_block_id()?;
    let any = smith.b.ori(x, y).and_then(|any| smith.b.ori(any, z))?;
    let first = smith.maybe_known(usize::from(!(stays_whole && is_large)))?;
    let prints = smith.b.cmpi(Comparison::LessThan, any, first, tegula_ir::Signedness::Unsigned)?;
    let format = match ty {
        I32 => "printed %d\n",
        I64 => "printed %lld\n",
        _ => "printed %.1f\n",
    };
    smith.b.if_then(prints, |b| b.print(format, &[numbers]).map(drop))
}

/// Now and then, puts an assert, a print or a call on the scalar `index` in the middle of a kernel's main loop.
pub(crate) fn beside_pipeline(smith: &mut Smith, index: Value) -> Made<()> {
    match smith.dice.below(24) {
        21 => assert(smith, index),
        22 => print(smith, index),
        23 => inexact(smith, index).and_then(|result| assert(smith, result)),
        _ => Ok(()),
    }
}
