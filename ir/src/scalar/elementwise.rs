//! What each elementwise op does to the bits of one element.

use std::cmp::Ordering;

use super::{Float, Int, Rounding};
use crate::{AtomicMode, Comparison, Module, NanOrdering, Op, OpKind, Overflow, ScalarType, Signedness};

impl ScalarType {
    /// The format of a floating-point type.
    #[doc(hidden)]
    pub const fn float(self) -> Option<Float> {
        Some(match self {
            Self::F16 => Float::F16,
            Self::BF16 => Float::BF16,
            Self::F32 => Float::F32,
            Self::TF32 => Float::TF32,
            Self::F64 => Float::F64,
            Self::F8E4M3FN => Float::E4M3,
            Self::F8E5M2 => Float::E5M2,
            Self::F8E8M0FNU => Float::E8M0,
            Self::F8E5M3FNU => Float::E5M3,
            Self::F4E2M1FN => Float::E2M1,
            Self::I1 | Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64 => return None,
        })
    }

    /// The integer type of the same width.
    #[doc(hidden)]
    pub const fn int(self) -> Int {
        Int::new(self.bits())
    }
}

/// The approximate modes allow any close result, so they get the nearest.
impl From<crate::Rounding> for Rounding {
    fn from(attribute: crate::Rounding) -> Rounding {
        use crate::Rounding::*;
        match attribute {
            NearestEven | Approx | Full => Rounding::NearestEven,
            Zero | NearestIntToZero => Rounding::Zero,
            NegativeInf => Rounding::Down,
            PositiveInf => Rounding::Up,
            NearestAway => Rounding::NearestAway,
        }
    }
}

impl Comparison {
    /// Whether operands in this order have the relation.
    #[inline]
    #[doc(hidden)]
    pub const fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::LessThan => order.is_lt(),
            Self::LessThanOrEqual => order.is_le(),
            Self::GreaterThan => order.is_gt(),
            Self::GreaterThanOrEqual => order.is_ge(),
        }
    }
}

impl AtomicMode {
    /// What the atomic leaves in memory that held `old`.
    #[doc(hidden)]
    pub fn apply(self, ty: ScalarType, old: u64, operand: u64) -> u64 {
        match (self, ty.float()) {
            (Self::AddF, Some(format)) => format.add(old, operand, Rounding::NearestEven),
            (Self::Add | Self::AddF, _) => ty.int().add(old, operand),
            (Self::And, _) => old & operand,
            (Self::Or, _) => old | operand,
            (Self::Xor, _) => old ^ operand,
            (Self::Max | Self::UMax, _) => ty.int().max(old, operand, self == Self::Max),
            (Self::Min | Self::UMin, _) => ty.int().min(old, operand, self == Self::Min),
            (Self::Xchg, _) => operand,
        }
    }
}

/// Why the format gives an op no result for some operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Undefined {
    /// A zero divisor, or the least signed value divided by -1.
    Division,
    /// `ftoi` of a value that the result type cannot hold.
    OutOfRange,
    /// A promise of no signed wrap is broken.
    SignedWrap,
    /// A promise of no unsigned wrap is broken.
    UnsignedWrap,
}

/// A type as both a float and an integer, since each op knows which it means.
#[derive(Clone, Copy, Debug)]
struct Reading {
    float: Float,
    int: Int,
}

impl Reading {
    fn of(ty: ScalarType) -> Reading {
        Reading { float: ty.float().unwrap_or(Float::F64), int: ty.int() }
    }
}

/// An elementwise op with its types and attributes looked up, ready to apply to many elements.
///
/// Functions such as `exp` are computed in `f64` by the host's library, and then rounded.
#[derive(Clone, Copy, Debug)]
pub struct Elementwise {
    kind: OpKind,
    /// The type of the last operand, which is the only one to differ from the result's in any op but `select`.
    source: Reading,
    result: Reading,
    /// The bits of memory from one element that a pointer points at to the next.
    pointee_bits: u32,
    mode: Rounding,
    overflow: Overflow,
    comparison: Comparison,
    signed: bool,
    flush: bool,
    /// `propagate_nan`, an unordered comparison, or a saturating `ftoi`: what the op does with a NaN.
    handles_nan: bool,
}

impl Elementwise {
    /// Prepares `op`, if it is elementwise and its types are known.
    pub fn of(module: &Module, op: Op) -> Option<Elementwise> {
        let kind = Some(module.kind(op)).filter(|kind| kind.is_elementwise())?;
        let source = module.type_of(*module.operands(op).last()?).element()?;
        let result = module.type_of(*module.results(op).first()?).element()?;
        Some(Elementwise {
            kind,
            source: Reading::of(source.storage()),
            result: Reading::of(result.storage()),
            pointee_bits: result.pointee().map_or(0, |ty| if ty == ScalarType::I1 { 8 } else { ty.bits() }),
            mode: module.rounding(op).into(),
            overflow: module.overflow(op),
            comparison: module.comparison(op),
            signed: module.signedness(op) == Signedness::Signed,
            flush: module.flush_to_zero(op),
            handles_nan: module.propagate_nan(op)
                || module.saturating(op)
                || module.nan_ordering(op) == NanOrdering::Unordered,
        })
    }

    /// The result for these operands, in order; those that the op does not take are ignored.
    ///
    /// Where the result is [`undefined`](Self::undefined), it is what wrapping or clamping gives, and all ones for a
    /// zero divisor.
    #[inline]
    pub fn apply(&self, operands: [u64; 3]) -> u64 {
        if self.flush {
            let format = self.result.float;
            format.flush(self.compute(operands.map(|bits| format.flush(bits))))
        } else {
            self.compute(operands)
        }
    }

