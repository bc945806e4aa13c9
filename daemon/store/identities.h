/* What decides whether an op's winners are current, beside the hello. */
#pragma once

#include "daemon/store/store.h"

/* Leaves `*regime` alone unless a user has chosen one for the op. */
bool gt_store_chosen_regime(gt_store *store, const char *op, gt_regime *regime, gt_error *error);
/* It takes effect when the op is defined with it. */
bool gt_store_choose_regime(gt_store *store, const char *op, gt_regime regime, gt_error *error);

/* Keeps `stamp` for the op. `*changed` is whether another one was kept before. */
bool gt_store_note_installation(gt_store *store, const char *op, const char *stamp, bool *changed,
                                gt_error *error);

/* The op's target on one of this node's devices; "" if it has none there. */
bool gt_store_device_target(gt_store *store, const char *op, const char *device,
                            char target[GT_LABEL_SIZE], gt_error *error);
