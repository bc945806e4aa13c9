/* What a request for `bench` has beside that for `tune`. Runs on the store's thread. */
#pragma once

#include "daemon/server/methods/methods.h"

/* Reads the tags and the target. Fills an empty `shapes` with those of the op's winners. */
bool gt_bench_read(gt_request *request, const gt_entry *entry, gt_job_options *options,
                   gt_shape_list *shapes);
