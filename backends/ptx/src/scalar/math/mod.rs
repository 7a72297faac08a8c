//! Elementary functions of `f32` and `f64`; `docs/math.md` has their accuracy.
//!
//! The `f32` functions that kernels use by the tile are inline. The rest are subroutines, so that a large
//! tile does not repeat their code for each element.

mod coefficients;
mod exponential;
mod logarithm;
mod real;
mod trigonometric;

use tegula_ir::OpKind;

use crate::thread::Ty::{F32, F64, S64};
use crate::thread::{Builder, Class, Cmp, FloatOp, Operand, Round, Ty};
use real::{Math, Real};

/// Polynomials, lowest power first, and constants as sums of floats.
struct Coefficients {
    /// `exp(r) = 1 + r + r² P(r)`.
    exp: &'static [f64],
    /// `log(1 + f) = f + f² P(f)`; only in `f32`.
    log: &'static [f64],
    /// `log2(1 + f) = f log2(e) + f² P(f)`; only in `f32`.
    log2: &'static [f64],
    /// `2 atanh(s) = 2s + s³ (2/3 + s² P(s²))`.
    atanh: &'static [f64],
    /// `cos(r) = 1 + r² P(r²)`.
    cos: &'static [f64],
    /// These five are `x + x³ P(x²)`; `tan` only in `f32`.
    sin: &'static [f64],
    tan: &'static [f64],
    sinh: &'static [f64],
    tanh: &'static [f64],
    atan: &'static [f64],
    /// The first part is short, so that its product with an exponent is exact.
    ln2: [f64; 2],
    log2e: [f64; 2],
    half_pi: [f64; 3],
    two_thirds: [f64; 2],
}

#[derive(Clone, Copy)]
pub(super) struct Accuracy {
    /// The op asks for the hardware's approximation.
    pub approximate: bool,
    /// The result will be rounded to 16 bits.
    pub coarse: bool,
    pub ftz: bool,
}

type Definition = for<'a, 'b> fn(&[Real<'a, 'b>]) -> Real<'a, 'b>;

/// The function `kind` of operands of type `ty`; the exponent of `fpowi` is an `S64`.
pub(super) fn emit(
    b: &mut Builder,
    kind: OpKind,
    ty: Ty,
    accuracy: Accuracy,
    operands: &[Operand],
) -> Option<Operand> {
    use OpKind::*;
    let hardware = Round::Approx.ftz(accuracy.ftz);
    match (kind, ty) {
        (Exp2, F32) => return Some(b.float(FloatOp::Ex2, ty, hardware, operands)),
        (Rsqrt, F32) => return Some(b.float(FloatOp::Rsqrt, ty, hardware, operands)),
        (TanH, F32) if accuracy.approximate => return Some(b.float(FloatOp::Tanh, ty, hardware, operands)),
        (Exp, F32) if accuracy.approximate || accuracy.coarse => {
            let scaled =
                b.float(FloatOp::Mul, ty, Round::Rn, &[operands[0], std::f32::consts::LOG2_E.into()]);
            return Some(b.float(FloatOp::Ex2, ty, hardware, &[scaled]));
        }
        (FPowF | FPowI, _) if let Some(factors) = small_exponent(kind, ty, operands[1]) => {
            return (1..factors)
                .fold(operands[0], |power, _| b.float(FloatOp::Mul, ty, Round::Rn, &[power, operands[0]]))
                .into();
        }
        (FPowI | RemF, F32) => {
            let mut wide = [operands[0], operands[1]];
            for operand in &mut wide[..if kind == RemF { 2 } else { 1 }] {
                *operand = b.cvt_float(F64, F32, Round::Exact, &[*operand]);
            }
            let result = emit(b, kind, F64, accuracy, &wide)?;
            return Some(b.cvt_float(F32, F64, Round::Rn, &[result]));
        }
        (FPowI, _) => return integer_power(b, accuracy, operands[0], operands[1]),
        _ => {}
    }
    // The name of the `f32` subroutine, if there is one, and of the `f64`.
    let (names, definition): (_, Definition) = match kind {
        Exp if ty == F32 => ((None, ""), |x| exponential::fast_exp(x[0])),
        Exp => ((None, "exp_f64"), |x| exponential::exp(x[0], None, 0)),
        Exp2 => ((None, "exp2_f64"), |x| exponential::exp2(x[0])),
        SinH => ((None, "sinh_f64"), |x| exponential::sinh(x[0])),
        CosH => ((None, "cosh_f64"), |x| exponential::cosh(x[0])),
        TanH => ((None, "tanh_f64"), |x| exponential::tanh(x[0])),
        Log => ((None, "log_f64"), |x| logarithm::log(x[0], false)),
        Log2 => ((None, "log2_f64"), |x| logarithm::log(x[0], true)),
        FPowF => ((Some("pow_f32"), "pow_f64"), |x| logarithm::pow(x[0], x[1])),
        Sin => ((None, "sin_f64"), |x| trigonometric::sin(x[0], false)),
        Cos => ((None, "cos_f64"), |x| trigonometric::sin(x[0], true)),
        Tan => ((None, "tan_f64"), |x| trigonometric::tan(x[0])),
        Atan2 => ((Some("atan2_f32"), "atan2_f64"), |x| trigonometric::atan2(x[0], x[1])),
        Rsqrt => ((None, "rsqrt_f64"), |x| x[0].apply(FloatOp::Sqrt, Round::Rn, &[]).reciprocal()),
        RemF => ((None, "rem_f64"), |x| remainder(x[0], x[1])),
        _ => return None,
    };
    let inline = |b: &mut Builder, operands: &[Operand]| {
        let math = Math::new(b, ty);
        definition(&operands.iter().map(|&operand| math.real(operand)).collect::<Vec<_>>()).operand
    };
    let Some(name) = (if ty == F32 { names.0 } else { Some(names.1) }) else {
        return Some(inline(b, operands));
    };
    let arguments: Vec<_> = operands.iter().map(|&operand| (ty.class(), operand)).collect();
    Some(b.call(name, &arguments, ty.class(), inline))
}

