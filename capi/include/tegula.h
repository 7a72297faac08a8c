/* tegula: compiles CUDA Tile IR to PTX. Link with -ltegula_capi.
 *
 * Every function may be called from any thread. Strings are UTF-8 and end with a NUL.
 * What a result points to belongs to it, and lasts until tegula_result_free.
 *
 * Later releases keep this interface, in source and in binary form. They may add functions, flags, and fields at the
 * end of a struct. So only the library makes these structs: never copy one or step from one to the next.
 *
 * cbindgen makes this file from capi/src. */

#ifndef TEGULA_H
#define TEGULA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 A flag for tegula_compile: map the PTX to source lines.
 */
#define TEGULA_LINEINFO 1

/*
 A kind of parameter: the entry's own, at the same position.
 */
#define TEGULA_PARAMETER_ARGUMENT 0

/*
 A kind of parameter: an extent of the grid of tile blocks, as a uint32_t.
 */
#define TEGULA_PARAMETER_TILE_GRID 1

/*
 A kind of parameter: a CUtensorMap, by value. See tegula_result_tensor_map.
 */
#define TEGULA_PARAMETER_TENSOR_MAP 2

/*
 A kind of parameter: the address of device memory that no other running launch uses, aligned to 256 bytes and
 with any contents. tegula_result_launch_grid gives its size.
 */
#define TEGULA_PARAMETER_WORKSPACE 3

/*
 The zero bytes that tegula_result_tensor_map needs, and their alignment.
 */
#define TEGULA_ZERO_BYTES 32

/*
 For the five overrides below: leave the choice to the planner, as new options do. So does any negative number.
 An override that cannot be followed is no error, and gives a note with the code "override-not-applied".
 */
#define TEGULA_AUTO -1

/*
 The settings of a compilation. A wrong one is reported by tegula_compile_with, as a diagnostic.
 The setters do nothing with NULL. Several threads may compile with one tegula_options while none changes it.
 */
typedef struct tegula_options tegula_options;

/*
 PTX with its kernels, or else diagnostics.
 */
typedef struct tegula_result tegula_result;

/*
 All that a launch needs, under either convention, beside tegula_result_launch_grid and the parameters. The PTX declares its
 own clusters.
 */
typedef struct tegula_launch {
    /*
     The block is (threads, 1, 1). But under the tile convention, from CUDA 13, it is (1, 1, 1).
     */
    uint32_t threads;
    /*
     First set CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES to this.
     */
    uint32_t dynamic_shared_bytes;
    /*
     Whether CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION is safe, after any other work.
     */
    bool may_start_early;
    /*
     See tegula_result_launch_parameter. The entry's own come first.
     */
    size_t parameter_count;
} tegula_launch;

/*
 One parameter of a launch.
 */
typedef struct tegula_launch_parameter {
    /*
     A TEGULA_PARAMETER_ constant.
     */
    uint32_t kind;
    /*
     The bytes to pass.
     */
    uint32_t size;
    /*
     Of a tile grid's extent: 0, 1 or 2.
     */
    uint32_t axis;
    /*
     This and the rest are of a tensor map, as cuTensorMapEncodeTiled takes them. Its element strides are 1, and it
     has no interleaving and no fill of NaNs.
     */
    uint32_t data_type;
    /*
     tensorRank.
     */
    uint32_t rank;
    /*
     swizzle.
     */
    uint32_t swizzle;
    /*
     l2Promotion.
     */
    uint32_t l2_promotion;
} tegula_launch_parameter;

/*
 What one kernel takes of a GPU. The assembler allocates registers, so what follows from them is an estimate.
 */
typedef struct tegula_report {
    /*
     For each thread block.
     */
    uint32_t threads;
    /*
     The warps that compute a tile block, in each of its thread blocks.
     */
    uint32_t warps;
    /*
     Thread blocks for each tile block.
     */
    uint32_t cluster;
    /*
     Whether a thread block works through several tile blocks.
     */
    bool persistent;
    /*
     What a thread needs: one that spills most, or else one that needs most.
     */
    uint32_t registers;
    /*
     What that thread may have.
     */
    uint32_t register_limit;
    /*
     The local memory that it needs for the rest; 0 if no spills are expected.
     */
    uint32_t spilled_bytes;
    /*
     For each thread block.
     */
    uint32_t shared_bytes;
    /*
     The thread blocks that fit a multiprocessor together.
     */
    uint32_t resident;
    /*
     The iterations of a loop whose loads its pipeline holds; 0 if there is no pipeline.
     */
    uint32_t stages;
    /*
     The slowest that any MMA uses: "multiply-add", "mma.sync" or "wgmma"; NULL if there is no MMA.
     */
    const char *engine;
    /*
     All of it with the notes, as `tegula explain` prints it.
     */
    const char *text;
} tegula_report;

