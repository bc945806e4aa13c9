/* Gives the free devices to the jobs that wait for them. */
#pragma once

#include "daemon/queue/lifecycle.h"

/* Starts what can start, and says of the other jobs what they wait for. Sets `wants_reading` if
 * one waits for a new reading of the devices. */
void gt_queue_place(gt_queue *queue);
