#include "kernels/ops/fused_moe/maps.h"

#include "kernels/cuda/operands.h"
#include "kernels/ops/fused_moe/packing.h"

/* Gated weights are seen as (k, row in group, gate or up, group, expert), so that a box arrives
 * with gate and up rows alternating in groups of eight. */
static gt_view view_weights(const moe_product *product, cuuint32_t box_rows, bool gated,
                            bool interleaved)
{
    int experts = product->routing.experts;
    cuuint64_t row = 2 * (cuuint64_t)product->depth;
    cuuint64_t matrix = row * product->features;
    if (!gated)
        return (gt_view){{product->depth, product->features, experts},
                         {row, matrix},
                         3,
                         .box = {64, box_rows, 1},
                         .exact_fetch = true};
    cuuint64_t feature = interleaved ? 2 * row : row;
    return (gt_view){{product->depth, 8, 2, product->features / 8, experts},
                     {feature, interleaved ? row : matrix, 8 * feature, 2 * matrix},
                     5,
                     .box = {64, 8, 2, box_rows / 16, 1},
                     .exact_fetch = true};
}

/* As (word, panel, strip, expert). A box is a whole stage. */
static gt_view view_packed_weights(const gt_moe_shape *shape, const gt_moe_tiles *tiles, bool up)
{
    cuuint32_t panel = gt_moe_panel_bytes(shape);
    return (gt_view){
        {panel / 4, gt_moe_depth(shape, up) / MOE_PANEL_DEPTH,
         gt_moe_rows(shape, up) / MOE_STRIP_ROWS, shape->experts},
        {panel, gt_moe_strip_bytes(shape, up), gt_moe_matrix_bytes(shape, up)},
        4,
        .box = {panel / 4, tiles->block_k / MOE_PANEL_DEPTH, tiles->block_n / MOE_STRIP_ROWS, 1},
        .wide = true,
        .unswizzled = true,
        .exact_fetch = true};
}

gt_why gt_moe_make_maps(const gt_moe_shape *shape, const moe_product *product,
                        const gt_moe_tiles *tiles, bool up, CUtensorMap *maps, gt_error *error)
{
    gt_view weights = shape->codes ? view_packed_weights(shape, tiles, up)
                                   : view_weights(product, tiles->block_n / tiles->cluster,
                                                  up && shape->activation != MOE_RELU2,
                                                  shape->activation == MOE_SWIGLU_OAI);
    GT_TRY(gt_map_tensor(&maps[0], product->weights, weights, error));
    cuuint64_t pitch = 2 * (cuuint64_t)(up ? shape->hidden : product->depth);
    for (int units = 1; tiles->tma_tokens && units <= tiles->block_m / 16; units++) {
        gt_view tokens = {{product->depth, product->routing.slots, 1},
                          {pitch, pitch},
                          3,
                          .box = {64, 16 * units, 1},
                          .exact_fetch = true};
        GT_TRY(gt_map_tensor(&maps[units], product->input, tokens, error));
    }
    return GT_WHY_NONE;
}
