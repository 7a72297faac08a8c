//! Trigonometric functions, with exact reduction for arguments of any size.

use std::f64::consts::FRAC_2_PI;

use super::coefficients::TWO_OVER_PI;
use super::real::{Math, Real};
use crate::thread::Ty::{F32, F64, S64, U32, U64};
use crate::thread::{Access, Builder, Class, Cmp, FloatOp, Operand, Round};

/// `a`, which is not negative, as `r + quadrant * π/2` with `r` within about π/4 of zero.
fn reduce<'a, 'b>(a: Real<'a, 'b>) -> (Real<'a, 'b>, Operand) {
    let (math, ty) = (a.math, a.math.ty);
    let rounded = a.fma(FRAC_2_PI, math.rounder());
    let (k, quadrant) = (rounded - math.rounder(), rounded.low_word());
    let r = math.table.half_pi.iter().fold(a, |r, &part| k.fma(-part, r));
    let reach = if ty == F32 { 65536.0 } else { 2f64.powi(30) };
    let huge = math.both(a.is(Cmp::Gt, reach), a.is(Cmp::Lt, f64::INFINITY));
    let (r, quadrant) = math.with(|b| {
        let vars = [b.var_with(ty, r.operand), b.var_with(U32, quadrant)];
        b.if_(huge, false);
        // Functions of `f64` are subroutines already.
        let exact = if ty == F32 { reduce_huge_f32(b, a.operand) } else { reduce_huge(b, a.operand) };
        b.assign_all(&vars, &exact);
        b.end_if();
        (b.snapshot(vars[0]), b.snapshot(vars[1]))
    });
    (math.real(r), quadrant)
}

fn reduce_huge_f32(b: &mut Builder, a: Operand) -> [Operand; 2] {
    let both = b.call("reduce_huge_f32", &[(Class::B32, a)], Class::B64, |b, params| {
        let wide = b.cvt_float(F64, F32, Round::Exact, params);
        let [r, quadrant] = reduce_huge(b, wide);
        let r = b.cvt_float(F32, F64, Round::Rn, &[r]);
        b.join(Class::B64, r, quadrant)
    });
    b.split(Class::B64, both)
}

/// The 192 bits of 2/π that matter to a number whose last place is `2^(field - 1075)`. Earlier ones give
/// whole turns.
fn window(b: &mut Builder, field: Operand) -> [Operand; 3] {
    let table = b.constant_bytes(TWO_OVER_PI.map(u64::to_le_bytes).as_flattened(), 8);
    let (table, start) = (b.global_address(table), b.add(U32, field, 62 - 1075));
    let (word, left) = (b.div(U32, start, 64), b.rem(U32, start, 64));
    let (offset, right) = (b.mul_wide(U32, word, 8), b.sub(U32, 64, left));
    let first = b.add(U64, table, offset);
    let words = [0, 8, 16, 24].map(|offset| {
        let address = b.add(U64, first, offset);
        b.ld(Access { read_only: true, ..Access::GLOBAL }, 64, 1, address)[0]
    });
    [0, 1, 2].map(|index| {
        let (high, low) = (b.shl(U64, words[index], left), b.shr(U64, words[index + 1], right));
        b.or(U64, high, low)
    })
}

