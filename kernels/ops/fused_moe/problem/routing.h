/* Seeded routing for checks and timing, and the host's own sort of it. */
#pragma once

#include "kernels/ops/fused_moe/shape.h"

typedef enum {
    GT_ROUTING_EVEN,
    /* As trained routers leave it: of 128 experts, the busiest gets 1.6 or 2.6 times its share. */
    GT_ROUTING_NEARLY_EVEN,
    GT_ROUTING_UNEVEN,
    /* A few experts get most tokens, a third get none, and some slots have the id -1. */
    GT_ROUTING_SKEWED,
    GT_ROUTING_KINDS,
} gt_routing_kind;

typedef struct {
    int *ids;          /* [slots] */
    int *map;          /* from those ids to this GPU's experts, or -1 */
    int *local_ids;    /* [slots] */
    float *weights;    /* [slots] */
    int *sorted_slots; /* [slots] */
    int *starts;       /* [experts + 1], into sorted_slots */
    int busy_experts;
    int most_rows;
} gt_routing;

/* False if memory runs out. Free it either way. */
bool gt_routing_make(const gt_moe_shape *shape, gt_routing_kind kind, gt_routing *routing);
void gt_routing_free(gt_routing *routing);
