//! Tiled matrix products.

use tegula_ir::OpKind::{AddF, AddI, MaxF, MulF, MulI, RemI};
use tegula_ir::ScalarType::{self, BF16, F4E2M1FN, F8E4M3FN, F16, F32, F64, I8, I32};
use tegula_ir::{AtomicMode, Builder, Hints, Number, Signedness, Value};

use crate::combine::PRODUCTS;
use crate::memory::INTEGER_ATOMICS;
use crate::operand::Matrix;
use crate::smith::{Made, Smith};
use crate::{calls, convolution, wide};

/// M, N and K of one step.
const TILES: [[usize; 3]; 18] = [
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
    [64, 64, 8],
    [32, 64, 4],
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
    /// The same with each right tile.
    ScaledRight,
    /// Starts each product from zero, and adds it with a scale for each row, as block-scaled fp8 does.
    ScaledProducts,
    /// Leaves out every third product, but not its loads.
    SkippedProducts,
    /// Leaves out every third step.
    SkippedSteps,
    /// Overwrites the right tile that the next step loads.
    Rewrites,
    /// Carries the pointers to the left tile, and advances them.
    WalkingPointers,
}

struct Product {
    lhs: Matrix,
    rhs: Matrix,
    second: Option<Matrix>,
    scales: Option<Matrix>,
    extra: Extra,
    sum: ScalarType,
}

impl Product {
    /// The type of the row sums.
    fn wide(&self) -> ScalarType {
        if self.sum == I32 { I32 } else { F32 }
    }
}

fn add(b: &mut Builder, x: Value, y: Value) -> Made {
    if b.module().scalar_type(x).is_float() { b.addf(x, y) } else { b.addi(x, y) }
}

