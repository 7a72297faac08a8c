/* tegula: compiles CUDA Tile IR to PTX. Link with -ltegula_capi.
 *
 * Every function may be called from any thread. Strings are UTF-8 and end with a NUL.
 * What a result points to belongs to it, and lasts until tegula_result_free.
 *
 * Later releases keep this interface, in source and in binary form. They may add functions, flags, and fields at the
 * end of a struct. So only the library makes these structs: never copy one or step from one to the next. */

#ifndef TEGULA_H
#define TEGULA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Flags for tegula_compile. */
#define TEGULA_LINEINFO 1u /* map the PTX to source lines */

typedef struct tegula_result tegula_result;

typedef struct tegula_parameter {
    const char *type; /* as in Tile IR: "i32", "ptr<f16>" */
    uint32_t size;    /* bytes to pass */
    uint64_t divisor; /* the kernel assumes a multiple of this; for a pointer, its alignment */
} tegula_parameter;

/* Launch with the parameters in order, one grid point for each tile block, a block of (1, 1, 1),
 * and no dynamic shared memory. Drivers before CUDA 13 need a block of (threads, 1, 1). */
typedef struct tegula_kernel {
    const char *name;      /* in Tile IR */
    const char *symbol;    /* for cuModuleGetFunction */
    uint32_t threads;      /* for each thread block */
    uint32_t cluster;      /* thread blocks for each tile block */
    uint32_t shared_bytes; /* static shared memory */
    size_t parameter_count;
} tegula_kernel;

typedef struct tegula_diagnostic {
    const char *text;    /* place, cause and notes, ready to print */
    const char *message; /* the cause alone */
    const char *file;    /* the front end's source if the module names it, or else the input; may be "" */
    uint32_t line;       /* 0 if unknown */
    uint32_t column;
    int64_t byte_offset; /* in bytecode input; -1 if unknown */
} tegula_diagnostic;

/* The library's version, such as "0.2.0". */
const char *tegula_version(void);

/* Verifies and compiles `size` bytes of bytecode or text. Never returns NULL.
 * `name` is what diagnostics call the input, and may be NULL.
 * `arch` is a name such as "sm_90", and `opt_level` is from 0 to 3. An unknown flag is an error. */
tegula_result *tegula_compile(const void *input, size_t size, const char *name, const char *arch,
                              uint32_t opt_level, uint32_t flags);

/* The PTX, or NULL if compiling failed: then there is at least one diagnostic. */
const char *tegula_result_ptx(const tegula_result *result);

/* Each of these returns NULL for an index past the last. */
const tegula_kernel *tegula_result_kernel(const tegula_result *result, size_t index);
const tegula_parameter *tegula_result_parameter(const tegula_result *result, size_t kernel, size_t index);
const tegula_diagnostic *tegula_result_diagnostic(const tegula_result *result, size_t index);

/* Does nothing with NULL. */
void tegula_result_free(tegula_result *result);

#ifdef __cplusplus
}
#endif

#endif
