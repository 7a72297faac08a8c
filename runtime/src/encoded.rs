//! Launching for a front end, which has checked and encoded its arguments and can name its module without making it.
//!
//! This is not API.

#![allow(unsafe_code, reason = "a GPU checks no access")]

use std::borrow::Cow;
use std::fmt;

use smallvec::SmallVec;
pub use tegula_cuda::BorrowedSlice;
use tegula_ir::Verified;

pub use crate::cast::convert;
use crate::work::{Operand, Work};
use crate::{Device, Error, ErrorKind, Jit, Kernel, Options, Tensor, precompile};

/// What a pointer argument points into.
#[derive(Clone, Copy, Debug)]
pub enum Memory<'a> {
    /// A tensor.
    Tensor(&'a Tensor),
    /// A slice of `cudarc`'s.
    Slice(BorrowedSlice<'a>),
    /// Memory that the caller vouches for.
    Raw,
}

impl Memory<'_> {
    /// Whether a kernel on `device` can reach it, as far as is known.
    pub fn is_on(&self, device: &Device) -> bool {
        match self {
            Memory::Tensor(tensor) => tensor.device().shares_memory(device),
            Memory::Slice(slice) => device.gpu().is_some_and(|gpu| slice.is_on(gpu)),
            Memory::Raw => true,
        }
    }
}

/// The grid and the arguments of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Encoded<'e, 'a> {
    /// Tile blocks along each axis.
    pub grid: [u32; 3],
    /// The bits of each argument.
    pub arguments: &'e [u64],
    /// All that the kernel accesses, with whether it may write it.
    pub memory: &'e [(Memory<'a>, bool)],
    /// Whether to ask for programmatic dependent launch.
    pub is_dependent: bool,
}

impl<'a> Encoded<'_, 'a> {
    fn operands(&self) -> impl Iterator<Item = Operand<'a>> {
        self.memory.iter().filter_map(|&(memory, is_written)| match memory {
            Memory::Tensor(tensor) => Some(tensor.operand(is_written)),
            Memory::Slice(_) | Memory::Raw => None,
        })
    }

    fn slices(&self) -> Vec<BorrowedSlice<'a>> {
        let slice = |&(memory, _): &_| if let Memory::Slice(slice) = memory { Some(slice) } else { None };
        self.memory.iter().filter_map(slice).collect()
    }
}

impl Jit {
    /// Launches the only kernel of the module that `build` makes, which is not called if `name` has been seen.
    ///
    /// # Safety
    /// Equal names must mean equal modules and options. The arguments must be what the kernel assumes, their memory
    /// must be on `device`, and the launch must be as [`Kernel::launch`] requires.
    pub unsafe fn launch_encoded(
        &self,
        device: &Device,
        name: Option<&[u8]>,
        build: impl FnOnce() -> Result<(Verified, Options), Error>,
        launch: Encoded<'_, '_>,
    ) -> Result<(), Error> {
        if crate::recording::is_rehearsing() {
            return precompile::request(self, name, build);
        }
        let loaded = self.load_named(name, build)?;
        loaded.kernel.check_launch(device, launch.grid)?;
        let (kernel, arguments) = (Cow::Borrowed(&loaded.kernel), launch.arguments.into());
        let operands: SmallVec<[_; 8]> = launch.operands().collect();
        // SAFETY: the caller's promise.
        unsafe {
            device.submit(
                &Work::Launch { kernel, grid: launch.grid, arguments, is_dependent: launch.is_dependent },
                &operands,
                &launch.slices(),
            )
        }
    }

    /// [`Jit::launch_encoded`], to be done later and any number of times.
    ///
    /// # Safety
    /// The same, for each of those launches.
    pub unsafe fn bind_encoded<'a>(
        &self,
        name: Option<&[u8]>,
        build: impl FnOnce() -> Result<(Verified, Options), Error>,
        launch: Encoded<'_, 'a>,
    ) -> Result<Bound<'a>, Error> {
        let kernel = self.load_named(name, build)?.kernel.clone();
        kernel.check_launch(self.device(), launch.grid)?;
        let (arguments, Encoded { grid, is_dependent, .. }) = (launch.arguments.to_vec(), launch);
        let operands = launch.operands().map(Operand::into_owned).collect();
        Ok(Bound { kernel, grid, arguments, is_dependent, operands, slices: launch.slices() })
    }
}

/// A launch that keeps its tensors alive, and borrows only its slices.
pub struct Bound<'a> {
    kernel: Kernel,
    grid: [u32; 3],
    arguments: Vec<u64>,
    is_dependent: bool,
    operands: Vec<Operand<'static>>,
    slices: Vec<BorrowedSlice<'a>>,
}

impl Bound<'_> {
    /// The same, if it borrows nothing.
    pub fn into_owned(self) -> Result<Bound<'static>, Error> {
        let Bound { kernel, grid, arguments, is_dependent, operands, slices } = self;
        if !slices.is_empty() {
            let problem = "`prepare` cannot keep a `cudarc` slice alive: use `prepare_borrowed`";
            return Err(Error::new(ErrorKind::Argument, problem));
        }
        Ok(Bound { kernel, grid, arguments, is_dependent, operands, slices: Vec::new() })
    }

    /// The grid.
    pub fn grid(&self) -> [u32; 3] {
        self.grid
    }

    /// Launches it on `device`, or else on the device that it was loaded on.
    pub fn launch(&self, device: Option<&Device>) -> Result<(), Error> {
        let device = device.unwrap_or(self.kernel.device());
        self.kernel.check_launch(device, self.grid)?;
        let (kernel, arguments) = (Cow::Borrowed(&self.kernel), self.arguments[..].into());
        // SAFETY: the promise that was made to `bind_encoded`.
        unsafe {
            device.submit(
                &Work::Launch { kernel, grid: self.grid, arguments, is_dependent: self.is_dependent },
                &self.operands,
                &self.slices,
            )
        }
    }
}

impl fmt::Debug for Bound<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} over {:?}", self.kernel, self.grid)
    }
}
