#include "tests/unit/tune/bowl.h"

#include <math.h>
#include <string.h>

static const char MANIFEST[] =
    "{'name': 'bowl', 'runner': ['x'], 'device': 'cpu',"
    " 'shape': {'n': {'match': 'ceil', 'sweep': [4], 'runtime': true}},"
    " 'params': {'a': {'values': [1, 2, 4, 8, 16, 32]}, 'b': {'values': [1, 2, 3, 4, 5, 6]},"
    "            'mode': {'values': ['x', 'y']}},"
    " 'constraints': ['a * b <= 128']}";

double bowl_time_us(sim *r, const gt_shape *shape, const gt_config *config)
{
    (void)r;
    double steps = fabs(log2((double)gt_fields_int(config, "a", 8)) - 3) +
                   fabs((double)gt_fields_int(config, "b", 3) - 3) +
                   (strcmp(gt_fields_text(config, "mode", "x"), "x") != 0);
    return (double)(100 + gt_fields_int(shape, "n", 0)) * (1 + 0.1 * steps);
}

sim *bowl_new(const char *shapes, uint64_t seed)
{
    sim *r = sim_new(MANIFEST, shapes, BOWL_DEFAULT);
    r->time_us = bowl_time_us;
    r->noise = 0.004;
    r->outlier_rate = 0.02;
    r->options.seed = seed;
    r->random.seed = ~seed;
    return r;
}
