/* Reads the ops' folders again on SIGHUP. If a folder or the store fails, the ops stay as they
 * were. A process has one set of signal handlers, so this module has one state. */
#pragma once

#include "daemon/queue/queue.h"

/* `queue` must be open by the time the loop runs. */
void gt_reload_start(uv_loop_t *loop, gt_queue *queue);
void gt_reload_stop(void);

/* Call it before each request. libuv hands out signals after sockets, and then
 * `kill -HUP; tunectl tune` could still meet the old ops. */
void gt_reload_if_asked(void);
/* Whether the catalog is about to change. */
bool gt_reload_pending(void);