    fn compute(&self, [a, b, c]: [u64; 3]) -> u64 {
        use OpKind::*;
        let Elementwise { source, result: Reading { float, int }, mode, signed, .. } = *self;
        let function = |f: fn(f64) -> f64| float.from_f64(f(float.to_f64(a)));
        match self.kind {
            AbsF => float.abs(a),
            NegF => float.neg(a),
            AddF => float.add(a, b, mode),
            SubF => float.sub(a, b, mode),
            MulF => float.mul(a, b, mode),
            DivF => float.div(a, b, mode),
            Fma => float.fma(a, b, c, mode),
            RemF => float.rem(a, b),
            Sqrt => float.sqrt(a, mode),
            MaxF => float.max(a, b, self.handles_nan),
            MinF => float.min(a, b, self.handles_nan),
            Ceil => float.round_to_integer(a, Rounding::Up),
            Floor => float.round_to_integer(a, Rounding::Down),
            CmpF => source.float.compare(a, b).map_or(self.handles_nan, |o| self.comparison.holds(o)).into(),
            Cos => function(f64::cos),
            CosH => function(f64::cosh),
            Exp => function(f64::exp),
            Exp2 => function(f64::exp2),
            Log => function(f64::ln),
            Log2 => function(f64::log2),
            Rsqrt => function(|x| x.sqrt().recip()),
            Sin => function(f64::sin),
            SinH => function(f64::sinh),
            Tan => function(f64::tan),
            TanH => function(f64::tanh),
            Atan2 => float.from_f64(float.to_f64(a).atan2(float.to_f64(b))),
            FPowF => float.from_f64(float.to_f64(a).powf(float.to_f64(b))),
            FPowI => {
                // An `f64` loses the parity of a large exponent, so the sign is settled apart.
                let magnitude = float.to_f64(a).abs().powf(source.int.signed(b) as f64);
                float.from_f64(if float.is_negative(a) && b & 1 == 1 { -magnitude } else { magnitude })
            }

            AbsI => int.abs(a),
            NegI => int.neg(a),
            AddI => int.add(a, b),
            SubI => int.sub(a, b),
            MulI => int.mul(a, b),
            MulHiI => int.mul_high(a, b, false),
            DivI => int.div(a, b, signed, mode).unwrap_or(int.wrap(u64::MAX)),
            RemI => int.rem(a, b, signed).unwrap_or(int.wrap(u64::MAX)),
            MaxI => int.max(a, b, signed),
            MinI => int.min(a, b, signed),
            AndI => a & b,
            OrI => a | b,
            XorI => a ^ b,
            ShlI => int.shl(a, b),
            ShrI => int.shr(a, b, signed),
            CmpI => self.comparison.holds(source.int.compare(a, b, signed)).into(),

            Bitcast | IntToPtr | PtrToInt | PtrToPtr => a,
            ExtI | TruncI => int.convert(source.int, a, signed),
            FToF if float.bits() <= 8 => float.convert_saturating(source.float, a, mode),
            FToF => float.convert(source.float, a, mode),
            // As in C, and as NVIDIA's compiler has it: cuTile casts to `bool` this way.
            FToI if int == Int::I1 && !self.handles_nan => (source.float.to_f64(a) != 0.0).into(),
            FToI => source.float.to_int(a, int, signed, mode),
            IToF if float.bits() <= 8 => float.from_int_saturating(source.int, a, signed, mode),
            IToF => float.from_int(source.int, a, signed, mode),

            Offset => {
                a.wrapping_add(((source.int.value(b, true) * i128::from(self.pointee_bits)) >> 3) as u64)
            }
            Select if a != 0 => b,
            Select => c,
            other => unreachable!("`{other}` is not elementwise"),
        }
    }

    /// Why the result for these operands is undefined, if it is.
    pub fn undefined(&self, [a, b, _]: [u64; 3]) -> Option<Undefined> {
        let (source, int) = (self.source, self.result.int);
        match self.kind {
            OpKind::DivI | OpKind::RemI => {
                let overflows = self.kind == OpKind::DivI && self.signed && int.signed(b) == -1;
                (b == 0 || overflows && !int.holds(-int.value(a, true), true)).then_some(Undefined::Division)
            }
            OpKind::FToI if !self.handles_nan && int != Int::I1 => {
                let whole = source.float.to_f64(source.float.round_to_integer(a, self.mode));
                (whole.is_nan() || !int.holds(whole as i128, self.signed)).then_some(Undefined::OutOfRange)
            }
            _ => {
                let promised = |wrap| self.overflow == wrap || self.overflow == Overflow::NoWrap;
                if promised(Overflow::NoSignedWrap) && self.wraps(a, b, true) {
                    return Some(Undefined::SignedWrap);
                }
                (promised(Overflow::NoUnsignedWrap) && self.wraps(a, b, false))
                    .then_some(Undefined::UnsignedWrap)
            }
        }
    }

    fn wraps(&self, a: u64, b: u64, signed: bool) -> bool {
        let (x, y) = (self.source.int.value(a, signed), self.source.int.value(b, signed));
        let exact = match self.kind {
            OpKind::AddI => x + y,
            OpKind::SubI => x - y,
            OpKind::MulI => x.saturating_mul(y),
            OpKind::ShlI => x.saturating_mul(1 << b.min(64)),
            OpKind::NegI => -x,
            _ => x,
        };
        !self.result.int.holds(exact, signed)
    }
}
