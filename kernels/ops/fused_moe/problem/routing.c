#include "kernels/ops/fused_moe/problem/routing.h"

#include <math.h>
#include <stdlib.h>

enum { SKIP_EVERY = 61 };

static bool chosen_already(const int *ids, int count, int expert)
{
    for (int i = 0; i < count; i++)
        if (ids[i] == expert)
            return true;
    return false;
}

static void route_token(const gt_moe_shape *shape, gt_routing_kind kind, unsigned short seed[3],
                        int *ids, float *weights)
{
    static const double powers[GT_ROUTING_KINDS] = {1, 1.1, 1.25, 3};
    int choices = gt_moe_choices(shape);
    bool leave_gaps = kind == GT_ROUTING_SKEWED && choices - (choices + 2) / 3 >= shape->topk;
    float total = 0;
    for (int k = 0; k < shape->topk; k++) {
        int expert;
        do {
            expert = (int)(choices * pow(erand48(seed), powers[kind]));
        } while (chosen_already(ids, k, expert) || (leave_gaps && expert % 3 == 0));
        ids[k] = expert;
        weights[k] = 0.25f + (float)erand48(seed);
        total += weights[k];
    }
    for (int k = 0; k < shape->topk; k++)
        weights[k] /= total;
}

/* This GPU's share starts at the first slot's expert, so that it always has some work. */
static void map_experts(gt_routing *routing, const gt_moe_shape *shape)
{
    int choices = gt_moe_choices(shape);
    int first = shape->global_experts ? routing->ids[0] : 0;
    for (int i = 0; i < choices; i++)
        routing->map[(first + i) % choices] = i < shape->experts ? i : -1;
    for (int slot = 0; slot < shape->tokens * shape->topk; slot++)
        routing->local_ids[slot] = routing->ids[slot] < 0 ? -1 : routing->map[routing->ids[slot]];
}

static void sort_slots(gt_routing *routing, int slots, int experts)
{
    int *starts = routing->starts;
    for (int slot = 0; slot < slots; slot++)
        if (routing->local_ids[slot] >= 0)
            starts[routing->local_ids[slot]]++;
    for (int expert = 0, end = 0; expert <= experts; expert++) {
        routing->busy_experts += starts[expert] > 0;
        if (starts[expert] > routing->most_rows)
            routing->most_rows = starts[expert];
        end += starts[expert];
        starts[expert] = end;
    }
    /* Filling from each expert's end leaves its start behind. */
    for (int slot = slots - 1; slot >= 0; slot--)
        if (routing->local_ids[slot] >= 0)
            routing->sorted_slots[--starts[routing->local_ids[slot]]] = slot;
}

bool gt_routing_make(const gt_moe_shape *shape, gt_routing_kind kind, gt_routing *routing)
{
    int slots = shape->tokens * shape->topk;
    *routing = (gt_routing){
        .ids = calloc(slots, sizeof(int)),
        .map = calloc(gt_moe_choices(shape), sizeof(int)),
        .local_ids = calloc(slots, sizeof(int)),
        .weights = calloc(slots, sizeof(float)),
        .sorted_slots = calloc(slots, sizeof(int)),
        .starts = calloc(shape->experts + 1, sizeof(int)),
    };
    if (!routing->ids || !routing->map || !routing->local_ids || !routing->weights ||
        !routing->sorted_slots || !routing->starts)
        return false;
    unsigned short seed[3] = {0x330e, (unsigned short)kind, 0x5eed};
    for (int slot = 0; slot < slots; slot += shape->topk)
        route_token(shape, kind, seed, routing->ids + slot, routing->weights + slot);
    for (int slot = SKIP_EVERY - 1; kind == GT_ROUTING_SKEWED && slot < slots; slot += SKIP_EVERY)
        routing->ids[slot] = -1;
    map_experts(routing, shape);
    sort_slots(routing, slots, shape->experts);
    return true;
}

void gt_routing_free(gt_routing *routing)
{
    free(routing->ids);
    free(routing->map);
    free(routing->local_ids);
    free(routing->weights);
    free(routing->sorted_slots);
    free(routing->starts);
}
