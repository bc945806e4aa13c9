#include "kernels/runner/user/options.h"

#include <dlfcn.h>
#include <libgen.h>
#include <nvrtc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/runner/user/files.h"
#include "schema/util/text.h"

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

/* NVRTC would refuse these, and behaves as if they were given. */
static bool is_nvcc_habit(const char *flag)
{
    static const char *const habits[] = {"-O2", "-O3", "--expt-relaxed-constexpr",
                                         "--expt-extended-lambda", "--extended-lambda"};
    for (size_t i = 0; i < GT_COUNT(habits); i++)
        if (strcmp(flag, habits[i]) == 0)
            return true;
    return false;
}

void gt_compiler_options_make(const gt_user_program *program, const char *arch,
                              gt_compiler_options *options)
{
    add(options, "--gpu-architecture=%s", arch);
    add(options, "--device-as-default-execution-space");
#if CUDA_VERSION >= 12090
    add(options, "--no-cache");
#endif
    add_toolkit_headers(options);
    for (char *const *flag = program->spec->flags; flag && *flag; flag++)
        if (!is_nvcc_habit(*flag))
            add(options, "%s", *flag);
}

void gt_compiler_options_free(gt_compiler_options *options)
{
    for (int i = 0; i < options->count; i++)
        free(options->items[i]);
}
