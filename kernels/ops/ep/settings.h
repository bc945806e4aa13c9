/* A shape and config of ep_dispatch or ep_combine as plain numbers, and which ones can run. */
#pragma once

#include "schema/fields.h"

typedef enum { GT_EP_DISPATCH, GT_EP_COMBINE } gt_ep_phase;

/* With the limit on hidden, this keeps piece indices within 32 bits. The manifests repeat it. */
enum { GT_EP_MAX_TOKENS = 1 << 18 };

typedef struct {
    gt_ep_phase phase;
    int tokens; /* of each rank */
    int hidden;
    int experts;
    int topk;
    int ranks;
    int element_bits;
    bool loopback;
    bool wire_fp8;
} gt_ep_shape;

typedef struct {
    int blocks; /* of each rank */
    int warps;
    int unroll;
    bool overlap;
    bool stream_loads;
    bool stream_stores;
    bool push; /* combine only */
} gt_ep_config;

bool gt_ep_read_shape(gt_ep_phase phase, const gt_shape *fields, gt_ep_shape *shape,
                      gt_error *error);
bool gt_ep_read_config(const gt_ep_shape *shape, const gt_config *fields, gt_ep_config *config,
                       gt_error *error);
void gt_ep_write_config(gt_ep_phase phase, const gt_ep_config *config, gt_config *fields);

/* The most that the registers hold. */
int gt_ep_max_unroll(const gt_ep_shape *shape);

static inline int gt_ep_row_bytes(const gt_ep_shape *shape)
{
    return shape->hidden * shape->element_bits / 8;
}

/* How many pieces (pieces.cuh) one rank's tokens make. */
static inline int gt_ep_pieces(const gt_ep_shape *shape, int tokens, int unroll)
{
    return tokens * ((gt_ep_row_bytes(shape) + 512 * unroll - 1) / (512 * unroll));
}