/*
 One decision, refusal or warning of the compiler.
 */
typedef struct tegula_note {
    /*
     What it says, such as "spills" or "no-tma". Later releases keep these names.
     */
    const char *code;
    /*
     "decision", "refusal" or "warning".
     */
    const char *kind;
    /*
     The wording may change.
     */
    const char *message;
    /*
     The op's mnemonic, or "entry".
     */
    const char *op;
    /*
     As for a tegula_diagnostic.
     */
    const char *file;
    /*
     0 if unknown.
     */
    uint32_t line;
    /*
     0 if unknown.
     */
    uint32_t column;
} tegula_note;

/*
 Launch with the parameters in order, one grid point for each tile block, a block of (1, 1, 1),
 and no dynamic shared memory. Drivers before CUDA 13 need a block of (threads, 1, 1).
 After tegula_options_set_native, follow tegula_result_launch instead.
 */
typedef struct tegula_kernel {
    /*
     In Tile IR.
     */
    const char *name;
    /*
     For cuModuleGetFunction.
     */
    const char *symbol;
    /*
     For each thread block.
     */
    uint32_t threads;
    /*
     Thread blocks for each tile block.
     */
    uint32_t cluster;
    /*
     Shared memory, which is static under the tile convention.
     */
    uint32_t shared_bytes;
    /*
     See tegula_result_parameter.
     */
    size_t parameter_count;
} tegula_kernel;

/*
 One parameter of a kernel.
 */
typedef struct tegula_parameter {
    /*
     As in Tile IR: `i32`, `ptr<f16>`.
     */
    const char *type;
    /*
     The bytes to pass.
     */
    uint32_t size;
    /*
     The kernel assumes a multiple of this; for a pointer, its alignment.
     */
    uint64_t divisor;
} tegula_parameter;

/*
 One error.
 */
typedef struct tegula_diagnostic {
    /*
     Place, cause and notes, ready to print.
     */
    const char *text;
    /*
     The cause alone.
     */
    const char *message;
    /*
     The front end's source if the module names it, or else the input; may be "".
     */
    const char *file;
    /*
     0 if unknown.
     */
    uint32_t line;
    /*
     0 if unknown.
     */
    uint32_t column;
    /*
     In bytecode input; -1 if unknown.
     */
    int64_t byte_offset;
} tegula_diagnostic;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/*
 The library's version, such as "0.2.0".
 */
const char *tegula_version(void);

/*
 Verifies and compiles `size` bytes of bytecode or text. Never returns NULL.

 # Safety
 `input` points to `size` bytes. `name`, which is what diagnostics call the input, is NULL or a string.
 */
struct tegula_result *tegula_compile_with(const void *input,
                                          size_t size,
                                          const char *name,
                                          const struct tegula_options *options);

/*
 tegula_compile_with, for the usual options. `opt_level` is from 0 to 3. An unknown flag is an error.

 # Safety
 As for tegula_compile_with. `arch` is a string such as "sm_90".
 */
struct tegula_result *tegula_compile(const void *input,
                                     size_t size,
                                     const char *name,
                                     const char *arch,
                                     uint32_t opt_level,
                                     uint32_t flags);

/*
 How to launch one kernel; NULL for an index past the last.
 */
const struct tegula_launch *tegula_result_launch(const struct tegula_result *result, size_t kernel);

/*
 One parameter of one kernel's launch; NULL for an index past the last.
 */
const struct tegula_launch_parameter *tegula_result_launch_parameter(const struct tegula_result *result,
                                                                     size_t kernel,
                                                                     size_t index);

/*
 Works out the grid for the driver, and the size of the workspace, from the grid of tile blocks and the card's number
 of multiprocessors. Skip a launch whose grid has a 0. Returns false, and writes nothing, if an index or pointer is wrong.

 # Safety
 `tile_grid` and `grid` are NULL or point to three numbers.
 */
bool tegula_result_launch_grid(const struct tegula_result *result,
                               size_t kernel,
                               const uint32_t *tile_grid,
                               uint32_t multiprocessors,
                               uint32_t *grid,
                               uint64_t *workspace_bytes);

