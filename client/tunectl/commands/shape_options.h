/* "OP [TABLE] AXIS=V[,V...]..." with --shapes, --model and --shard, as a request. */
#pragma once

#include "client/tunectl/commands/shape_request.h"

/* Free `request` even on failure. */
gt_exit gt_shape_request_read(gt_session *session, gt_shape_request *request);
