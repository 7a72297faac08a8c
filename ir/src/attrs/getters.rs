//! Typed reads of an op's attributes. Each gives the op's default when the attribute is absent.

use super::*;
use crate::{Module, Op};

macro_rules! flag_getters {
    ($($(#[$doc:meta])* $name:ident: $key:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, op: Op) -> bool {
            self.attr(op, AttrKey::$key).is_some()
        }
    )*};
}

macro_rules! keyword_getters {
    ($($(#[$doc:meta])* $name:ident: $key:ident -> $enum:ident = $fallback:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, op: Op) -> $enum {
            self.attr_code(op, AttrKey::$key).map_or($enum::$fallback, |code| $enum::ALL[usize::from(code)])
        }
    )*};
}

macro_rules! data_getters {
    ($($(#[$doc:meta])* $name:ident: $key:ident($value:ident) -> $ty:ty = $found:expr, $absent:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, op: Op) -> $ty {
            match self.attr(op, AttrKey::$key) {
                Some(Attr::$key($value)) => $found,
                _ => $absent,
            }
        }
    )*};
}

impl Module {
    /// The attribute of `op` with this key, unless it is absent or has its default value.
    pub fn attr(&self, op: Op, key: AttrKey) -> Option<&Attr> {
        self.attrs(op).iter().find(|attr| attr.key() == key)
    }

    /// The code of a keyword attribute of `op`, or of its default.
    #[doc(hidden)]
    pub fn attr_code(&self, op: Op, key: AttrKey) -> Option<u8> {
        match self.attr(op, key) {
            Some(attr) => attr.code(),
            None => self.kind(op).attr_spec(key)?.default_code(),
        }
    }

    flag_getters! {
        /// Whether `op` flushes subnormals to zero.
        flush_to_zero: FlushToZero,
        /// Whether a `maxf` or `minf` propagates NaN.
        propagate_nan: PropagateNan,
        /// Whether an `mmaf` may accumulate in less precision.
        fast_acc: FastAcc,
        /// Whether an `ftoi` clamps.
        saturating: Saturating,
        /// Whether a `for` compares as unsigned.
        unsigned_cmp: UnsignedCmp,
        /// Whether other tile blocks may use an `alloca`.
        is_global_alloca: Global,
        /// Whether a `scan` runs backwards.
        reverse: Reverse,
    }

    keyword_getters! {
        /// How `op` rounds.
        rounding: Rounding -> Rounding = NearestEven,
        /// The wrap-around that `op` promises not to have.
        overflow: Overflow -> Overflow = None,
        /// How `op` reads integers; for `mmai`, its left operand.
        signedness: Signedness -> Signedness = Signed,
        /// How an `mmai` reads its right operand.
        rhs_signedness: RhsSignedness -> Signedness = Signed,
        /// The relation that a `cmpi` or `cmpf` tests.
        comparison: Comparison -> Comparison = Equal,
        /// What a `cmpf` gives for NaN.
        nan_ordering: NanOrdering -> NanOrdering = Ordered,
        /// The ordering of a memory access.
        memory_order: MemoryOrder -> MemoryOrder = Weak,
        /// The operation of an atomic.
        atomic_mode: AtomicMode -> AtomicMode = Xchg,
        /// The operation of a multimem op.
        reduction: Reduction -> Reduction = Add,
    }

    data_getters! {
        /// The scope of a memory access; `None` for a weak one.
        memory_scope: MemoryScope(scope) -> Option<MemoryScope> = Some(*scope), None;
        /// The dimension of a `cat`, `reduce` or `scan`.
        dim: Dim(dim) -> usize = *dim, 0;
        /// The number of elements of an `alloca`.
        alloca_count: Count(count) -> u64 = *count, 0;
        /// The alignment of an `alloca`, in bytes.
        alignment: Alignment(bytes) -> u64 = *bytes, 0;
        /// The message of an `assert` or the format of a `print_tko`.
        text: Text(text) -> &str = text, "";
        /// The name of the global of a `get_global`.
        symbol: Symbol(name) -> &str = name, "";
        /// What `op` promises, if it is an `assume`.
        assumption: Assumption(assumption) -> Option<&Assumption> = Some(assumption), None;
        /// The elements of `op`, if it is a `constant`.
        dense: Value(dense) -> Option<&Dense> = Some(dense), None;
        /// The source dimension of each result dimension of a `permute`.
        permutation: Permutation(order) -> &[usize] = order, &[];
        /// The identities of a `reduce` or `scan`.
        identities: Identities(identities) -> &[Number] = identities, &[];
        /// The hints of a load or store.
        hints: Hints(hints) -> Option<&Hints> = Some(hints), None;
    }

    /// Whether a view access promises that its tile lies inside the tensor along tile dimension `dim`.
    pub fn in_bounds(&self, op: Op, dim: usize) -> bool {
        matches!(self.attr(op, AttrKey::InBounds), Some(Attr::InBounds(dims)) if dims.get(dim) == Some(&true))
    }
}
