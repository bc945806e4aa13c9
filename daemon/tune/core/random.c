#include "daemon/tune/core/random.h"

#include "daemon/tune/core/containers.h"

double gt_random_unit(gt_random *random)
{
    return (double)(gt_mix(gt_mix(0, random->seed), random->drawn++) >> 11) * 0x1p-53;
}

int gt_random_below(gt_random *random, int limit)
{
    return (int)(gt_random_unit(random) * limit);
}

void gt_random_shuffle(gt_random *random, int *items, int count)
{
    for (int i = count - 1; i > 0; i--) {
        int other = gt_random_below(random, i + 1);
        int item = items[i];
        items[i] = items[other];
        items[other] = item;
    }
}
