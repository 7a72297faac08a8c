//! Starting a kernel as its `LaunchSpec` says.

use std::ffi::c_void;
use std::ptr::null_mut;

use smallvec::SmallVec;
use tegula_ptx::launch::Parameter;

use crate::error::{Doing, Error};
use crate::{Function, Queue, sys};

/// CUDA 12.3, the first whose graphs can hold a dependent launch.
const DEPENDENT_LAUNCH_DRIVER: u32 = 12_030;

fn pointer<T>(parameter: &T) -> *mut c_void {
    std::ptr::from_ref(parameter).cast_mut().cast()
}

impl Queue<'_> {
    /// Runs a kernel on a grid of tile blocks, with each argument's bits in the low end of a `u64`. Every launch is
    /// made here, and the stream may be capturing a graph.
    ///
    /// A launch that `is_dependent` may start before the kernel before it has finished, if its code and the driver allow.
    ///
    /// # Safety
    /// With this grid and these arguments the kernel must have no undefined behaviour.
    pub unsafe fn launch(
        &self,
        kernel: &Function,
        tile_grid: [u32; 3],
        arguments: &[u64],
        is_dependent: bool,
    ) -> Result<(), Error> {
        let (gpu, Function { name, spec, .. }) = (self.gpu, kernel);
        if arguments.len() != kernel.arguments {
            let (wanted, given) = (kernel.arguments, arguments.len());
            return Err(Error::new(format!("kernel `{name}` takes {wanted} arguments, not {given}")));
        }
        if !gpu.shares_context(&kernel.module.gpu) {
            return Err(Error::new(format!("kernel `{name}` was loaded into another CUDA context")));
        }
        let grid = spec.launch_grid_within(tile_grid, kernel.resident_blocks);
        let (added, workspace_bytes) = (&spec.parameters[arguments.len()..], spec.workspace_bytes(grid));
        let mut maps = SmallVec::<[_; 4]>::new();
        for parameter in added {
            if let Parameter::TensorMap(recipe) = parameter {
                maps.push(gpu.0.context.tensor_maps.get(&gpu.0.context, recipe, arguments, name)?);
            }
        }
        // The kernel before may have had the same workspace, and a wait of the caller's may come after its first use.
        let may_overlap = is_dependent && kernel.waits_for_prerequisites && workspace_bytes == 0;
        let starts_early =
            (spec.may_start_early || may_overlap) && gpu.driver_version() >= DEPENDENT_LAUNCH_DRIVER;

        self.with_workspace(workspace_bytes as usize, |workspace| {
            // CUDA's hosts are little-endian, so a narrow parameter is the start of its `u64`.
            let mut pointers: SmallVec<[_; 32]> = arguments.iter().map(pointer).collect();
            let mut maps = maps.iter();
            for parameter in added {
                let value = match parameter {
                    Parameter::TileGrid { axis } => tile_grid.get(usize::from(*axis)).map(pointer),
                    Parameter::TensorMap(_) => maps.next().map(pointer),
                    Parameter::Workspace { .. } => Some(pointer(&workspace)),
                    Parameter::Argument { .. } => None,
                };
                let misplaced = || Error::new(format!("kernel `{name}` has a parameter out of place"));
                pointers.push(value.ok_or_else(misplaced)?);
            }
            let [x, y, z] = tile_grid;
            // SAFETY: there is a pointer to a live value for each parameter, and the rest is the caller's promise.
            unsafe { self.start(kernel, grid, &mut pointers, starts_early) }
                .doing(format_args!("launching kernel `{name}` on a grid of {x}x{y}x{z}"))
                .map_err(Error::with_context_state)
        })?;
        gpu.note_launch(name);
        Ok(())
    }

    unsafe fn start(
        &self,
        kernel: &Function,
        grid @ [x, y, z]: [u32; 3],
        parameters: &mut [*mut c_void],
        starts_early: bool,
    ) -> sys::Status {
        let (stream, parameters) = (self.stream, parameters.as_mut_ptr());
        let (threads, shared_bytes) = (kernel.block(), kernel.spec.dynamic_shared_bytes);
        // SAFETY: the caller's promise. The driver reads the parameters only during the call.
        unsafe {
            if starts_early {
                let id = sys::LAUNCH_PROGRAMMATIC_SERIALIZATION;
                let attributes = &sys::LaunchAttribute { id, value: [1, 0, 0, 0, 0, 0, 0, 0] };
                let block = [threads, 1, 1];
                let config =
                    sys::LaunchConfig { grid, block, shared_bytes, stream, attributes, attribute_count: 1 };
                sys::cuLaunchKernelEx(&config, kernel.handle, parameters, null_mut())
            } else {
                let (function, extra) = (kernel.handle, null_mut());
                sys::cuLaunchKernel(function, x, y, z, threads, 1, 1, shared_bytes, stream, parameters, extra)
            }
        }
    }
}
