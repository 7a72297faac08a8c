//! What a cuTile kernel may assume of an array. These are the facts that cuTile's own launcher passes on, so a kernel
//! compiles alike under both.

use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use smallvec::SmallVec;

use crate::array::{Array, dtype_name};
use crate::error::{Result, wrong_argument};

/// Addresses and strides are noted when they are multiples of this many bytes, and extents of this many elements.
const DIVISOR: i64 = 16;
/// Nothing is noted of the dimensions of an array that has more.
const MAX_SPECIALISED_RANK: usize = 5;

/// What a parameter's annotation says of arrays.
#[derive(Default, FromPyObject)]
pub struct ArrayAnnotation {
    index_bits: u32,
    static_shape_dims: Vec<i64>,
    static_stride_dims: Vec<i64>,
}

/// What is known of an extent or a stride.
#[derive(Clone, Copy, PartialEq, Eq, Hash, IntoPyObject)]
struct Known(Option<i64>, i64);

impl Known {
    fn shared_with(self, Known(value, divisor): Known) -> Known {
        Known(self.0.filter(|_| self.0 == value), self.1.min(divisor))
    }
}

#[derive(Clone, PartialEq, Eq, Hash, IntoPyObject)]
pub struct ArrayFacts {
    dtype: &'static str,
    index_bits: u32,
    /// Of the extent and of the stride of each dimension.
    dims: SmallVec<[(Known, Known); 4]>,
    alignment: i64,
    overlaps_itself: bool,
    /// A number for each stretch of memory that it shares with another argument.
    pub alias_groups: SmallVec<[usize; 2]>,
}

/// Unless strides nest, two elements may be one.
fn may_overlap_itself(array: &Array) -> bool {
    let mut dims: SmallVec<[_; 4]> = array.strides.iter().copied().zip(array.shape.iter().copied()).collect();
    dims.sort_unstable();
    dims.first().is_some_and(|&(stride, _)| stride == 0)
        || dims.array_windows().any(|[(stride, extent), (next, _)]| *next < stride.saturating_mul(*extent))
}

impl ArrayAnnotation {
    /// Whether `dims` names `dim`. One that is out of range is cuTile's to report.
    fn names(dims: &[i64], dim: usize, rank: usize) -> bool {
        dims.iter().any(|&named| named == dim as i64 || named == dim as i64 - rank as i64)
    }

    pub fn facts(&self, array: &Array) -> Result<ArrayFacts> {
        if array.strides.iter().any(|&stride| stride < 0) {
            return Err(wrong_argument("cuTile does not support negative strides: pass a copy of the array"));
        }
        if self.index_bits == 32
            && array.shape.iter().chain(&array.strides).any(|&size| size > i32::MAX.into())
        {
            let problem =
                "an array's shape or stride is too big for 32 bits: annotate it `ct.IndexedWithInt64`";
            return Err(PyOverflowError::new_err(problem).into());
        }
        let rank = array.shape.len();
        let known = |dim, size: i64, divisor: i64, fixed: &[i64]| {
            let is_noted = rank <= MAX_SPECIALISED_RANK;
            let is_fixed =
                if fixed.is_empty() { is_noted && size == 1 } else { Self::names(fixed, dim, rank) };
            Known(is_fixed.then_some(size), if is_noted && size % divisor == 0 { divisor } else { 1 })
        };
        let dims = array.shape.iter().zip(&array.strides).enumerate().map(|(dim, (&extent, &stride))| {
            (
                known(dim, extent, DIVISOR, &self.static_shape_dims),
                known(dim, stride, DIVISOR / array.dtype.size() as i64, &self.static_stride_dims),
            )
        });
        Ok(ArrayFacts {
            dtype: dtype_name(array.dtype),
            index_bits: self.index_bits,
            dims: dims.collect(),
            alignment: if array.address as i64 % DIVISOR == 0 { DIVISOR } else { 1 },
            overlaps_itself: may_overlap_itself(array),
            alias_groups: SmallVec::new(),
        })
    }

    /// What holds of all the arrays of a list, of which `so_far` are the facts of the earlier ones.
    pub fn narrow(&self, so_far: &mut ArrayFacts, array: &Array) -> Result {
        let own = self.facts(array)?;
        if (own.dtype, own.dims.len()) != (so_far.dtype, so_far.dims.len()) {
            return Err(wrong_argument("the arrays of a list must have one data type and one rank"));
        }
        for (dim, ((extent, stride), own)) in so_far.dims.iter_mut().zip(&own.dims).enumerate() {
            let sides = [
                (extent, own.0, &self.static_shape_dims, "shape"),
                (stride, own.1, &self.static_stride_dims, "stride"),
            ];
            for (known, own, fixed, what) in sides {
                if !fixed.is_empty() && known.0 != own.0 {
                    return Err(wrong_argument(format_args!(
                        "the arrays of a list differ in the static {what} of axis {dim}"
                    )));
                }
                *known = known.shared_with(own);
            }
        }
        so_far.alignment = so_far.alignment.min(own.alignment);
        so_far.overlaps_itself |= own.overlaps_itself;
        Ok(())
    }
}
