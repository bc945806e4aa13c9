#include "kernels/runner/user/build.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/compiler.h"
#include "kernels/runner/user/macros.h"
#include "kernels/runner/user/signature.h"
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
    gt_unit unit; /* without its headers */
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

/* NVRTC would refuse these, and behaves as if they were given. */
static bool is_implied(const char *flag)
{
    static const char *const implied[] = {"-O2", "-O3", "--expt-relaxed-constexpr",
                                          "--expt-extended-lambda", "--extended-lambda"};
    for (size_t i = 0; i < GT_COUNT(implied); i++)
        if (strcmp(flag, implied[i]) == 0)
            return true;
    return false;
}

static void choose_options(const gt_build *build, gt_compiler_options *options)
{
    gt_compiler_options_start(options, build->arch);
    gt_compiler_options_add_toolkit(options);
    for (char *const *flag = build->program->spec->flags; flag && *flag; flag++)
        if (!is_implied(*flag))
            gt_compiler_options_add(options, "%s", *flag);
}

static bool gather(const gt_build *build, input *in)
{
    choose_options(build, &in->options);
    if (!write_main(build, &in->main_text) ||
        !write_macros(build, GT_MACROS_HIDE, &in->hide_macros) ||
        !write_macros(build, GT_MACROS_SHOW, &in->show_macros))
        return false;
    uint64_t hash =
        hash_text(hash_text(build->program->sources.hash, in->main_text), in->show_macros);
    for (const gt_embedded_file *file = gt_user_headers; file->name; file++)
        hash = hash_text(hash, file->text);
    in->unit = (gt_unit){.main = {GT_NO_FOLDER "main", in->main_text},
                         .text_hash = hash,
                         .options = &in->options,
                         .entry = build->program->spec->entry};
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
    uint64_t key = gather(build, &in) ? gt_compiler_key(&in.unit) : 0;
    input_free(&in);
    return key;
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
        return gt_user_op_locate(build->user, GT_WHY_COMPILE, error);
    }
    return gt_refuse(GT_WHY_COMPILE, error, "%s", *line ? line : nvrtcGetErrorString(result));
}

static gt_why compile(const gt_build *build, const input *in, gt_built *built, gt_error *error)
{
    const gt_sources *sources = &build->program->sources;
    gt_embedded_file *headers = calloc((size_t)sources->count + GT_COUNT(libc_headers) +
                                           GT_COUNT(libcxx_headers) + MAX_OWN_HEADERS,
                                       sizeof *headers);
    if (!headers)
        return gt_refuse(GT_WHY_MEMORY, error, "out of host memory");
    int count = 0;
    for (int i = 0; i < sources->count; i++)
        headers[count++] = (gt_embedded_file){sources->items[i].alias, sources->items[i].text};
    for (size_t i = 0; i < GT_COUNT(libc_headers); i++)
        headers[count++] = (gt_embedded_file){libc_headers[i], "#include <gputune_libc.cuh>\n"};
    char forwards[GT_COUNT(libcxx_headers)][128];
    for (size_t i = 0; i < GT_COUNT(libcxx_headers); i++) {
        snprintf(forwards[i], sizeof forwards[i],
                 "#include <cuda/std/%s>\nnamespace std { using namespace ::cuda::std; }\n",
                 libcxx_headers[i]);
        headers[count++] = (gt_embedded_file){libcxx_headers[i], forwards[i]};
    }
    for (const gt_embedded_file *file = gt_user_headers; file->name; file++)
        headers[count++] = *file;
    headers[count++] = (gt_embedded_file){GT_HIDE_MACROS, in->hide_macros};
    headers[count++] = (gt_embedded_file){GT_SHOW_MACROS, in->show_macros};

    gt_unit unit = in->unit;
    unit.headers = headers;
    unit.header_count = count;
    nvrtcResult result = gt_compiler_run(&unit, build->cache_dir, &built->cubin, &built->log);
    free(headers);
    return result == NVRTC_SUCCESS ? GT_WHY_NONE : explain(build, result, built, error);
}

gt_why gt_build_run(const gt_build *build, gt_built *built, gt_error *error)
{
    *built = (gt_built){0};
    input in = {0};
    gt_why why =
        gather(build, &in) ? GT_WHY_NONE : gt_refuse(GT_WHY_MEMORY, error, "out of host memory");
    if (!why)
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
