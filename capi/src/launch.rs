//! How to launch a kernel under the native convention.

use tegula::ptx::LaunchSpec;
use tegula::ptx::launch::{Parameter, TensorMapRecipe};

use crate::result::CResult;

/// A kind of parameter: the entry's own, at the same position.
pub const TEGULA_PARAMETER_ARGUMENT: u32 = 0;
/// A kind of parameter: an extent of the grid of tile blocks, as a uint32_t.
pub const TEGULA_PARAMETER_TILE_GRID: u32 = 1;
/// A kind of parameter: a CUtensorMap, by value. See tegula_result_tensor_map.
pub const TEGULA_PARAMETER_TENSOR_MAP: u32 = 2;
/// A kind of parameter: the address of device memory that no other running launch uses, aligned to 256 bytes and
/// with any contents. tegula_result_launch_grid gives its size.
pub const TEGULA_PARAMETER_WORKSPACE: u32 = 3;

/// The zero bytes that tegula_result_tensor_map needs, and their alignment.
pub const TEGULA_ZERO_BYTES: usize = 32;
const _: () = assert!(TEGULA_ZERO_BYTES == TensorMapRecipe::ZERO_BYTES);

/// All that a launch needs, under either convention, beside tegula_result_launch_grid and the parameters. The PTX declares its
/// own clusters.
#[repr(C)]
pub struct CLaunch {
    /// The block is (threads, 1, 1). But under the tile convention, from CUDA 13, it is (1, 1, 1).
    pub threads: u32,
    /// First set CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES to this.
    pub dynamic_shared_bytes: u32,
    /// Whether CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION is safe, after any other work.
    pub may_start_early: bool,
    /// See tegula_result_launch_parameter. The entry's own come first.
    pub parameter_count: usize,
}

/// One parameter of a launch.
#[repr(C)]
#[derive(Default)]
pub struct CLaunchParameter {
    /// A TEGULA_PARAMETER_ constant.
    pub kind: u32,
    /// The bytes to pass.
    pub size: u32,
    /// Of a tile grid's extent: 0, 1 or 2.
    pub axis: u32,
    /// This and the rest are of a tensor map, as cuTensorMapEncodeTiled takes them. Its element strides are 1, and it
    /// has no interleaving and no fill of NaNs.
    pub data_type: u32,
    /// tensorRank.
    pub rank: u32,
    /// swizzle.
    pub swizzle: u32,
    /// l2Promotion.
    pub l2_promotion: u32,
}

/// A `LaunchSpec`, with the structs that describe it.
pub(crate) struct Launch {
    spec: LaunchSpec,
    summary: CLaunch,
    parameters: Vec<CLaunchParameter>,
}

impl Launch {
    pub fn new(spec: &LaunchSpec) -> Launch {
        let describe = |parameter: &Parameter| {
            let plain = |kind| CLaunchParameter { kind, size: parameter.bytes(), ..Default::default() };
            match parameter {
                Parameter::Argument { .. } => plain(TEGULA_PARAMETER_ARGUMENT),
                &Parameter::TileGrid { axis } => {
                    CLaunchParameter { axis: axis.into(), ..plain(TEGULA_PARAMETER_TILE_GRID) }
                }
                Parameter::Workspace { .. } => plain(TEGULA_PARAMETER_WORKSPACE),
                Parameter::TensorMap(recipe) => {
                    let fixed = recipe.fields(&[], 0);
                    CLaunchParameter {
                        data_type: fixed.data_type as u32,
                        rank: fixed.rank,
                        swizzle: fixed.swizzle,
                        l2_promotion: fixed.l2_promotion,
                        ..plain(TEGULA_PARAMETER_TENSOR_MAP)
                    }
                }
            }
        };
        let LaunchSpec { threads, dynamic_shared_bytes, may_start_early, .. } = *spec;
        let parameter_count = spec.parameters.len();
        Launch {
            spec: spec.clone(),
            summary: CLaunch { threads, dynamic_shared_bytes, may_start_early, parameter_count },
            parameters: spec.parameters.iter().map(describe).collect(),
        }
    }
}

/// How to launch one kernel; NULL for an index past the last.
#[unsafe(no_mangle)]
pub extern "C" fn tegula_result_launch(result: Option<&CResult>, kernel: usize) -> Option<&CLaunch> {
    Some(&result?.launches.get(kernel)?.summary)
}

/// One parameter of one kernel's launch; NULL for an index past the last.
#[unsafe(no_mangle)]
pub extern "C" fn tegula_result_launch_parameter(
    result: Option<&CResult>,
    kernel: usize,
    index: usize,
) -> Option<&CLaunchParameter> {
    result?.launches.get(kernel)?.parameters.get(index)
}

/// Works out the grid for the driver, and the size of the workspace, from the grid of tile blocks and the card's number
/// of multiprocessors. Skip a launch whose grid has a 0. Returns false, and writes nothing, if an index or pointer is wrong.
///
/// # Safety
/// `tile_grid` and `grid` are NULL or point to three numbers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tegula_result_launch_grid(
    result: Option<&CResult>,
    kernel: usize,
    tile_grid: *const u32,
    multiprocessors: u32,
    grid: *mut u32,
    workspace_bytes: Option<&mut u64>,
) -> bool {
    let (Some(Launch { spec, .. }), Some(workspace_bytes), false) = (
        result.and_then(|result| result.launches.get(kernel)),
        workspace_bytes,
        tile_grid.is_null() || grid.is_null(),
    ) else {
        return false;
    };
    // SAFETY: the caller's promise.
    unsafe {
        let blocks = spec.launch_grid(tile_grid.cast::<[u32; 3]>().read(), multiprocessors);
        grid.cast::<[u32; 3]>().write(blocks);
        *workspace_bytes = spec.workspace_bytes(blocks);
    }
    true
}

/// Works out globalAddress, globalDim, globalStrides and boxDim of a tensor map, for cuTensorMapEncodeTiled. Returns false,
/// and writes nothing, if that parameter is no tensor map or a pointer is NULL.
///
/// `arguments` has the bits of each of the entry's arguments, in the low end. `zeros` is the device address of
/// TEGULA_ZERO_BYTES zeros, which stand in for an empty tensor.
///
/// # Safety
/// Unless they are NULL, `arguments` points to a number for each of the entry's parameters, `extents` and
/// `box_extents` to five, and `strides` to four.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tegula_result_tensor_map(
    result: Option<&CResult>,
    kernel: usize,
    index: usize,
    arguments: *const u64,
    zeros: u64,
    address: Option<&mut u64>,
    extents: *mut u64,
    strides: *mut u64,
    box_extents: *mut u32,
) -> bool {
    let Some(Launch { spec, .. }) = result.and_then(|result| result.launches.get(kernel)) else {
        return false;
    };
    let has_null = arguments.is_null() || extents.is_null() || strides.is_null() || box_extents.is_null();
    let (Some(Parameter::TensorMap(recipe)), Some(address), false) =
        (spec.parameters.get(index), address, has_null)
    else {
        return false;
    };
    // SAFETY: the caller's promise.
    unsafe {
        let fields = recipe.fields(std::slice::from_raw_parts(arguments, spec.arguments()), zeros);
        extents.cast::<[u64; 5]>().write(fields.extents);
        strides.cast::<[u64; 4]>().write(fields.strides);
        box_extents.cast::<[u32; 5]>().write(fields.box_extents);
        *address = fields.address;
    }
    true
}
