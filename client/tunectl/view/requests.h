/* What applications have asked for. */
#pragma once

#include <cJSON.h>

#include "client/tunectl/view/screen.h"

/* `requests` is that member of `status`, and `ops` the reply to `ops`. Prints nothing if it is
 * empty. */
void gt_print_requests(const gt_screen *screen, int indent, const cJSON *requests,
                       const cJSON *ops);
