//! One product whose operands are too large to pass through shared memory at once.

use tegula_ir::ScalarType::{F32, F64, TF32};
use tegula_ir::{Number, Padding, ScalarType, Tiling};

use crate::content::Content;
use crate::smith::{Made, Smith};

/// The batch, M, N and K.
const SIZES: [[usize; 4]; 8] = [
    [64, 16, 16, 16],
    [16, 32, 32, 32],
    [1, 16, 2048, 16],
    [1, 2048, 8, 16],
    [1, 16, 16, 2048],
    [256, 8, 8, 8],
    [4, 64, 64, 64],
    [2, 8, 512, 32],
];

pub(crate) fn product(smith: &mut Smith, ty: ScalarType, sum: ScalarType) -> Made<()> {
    let [batch, m, n, k] = smith.dice.pick(&SIZES);
    // Four times the bytes need a quarter of the elements.
    let batch = if matches!(ty, F32 | F64 | TF32) { batch.div_ceil(4) } else { batch };
    let rank = if batch > 1 || smith.dice.one_in(2) { 3 } else { 2 };
    let indices = vec![smith.index(0)?; rank];
    let view = |smith: &mut Smith, ty, shape: [usize; 3]| {
        let shape = &shape[3 - rank..];
        let extents: Vec<_> = shape.iter().map(|&tile| smith.extent(tile, 1)).collect();
        let aligned = !smith.dice.one_in(8);
        let tensor = smith.tensor(ty, &extents, Content::Small(1), aligned)?;
        let tensor = smith.tensor_view(&tensor)?;
        smith.b.make_tiled_view(tensor, shape, Tiling::Partition, Some(Padding::Zero), None)
    };
    let (lhs, rhs) = (view(smith, ty, [batch, m, k])?, view(smith, ty, [batch, k, n])?);
    let (lhs, rhs) = (smith.b.load_view(lhs, &indices)?, smith.b.load_view(rhs, &indices)?);
    let (zeros, out) = (
        smith.b.splat(&[batch, m, n][3 - rank..], Number::from_f64(sum, 0.0))?,
        view(smith, sum, [batch, m, n])?,
    );
    let product = smith.product(lhs, rhs, zeros)?;
    smith.b.store_view(product, out, &indices).map(drop)
}
