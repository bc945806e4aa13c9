/* For messages about an unknown name: what would be accepted, and what was probably meant. */
#pragma once

#include <stddef.h>

/* Start with {.typed = NAME}, then offer each valid name. */
typedef struct {
    const char *typed;
    int count;
    int listed_count;
    char listed[400];
    char nearest[64]; /* "" unless a name is close enough to be a slip of the hand */
    int nearest_distance;
    char advice[512];
} gt_choices;

void gt_choices_offer(gt_choices *choices, const char *name);

/* "did you mean 'b'? Accepted: a, b, c", or "accepted: a, b, c". Lives in `choices`. */
const char *gt_choices_advice(gt_choices *choices);
