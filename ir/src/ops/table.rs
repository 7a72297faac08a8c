//! The op table: every op of the format, declared once.
//!
//! A row is: variant, mnemonic, opcode, first version, (operand groups), [attributes], results, effects and the
//! number of regions. A group marked `[?]` is optional and one marked `[..]` is a list.

use super::{Arity, AttrSpec, Effects, Family, OpInfo, OperandSpec, Presence, Results, Role};
use crate::Version::{self, *};
use crate::{AttrKey, MemoryOrder, Overflow, Reduction, Rounding};

impl AttrSpec {
    const fn since(self, since: Version) -> Self {
        Self { since, ..self }
    }
}

const fn required(key: AttrKey, name: &'static str) -> AttrSpec {
    AttrSpec { key, name, presence: Presence::Required, since: V13_1 }
}

const fn optional(key: AttrKey, name: &'static str) -> AttrSpec {
    AttrSpec { key, name, presence: Presence::Optional, since: V13_1 }
}

const fn default(key: AttrKey, name: &'static str, code: u8) -> AttrSpec {
    AttrSpec { key, name, presence: Presence::Default(code), since: V13_1 }
}

const ALIGNMENT: AttrSpec = required(AttrKey::Alignment, "alignment");
const ASSUMPTION: AttrSpec = required(AttrKey::Assumption, "predicate");
const ATOMIC_ORDER: AttrSpec = required(AttrKey::MemoryOrder, "memory_ordering_semantics");
const ATOMIC_SCOPE: AttrSpec = required(AttrKey::MemoryScope, "memory_scope");
const COMPARISON: AttrSpec = required(AttrKey::Comparison, "comparison_predicate");
const COUNT: AttrSpec = required(AttrKey::Count, "num_elem");
const DIM: AttrSpec = required(AttrKey::Dim, "dim");
const FAST_ACC: AttrSpec = optional(AttrKey::FastAcc, "fast_acc").since(V13_3);
const FORMAT: AttrSpec = required(AttrKey::Text, "str");
const FTZ: AttrSpec = optional(AttrKey::FlushToZero, "flush_to_zero");
const FULL: AttrSpec = default(AttrKey::Rounding, "rounding_mode", Rounding::Full as u8);
const GLOBAL: AttrSpec = optional(AttrKey::Global, "global");
const HINTS: AttrSpec = optional(AttrKey::Hints, "optimization_hints");
const IDENTITIES: AttrSpec = required(AttrKey::Identities, "identities");
const IN_BOUNDS: AttrSpec = default(AttrKey::InBounds, "inbounds", 0).since(V13_4);
const LHS_SIGNEDNESS: AttrSpec = required(AttrKey::Signedness, "signedness_lhs");
const MESSAGE: AttrSpec = required(AttrKey::Text, "message");
const MODE: AttrSpec = required(AttrKey::AtomicMode, "mode");
const NAN_ORDERING: AttrSpec = required(AttrKey::NanOrdering, "comparison_ordering");
const ORDER: AttrSpec = default(AttrKey::MemoryOrder, "memory_ordering_semantics", MemoryOrder::Weak as u8);
const OVERFLOW: AttrSpec = default(AttrKey::Overflow, "overflow", Overflow::None as u8);
const PERMUTATION: AttrSpec = required(AttrKey::Permutation, "permutation");
const PROPAGATE_NAN: AttrSpec = optional(AttrKey::PropagateNan, "propagate_nan");
const QUOTIENT_ROUNDING: AttrSpec = default(AttrKey::Rounding, "rounding", Rounding::Zero as u8);
const REDUCTION: AttrSpec = default(AttrKey::Reduction, "reduction", Reduction::Add as u8);
const REVERSE: AttrSpec = default(AttrKey::Reverse, "reverse", 0);
const RHS_SIGNEDNESS: AttrSpec = required(AttrKey::RhsSignedness, "signedness_rhs");
const ROUNDING: AttrSpec = default(AttrKey::Rounding, "rounding_mode", Rounding::NearestEven as u8);
const SATURATING: AttrSpec = optional(AttrKey::Saturating, "saturating").since(V13_4);
const SCOPE: AttrSpec = optional(AttrKey::MemoryScope, "memory_scope");
const SIGNEDNESS: AttrSpec = required(AttrKey::Signedness, "signedness");
const SYMBOL: AttrSpec = required(AttrKey::Symbol, "name");
const TRUNCATING: AttrSpec = default(AttrKey::Rounding, "rounding_mode", Rounding::NearestIntToZero as u8);
const UNSIGNED_CMP: AttrSpec = optional(AttrKey::UnsignedCmp, "unsignedCmp").since(V13_2);
const VALUE: AttrSpec = required(AttrKey::Value, "value");

