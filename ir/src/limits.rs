//! Every limit on input and output size. Past one, tegula refuses with an error that names it.
//!
//! A later release may raise any of them.

/// Bytes in one bytecode or text file.
pub const MAX_FILE_BYTES: usize = 1 << 28;
/// Ops in one module.
pub const MAX_OPS: usize = 1 << 22;
/// Values (results and region arguments) in one module.
pub const MAX_VALUES: usize = 1 << 23;
/// Operands, summed over one module.
pub const MAX_OPERANDS: usize = 1 << 24;
/// Entries in each table of a bytecode file: strings, types, constants, debug nodes, globals, functions.
pub const MAX_TABLE_ENTRIES: usize = 1 << 22;
/// Regions inside one another, and brackets inside one another in text.
pub const MAX_NESTING: usize = 128;
/// Debug scopes inside one another, and call sites inside one another.
pub const MAX_DEBUG_DEPTH: usize = 128;
/// Dimensions of a tile or view.
pub const MAX_RANK: usize = 64;
/// Elements of one tile, and so of one constant or global. The format sets this one.
pub const MAX_TILE_ELEMENTS: usize = 1 << 24;
/// Bytes of strings and constants in one module, counting each once for every use.
pub const MAX_EXPANDED_BYTES: usize = 1 << 28;
/// Bytes of all the globals of one module. Every back end spells them out, splats too.
pub const MAX_GLOBAL_BYTES: usize = 1 << 28;
/// Architectures in one set of optimization hints, and hints for one architecture.
pub const MAX_HINTS: usize = 256;
/// Errors that one run of the verifier reports.
pub const MAX_DIAGNOSTICS: usize = 20;
/// Tile elements that the interpreter holds at once for one block, at up to 8 bytes each.
pub const MAX_INTERPRETED_ELEMENTS: usize = 1 << 26;
/// Bytes of `alloca` that the interpreter holds for one block.
pub const MAX_INTERPRETED_SCRATCH_BYTES: usize = 1 << 28;
/// The interpreter's default limit on one block's work. An op takes a few steps, and more for a large tile.
pub const DEFAULT_STEP_LIMIT: u64 = 1 << 28;
/// Tile blocks along each axis of a grid. The format sets this one.
pub const MAX_GRID_EXTENT: u32 = (1 << 24) - 1;
/// Tile blocks along the y and z axes of a launch. GPUs set this one.
pub const MAX_GRID_HEIGHT: u32 = 65_535;
/// Bytes in one `.safetensors` or `.npy` file given to the command line.
pub const MAX_TENSOR_FILE_BYTES: usize = (u64::MAX >> 28) as usize;
/// Bytes in the header of a `.safetensors` file: the format's own limit.
pub const MAX_TENSOR_HEADER_BYTES: usize = 100_000_000;
/// Warp instructions that the emulator runs without any tile block ending.
pub const MAX_EMULATED_STEPS: u64 = 1 << 28;
/// How much of one state space the emulator remembers a block's accesses to, before it starts afresh.
#[doc(hidden)]
pub const EMULATOR_TRACKED_BYTES: u64 = 8 << 20;
/// Elements of one tile that one GPU thread holds. Code is unrolled over them, so a larger tile is cut into pieces,
/// unless its layout is pinned.
pub const MAX_ELEMENTS_PER_THREAD: usize = 512;
/// Instructions in one GPU kernel.
pub const MAX_KERNEL_INSTRUCTIONS: usize = 1 << 20;
/// Bytes that the parameters of one GPU kernel take. GPUs set this one.
pub const MAX_PARAMETER_BYTES: usize = 32_764;
/// Bytes of global scratch for one tile block: its `alloca`s, and the large tiles that it keeps there.
pub const MAX_ALLOCA_BYTES: u64 = 1 << 31;
/// Iterations of one host loop in a traced kernel.
pub const MAX_UNROLLED_ITERATIONS: usize = 1 << 16;
