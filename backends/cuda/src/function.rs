//! Kernels of a loaded module, fitted to the card.

use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Arc;

use tegula_ptx::launch::Parameter;
use tegula_ptx::{Convention, LaunchSpec};

use crate::error::{Doing, Error};
use crate::{Module, sys};

/// A kernel of a loaded [`Module`].
#[derive(Debug)]
pub struct Function {
    pub(crate) module: Arc<Module>,
    pub(crate) handle: sys::CUfunction,
    pub(crate) name: Arc<str>,
    pub(crate) spec: LaunchSpec,
    /// For a resident grid, the thread blocks that run on this card at once.
    pub(crate) resident_blocks: Option<u32>,
    /// How many of its parameters are the entry's.
    pub(crate) arguments: usize,
    /// Whether its code waits for the kernel before it, as code for an older card cannot.
    pub(crate) waits_for_prerequisites: bool,
}

// SAFETY: a function handle is immutable, and valid on any thread for as long as `module` keeps it loaded.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

impl Module {
    /// Finds a kernel by its PTX name, and does all that its launches will need but for their arguments.
    pub fn function(
        self: &Arc<Self>,
        name: &str,
        spec: &LaunchSpec,
        waits_for_prerequisites: bool,
    ) -> Result<Function, Error> {
        self.gpu.bind()?;
        let mut handle = null_mut();
        // SAFETY: the module is loaded and the name is terminated.
        unsafe { sys::cuModuleGetFunction(&mut handle, self.handle, terminated(name)?.as_ptr()) }
            .doing(format_args!("finding kernel `{name}`"))?;
        let mut function = Function {
            module: self.clone(),
            handle,
            name: name.into(),
            spec: spec.clone(),
            resident_blocks: None,
            arguments: spec.arguments(),
            waits_for_prerequisites,
        };
        function.allow_shared_memory()?;
        if let Some(planned) = spec.resident_blocks(self.gpu.multiprocessors()) {
            // No more than planned: room that is left lets the next kernel start early.
            function.resident_blocks = Some(function.count_resident_blocks()?.min(planned));
        }
        if spec.parameters.iter().any(|parameter| matches!(parameter, Parameter::TensorMap(_))) {
            self.gpu.0.context.tensor_maps.prepare(&self.gpu.0.context)?;
        }
        Ok(function)
    }

    /// The address of a variable, by its PTX name.
    pub fn global(&self, name: &str) -> Result<u64, Error> {
        self.gpu.bind()?;
        let mut address = 0;
        // SAFETY: the module is loaded, the name is terminated, and the size may be left out.
        unsafe {
            sys::cuModuleGetGlobal_v2(&mut address, null_mut(), self.handle, terminated(name)?.as_ptr())
        }
        .doing(format_args!("finding the global `{name}`"))?;
        Ok(address)
    }
}

fn terminated(name: &str) -> Result<CString, Error> {
    CString::new(name).map_err(|_| Error::new("a name holds a NUL byte"))
}

impl Function {
    /// The driver's handle, for launching by other means. It is valid while `self` lives.
    pub fn handle(&self) -> sys::CUfunction {
        self.handle
    }

    /// The block of a launch, along x.
    pub(crate) fn block(&self) -> u32 {
        // From CUDA 13 the driver takes the block from `.reqntid`, and a tile kernel of clusters requires that.
        let is_implied =
            self.spec.convention == Convention::Tile && self.module.gpu.driver_version() >= 13_000;
        if is_implied { 1 } else { self.spec.threads }
    }

    fn allow_shared_memory(&self) -> Result<(), Error> {
        let (name, bytes, most) =
            (&self.name, self.spec.dynamic_shared_bytes, self.module.gpu.shared_bytes());
        if bytes > most {
            return Err(Error::new(format!(
                "kernel `{name}` needs {bytes} bytes of shared memory, and this card gives a block {most}: \
                 compile it for the card's own architecture"
            )));
        }
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the handle is valid.
        unsafe { sys::cuFuncSetAttribute(self.handle, sys::FUNCTION_MAX_DYNAMIC_SHARED_BYTES, bytes as i32) }
            .doing(format_args!("giving kernel `{name}` {bytes} bytes of shared memory"))
    }

    /// Asks the driver, since the plan may be for another card, and a cluster needs multiprocessors that are neighbours.
    fn count_resident_blocks(&self) -> Result<u32, Error> {
        let (LaunchSpec { threads, cluster, dynamic_shared_bytes: shared_bytes, .. }, mut count) =
            (&self.spec, 0);
        let multiprocessors = self.module.gpu.multiprocessors();
        // SAFETY: the handle is valid, and the pointers are to live values.
        let (status, factor) = unsafe {
            if *cluster > 1 {
                let config = sys::LaunchConfig {
                    grid: [multiprocessors.saturating_mul(*cluster), 1, 1],
                    block: [*threads, 1, 1],
                    shared_bytes: *shared_bytes,
                    stream: null_mut(),
                    attributes: std::ptr::null(),
                    attribute_count: 0,
                };
                (sys::cuOccupancyMaxActiveClusters(&mut count, self.handle, &config), *cluster)
            } else {
                let (threads, shared_bytes) = (*threads as i32, *shared_bytes as usize);
                let ask = sys::cuOccupancyMaxActiveBlocksPerMultiprocessor;
                (ask(&mut count, self.handle, threads, shared_bytes), multiprocessors)
            }
        };
        status.doing(format_args!("asking how many blocks of kernel `{}` the card holds", self.name))?;
        Ok((count as u32).saturating_mul(factor))
    }
}
