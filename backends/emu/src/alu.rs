//! Instructions that touch only registers. Approximate ones give the nearest result, which is within
//! the error that the hardware is allowed.

use tegula_ir::scalar::{Float, Int, Rounding};
use tegula_ptx::thread::{FloatOp, Inst, IntOp, Mode, Op, Operand, Round, Shuffle, Ty, Vote, eval};

use crate::warp::{Mask, Registers, lanes};

/// Executes `inst` if it is one of these, and says whether it was.
pub(crate) fn execute(regs: &mut Registers, inst: &Inst, mask: Mask) -> bool {
    let source = |index: usize| regs.get(inst.src.get(index).copied().unwrap_or(Operand::ZERO));
    let Some(&dst) = inst.dst.first() else { return false };
    let (a, b) = (source(0), source(1));
    // Naming the common operations lets each get a loop of its own.
    macro_rules! each_of {
        ($op:ident in $($name:path),*; $value:expr) => {
            match $op {
                $($name => { let $op = $name; regs.set(dst, mask, $value) })*
                _ => regs.set(dst, mask, $value),
            }
        };
    }
    match inst.op {
        Op::Mov => regs.set(dst, mask, |l| a[l]),
        Op::Join => regs.set(dst, mask, |l| a[l] | b[l] << (dst.class().bits() / 2)),
        Op::Split => {
            regs.set(dst, mask, |l| a[l] & dst.class().mask());
            regs.set(inst.dst[1], mask, |l| a[l] >> dst.class().bits());
        }
        Op::Selp => {
            let condition = source(2);
            regs.set(dst, mask, |l| if condition[l] != 0 { a[l] } else { b[l] });
        }
        Op::Int(op, ty) => {
            use IntOp::*;
            let c = source(2);
            each_of!(op in Add, Mul, And, Or, Xor, Shl, Shr; |l| eval::int(op, ty, a[l], b[l], c[l]));
        }
        Op::Float(
            op @ (FloatOp::Add | FloatOp::Mul | FloatOp::Fma),
            Ty::F32,
            Mode { round: Round::Rn, ftz: false },
        ) => {
            let c = source(2);
            each_of!(op in FloatOp::Add, FloatOp::Mul; |l| nearest_f32(op, [a[l], b[l], c[l]]));
        }
        Op::Float(op, ty, mode) => {
            let (c, format) = (source(2), format(ty));
            let half = |l: usize, shift: u32| {
                float(op, format, mode, [a[l], b[l], c[l]].map(|x| x >> shift & 0xffff))
            };
            match ty {
                Ty::F16x2 | Ty::BF16x2 => regs.set(dst, mask, |l| half(l, 0) | half(l, 16) << 16),
                _ => regs.set(dst, mask, |l| float(op, format, mode, [a[l], b[l], c[l]])),
            }
        }
        Op::Setp(cmp, ty) if ty.is_float() => {
            regs.set(dst, mask, |l| eval::holds(cmp, format(ty).compare(a[l], b[l])).into());
        }
        Op::Setp(cmp, ty) => regs.set(dst, mask, |l| eval::compare(cmp, ty, a[l], b[l]).into()),
        Op::Cvt { to, from, .. } if !to.is_float() && !from.is_float() => {
            regs.set(dst, mask, |l| eval::convert(to, from, a[l]));
        }
        Op::Cvt { to, from, mode } => regs.set(dst, mask, |l| convert(to, from, mode, a[l], b[l])),
        Op::Shfl(mode) => regs.set(dst, mask, |l| {
            let operand = b[l] as usize % 32;
            let from = match mode {
                Shuffle::Bfly => l ^ operand,
                Shuffle::Up => l.wrapping_sub(operand),
                Shuffle::Down => l + operand,
                Shuffle::Idx => operand,
            };
            *a.get(from).unwrap_or(&a[l])
        }),
        Op::Vote(mode) => {
            let votes = regs.mask(inst.src[0]) & mask;
            let result = match mode {
                Vote::All => u64::from(votes == mask),
                Vote::Any => u64::from(votes != 0),
                Vote::Ballot => u64::from(votes),
            };
            regs.set(dst, mask, |_| result);
        }
        Op::Redux(op, ty) => {
            let total = lanes(mask).map(|l| a[l]).reduce(|x, y| eval::int(op, ty, x, y, 0)).unwrap_or(0);
            regs.set(dst, mask, |_| total);
        }
        Op::Elect => regs.set(dst, mask, |l| u64::from(l as u32 == mask.trailing_zeros())),
        _ => return false,
    }
    true
}

