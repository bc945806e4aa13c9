/* Ctrl-C and the like: stop the private daemon, say what became of the job, die of the signal. */
#pragma once

#include "client/tunectl/cli/private_daemon.h"

/* `daemon` must outlive the guard, which NULL lifts. */
void gt_interrupt_guard(gt_private_daemon *daemon);

/* A line for standard error if we are interrupted. NULL takes it back. */
void gt_interrupt_message(const gt_screen *screen, const char *text);
