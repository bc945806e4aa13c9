/* A file in the state folder that only takes up space. Giving it up lets the daemon start, and note
 * that a job has failed, on a disk that is full. A private daemon has none. */
#pragma once

#include "daemon/base/settings.h"

void gt_reserve_spend(const gt_settings *settings);
/* Takes as much of it back as there is room for. */
void gt_reserve_keep(const gt_settings *settings);
