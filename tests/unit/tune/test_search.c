#include "daemon/tune/search/covariance.h"
#include "daemon/tune/search/odds.h"
#include "daemon/tune/search/plateau.h"
#include "daemon/tune/state.h"
#include "schema/util/text.h"
#include "tests/unit/suite.h"
#include "tests/unit/tune/bowl.h"

#include <math.h>
#include <string.h>

#define ONE_AXIS "'name': 'toy', 'runner': ['x'], 'device': 'cpu', 'shape': {'n': {}},"
#define TEN_VALUES "'values': [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]"

/* Parameters p0, p1 and so on with ten values each, all 1 by default. */
static sim *grid_new(int params, int groups, const char *shapes)
{
    char manifest[4096] = "{'name': 'grid', 'runner': ['x'], 'device': 'cpu', 'shape': "
                          "{'n': {'match': 'ceil', 'sweep': [1], 'runtime': true}}, 'params': {";
    char start[512] = "";
    for (int i = 0; i < params; i++) {
        gt_append(manifest, sizeof manifest, "'p%d': {'group': 'g%d', " TEN_VALUES "}%s", i,
                  i % groups, i + 1 < params ? "," : "}}");
        gt_append(start, sizeof start, "p%d=1 ", i);
    }
    sim *r = sim_new(manifest, shapes, start);
    r->noise = 0.004;
    return r;
}

/* Each parameter has its own best value, and 100 us is the optimum. */
static double valley_us(sim *r, const gt_shape *shape, const gt_config *config)
{
    (void)r, (void)shape;
    double time_us = 100;
    for (int i = 0; i < config->count; i++)
        time_us += pow((double)config->items[i].value.number - (2 + i * 3 % 8), 2) / 2;
    return time_us;
}

static double served_us(sim *r, int shape)
{
    return r->time_us(r, &r->shapes[shape], &r->verdicts[shape].winner);
}

START_TEST(searches_a_trillion_points)
{
    sim *r = grid_new(12, 1, "n=1");
    r->time_us = valley_us;
    r->options = (gt_tune_options){.seed = (uint64_t)_i, .trials = 200};
    sim_run(r);
    ck_assert_double_gt(valley_us(r, NULL, &r->default_config), 200);
    ck_assert_double_lt(served_us(r, 0), 103);
    sim_free(r);
}
END_TEST

START_TEST(groups_are_searched_side_by_side)
{
    double totals[2] = {0};
    for (int run = 0; run < 40; run++) {
        sim *r = grid_new(12, run % 2 ? 4 : 1, "n=1");
        r->time_us = valley_us;
        r->options = (gt_tune_options){.seed = (uint64_t)run, .trials = 60, .compile_workers = 1};
        sim_run(r);
        totals[run % 2] += served_us(r, 0);
        sim_free(r);
    }
    ck_assert_double_lt(totals[1], totals[0]);
}
END_TEST

START_TEST(a_mix_of_built_groups_needs_no_build)
{
    sim *r = grid_new(2, 2, "n=1,n=2");
    r->time_us = valley_us;
    r->options = (gt_tune_options){.trials = 1000, .compile_workers = 1 + 3 * _i};
    sim_run(r);
    ck_assert_int_eq(r->counted_trials, 2 * 10 * 10);
    ck_assert_int_le(r->compiles, 10 + 10);
    sim_free(r);
}
END_TEST

START_TEST(shapes_share_configs_and_fit_steps)
{
    sim *r = grid_new(5, 1, "n=1,n=2,n=4,n=8,n=16,n=32,n=64,n=128,n=256,n=512");
    r->time_us = valley_us;
    r->options = (gt_tune_options){.trials = 200, .compile_workers = 1 + 3 * _i};
    sim_run(r);
    ck_assert_uint_le(r->configs.count, 65);
    for (int i = 0; i < r->shape_count; i++)
        ck_assert_double_lt(served_us(r, i), 103);
    sim_free(r);
}
END_TEST

