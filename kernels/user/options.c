#include "kernels/user/options.h"

#include <dlfcn.h>
#include <libgen.h>
#include <nvrtc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/user/files.h"
#include "schema/text.h"

__attribute__((format(printf, 2, 3))) static void add(gt_compiler_options *options,
                                                      const char *format, ...)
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

/* The headers beside NVRTC come first, since they are of its version. */
static void add_toolkit_headers(gt_compiler_options *options)
{
    Dl_info library;
    char beside[PATH_MAX] = "";
    if (dladdr(dlsym(RTLD_DEFAULT, "nvrtcVersion"), &library) &&
        realpath(library.dli_fname, beside))
        dirname(dirname(beside));
    const char *roots[] = {beside, getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    for (size_t i = 0; i < GT_COUNT(roots); i++) {
        char path[PATH_MAX];
        if (roots[i] && gt_path_join(path, roots[i], "include/cuda_fp16.h") &&
            access(path, R_OK) == 0) {
            add(options, "-I%s/include", roots[i]);
            add(options, "-I%s/include/cccl", roots[i]);
            return;
        }
    }
}

/* The preprocessor cannot compare words, so NAME_IS_word stands for NAME == word. */
static void add_macro(gt_compiler_options *options, const char *name, const gt_value *value)
{
    const gt_type *type = gt_type_of(gt_dtype_find(value->text));
    if (value->kind == GT_TEXT)
        add(options, "-D%s=%s", name,
            type && strcmp(type->name, value->text) == 0 ? type->cuda_name : value->text);
    else
        add(options, "-D%s=%lld", name, (long long)value->number);
    if (value->kind == GT_TEXT && gt_name_valid(value->text))
        add(options, "-D%s_IS_%s=1", name, value->text);
}

static void add_macros(gt_compiler_options *options, const gt_op *op, const gt_scope *scope)
{
    for (const gt_param *param = op->params; param < op->params + op->param_count; param++) {
        const gt_value *value = gt_fields_get(scope->config, param->name);
        if (value && !param->runtime)
            add_macro(options, param->name, value);
    }
    for (const gt_axis *axis = op->axes; axis < op->axes + op->axis_count; axis++) {
        const gt_value *value = gt_fields_get(scope->shape, axis->name);
        char name[GT_NAME_SIZE + sizeof "SHAPE_"] = "SHAPE_";
        for (const char *c = axis->name; *c; c++)
            gt_append(name, sizeof name, "%c", *c >= 'a' && *c <= 'z' ? *c - 'a' + 'A' : *c);
        if (value && !axis->runtime && axis->match == GT_MATCH_EXACT)
            add_macro(options, name, value);
    }
}

void gt_compiler_options_make(const gt_user_op *user, const gt_user_program *program,
                              const gt_scope *scope, const char *arch, gt_compiler_options *options)
{
    add(options, "--gpu-architecture=%s", arch);
    add(options, "--device-as-default-execution-space");
    add(options, "--no-source-include");
#if CUDA_VERSION >= 12090
    add(options, "--no-cache");
#endif
    add_toolkit_headers(options);
    add_macros(options, user->op, scope);
    for (char *const *flag = program->spec->flags; flag && *flag; flag++) {
        /* Habits from nvcc, which NVRTC would refuse. It always optimises. */
        if (strcmp(*flag, "-O2") != 0 && strcmp(*flag, "-O3") != 0)
            add(options, "%s", *flag);
    }
}

void gt_compiler_options_free(gt_compiler_options *options)
{
    for (int i = 0; i < options->count; i++)
        free(options->items[i]);
}