/// The format of a float type, or of each half of a pair.
pub(crate) fn format(ty: Ty) -> Float {
    match ty {
        Ty::F16 | Ty::F16x2 => Float::F16,
        Ty::BF16 | Ty::BF16x2 => Float::BF16,
        Ty::TF32 => Float::TF32,
        Ty::F64 => Float::F64,
        Ty::E4m3x2 => Float::E4M3,
        Ty::E5m2x2 => Float::E5M2,
        _ => Float::F32,
    }
}

fn rounding(round: Round) -> Rounding {
    match round {
        Round::Rz | Round::Rzi => Rounding::Zero,
        Round::Rm | Round::Rmi => Rounding::Down,
        Round::Rp | Round::Rpi => Rounding::Up,
        Round::Exact | Round::Rn | Round::Rni | Round::Approx | Round::Full => Rounding::NearestEven,
    }
}

#[inline(always)]
fn nearest_f32(op: FloatOp, operands: [u64; 3]) -> u64 {
    let value = |index: usize| f32::from_bits(operands[index] as u32);
    let result = match op {
        FloatOp::Add => value(0) + value(1),
        FloatOp::Mul => value(0) * value(1),
        _ => value(0).mul_add(value(1), value(2)),
    };
    if result.is_nan() { Float::F32.nan() } else { result.to_bits().into() }
}

pub(crate) fn float(op: FloatOp, format: Float, mode: Mode, operands: [u64; 3]) -> u64 {
    let flush = |bits| if mode.ftz { format.flush(bits) } else { bits };
    let ([a, b, c], rounding) = (operands.map(flush), rounding(mode.round));
    let function = |f: fn(f64) -> f64| format.from_f64(f(format.to_f64(a)));
    flush(match op {
        FloatOp::Add => format.add(a, b, rounding),
        FloatOp::Sub => format.sub(a, b, rounding),
        FloatOp::Mul => format.mul(a, b, rounding),
        FloatOp::Fma => format.fma(a, b, c, rounding),
        FloatOp::FmaSat => {
            format.min(format.max(format.fma(a, b, c, rounding), 0, false), format.from_f64(1.0), false)
        }
        // It multiplies by the reciprocal, which here is flushed.
        FloatOp::Div if mode.round == Round::Approx && format.to_f64(b).abs() > 2f64.powi(126) => {
            format.mul(a, b & format.sign_bit(), rounding)
        }
        FloatOp::Div => format.div(a, b, rounding),
        FloatOp::Rcp => format.div(format.from_f64(1.0), a, rounding),
        FloatOp::Sqrt => format.sqrt(a, rounding),
        FloatOp::Rsqrt => function(|x| x.sqrt().recip()),
        FloatOp::Neg => format.neg(a),
        FloatOp::Abs => format.abs(a),
        FloatOp::Min | FloatOp::MinNan => format.min(a, b, op == FloatOp::MinNan),
        FloatOp::Max | FloatOp::MaxNan => format.max(a, b, op == FloatOp::MaxNan),
        FloatOp::Ex2 => function(f64::exp2),
        FloatOp::Lg2 => function(f64::log2),
        FloatOp::Tanh => function(f64::tanh),
    })
}

fn convert(to: Ty, from: Ty, mode: Mode, a: u64, b: u64) -> u64 {
    let (source, result, rounding) = (format(from), format(to), rounding(mode.round));
    let one = |bits: u64| {
        let bits = if mode.ftz { source.flush(bits) } else { bits };
        if result.bits() == 8 {
            result.convert_saturating(source, bits, rounding)
        } else {
            result.convert(source, bits, rounding)
        }
    };
    match (to, from) {
        _ if !from.is_float() => result.from_int(Int::new(from.bits()), a, from.is_signed(), rounding),
        _ if !to.is_float() && source.is_nan(a) && to.bits().max(from.bits()) == 64 => 1 << (to.bits() - 1),
        _ if !to.is_float() => source.to_int(a, Int::new(to.bits()), to.is_signed(), rounding),
        _ if to == from => source.round_to_integer(a, rounding),
        (Ty::F16x2, Ty::E4m3x2 | Ty::E5m2x2) => one(a >> 8) << 16 | one(a & 0xff),
        (Ty::F16x2 | Ty::BF16x2 | Ty::E4m3x2 | Ty::E5m2x2, _) => one(a) << result.bits() | one(b),
        _ => one(a),
    }
}
