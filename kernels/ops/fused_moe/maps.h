/* Describes a product's weights and sorted tokens to TMA. */
#pragma once

#include "kernels/cuda/driver.h"
#include "kernels/ops/fused_moe/settings.h"

/* Fills producer.cuh's Maps. */
gt_why gt_moe_make_maps(const gt_moe_shape *shape, const moe_product *product,
                        const gt_moe_tiles *tiles, bool up, CUtensorMap *maps, gt_error *error);
