//! Division by a constant, as a multiplication. The assembler would call its general routine.

use super::{Builder, Operand, Ty};

impl Builder {
    /// `x / divisor`, towards zero; `divisor` is not zero.
    pub(super) fn divide_by_constant(&mut self, ty: Ty, x: Operand, divisor: u64) -> Operand {
        let (unsigned, sign_bit, ones) = (ty.class().unsigned(), 1 << (ty.bits() - 1), self.possible_ones(x));
        if !ty.is_signed() || (ones | divisor) & sign_bit == 0 {
            return self.divide_unsigned(unsigned, x, ones, divisor);
        }
        let negative = divisor & sign_bit != 0;
        let (magnitude, sign) = (self.magnitude(ty, x), self.shr(ty, x, ty.bits() - 1));
        let divisor = if negative { divisor.wrapping_neg() & ty.mask() } else { divisor };
        let quotient = self.divide_unsigned(unsigned, magnitude, sign_bit, divisor);
        let flipped = self.xor(ty, quotient, sign);
        if negative { self.sub(ty, sign, flipped) } else { self.sub(ty, flipped, sign) }
    }

    /// `x` is at most `largest`.
    fn divide_unsigned(&mut self, ty: Ty, x: Operand, largest: u64, divisor: u64) -> Operand {
        if divisor.is_power_of_two() {
            return self.shr(ty, x, divisor.ilog2());
        }
        let (wide, top) = (u128::from(divisor), divisor.ilog2());
        // The reciprocal is rounded up, which is harmless while the excess times `x` stays below one.
        for shift in 0..=top {
            let one = 1u128 << (ty.bits() + shift);
            let reciprocal = one.div_ceil(wide);
            if (reciprocal * wide - one) * u128::from(largest) < one {
                let high = self.mul_hi(ty, x, reciprocal as u64);
                let quotient = self.shr(ty, high, shift);
                return self.limit_ones(quotient, ((largest / divisor + 1).next_power_of_two()) - 1);
            }
        }
        // It needs one bit more than the type has. That bit stands for `x` itself, added without overflow.
        let low_bits = (((2u128 << top) - wide) << ty.bits()) / wide + 1;
        let high = self.mul_hi(ty, x, low_bits as u64);
        let excess = self.sub(ty, x, high);
        let half = self.shr(ty, excess, 1);
        let mean = self.add(ty, high, half);
        self.shr(ty, mean, top)
    }
}
