//! Converting a tensor to another element type, on its device.

use tegula_ir::{
    Assumption, Attr, Builder, Comparison, Diagnostic, Element, Number, Padding, Rounding, ScalarType,
    Signedness, Tiling, Value, Verified,
};

use crate::encoded::{Encoded, Memory};
use crate::{DType, Error, Jit, Tensor};

/// Elements for each block.
const TILE: usize = 2048;

/// Converts `x` as Rust's `as` does, but that a float must fit an integer type, and that `bool` tests for nonzero.
#[doc(hidden)]
pub fn convert(
    b: &mut Builder,
    x: Value,
    (from, from_sign): (ScalarType, Signedness),
    (to, to_sign): (ScalarType, Signedness),
) -> Result<Value, Diagnostic> {
    match (from.is_float(), to.is_float()) {
        _ if from == to => Ok(x),
        // These have no comparisons, or convert only from other floats.
        (true, _) if to == ScalarType::I1 && from.bits() < 16 => b
            .ftof(x, ScalarType::F32)
            .and_then(|x| convert(b, x, (ScalarType::F32, from_sign), (to, to_sign))),
        (false, _) if to == ScalarType::F8E8M0FNU => b
            .itof(x, ScalarType::F64, from_sign)
            .and_then(|x| convert(b, x, (ScalarType::F64, from_sign), (to, to_sign))),
        (is_float, _) if to == ScalarType::I1 => {
            let shape = b.module().shape(x).to_vec();
            let zero = b.splat(&shape, Number::from_bits(from, 0))?;
            if is_float {
                b.cmpf(Comparison::NotEqual, x, zero)
            } else {
                b.cmpi(Comparison::NotEqual, x, zero, from_sign)
            }
        }
        (true, true) if to == ScalarType::F8E8M0FNU => b.with(Rounding::Zero).ftof(x, to),
        (true, true) => b.ftof(x, to),
        (true, false) => b.ftoi(x, to, to_sign),
        (false, true) => b.itof(x, to, from_sign),
        (false, false) if to.bits() > from.bits() => b.exti(x, to, from_sign),
        (false, false) => b.trunci(x, to),
    }
}

/// The kernel `cast(from, to, length)`.
fn module(from: DType, to: DType, length_divisor: u64) -> Result<Verified, Diagnostic> {
    let (mut b, [source, target]) =
        (Builder::new(), [from, to].map(|dtype| Element::pointer(dtype.scalar().0)));
    b.kernel("cast", [source, target, ScalarType::I64.into()], |b, [source, target, length]| {
        let length = b.assume(length, Assumption::div_by(length_divisor))?;
        let mut tiles = |data| {
            let data = b.assume(data, Assumption::div_by(16))?;
            let tensor = b.make_tensor_view(data, [length], [1])?;
            b.make_tiled_view(
                tensor,
                &[TILE],
                Tiling::Partition,
                (from != DType::F8E8M0 && to != DType::F8E8M0).then_some(Padding::Zero),
                None,
            )
        };
        let (source, target, [block, ..]) = (tiles(source)?, tiles(target)?, b.get_tile_block_id()?);
        let x = b.load_view(source, &[block])?;
        if from.is_float() && !to.is_float() && to != DType::Bool {
            b.with(Attr::Saturating);
        }
        let converted = convert(b, x, from.scalar(), to.scalar())?;
        b.store_view(converted, target, &[block]).map(drop)
    })?;
    b.finish()
}

impl Jit {
    /// A new tensor with the elements of `tensor` converted to `dtype`, by a kernel on the tensor's stream.
    ///
    /// It converts as Rust's `as` does. The 8-bit floats saturate, and conversion to `Bool` tests for nonzero.
    #[allow(unsafe_code, reason = "a GPU checks no access")]
    pub fn cast(&self, tensor: &Tensor, dtype: DType) -> Result<Tensor, Error> {
        self.device().check_holds(tensor)?;
        let (device, length) = (tensor.device(), tensor.size_in_bytes() / tensor.dtype().size());
        // Wide accesses need a length that they divide.
        let divisor = if length.is_multiple_of(16) { 16 } else { 1 };
        let name = [&b"cast"[..], &[tensor.dtype() as u8, dtype as u8, divisor]].concat();
        let build = || Ok((module(tensor.dtype(), dtype, divisor.into())?, self.options().clone()));
        let result = device.allocate(dtype, tensor.shape(), false)?;
        let launch = Encoded {
            grid: [u32::try_from(length.div_ceil(TILE)).unwrap_or(u32::MAX), 1, 1],
            arguments: &[tensor.address(), result.address(), length as u64],
            memory: &[(Memory::Tensor(tensor), false), (Memory::Tensor(&result), true)],
            is_dependent: false,
        };
        // SAFETY: the name is of this module alone, which stays within `length` elements of each tensor.
        unsafe { self.launch_encoded(device, Some(&name), build, launch) }?;
        Ok(result)
    }
}
