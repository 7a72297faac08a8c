//! Correctly rounded `f32` quotients that share a divisor, as in a softmax or a norm.
//!
//! With `r` the correctly rounded reciprocal of `y`, and `q = x * r`, the quotient is `q + (x - q * y) * r` in two fused
//! operations, unless something on the way overflows or is subnormal. One test of that serves several elements, where
//! `div.rn` works the reciprocal out and branches for each.

use crate::thread::Ty::{F32, U32};
use crate::thread::{Builder, Class, Cmp, FloatOp, Operand, Round};

/// With fewer dividends, the reciprocal and its bounds cost more than they save.
pub const LEAST_SHARING_DIVIDENDS: usize = 8;
/// Dividends that take the slow way together.
const GROUP: usize = 16;

fn power(exponent: i32) -> Operand {
    Operand::Imm(((127 + exponent) as u64) << 23)
}

/// Orders floats by magnitude as unsigned integers, but with zero last.
fn rank(b: &mut Builder, x: Operand) -> Operand {
    b.mad(U32, x, 2, u32::MAX)
}

pub fn quotients(b: &mut Builder, dividends: &[Operand], divisor: Operand, ftz: bool) -> Vec<Operand> {
    let float = |b: &mut Builder, op, operands: &[Operand]| {
        let is_exact = matches!(op, FloatOp::Neg | FloatOp::Abs | FloatOp::Min | FloatOp::Max);
        b.float(op, F32, if is_exact { Round::Exact } else { Round::Rn }, operands)
    };
    let reciprocal = float(b, FloatOp::Rcp, &[divisor]);
    // Under a negative divisor a zero would lose its sign.
    let (is_above, is_below) =
        (b.setp(Cmp::Ge, F32, divisor, power(-120)), b.setp(Cmp::Le, F32, divisor, power(120)));
    let is_moderate = b.and(Class::Pred, is_above, is_below);
    let [least, most] =
        [(FloatOp::Max, -124, -100), (FloatOp::Min, 124, 126)].map(|(bound, quotient, dividend)| {
            let scaled = float(b, FloatOp::Mul, &[divisor, power(quotient)]);
            float(b, bound, &[scaled, power(dividend)])
        });
    let least = rank(b, least);
    let mut results = Vec::new();
    for group in dividends.chunks(GROUP) {
        let (mut lowest, mut highest) = (Operand::from(u32::MAX), Operand::ZERO);
        for &x in group {
            let (rank, magnitude) = (rank(b, x), float(b, FloatOp::Abs, &[x]));
            (lowest, highest) = (b.min(U32, lowest, rank), float(b, FloatOp::Max, &[highest, magnitude]));
        }
        let (is_above, is_below) = (b.setp(Cmp::Ge, U32, lowest, least), b.setp(Cmp::Le, F32, highest, most));
        let is_in_range = b.and(Class::Pred, is_above, is_below);
        let is_safe = b.and(Class::Pred, is_moderate, is_in_range);
        let variables: Vec<Operand> = group.iter().map(|_| b.var(F32)).collect();
        b.if_(is_safe, false);
        for (&x, &variable) in group.iter().zip(&variables) {
            let (estimate, negated) =
                (float(b, FloatOp::Mul, &[x, reciprocal]), float(b, FloatOp::Neg, &[x]));
            let excess = float(b, FloatOp::Fma, &[estimate, divisor, negated]);
            let remainder = float(b, FloatOp::Neg, &[excess]);
            let quotient = float(b, FloatOp::Fma, &[remainder, reciprocal, estimate]);
            b.assign(variable, quotient);
        }
        b.else_();
        for (&x, &variable) in group.iter().zip(&variables) {
            let quotient = b.float(FloatOp::Div, F32, Round::Rn.ftz(ftz), &[x, divisor]);
            b.assign(variable, quotient);
        }
        b.end_if();
        results.extend(variables.into_iter().map(|variable| b.snapshot(variable)));
    }
    results
}
