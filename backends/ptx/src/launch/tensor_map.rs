//! Tensor maps that the launcher builds.

use super::Formula;
use crate::target::TMA_REACH;

const MAX_RANK: usize = 5;
/// The driver refuses an address from here on.
const ADDRESS_LIMIT: u64 = 1 << 57;

/// The element type of a tensor map, numbered as `CUtensorMapDataType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "lowercase"))]
#[allow(missing_docs, reason = "named as the types")]
pub enum MapDataType {
    U8 = 0,
    U16 = 1,
    U32 = 2,
    S32 = 3,
    U64 = 4,
    S64 = 5,
    F16 = 6,
    F32 = 7,
    F64 = 8,
    BF16 = 9,
    TF32 = 11,
}

impl MapDataType {
    /// Its number for `tensormap.replace`, which is not always the driver's.
    pub fn ptx_number(self) -> u32 {
        match self {
            MapDataType::F64 => 9,
            MapDataType::BF16 => 10,
            same_number => same_number as u32,
        }
    }

    /// The size of an element.
    pub fn bytes(self) -> u32 {
        use MapDataType::*;
        match self {
            U8 => 1,
            U16 | F16 | BF16 => 2,
            U32 | S32 | F32 | TF32 => 4,
            U64 | S64 | F64 => 8,
        }
    }
}

/// How a tensor map follows from the entry's arguments. The innermost dimension comes first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct TensorMapRecipe {
    /// The type of its elements.
    pub data_type: MapDataType,
    /// The address of the first.
    pub address: Formula,
    /// One for each of up to five dimensions.
    pub extents: Vec<Formula>,
    /// In elements, for each dimension but the first.
    pub strides: Vec<Formula>,
    /// The extents of the box that one instruction moves.
    pub box_extents: Vec<Formula>,
    /// 32, 64 or 128, or 0 for no swizzle.
    pub swizzle_bytes: u32,
    /// 64, 128 or 256, or 0 for no promotion.
    pub l2_promotion_bytes: u32,
}

/// The arguments of `cuTensorMapEncodeTiled`, in its own numbers. The rest are fixed: element strides of 1, no
/// interleaving, and zeros outside the tensor. Equal fields give equal maps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TensorMapFields {
    /// `tensorDataType`.
    pub data_type: MapDataType,
    /// `tensorRank`.
    pub rank: u32,
    /// `globalAddress`.
    pub address: u64,
    /// `globalDim`.
    pub extents: [u64; MAX_RANK],
    /// `globalStrides`, in bytes.
    pub strides: [u64; MAX_RANK - 1],
    /// `boxDim`.
    pub box_extents: [u32; MAX_RANK],
    /// `swizzle`.
    pub swizzle: u32,
    /// `l2Promotion`.
    pub l2_promotion: u32,
    /// Whether the address or a stride was rounded down to 16 bytes. The arguments then break an `assume`, which is
    /// no fault if the kernel never reaches it, so the launch must go ahead.
    pub was_misaligned: bool,
}

impl TensorMapRecipe {
    /// The size and alignment of the zeros that [`fields`](Self::fields) is given.
    pub const ZERO_BYTES: usize = 32;

    /// The map for these arguments, in a form that the driver takes whatever they are.
    ///
    /// No map can be empty, so an empty tensor gets one of a single element at `zeros`: device memory that holds
    /// [`ZERO_BYTES`](Self::ZERO_BYTES) zeros, and that the kernel only reads. An extent stops at 2^31, as TMA's
    /// coordinates do, and the kernel reaches the rest by other means.
    pub fn fields(&self, arguments: &[u64], zeros: u64) -> TensorMapFields {
        let (mut extents, mut strides, mut box_extents) = ([1; MAX_RANK], [0; MAX_RANK - 1], [1; MAX_RANK]);
        for (extent, formula) in extents.iter_mut().zip(&self.extents) {
            *extent = formula.evaluate(arguments).min(TMA_REACH.into());
        }
        for (stride, formula) in strides.iter_mut().zip(&self.strides) {
            *stride = formula.evaluate(arguments).wrapping_mul(self.data_type.bytes().into());
        }
        for (side, formula) in box_extents.iter_mut().zip(&self.box_extents) {
            *side = formula.evaluate(arguments) as u32;
        }
        // A pointer that the kernel never uses may hold anything. Null, which the driver takes, faults as that would.
        let mut address =
            Some(self.address.evaluate(arguments)).filter(|&given| given < ADDRESS_LIMIT).unwrap_or(0);
        if extents.contains(&0) {
            (address, extents, strides) = (zeros, [1; MAX_RANK], [0; MAX_RANK - 1]);
        }
        TensorMapFields {
            data_type: self.data_type,
            rank: self.extents.len().min(MAX_RANK) as u32,
            address: address & !15,
            extents,
            strides: strides.map(|stride| stride & !15),
            box_extents,
            swizzle: (self.swizzle_bytes / 16).max(1).ilog2(),
            l2_promotion: (self.l2_promotion_bytes / 32).max(1).ilog2(),
            was_misaligned: strides.into_iter().chain([address]).any(|bytes| !bytes.is_multiple_of(16)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launch::Step;

    const ZEROS: u64 = 0x500;

    /// Of a matrix whose arguments are its address, rows, columns and stride.
    fn fields(arguments: [u64; 4]) -> TensorMapFields {
        let argument = |position, bits| Formula(vec![Step::Argument { position, bits }]);
        let recipe = TensorMapRecipe {
            data_type: MapDataType::U16,
            address: argument(0, 64),
            extents: vec![argument(2, 32), argument(1, 32)],
            strides: vec![argument(3, 32)],
            box_extents: [64, 128].map(|side| Formula(vec![Step::Constant(side)])).to_vec(),
            swizzle_bytes: 128,
            l2_promotion_bytes: 128,
        };
        recipe.fields(&arguments, ZEROS)
    }

    #[test]
    fn fields_are_in_the_drivers_units() {
        let map = fields([0x1000, 300, 0xdead_0000_0048, 80]);
        assert_eq!((map.rank, map.address, map.swizzle, map.l2_promotion), (2, 0x1000, 3, 2));
        assert_eq!((map.extents, map.strides), ([72, 300, 1, 1, 1], [160, 0, 0, 0]));
        assert!(!map.was_misaligned);
    }

    #[test]
    fn any_arguments_give_a_map_that_the_driver_takes() {
        let empty = fields([0, 0, 72, 3]);
        assert_eq!((empty.address, empty.extents, empty.was_misaligned), (ZEROS, [1; 5], false));
        assert_eq!(fields([0x1000, u32::MAX.into(), 8, 8]).extents[1], 1 << 31);
        assert_eq!(fields([u64::MAX, 4, 4, 8]).address, 0);
        let odd = fields([0x1002, 4, 4, 9]);
        assert_eq!((odd.address, odd.strides[0], odd.was_misaligned), (0x1000, 16, true));
    }
}