/* p0 always matters. p1 is slow at 1, and the same at all other values. */
static double shelf_us(sim *r, const gt_shape *shape, const gt_config *config)
{
    (void)r, (void)shape;
    return 100 + 10 * (double)config->items[0].value.number +
           50 * (config->items[1].value.number == 1);
}

START_TEST(a_plateau_is_noticed_and_ends_at_its_cliff)
{
    sim *r = grid_new(2, 1, "n=1");
    r->time_us = shelf_us;
    const char *seeds[] = {"p0=1 p1=2", "p0=1 p1=3", "p0=1 p1=4", "p0=2 p1=1"};
    for (; r->seed_count < 4; r->seed_count++)
        sim_parse(seeds[r->seed_count], &r->seeds[r->seed_count]);
    r->noise = 0;
    r->options.trials = 5;
    sim_run(r);

    static gt_surrogate model;
    static gt_plateau plateau;
    model = (gt_surrogate){.ledger = &r->tuner->ledger, .shape_count = 1};
    gt_plateau_survey(&plateau, &model);
    const gt_space *space = &model.ledger->space;
    ck_assert_double_gt(gt_plateau_sameness(&plateau, space, &(gt_point){{0, 7}}), 0.25);
    ck_assert_double_eq(gt_plateau_sameness(&plateau, space, &(gt_point){{1, 7}}), 0);
    ck_assert_double_eq(gt_plateau_sameness(&plateau, space, &(gt_point){{4, 2}}), 0);
    sim_free(r);
}
END_TEST

START_TEST(learns_from_an_earlier_job)
{
    sim *earlier = grid_new(6, 1, "n=8");
    earlier->time_us = valley_us;
    sim_run(earlier);
    sim *r = grid_new(6, 1, "n=16");
    r->time_us = valley_us;
    r->options.trials = 6;
    sim_start(r);
    for (int i = 0; i < earlier->trial_count; i++)
        gt_tuner_know_history(r->tuner, &earlier->shapes[0], &earlier->trials[i].config,
                              GT_WHY_NONE, 3 * earlier->trials[i].timing.median_us);
    sim_run(r);
    ck_assert_double_lt(served_us(r, 0), 103);
    sim_free(earlier);
    sim_free(r);
}
END_TEST

static gt_why refuses_odd_sums(sim *r, sim_request request, const gt_shape *shape,
                               const gt_config *config)
{
    (void)r, (void)request, (void)shape;
    bool odd = config && (config->items[0].value.number + config->items[1].value.number) % 2;
    return odd ? GT_WHY_INVALID : GT_WHY_NONE;
}

START_TEST(keeps_the_workers_busy)
{
    sim *r = grid_new(6, 1, _i / 2 ? "n=1,n=8,n=64,n=512" : "n=1");
    r->time_us = valley_us;
    r->fault = _i % 2 ? refuses_odd_sums : NULL;
    r->options = (gt_tune_options){.trials = _i / 2 ? 300 : 150, .compile_workers = 8};
    sim_run(r);
    ck_assert_int_eq(r->counted_trials, r->options.trials);
    ck_assert_double_gt(r->compiling_s / r->now_s, (r->fault ? 0.5 : 0.65) * 8);
    sim_free(r);
}
END_TEST

START_TEST(learns_where_resources_run_out)
{
    sim *r = grid_new(4, 2, "n=1");
    gt_space space;
    gt_space_init(&space, r->op);
    gt_odds odds = {.space = &space};
    int right = 0;
    for (int i = 0; i < 300; i++) {
        gt_point point = gt_space_random(&space, &r->random);
        bool fits = point.levels[0] + point.levels[2] < 11;
        right += i >= 100 && (gt_odds_of_passing(&odds, &point) > 0.5) == fits;
        gt_odds_learn(&odds, &point, fits);
    }
    ck_assert_int_gt(right, 180);
    gt_odds_free(&odds);
    gt_space_free(&space);
    sim_free(r);
}
END_TEST

