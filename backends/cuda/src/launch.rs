//! Kernels, and starting them.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::error::{Doing, Error};
use crate::{Module, Queue, sys};

/// CUDA 12.3, the first whose graphs can hold a dependent launch.
const DEPENDENT_LAUNCH_DRIVER: u32 = 12_030;

/// What a launch must know of a kernel beside its code.
#[derive(Clone, Copy, Debug)]
pub struct LaunchShape {
    /// How many parameters the kernel declares, each of at most 8 bytes. The driver reads that many.
    pub parameters: usize,
    /// The kernel's `.reqntid`.
    pub threads: u32,
    /// Whether its code waits for the kernel before it, as code for an older card cannot.
    pub waits_for_prerequisites: bool,
}

/// A kernel of a loaded [`Module`].
#[derive(Clone, Debug)]
pub struct Function {
    module: Arc<Module>,
    handle: sys::CUfunction,
    name: Arc<str>,
    shape: LaunchShape,
}

// SAFETY: a function handle is immutable, and valid on any thread for as long as `module` keeps it loaded.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

impl Module {
    /// Finds a kernel by its PTX name.
    pub fn function(self: &Arc<Self>, name: &str, shape: LaunchShape) -> Result<Function, Error> {
        self.gpu.bind()?;
        let symbol = CString::new(name).map_err(|_| Error::new("a kernel's name holds a NUL byte"))?;
        let mut handle = null_mut();
        // SAFETY: the module is loaded and the name is terminated.
        unsafe { sys::cuModuleGetFunction(&mut handle, self.handle, symbol.as_ptr()) }
            .doing(format_args!("finding kernel `{name}`"))?;
        Ok(Function { module: self.clone(), handle, name: name.into(), shape })
    }
}

impl Function {
    /// The driver's handle, for launching by other means. It is valid while `self` lives.
    pub fn handle(&self) -> sys::CUfunction {
        self.handle
    }
}

impl Queue<'_> {
    /// Starts a kernel, with each argument's bits in the low end of a `u64`. Every launch is made here.
    ///
    /// It neither waits nor allocates on the device, so the stream may be capturing a graph. A launch that
    /// `is_dependent` may start before the kernel before it has finished, if its code and the driver allow.
    ///
    /// # Safety
    /// With this grid and these arguments the kernel must have no undefined behaviour.
    pub unsafe fn launch(
        &self,
        kernel: &Function,
        [x, y, z]: [u32; 3],
        arguments: &[u64],
        is_dependent: bool,
    ) -> Result<(), Error> {
        let gpu = self.gpu;
        let LaunchShape { parameters, threads, waits_for_prerequisites } = kernel.shape;
        if arguments.len() != parameters {
            let (name, given) = (&kernel.name, arguments.len());
            return Err(Error::new(format!("kernel `{name}` takes {parameters} arguments, not {given}")));
        }
        if !gpu.shares_context(&kernel.module.gpu) {
            return Err(Error::new(format!("kernel `{}` was loaded into another CUDA context", kernel.name)));
        }
        // From CUDA 13 the driver takes the block from `.reqntid`, and a kernel of clusters requires that.
        let threads = if gpu.driver_version() >= 13_000 { 1 } else { threads };
        // CUDA's hosts are little-endian, so a narrow parameter is the start of its `u64`.
        let mut pointers: SmallVec<[*mut c_void; 32]> =
            arguments.iter().map(|argument| std::ptr::from_ref(argument).cast_mut().cast()).collect();
        let (stream, pointers) = (self.stream, pointers.as_mut_ptr());
        // SAFETY: there is a pointer to 8 live bytes for each parameter, and the driver only reads them, during the call.
        unsafe {
            if is_dependent && waits_for_prerequisites && gpu.driver_version() >= DEPENDENT_LAUNCH_DRIVER {
                let overlap = sys::LaunchAttribute {
                    id: sys::LAUNCH_PROGRAMMATIC_SERIALIZATION,
                    value: [1, 0, 0, 0, 0, 0, 0, 0],
                };
                let (grid, block) = ([x, y, z], [threads, 1, 1]);
                let config = sys::LaunchConfig {
                    grid,
                    block,
                    shared_bytes: 0,
                    stream,
                    attributes: &overlap,
                    attribute_count: 1,
                };
                sys::cuLaunchKernelEx(&config, kernel.handle, pointers, null_mut())
            } else {
                sys::cuLaunchKernel(kernel.handle, x, y, z, threads, 1, 1, 0, stream, pointers, null_mut())
            }
        }
        .doing(format_args!("launching kernel `{}` on a grid of {x}x{y}x{z}", kernel.name))
        .map_err(Error::with_context_state)?;
        gpu.note_launch(&kernel.name);
        Ok(())
    }
}
