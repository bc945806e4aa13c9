/* Host memory that the timing kernels share with timer.c. Both C and CUDA read this. */
#pragma once

enum { GT_TIMER_BATCH = 16 };

typedef struct {
    int released;                       /* the host has queued the whole batch */
    int gave_up;                        /* the hold ended first */
    float clock_mhz[GT_TIMER_BATCH][2]; /* before and after each sample */
} gt_timer_state;
