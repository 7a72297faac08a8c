//! Filling and copying tensors without the host's memory.

#![allow(unsafe_code, reason = "a GPU checks no address")]

use crate::work::Work;
use crate::{DType, Device, Error, ErrorKind, HostElement, Tensor};

impl Device {
    /// A new tensor with `value` in every element, as [`Device::fill`] sets it.
    pub fn full<E: HostElement>(&self, dtype: DType, shape: &[usize], value: E) -> Result<Tensor, Error> {
        let tensor = self.allocate(dtype, shape, false)?;
        self.fill(&tensor, value).map(|()| tensor)
    }

    /// Sets every element to `value`, rounded to the tensor's type. On a GPU this only queues it.
    pub fn fill<E: HostElement>(&self, tensor: &Tensor, value: E) -> Result<(), Error> {
        self.fill_with_bits(tensor, tensor.dtype().convert(E::DTYPE, value.to_raw()))
    }

    pub(crate) fn fill_with_bits(&self, tensor: &Tensor, bits: u64) -> Result<(), Error> {
        self.check_holds(tensor)?;
        let pattern =
            u64::from_le_bytes(std::array::from_fn(|at| bits.to_le_bytes()[at % tensor.dtype().size()]));
        let fill = Work::Fill { address: tensor.address(), size: tensor.size_in_bytes(), pattern };
        // SAFETY: the range is the tensor's, and is a whole number of elements.
        unsafe { self.submit(&fill, &[tensor.operand(true)], &[]) }
    }

    /// Overwrites `to` with `from`, which must have its type and shape. On a GPU this only queues it.
    pub fn copy(&self, to: &Tensor, from: &Tensor) -> Result<(), Error> {
        self.check_holds(to).and(self.check_holds(from))?;
        if (to.dtype(), to.shape()) != (from.dtype(), from.shape()) {
            return Err(Error::new(ErrorKind::Argument, format_args!("{from:?} cannot be copied to {to:?}")));
        }
        if std::ptr::eq(to, from) {
            return Ok(());
        }
        let copy = Work::Copy { to: to.address(), from: from.address(), size: to.size_in_bytes() };
        // SAFETY: the ranges are those of two tensors of one size.
        unsafe { self.submit(&copy, &[to.operand(true), from.operand(false)], &[]) }
    }

    pub(crate) fn check_holds(&self, tensor: &Tensor) -> Result<(), Error> {
        match self.shares_memory(tensor.device()) {
            true => Ok(()),
            false => Err(Error::new(
                ErrorKind::Argument,
                format_args!("{tensor:?} was not made on this device ({self})"),
            )),
        }
    }
}

impl Tensor {
    /// A new tensor with the same contents, copied on the device.
    pub fn try_clone(&self) -> Result<Tensor, Error> {
        let clone = self.device().allocate(self.dtype(), self.shape(), false)?;
        self.device().copy(&clone, self).map(|()| clone)
    }
}
