#pragma once

/* Scripts depend on these numbers. */
typedef enum {
    GT_EXIT_DONE = 0,
    GT_EXIT_FAILED = 1,
    GT_EXIT_BAD_INPUT = 2,
    GT_EXIT_NO_WINNER = 3,
    GT_EXIT_NO_DAEMON = 4,
    GT_EXIT_REGRESSION = 5,
} gt_exit;
