#include "daemon/gpus/idle_memory.h"

#include <math.h>

/* More than the driver's own bookkeeping, and less than a working CUDA process holds. */
static const double LEAST_PROCESS_BYTES = 256 << 20;
static const double SAME_WITHIN_BYTES = 16 << 20;
/* Readings further apart than this say nothing about the time between them. */
static const double LONGEST_GAP_S = 5;

void gt_idle_memory_watch(gt_idle_memory *idle, const gt_gpu_state *state, double now,
                          double wait_s)
{
    bool unexplained_work = state->computing && state->process_count == 0;
    idle->bytes = unexplained_work ? 0 : fmin(idle->bytes, state->unlisted_bytes);
    if (state->computing || now - idle->seen_at > LONGEST_GAP_S ||
        fabs(state->unlisted_bytes - idle->watched_bytes) > SAME_WITHIN_BYTES) {
        idle->watched_bytes = state->unlisted_bytes;
        idle->watched_since = now;
    } else if (now - idle->watched_since >= wait_s) {
        idle->bytes = state->unlisted_bytes;
    }
    idle->seen_at = now;
}

void gt_idle_memory_add_unlisted(const gt_idle_memory *idle, gt_gpu_state *state)
{
    double bytes = state->unlisted_bytes - idle->bytes;
    if (bytes < LEAST_PROCESS_BYTES || state->process_count == GT_MAX_GPU_PROCESSES)
        return;
    state->processes[state->process_count] = GT_UNLISTED_PID;
    state->process_bytes[state->process_count++] = bytes;
}