/// A constant exponent for which plain multiplication is as accurate.
fn small_exponent(kind: OpKind, ty: Ty, exponent: Operand) -> Option<u32> {
    (1..=3u32).find(|&factors| match (kind, ty) {
        (OpKind::FPowI, _) => exponent == factors.into(),
        (_, F32) => exponent == (factors as f32).into(),
        _ => exponent == f64::from(factors).into(),
    })
}

/// An `f64` loses the parity of a large exponent, so the sign is settled apart.
fn integer_power(b: &mut Builder, accuracy: Accuracy, base: Operand, exponent: Operand) -> Option<Operand> {
    let operands =
        [b.float(FloatOp::Abs, F64, Round::Exact, &[base]), b.cvt_float(F64, S64, Round::Rn, &[exponent])];
    let magnitude = emit(b, OpKind::FPowF, F64, accuracy, &operands)?;
    let odd = b.shl(S64, exponent, 63);
    let sign = b.and(Class::B64, base, odd);
    Some(b.or(Class::B64, magnitude, sign))
}

/// Long division in `f64`. What a quotient rounded towards zero leaves over is exact.
fn remainder<'a, 'b>(x: Real<'a, 'b>, y: Real<'a, 'b>) -> Real<'a, 'b> {
    let (math, divisor, dividend) = (x.math, y.abs(), x.abs());
    let rest = math.real(math.with(|b| b.var_with(F64, dividend.operand)));
    let divides = rest.is(Cmp::Geu, divisor);
    let step = math.with(|b| {
        b.if_(divides, false);
        b.loop_(false)
    });
    // A larger multiple of the divisor keeps the quotient finite.
    let multiple = (0..2).fold(divisor, |multiple, _| {
        let larger = multiple * 2f64.powi(900);
        multiple.unless(larger.is(Cmp::Le, rest), larger)
    });
    let quotient = rest.apply(FloatOp::Div, Round::Rz, &[multiple]).whole(Round::Rzi);
    let next = (-quotient).fma(multiple, rest);
    let again = next.is(Cmp::Ge, divisor);
    math.with(|b| {
        b.assign(rest.operand, next.operand);
        b.end_loop_while(step, again);
        b.end_if();
    });
    rest.times_sign_of(x)
}
