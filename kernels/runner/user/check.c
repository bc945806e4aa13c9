/* Finds what it can of an op's faults without a GPU. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/ops/registry.h"
#include "kernels/runner/user/build.h"
#include "kernels/runner/user/call.h"
#include "kernels/runner/user/runner.h"
#include "schema/ops/defaults.h"
#include "schema/util/text.h"

enum { EXIT_BAD_INPUT = 2 };

static bool check_data(const gt_user_op *user, const gt_scope *scope, const gt_user_call *call,
                       gt_error *error)
{
    const gt_user_kernel *kernel = user->op->kernel;
    bool ok = true;
    for (int i = 0; ok && i < kernel->argument_count; i++) {
        gt_role role = kernel->arguments[i].role;
        gt_pattern pattern;
        void *initial = NULL;
        void *expected = NULL;
        if (role == GT_ROLE_IN || role == GT_ROLE_IN_OUT)
            ok = gt_call_fill(user, i, scope, call->values[i], &pattern, &initial, error);
        ok = ok && gt_call_expected(user, i, scope, call->values[i], &expected, error);
        free(initial);
        free(expected);
    }
    return ok;
}

static void print_log(const char *log)
{
    static const char *const signs_of_host_code[] = {"cannot open source file", "in JIT mode",
                                                     "device-side kernel launch"};
    /* The summary names a file that the user has never seen. */
    const char *summary = strstr(log, " detected in the compilation of");
    while (summary && summary > log && summary[-1] != '\n')
        summary--;
    printf("%.*s\n", (int)(summary ? (size_t)(summary - log) : strlen(log)), log);
    for (size_t i = 0; i < GT_COUNT(signs_of_host_code); i++) {
        if (strstr(log, signs_of_host_code[i])) {
            puts("Only device code is compiled. Put host code and its headers inside #ifndef "
                 "__CUDACC_RTC__, and list your own headers' folders under \"include\".");
            return;
        }
    }
}

static gt_why check_program(const gt_user_op *user, const gt_user_program *program,
                            const gt_gpu *gpu, const gt_scope *scope, gt_error *error)
{
    gt_user_call call;
    if (!gt_call_design(user, program, gpu, scope, &call, error) ||
        (program == &user->tuned && !check_data(user, scope, &call, error)))
        return gt_user_op_locate(user, GT_WHY_INVALID, error);
    gt_built built;
    gt_why why = gt_build_run(&(gt_build){user, program, scope, gpu->arch, NULL}, &built, error);
    if (built.log && *built.log) {
        print_log(built.log);
        *error->message = '\0';
    }
    gt_built_free(&built);
    return why;
}

static gt_why check_op(const gt_user_op *user, const gt_gpu *gpu, const gt_shape *shape,
                       gt_error *error)
{
    gt_config config;
    gt_scope scope = {shape, &config, GT_NOMINAL_SM_COUNT};
    if (!gt_default_config(user->op, user->evaluator, shape, &config, error))
        return gt_user_op_locate(user, GT_WHY_INVALID, error);
    GT_TRY(check_program(user, &user->tuned, gpu, &scope, error));
    return user->reference.spec ? check_program(user, &user->reference, gpu, &scope, error)
                                : GT_WHY_NONE;
}

int gt_user_check(const char *folder, const char *arch, const char *shape_text)
{
    gt_user_op user = {0};
    gt_error error = {""};
    gt_gpu gpu;
    gt_shape given;
    gt_shape shape;
    bool ok = !gt_gpu_from_arch(arch, &gpu, &error) && gt_fields_parse(shape_text, &given, &error);
    if (ok && gt_user_op_open(&user, folder, &error))
        ok = gt_user_op_shape(&user, &given, &shape, &error) &&
             !check_op(&user, &gpu, &shape, &error);
    else /* A built-in op's manifest has no kernel to compile. */
        ok = user.op && !user.op->kernel && gt_cuda_op_find(user.op->name, NULL);
    if (ok && user.op->kernel)
        printf("kernel=%016" PRIx64 "\n", gt_user_op_hash(&user));
    if (!ok && *error.message)
        puts(error.message);
    gt_user_op_close(&user);
    return ok ? EXIT_SUCCESS : EXIT_BAD_INPUT;
}