/*
 Works out globalAddress, globalDim, globalStrides and boxDim of a tensor map, for cuTensorMapEncodeTiled. Returns false,
 and writes nothing, if that parameter is no tensor map or a pointer is NULL.

 `arguments` has the bits of each of the entry's arguments, in the low end. `zeros` is the device address of
 TEGULA_ZERO_BYTES zeros, which stand in for an empty tensor.

 # Safety
 Unless they are NULL, `arguments` points to a number for each of the entry's parameters, `extents` and
 `box_extents` to five, and `strides` to four.
 */
bool tegula_result_tensor_map(const struct tegula_result *result,
                              size_t kernel,
                              size_t index,
                              const uint64_t *arguments,
                              uint64_t zeros,
                              uint64_t *address,
                              uint64_t *extents,
                              uint64_t *strides,
                              uint32_t *box_extents);

/*
 The name of one of the architectures, such as "sm_90"; NULL for an index past the last.
 */
const char *tegula_arch_name(size_t index);

/*
 Options with no target yet, optimization level 3, the tile convention, no line information, no overrides and no
 passes. Never returns NULL.
 */
struct tegula_options *tegula_options_new(void);

/*
 Sets the target by a name that tegula_arch_name gives.

 # Safety
 `arch` is NULL or a string.
 */
void tegula_options_set_arch(struct tegula_options *options, const char *arch);

/*
 Sets the target to the best one for a card, from what cuDeviceGetAttribute says of it.
 */
void tegula_options_set_compute_capability(struct tegula_options *options, uint32_t major, uint32_t minor);

/*
 Keeps the PTX to what one CUDA release can load. `version` is as cuDriverGetVersion gives it: 12040 for 12.4.
 */
void tegula_options_set_cuda_version(struct tegula_options *options, uint32_t version);

/*
 Sets the optimization level, from 0 to 3.
 */
void tegula_options_set_opt_level(struct tegula_options *options, uint32_t level);

/*
 Sets whether the PTX is mapped to source lines.
 */
void tegula_options_set_lineinfo(struct tegula_options *options, bool lineinfo);

/*
 Sets whether kernels follow the native convention. They are then faster, most of all before sm_90 and before CUDA 13,
 and must be launched as tegula_result_launch says.
 */
void tegula_options_set_native(struct tegula_options *options, bool native);

/*
 Sets the passes that run before compiling, as in "infer-types,unroll{max=8},cse". With "infer-types" first, the
 input may leave types open.

 # Safety
 `passes` is NULL, for none, or a string.
 */
void tegula_options_set_passes(struct tegula_options *options, const char *passes);

/*
 Overrides the warps that compute a tile block, in each of its thread blocks.
 */
void tegula_options_set_warps(struct tegula_options *options, int32_t warps);

/*
 Overrides the iterations of a loop whose loads a pipeline holds; 0 for no pipeline.
 */
void tegula_options_set_stages(struct tegula_options *options, int32_t stages);

/*
 Overrides the thread blocks for each tile block: 1 or 2.
 */
void tegula_options_set_cluster(struct tegula_options *options, int32_t blocks);

/*
 Overrides the thread blocks that share a multiprocessor.
 */
void tegula_options_set_resident(struct tegula_options *options, int32_t blocks);

/*
 Overrides whether a thread block works through several tile blocks: 0 or 1.
 */
void tegula_options_set_persistent(struct tegula_options *options, int32_t persistent);

/*
 Frees options. Does nothing with NULL.
 */
void tegula_options_free(struct tegula_options *options);

/*
 What one kernel costs; NULL for an index past the last. The first call takes about as long as compiling did.
 */
const struct tegula_report *tegula_result_report(const struct tegula_result *result, size_t kernel);

/*
 One note on one kernel, in the order of its ops; NULL for an index past the last.
 */
const struct tegula_note *tegula_result_note(const struct tegula_result *result, size_t kernel, size_t index);

/*
 The PTX, or NULL if compiling failed: then there is at least one diagnostic.
 */
const char *tegula_result_ptx(const struct tegula_result *result);

/*
 The Tile IR that was compiled, as text, after the passes of its options; or NULL if compiling failed.
 */
const char *tegula_result_text(const struct tegula_result *result);

/*
 How to launch one kernel; NULL for an index past the last.
 */
const struct tegula_kernel *tegula_result_kernel(const struct tegula_result *result, size_t index);

/*
 One parameter of one kernel; NULL for an index past the last.
 */
const struct tegula_parameter *tegula_result_parameter(const struct tegula_result *result, size_t kernel, size_t index);

/*
 One error; NULL for an index past the last.
 */
const struct tegula_diagnostic *tegula_result_diagnostic(const struct tegula_result *result, size_t index);

/*
 Frees a result. Does nothing with NULL.
 */
void tegula_result_free(struct tegula_result *result);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TEGULA_H */
