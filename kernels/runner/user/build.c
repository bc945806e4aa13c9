#include "kernels/runner/user/build.h"

#include <nvrtc.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/compile.h"
#include "kernels/runner/user/macros.h"
#include "kernels/runner/user/options.h"
#include "kernels/runner/user/signature.h"
#include "schema/util/embedded.h"
#include "schema/util/text.h"

enum { MAX_OWN_HEADERS = 8 };

extern const gt_embedded_file gt_user_headers[];

static const char *const libc_headers[] = {
    "stdint.h", "cstdint", "stddef.h", "cstddef", "limits.h", "climits",  "float.h",
    "cfloat",   "math.h",  "cmath",    "stdio.h", "cstdio",   "stdlib.h", "cstdlib",
    "assert.h", "cassert", "string.h", "cstring", "stdbool.h"};

static const char *const libcxx_headers[] = {"array", "bit",         "limits",
                                             "tuple", "type_traits", "utility"};

/* All that the compiler is given, beside the headers. */
typedef struct {
    gt_compiler_options options;
    char *main_text, *hide_macros, *show_macros;
    uint64_t key;
} input;

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return gt_hash(hash, text, strlen(text) + 1);
}

static bool write_macros(const gt_build *build, gt_macro_step step, char **text)
{
    size_t size;
    FILE *out = open_memstream(text, &size);
    if (out)
        gt_macros_write(out, step, build->user->op, build->scope);
    return out && fclose(out) == 0;
}

static bool write_main(const gt_build *build, char **text)
{
    size_t size;
    FILE *out = open_memstream(text, &size);
    if (!out)
        return false;
    fprintf(out, "#include <" GT_SHOW_MACROS ">\n#include \"%s\"\n",
            build->program->sources.items->alias);
    gt_signature_write(out, build->user, build->program, build->scope->shape);
    return fclose(out) == 0;
}

static bool gather(const gt_build *build, input *in)
{
    gt_compiler_options_make(build->program, build->arch, &in->options);
    if (!write_main(build, &in->main_text) ||
        !write_macros(build, GT_MACROS_HIDE, &in->hide_macros) ||
        !write_macros(build, GT_MACROS_SHOW, &in->show_macros))
        return false;
    int version[2];
    gt_compiler_version(&version[0], &version[1]);
    in->key =
        hash_text(gt_hash(build->program->sources.hash, version, sizeof version), in->main_text);
    in->key = hash_text(in->key, in->show_macros);
    for (const gt_embedded_file *file = gt_user_headers; file->name; file++)
        in->key = hash_text(in->key, file->text);
    for (int i = 0; i < in->options.count; i++)
        in->key = hash_text(in->key, in->options.items[i]);
    return !in->options.out_of_memory;
}

static void input_free(input *in)
{
    gt_compiler_options_free(&in->options);
    free(in->main_text);
    free(in->hide_macros);
    free(in->show_macros);
}

uint64_t gt_build_key(const gt_build *build)
{
    input in = {0};
    uint64_t key = gather(build, &in) ? in.key : 0;
    input_free(&in);
    return key;
}

