#include "kernels/cuda/compiler.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "schema/util/text.h"

void gt_compiler_version(int *major, int *minor)
{
    *major = *minor = 0;
    nvrtcVersion(major, minor);
}

void gt_compiler_options_add(gt_compiler_options *options, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (options->count < GT_MAX_OPTIONS &&
        vasprintf(&options->items[options->count], format, arguments) >= 0)
        options->count++;
    else
        options->out_of_memory = true;
    va_end(arguments);
}

void gt_compiler_options_start(gt_compiler_options *options, const char *arch)
{
    int major, minor;
    gt_compiler_version(&major, &minor);
    gt_compiler_options_add(options, "--gpu-architecture=%s", arch);
    gt_compiler_options_add(options, "--device-as-default-execution-space");
    /* Its own cache would start the driver in every compile worker. */
    if (100 * major + minor >= 1209)
        gt_compiler_options_add(options, "--no-cache");
}

/* The headers beside NVRTC come first, since they are of its version. */
void gt_compiler_options_add_toolkit(gt_compiler_options *options)
{
    Dl_info library;
    char beside[PATH_MAX] = "";
    if (dladdr(dlsym(RTLD_DEFAULT, "nvrtcVersion"), &library) &&
        realpath(library.dli_fname, beside))
        dirname(dirname(beside));
    /* Of NVIDIA's pip packages, CUDA 12's have a folder each. torch brings none with libcu++, which
     * may then come from a later root. */
    char sibling[PATH_MAX + 32];
    snprintf(sibling, sizeof sibling, "%s/../cuda_runtime", beside);
    const char *roots[] = {beside, sibling, getenv("CUDA_HOME"), getenv("CUDA_PATH"),
                           "/usr/local/cuda"};
    for (size_t i = 0; i < GT_COUNT(roots); i++) {
        char path[PATH_MAX];
        if (roots[i] && *roots[i] &&
            snprintf(path, sizeof path, "%s/include/cuda_fp16.h", roots[i]) < PATH_MAX &&
            access(path, R_OK) == 0) {
            gt_compiler_options_add(options, "-I%s/include", roots[i]);
            gt_compiler_options_add(options, "-I%s/include/cccl", roots[i]);
        }
    }
}

void gt_compiler_options_free(gt_compiler_options *options)
{
    for (int i = 0; i < options->count; i++)
        free(options->items[i]);
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return gt_hash(hash, text, strlen(text) + 1);
}

uint64_t gt_compiler_key(const gt_unit *unit)
{
    int version[2];
    gt_compiler_version(&version[0], &version[1]);
    uint64_t key = gt_hash(unit->text_hash, version, sizeof version);
    for (int i = 0; i < unit->options->count; i++)
        key = hash_text(key, unit->options->items[i]);
    return hash_text(key, unit->entry ? unit->entry : "");
}

static nvrtcResult create(const gt_unit *unit, nvrtcProgram *program)
{
    const char **names = calloc(2 * (size_t)unit->header_count + 1, sizeof *names);
    if (!names)
        return NVRTC_ERROR_OUT_OF_MEMORY;
    const char **texts = names + unit->header_count;
    for (int i = 0; i < unit->header_count; i++) {
        names[i] = unit->headers[i].name;
        texts[i] = unit->headers[i].text;
    }
    nvrtcResult result = nvrtcCreateProgram(program, unit->main.text, unit->main.name,
                                            unit->header_count, texts, names);
    free(names);
    return result;
}

static nvrtcResult take_cubin(nvrtcProgram program, gt_cubin *cubin)
{
    nvrtcResult result = nvrtcGetCUBINSize(program, &cubin->size);
    if (result != NVRTC_SUCCESS)
        return result;
    cubin->bytes = malloc(cubin->size);
    return cubin->bytes ? nvrtcGetCUBIN(program, cubin->bytes) : NVRTC_ERROR_OUT_OF_MEMORY;
}

static nvrtcResult append_symbol(nvrtcProgram program, const char *entry, gt_cubin *cubin)
{
    const char *symbol;
    nvrtcResult result = nvrtcGetLoweredName(program, entry, &symbol);
    if (result != NVRTC_SUCCESS)
        return result;
    size_t extra = strlen(symbol) + 2;
    char *bytes = realloc(cubin->bytes, cubin->size + extra);
    if (!bytes)
        return NVRTC_ERROR_OUT_OF_MEMORY;
    bytes[cubin->size] = '\0';
    memcpy(bytes + cubin->size + 1, symbol, extra - 1);
    *cubin = (gt_cubin){bytes, cubin->size + extra};
    return NVRTC_SUCCESS;
}

static char *take_log(nvrtcProgram program)
{
    size_t size = 0;
    nvrtcGetProgramLogSize(program, &size);
    char *log = calloc(size + 1, 1);
    if (log)
        nvrtcGetProgramLog(program, log);
    return log;
}

static nvrtcResult compile(const gt_unit *unit, gt_cubin *cubin, char **log)
{
    nvrtcProgram program = NULL;
    nvrtcResult result = create(unit, &program);
    if (result == NVRTC_SUCCESS && unit->entry)
        result = nvrtcAddNameExpression(program, unit->entry);
    if (result == NVRTC_SUCCESS)
        result = nvrtcCompileProgram(program, unit->options->count,
                                     (const char *const *)unit->options->items);
    if (result == NVRTC_SUCCESS)
        result = take_cubin(program, cubin);
    if (result == NVRTC_SUCCESS && unit->entry)
        result = append_symbol(program, unit->entry, cubin);
    *log = take_log(program);
    nvrtcDestroyProgram(&program);
    return result;
}

nvrtcResult gt_compiler_run(const gt_unit *unit, const char *cache_dir, gt_cubin *cubin, char **log)
{
    *cubin = (gt_cubin){0};
    *log = NULL;
    if (unit->options->out_of_memory)
        return NVRTC_ERROR_OUT_OF_MEMORY;
    uint64_t key = gt_compiler_key(unit);
    if (cache_dir && gt_cubin_cache_read(cache_dir, key, cubin))
        return NVRTC_SUCCESS;
    nvrtcResult result = compile(unit, cubin, log);
    if (result != NVRTC_SUCCESS) {
        free(cubin->bytes);
        *cubin = (gt_cubin){0};
    } else if (cache_dir) {
        gt_cubin_cache_write(cache_dir, key, cubin);
    }
    return result;
}
