#include "kernels/cuda/compile.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/sources.h"
#include "schema/util/text.h"

static const char standard[] = "--std=c++17";

uint64_t gt_kernel_hash(const gt_embedded_file *sources, const char *folder)
{
    uint64_t parts[] = {gt_folder_hash(sources, folder), gt_folder_hash(sources, "kernels/cuda/")};
    return gt_hash(gt_hash(GT_HASH_START, parts, sizeof parts), standard, sizeof standard);
}

static void choose_options(const char *macros, const char *arch, gt_compiler_options *options)
{
    gt_compiler_options_start(options, arch);
    gt_compiler_options_add(options, "%s", standard);
    while (*macros) {
        size_t length = strcspn(macros, " ");
        gt_compiler_options_add(options, "-D%.*s", (int)length, macros);
        macros += length + strspn(macros + length, " ");
    }
}

/* The cache goes by the exact texts: even the order of includes may change the code. */
static uint64_t hash_texts(const gt_included *included)
{
    uint64_t hash = GT_HASH_START;
    for (int i = 0; i < included->count; i++)
        hash = gt_hash(hash, included->files[i].text, strlen(included->files[i].text) + 1);
    return hash;
}

gt_why gt_compile(const gt_program *program, const char *arch, const char *cache_dir,
                  gt_cubin *cubin, gt_error *error)
{
    *cubin = (gt_cubin){0};
    gt_included included;
    gt_included_find(gt_kernel_sources, program->file, &included);
    if (included.count == 0)
        return gt_refuse(GT_WHY_COMPILE, error, "%s is not built in", program->file);
    gt_compiler_options options = {0};
    choose_options(program->macros, arch, &options);
    gt_unit unit = {.main = included.files[0],
                    .headers = included.files + 1,
                    .header_count = included.count - 1,
                    .text_hash = hash_texts(&included),
                    .options = &options};
    char *log;
    nvrtcResult result = gt_compiler_run(&unit, cache_dir, cubin, &log);
    if (result != NVRTC_SUCCESS)
        gt_error_set(error, "%s with %s: %s\n%s", program->file, program->macros,
                     nvrtcGetErrorString(result), log ? log : "");
    free(log);
    gt_compiler_options_free(&options);
    return result == NVRTC_SUCCESS ? GT_WHY_NONE : GT_WHY_COMPILE;
}
