//! What front ends emit for stencils, all pairs, argmax, norms and quantised weights. A back end has short cuts for each,
//! which random ops would seldom reach.

use tegula_ir::OpKind::{AddF, AndI, MulF, ShlI, ShrI, SubF, SubI, XorI};
use tegula_ir::ScalarType::*;
use tegula_ir::Signedness::{Signed, Unsigned};
use tegula_ir::{Assumption, Builder, Comparison, Number, Value};

use crate::content::Content;
use crate::smith::{Made, Smith};

/// One dimension of a gather.
struct Dimension {
    /// Of the tile's elements, before a tap moves them.
    indices: Value,
    extent: Value,
    stride: Value,
}

impl Smith<'_> {
    /// Combines gathers whose indices differ by constants. Each index is widened, and then checked against its extent.
    pub(crate) fn stencil(&mut self) -> Made {
        let count = 1 << self.dice.pick(&[7, 9, 10, 11, 12, 3]);
        let (shape, ty) = (self.shape_of(count), self.dice.pick(&[I32, I16, I8, I64]));
        let (mut dimensions, mut stride) = (Vec::new(), 1);
        for dim in (0..shape.len()).rev() {
            let extent =
                (shape[dim] + self.dice.pick(&[0, 0, 8, 1, 3])).saturating_sub(self.dice.below(2)).max(1);
            // From the last two, indices wrap around.
            let start = self.dice.pick(&[0, 0, 1, 8, -2, 0, 0, 0, 0, 0, 0, 0, i32::MAX - 2, i32::MIN + 1]);
            let (coordinates, start) = (self.coordinates(&shape, dim)?, self.maybe_known(start as usize)?);
            dimensions.push(Dimension {
                indices: self.shifted(coordinates, start, 1)?,
                extent: self.widened_size(extent, &shape)?,
                stride: self.widened_size(stride, &shape)?,
            });
            stride *= extent;
        }
        let (base, padding) = (self.buffer(ty, stride, Content::Any, true)?, Number::from_f64(ty, 1.0));
        let (moved, taps) = (self.dice.below(shape.len()), self.dice.pick(&[2, 3, 5, 8]));
        let add_tap = |smith: &mut Smith, number: Value, sum: Value| {
            let (mut offsets, mut mask) = (smith.b.splat(&shape, 0i64)?, smith.b.splat(&shape, true)?);
            for (dim, &Dimension { mut indices, extent, stride }) in dimensions.iter().enumerate() {
                if dim == moved || smith.dice.one_in(6) {
                    indices = smith.shifted(indices, number, 1).and_then(|ahead| smith.by(SubI, ahead, 2))?;
                }
                let indices = smith.b.exti(indices, I64, Signed)?;
                let is_inside = smith.b.cmpi(Comparison::LessThan, indices, extent, Unsigned)?;
                let distance = smith.b.muli(indices, stride)?;
                (offsets, mask) = (smith.b.addi(offsets, distance)?, smith.b.andi(mask, is_inside)?);
            }
            let (pointers, padding) = (smith.pointers(base, offsets)?, smith.b.splat(&shape, padding)?);
            let tap = smith.b.masked(mask).padded(padding).load_ptr(pointers)?;
            smith.by(ShlI, sum, 1).and_then(|doubled| smith.b.xori(doubled, tap))
        };
        let start = self.b.splat(&shape, padding)?;
        if self.dice.one_in(2) {
            let taps = self.maybe_known(taps)?;
            return Ok(self
                .repeat(taps, &[start], |smith, number, sum| Ok(vec![add_tap(smith, number, sum[0])?]))?[0]);
        }
        (0..taps)
            .try_fold(start, |sum, number| self.index(number).and_then(|number| add_tap(self, number, sum)))
    }

    /// Rows that are each divided by one number, as in a softmax. Some are scaled towards the ends of the range of `f32`.
    pub(crate) fn row_quotients(&mut self) -> Made {
        let rows = self.dice.pick(&[1, 4, 16, 64]);
        let shape = [rows, 4096 / rows];
        let mut scaled = |shape: &[usize]| {
            let scale = 2f32.powi(self.dice.pick(&[0, 0, -60, -100, -120, 60, 110]));
            let (numbers, scale) = (self.load(shape, I16)?, self.b.splat(shape, scale)?);
            let numbers = self.b.itof(numbers, F32, Signed)?;
            self.b.mulf(numbers, scale)
        };
        let (dividends, divisors) = (scaled(&shape)?, scaled(&[rows, 1])?);
        let divisors = self.b.broadcast(divisors, &shape)?;
        self.b.divf(dividends, divisors)
    }

    fn widened_size(&mut self, size: usize, shape: &[usize]) -> Made {
        let mut size = self.maybe_known(size)?;
        if !self.dice.one_in(5) {
            size = self.b.assume(size, Assumption::Bounded { lower: Some(0), upper: None })?;
        }
        let wide = self.b.exti(size, I64, Signed)?;
        self.b.broadcast_to(wide, shape)
    }

    /// For each of some numbers, its greatest distance from those that a loop loads.
    pub(crate) fn all_pairs(&mut self) -> Made {
        let (shape, trips) =
            (self.dice.pick(&[[16, 256], [128, 32], [32, 64], [4, 8]]), self.dice.pick(&[3, 1, 6, 0]));
        let (length, column) = (self.extent(shape[1], trips), self.tile(&[shape[0], 1], I32)?);
        let others = self.input(F32, [1, length], [1, shape[1]], 3)?;
        let own = self.small(column, F32).and_then(|own| self.b.broadcast(own, &shape))?;
        let (top, trips, start) =
            (self.index(0)?, self.maybe_known(trips)?, self.b.splat(&shape[..1], 0.5f32)?);
        let farthest = self.repeat(trips, &[start], |smith, step, carried| {
            let row = smith.read(&others, [top, step]).and_then(|row| smith.b.broadcast(row, &shape))?;
            let gaps = smith.b.subf(row, own)?;
            let widest = smith.b.reduce(gaps, 1, f32::NEG_INFINITY, |b, x, y| b.maxf(x, y))?;
            Ok(vec![smith.b.maxf(carried[0], widest)?])
        })?;
        Ok(farthest[0])
    }

    /// An argmax or argmin of floats, with some rule for NaNs and for ties.
    pub(crate) fn float_argmax(&mut self) -> Made<()> {
        let (tile, ty) = (self.recent_array()?, self.dice.pick(&[F32, F32, BF16, F16, F64]));
        let (shape, mut values) = (self.shape(tile), self.convert(tile, ty)?);
        if self.dice.one_in(2) {
            // Quotients of few numbers make ties, NaNs and zeros of both signs.
            let other = self.tile(&shape, I32)?;
            let (dividend, divisor) = (self.small(tile, ty)?, self.small(other, ty)?);
            values = self.b.divf(dividend, divisor)?;
        }
        let dim = self.dice.below(shape.len());
        let positions = self.coordinates(&shape, dim)?;
        let [order, tie] = [(); 2].map(|()| self.dice.pick(&[Comparison::GreaterThan, Comparison::LessThan]));
        let nan_wins = self.dice.one_in(2);
        let body = |b: &mut Builder, [x, i]: [Value; 2], [y, j]: [Value; 2]| {
            let (loser, winner) = if nan_wins { (y, x) } else { (x, y) };
            let (is_number, is_nan) =
                (b.cmpf(Comparison::Equal, loser, loser)?, b.cmpf(Comparison::NotEqual, winner, winner)?);
            let (is_beyond, is_equal) = (b.cmpf(order, x, y)?, b.cmpf(Comparison::Equal, x, y)?);
            let (only_one, breaks_tie) = (b.andi(is_number, is_nan)?, b.cmpi(tie, i, j, Signed)?);
            let (is_better, both_nan) = (b.ori(is_beyond, only_one)?, b.xori(is_nan, only_one)?);
            let wins_tie = b.ori(is_equal, both_nan).and_then(|is_tie| b.andi(is_tie, breaks_tie))?;
            let is_first = b.ori(is_better, wins_tie)?;
            Ok([b.select(is_first, x, y)?, b.select(is_first, i, j)?])
        };
        let worst = match (nan_wins, order) {
            (false, _) => f64::NAN,
            (true, Comparison::GreaterThan) => f64::NEG_INFINITY,
            (true, _) => f64::INFINITY,
        };
        let last = if tie == Comparison::LessThan { i32::MAX } else { i32::MIN };
        let [value, position] = self.b.reduce_many(
            [values, positions],
            dim,
            &[Number::from_f64(ty, worst), last.into()],
            body,
        )?;
        self.pool.push(position);
        self.pool.extend(self.dice.one_in(2).then_some(value));
        Ok(())
    }

    /// Fields of loaded integers, as floats with a zero point and a scale.
    pub(crate) fn dequantised(&mut self) -> Made {
        let (count, ty) = (1 << self.dice.pick(&[10, 11, 8]), self.dice.pick(&[I8, I8, I16, I32]));
        let packed = self.load(&[count, 1], ty)?;
        let width = self.dice.pick(&[4, 8, 2, 7, 3]);
        let [low, high] = [0, 1].map(|_| -> Made {
            let (position, signedness) =
                (self.dice.below(ty.bits() as usize / width) * width, self.signedness());
            let position = self.like(packed, position as f64)?;
            let shifted = self.op(ShrI, &[packed, position], &[signedness.into()])?;
            if width == ty.bits() as usize { Ok(shifted) } else { self.by(AndI, shifted, (1 << width) - 1) }
        });
        let mut levels = if self.dice.one_in(3) { low? } else { self.b.cat(low?, high?, 1)? };
        if self.dice.one_in(3) {
            let kind = self.dice.pick(&[SubI, SubI, XorI]);
            levels = self.by(kind, levels, 1 << (width - 1))?;
        }
        let (format, signedness) = (self.dice.pick(&[BF16, F16, F32]), self.signedness());
        let numbers = self.b.itof(levels, format, signedness)?;
        let zero_point = self.dice.pick(&[8.0, 128.0, 0.0, 0.5, -127.0, 1000.0]);
        let (kind, zero_point) = (self.dice.pick(&[SubF, AddF]), self.like(numbers, zero_point)?);
        let centred = self.op(kind, &[numbers, zero_point], &[])?;
        self.by(MulF, centred, 3)
    }
}
