//! What each op takes and gives. The table itself is in `table.rs`.

mod table;

pub use table::OpKind;

use crate::arena::keywords;
use crate::{AttrKey, Version};

keywords! {
    /// The name of a group of operands.
    #[non_exhaustive]
    Role {
        /// The only or main input.
        Source = "source",
        /// The left operand.
        Lhs = "lhs",
        /// The right operand.
        Rhs = "rhs",
        /// The addend of `fma` or the accumulator of a matrix product.
        Acc = "acc",
        /// The scales of the left operand of `mmaf_scaled`.
        LhsScale = "lhs_scale",
        /// The scales of the right operand of `mmaf_scaled`.
        RhsScale = "rhs_scale",
        /// The condition of `if`, `select` or `assert`.
        Condition = "condition",
        /// The tile that `insert` puts its source into.
        Destination = "destination",
        /// The addresses accessed or offset, or the base of a tensor view.
        Pointer = "pointer",
        /// The element counts that `offset` adds.
        Offset = "offset",
        /// The view accessed or queried.
        View = "view",
        /// The indices of a view access, `extract` or `insert`.
        Indices = "indices",
        /// What a store or atomic writes.
        Value = "value",
        /// What `atomic_cas_tko` compares with.
        Expected = "expected",
        /// Which elements are accessed.
        Mask = "mask",
        /// What a load gives where its mask is false.
        Padding = "padding",
        /// The token that the op waits for.
        Token = "token",
        /// The dynamic extents of a tensor view.
        Shape = "shape",
        /// The dynamic strides of a tensor view.
        Strides = "strides",
        /// The first value of a `for` loop's counter.
        Lower = "lower",
        /// The exclusive bound of a `for` loop's counter.
        Upper = "upper",
        /// The increment of a `for` loop's counter.
        Step = "step",
        /// A list: a loop's initial values, a terminator's operands, or what is reduced, joined or printed.
        Values = "values",
    }
}

/// How many operands a group has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    /// Exactly one.
    One,
    /// None or one.
    Optional,
    /// Any number.
    Variadic,
}

impl Arity {
    /// Whether a group may have `count` operands.
    pub const fn allows(self, count: usize) -> bool {
        matches!((self, count), (Self::One, 1) | (Self::Optional, 0 | 1) | (Self::Variadic, _))
    }
}

/// One group of an op's operands.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct OperandSpec {
    /// Its name.
    pub role: Role,
    /// How many operands it has.
    pub arity: Arity,
    /// The first version that has it.
    pub since: Version,
}

/// Whether an op needs an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Presence {
    /// It must be given.
    Required,
    /// It may be absent, and bytecode has a bit that says so.
    Optional,
    /// Absent, it is the keyword with this code, or false. Bytecode always holds a value.
    Default(u8),
}

/// One attribute of an op.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AttrSpec {
    /// Which attribute.
    pub key: AttrKey,
    /// Its name in MLIR's generic form.
    pub name: &'static str,
    /// Whether it must be given.
    #[doc(hidden)]
    pub presence: Presence,
    /// The first version that has it.
    pub since: Version,
}

impl AttrSpec {
    /// Whether the op must be given it.
    pub const fn is_required(&self) -> bool {
        matches!(self.presence, Presence::Required)
    }

    /// The code of its default keyword.
    #[doc(hidden)]
    pub const fn default_code(&self) -> Option<u8> {
        match self.presence {
            Presence::Default(code) => Some(code),
            Presence::Required | Presence::Optional => None,
        }
    }
}

/// The results of an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Results {
    /// None.
    None,
    /// One tile or view.
    One,
    /// One token.
    Token,
    /// A tile, then a token.
    TileAndToken,
    /// One scalar for each grid dimension.
    GridAxes,
    /// Any number.
    Variadic,
}

impl Results {
    /// How many there are, if that is fixed.
    pub const fn count(self) -> Option<usize> {
        match self {
            Self::None => Some(0),
            Self::One | Self::Token => Some(1),
            Self::TileAndToken => Some(2),
            Self::GridAxes => Some(3),
            Self::Variadic => None,
        }
    }
}

