#include "schema/choices.h"

#include <limits.h>
#include <string.h>

#include "schema/util/integers.h"
#include "schema/util/text.h"

enum { LONGEST = 63 };

/* Insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static int edit_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, LONGEST + 1);
    size_t columns = strnlen(b, LONGEST + 1);
    if (rows > LONGEST || columns > LONGEST)
        return INT_MAX;
    int cost[LONGEST + 1][LONGEST + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            int best = (int)(i + j);
            if (i > 0 && j > 0)
                best = (int)gt_smaller(gt_smaller(cost[i - 1][j], cost[i][j - 1]) + 1,
                                       cost[i - 1][j - 1] +
                                           (gt_lower(a[i - 1]) != gt_lower(b[j - 1])));
            if (i > 1 && j > 1 && gt_lower(a[i - 1]) == gt_lower(b[j - 2]) &&
                gt_lower(a[i - 2]) == gt_lower(b[j - 1]))
                best = (int)gt_smaller(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    return cost[rows][columns];
}

void gt_choices_offer(gt_choices *choices, const char *name)
{
    size_t length = strlen(name);
    bool fits = strlen(choices->listed) + length + 2 < sizeof choices->listed;
    if (choices->listed_count == choices->count++ && fits)
        gt_append(choices->listed, sizeof choices->listed, "%s%s",
                  choices->listed_count++ ? ", " : "", name);
    int distance = choices->typed ? edit_distance(choices->typed, name) : INT_MAX;
    int slips = (length >= 3) + (length >= 8);
    if (distance <= slips && (!*choices->nearest || distance < choices->nearest_distance)) {
        gt_copy(choices->nearest, sizeof choices->nearest, name);
        choices->nearest_distance = distance;
    }
}

const char *gt_choices_advice(gt_choices *choices)
{
    char *out = choices->advice;
    size_t size = sizeof choices->advice;
    *out = '\0';
    if (*choices->nearest)
        gt_append(out, size, "did you mean '%s'? ", choices->nearest);
    gt_append(out, size, "%s: %s", *out ? "Accepted" : "accepted",
              choices->count ? choices->listed : "none");
    if (choices->count > choices->listed_count)
        gt_append(out, size, " and %d more", choices->count - choices->listed_count);
    return out;
}
