/* A progress bar on one line of a terminal. On anything else it draws nothing. */
#pragma once

#include "client/tunectl/view/screen.h"

typedef struct {
    const char *label;
    double fraction;
    double seconds_left; /* NAN while unknown */
    const char *detail;  /* cut to fit */
} gt_progress;

void gt_progress_draw(const gt_screen *screen, const gt_progress *progress);
void gt_progress_erase(const gt_screen *screen);
