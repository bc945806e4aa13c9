/* The runner's group of ranks: their memory, on one GPU or one each, and their seeded routing. */
#pragma once

#include "kernels/ops/ep/launch.h"
#include "kernels/ops/ep/settings.h"
#include "kernels/ops/fused_moe/problem/routing.h"
#include "kernels/runner/cuda/rig.h"

/* All ranks' operands under one kind of routing. */
typedef struct {
    gputune_ep_args args[GPUTUNE_EP_MAX_RANKS];
    /* The host's own routing. */
    void *expected_slots[GPUTUNE_EP_MAX_RANKS];
    int expected_rows[GPUTUNE_EP_MAX_RANKS];
} gt_ep_case;

typedef struct {
    gt_ep_shape shape;
    gputune_ep_group table;
    gt_ep_case cases[GT_ROUTING_KINDS];
    void *expected_output[GPUTUNE_EP_MAX_RANKS]; /* combine: fp32 */
    void *passed[GPUTUNE_EP_MAX_RANKS];          /* a counter */
} gt_ep_group;

/* Set `shape` first. */
gt_why gt_ep_group_make(gt_ep_group *group, gt_rig *rig, gt_error *error);

/* The rank's rig, with its context current. */
static inline gt_rig *gt_ep_enter(const gt_ep_group *group, const gt_rig *rig, int rank)
{
    return gt_rig_enter(rig, group->shape.loopback ? 0 : rank);
}

/* Queues the plan on every rank. It need not be loaded. */
gt_why gt_ep_group_launch(const gt_ep_group *group, gt_rig *rig, const gt_plan *plan,
                          gt_routing_kind kind, gt_error *error);
