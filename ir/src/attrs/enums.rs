//! Attributes that are one keyword.

use crate::arena::keywords;

keywords! {
    /// How an inexact result is rounded.
    #[non_exhaustive]
    Rounding {
        /// To nearest, ties to even.
        NearestEven = "nearest_even",
        /// Towards zero.
        Zero = "zero",
        /// Towards negative infinity.
        NegativeInf = "negative_inf",
        /// Towards positive infinity.
        PositiveInf = "positive_inf",
        /// A fast approximation.
        Approx = "approx",
        /// An approximation that holds over the full range.
        Full = "full",
        /// To an integer, towards zero.
        NearestIntToZero = "nearest_int_to_zero",
        /// To nearest, ties away from zero.
        NearestAway = "nearest_away",
    }
}

keywords! {
    /// The wrap-around that an integer op promises not to have.
    #[non_exhaustive]
    Overflow {
        /// No promise: the result wraps.
        None = "none",
        /// No signed wrap.
        NoSignedWrap = "no_signed_wrap",
        /// No unsigned wrap.
        NoUnsignedWrap = "no_unsigned_wrap",
        /// Neither.
        NoWrap = "no_wrap",
    }
}

keywords! {
    /// How an op reads integers.
    Signedness {
        /// As unsigned.
        Unsigned = "unsigned",
        /// As two's complement.
        Signed = "signed",
    }
}

keywords! {
    /// The relation that `cmpi` or `cmpf` tests.
    Comparison {
        /// `==`
        Equal = "equal",
        /// `!=`
        NotEqual = "not_equal",
        /// `<`
        LessThan = "less_than",
        /// `<=`
        LessThanOrEqual = "less_than_or_equal",
        /// `>`
        GreaterThan = "greater_than",
        /// `>=`
        GreaterThanOrEqual = "greater_than_or_equal",
    }
}

keywords! {
    /// What `cmpf` gives when an operand is NaN.
    NanOrdering {
        /// True.
        Unordered = "unordered",
        /// False.
        Ordered = "ordered",
    }
}

keywords! {
    /// The ordering of a memory access against those of other tile blocks.
    #[non_exhaustive]
    MemoryOrder {
        /// No other block accesses the location meanwhile.
        Weak = "weak",
        /// Atomic, with no ordering.
        Relaxed = "relaxed",
        /// Later accesses see what came before the release that this one reads.
        Acquire = "acquire",
        /// Earlier accesses are seen by whoever acquires this one.
        Release = "release",
        /// Both.
        AcqRel = "acq_rel",
    }
}

keywords! {
    /// Who a memory access synchronises with.
    #[non_exhaustive]
    MemoryScope {
        /// The same tile block.
        TileBlock = "tl_blk",
        /// The same GPU.
        Device = "device",
        /// The whole system.
        System = "sys",
    }
}

keywords! {
    /// How an atomic op combines memory with its operand.
    #[non_exhaustive]
    AtomicMode {
        /// Bitwise and.
        And = "and",
        /// Bitwise or.
        Or = "or",
        /// Bitwise exclusive or.
        Xor = "xor",
        /// Integer addition.
        Add = "add",
        /// Floating-point addition.
        AddF = "addf",
        /// Signed maximum.
        Max = "max",
        /// Signed minimum.
        Min = "min",
        /// Unsigned maximum.
        UMax = "umax",
        /// Unsigned minimum.
        UMin = "umin",
        /// Exchange.
        Xchg = "xchg",
    }
}

keywords! {
    /// How a multimem op combines the devices' copies.
    #[non_exhaustive]
    Reduction {
        /// Addition.
        Add = "add",
        /// Signed or floating-point minimum.
        Min = "min",
        /// Signed or floating-point maximum.
        Max = "max",
        /// Bitwise and.
        And = "and",
        /// Bitwise or.
        Or = "or",
        /// Bitwise exclusive or.
        Xor = "xor",
        /// Unsigned minimum.
        UMin = "umin",
        /// Unsigned maximum.
        UMax = "umax",
    }
}

keywords! {
    /// Whether the host can look a global up by name.
    #[non_exhaustive]
    Visibility {
        /// It can.
        Public = "public",
        /// It cannot.
        Private = "private",
    }
}
