#include "client/tunectl/compare/difference.h"

#include <math.h>

#include "schema/util/text.h"

/* Student's t for a two-sided 95% interval, at 2 * (count - 1) degrees of freedom. */
static double student_t(int count)
{
    static const double from_two[] = {4.303, 2.776, 2.447, 2.306, 2.228,
                                      2.179, 2.145, 2.120, 2.101};
    int last = GT_COUNT(from_two) - 1;
    int index = count > 2 ? count - 2 : 0;
    return from_two[index < last ? index : last];
}

static double mean_of(const double *values, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += values[i];
    return sum / count;
}

/* Repeats within a start share its luck, such as where the weights lie in memory. So the starts
 * are the independent samples, though their means may also agree by chance. Returns the variance
 * of the mean, over its square. */
static double describe(const gt_side_samples *side, double *mean, double *spread)
{
    double starts[GT_MAX_ROUNDS] = {0};
    for (int round = 0; round < side->rounds; round++)
        starts[round] = mean_of(side->values[round], side->repeats);
    *mean = mean_of(starts, side->rounds);
    double of_starts = 0;
    double of_all = 0;
    for (int round = 0; round < side->rounds; round++) {
        of_starts += pow(starts[round] / *mean - 1, 2);
        for (int repeat = 0; repeat < side->repeats; repeat++)
            of_all += pow(side->values[round][repeat] / *mean - 1, 2);
    }
    int count = side->rounds * side->repeats;
    of_all /= count - 1;
    *spread = sqrt(of_all);
    return fmax(of_all / count,
                side->rounds > 1 ? of_starts / (side->rounds - 1) / side->rounds : 0);
}

gt_difference gt_difference_of(const gt_side_samples sides[2])
{
    gt_difference found = {0};
    double variance = 0;
    for (int side = 0; side < 2; side++)
        variance += describe(&sides[side], &found.mean[side], &found.spread[side]);
    found.noise = student_t(sides->rounds > 1 ? sides->rounds : sides->repeats) * sqrt(variance);
    found.significant = fabs(log(found.mean[1] / found.mean[0])) > found.noise;
    return found;
}
