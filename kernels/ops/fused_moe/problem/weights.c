#include "kernels/ops/fused_moe/problem/weights.h"

#include <math.h>

#include "kernels/ops/fused_moe/design.h"
#include "kernels/ops/fused_moe/packing.h"
#include "kernels/ops/fused_moe/problem/reference_arguments.h"

#define FOLDER "kernels/ops/fused_moe/problem/"

static const gt_program fp8_program = {.file = FOLDER "random_fp8.cu"};

/* A buffer of `count` items, from a kernel that takes up to two more arguments. */
typedef struct {
    const gt_program *program;
    const char *entry;
    uint64_t count;
    size_t item_bytes;
    void *more[2];
} random_fill;

static gt_why fill(gt_harness *harness, random_fill how, void **address, gt_error *error)
{
    int seed = harness->buffers_used;
    gt_grid grid = {.blocks = {8 * harness->gpu.sm_count}, .threads = 256};
    GT_TRY(gt_harness_buffer(harness, how.count * how.item_bytes, address, error));
    return gt_harness_run(harness, how.program, how.entry, grid,
                          (void *[]){address, &how.count, &seed, how.more[0], how.more[1]}, error);
}

static gt_why fill_scales(gt_harness *harness, uint64_t count, float typical, void **address,
                          gt_error *error)
{
    random_fill how = {&fp8_program, "fill_scales", count, sizeof(float), {&typical}};
    return fill(harness, how, address, error);
}

static gt_why make_fp8(gt_harness *harness, const gt_moe_shape *s, size_t rows, int depth,
                       double deviation, gt_moe_weights *weights, gt_error *error)
{
    uint64_t scales = s->scaling == MOE_PER_BLOCK     ? rows / s->group * (depth / s->group)
                      : s->scaling == MOE_PER_CHANNEL ? rows
                                                      : (size_t)s->experts;
    GT_TRY(fill(harness, (random_fill){&fp8_program, "fill_codes", rows * depth / 2, 2, {0}},
                &weights->values, error));
    return fill_scales(harness, scales, (float)deviation / MOE_CODE_DEVIATION, &weights->scales,
                       error);
}

static gt_why make_4bit(gt_harness *harness, const gt_moe_shape *s, size_t rows, int depth,
                        double deviation, gt_moe_weights *weights, gt_error *error)
{
    gt_program program = gt_moe_program(s, FOLDER "random_4bit.cu");
    uint64_t groups = rows * depth / s->group;
    /* Even codes deviate by 2.9 in fp4 and by 4.6 in int4, and the scales' spread adds a fifth. */
    float scale = (float)deviation / (s->codes == MOE_INT4 ? 5.5f : 3.5f);
    float group_scale = s->codes == MOE_NVFP4 ? 64 : scale;
    random_fill codes = {
        &program, "fill_nibbles", rows * depth / 8, 4, {&(unsigned){~0u}, &(unsigned){0}}};
    random_fill scales = {
        &program, "fill_group_scales", groups, MOE_SCALE_BYTES(s->codes), {&group_scale}};
    /* Rows have 4 to 7 and 8 to 11 by turns. */
    random_fill zero_points = {&program,
                               "fill_nibbles",
                               groups / 8,
                               4,
                               {&(unsigned){0x33333333}, &(unsigned){0x84848484}}};
    GT_TRY(fill(harness, codes, &weights->values, error));
    GT_TRY(fill(harness, scales, &weights->scales, error));
    if (s->zero_points)
        return fill(harness, zero_points, &weights->zero_points, error);
    if (s->codes == MOE_NVFP4)
        return fill_scales(harness, 2 * (uint64_t)s->experts, scale / group_scale,
                           &weights->global_scales, error);
    return GT_WHY_NONE;
}

static gt_why pack(gt_harness *harness, const gt_moe_shape *s, bool up, gt_moe_weights *weights,
                   gt_error *error)
{
    gt_kernel kernel = gt_moe_pack_kernel(s);
    GT_TRY(gt_modules_function(&harness->modules, &kernel.program, kernel.entry, &kernel.function,
                               error));
    GT_TRY(gt_harness_buffer(harness, s->experts * gt_moe_matrix_bytes(s, up), &weights->packed,
                             error));
    gputune_moe_pack_args args = {.size = sizeof args,
                                  .layout = GPUTUNE_MOE_LAYOUT,
                                  .matrix = up ? GPUTUNE_MOE_GATE_UP : GPUTUNE_MOE_DOWN,
                                  .experts = s->experts,
                                  .codes = weights->values,
                                  .scales = weights->scales,
                                  .zero_points = weights->zero_points,
                                  .global_scales = weights->global_scales,
                                  .packed = weights->packed};
    return gt_moe_pack(s, kernel.function, &args, harness->stream, error);
}

gt_why gt_moe_weights_make(gt_harness *harness, const gt_moe_shape *shape, bool up, double gain,
                           gt_moe_weights *weights, gt_error *error)
{
    size_t rows = (size_t)shape->experts * gt_moe_rows(shape, up);
    int depth = gt_moe_depth(shape, up);
    double deviation = gain / sqrt(depth);
    *weights = (gt_moe_weights){0};
    if (shape->bias)
        GT_TRY(gt_harness_random(harness, rows, shape->bf16, 0.5, &weights->bias, error));
    if (gt_moe_is_fp8(shape))
        return make_fp8(harness, shape, rows, depth, deviation, weights, error);
    if (!shape->codes)
        return gt_harness_random(harness, rows * depth, shape->bf16, deviation, &weights->values,
                                 error);
    GT_TRY(make_4bit(harness, shape, rows, depth, deviation, weights, error));
    return pack(harness, shape, up, weights, error);
}
