#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tegula.h"

#define CHECK(condition)                                            \
    if (!(condition)) {                                             \
        fprintf(stderr, "line %d: %s\n", __LINE__, #condition);     \
        exit(1);                                                    \
    }

static const char GOOD[] = "cuda_tile.module @m {\n"
                           "  entry @fill(%p: tile<ptr<f16>>, %x: tile<f16>) {\n"
                           "    %q = assume div_by<16>, %p : tile<ptr<f16>>\n"
                           "    %t = store_ptr_tko weak %q, %x : tile<ptr<f16>>, tile<f16> -> token\n"
                           "    return\n"
                           "  }\n"
                           "}\n";

static const char BAD[] = "cuda_tile.module @m {\n"
                          "  entry @k(%x: tile<i32>) {\n"
                          "    %y = addf %x, %x : tile<i32>\n"
                          "    return\n"
                          "  }\n"
                          "}\n";

static void compiles(void) {
    tegula_result *result = tegula_compile(GOOD, strlen(GOOD), "good.mlir", "sm_90", 3, TEGULA_LINEINFO);
    const tegula_kernel *kernel = tegula_result_kernel(result, 0);
    const tegula_parameter *pointer = tegula_result_parameter(result, 0, 0);
    CHECK(strstr(tegula_result_ptx(result), ".entry fill") && strstr(tegula_result_ptx(result), "good.mlir"));
    CHECK(!strcmp(kernel->symbol, "fill") && kernel->threads % 32 == 0 && kernel->cluster == 1);
    CHECK(!strcmp(kernel->name, "fill") && kernel->shared_bytes == 0);
    CHECK(kernel->parameter_count == 2 && tegula_result_parameter(result, 0, 1)->size == 2);
    CHECK(!strcmp(pointer->type, "ptr<f16>") && pointer->size == 8 && pointer->divisor == 16);
    CHECK(!tegula_result_kernel(result, 1) && !tegula_result_parameter(result, 0, 2));
    CHECK(!tegula_result_diagnostic(result, 0));
    tegula_result_free(result);
}

/* Frees the result, which must be a failure that mentions `cause` at this line and byte. */
static void fails(tegula_result *result, const char *cause, uint32_t line, int has_offset) {
    const tegula_diagnostic *diagnostic = tegula_result_diagnostic(result, 0);
    CHECK(!tegula_result_ptx(result) && !tegula_result_text(result) && !tegula_result_kernel(result, 0));
    CHECK(!tegula_result_report(result, 0));
    CHECK(strstr(diagnostic->text, cause) && strstr(diagnostic->text, diagnostic->message));
    CHECK(diagnostic->line == line && (diagnostic->byte_offset >= 0) == has_offset);
    CHECK((diagnostic->column > 0) == (line > 0) && strstr(diagnostic->text, diagnostic->file));
    tegula_result_free(result);
}

static void takes_options(void) {
    static const char OPEN[] = "entry @k(%p: tile<ptr<f16>>) {\n"
                               "  %two = constant <i32: 2> : _\n"
                               "  %t = store_ptr_tko weak %p, %two : _, _ -> token\n"
                               "}\n";
    tegula_options *options = tegula_options_new();
    tegula_result *result;
    fails(tegula_compile_with(GOOD, strlen(GOOD), NULL, options), "no architecture", 0, 0);
    tegula_options_set_compute_capability(options, 7, 0);
    fails(tegula_compile_with(GOOD, strlen(GOOD), NULL, options), "7.0 has no target", 0, 0);
    tegula_options_set_compute_capability(options, 12, 0);
    tegula_options_set_cuda_version(options, 12040);
    fails(tegula_compile_with(GOOD, strlen(GOOD), NULL, options), "CUDA 12.4", 2, 0);
    tegula_options_set_compute_capability(options, 8, 6);
    fails(tegula_compile_with(OPEN, strlen(OPEN), "open.mlir", options), "infer-types", 2, 0);
    tegula_options_set_passes(options, "infer-type");
    fails(tegula_compile_with(OPEN, strlen(OPEN), NULL, options), "no pass `infer-type`", 0, 0);

    tegula_options_set_passes(options, "infer-types,canonicalize");
    tegula_options_set_lineinfo(options, true);
    result = tegula_compile_with(OPEN, strlen(OPEN), "open.mlir", options);
    CHECK(strstr(tegula_result_ptx(result), ".target sm_86"));
    CHECK(strstr(tegula_result_ptx(result), "open.mlir") && strstr(tegula_result_text(result), "<f16: 2.0"));
    tegula_result_free(result);
    tegula_options_free(options);

    options = tegula_options_new();
    for (size_t i = 0; tegula_arch_name(i); i++) {
        tegula_options_set_arch(options, tegula_arch_name(i));
        result = tegula_compile_with(GOOD, strlen(GOOD), NULL, options);
        CHECK(tegula_result_ptx(result));
        tegula_result_free(result);
    }
    CHECK(!strcmp(tegula_arch_name(0), "sm_75"));
    tegula_options_free(options);
    tegula_options_set_opt_level(NULL, 1);
    tegula_options_free(NULL);
    fails(tegula_compile_with(GOOD, strlen(GOOD), NULL, NULL), "options are NULL", 0, 0);
}

static void reports(void) {
    tegula_options *options = tegula_options_new();
    tegula_result *result;
    const tegula_report *report;
    const tegula_note *note;
    tegula_options_set_arch(options, "sm_90");
    tegula_options_set_warps(options, 4);
    tegula_options_set_resident(options, 2);
    tegula_options_set_cluster(options, 1);
    tegula_options_set_persistent(options, 0);
    tegula_options_set_stages(options, 3);
    result = tegula_compile_with(GOOD, strlen(GOOD), "good.mlir", options);
    report = tegula_result_report(result, 0);
    note = tegula_result_note(result, 0, 0);
    CHECK(report->warps == 4 && report->threads == 128 && tegula_result_kernel(result, 0)->threads == 128);
    CHECK(report->registers < report->register_limit && !report->spilled_bytes && !report->engine && !report->stages);
    CHECK(!strcmp(note->code, "override-not-applied") && !strcmp(note->kind, "refusal") && !strcmp(note->op, "entry"));
    CHECK(strstr(note->message, "stages=3") && strstr(report->text, note->message));
    CHECK(!strcmp(note->file, "good.mlir") && note->line == 2);
    CHECK(!tegula_result_report(result, 1) && !tegula_result_note(result, 0, 1) && !tegula_result_report(NULL, 0));
    tegula_result_free(result);

    tegula_options_set_warps(options, TEGULA_AUTO);
    tegula_options_set_stages(options, TEGULA_AUTO);
    result = tegula_compile_with(GOOD, strlen(GOOD), NULL, options);
    CHECK(tegula_result_report(result, 0)->warps == 1 && !tegula_result_note(result, 0, 0));
    tegula_result_free(result);
    tegula_options_free(options);
}

static void describes_a_native_launch(void) {
    static const char MATMUL[] =
        "!matrix = tensor_view<?x4096xf16, strides=[4096,1]>\n"
        "entry @square(%p: tile<ptr<f16>>, %rows: tile<i32>) {\n"
        "  %base = assume div_by<16>, %p : tile<ptr<f16>>\n"
        "  %tensor = make_tensor_view %base, shape=[%rows, 4096], strides=[4096, 1] : tile<i32> -> !matrix\n"
        "  %tiles = make_partition_view %tensor : partition_view<tile=(64x64), !matrix>\n"
        "  %i, %j, %z = get_tile_block_id : tile<i32>\n"
        "  %zero = constant <i32: 0> : tile<i32>\n"
        "  %one = constant <i32: 1> : tile<i32>\n"
        "  %empty = constant <f16: 0.0> : tile<64x64xf16>\n"
        "  %sum = for %k in (%zero to %rows, step %one) : tile<i32> iter_values(%acc = %empty) -> (tile<64x64xf16>) {\n"
        "    %x, %read = load_view_tko weak %tiles[%i, %k] : _, _ -> tile<64x64xf16>, token\n"
        "    %next = mmaf %x, %x, %acc : _, _, tile<64x64xf16>\n"
        "    continue %next : _\n"
        "  }\n"
        "  store_view_tko weak %sum, %tiles[%i, %j] : _, _, _ -> token\n"
        "}\n";
    const uint32_t tile_grid[3] = {100, 64, 1};
    uint64_t arguments[2] = {0x1000, 300}, address, extents[5], strides[4], workspace;
    uint32_t grid[3], box[5];
    size_t map = 0;
    tegula_options *options = tegula_options_new();
    tegula_result *result;
    tegula_options_set_arch(options, "sm_90");
    tegula_options_set_cuda_version(options, 12000);
    result = tegula_compile_with(MATMUL, strlen(MATMUL), NULL, options);
    CHECK(tegula_result_launch(result, 0)->parameter_count == 2 && !tegula_result_launch(result, 0)->dynamic_shared_bytes);
    CHECK(tegula_result_launch_grid(result, 0, tile_grid, 10, grid, &workspace) && grid[0] == 100 && grid[1] == 64);
    tegula_result_free(result);

    tegula_options_set_native(options, true);
    result = tegula_compile_with(MATMUL, strlen(MATMUL), NULL, options);
    CHECK(tegula_result_launch(result, 0)->dynamic_shared_bytes == tegula_result_kernel(result, 0)->shared_bytes);
    CHECK(tegula_result_launch(result, 0)->may_start_early && !tegula_result_launch(result, 1));
    CHECK(tegula_result_launch_grid(result, 0, tile_grid, 10, grid, &workspace));
    CHECK(grid[0] % 10 == 0 && grid[0] <= 320 && grid[1] == 1 && workspace == 0);
    CHECK(!tegula_result_launch_grid(result, 0, NULL, 10, grid, &workspace));
    while (tegula_result_launch_parameter(result, 0, map)->kind != TEGULA_PARAMETER_TENSOR_MAP) map++;
    CHECK(tegula_result_launch_parameter(result, 0, map)->size == 128);
    CHECK(tegula_result_launch_parameter(result, 0, map)->rank == 2);
    CHECK(tegula_result_tensor_map(result, 0, map, arguments, 0x2000, &address, extents, strides, box));
    CHECK(address == 0x1000 && extents[0] == 4096 && extents[1] == 300 && strides[0] == 8192 && box[0] == 64);
    arguments[1] = 0;
    CHECK(tegula_result_tensor_map(result, 0, map, arguments, 0x2000, &address, extents, strides, box) && address == 0x2000);
    CHECK(!tegula_result_tensor_map(result, 0, 0, arguments, 0x2000, &address, extents, strides, box));
    tegula_result_free(result);
    tegula_options_free(options);
}

int main(void) {
    CHECK(strchr(tegula_version(), '.'));
    compiles();
    takes_options();
    reports();
    describes_a_native_launch();
    fails(tegula_compile(BAD, strlen(BAD), "bad.mlir", "sm_80", 0, 0), "bad.mlir:3:", 3, 0);
    fails(tegula_compile("\x7fTileIR\0\x0d\x03", 10, NULL, "sm_80", 3, 0), "byte", 0, 1);
    fails(tegula_compile(GOOD, strlen(GOOD), NULL, "sm_1", 3, 0), "sm_75", 0, 0);
    fails(tegula_compile(GOOD, strlen(GOOD), NULL, NULL, 3, 0), "unknown architecture", 0, 0);
    fails(tegula_compile(GOOD, strlen(GOOD), NULL, "sm_90", 4, 0), "level 4", 0, 0);
    fails(tegula_compile(GOOD, strlen(GOOD), NULL, "sm_90", 3, 2), "flags 0x2", 0, 0);
    fails(tegula_compile(NULL, 9, NULL, "sm_90", 3, 0), "NULL", 0, 0);
    CHECK(!tegula_result_ptx(NULL) && !tegula_result_diagnostic(NULL, 0));
    tegula_result_free(NULL);
    return 0;
}
