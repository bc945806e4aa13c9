/* Learns which configs fail. A config works if each of its groups does, and a group's chance is
 * a logistic regression on the size of each value (resources run out smoothly), on the values
 * themselves, and on pairs of values (as when one must divide another). */
#pragma once

#include "daemon/tune/core/containers.h"
#include "daemon/tune/core/space.h"

enum { GT_ODDS_WEIGHTS = 1 << 14 };

typedef struct {
    gt_point point;
    bool passed;
} gt_example;

/* Start from {.space = S}. */
typedef struct {
    const gt_space *space;
    gt_example *examples;
    int count;
    int failures;
    gt_hash_index passed_parts;
    gt_random random;
    float weights[GT_ODDS_WEIGHTS]; /* by the hash of a feature */
} gt_odds;

void gt_odds_free(gt_odds *odds);
void gt_odds_learn(gt_odds *odds, const gt_point *point, bool passed);
double gt_odds_of_passing(const gt_odds *odds, const gt_point *point);
