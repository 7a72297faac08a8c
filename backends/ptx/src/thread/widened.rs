//! 64-bit arithmetic on numbers that were widened from 32 bits.
//!
//! Front ends widen each index before they multiply and compare it. The machine has 32-bit registers, so that costs four
//! instructions for a product and two for a comparison, where one would do.

use super::Operand::Imm;
use super::Ty::{S32, U32};
use super::{Builder, Class, Cmp, Op, Operand, Ty, eval};

impl Builder {
    /// The 32-bit number that an instruction has widened into `operand`, and whether as `S32` or `U32`.
    pub(super) fn widened_from(&self, operand: Operand) -> Option<(Operand, Ty)> {
        let inst = self.definition(operand)?;
        match inst.op {
            Op::Cvt { to: Ty::S64 | Ty::U64, from: from @ (S32 | U32), .. } => Some((inst.src[0], from)),
            _ => None,
        }
    }

    /// Whether a 32-bit `operand` is the same number, signed or not.
    pub(super) fn is_non_negative(&self, operand: Operand) -> bool {
        self.possible_ones(operand) >> 31 == 0
    }

    /// A 32-bit register or zero, and an addend, whose sum gives `operand` when it is widened as `ty`.
    fn narrow_parts(&self, ty: Ty, operand: Operand) -> Option<(Operand, u64)> {
        if let Imm(bits) = operand {
            return (eval::extend(ty, bits) == bits).then_some((Operand::ZERO, bits));
        }
        let (base, offset) = self.split_offset(operand);
        let (source, from) = self.widened_from(base)?;
        let fits =
            self.possible_ones(source).saturating_add(offset) <= ty.mask() >> u32::from(ty.is_signed());
        (from == ty && offset == 0 || fits && (from == ty || self.is_non_negative(source)))
            .then_some((source, offset))
    }

    /// Two 64-bit operands as 32-bit ones, and the type that both would be widened as.
    fn narrow_pair(&mut self, a: Operand, b: Operand) -> Option<(Ty, [Operand; 2])> {
        let parts = |ty| Some((ty, [self.narrow_parts(ty, a)?, self.narrow_parts(ty, b)?]));
        let (ty, parts) = parts(U32).or_else(|| parts(S32))?;
        Some((ty, parts.map(|(base, offset)| self.add(U32, base, offset))))
    }

    pub(super) fn narrow_product(&mut self, ty: Ty, a: Operand, b: Operand) -> Option<Operand> {
        let (ty, [a, b]) = (ty.class() == Class::B64).then(|| self.narrow_pair(a, b))??;
        Some(self.mul_wide(ty, a, b))
    }

    /// Extending the sign keeps the unsigned order too.
    pub(super) fn narrow_comparison(&mut self, cmp: Cmp, ty: Ty, a: Operand, b: Operand) -> Option<Operand> {
        let (narrow, [a, b]) = (ty.class() == Class::B64).then(|| self.narrow_pair(a, b))??;
        Some(self.setp(cmp, if ty.is_signed() { narrow } else { U32 }, a, b))
    }
}
