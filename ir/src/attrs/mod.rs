//! Typed attributes: the compile-time operands of an op.

mod enums;
mod getters;
mod values;

use std::sync::Arc;

pub use enums::{
    AtomicMode, Comparison, MemoryOrder, MemoryScope, NanOrdering, Overflow, Reduction, Rounding, Signedness,
    Visibility,
};
pub use values::{Assumption, Dense, HintSet, HintValue, Hints, Number};

macro_rules! attributes {
    (
        flags { $($(#[$flag_doc:meta])* $flag:ident,)* }
        keywords { $($(#[$keyword_doc:meta])* $keyword:ident($enum:ident),)* }
        data { $($(#[$data_doc:meta])* $data:ident($payload:ty),)* }
    ) => {
        /// One attribute. A flag is true by being there.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Attr {
            $($(#[$flag_doc])* $flag,)*
            $($(#[$keyword_doc])* $keyword($enum),)*
            $($(#[$data_doc])* $data($payload),)*
        }

        /// Which [`Attr`] something is, without its value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum AttrKey {
            $($(#[$flag_doc])* $flag,)*
            $($(#[$keyword_doc])* $keyword,)*
            $($(#[$data_doc])* $data,)*
        }

        impl Attr {
            /// Which attribute this is.
            pub const fn key(&self) -> AttrKey {
                match self {
                    $(Self::$flag => AttrKey::$flag,)*
                    $(Self::$keyword(_) => AttrKey::$keyword,)*
                    $(Self::$data(_) => AttrKey::$data,)*
                }
            }

            /// The code of a keyword attribute: its position in [`AttrKey::keywords`].
            #[doc(hidden)]
            pub const fn code(&self) -> Option<u8> {
                match self {
                    $(Self::$keyword(value) => Some(*value as u8),)*
                    _ => None,
                }
            }
        }

        impl AttrKey {
            /// The attribute itself, if this is a flag.
            #[doc(hidden)]
            pub const fn flag(self) -> Option<Attr> {
                match self {
                    $(Self::$flag => Some(Attr::$flag),)*
                    _ => None,
                }
            }

            /// The keywords that it can take; none unless it is a keyword attribute.
            #[doc(hidden)]
            pub const fn keywords(self) -> &'static [&'static str] {
                match self {
                    $(Self::$keyword => $enum::KEYWORDS,)*
                    _ => &[],
                }
            }

            /// The keyword attribute with this code.
            #[doc(hidden)]
            pub fn with_code(self, code: u8) -> Option<Attr> {
                match self {
                    $(Self::$keyword => $enum::ALL.get(usize::from(code)).copied().map(Attr::$keyword),)*
                    _ => None,
                }
            }
        }
    };
}

attributes! {
    flags {
        /// Subnormal inputs and results become zero.
        FlushToZero,
        /// `maxf` and `minf` give NaN if either operand is.
        PropagateNan,
        /// An fp8 `mmaf` may accumulate in less precision.
        FastAcc,
        /// `ftoi` clamps to the result's range.
        Saturating,
        /// `for` compares its bounds as unsigned.
        UnsignedCmp,
        /// Other tile blocks may use the address that `alloca` gives.
        Global,
        /// `scan` runs from the last element to the first.
        Reverse,
    }
    keywords {
        /// How the result is rounded.
        Rounding(Rounding),
        /// The wrap-around that is promised not to happen.
        Overflow(Overflow),
        /// How integers are read; for `mmai`, the left operand's.
        Signedness(Signedness),
        /// How `mmai` reads its right operand.
        RhsSignedness(Signedness),
        /// The relation tested.
        Comparison(Comparison),
        /// What `cmpf` gives for NaN.
        NanOrdering(NanOrdering),
        /// The ordering of a memory access.
        MemoryOrder(MemoryOrder),
        /// Who a memory access synchronises with.
        MemoryScope(MemoryScope),
        /// The operation of an atomic.
        AtomicMode(AtomicMode),
        /// The operation of a multimem op.
        Reduction(Reduction),
    }
    data {
        /// The dimension of `cat`, `reduce` or `scan`.
        Dim(usize),
        /// The number of elements that `alloca` reserves.
        Count(u64),
        /// The alignment of `alloca`, in bytes.
        Alignment(u64),
        /// The message of `assert` or the format of `print_tko`.
        Text(Arc<str>),
        /// The global that `get_global` names.
        Symbol(Arc<str>),
        /// What `assume` promises.
        Assumption(Assumption),
        /// The elements of `constant`.
        Value(Dense),
        /// For each result dimension of `permute`, its source dimension.
        Permutation(Vec<usize>),
        /// For each operand of `reduce` or `scan`, the identity of the body.
        Identities(Vec<Number>),
        /// For each index of a view access, whether the tile is promised to lie inside the tensor there.
        InBounds(Vec<bool>),
        /// Optimization hints.
        Hints(Hints),
    }
}

macro_rules! attr_from {
    ($($name:ident),*) => {$(
        impl From<$name> for Attr {
            fn from(value: $name) -> Self {
                Self::$name(value)
            }
        }
    )*};
}

attr_from!(
    Rounding,
    Overflow,
    Signedness,
    Comparison,
    NanOrdering,
    MemoryOrder,
    MemoryScope,
    AtomicMode,
    Reduction,
    Hints
);
