/* SIGTERM and SIGINT, with a deadline that holds whatever the other threads are stuck in. */
#pragma once

#include "schema/util/error.h"

/* Call before any other thread starts. `*fd` becomes readable when a signal has come, and stays
 * open for the life of the process. The process ends within two seconds of that. */
bool gt_stop_signal_watch(int *fd, gt_error *error);
