/* What a request for `challenge` has beside that for `tune`. Runs on the store's thread. */
#pragma once

#include "daemon/server/methods/methods.h"

/* Reads the target, and into `config` the operator's, which must fit each shape. `options` points
 * to it afterwards. */
bool gt_challenge_read(gt_request *request, const gt_entry *entry, const gt_shape_list *shapes,
                       gt_config *config, gt_job_options *options);
