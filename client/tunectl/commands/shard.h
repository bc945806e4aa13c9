/* --shard I/N: every Nth shape of the request, so that small and large ones are spread evenly. */
#pragma once

#include "client/tunectl/commands/shape_request.h"

gt_exit gt_shape_request_shard(gt_session *session, gt_shape_request *request);
