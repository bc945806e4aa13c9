/* Whether two sides' samples differ by more than their noise. */
#pragma once

#include <stdbool.h>

enum { GT_MAX_ROUNDS = 20, GT_MAX_REPEATS = 100 };

/* Each round is one start of the engine. Needs two repeats or more. */
typedef struct {
    int rounds, repeats;
    double values[GT_MAX_ROUNDS][GT_MAX_REPEATS];
} gt_side_samples;

typedef struct {
    double mean[2];
    double spread[2]; /* the standard deviation over the mean */
    double noise;     /* half the 95% interval of mean[1] / mean[0], as a share of that ratio */
    bool significant;
} gt_difference;

/* The sides have the same numbers of rounds and repeats. */
gt_difference gt_difference_of(const gt_side_samples sides[2]);
