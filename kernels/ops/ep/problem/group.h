/* The runner's group of ranks: their memory, on one GPU or one each, and their seeded routing. */
#pragma once

#include "kernels/harness/peers.h"
#include "kernels/ops/ep/launch.h"
#include "kernels/ops/ep/settings.h"
#include "kernels/ops/fused_moe/problem/routing.h"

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
gt_why gt_ep_group_make(gt_ep_group *group, gt_harness *harness, gt_error *error);

/* The rank's harness, with its context current. */
static inline gt_harness *gt_ep_enter(const gt_ep_group *group, const gt_harness *harness, int rank)
{
    return gt_harness_enter(harness, group->shape.loopback ? 0 : rank);
}

/* Queues the plan on every rank. It need not be loaded. */
gt_why gt_ep_group_launch(const gt_ep_group *group, gt_harness *harness, const gt_plan *plan,
                          gt_routing_kind kind, gt_error *error);
