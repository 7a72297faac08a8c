//! The driver's functions, under their own names.
//!
//! `cudarc` gives the types, but not the functions: it opens `libcuda.so` first, which is often the toolkit's stub, and
//! it panics on a missing symbol.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

pub use cudarc::driver::sys::{
    CUcontext, CUdevice, CUdeviceptr, CUevent, CUfunction, CUgraph, CUgraphExec, CUjit_option,
    CUjitInputType, CUlinkState, CUmemoryPool, CUmodule, CUstream, CUuserObject,
};

/// A `CUlibrary`, which `cudarc` lacks if it is built for CUDA 11.
pub type Library = *mut c_void;

/// A `CUresult`. It is a plain number, since a newer driver has codes that an enum would lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub struct Status(pub c_uint);

impl Status {
    pub const SUCCESS: Status = Status(0);
    pub const STUB_LIBRARY: Status = Status(34);
    pub const NO_DEVICE: Status = Status(100);
    pub const NOT_FOUND: Status = Status(500);
    pub const NOT_READY: Status = Status(600);

    pub fn result(self) -> Result<(), Status> {
        if self == Status::SUCCESS { Ok(()) } else { Err(self) }
    }
}

/// `CUmemPoolProps`, whose fields have other names from one CUDA version to the next.
#[repr(C)]
pub struct PoolProperties {
    pub allocation_type: c_uint,
    pub handle_types: c_uint,
    pub location_type: c_uint,
    pub device: CUdevice,
    pub reserved: [u64; 9],
}

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: CUstream,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

/// `CUlaunchAttribute`, whose value is a union of 64 bytes.
#[repr(C)]
pub struct LaunchAttribute {
    pub id: c_uint,
    pub value: [u64; 8],
}

macro_rules! functions {
    ($(fn $name:ident($($parameter:ident: $type:ty),* $(,)?);)*) => {$(
        pub unsafe fn $name($($parameter: $type),*) -> Status {
            type Function = unsafe extern "C" fn($($type),*) -> Status;
            static FUNCTION: OnceLock<Option<Function>> = OnceLock::new();
            // SAFETY: the signature is that of the driver's header, and the library is never unloaded.
            let find = || unsafe { crate::driver::library().ok()?.get(stringify!($name)).ok().map(|symbol| *symbol) };
            // SAFETY: the caller keeps the function's rules.
            FUNCTION.get_or_init(find).map_or(Status::NOT_FOUND, |function| unsafe { function($($parameter),*) })
        }
    )*};
}

