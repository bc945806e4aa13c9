/* GPUs that the daemon keeps for this command. They lapse unless they are renewed. */
#pragma once

#include "client/tunectl/cli/session.h"

/* {0} is none. */
typedef struct {
    cJSON *state; /* the daemon's latest answer */
    bool tuning;  /* applications of this user may have jobs there */
} gt_reserved_gpus;

/* Waits for them. Release them even on failure. */
gt_exit gt_reserve_gpus(gt_session *session, int count, gt_reserved_gpus *gpus);
gt_exit gt_renew_gpus(gt_session *session, gt_reserved_gpus *gpus);
/* To forbid it is to wait until a job that runs there has left. */
gt_exit gt_allow_tuning(gt_session *session, gt_reserved_gpus *gpus, bool allowed);
void gt_release_gpus(gt_session *session, gt_reserved_gpus *gpus);
