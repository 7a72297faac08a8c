//! Pure instructions, with constant folding and algebraic identities.
//!
//! Constant addends move outwards, `(x + 4) * 2 + y` becoming `(x * 2 + y) + 8`, so that the elements
//! of a tile share one computation and differ in an offset that a memory instruction absorbs.

use super::Operand::Imm;
use super::{Builder, Class, Cmp, FloatOp, IntOp, Mode, Op, Operand, Reg, Round, Ty, eval};

macro_rules! binary {
    ($($name:ident $op:ident),*) => {$(
        #[track_caller]
        pub fn $name(&mut self, ty: Ty, a: impl Into<Operand>, b: impl Into<Operand>) -> Operand {
            self.int(IntOp::$op, ty, a.into(), b.into())
        }
    )*};
}

macro_rules! bitwise {
    ($($name:ident $op:ident),*) => {$(
        #[track_caller]
        pub fn $name(&mut self, class: impl Into<Class>, a: impl Into<Operand>, b: impl Into<Operand>) -> Operand {
            self.int(IntOp::$op, class.into().unsigned(), a.into(), b.into())
        }
    )*};
}

/// All bits up to the highest of `ones`.
fn smear(ones: u64) -> u64 {
    u64::MAX.checked_shr(ones.leading_zeros()).unwrap_or(0)
}

fn from_bit(lowest: u32) -> u64 {
    u64::MAX.checked_shl(lowest).unwrap_or(0)
}

impl Builder {
    binary!(add Add, sub Sub, mul Mul, mul_hi MulHi, mul_wide MulWide, div Div, rem Rem);
    binary!(min Min, max Max, shl Shl, shr Shr);
    bitwise!(and And, or Or, xor Xor);

    /// `a * b + c`, which the assembler fuses.
    #[track_caller]
    pub fn mad(
        &mut self,
        ty: Ty,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
        c: impl Into<Operand>,
    ) -> Operand {
        let product = self.mul(ty, a, b);
        self.add(ty, product, c)
    }

    /// `a - b`, for a result that may reach a minimum or maximum. When `ptxas` 13.0 joins two of those into one
    /// instruction, it drops an operand's negation, even one that it has found by unrolling. It sees none in `!b + 1`.
    #[track_caller]
    pub fn difference(&mut self, ty: Ty, a: Operand, b: Operand) -> Operand {
        if !self.has_extrema {
            return self.sub(ty, a, b);
        }
        let complement = self.not(ty, b);
        let sum = self.add(ty, a, complement);
        self.add(ty, sum, 1)
    }

    #[track_caller]
    pub fn not(&mut self, class: impl Into<Class>, a: impl Into<Operand>) -> Operand {
        let class = class.into();
        let a = a.into().fit(class);
        match self.made_by(IntOp::Not, a) {
            Some([inner, _]) => self.snapshot(inner),
            None => self.unary(IntOp::Not, class.unsigned(), a),
        }
    }

    /// The absolute value of a signed `a`, which wraps for the least. `ptxas` takes the result of `abs` to be
    /// non-negative even then, so that instruction is never used.
    #[track_caller]
    pub fn magnitude(&mut self, ty: Ty, a: Operand) -> Operand {
        let (sign, is_negative) =
            (self.shr(ty, a, ty.bits() - 1), self.shr(ty.class().unsigned(), a, ty.bits() - 1));
        let flipped = self.xor(ty, a, sign);
        self.add(ty, flipped, is_negative)
    }

    /// `Not`, `Clz` or `Popc`.
    #[track_caller]
    pub fn unary(&mut self, op: IntOp, ty: Ty, a: impl Into<Operand>) -> Operand {
        self.fold_or_emit(op, ty, &[a.into().fit(ty.class())])
    }

