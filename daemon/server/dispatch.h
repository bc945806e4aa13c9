/* Hands each call to its method. */
#pragma once

#include "daemon/server/methods/call.h"

/* A gt_call_fn; the context is a gt_server. */
void gt_server_dispatch(void *context, gt_call *call);
