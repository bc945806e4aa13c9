/* The `request` method: tuning that an application asks for. */
#pragma once

#include "client/lib/handle.h"

/* Sends one without waiting for anything. False if the daemon's socket did not take it. */
bool gt_request_miss(const gputune_table *table, int64_t value);

/* As gputune_call. On failure `*reply` is NULL and the job's message says why. */
int gt_call_about(gputune *gt, gputune_job *job, const char *method, const char *params,
                  int timeout_ms, char **reply);