START_TEST(covariance_slopes_match_differences)
{
    sim *r = grid_new(4, 2, "n=1");
    gt_space space;
    gt_space_init(&space, r->op);
    static gt_covariance covariance;
    static gt_feature_matrix rows;
    gt_covariance_init(&covariance, &space);
    gt_strategy strategy = gt_strategy_for(0, 0);
    gt_covariance_expect(&covariance, &strategy);
    gt_feature_vector place;
    gt_covariance_place(&covariance, &(gt_point){{1, 5, 2, 9}}, &place);
    for (int i = 0; i < covariance.feature_count; i++)
        rows.values[i][0] = place.values[i];
    gt_covariance_place(&covariance, &(gt_point){{4, 5, 0, 3}}, &place);
    gt_links links = {.distances = {1.5F}, .same = {1}};
    gt_comparison comparison = {&place, &links, &rows, 0, 1};

    double slopes[GT_MAX_SETTINGS] = {0};
    for (int setting = covariance.setting_count - 1; setting >= 0; setting--) {
        static const double shifts[] = {0.01, -0.01, 0};
        double original = covariance.settings[setting];
        float values[3];
        for (int i = 0; i < 3; i++) {
            covariance.settings[setting] = original * exp(shifts[i]);
            for (int term = 0; term < GT_TERMS; term++)
                links.heights[term][0] = (float)gt_covariance_height(&covariance, term, 1.5);
            gt_covariance_compare(&covariance, &comparison, &values[i]);
        }
        memset(slopes, 0, sizeof slopes);
        gt_covariance_slopes(&covariance, &comparison, (float[]){1}, slopes);
        ck_assert_double_eq_tol(slopes[setting], (values[0] - values[1]) / 0.02, 1e-4);
    }
    gt_space_free(&space);
    sim_free(r);
}
END_TEST

static double best_at_256_and_1(sim *r, const gt_shape *shape, const gt_config *config)
{
    (void)r, (void)shape;
    return 100 + 10 * fabs(log2((double)gt_fields_int(config, "block", 0)) - 8) +
           10 * (double)gt_fields_int(config, "stages", 0);
}

START_TEST(grows_past_an_edge_and_says_so)
{
    static const char *const cases[][3] = {
        {"'grow': 'double', 'max': 4096", "block=256 stages=1",
         "block=256 grew past the listed values; "},
        {"'grow': 'double', 'max': 200", "block=128 stages=1",
         "block=128 grew past the listed values and rests on max; "},
        {"'grow': 'double', 'max': 64", "block=64 stages=1", "block=64 rests on max; "},
        {"'grow': 'step', 'max': 96", "block=96 stages=1",
         "block=96 grew past the listed values and rests on max; "},
        {"'runtime': true", "block=64 stages=1", ""},
    };
    char text[512] = "";
    gt_append(text, sizeof text,
              "{" ONE_AXIS "'params': {'block': {'values': [16, 32, 64], %s},"
              " 'stages': {'values': [3, 4], 'grow': 'step'}}}",
              cases[_i / 2][0]);
    sim *r = sim_new(text, "n=1,n=2", "block=32 stages=4");
    r->time_us = best_at_256_and_1;
    r->options.compile_workers = 4 * (_i % 2);
    sim_run(r);
    text[0] = '\0';
    gt_append(text, sizeof text, "%sstages=1 grew past the listed values and rests on min",
              cases[_i / 2][2]);
    for (int i = 0; i < 2; i++) {
        ck_assert(sim_is(&r->verdicts[i].winner, cases[_i / 2][1]));
        ck_assert_str_eq(r->verdicts[i].note, text);
    }
    sim_free(r);
}
END_TEST

START_TEST(growth_stops_short_of_overflow)
{
    sim *r = sim_new("{" ONE_AXIS "'params': {"
                     "'a': {'values': [0, 4611686018427387904], 'grow': 'double',"
                     "      'max': 9223372036854775807},"
                     "'b': {'values': [-9000000000000000000, 9000000000000000000], 'grow': 'step'},"
                     "'c': {'values': [5], 'grow': 'double', 'min': 0, 'max': 20}}}",
                     "n=1", "");
    gt_space space;
    gt_space_init(&space, r->op);
    ck_assert_int_eq(space.ladders[0].count, 2);
    ck_assert_int_eq(space.ladders[1].count, 2);
    ck_assert_int_eq(space.ladders[2].count, 6); /* 0, 1, 2, 5, 10, 20 */
    gt_space_free(&space);
    sim_free(r);
}
END_TEST

