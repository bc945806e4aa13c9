/* How the Hopper kernels of fused_moe bring weights through L2. Hints change no result. */
#pragma once

#include "kernels/ops/fused_moe/shape.h"

/* What the up product fetches while the slots are sorted, by the route kernel or else by itself. */
moe_prefetch gt_moe_prefetch(const gt_moe_shape *shape, bool after_route);

/* Whether the down product's weights should be the first to leave L2, where it stores its results
 * for the combine kernel. */
bool gt_moe_evicts_down_weights(const gt_moe_shape *shape);
