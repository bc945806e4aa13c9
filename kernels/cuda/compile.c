#include "kernels/cuda/compile.h"

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "schema/util/embedded.h"
#include "schema/util/text.h"

enum { MAX_OPTIONS = 32, MAX_FILES = 128, OPTION_SIZE = 64 };

extern const gt_embedded_file gt_kernel_sources[];

static const char *const flags[] = {"--std=c++17", "--device-as-default-execution-space"};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return gt_hash(hash, text, strlen(text) + 1);
}

uint64_t gt_sources_hash(const char *folder)
{
    uint64_t hash = GT_HASH_START;
    for (size_t i = 0; i < GT_COUNT(flags); i++)
        hash = hash_text(hash, flags[i]);
    for (const gt_embedded_file *file = gt_kernel_sources; file->name; file++)
        if (starts_with(file->name, folder) || starts_with(file->name, "kernels/device/"))
            hash = hash_text(hash_text(hash, file->name), file->text);
    return hash;
}

void gt_compiler_version(int *major, int *minor)
{
    *major = *minor = 0;
    nvrtcVersion(major, minor);
}

static uint64_t cache_key(const gt_program *program, const char *arch)
{
    char folder[128];
    gt_copy(folder, (size_t)(strrchr(program->file, '/') - program->file) + 2, program->file);
    int version[2];
    gt_compiler_version(&version[0], &version[1]);
    uint64_t key = gt_hash(gt_sources_hash(folder), version, sizeof version);
    return hash_text(hash_text(hash_text(key, program->file), program->macros), arch);
}

static nvrtcResult create(const char *main_file, nvrtcProgram *unit)
{
    const char *names[MAX_FILES];
    const char *texts[MAX_FILES];
    const char *source = NULL;
    int count = 0;
    for (const gt_embedded_file *file = gt_kernel_sources; file->name; file++) {
        if (strcmp(file->name, main_file) == 0) {
            source = file->text;
        } else if (count < MAX_FILES) {
            names[count] = file->name;
            texts[count++] = file->text;
        }
    }
    return nvrtcCreateProgram(unit, source, main_file, count, texts, names);
}

static nvrtcResult run_compiler(nvrtcProgram unit, const char *macros, const char *arch)
{
    char own[MAX_OPTIONS][OPTION_SIZE];
    const char *options[MAX_OPTIONS + GT_COUNT(flags)];
    int count = 0;
    snprintf(own[count++], OPTION_SIZE, "--gpu-architecture=%s", arch);
#if CUDA_VERSION >= 12090
    /* Its own cache would start the driver in every compile worker. */
    snprintf(own[count++], OPTION_SIZE, "--no-cache");
#endif
    while (*macros && count < MAX_OPTIONS) {
        size_t length = strcspn(macros, " ");
        snprintf(own[count++], OPTION_SIZE, "-D%.*s", (int)length, macros);
        macros += length + strspn(macros + length, " ");
    }
    for (int i = 0; i < count; i++)
        options[i] = own[i];
    memcpy(options + count, flags, sizeof flags);
    return nvrtcCompileProgram(unit, count + (int)GT_COUNT(flags), options);
}

char *gt_nvrtc_log(nvrtcProgram unit)
{
    size_t size = 0;
    nvrtcGetProgramLogSize(unit, &size);
    char *log = calloc(size + 1, 1);
    if (log)
        nvrtcGetProgramLog(unit, log);
    return log;
}

static gt_why explain(nvrtcProgram unit, nvrtcResult result, const gt_program *program,
                      gt_error *error)
{
    char *log = gt_nvrtc_log(unit);
    gt_error_set(error, "%s with %s: %s\n%s", program->file, program->macros,
                 nvrtcGetErrorString(result), log ? log : "");
    free(log);
    return GT_WHY_COMPILE;
}

nvrtcResult gt_nvrtc_cubin(nvrtcProgram unit, gt_cubin *cubin)
{
    nvrtcResult result = nvrtcGetCUBINSize(unit, &cubin->size);
    if (result != NVRTC_SUCCESS)
        return result;
    cubin->bytes = malloc(cubin->size);
    return cubin->bytes ? nvrtcGetCUBIN(unit, cubin->bytes) : NVRTC_ERROR_OUT_OF_MEMORY;
}

gt_why gt_compile(const gt_program *program, const char *arch, const char *cache_dir,
                  gt_cubin *cubin, gt_error *error)
{
    *cubin = (gt_cubin){0};
    uint64_t key = cache_key(program, arch);
    if (cache_dir && gt_cubin_cache_read(cache_dir, key, cubin))
        return GT_WHY_NONE;

    nvrtcProgram unit = NULL;
    nvrtcResult result = create(program->file, &unit);
    if (result == NVRTC_SUCCESS)
        result = run_compiler(unit, program->macros, arch);
    if (result == NVRTC_SUCCESS)
        result = gt_nvrtc_cubin(unit, cubin);
    gt_why why = result == NVRTC_SUCCESS ? GT_WHY_NONE : explain(unit, result, program, error);
    nvrtcDestroyProgram(&unit);
    if (why) {
        free(cubin->bytes);
        *cubin = (gt_cubin){0};
    } else if (cache_dir) {
        gt_cubin_cache_write(cache_dir, key, cubin);
    }
    return why;
}
