#include "kernels/ops/ep/heuristic.h"

#include "kernels/ops/ep/settings.h"
#include "schema/util/text.h"

enum { WARPS = 8, RESIDENT_WARPS = 32 };

static int power_of_two_from(int least)
{
    int power = 1;
    while (power < least)
        power *= 2;
    return power;
}

static gt_ep_config default_config(const gt_gpu *gpu, const gt_ep_shape *shape)
{
    int sharers = shape->loopback ? shape->ranks : 1;
    int resident = gpu->sm_count * RESIDENT_WARPS / sharers;
    gt_ep_config config = {.warps = WARPS,
                           .unroll = shape->phase == GT_EP_DISPATCH ? 4 : 2,
                           .overlap = true,
                           .push = shape->wire_fp8};
    /* With few tokens, short pieces keep more warps busy. */
    while (config.unroll > 1 && gt_ep_pieces(shape, shape->tokens, config.unroll) < resident)
        config.unroll /= 2;
    config.blocks = power_of_two_from(8 * resident / WARPS);
    return config;
}

static gt_why suggest(gt_ep_phase phase, const gt_gpu *gpu, const gt_shape *fields,
                      gt_config *configs, int *count, gt_error *error)
{
    gt_ep_shape shape;
    if (!gt_ep_read_shape(phase, fields, &shape, error))
        return GT_WHY_INVALID;
    gt_ep_config first = default_config(gpu, &shape);
    gt_ep_config all[] = {first, first, first};
    all[1].blocks = power_of_two_from(first.blocks / 16);
    all[2].push = true;
    int found = phase == GT_EP_COMBINE && !first.push ? 3 : 2;
    *count = found < *count ? found : *count;
    for (int i = 0; i < *count; i++)
        gt_ep_write_config(phase, &all[i], &configs[i]);
    return GT_WHY_NONE;
}

gt_why gt_ep_suggest_dispatch(const gt_gpu *gpu, const gt_shape *shape, gt_config *configs,
                              int *count, gt_error *error)
{
    return suggest(GT_EP_DISPATCH, gpu, shape, configs, count, error);
}

gt_why gt_ep_suggest_combine(const gt_gpu *gpu, const gt_shape *shape, gt_config *configs,
                             int *count, gt_error *error)
{
    return suggest(GT_EP_COMBINE, gpu, shape, configs, count, error);
}