    /// Bytes of `high:low` chosen by the four nibbles of `selector`.
    #[track_caller]
    pub fn prmt(
        &mut self,
        low: impl Into<Operand>,
        high: impl Into<Operand>,
        selector: impl Into<Operand>,
    ) -> Operand {
        let src = [low.into(), high.into(), selector.into()].map(|operand| operand.fit(Class::B32));
        match src[2] {
            Imm(0x3210) => self.snapshot(src[0]),
            Imm(0x7654) => self.snapshot(src[1]),
            _ => self.fold_or_emit(IntOp::Prmt, Ty::U32, &src),
        }
    }

    /// `(a & mask) ^ flips`, of 32 bits.
    pub fn and_xor(&mut self, a: Operand, mask: u64, flips: u64) -> Operand {
        self.fold_or_emit(IntOp::AndXor, Ty::U32, &[a, Imm(mask), Imm(flips)])
    }

    /// `length` bits from `position`, extended as `ty` says.
    #[track_caller]
    pub fn bfe(&mut self, ty: Ty, a: impl Into<Operand>, position: u32, length: u32) -> Operand {
        if ty.is_signed() {
            return self.fold_or_emit(
                IntOp::Bfe,
                ty,
                &[a.into().fit(ty.class()), position.into(), length.into()],
            );
        }
        let shifted = self.shr(ty, a, position);
        self.and(ty, shifted, !from_bit(length))
    }

    /// Any two-operand integer instruction.
    #[track_caller]
    pub fn int(&mut self, op: IntOp, ty: Ty, a: Operand, b: Operand) -> Operand {
        use IntOp::*;
        debug_assert!(!ty.is_float(), "integer instruction on {ty:?}");
        let class = ty.class();
        let ty = if matches!(op, Add | Sub | Mul | And | Or | Xor | Shl) { class.unsigned() } else { ty };
        let (mut a, mut b) = (a.fit(class), b.fit(if matches!(op, Shl | Shr) { Class::B32 } else { class }));
        if matches!(op, Add | Mul | MulHi | MulWide | Min | Max | And | Or | Xor) && a > b {
            (a, b) = (b, a);
        }
        let simpler = match (a, b) {
            (Imm(_), Imm(_)) => None,
            (_, Imm(constant)) => self.with_constant(op, ty, a, constant),
            _ => self.with_registers(op, ty, a, b),
        };
        match simpler {
            Some(value) => self.snapshot(value),
            None => self.fold_or_emit(op, ty, &[a, b]),
        }
    }

    fn with_constant(&mut self, op: IntOp, ty: Ty, a: Operand, c: u64) -> Option<Operand> {
        use IntOp::*;
        let ones = self.possible_ones(a);
        let unsigned = !ty.is_signed() || (ones | c) >> (ty.bits() - 1) == 0;
        if let Add | And | Or | Xor | Mul = op
            && let Some([inner, Imm(first)]) = self.made_by(op, a)
        {
            return Some(self.int(op, ty, inner, Imm(eval::int(op, ty, first, c, 0))));
        }
        Some(match op {
            Add | Or | Xor | Shl | Shr if c == 0 => a,
            Mul | Div if c == 1 => a,
            Mul | MulHi | MulWide if c == 0 => Imm(0),
            MulWide => {
                let (base, offset) = self.split_unwrapped(ty, a)?;
                let product = self.mul_wide(ty, base, c);
                self.add(eval::result_class(op, ty).unsigned(), product, eval::int(op, ty, offset, c, 0))
            }
            Sub => self.add(ty, a, c.wrapping_neg()),
            And if ones & !c == 0 => a,
            Or if ones & !c == 0 => Imm(c),
            Xor if c == ty.mask() => self.not(ty, a),
            Or | Xor if ones & c == 0 => self.add(ty, a, c),
            Mul if let Some(product) = self.narrow_product(ty, a, Imm(c)) => product,
            Mul if c.is_power_of_two() => self.shl(ty, a, c.trailing_zeros()),
            Div if c != 0 => self.divide_by_constant(ty, a, c),
            Rem if unsigned && c.is_power_of_two() => self.and(ty, a, c - 1),
            Rem if c != 0 => {
                let quotient = self.div(ty, a, c);
                let rest = self.mad(ty, quotient, c.wrapping_neg(), a);
                self.limit_ones(rest, if unsigned { smear(c - 1) } else { u64::MAX })
            }
            Shr if ty.is_signed() && unsigned => self.shr(ty.class().unsigned(), a, c),
            Mul | Shl => match (self.split_offset(a), self.made_by(Shl, a)) {
                ((_, 0), Some([inner, Imm(first)])) if op == Shl => self.shl(ty, inner, (first + c).min(64)),
                ((_, 0), _) => return None,
                ((base, offset), _) => {
                    let scaled = self.int(op, ty, base, Imm(c));
                    self.add(ty, scaled, eval::int(op, ty, offset, c, 0))
                }
            },
            _ => return None,
        })
    }

