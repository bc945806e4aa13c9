/* Duels under made-up interference, for `./dev bench duel` and the duel's tests. */
#pragma once

#include "daemon/tune/duel.h"

typedef struct {
    const char *name;
    double noise;  /* the deviation of a sample's log time */
    double share;  /* of samples that are slowed at random, */
    int in_seven;  /* or how many in each seven are, */
    double factor; /* and by what factor */
} interference;

typedef struct {
    double gain;        /* of its usual launch: the incumbent's time over its own, less 1 */
    double stall_share; /* of launches that take `stall_factor` times as long */
    double stall_factor;
} duel_rival;

typedef struct {
    double won;     /* the share of duels */
    double samples; /* in one, on average */
} duel_rates;

enum { INTERFERENCE_COUNT = 6 };
extern const interference INTERFERENCES[INTERFERENCE_COUNT]; /* the first is none */

duel_rates run_duels(const interference *node, const duel_rival *rival, bool brief, int count);
