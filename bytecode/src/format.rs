//! The numbers and layout rules that reader and writer share. `docs/format.md` describes the whole.

use tegula_ir::{Arity, HintSet, OpInfo, Presence, Results, ScalarType, Version};

pub(crate) const MAGIC: &[u8] = b"\x7fTileIR\0";
pub(crate) const PADDING: u8 = 0xcb;
/// An extent or stride that is an operand.
pub(crate) const DYNAMIC: i64 = i64::MIN;

pub(crate) mod section {
    pub(crate) const END: u8 = 0;
    pub(crate) const STRINGS: u8 = 1;
    pub(crate) const FUNCTIONS: u8 = 2;
    pub(crate) const DEBUG: u8 = 3;
    pub(crate) const CONSTANTS: u8 = 4;
    pub(crate) const TYPES: u8 = 5;
    pub(crate) const GLOBALS: u8 = 6;
    pub(crate) const PRODUCER: u8 = 7;
    /// Set in the id of a section that states an alignment.
    pub(crate) const ALIGNED: u8 = 0x80;
}

pub(crate) mod function_flag {
    pub(crate) const KERNEL: u8 = 2;
    /// Hints follow. From 13.5 they always do, and the flag is gone.
    pub(crate) const HINTS: u8 = 4;
}

pub(crate) mod type_tag {
    pub(crate) const POINTER: u64 = 12;
    pub(crate) const TILE: u64 = 13;
    pub(crate) const TENSOR_VIEW: u64 = 14;
    pub(crate) const PARTITION_VIEW: u64 = 15;
    pub(crate) const FUNCTION: u64 = 16;
    pub(crate) const TOKEN: u64 = 17;
    pub(crate) const GATHER_SCATTER_VIEW: u64 = 20;
    pub(crate) const STRIDED_VIEW: u64 = 21;
}

#[deny(clippy::wildcard_enum_match_arm)]
pub(crate) const fn scalar_tag(scalar: ScalarType) -> u64 {
    match scalar {
        ScalarType::I1 => 0,
        ScalarType::I8 => 1,
        ScalarType::I16 => 2,
        ScalarType::I32 => 3,
        ScalarType::I64 => 4,
        ScalarType::F16 => 5,
        ScalarType::BF16 => 6,
        ScalarType::F32 => 7,
        ScalarType::TF32 => 8,
        ScalarType::F64 => 9,
        ScalarType::F8E4M3FN => 10,
        ScalarType::F8E5M2 => 11,
        ScalarType::F8E8M0FNU => 18,
        ScalarType::F4E2M1FN => 19,
        ScalarType::I4 => 22,
        ScalarType::F8E5M3FNU => 130,
        _ => tegula_ir::no_other_variant(),
    }
}

pub(crate) mod attr_tag {
    pub(crate) const INTEGER: u8 = 1;
    pub(crate) const FLOAT: u8 = 2;
    pub(crate) const BOOL: u8 = 3;
    pub(crate) const STRING: u8 = 5;
    pub(crate) const ARRAY: u8 = 6;
    pub(crate) const DIV_BY: u8 = 8;
    pub(crate) const SAME_ELEMENTS: u8 = 9;
    pub(crate) const DICTIONARY: u8 = 10;
    pub(crate) const HINTS: u8 = 11;
    pub(crate) const BOUNDED: u8 = 12;
}

pub(crate) mod debug_tag {
    pub(crate) const UNKNOWN: u8 = 0;
    pub(crate) const COMPILE_UNIT: u8 = 1;
    pub(crate) const FILE: u8 = 2;
    pub(crate) const LEXICAL_BLOCK: u8 = 3;
    pub(crate) const LOCATION: u8 = 4;
    pub(crate) const SUBPROGRAM: u8 = 5;
    pub(crate) const CALL_SITE: u8 = 6;
}

/// About what the hints of one architecture take in memory, which is far more than in the file.
pub(crate) fn hint_set_bytes(set: &HintSet) -> usize {
    512 + 64 * set.len()
}

/// How one op is encoded in one version. All of it follows from the op table.
///
/// An op is: opcode, result types, flags, attributes, operands, regions.
#[derive(Clone, Copy)]
pub(crate) struct OpLayout {
    /// The result types have a count before them.
    pub(crate) counts_results: bool,
    /// The number of flags: one for each optional attribute, then for each optional operand.
    pub(crate) flags: u32,
    /// One count of all operands comes before them. Otherwise each list has its own.
    pub(crate) counts_all_operands: bool,
}

impl OpLayout {
    pub(crate) fn new(info: &OpInfo, version: Version) -> Self {
        let groups = |arity| info.operands.iter().filter(move |spec| spec.arity == arity);
        let lists = groups(Arity::Variadic).count();
        let optional_attrs = info.attrs.iter().filter(|spec| spec.presence == Presence::Optional);
        let flags =
            optional_attrs.map(|spec| spec.since).chain(groups(Arity::Optional).map(|spec| spec.since));
        Self {
            counts_results: lists > 0 || info.results == Results::Variadic,
            flags: flags.filter(|&since| since <= version).count() as u32,
            counts_all_operands: lists == 1 && groups(Arity::Optional).next().is_none(),
        }
    }

    /// The layout of every op, indexed by `OpKind`.
    pub(crate) fn all(version: Version) -> Vec<Self> {
        tegula_ir::OpKind::ALL.iter().map(|kind| Self::new(kind.info(), version)).collect()
    }
}