functions! {
    fn cuInit(flags: c_uint);
    fn cuDriverGetVersion(version: *mut c_int);
    fn cuGetErrorName(status: Status, name: *mut *const c_char);
    fn cuGetErrorString(status: Status, text: *mut *const c_char);

    fn cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    fn cuDeviceGetCount(count: *mut c_int);
    fn cuDeviceGetName(name: *mut c_char, length: c_int, device: CUdevice);
    fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_uint, device: CUdevice);
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    fn cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    fn cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    fn cuCtxGetCurrent(context: *mut CUcontext);
    fn cuCtxSetCurrent(context: CUcontext);
    fn cuCtxGetDevice(device: *mut CUdevice);
    fn cuCtxSynchronize();
    fn cuPointerGetAttribute(value: *mut c_void, attribute: c_uint, address: CUdeviceptr);

    fn cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    fn cuStreamDestroy_v2(stream: CUstream);
    fn cuStreamGetCtx(stream: CUstream, context: *mut CUcontext);
    fn cuStreamSynchronize(stream: CUstream);
    fn cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
    fn cuEventCreate(event: *mut CUevent, flags: c_uint);
    fn cuEventDestroy_v2(event: CUevent);
    fn cuEventRecord(event: CUevent, stream: CUstream);
    fn cuEventQuery(event: CUevent);
    fn cuEventSynchronize(event: CUevent);
    fn cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);

    fn cuMemPoolCreate(pool: *mut CUmemoryPool, properties: *const PoolProperties);
    fn cuMemPoolDestroy(pool: CUmemoryPool);
    fn cuMemPoolSetAttribute(pool: CUmemoryPool, attribute: c_uint, value: *mut c_void);
    fn cuMemAllocFromPoolAsync(address: *mut CUdeviceptr, bytes: usize, pool: CUmemoryPool, stream: CUstream);
    fn cuMemFreeAsync(address: CUdeviceptr, stream: CUstream);
    fn cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    fn cuMemFree_v2(address: CUdeviceptr);
    fn cuMemHostAlloc(memory: *mut *mut c_void, bytes: usize, flags: c_uint);
    fn cuMemFreeHost(memory: *mut c_void);
    fn cuMemsetD8Async(address: CUdeviceptr, value: u8, count: usize, stream: CUstream);
    fn cuMemsetD16Async(address: CUdeviceptr, value: u16, count: usize, stream: CUstream);
    fn cuMemsetD32Async(address: CUdeviceptr, value: u32, count: usize, stream: CUstream);
    fn cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream);
    fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream);
    fn cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);

    fn cuModuleLoadDataEx(
        module: *mut CUmodule, image: *const c_void, count: c_uint, keys: *mut CUjit_option, values: *mut *mut c_void,
    );
    fn cuModuleUnload(module: CUmodule);
    fn cuLibraryLoadData(
        library: *mut Library, image: *const c_void, jit_keys: *mut CUjit_option, jit_values: *mut *mut c_void,
        jit_count: c_uint, keys: *mut c_uint, values: *mut *mut c_void, count: c_uint,
    );
    fn cuLibraryGetModule(module: *mut CUmodule, library: Library);
    fn cuLibraryUnload(library: Library);
    fn cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    fn cuModuleGetGlobal_v2(address: *mut CUdeviceptr, bytes: *mut usize, module: CUmodule, name: *const c_char);
    fn cuFuncSetAttribute(function: CUfunction, attribute: c_uint, value: c_int);
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: *mut c_int, function: CUfunction, threads: c_int, shared_bytes: usize,
    );
    fn cuOccupancyMaxActiveClusters(clusters: *mut c_int, function: CUfunction, config: *const LaunchConfig);
    fn cuTensorMapEncodeTiled(
        map: *mut c_void, data_type: c_uint, rank: u32, address: *mut c_void, extents: *const u64, strides: *const u64,
        box_extents: *const u32, element_strides: *const u32, interleave: c_uint, swizzle: c_uint, l2_promotion: c_uint,
        fill: c_uint,
    );
    fn cuLinkCreate_v2(count: c_uint, keys: *mut CUjit_option, values: *mut *mut c_void, link: *mut CUlinkState);
    fn cuLinkAddData_v2(
        link: CUlinkState, kind: CUjitInputType, data: *mut c_void, size: usize, name: *const c_char,
        count: c_uint, keys: *mut CUjit_option, values: *mut *mut c_void,
    );
    fn cuLinkComplete(link: CUlinkState, cubin: *mut *mut c_void, size: *mut usize);
    fn cuLinkDestroy(link: CUlinkState);
    fn cuLaunchKernel(
        function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared_bytes: c_uint, stream: CUstream, parameters: *mut *mut c_void, extra: *mut *mut c_void,
    );
    fn cuLaunchKernelEx(
        config: *const LaunchConfig, function: CUfunction, parameters: *mut *mut c_void, extra: *mut *mut c_void,
    );

    fn cuStreamBeginCapture_v2(stream: CUstream, mode: c_uint);
    fn cuStreamEndCapture(stream: CUstream, graph: *mut CUgraph);
    fn cuStreamIsCapturing(stream: CUstream, status: *mut c_uint);
    fn cuStreamGetCaptureInfo_v2(
        stream: CUstream, status: *mut c_uint, capture: *mut u64, graph: *mut CUgraph, dependencies: *mut c_void,
        dependency_count: *mut usize,
    );
    fn cuUserObjectCreate(
        object: *mut CUuserObject, data: *mut c_void, destroy: unsafe extern "C" fn(*mut c_void), count: c_uint,
        flags: c_uint,
    );
    fn cuGraphRetainUserObject(graph: CUgraph, object: CUuserObject, count: c_uint, flags: c_uint);
    fn cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);
    fn cuGraphInstantiateWithFlags(executable: *mut CUgraphExec, graph: CUgraph, flags: u64);
    fn cuGraphDestroy(graph: CUgraph);
    fn cuGraphExecDestroy(executable: CUgraphExec);
    fn cuGraphLaunch(executable: CUgraphExec, stream: CUstream);
}

pub const STREAM_NON_BLOCKING: c_uint = 1;
pub const STREAM_PER_THREAD: usize = 2;
pub const CAPTURE_MODE_RELAXED: c_uint = 2;
pub const CAPTURE_ACTIVE: c_uint = 1;
pub const USER_OBJECT_NO_DESTRUCTOR_SYNC: c_uint = 1;
pub const USER_OBJECT_MOVE: c_uint = 1;
pub const FUNCTION_MAX_DYNAMIC_SHARED_BYTES: c_uint = 8;
pub const EVENT_DISABLE_TIMING: c_uint = 2;
pub const DEVICE_MULTIPROCESSORS: c_uint = 16;
pub const DEVICE_CAPABILITY_MAJOR: c_uint = 75;
pub const DEVICE_CAPABILITY_MINOR: c_uint = 76;
pub const DEVICE_MAX_SHARED_BYTES_OPT_IN: c_uint = 97;
pub const DEVICE_HAS_MEMORY_POOLS: c_uint = 115;
pub const POINTER_DEVICE_ORDINAL: c_uint = 9;
pub const ALLOCATION_PINNED: c_uint = 1;
pub const LOCATION_DEVICE: c_uint = 1;
pub const POOL_RELEASE_THRESHOLD: c_uint = 4;
pub const LAUNCH_PROGRAMMATIC_SERIALIZATION: c_uint = 6;
