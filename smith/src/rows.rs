//! Kernels that stream large tiles along rows, as norms, softmaxes and transposes do.

use tegula_ir::OpKind::{AddF, MaxF, SubF};
use tegula_ir::ScalarType::{BF16, F16, F32, F64, I8};
use tegula_ir::{Builder, Signedness, Value};

use crate::calls;
use crate::smith::{Made, Smith};

const TILES: [[usize; 2]; 12] = [
    [1, 1024],
    [1, 4096],
    [1, 8192],
    [1, 16384],
    [2, 4096],
    [4, 2048],
    [16, 512],
    [64, 128],
    [128, 128],
    [64, 64],
    [256, 32],
    [1024, 8],
];

/// Too large for the registers of one block.
const LARGE_TILES: [[usize; 2]; 5] = [[1, 1 << 16], [1, 1 << 18], [4, 1 << 15], [1 << 14, 8], [512, 512]];

/// Keeps small numbers small, as reading them as unsigned would not.
fn widen(smith: &mut Smith, tile: Value) -> Made {
    if smith.ty(tile) == I8 { smith.b.itof(tile, F32, Signedness::Signed) } else { smith.convert(tile, F32) }
}

pub(crate) fn kernel(smith: &mut Smith) -> Made<()> {
    let (ty, is_large) = (smith.dice.pick(&[F32, BF16, F16, F32, I8, F64]), smith.dice.one_in(8));
    let tile = smith.dice.pick(if is_large { &LARGE_TILES } else { &TILES });
    let (blocks, trips) = (smith.dice.pick(&[1, 2, 3, 5]), smith.dice.pick(&[1, 2, 1, 3, 5, 0]));
    let trips = if is_large { trips.min(2) } else { trips };
    let blocks = blocks.min(1 + (1 << 16) / (tile[0] * tile[1] * trips.max(1)));
    let extents = [smith.extent(tile[0], blocks), smith.extent(tile[1], trips)];
    let input = smith.input(ty, extents, tile, 3)?;
    let in_place = input.is_writable() && smith.dice.one_in(4);
    let separate = (!in_place).then(|| smith.output(ty, extents, tile)).transpose()?;
    let weights =
        smith.dice.one_in(2).then(|| smith.input(F32, [1, extents[1]], [1, tile[1]], 2)).transpose()?;
    let (kind, identity) = smith.dice.pick(&[(AddF, 0f32), (MaxF, f32::NEG_INFINITY)]);
    let fold = |b: &mut Builder, x, y| if kind == AddF { b.addf(x, y) } else { b.maxf(x, y) };
    let (folds_each_trip, scans) = (smith.dice.one_in(2), smith.dice.one_in(6));

    smith.for_each_tile([blocks, 1], |smith, [row, top]| {
        // Tokens are needed only where the second pass overwrites what the first reads.
        let (trips, start) = (smith.maybe_known(trips)?, smith.b.make_token()?);
        let first = [smith.b.splat(&tile[..if folds_each_trip { 1 } else { 2 }], 0f32)?, start];
        let totals = smith.repeat(trips, &first, |smith, step, carried| {
            let [x, read] = smith.read_after(&input, [row, step], Some(start))?;
            let mut x = widen(smith, x)?;
            calls::beside_pipeline(smith, step)?;
            if folds_each_trip {
                x = smith.b.reduce(x, 1, identity, fold)?;
            }
            let token = if in_place { smith.b.join_tokens(&[carried[1], read])? } else { start };
            Ok(vec![fold(&mut smith.b, carried[0], x)?, token])
        })?;
        let total = if folds_each_trip { totals[0] } else { smith.b.reduce(totals[0], 1, identity, fold)? };
        let total = smith.along(total, &tile, 0)?;

        let normalise = |smith: &mut Smith, step, _: &[Value]| {
            let [x, read] = smith.read_after(&input, [row, step], Some(totals[1]))?;
            let mut x = widen(smith, x)?;
            if scans {
                x = smith.b.scan(x, 1, identity, fold)?;
            }
            x = smith.op(SubF, &[x, total], &[])?;
            if let Some(weights) = &weights {
                let line = smith.read(weights, [top, step])?;
                let spread = smith.b.broadcast(line, &tile)?;
                x = smith.b.mulf(x, spread)?;
            }
            let x = smith.convert(x, ty)?;
            smith.write(separate.as_ref().unwrap_or(&input), [row, step], x, in_place.then_some(read))?;
            Ok(Vec::new())
        };
        smith.repeat(trips, &[], normalise).map(drop)
    })
}
