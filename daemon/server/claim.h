/* Takes the state folder and the socket's path for this daemon alone. */
#pragma once

#include "daemon/base/settings.h"

/* {0} holds nothing. */
typedef struct {
    int locks[2];
    int lock_count;
    char *private_folder;
} gt_claim;

/* Creates what is missing, and makes both paths in `settings` absolute. A private daemon without
 * a socket gets one in a temporary folder. `*bad_input` tells a path that can never do from one
 * that is in use. */
bool gt_claim_take(gt_claim *claim, gt_settings *settings, bool *bad_input, gt_error *error);
void gt_claim_release(gt_claim *claim);