macro_rules! ops {
    (@arity) => { Arity::One };
    (@arity ?) => { Arity::Optional };
    (@arity ..) => { Arity::Variadic };
    (@or $default:expr;) => { $default };
    (@or $default:expr; $given:expr) => { $given };
    ($($family:ident {$(
        #[doc = $summary:literal]
        $kind:ident $mnemonic:literal $opcode:literal $since:ident
        ($($role:ident $([$arity:tt])? $(since $role_since:ident)?),*) [$($attr:expr),*]
        -> $results:ident, $effects:ident $(, regions $regions:literal)?;
    )*})*) => {
        /// Which op something is. Later versions of the format add more.
        ///
        /// ```
        /// use tegula_ir::{Effects, OpKind, Role};
        ///
        /// let load = OpKind::from_mnemonic("load_ptr_tko").unwrap();
        /// assert_eq!((load, load.effects()), (OpKind::LoadPtr, Effects::Read));
        /// assert!(load.has_role(Role::Mask));
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum OpKind {
            $($(#[doc = concat!("`", $mnemonic, "`:", $summary)] $kind,)*)*
        }

        const TABLE: &[OpInfo] = &[$($(OpInfo {
            mnemonic: $mnemonic,
            summary: $summary.trim_ascii(),
            opcode: $opcode,
            since: $since,
            family: Family::$family,
            operands: &[$(OperandSpec {
                role: Role::$role,
                arity: ops!(@arity $($arity)?),
                since: ops!(@or V13_1; $($role_since)?),
            }),*],
            attrs: &[$($attr),*],
            results: Results::$results,
            regions: ops!(@or 0; $($regions)?),
            effects: Effects::$effects,
        },)*)*];

        impl OpKind {
            /// Every op, family by family.
            pub const ALL: &[OpKind] = &[$($(Self::$kind,)*)*];

            /// Its row of the table.
            #[inline]
            pub const fn info(self) -> &'static OpInfo {
                &TABLE[self as usize]
            }

            /// The op with this name in text.
            pub fn from_mnemonic(mnemonic: &str) -> Option<Self> {
                match mnemonic {
                    $($($mnemonic => Some(Self::$kind),)*)*
                    _ => None,
                }
            }

            /// The op with this number in bytecode.
            #[doc(hidden)]
            pub const fn from_opcode(opcode: u64) -> Option<Self> {
                match opcode {
                    $($($opcode => Some(Self::$kind),)*)*
                    _ => None,
                }
            }
        }
    };
}

ops! {
    Float {
        /// Absolute value.
        AbsF "absf" 0 V13_1 (Source) [] -> One, Pure;
        /// Sum.
        AddF "addf" 2 V13_1 (Lhs, Rhs) [ROUNDING, FTZ] -> One, Pure;
        /// The angle whose tangent is `lhs / rhs`, in the quadrant that their signs give.
        Atan2 "atan2" 110 V13_2 (Lhs, Rhs) [] -> One, Pure;
        /// Rounds up to an integer.
        Ceil "ceil" 13 V13_1 (Source) [] -> One, Pure;
        /// Compares, giving `i1`.
        CmpF "cmpf" 14 V13_1 (Lhs, Rhs) [COMPARISON, NAN_ORDERING] -> One, Pure;
        /// Cosine.
        Cos "cos" 18 V13_1 (Source) [] -> One, Pure;
        /// Hyperbolic cosine.
        CosH "cosh" 19 V13_1 (Source) [] -> One, Pure;
        /// Quotient.
        DivF "divf" 20 V13_1 (Lhs, Rhs) [ROUNDING, FTZ] -> One, Pure;
        /// e to the power of the operand.
        Exp "exp" 23 V13_1 (Source) [FULL.since(V13_3)] -> One, Pure;
        /// 2 to the power of the operand.
        Exp2 "exp2" 24 V13_1 (Source) [FTZ] -> One, Pure;
        /// Rounds down to an integer.
        Floor "floor" 39 V13_1 (Source) [] -> One, Pure;
        /// `lhs * rhs + acc`, rounded once.
        Fma "fma" 40 V13_1 (Lhs, Rhs, Acc) [ROUNDING, FTZ] -> One, Pure;
        /// `lhs` to the power of `rhs`.
        FPowF "fpowf" 84 V13_1 (Lhs, Rhs) [] -> One, Pure;
        /// `lhs` to the power of the signed integer `rhs`.
        FPowI "fpowi" 121 V13_4 (Lhs, Rhs) [] -> One, Pure;
        /// Natural logarithm.
        Log "log" 63 V13_1 (Source) [] -> One, Pure;
        /// Base-2 logarithm.
        Log2 "log2" 64 V13_1 (Source) [] -> One, Pure;
        /// The greater operand.
        MaxF "maxf" 69 V13_1 (Lhs, Rhs) [PROPAGATE_NAN, FTZ] -> One, Pure;
        /// The lesser operand.
        MinF "minf" 71 V13_1 (Lhs, Rhs) [PROPAGATE_NAN, FTZ] -> One, Pure;
        /// Product.
        MulF "mulf" 76 V13_1 (Lhs, Rhs) [ROUNDING, FTZ] -> One, Pure;
        /// Negation.
        NegF "negf" 79 V13_1 (Source) [] -> One, Pure;
        /// Remainder, with the sign of `lhs`.
        RemF "remf" 89 V13_1 (Lhs, Rhs) [] -> One, Pure;
        /// Reciprocal square root.
        Rsqrt "rsqrt" 93 V13_1 (Source) [FTZ] -> One, Pure;
        /// Sine.
        Sin "sin" 98 V13_1 (Source) [] -> One, Pure;
        /// Hyperbolic sine.
        SinH "sinh" 99 V13_1 (Source) [] -> One, Pure;
        /// Square root.
        Sqrt "sqrt" 100 V13_1 (Source) [ROUNDING, FTZ] -> One, Pure;
        /// Difference.
        SubF "subf" 103 V13_1 (Lhs, Rhs) [ROUNDING, FTZ] -> One, Pure;
        /// Tangent.
        Tan "tan" 105 V13_1 (Source) [] -> One, Pure;
        /// Hyperbolic tangent.
        TanH "tanh" 106 V13_1 (Source) [FULL.since(V13_2)] -> One, Pure;
    }
    Integer {
        /// Absolute value of a signed integer.
        AbsI "absi" 1 V13_1 (Source) [] -> One, Pure;
        /// Sum.
        AddI "addi" 3 V13_1 (Lhs, Rhs) [OVERFLOW] -> One, Pure;
        /// Bitwise and.
        AndI "andi" 4 V13_1 (Lhs, Rhs) [] -> One, Pure;
        /// Compares, giving `i1`.
        CmpI "cmpi" 15 V13_1 (Lhs, Rhs) [COMPARISON, SIGNEDNESS] -> One, Pure;
        /// Quotient.
        DivI "divi" 21 V13_1 (Lhs, Rhs) [SIGNEDNESS, QUOTIENT_ROUNDING] -> One, Partial;
        /// The greater operand.
        MaxI "maxi" 70 V13_1 (Lhs, Rhs) [SIGNEDNESS] -> One, Pure;
        /// The lesser operand.
        MinI "mini" 72 V13_1 (Lhs, Rhs) [SIGNEDNESS] -> One, Pure;
        /// The high half of the unsigned product.
        MulHiI "mulhii" 77 V13_1 (Lhs, Rhs) [] -> One, Pure;
        /// The low half of the product.
        MulI "muli" 78 V13_1 (Lhs, Rhs) [OVERFLOW] -> One, Pure;
        /// Negation.
        NegI "negi" 80 V13_1 (Source) [OVERFLOW.since(V13_2)] -> One, Pure;
        /// Bitwise or.
        OrI "ori" 82 V13_1 (Lhs, Rhs) [] -> One, Pure;
        /// Remainder of division towards zero.
        RemI "remi" 90 V13_1 (Lhs, Rhs) [SIGNEDNESS] -> One, Partial;
        /// Shift left.
        ShlI "shli" 96 V13_1 (Lhs, Rhs) [OVERFLOW] -> One, Pure;
        /// Shift right.
        ShrI "shri" 97 V13_1 (Lhs, Rhs) [SIGNEDNESS] -> One, Pure;
        /// Difference.
        SubI "subi" 104 V13_1 (Lhs, Rhs) [OVERFLOW] -> One, Pure;
        /// Bitwise exclusive or.
        XorI "xori" 108 V13_1 (Lhs, Rhs) [] -> One, Pure;
    }
    Conversion {
        /// The same bits as another number type of that width.
        Bitcast "bitcast" 9 V13_1 (Source) [] -> One, Pure;
        /// Widens an integer.
        ExtI "exti" 37 V13_1 (Source) [SIGNEDNESS] -> One, Pure;
        /// Converts between floating-point types.
        FToF "ftof" 42 V13_1 (Source) [ROUNDING] -> One, Pure;
        /// Converts a float to an integer.
        FToI "ftoi" 43 V13_1 (Source) [SIGNEDNESS, TRUNCATING, SATURATING] -> One, Pure;
        /// Converts an integer to a float.
        IToF "itof" 59 V13_1 (Source) [SIGNEDNESS, ROUNDING] -> One, Pure;
        /// The pointer with this `i64` address.
        IntToPtr "int_to_ptr" 51 V13_1 (Source) [] -> One, Pure;
        /// A pointer's address, as `i64`.
        PtrToInt "ptr_to_int" 86 V13_1 (Source) [] -> One, Pure;
        /// The same address with another pointee type.
        PtrToPtr "ptr_to_ptr" 87 V13_1 (Source) [] -> One, Pure;
        /// Narrows an integer.
        TruncI "trunci" 107 V13_1 (Source) [OVERFLOW] -> One, Pure;
    }
    Elementwise {
        /// Advances pointers by a signed number of elements.
        Offset "offset" 81 V13_1 (Pointer, Offset) [] -> One, Pure;
        /// `lhs` where the condition holds, else `rhs`.
        Select "select" 95 V13_1 (Condition, Lhs, Rhs) [] -> One, Pure;
    }
    Tile {
        /// Its operand, with a promise about it.
        Assume "assume" 6 V13_1 (Source) [ASSUMPTION] -> One, Partial;
        /// Repeats dimensions of extent 1.
        Broadcast "broadcast" 11 V13_1 (Source) [] -> One, Pure;
        /// Joins two tiles along a dimension.
        Cat "cat" 12 V13_1 (Lhs, Rhs) [DIM] -> One, Pure;
        /// A tile known at compile time.
        Constant "constant" 16 V13_1 () [VALUE] -> One, Pure;
        /// One slice of a tile; the indices count slices.
        Extract "extract" 38 V13_1 (Source, Indices[..]) [] -> One, Partial;
        /// The destination with one slice replaced; the indices count slices.
        Insert "insert" 118 V13_4 (Source, Destination, Indices[..]) [] -> One, Partial;
        /// The 1-D tile 0, 1, 2 and so on.
        Iota "iota" 58 V13_1 () [] -> One, Pure;
        /// The bytes of a 1-D tile.
        Pack "pack" 111 V13_3 (Source) [] -> One, Pure;
        /// Reorders dimensions.
        Permute "permute" 83 V13_1 (Source) [PERMUTATION] -> One, Pure;
        /// The same elements, in row-major order, in another shape.
        Reshape "reshape" 91 V13_1 (Source) [] -> One, Pure;
        /// The 1-D tile with these bytes.
        Unpack "unpack" 112 V13_3 (Source) [] -> One, Pure;
    }
    Contraction {
        /// `lhs @ rhs + acc` on floats, with an optional batch dimension.
        MmaF "mmaf" 73 V13_1 (Lhs, Rhs, Acc) [FAST_ACC] -> One, Pure;
        /// `mmaf` with a scale for each block along K.
        MmaFScaled "mmaf_scaled" 114 V13_3 (Lhs, Rhs, Acc, LhsScale, RhsScale) [] -> One, Pure;
        /// `lhs @ rhs + acc` on `i8`, summed in `i32`.
        MmaI "mmai" 74 V13_1 (Lhs, Rhs, Acc) [LHS_SIGNEDNESS, RHS_SIGNEDNESS] -> One, Pure;
        /// Combines elements along a dimension, which it removes.
        Reduce "reduce" 88 V13_1 (Values[..]) [DIM, IDENTITIES] -> Variadic, Nested, regions 1;
        /// Inclusive prefix combination along a dimension.
        Scan "scan" 94 V13_1 (Values[..]) [DIM, REVERSE, IDENTITIES] -> Variadic, Nested, regions 1;
    }
    Control {
        /// Leaves the nearest `loop` with its results.
        Break "break" 10 V13_1 (Values[..]) [] -> None, Terminator;
        /// Starts the next iteration of the nearest loop with these carried values.
        Continue "continue" 17 V13_1 (Values[..]) [] -> None, Terminator;
        /// A counted loop. Its body takes the counter, then the carried values.
        For "for" 41 V13_1 (Lower, Upper, Step, Values[..]) [UNSIGNED_CMP] -> Variadic, Nested, regions 1;
        /// Runs its first region if a scalar holds, else its second.
        If "if" 50 V13_1 (Condition) [] -> Variadic, Nested, regions 2;
        /// Repeats its body until a `break`.
        Loop "loop" 65 V13_1 (Values[..]) [] -> Variadic, Nested, regions 1;
        /// Ends the tile block.
        Return "return" 92 V13_1 (Values[..]) [] -> None, Terminator;
        /// Gives the results of a region of `if`, `reduce` or `scan`.
        Yield "yield" 109 V13_1 (Values[..]) [] -> None, Terminator;
    }
    View {
        /// The number of valid indices along each dimension of a tiled view.
        GetIndexSpaceShape "get_index_space_shape" 45 V13_1 (View) [] -> Variadic, Pure;
        /// The extents of a tensor view.
        GetTensorShape "get_tensor_shape" 47 V13_1 (View) [] -> Variadic, Pure;
        /// Tiles a tensor view, with one dimension indexed slice by slice.
        MakeGatherScatterView "make_gather_scatter_view" 115 V13_3 (View) [] -> One, Pure;
        /// Cuts a tensor view into adjacent tiles.
        MakePartitionView "make_partition_view" 66 V13_1 (View) [] -> One, Pure;
        /// Cuts a tensor view into tiles that start a given distance apart.
        MakeStridedView "make_strided_view" 116 V13_3 (View) [] -> One, Pure;
        /// A strided array at a pointer.
        MakeTensorView "make_tensor_view" 67 V13_1 (Pointer, Shape[..], Strides[..]) [] -> One, Pure;
    }
    Memory {
        /// Scratch memory that lasts to the end of its region.
        Alloca "alloca" 113 V13_3 () [COUNT, ALIGNMENT, GLOBAL] -> One, Allocate;
        /// Compares and swaps, giving the old values.
        AtomicCas "atomic_cas_tko" 7 V13_1 (Pointer, Expected, Value, Mask[?], Token[?]) [ATOMIC_ORDER, ATOMIC_SCOPE] -> TileAndToken, ReadWrite;
        /// Atomically combines a tile into a view.
        AtomicRedView "atomic_red_view_tko" 117 V13_3 (View, Indices[..], Value, Token[?]) [ATOMIC_ORDER, ATOMIC_SCOPE, MODE, IN_BOUNDS.since(V13_5)] -> Token, ReadWrite;
        /// Atomically combines values into memory, giving the old ones.
        AtomicRmw "atomic_rmw_tko" 8 V13_1 (Pointer, Value, Mask[?], Token[?]) [ATOMIC_ORDER, ATOMIC_SCOPE, MODE] -> TileAndToken, ReadWrite;
        /// The address of a global.
        GetGlobal "get_global" 44 V13_1 () [SYMBOL] -> One, Pure;
        /// A token that comes after all of these.
        JoinTokens "join_tokens" 60 V13_1 (Values[..]) [] -> Token, Pure;
        /// Loads through a tile of pointers.
        LoadPtr "load_ptr_tko" 61 V13_1 (Pointer, Mask[?], Padding[?], Token[?]) [ORDER, SCOPE, HINTS] -> TileAndToken, Read;
        /// Loads one tile of a view.
        LoadView "load_view_tko" 62 V13_1 (View, Indices[..], Token[?]) [ORDER, SCOPE, HINTS, IN_BOUNDS] -> TileAndToken, Read;
        /// A token that comes after nothing.
        MakeToken "make_token" 68 V13_1 () [] -> Token, Pure;
        /// Orders accesses to one location through different virtual addresses.
        MemoryFenceAlias "memory_fence_alias_tko" 122 V13_4 (Token) [] -> Token, External;
        /// Loads a tile from every device's copy and combines them.
        MultimemLoadReduceView "multimem_load_reduce_view_tko" 123 V13_5 (View, Indices[..], Token[?]) [ORDER, SCOPE, REDUCTION, IN_BOUNDS] -> TileAndToken, Read;
        /// Combines a tile into every device's copy.
        MultimemReduceView "multimem_reduce_view_tko" 124 V13_5 (View, Value, Indices[..], Token[?]) [ATOMIC_ORDER, ATOMIC_SCOPE, REDUCTION, IN_BOUNDS] -> Token, ReadWrite;
        /// Stores a tile to every device's copy.
        MultimemStoreView "multimem_store_view_tko" 125 V13_5 (View, Value, Indices[..], Token[?]) [ORDER, SCOPE, IN_BOUNDS] -> Token, Write;
        /// Stores through a tile of pointers.
        StorePtr "store_ptr_tko" 101 V13_1 (Pointer, Value, Mask[?], Token[?]) [ORDER, SCOPE, HINTS] -> Token, Write;
        /// Stores one tile of a view.
        StoreView "store_view_tko" 102 V13_1 (Value, View, Indices[..], Token[?]) [ORDER, SCOPE, HINTS, IN_BOUNDS] -> Token, Write;
    }
    Runtime {
        /// Stops the kernel with a message unless every element is true.
        Assert "assert" 5 V13_1 (Condition) [MESSAGE] -> None, External;
        /// Lets the next grid in the stream start.
        GdcLaunchDependents "gdc_launch_dependents_tko" 119 V13_4 (Token[?]) [] -> Token, External;
        /// Waits for the previous grid in the stream.
        GdcWait "gdc_wait_tko" 120 V13_4 (Token[?]) [] -> Token, External;
        /// The extents of the grid.
        GetNumTileBlocks "get_num_tile_blocks" 46 V13_1 () [] -> GridAxes, Pure;
        /// This tile block's position in the grid.
        GetTileBlockId "get_tile_block_id" 48 V13_1 () [] -> GridAxes, Pure;
        /// Prints tiles by a `printf` format.
        Print "print_tko" 85 V13_1 (Values[..], Token[?] since V13_2) [FORMAT] -> Token, External;
    }
}
