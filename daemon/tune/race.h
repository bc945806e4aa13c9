/* Picks one challenger from the search's leaders. Their trials were taken at different times and
 * flatter the lucky, so they are timed again side by side, and the slower half drops out of each
 * heat. */
#pragma once

#include "daemon/tune/core/random.h"
#include "daemon/tune/core/types.h"

enum { GT_MAX_ENTRANTS = 8 };

typedef struct {
    int config;
    double log_times[GT_MAX_SAMPLES]; /* one for each lap; NAN if disturbed */
} gt_entrant;

typedef struct {
    gt_entrant entrants[GT_MAX_ENTRANTS]; /* best first */
    int count;                            /* the race is over at 1 */
    int laps;
    int order[GT_MAX_MEASURE]; /* the entrant behind each entry of the current heat */
    int order_count;
} gt_race;

/* `configs` come best first. */
void gt_race_start(gt_race *race, const int *configs, int count);
/* Writes the configs of the next measure request and returns their number. */
int gt_race_plan(gt_race *race, gt_random *random, int configs[GT_MAX_MEASURE]);
void gt_race_record(gt_race *race, const gt_reply *reply);
