/* A table of n=64, 128 and 256, in which tile=2 is the faster at n=128 alone. */
#include "tests/unit/suite.h"
#include "tests/unit/tune/sim.h"

#include <stdio.h>

#include "schema/util/text.h"

/* The time of tile=2 over that of the default. */
typedef struct {
    const char *match;
    double below; /* at n=112 */
    double own;
    double above; /* at n=160 */
    bool promoted;
    const char *wrong_below; /* a config, or NULL */
} terrain;

static const terrain TERRAINS[] = {
    {"nearest", 1.3, 0.97, 0.97, false, NULL},
    {"nearest", 0.97, 0.97, 1.3, false, NULL},
    {"nearest", 1.01, 0.97, 1.01, true, NULL},
    {"nearest", 1.15, 0.7, 1.15, true, NULL},
    {"ceil", 1, 0.97, 1.3, true, NULL},
    /* The mean is good, but one side loses more than the duel has gained. */
    {"nearest", 1.2, 0.92, 0.85, false, NULL},
    {"nearest", 0.85, 0.92, 1.2, false, NULL},
    {"nearest", 1.03, 0.98, 0.85, true, NULL},
    /* Neither side loses more than the duel has gained, but the mean does. */
    {"nearest", 1.22, 0.8, 1.22, false, NULL},
};

static double time_us(sim *r, const gt_shape *shape, const gt_config *config)
{
    const terrain *t = r->context;
    int64_t n = gt_fields_int(shape, "n", 0);
    double ratio = n == 112 ? t->below : n == 128 ? t->own : n == 160 ? t->above : 1.1;
    return (double)n * (sim_is(config, "tile=2") ? ratio : 1);
}

static sim *table_on(const terrain *t, const char *shapes, uint64_t seed)
{
    char manifest[256];
    snprintf(manifest, sizeof manifest,
             "{'name': 'table', 'runner': ['x'], 'device': 'cpu', 'params': {'tile': {'values':"
             " [1, 2]}}, 'shape': {'n': {'match': '%s', 'sweep': [64, 128, 256]}}}",
             t->match);
    sim *r = sim_new(manifest, shapes, "tile=1");
    r->time_us = time_us;
    r->context = (void *)t;
    r->noise = 0.004;
    r->outlier_rate = 0.02;
    r->random.seed = seed;
    return r;
}

START_TEST(a_gain_must_outweigh_the_losses_beside_it)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        sim *r = table_on(&TERRAINS[_i], "n=64,n=128,n=256", seed);
        sim_run(r);
        ck_assert(sim_is(&r->verdicts[1].winner, TERRAINS[_i].promoted ? "tile=2" : "tile=1"));
        sim_free(r);
    }
}
END_TEST

START_TEST(a_lone_shape_has_the_sweeps_neighbours_and_the_note_names_the_loss)
{
    sim *r = table_on(&TERRAINS[0], "n=128", 1);
    r->noise = r->outlier_rate = 0;
    sim_run(r);
    ck_assert_int_eq(r->verdicts[0].outcome, GT_OUTCOME_DEFAULT);
    ck_assert_str_eq(r->verdicts[0].note,
                     "a faster config was not taken: it would also serve n=112, 30% slower");
    sim_free(r);
}
END_TEST

static gt_why fails_below(sim *r, sim_request request, const gt_shape *shape,
                          const gt_config *config)
{
    const terrain *t = r->context;
    bool guilty = request == SIM_CHECK && sim_is(shape, "n=112") && sim_is(config, t->wrong_below);
    return guilty ? GT_WHY_WRONG : GT_WHY_NONE;
}

START_TEST(only_the_challengers_failure_at_a_flank_counts_against_it)
{
    bool challenger_fails = _i;
    terrain t = TERRAINS[2];
    t.wrong_below = challenger_fails ? "tile=2" : "tile=1";
    sim *r = table_on(&t, "n=128", 1);
    r->fault = fails_below;
    sim_run(r);
    ck_assert(sim_is(&r->verdicts[0].winner, challenger_fails ? "tile=1" : "tile=2"));
    sim_free(r);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("flanks");
    TCase *tests = tcase_create("flanks");
    tcase_add_loop_test(tests, a_gain_must_outweigh_the_losses_beside_it, 0, GT_COUNT(TERRAINS));
    tcase_add_test(tests, a_lone_shape_has_the_sweeps_neighbours_and_the_note_names_the_loss);
    tcase_add_loop_test(tests, only_the_challengers_failure_at_a_flank_counts_against_it, 0, 2);
    suite_add_tcase(suite, tests);
    return suite;
}