pub(crate) fn kernel(smith: &mut Smith) -> Made<()> {
    let (ty, sum) = smith.dice.pick(&PRODUCTS);
    if smith.dice.one_in(12) {
        return wide::product(smith, ty, sum);
    }
    if smith.dice.one_in(10) {
        return convolution::kernel(smith);
    }
    // Products without tensor cores are slow to emulate.
    let [m, n, k] = match ty {
        F32 => [32, 32, 16],
        F64 => smith.dice.pick(&[[32, 32, 16], [64, 64, 16], [64, 32, 8], [16, 64, 4], [8, 32, 32]]),
        _ if smith.dice.one_in(8) => {
            // A tile that is worth a cluster, with operands that the copy engine can fetch.
            smith.b.set_kernel_hints(Hints::default().with("default", "num_cta_in_cga", 2))?;
            smith.tidy = true;
            smith.dice.pick(&[[256, 128, 32], [128, 256, 64], [256, 256, 32]])
        }
        // Too large for the registers of a cluster.
        _ if smith.dice.one_in(40) => [512, 256, 32],
        _ => smith.dice.pick(&TILES),
    };
    let trips = smith.dice.pick(&[1, 2, 3, 0, 2, 4, 5, 7]);
    let tiles = smith
        .dice
        .pick(&[[1, 1], [2, 1], [1, 2], [3, 1], [2, 2], [1, 3]][..if m * n > 1 << 13 { 4 } else { 6 }]);
    // Now and then, more blocks than a card runs at once.
    let (tiles, trips) =
        if m * n <= 1 << 10 && smith.dice.one_in(12) { ([31, 23], trips.min(2)) } else { (tiles, trips) };
    let [rows, columns, depth] =
        [(m, tiles[0]), (n, tiles[1]), (k, trips)].map(|(tile, tiles)| smith.extent(tile, tiles));
    // Sums stay below 2048 where an accumulator may have as few bits as an `f16`.
    let bound = match ty {
        I8 => 127,
        _ if sum == F16 || ty.bits() == 8 => 1,
        _ => 3,
    };
    let (lhs, rhs) =
        (smith.input(ty, [rows, depth], [m, k], bound)?, smith.input(ty, [depth, columns], [k, n], bound)?);
    let computes = matches!(ty, F16 | BF16 | F32 | F64);
    let extra = match smith.dice.below(17) {
        14 if computes => Extra::ScaledRight,
        15 | 16 if sum == F32 => Extra::ScaledProducts,
        8 => Extra::RowSums,
        9 if m * n <= 1 << 14 => Extra::SecondProduct,
        10 if computes => Extra::ScaledLeft,
        11 => Extra::SkippedProducts,
        12 => Extra::SkippedSteps,
        // Each column of tiles must have just one reader.
        5..=7 | 13 if computes && tiles[0] == 1 && rhs.is_writable() && smith.dice.one_in(2) => {
            Extra::Rewrites
        }
        1..=7 if lhs.is_through_pointers() => Extra::WalkingPointers,
        _ => Extra::Nothing,
    };
    let second = (extra == Extra::SecondProduct)
        .then(|| smith.input(ty, [depth, columns], [k, n], bound))
        .transpose()?;
    let scales =
        (extra == Extra::ScaledProducts).then(|| smith.input(F32, [trips, rows], [1, m], 2)).transpose()?;
    let product = Product { lhs, rhs, second, scales, extra, sum };
    let stored =
        if sum == F32 { smith.dice.pick(&[F32, F16, BF16, F32, F16, BF16, F4E2M1FN, F8E4M3FN]) } else { sum };
    let out = smith.output(stored, [rows, columns], [m, n])?;
    let bias = smith.dice.one_in(4).then(|| smith.input(sum, [1, columns], [1, n], 3)).transpose()?;
    let residual = smith.dice.one_in(5).then(|| smith.input(sum, [rows, columns], [m, n], 3)).transpose()?;

    smith.for_each_tile(tiles, |smith, [i, j]| {
        let (mut first, mut token) = (smith.b.splat(&[m, n], Number::from_f64(sum, 0.0))?, None);
        if smith.dice.one_in(6) && stored != F4E2M1FN {
            let [old, read] = smith.read_after(&out, [i, j], None)?;
            (first, token) = (smith.convert(old, sum)?, Some(read));
        }
        let mut tile = accumulate(smith, &product, [i, j], trips, first)?;
        // A second loop of 7 trips could pass 2048.
        if extra != Extra::Rewrites && trips <= 3 && smith.dice.one_in(8) {
            tile = accumulate(smith, &product, [i, j], trips, tile)?;
        }
        if let Some(bias) = &bias {
            let top = smith.index(0)?;
            let row = smith.read(bias, [top, j])?;
            let rows = smith.b.broadcast(row, &[m, n])?;
            tile = add(&mut smith.b, tile, rows)?;
        }
        if let Some(residual) = &residual {
            let skipped = smith.read(residual, [i, j])?;
            tile = add(&mut smith.b, tile, skipped)?;
        }
        if sum.is_float() && smith.dice.one_in(4) {
            tile = smith.by(MaxF, tile, 0)?;
        }
        if m * n >= 1 << 13 && smith.dice.one_in(16) {
            calls::print(smith, tile)?;
        }
        if stored == F4E2M1FN {
            // Bytes are compared whole, so the sign of a zero must be settled.
            tile = smith.by(AddF, tile, 0)?;
        }
        let tile = smith.convert(tile, stored)?;
        if token.is_none()
            && out.is_plain()
            && matches!(stored, F16 | BF16 | F32 | F64 | I32)
            && smith.dice.one_in(3)
        {
            let mode = if stored == I32 { smith.dice.pick(&INTEGER_ATOMICS) } else { AtomicMode::AddF };
            return smith.reduce_into(&out, [i, j], mode, tile, None).map(drop);
        }
        smith.write(&out, [i, j], tile, token).map(drop)
    })
}

/// The loop over K.
fn accumulate(smith: &mut Smith, product: &Product, at: [Value; 2], trips: usize, first: Value) -> Made {
    let shape = smith.shape(first);
    let mut carried = vec![first];
    match product.extra {
        Extra::RowSums => carried.push(smith.b.splat(&shape[..1], Number::from_f64(product.wide(), 0.0))?),
        Extra::SecondProduct => carried.push(smith.like(first, 0.0)?),
        Extra::Rewrites => carried.push(smith.b.make_token()?),
        Extra::WalkingPointers => {
            let start = [at[0], smith.index(0)?];
            carried.push(smith.tile_pointers(&product.lhs, start)?[0]);
        }
        _ => {}
    }
    let mut count = smith.maybe_known(trips)?;
    if smith.dice.one_in(6) {
        // As in a triangular product, blocks make different numbers of trips.
        let coordinate = smith.dice.pick(&at);
        let own = smith.by(AddI, coordinate, 1)?;
        count = smith.b.mini(count, own, Signedness::Signed)?;
    }
    let trip = |smith: &mut Smith, step, carried: &[Value]| {
        if product.extra != Extra::SkippedSteps {
            return one_trip(smith, product, at, step, trips, carried);
        }
        let taken = is_taken(smith, step)?;
        smith.when(taken, carried, |smith| one_trip(smith, product, at, step, trips, carried))
    };
    let results = if trips > 1 && smith.dice.one_in(6) {
        in_nest(smith, trips, &carried, trip)?
    } else {
        smith.repeat(count, &carried, trip)?
    };
    let other = match product.extra {
        Extra::RowSums => smith.along(results[1], &shape, 0)?,
        Extra::SecondProduct => results[1],
        _ => return Ok(results[0]),
    };
    let other = smith.convert(other, product.sum)?;
    add(&mut smith.b, results[0], other)
}

