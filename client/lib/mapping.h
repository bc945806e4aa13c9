/* Follows the snapshot from file to file, under readers that take no lock.
 *
 * Nothing is unmapped before the handle closes. A new file is mapped over the one before last, and
 * then `epoch` rises. So a reader's addresses always stay readable, and one that finds the epoch
 * unchanged after reading has read a single file. One that does not, starts again. */
#pragma once

#include <limits.h>
#include <sys/types.h>
#include <time.h>

#include "schema/snapshot.h"

enum { GT_VIEW_SIZES = GT_SNAPSHOT_MAX_LOG2 - GT_SNAPSHOT_MIN_LOG2 + 1 };

#define GT_NOT_FROZEN UINT64_MAX

/* Readable memory that starts with a gt_snapshot_header. Its contents cannot be trusted. */
typedef struct {
    const unsigned char *base;
    size_t size;
} gt_snapshot_view;

typedef struct {
    _Atomic uint32_t epoch;
    _Atomic(const gt_snapshot_view *) current[2]; /* by the epoch's lowest bit */
    _Atomic uint64_t frozen_at;                   /* the highest generation to serve */
    _Atomic time_t checked_second;
    _Atomic uint64_t checked_state;
    _Atomic pid_t owner; /* who may use the rest; a pid, so that a forked child can take over */
    dev_t device;
    ino_t inode;
    gt_snapshot_view views[2][GT_VIEW_SIZES];
    char path[PATH_MAX];
} gt_mapping;

/* `mapping` is zeroed, apart from its path. */
void gt_mapping_start(gt_mapping *mapping);
void gt_mapping_close(gt_mapping *mapping);

/* Looks for a newer file, unless frozen. */
void gt_mapping_refresh(gt_mapping *mapping);

void gt_mapping_freeze(gt_mapping *mapping);
void gt_mapping_thaw(gt_mapping *mapping);

/* As gt_mapping_refresh, but without waiting for another thread, and only once a second or when
 * the file has just been superseded. True if the epoch rose. */
bool gt_mapping_poll(gt_mapping *mapping, uint64_t state);

/* What a reader works from. */
typedef struct {
    gt_snapshot_view view;
    uint64_t state;
    uint64_t generation; /* 0 if there is no snapshot */
    uint32_t epoch;
} gt_reading;

static inline bool gt_state_known(uint64_t state)
{
    return state == GT_SNAPSHOT_LIVE || state == GT_SNAPSHOT_REPLACING ||
           state == GT_SNAPSHOT_SUPERSEDED;
}

static inline gt_reading gt_reading_start(gt_mapping *mapping)
{
    gt_reading reading = {.epoch = atomic_load_explicit(&mapping->epoch, memory_order_acquire)};
    reading.view =
        *atomic_load_explicit(&mapping->current[reading.epoch & 1], memory_order_acquire);
    const gt_snapshot_header *header = (const gt_snapshot_header *)reading.view.base;
    reading.state = atomic_load_explicit(&header->state, memory_order_acquire);
    uint64_t newest = atomic_load_explicit(&header->generation, memory_order_acquire);
    uint64_t limit = atomic_load_explicit(&mapping->frozen_at, memory_order_relaxed);
    reading.generation = newest < limit ? newest : limit;
    return reading;
}

/* Whether everything read since gt_reading_start came from one file. */
static inline bool gt_reading_holds(gt_mapping *mapping, const gt_reading *reading)
{
#ifdef __SANITIZE_THREAD__ /* which has no fences */
    atomic_signal_fence(memory_order_acquire);
#else
    atomic_thread_fence(memory_order_acquire);
#endif
    return atomic_load_explicit(&mapping->epoch, memory_order_relaxed) == reading->epoch;
}
