//! Registers, immediates and the types that instructions give them.

/// A register file. Registers are untyped: the instruction says what the bits mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Class {
    Pred,
    B16,
    B32,
    B64,
}

impl Class {
    pub const ALL: [Class; 4] = [Class::Pred, Class::B16, Class::B32, Class::B64];

    pub const fn bits(self) -> u32 {
        match self {
            Class::Pred => 1,
            Class::B16 => 16,
            Class::B32 => 32,
            Class::B64 => 64,
        }
    }

    /// The narrowest data register that holds `bits`.
    pub const fn holding(bits: u32) -> Class {
        match bits {
            0..=16 => Class::B16,
            17..=32 => Class::B32,
            _ => Class::B64,
        }
    }

    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub const fn unsigned(self) -> Ty {
        match self {
            Class::Pred => Ty::Pred,
            Class::B16 => Ty::U16,
            Class::B32 => Ty::U32,
            Class::B64 => Ty::U64,
        }
    }

    pub const fn signed(self) -> Ty {
        match self {
            Class::Pred => Ty::Pred,
            Class::B16 => Ty::S16,
            Class::B32 => Ty::S32,
            Class::B64 => Ty::S64,
        }
    }
}

/// How an instruction reads its operands. The 8-bit types sit in `B16` registers and serve `cvt` only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    Pred,
    U8,
    S8,
    U16,
    S16,
    U32,
    S32,
    U64,
    S64,
    F16,
    BF16,
    F16x2,
    BF16x2,
    TF32,
    F32,
    F64,
    E4m3x2,
    E5m2x2,
}

impl Ty {
    pub const fn bits(self) -> u32 {
        match self {
            Ty::Pred => 1,
            Ty::U8 | Ty::S8 => 8,
            Ty::U16 | Ty::S16 | Ty::F16 | Ty::BF16 | Ty::E4m3x2 | Ty::E5m2x2 => 16,
            Ty::U32 | Ty::S32 | Ty::F16x2 | Ty::BF16x2 | Ty::TF32 | Ty::F32 => 32,
            Ty::U64 | Ty::S64 | Ty::F64 => 64,
        }
    }

    pub const fn class(self) -> Class {
        match self {
            Ty::Pred => Class::Pred,
            _ => Class::holding(self.bits()),
        }
    }

    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub const fn is_signed(self) -> bool {
        matches!(self, Ty::S8 | Ty::S16 | Ty::S32 | Ty::S64)
    }

    pub const fn is_float(self) -> bool {
        !self.is_signed() && !matches!(self, Ty::Pred | Ty::U8 | Ty::U16 | Ty::U32 | Ty::U64)
    }

    /// The PTX spelling, without its dot.
    pub const fn name(self) -> &'static str {
        match self {
            Ty::Pred => "pred",
            Ty::U8 => "u8",
            Ty::S8 => "s8",
            Ty::U16 => "u16",
            Ty::S16 => "s16",
            Ty::U32 => "u32",
            Ty::S32 => "s32",
            Ty::U64 => "u64",
            Ty::S64 => "s64",
            Ty::F16 => "f16",
            Ty::BF16 => "bf16",
            Ty::F16x2 => "f16x2",
            Ty::BF16x2 => "bf16x2",
            Ty::TF32 => "tf32",
            Ty::F32 => "f32",
            Ty::F64 => "f64",
            Ty::E4m3x2 => "e4m3x2",
            Ty::E5m2x2 => "e5m2x2",
        }
    }
}

impl From<Ty> for Class {
    fn from(ty: Ty) -> Class {
        ty.class()
    }
}

/// A register. Indices are dense across all classes of one body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(u32);

impl Reg {
    pub(super) fn new(index: usize, class: Class) -> Reg {
        Reg((index as u32) << 2 | class as u32)
    }

    #[inline]
    pub fn index(self) -> usize {
        (self.0 >> 2) as usize
    }

    #[inline]
    pub fn class(self) -> Class {
        Class::ALL[(self.0 & 3) as usize]
    }
}

/// A register or an immediate. Immediates are bit patterns, cut to the width of their use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Operand {
    Reg(Reg),
    Imm(u64),
}

impl Operand {
    pub const ZERO: Operand = Operand::Imm(0);
    pub const FALSE: Operand = Operand::Imm(0);
    pub const TRUE: Operand = Operand::Imm(1);

    pub fn as_reg(self) -> Option<Reg> {
        match self {
            Operand::Reg(reg) => Some(reg),
            Operand::Imm(_) => None,
        }
    }

    pub fn as_imm(self) -> Option<u64> {
        match self {
            Operand::Reg(_) => None,
            Operand::Imm(bits) => Some(bits),
        }
    }

    /// Cuts an immediate to the width of `class`.
    #[track_caller]
    pub fn fit(self, class: Class) -> Operand {
        match self {
            Operand::Imm(bits) => Operand::Imm(bits & class.mask()),
            Operand::Reg(reg) => {
                debug_assert_eq!(reg.class(), class, "register of the wrong class");
                self
            }
        }
    }
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Operand {
        Operand::Reg(reg)
    }
}

impl From<&Operand> for Operand {
    fn from(operand: &Operand) -> Operand {
        *operand
    }
}

macro_rules! immediate_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Operand {
            fn from(value: $source) -> Operand {
                Operand::Imm(value as u64)
            }
        }
    )*};
}
immediate_from!(bool, u8, u16, i32, u32, i64, u64, usize);

impl From<f32> for Operand {
    fn from(value: f32) -> Operand {
        Operand::Imm(value.to_bits().into())
    }
}

impl From<f64> for Operand {
    fn from(value: f64) -> Operand {
        Operand::Imm(value.to_bits())
    }
}