/// Up to `trips` trips in two loops, as a convolution makes them over taps and channels.
fn in_nest(
    smith: &mut Smith,
    trips: usize,
    carried: &[Value],
    trip: impl FnOnce(&mut Smith, Value, &[Value]) -> Made<Vec<Value>>,
) -> Made<Vec<Value>> {
    let each = smith.dice.pick(&[2, 1, 3, 2, 0]);
    let (outer, inner) = (smith.maybe_known(trips / each.max(1))?, smith.maybe_known(each)?);
    smith.repeat(outer, carried, |smith, round, carried| {
        let first = smith.by(MulI, round, each)?;
        smith.repeat(inner, carried, |smith, step, carried| {
            let step = smith.b.addi(first, step)?;
            trip(smith, step, carried)
        })
    })
}

fn is_taken(smith: &mut Smith, step: Value) -> Made {
    let phase = smith.by(RemI, step, 3)?;
    smith.is_below(phase, 2)
}

/// One trip of the loop over K.
fn one_trip(
    smith: &mut Smith,
    product: &Product,
    [i, j]: [Value; 2],
    step: Value,
    trips: usize,
    carried: &[Value],
) -> Made<Vec<Value>> {
    calls::beside_pipeline(smith, step)?;
    let mut lhs = match product.extra {
        Extra::WalkingPointers => smith.read_through(&product.lhs, [i, step], carried[1])?,
        _ => smith.read(&product.lhs, [i, step])?,
    };
    let [mut rhs, read] =
        smith.read_after(&product.rhs, [step, j], (product.extra == Extra::Rewrites).then(|| carried[1]))?;
    if product.extra == Extra::ScaledLeft {
        lhs = smith.by(MulF, lhs, 2)?;
    }
    if product.extra == Extra::ScaledRight {
        rhs = smith.by(MulF, rhs, 2)?;
    }
    if let Some(scales) = &product.scales {
        let (scales, zeros) = (smith.read(scales, [step, i])?, smith.like(carried[0], 0.0)?);
        let (shape, unscaled) = (smith.shape(zeros), smith.product(lhs, rhs, zeros)?);
        let scales =
            smith.b.reshape(scales, &[shape[0], 1]).and_then(|column| smith.b.broadcast(column, &shape))?;
        return Ok(vec![smith.b.fma(unscaled, scales, carried[0])?]);
    }
    if product.extra == Extra::SkippedProducts {
        let taken = is_taken(smith, step)?;
        return smith.when(taken, carried, |smith| Ok(vec![smith.product(lhs, rhs, carried[0])?]));
    }
    let sum = smith.product(lhs, rhs, carried[0])?;
    let other = match (product.extra, &product.second) {
        (_, Some(second)) => {
            let rhs = smith.read(second, [step, j])?;
            smith.product(lhs, rhs, carried[1])?
        }
        (Extra::RowSums, _) => {
            let widened = smith.convert(lhs, product.wide())?;
            let sums = smith.b.reduce(widened, 1, Number::from_f64(product.wide(), 0.0), add)?;
            add(&mut smith.b, carried[1], sums)?
        }
        (Extra::Rewrites, _) => {
            let (next, negated) = (smith.by(AddI, step, 1)?, smith.b.negf(rhs)?);
            let next = smith.by(RemI, next, trips.max(1))?;
            smith.write(&product.rhs, [next, j], negated, Some(read))?
        }
        (Extra::WalkingPointers, _) => {
            let advance = smith.b.splat(&smith.shape(lhs), product.lhs.column_step() as i32)?;
            smith.b.offset(carried[1], advance)?
        }
        _ => return Ok(vec![sum]),
    };
    Ok(vec![sum, other])
}