/// Payne and Hanek's reduction of a large positive `f64`: its product with 2/π, modulo 4, in integers.
fn reduce_huge(b: &mut Builder, a: Operand) -> [Operand; 2] {
    let (field, fraction) = (b.shr(U64, a, 52), b.bfe(U64, a, 0, 52));
    let (field, significand) = (b.cvt(U32, U64, field), b.or(U64, fraction, 1u64 << 52));
    let [first, second, third] = window(b, field);
    // The upper 128 bits of the product; the top two count quadrants.
    let carried = b.mul_hi(U64, significand, third);
    let low = b.mad(U64, significand, second, carried);
    let (overflowed, carried) = (b.setp(Cmp::Lt, U64, low, carried), b.mul_hi(U64, significand, second));
    let (carry, high) = (b.selp(U64, overflowed, 1, 0), b.mad(U64, significand, first, carried));
    let high = b.add(U64, high, carry);
    let nearest = b.add(U64, high, 1u64 << 61);
    let quadrant = b.shr(U64, nearest, 62);
    // The signed rest, in pieces that an `f64` holds exactly.
    let (upper, lower) = (b.bfe(U64, high, 0, 9), b.shr(U64, low, 20));
    let pieces = [b.bfe(S64, high, 9, 53), b.mad(U64, upper, 1u64 << 44, lower), b.bfe(U64, low, 0, 20)];
    let (pieces, quadrant) =
        (pieces.map(|piece| b.cvt_float(F64, S64, Round::Rn, &[piece])), b.cvt(U32, U64, quadrant));
    let math = Math::new(b, F64);
    let [first, second, third] = pieces.map(|piece| math.real(piece));
    let (turn, error) = (first * 2f64.powi(-53)).exact_sum(second * 2f64.powi(-106));
    let [half_pi, half_pi_rest, _] = math.table.half_pi;
    let r = turn.fma(half_pi, turn.fma(half_pi_rest, third.fma(2f64.powi(-126), error) * half_pi));
    [r.operand, quadrant]
}

fn sine_and_cosine<'a, 'b>(r: Real<'a, 'b>) -> (Real<'a, 'b>, Real<'a, 'b>) {
    let square = r * r;
    (r.cubic_series(r.math.table.sin), square.fma(square.polynomial(r.math.table.cos), 1.0))
}

fn has_bit(math: &Math, word: Operand, bit: u32) -> Operand {
    math.with(|b| {
        let masked = b.and(U32, word, bit);
        b.setp(Cmp::Ne, U32, masked, 0)
    })
}

/// The sine, or a quadrant on, the cosine.
pub(super) fn sin<'a, 'b>(x: Real<'a, 'b>, cosine: bool) -> Real<'a, 'b> {
    let (math, (r, quadrant)) = (x.math, reduce(x.abs()));
    let (quadrant, (sin, cos)) = (math.with(|b| b.add(U32, quadrant, cosine)), sine_and_cosine(r));
    let value = sin.unless(has_bit(math, quadrant, 1), cos);
    let value = value.unless(has_bit(math, quadrant, 2), -value);
    if cosine { value } else { value.times_sign_of(x) }
}

pub(super) fn tan<'a, 'b>(x: Real<'a, 'b>) -> Real<'a, 'b> {
    let (r, quadrant) = reduce(x.abs());
    let odd = has_bit(x.math, quadrant, 1);
    if x.math.ty == F32 {
        let tangent = r.cubic_series(x.math.table.tan);
        return tangent.unless(odd, (-tangent).reciprocal()).times_sign_of(x);
    }
    let (sin, cos) = sine_and_cosine(r);
    let (numerator, denominator) = (sin.unless(odd, -cos), cos.unless(odd, sin));
    let reciprocal = denominator.reciprocal();
    let rough = numerator * reciprocal;
    (-rough).fma(denominator, numerator).fma(reciprocal, rough).times_sign_of(x)
}

pub(super) fn atan2<'a, 'b>(y: Real<'a, 'b>, x: Real<'a, 'b>) -> Real<'a, 'b> {
    let (math, [half_pi, half_pi_rest, _]) = (x.math, x.math.table.half_pi);
    let (rise, run) = (y.abs(), x.abs());
    let (smaller, larger, steep) = (rise.min(run), rise.max(run), rise.is(Cmp::Gt, run));
    let ratio = smaller.apply(FloatOp::Div, Round::Rn, &[larger]);
    let ratio = ratio.unless(smaller.is(Cmp::Eq, f64::INFINITY), 1.0).unless(larger.is(Cmp::Eq, 0.0), 0.0);
    // The angle is measured from the nearest axis, which is 0, 1 or 2 right angles round.
    let angle = ratio.odd_series(math.table.atan).times_sign_of(x);
    let axis = math.constant(0.0).unless(x.has_sign_bit(), 2.0).unless(steep, 1.0);
    let result = axis.fma(half_pi, axis.fma(half_pi_rest, angle.unless(steep, -angle)));
    result.abs().times_sign_of(y).unless(x.is(Cmp::Nan, y), f64::NAN)
}
