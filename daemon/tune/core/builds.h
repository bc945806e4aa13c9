/* The compile-ahead queue. Each group of a config is a piece of code of its own, so a new mix of
 * built pieces needs no build.
 *
 * Workers finish in any order, but the search sees a build's outcome only when it is settled, and
 * builds are settled in the order of asking. That keeps a run repeatable from its seed. */
#pragma once

#include "daemon/tune/core/ledger.h"
#include "daemon/tune/core/types.h"

typedef struct {
    int shape;
    int config;
    bool finished;
    gt_why why; /* only what counts against the config */
    char *message;
} gt_queued_build;

typedef struct {
    const gt_ledger *ledger;
    int workers;
    gt_queued_build *items;
    int count;
    int taken; /* the builds before these two indices */
    int settled;
    gt_hash_index makers; /* from a piece of code to the last build that was asked for it */
    gt_hash_index proven; /* pieces that have run */
} gt_builds;

typedef enum { GT_CODE_READY, GT_CODE_PENDING, GT_CODE_MISSING } gt_code_state;

void gt_builds_free(gt_builds *builds);

int gt_builds_pending(const gt_builds *builds);
/* As far as the search may know. Without workers, all code is ready: the runner compiles it. */
gt_code_state gt_builds_state(const gt_builds *builds, int shape, const gt_point *point);
/* Asks for a build unless others cover the config's pieces. */
void gt_builds_request(gt_builds *builds, int shape, int config);
/* What keeps a config from the runner: a build that is unfinished, or its own that failed. NULL
 * if nothing does. Asks for a build if one is missing. */
const gt_queued_build *gt_builds_obstacle(gt_builds *builds, int shape, int config);
void gt_builds_prove(gt_builds *builds, int shape, int config);
/* Drops the builds that no worker has taken, and settles all. */
void gt_builds_abandon(gt_builds *builds);

bool gt_builds_take(gt_builds *builds, gt_compile *compile);
void gt_builds_finish(gt_builds *builds, int ticket, gt_why why, const char *message);