/// What an op does besides giving its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effects {
    /// Nothing: it may be removed, merged with its twin, or run where it would not have been.
    Pure,
    /// Nothing, but it is undefined for some operands (division, an index out of range, a false assumption),
    /// so it may not be run where it would not have been.
    Partial,
    /// Reads memory.
    Read,
    /// Writes memory.
    Write,
    /// Reads and writes memory atomically.
    ReadWrite,
    /// Gives fresh memory.
    Allocate,
    /// Is seen from outside or orders other ops: printing, asserting, fences, grid dependencies.
    External,
    /// Whatever the ops in its regions do.
    Nested,
    /// Ends its region.
    Terminator,
}

impl Effects {
    /// Whether the op reads memory.
    pub const fn reads(self) -> bool {
        matches!(self, Self::Read | Self::ReadWrite)
    }

    /// Whether the op writes memory.
    pub const fn writes(self) -> bool {
        matches!(self, Self::Write | Self::ReadWrite)
    }

    /// Whether the op's results depend on its operands alone, and it does nothing else.
    pub const fn is_none(self) -> bool {
        matches!(self, Self::Pure | Self::Partial)
    }
}

/// The section of the op table that an op is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Family {
    /// Elementwise floating-point arithmetic.
    Float,
    /// Elementwise integer arithmetic.
    Integer,
    /// Elementwise conversions.
    Conversion,
    /// `select` and `offset`: elementwise, on any element type.
    Elementwise,
    /// Ops that make tiles, move elements or state facts.
    Tile,
    /// Matrix products, reductions and scans.
    Contraction,
    /// Loops, branches and their terminators.
    Control,
    /// Ops that make or query views.
    View,
    /// Loads, stores, atomics and tokens.
    Memory,
    /// The grid, printing and asserting.
    Runtime,
}

/// One row of the op table.
#[derive(Debug)]
#[non_exhaustive]
pub struct OpInfo {
    /// Its name in text.
    pub mnemonic: &'static str,
    /// One sentence on what it does.
    pub summary: &'static str,
    /// Its number in bytecode.
    #[doc(hidden)]
    pub opcode: u8,
    /// The first version that has it.
    pub since: Version,
    /// Its section of the table.
    pub family: Family,
    /// Its operand groups, in order.
    pub operands: &'static [OperandSpec],
    /// Its attributes, in the order of bytecode.
    pub attrs: &'static [AttrSpec],
    /// Its results.
    pub results: Results,
    /// How many regions it has.
    pub regions: usize,
    /// What it does besides giving results.
    pub effects: Effects,
}

impl OpKind {
    /// Its name in text.
    pub const fn mnemonic(self) -> &'static str {
        self.info().mnemonic
    }

    /// What it does besides giving results.
    pub const fn effects(self) -> Effects {
        self.info().effects
    }

    /// Its section of the op table.
    pub const fn family(self) -> Family {
        self.info().family
    }

    /// Whether operands and result have one shape, and each result element depends only on the operand
    /// elements at its own position. `assume` is not counted: its promise can span elements.
    pub const fn is_elementwise(self) -> bool {
        matches!(self.family(), Family::Float | Family::Integer | Family::Conversion | Family::Elementwise)
    }

    /// Whether it ends a region: `yield`, `continue`, `break` or `return`.
    pub const fn is_terminator(self) -> bool {
        matches!(self.effects(), Effects::Terminator)
    }

    /// Its attribute with this key, if it has one.
    pub fn attr_spec(self, key: AttrKey) -> Option<&'static AttrSpec> {
        self.info().attrs.iter().find(|spec| spec.key == key)
    }

    /// Whether it has an operand group of this name.
    pub fn has_role(self, role: Role) -> bool {
        self.info().operands.iter().any(|spec| spec.role == role)
    }
}

impl std::fmt::Display for OpKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.mnemonic())
    }
}
