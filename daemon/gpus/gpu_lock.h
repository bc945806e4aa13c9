/* Keeps the daemons of a node off each other's GPUs, whoever runs them. The driver's reports are
 * too slow for that: two daemons would both find a GPU idle, and both start.
 *
 * The locks are files in GPUTUNE_LOCK_DIR, or else in /dev/shm. Where such a file can be neither
 * opened nor made, the GPU counts as free. */
#pragma once

#include <stdbool.h>

/* False if another daemon has it. Otherwise pass `*lock` to gt_gpu_unlock later. */
bool gt_gpu_lock(const char *uuid, int *lock);
void gt_gpu_unlock(int lock);
/* By any daemon, this one too. Safe on any thread. */
bool gt_gpu_locked(const char *uuid);
