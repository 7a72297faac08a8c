//! Tiled matrix products.

use tegula_ir::OpKind::{MaxF, MulF, RemI};
use tegula_ir::ScalarType::{self, BF16, F16, F32, F64, I8, I32};
use tegula_ir::{Builder, Value};

use crate::combine::PRODUCTS;
use crate::operand::Matrix;
use crate::smith::{Made, Smith, number};

/// M, N and K of one step.
const TILES: [[usize; 3]; 16] = [
    [64, 64, 32],
    [64, 64, 64],
    [128, 64, 32],
    [64, 128, 64],
    [128, 128, 32],
    [128, 128, 64],
    [128, 256, 64],
    [256, 128, 32],
    [16, 64, 64],
    [16, 128, 32],
    [32, 32, 32],
    [64, 16, 128],
    [64, 8, 32],
    [64, 32, 16],
    [128, 32, 128],
    [64, 256, 32],
];

/// What else the loop over K does.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extra {
    Nothing,
    /// Sums the rows of each left tile.
    RowSums,
    /// Multiplies each left tile by a second right one.
    SecondProduct,
    /// Doubles each left tile on its way.
    ScaledLeft,
    /// Leaves out every third step.
    SkippedSteps,
}

struct Product {
    lhs: Matrix,
    rhs: Matrix,
    second: Option<Matrix>,
    extra: Extra,
    sum: ScalarType,
}

fn add(b: &mut Builder, x: Value, y: Value) -> Made {
    if b.module().scalar_type(x).is_float() { b.addf(x, y) } else { b.addi(x, y) }
}

impl Smith<'_> {
    pub(crate) fn matmul(&mut self) -> Made<()> {
        let (ty, sum) = self.dice.pick(&PRODUCTS);
        // Products without tensor cores are slow to emulate.
        let [m, n, k] = if matches!(ty, F32 | F64) { [32, 32, 16] } else { self.dice.pick(&TILES) };
        let trips = self.dice.pick(&[1, 2, 3, 0, 2, 4, 5, 7]);
        let tiles = self
            .dice
            .pick(&[[1, 1], [2, 1], [1, 2], [2, 2], [3, 1], [1, 3]][..if m * n > 1 << 13 { 3 } else { 6 }]);
        let [rows, columns, depth] =
            [(m, tiles[0]), (n, tiles[1]), (k, trips)].map(|(tile, tiles)| self.extent(tile, tiles));
        // Sums stay below 2048 where an accumulator may have as few bits as an `f16`.
        let bound = match ty {
            I8 => 127,
            _ if sum == F16 || ty.bits() == 8 => 1,
            _ => 3,
        };
        let extra = match self.dice.below(10) {
            6 => Extra::RowSums,
            7 if m * n <= 1 << 14 => Extra::SecondProduct,
            8 if matches!(ty, F16 | BF16 | F32 | F64) => Extra::ScaledLeft,
            9 => Extra::SkippedSteps,
            _ => Extra::Nothing,
        };
        let (lhs, rhs) =
            (self.input(ty, [rows, depth], [m, k], bound)?, self.input(ty, [depth, columns], [k, n], bound)?);
        let second = (extra == Extra::SecondProduct)
            .then(|| self.input(ty, [depth, columns], [k, n], bound))
            .transpose()?;
        let product = Product { lhs, rhs, second, extra, sum };
        let stored = if sum == F32 { self.dice.pick(&[F32, F16, BF16]) } else { sum };
        let out = self.output(stored, [rows, columns], [m, n])?;
        let bias = self.dice.one_in(4).then(|| self.input(sum, [1, columns], [1, n], 3)).transpose()?;

        self.for_each_tile(tiles, |smith, [i, j]| {
            let (mut first, mut token) = (smith.b.splat(&[m, n], number(sum, 0.0))?, None);
            if smith.dice.one_in(6) {
                let [old, read] = smith.read_after(&out, [i, j], None)?;
                (first, token) = (smith.convert(old, sum)?, Some(read));
            }
            let mut tile = smith.accumulate(&product, [i, j], trips, first)?;
            if let Some(bias) = &bias {
                let top = smith.index(0)?;
                let row = smith.read(bias, [top, j])?;
                let rows = smith.b.broadcast(row, &[m, n])?;
                tile = add(&mut smith.b, tile, rows)?;
            }
            if sum.is_float() && smith.dice.one_in(4) {
                tile = smith.by(MaxF, tile, 0)?;
            }
            let tile = smith.convert(tile, stored)?;
            smith.write(&out, [i, j], tile, token).map(drop)
        })
    }

    /// The loop over K.
    fn accumulate(&mut self, product: &Product, [i, j]: [Value; 2], trips: usize, first: Value) -> Made {
        let (shape, wide) = (self.shape(first), if product.sum == I32 { I32 } else { F32 });
        let mut carried = vec![first];
        match product.extra {
            Extra::RowSums => carried.push(self.b.splat(&shape[..1], number(wide, 0.0))?),
            Extra::SecondProduct => carried.push(self.like(first, 0.0)?),
            Extra::Nothing | Extra::ScaledLeft | Extra::SkippedSteps => {}
        }
        let bounds = [self.index(0)?, self.maybe_known(trips)?, self.index(1)?];
        let results = self.count(bounds, &carried, |smith, step, carried| {
            let mut lhs = smith.read(&product.lhs, [i, step])?;
            let rhs = smith.read(&product.rhs, [step, j])?;
            if product.extra == Extra::ScaledLeft {
                lhs = smith.by(MulF, lhs, 2)?;
            }
            if product.extra == Extra::SkippedSteps {
                let phase = smith.by(RemI, step, 3)?;
                let taken = smith.is_below(phase, 2)?;
                return smith.when(taken, carried, |smith| Ok(vec![smith.product(lhs, rhs, carried[0])?]));
            }
            let mut next = vec![smith.product(lhs, rhs, carried[0])?];
            if let Some(second) = &product.second {
                let rhs = smith.read(second, [step, j])?;
                next.push(smith.product(lhs, rhs, carried[1])?);
            } else if product.extra == Extra::RowSums {
                let widened = smith.convert(lhs, wide)?;
                let sums = smith.b.reduce(widened, 1, number(wide, 0.0), add)?;
                next.push(add(&mut smith.b, carried[1], sums)?);
            }
            Ok(next)
        })?;
        let other = match product.extra {
            Extra::RowSums => self.along(results[1], &shape, 0)?,
            Extra::SecondProduct => results[1],
            Extra::Nothing | Extra::ScaledLeft | Extra::SkippedSteps => return Ok(results[0]),
        };
        let other = self.convert(other, product.sum)?;
        add(&mut self.b, results[0], other)
    }
}
