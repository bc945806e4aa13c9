/* libgputune-kernels, but for the functions that launch an op: those are in its entry.c. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/launch/entry.h"
#include "kernels/ops/registry.h"
#include "schema/snapshot.h"
#include "schema/util/text.h"

static int invalid(const char *message)
{
    return gt_entry_status(gt_refuse(GT_WHY_INVALID, &gt_last_error, "%s", message));
}

const char *gputune_kernels_error(void)
{
    return gt_last_error.message;
}

int gputune_kernels_hash(const char *name, char *hash, size_t size)
{
    if (!name || !hash || size < GT_KERNEL_HASH_SIZE)
        return invalid("gputune_kernels_hash needs an op and room for 17 bytes");
    const gt_cuda_op *op = gt_cuda_op_find(name, &gt_last_error);
    if (!op)
        return GPUTUNE_KERNELS_INVALID;
    gt_cuda_op_hash(op, hash);
    return GPUTUNE_KERNELS_OK;
}

/* Blanks out a word "kernel=HASH" if the hash is the op's, so that a bound shape can be reused. */
static bool take_kernel(const gt_cuda_op *op, char *text, gt_error *error)
{
    static const char name[] = "kernel=", spaces[] = " \t\r\n";
    char *word = strstr(text, name);
    if (!word || (word > text && !strchr(spaces, word[-1])))
        return true;
    char hash[GT_KERNEL_HASH_SIZE];
    gt_cuda_op_hash(op, hash);
    size_t length = strcspn(word, spaces);
    if (length != strlen(name) + strlen(hash) ||
        strncmp(word + strlen(name), hash, strlen(hash)) != 0)
        return gt_fail(error, "%.*s is not this library's %s, which is kernel=%s", (int)length,
                       word, op->name, hash);
    memset(word, ' ', length);
    return true;
}

/* Axis names may come in any case. */
static bool read_shape(const gt_cuda_op *op, const char *text, gt_shape *shape, gt_error *error)
{
    char lower[GT_FIELDS_TEXT_SIZE];
    if (!gt_copy(lower, sizeof lower, text))
        return gt_fail(error, "the shape is longer than %zu bytes", sizeof lower - 1);
    for (char *c = lower; *c; c++)
        *c = gt_lower(*c);
    return take_kernel(op, lower, error) && gt_fields_parse(lower, shape, error);
}

static gt_why find_gpu(gputune_plan *plan, gt_error *error)
{
    GT_TRY(gt_driver_load(error));
    GT_TRY_CUDA(cuCtxGetCurrent, &plan->context);
    if (!plan->context)
        return gt_refuse(GT_WHY_ERROR, error,
                         "this thread has no CUDA context: call cudaSetDevice or cuCtxSetCurrent");
    CUdevice device;
    GT_TRY_CUDA(cuCtxGetDevice, &device);
    return gt_gpu_describe(device, &plan->gpu, error);
}

static gt_why build(gputune_plan *plan, const char *op, const char *shape_text,
                    const char *config_text, const char *cache_dir, gt_error *error)
{
    gt_shape shape;
    gt_config config;
    plan->op = gt_cuda_op_find(op, error);
    if (!plan->op || !read_shape(plan->op, shape_text, &shape, error) ||
        !gt_fields_parse(config_text, &config, error))
        return GT_WHY_INVALID;
    GT_TRY(find_gpu(plan, error));
    if (config.count == 0)
        GT_TRY(plan->op->suggest(&plan->gpu, &shape, &config, &(int){1}, error));
    GT_TRY(plan->op->design(&plan->gpu, &shape, &config, &plan->plan, error));
    gt_fields_format(&config, plan->config);
    plan->modules.gpu = &plan->gpu;
    plan->modules.cache_dir = cache_dir;
    return gt_plan_load(&plan->plan, &plan->modules, error);
}

static const char *setting(const char *name, const char *fallback)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : fallback;
}

int gputune_plan_create(const char *op, const char *shape, const char *config,
                        const char *cache_dir, gputune_plan **result)
{
    if (!op || !shape || !result)
        return invalid("gputune_plan_create needs an op, a shape and a place for the plan");
    *result = NULL;
    gputune_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return gt_entry_status(gt_refuse(GT_WHY_MEMORY, &gt_last_error, "out of host memory"));
    char beside_socket[PATH_MAX];
    snprintf(beside_socket, sizeof beside_socket, "%s" GT_CACHE_THROUGH_LINK,
             setting("GPUTUNE_SOCKET", GT_DEFAULT_SOCKET));
    if (!cache_dir || !*cache_dir)
        cache_dir = setting("GPUTUNE_CACHE_DIR", beside_socket);
    gt_why why = build(plan, op, shape, config ? config : "", cache_dir, &gt_last_error);
    if (why)
        gputune_plan_destroy(plan);
    else
        *result = plan;
    return gt_entry_status(why);
}

void gputune_plan_destroy(gputune_plan *plan)
{
    if (plan && plan->context && gt_cu.cuCtxPushCurrent(plan->context) == CUDA_SUCCESS) {
        gt_modules_unload(&plan->modules);
        gt_cu.cuCtxPopCurrent(&(CUcontext){NULL});
    }
    free(plan);
}

size_t gputune_plan_workspace(const gputune_plan *plan)
{
    return plan ? plan->plan.workspace_bytes : 0;
}

const char *gputune_plan_config(const gputune_plan *plan)
{
    return plan ? plan->config : "";
}