static nvrtcResult create(const gt_sources *sources, const input *in, nvrtcProgram *unit)
{
    size_t room = (size_t)sources->count + GT_COUNT(libc_headers) + GT_COUNT(libcxx_headers) +
                  MAX_OWN_HEADERS;
    const char **names = calloc(2 * room, sizeof *names);
    if (!names)
        return NVRTC_ERROR_OUT_OF_MEMORY;
    const char **texts = names + room;
    int count = 0;
    for (int i = 0; i < sources->count; i++, count++) {
        names[count] = sources->items[i].alias;
        texts[count] = sources->items[i].text;
    }
    for (size_t i = 0; i < GT_COUNT(libc_headers); i++, count++) {
        names[count] = libc_headers[i];
        texts[count] = "#include <gputune_libc.cuh>\n";
    }
    char forwards[GT_COUNT(libcxx_headers)][128];
    for (size_t i = 0; i < GT_COUNT(libcxx_headers); i++, count++) {
        names[count] = libcxx_headers[i];
        texts[count] = forwards[i];
        snprintf(forwards[i], sizeof forwards[i],
                 "#include <cuda/std/%s>\nnamespace std { using namespace ::cuda::std; }\n",
                 libcxx_headers[i]);
    }
    for (const gt_embedded_file *file = gt_user_headers; file->name; file++, count++) {
        names[count] = file->name;
        texts[count] = file->text;
    }
    names[count] = GT_HIDE_MACROS;
    texts[count++] = in->hide_macros;
    names[count] = GT_SHOW_MACROS;
    texts[count++] = in->show_macros;
    nvrtcResult result =
        nvrtcCreateProgram(unit, in->main_text, GT_NO_FOLDER "main", count, texts, names);
    free(names);
    return result;
}

static nvrtcResult append_symbol(nvrtcProgram unit, const char *entry, gt_cubin *cubin)
{
    const char *symbol;
    nvrtcResult result = nvrtcGetLoweredName(unit, entry, &symbol);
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

/* The line of the first error, since warnings before it could fill a message. */
static const char *first_error(const char *log)
{
    const char *at = strstr(log, "error: ");
    while (at && at > log && at[-1] != '\n')
        at--;
    return at ? at : log;
}

static gt_why explain(const gt_build *build, nvrtcResult result, gt_built *built, gt_error *error)
{
    const char *line = first_error(built->log ? built->log : "");
    bool manifest_at_fault = result == NVRTC_ERROR_INVALID_OPTION;
    if (manifest_at_fault)
        gt_error_set(error, "%s: flags: %.*s", build->program->field, (int)strcspn(line, "\n"),
                     line);
    if (manifest_at_fault || gt_signature_explain(line, build->program, error)) {
        free(built->log);
        built->log = NULL;
        return gt_user_op_blame(build->user, GT_WHY_COMPILE, error);
    }
    return gt_refuse(GT_WHY_COMPILE, error, "%s", *line ? line : nvrtcGetErrorString(result));
}

static gt_why compile(const gt_build *build, const input *in, gt_built *built, gt_error *error)
{
    const char *entry = build->program->spec->entry;
    nvrtcProgram unit = NULL;
    nvrtcResult result = create(&build->program->sources, in, &unit);
    if (result == NVRTC_SUCCESS)
        result = nvrtcAddNameExpression(unit, entry);
    if (result == NVRTC_SUCCESS)
        result =
            nvrtcCompileProgram(unit, in->options.count, (const char *const *)in->options.items);
    if (result == NVRTC_SUCCESS)
        result = gt_nvrtc_cubin(unit, &built->cubin);
    if (result == NVRTC_SUCCESS)
        result = append_symbol(unit, entry, &built->cubin);
    built->log = gt_nvrtc_log(unit);
    nvrtcDestroyProgram(&unit);
    if (result != NVRTC_SUCCESS)
        return explain(build, result, built, error);
    if (build->cache_dir)
        gt_cubin_cache_write(build->cache_dir, in->key, &built->cubin);
    return GT_WHY_NONE;
}

gt_why gt_build_run(const gt_build *build, gt_built *built, gt_error *error)
{
    *built = (gt_built){0};
    input in = {0};
    gt_why why =
        gather(build, &in) ? GT_WHY_NONE : gt_refuse(GT_WHY_MEMORY, error, "out of host memory");
    if (!why && !(build->cache_dir && gt_cubin_cache_read(build->cache_dir, in.key, &built->cubin)))
        why = compile(build, &in, built, error);
    input_free(&in);
    if (!why)
        built->symbol = (const char *)memrchr(built->cubin.bytes, 0, built->cubin.size - 1) + 1;
    return why;
}

void gt_built_free(gt_built *built)
{
    free(built->cubin.bytes);
    free(built->log);
}
