/* Finds and verifies records in a snapshot that may hold anything, and may change under us. */
#pragma once

#include <string.h>

#include "client/lib/mapping.h"

/* Bytes that lie within a view. */
typedef struct {
    const unsigned char *at;
    size_t size;
} gt_span;

static inline bool gt_view_has(gt_snapshot_view view, uint64_t offset, uint64_t size)
{
    return offset + size <= view.size;
}

/* Copies once, so that a value that was checked is the value that is used. */
static inline void gt_fetch(void *out, const void *shared, size_t size)
{
    memcpy(out, shared, size);
    atomic_signal_fence(memory_order_seq_cst);
}

/* The offset of the intact record with this key, or 0. `data` is what follows the key. */
uint32_t gt_find_named(gt_snapshot_view view, const char *key, gt_span *data);

/* The offset of the table's version that `generation` sees, or 0 unless it and all its configs
 * are intact. */
uint32_t gt_find_version(gt_snapshot_view view, uint32_t table, uint64_t generation);

/* Takes a NUL-terminated string from the front. False if there is none that fits. */
bool gt_span_string(gt_span *span, char *out, size_t size);