    fn with_registers(&mut self, op: IntOp, ty: Ty, a: Operand, b: Operand) -> Option<Operand> {
        use IntOp::*;
        let is_non_negative = (self.possible_ones(a) | self.possible_ones(b)) >> (ty.bits() - 1) == 0;
        match op {
            Sub | Xor if a == b => Some(Imm(0)),
            And | Or | Min | Max if a == b => Some(a),
            Mul => self.narrow_product(ty, a, b),
            Div if ty.is_signed() && is_non_negative => {
                let quotient = self.div(ty.class().unsigned(), a, b);
                Some(self.limit_ones(quotient, smear(self.possible_ones(a))))
            }
            // The quotient is most often wanted too.
            Rem => {
                let quotient = self.div(ty, a, b);
                let product = self.mul(ty, quotient, b);
                let (rest, ones) = (self.difference(ty, a, product), self.possible_ones(b));
                Some(if is_non_negative { self.limit_ones(rest, smear(ones)) } else { rest })
            }
            Add | Sub if a.as_reg().is_some() => {
                let ((x, c), (y, d)) = (self.split_offset(a), self.split_offset(b));
                (c != 0 || d != 0).then(|| {
                    let combined = self.int(op, ty, x, y);
                    self.add(ty, combined, eval::int(op, ty, c, d, 0))
                })
            }
            _ => None,
        }
    }

    pub(super) fn made_by(&self, op: IntOp, operand: Operand) -> Option<[Operand; 2]> {
        let inst =
            self.definition(operand).filter(|inst| matches!(inst.op, Op::Int(made, _) if made == op))?;
        Some([inst.src[0], inst.src.get(1).copied().unwrap_or(Imm(0))])
    }

    /// `operand` as a base and a constant addend, which may be zero. The base may be a variable.
    pub fn split_offset(&self, operand: Operand) -> (Operand, u64) {
        match self.made_by(IntOp::Add, operand) {
            Some([base, Imm(offset)]) => (base, offset),
            _ => (operand, 0),
        }
    }

    /// The base and the positive addend of a sum that cannot have wrapped, and so may be widened apart.
    fn split_unwrapped(&self, ty: Ty, operand: Operand) -> Option<(Operand, u64)> {
        let (base, offset) = self.split_offset(operand);
        let limit = ty.mask() >> u32::from(ty.is_signed());
        (offset != 0 && self.possible_ones(base).saturating_add(offset) <= limit).then_some((base, offset))
    }

    fn fold_or_emit(&mut self, op: IntOp, ty: Ty, src: &[Operand]) -> Operand {
        if src.iter().all(|operand| operand.as_imm().is_some()) {
            let at = |i: usize| src.get(i).and_then(|operand| operand.as_imm()).unwrap_or(0);
            return Imm(eval::int(op, ty, at(0), at(1), at(2)));
        }
        let class = eval::result_class(op, ty);
        match self.result_ones(op, ty, src) & class.mask() {
            0 => Imm(0),
            ones => {
                let result = self.pure(Op::Int(op, ty), class, src);
                self.limit_ones(result, ones)
            }
        }
    }