START_TEST(an_op_without_choices_gets_its_default)
{
    sim *r = sim_new("{" ONE_AXIS "'params': {'a': {'values': [1]}}}", "n=1,n=2", "a=1");
    r->time_us = valley_us;
    sim_run(r);
    ck_assert_int_eq(r->trial_count, 2);
    ck_assert_int_eq(r->verdicts[1].outcome, GT_OUTCOME_DEFAULT);
    sim_free(r);
}
END_TEST

static gt_why best_is_wrong_somewhere(sim *r, sim_request request, const gt_shape *shape,
                                      const gt_config *config)
{
    int64_t n = gt_fields_int(shape, "n", 0);
    bool there = *(const int *)r->context ? n % 2 && n > 1 : n == 1;
    return request == SIM_CHECK && there && sim_is(config, BOWL_BEST) ? GT_WHY_WRONG : GT_WHY_NONE;
}

START_TEST(a_config_wrong_at_one_or_an_odd_value_is_not_promoted)
{
    sim *r = bowl_new(BOWL_TABLE, 1);
    r->fault = best_is_wrong_somewhere;
    r->context = &_i;
    sim_run(r);
    for (int i = 0; i < r->shape_count; i++) {
        ck_assert_int_eq(r->verdicts[i].outcome, GT_OUTCOME_REPLACED);
        ck_assert(!sim_is(&r->verdicts[i].winner, BOWL_BEST));
    }
    ck_assert_str_eq(r->verdicts[0].note, _i ? "at n=63 a faster config failed (wrong): made up"
                                             : "at n=1 a faster config failed (wrong): made up");
    sim_free(r);
}
END_TEST

static gt_why refuses_odd_shapes(sim *r, sim_request request, const gt_shape *shape,
                                 const gt_config *config)
{
    (void)r, (void)config;
    bool odd = gt_fields_int(shape, "n", 0) % 2;
    return request == SIM_PREPARE && odd ? GT_WHY_INVALID : GT_WHY_NONE;
}

START_TEST(a_probe_that_cannot_be_prepared_is_noted)
{
    sim *r = bowl_new("n=4", 1);
    r->fault = refuses_odd_shapes;
    sim_run(r);
    ck_assert(sim_is(&r->verdicts[0].winner, BOWL_BEST));
    ck_assert_str_eq(r->verdicts[0].note, "not checked at n=3, which the runner cannot prepare");
    sim_free(r);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("search");
    TCase *tests = tcase_create("search");
    tcase_add_loop_test(tests, searches_a_trillion_points, 0, 2);
    tcase_add_test(tests, groups_are_searched_side_by_side);
    tcase_add_loop_test(tests, a_mix_of_built_groups_needs_no_build, 0, 2);
    tcase_add_loop_test(tests, shapes_share_configs_and_fit_steps, 0, 2);
    tcase_add_test(tests, a_plateau_is_noticed_and_ends_at_its_cliff);
    tcase_add_test(tests, learns_from_an_earlier_job);
    tcase_add_loop_test(tests, keeps_the_workers_busy, 0, 4);
    tcase_add_test(tests, learns_where_resources_run_out);
    tcase_add_test(tests, covariance_slopes_match_differences);
    tcase_add_loop_test(tests, grows_past_an_edge_and_says_so, 0, 10);
    tcase_add_test(tests, growth_stops_short_of_overflow);
    tcase_add_test(tests, an_op_without_choices_gets_its_default);
    tcase_add_loop_test(tests, a_config_wrong_at_one_or_an_odd_value_is_not_promoted, 0, 2);
    tcase_add_test(tests, a_probe_that_cannot_be_prepared_is_noted);
    suite_add_tcase(suite, tests);
    return suite;
}