    fn result_ones(&self, op: IntOp, ty: Ty, src: &[Operand]) -> u64 {
        let &[left, right] = src else { return u64::MAX };
        let (a, b) = (self.possible_ones(left), self.possible_ones(right));
        let unsigned = !ty.is_signed() || (a | b) >> (ty.bits() - 1) == 0;
        match (op, right) {
            (IntOp::And, _) => a & b,
            (IntOp::Or | IntOp::Xor | IntOp::Min | IntOp::Max, _) => a | b,
            (IntOp::Add, _) if a & b == 0 => a | b,
            (IntOp::Add, _) => smear(a.saturating_add(b)) & from_bit((a | b).trailing_zeros()),
            (IntOp::Mul | IntOp::MulWide, _) if unsigned => {
                smear(a.saturating_mul(b)) & from_bit(a.trailing_zeros() + b.trailing_zeros())
            }
            (IntOp::Shl | IntOp::Shr, Imm(amount)) => eval::int(op, ty, a, amount, 0),
            _ => u64::MAX,
        }
    }

    /// Compares integers or floats.
    #[track_caller]
    pub fn setp(&mut self, cmp: Cmp, ty: Ty, a: impl Into<Operand>, b: impl Into<Operand>) -> Operand {
        let (a, b) = (a.into().fit(ty.class()), b.into().fit(ty.class()));
        if ty.is_float() {
            let src = [a, b].map(|operand| self.float_operand(ty, operand));
            return self.pure(Op::Setp(cmp, ty), Class::Pred, &src);
        }
        let (highest, sign) = (self.possible_ones(a), if ty.is_signed() { 1 << (ty.bits() - 1) } else { 0 });
        match (a, b) {
            (Imm(a), Imm(b)) => return eval::compare(cmp, ty, a, b).into(),
            _ if a == b => return eval::compare(cmp, ty, 0, 0).into(),
            (_, Imm(c)) if highest & sign == 0 => {
                let [at_zero, at_highest] = [0, highest].map(|end| eval::compare(cmp, ty, end, c));
                if at_zero == at_highest && (c > highest || !matches!(cmp, Cmp::Eq | Cmp::Ne)) {
                    return at_zero.into();
                }
            }
            _ => {}
        }
        if let (Imm(c), Some(inst)) = (b, self.definition(a))
            && let (Op::Selp, &[Imm(chosen), Imm(other), condition]) = (inst.op, &inst.src[..])
        {
            let [chosen, other] = [chosen, other].map(|value| eval::compare(cmp, ty, value, c));
            return self.selp(Class::Pred, condition, chosen, other);
        }
        if let Some(narrow) = self.narrow_comparison(cmp, ty, a, b) {
            return narrow;
        }
        // The elements of a tile then share the difference, and compare it with their own constants.
        if let (Cmp::Eq | Cmp::Ne, (base, offset @ 1..)) = (cmp, self.split_offset(a)) {
            let (other, other_offset) = b.as_imm().map_or(self.split_offset(b), |c| (Imm(0), c));
            let distance = self.sub(ty, base, other);
            return self.setp(cmp, ty, distance, other_offset.wrapping_sub(offset));
        }
        self.pure(Op::Setp(cmp, ty), Class::Pred, &[a, b])
    }

    /// `if condition { a } else { b }`, for any class.
    #[track_caller]
    pub fn selp(
        &mut self,
        class: impl Into<Class>,
        condition: impl Into<Operand>,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
    ) -> Operand {
        let class = class.into();
        let (condition, a, b) = (condition.into().fit(Class::Pred), a.into().fit(class), b.into().fit(class));
        if condition == Operand::TRUE || a == b {
            self.snapshot(a)
        } else if condition == Operand::FALSE {
            self.snapshot(b)
        } else if class == Class::Pred {
            let otherwise = self.not(class, condition);
            let (a, b) = (self.and(class, condition, a), self.and(class, otherwise, b));
            self.or(class, a, b)
        } else {
            let result = self.pure(Op::Selp, class, &[a, b, condition]);
            self.limit_ones(result, self.possible_ones(a) | self.possible_ones(b))
        }
    }

    /// Truncates or extends an integer; `from` says whether the sign extends.
    #[track_caller]
    pub fn cvt(&mut self, to: Ty, from: Ty, a: impl Into<Operand>) -> Operand {
        let a = a.into().fit(from.class());
        if let Imm(bits) = a {
            return Imm(eval::convert(to, from, bits));
        }
        let ones = self.possible_ones(a);
        let result_ones = eval::convert(to, from, ones);
        if to.class() == from.class() && (to.bits().min(from.bits()) > 8 || ones < 128) {
            return self.snapshot(a);
        }
        if let Some(inst) = self.definition(a)
            && let Op::Cvt { from: first, mode: Mode { round: Round::Exact, .. }, .. } = inst.op
            && !first.is_float()
            && first.bits() == to.bits()
            && (16..=from.bits()).contains(&to.bits())
        {
            return self.snapshot(inst.src[0]);
        }
        if let Some((base, offset)) = self.split_unwrapped(from, a).filter(|_| to.bits() > from.bits()) {
            let wide = self.cvt(to, from, base);
            return self.add(to, wide, offset);
        }
        let result = self.pure(Op::Cvt { to, from, mode: Round::Exact.into() }, to.class(), &[a]);
        self.limit_ones(result, result_ones)
    }

    /// One register of `class` from its two halves.
    #[track_caller]
    pub fn join(&mut self, class: Class, low: impl Into<Operand>, high: impl Into<Operand>) -> Operand {
        let half = Class::holding(class.bits() / 2);
        let (low, high) = (low.into().fit(half), high.into().fit(half));
        if let (Imm(low), Imm(high)) = (low, high) {
            return Imm(high << half.bits() | low);
        }
        if let Some(whole) = self.split_from(low, high) {
            return self.snapshot(whole);
        }
        let src = [low, high].map(|operand| self.in_register(half, operand));
        self.pure(Op::Join, class, &src)
    }

    /// The register that `low` and `high` are the halves of.
    pub fn split_from(&self, low: Operand, high: Operand) -> Option<Operand> {
        let inst = self.definition(low).filter(|inst| inst.op == Op::Split)?;
        ([inst.dst[0], inst.dst[1]].map(Operand::Reg) == [low, high]).then(|| inst.src[0])
    }

    /// The low and high halves of a register of `class`.
    #[track_caller]
    pub fn split(&mut self, class: Class, whole: impl Into<Operand>) -> [Operand; 2] {
        let (half, whole) = (Class::holding(class.bits() / 2), whole.into().fit(class));
        if let Imm(bits) = whole {
            return [Imm(bits & half.mask()), Imm(bits >> half.bits())];
        }
        if let Some(inst) = self.definition(whole).filter(|inst| inst.op == Op::Join) {
            return [inst.src[0], inst.src[1]].map(|operand| self.snapshot(operand));
        }
        let low = self.numbered(Op::Split, half, 2, &[whole]);
        [low.into(), Reg::new(low.index() + 1, half).into()]
    }

    /// A float instruction, which the target must have.
    #[track_caller]
    pub fn float(&mut self, op: FloatOp, ty: Ty, mode: impl Into<Mode>, operands: &[Operand]) -> Operand {
        let mut src = [Imm(0); 3];
        for (slot, &operand) in src.iter_mut().zip(operands) {
            *slot = self.float_operand(ty, operand);
        }
        self.pure(Op::Float(op, ty, mode.into()), ty.class(), &src[..operands.len()])
    }

    /// A `cvt` to or from a float type, which the target must have.
    #[track_caller]
    pub fn cvt_float(&mut self, to: Ty, from: Ty, mode: impl Into<Mode>, operands: &[Operand]) -> Operand {
        let src: super::Operands =
            operands.iter().map(|&operand| self.in_register(from.class(), operand)).collect();
        self.pure(Op::Cvt { to, from, mode: mode.into() }, to.class(), &src)
    }

    /// PTX has literals for `f32` and `f64` only.
    #[track_caller]
    pub(super) fn float_operand(&mut self, ty: Ty, operand: Operand) -> Operand {
        if matches!(ty, Ty::F32 | Ty::F64) {
            operand.fit(ty.class())
        } else {
            self.in_register(ty.class(), operand)
        }
    }
}
