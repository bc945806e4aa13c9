#include "tests/unit/suite.h"
#include "tests/unit/tune/bowl.h"

static void know_winner(sim *r, const char *text, bool pinned)
{
    gt_config config;
    gt_tuner_know_winner(sim_start(r), 0, sim_parse(text, &config), pinned);
}

START_TEST(finds_the_optimum_of_every_shape)
{
    sim *r = bowl_new(BOWL_TABLE, (uint64_t)_i);
    r->options.compile_workers = _i;
    sim_run(r);
    for (int i = 0; i < r->shape_count; i++) {
        const gt_verdict *verdict = &r->verdicts[i];
        ck_assert_int_eq(verdict->outcome, GT_OUTCOME_REPLACED);
        ck_assert(sim_is(&verdict->winner, BOWL_BEST));
        ck_assert(sim_is(&verdict->incumbent, BOWL_DEFAULT));
        ck_assert_int_ge(verdict->challenger_timing.count, 54);
        ck_assert_double_eq_tol(verdict->incumbent_timing.median_us / verdict->winner_us, 1.5, .01);
    }
    for (int i = 0; i < r->trial_count; i++)
        ck_assert_ptr_null(
            gt_constraints_broken(r->constraints, &r->shapes[0], &r->trials[i].config));
    ck_assert_double_eq(gt_tuner_progress(r->tuner).fraction, 1);
    ck_assert_int_eq(gt_tuner_progress(r->tuner).trials, r->counted_trials);
    sim_free(r);
}
END_TEST

/* The device speeds up by a third just after the winner's trial, which flatters all others. */
static double speeding_up(sim *r, const gt_shape *shape, const gt_config *config)
{
    return bowl_time_us(r, shape, config) * (r->trial_count ? 1 : 1.5);
}

START_TEST(a_slower_config_never_replaces_the_winner)
{
    sim *r = bowl_new("n=4", (uint64_t)_i);
    r->time_us = speeding_up;
    r->noise = 0.01 * _i;
    know_winner(r, BOWL_BEST, false);
    sim_run(r);
    ck_assert_int_eq(r->verdicts[0].outcome, GT_OUTCOME_KEPT);
    ck_assert(sim_is(&r->verdicts[0].winner, BOWL_BEST));
    ck_assert_int_gt(r->verdicts[0].pairs, 0);
    sim_free(r);
}
END_TEST

START_TEST(an_unbeaten_default_becomes_the_winner)
{
    sim *r = bowl_new("n=4", 1);
    gt_config import;
    sim_parse(BOWL_BEST " extra=1", &r->default_config);
    gt_tuner_know_import(sim_start(r), 0, sim_parse("a=7 b=3 mode=y", &import));
    sim_run(r);
    ck_assert_int_eq(r->verdicts[0].outcome, GT_OUTCOME_DEFAULT);
    ck_assert(sim_is(&r->verdicts[0].winner, BOWL_BEST " extra=1"));
    ck_assert(gt_fields_equal(&r->trials[1].config, &import));
    sim_free(r);
}
END_TEST

START_TEST(a_pinned_winner_stays)
{
    sim *r = bowl_new("n=4", 1);
    know_winner(r, "a=1 b=6 mode=y", true);
    sim_run(r);
    ck_assert_int_eq(r->verdicts[0].outcome, GT_OUTCOME_KEPT);
    ck_assert(sim_is(&r->verdicts[0].winner, "a=1 b=6 mode=y"));
    ck_assert_int_eq(r->verdicts[0].pairs, 0);
    ck_assert_str_eq(r->verdicts[0].note, "pinned");
    sim_free(r);
}
END_TEST

START_TEST(bench_only_times)
{
    sim *r = bowl_new("n=4", 1);
    r->options = (gt_tune_options){.mode = GT_TUNE_BENCH, .compile_workers = 2};
    know_winner(r, "a=1 b=6 mode=y", false);
    sim_run(r);
    ck_assert_int_eq(r->verdicts[0].outcome, GT_OUTCOME_TIMED);
    ck_assert_int_eq(r->verdicts[0].incumbent_timing.count, 30);
    ck_assert_double_eq_tol(r->verdicts[0].winner_us, 104 * 1.7, 1);
    ck_assert_int_eq(r->trial_count, 0);
    ck_assert_uint_eq(r->configs.count, 1);
    sim_free(r);
}
END_TEST

START_TEST(recheck_duels_without_searching)
{
    sim *r = bowl_new("n=4", 1);
    r->options.mode = GT_TUNE_RECHECK;
    know_winner(r, _i ? "a=1 b=6 mode=y" : "a=8 b=2 mode=x", false);
    sim_run(r);
    ck_assert_int_eq(r->verdicts[0].outcome, _i ? GT_OUTCOME_REPLACED : GT_OUTCOME_KEPT);
    ck_assert(sim_is(&r->verdicts[0].challenger, BOWL_DEFAULT));
    ck_assert_int_eq(r->trial_count, 2);
    sim_free(r);
}
END_TEST

START_TEST(keeps_to_the_trial_limit)
{
    static const int limits[] = {1, 3, 4, 10, 31, 100};
    sim *r = bowl_new(BOWL_TABLE, 1);
    r->options.trials = limits[_i];
    r->options.compile_workers = 4;
    sim_run(r);
    ck_assert_int_eq(r->counted_trials, limits[_i] < 3 ? 3 : limits[_i]);
    sim_free(r);
}
END_TEST

START_TEST(stops_when_the_space_is_used_up)
{
    sim *r = bowl_new("n=4,n=16", 1);
    r->options.trials = 1000000;
    r->options.compile_workers = _i * 3;
    sim_run(r);
    ck_assert_int_eq(r->counted_trials, 2 * 68);
    sim_free(r);
}
END_TEST

START_TEST(keeps_to_the_budget_and_still_duels)
{
    sim *r = bowl_new(BOWL_TABLE, 1);
    r->options = (gt_tune_options){.budget_s = 8, .compile_workers = 1};
    sim_run(r);
    ck_assert_double_lt(r->now_s, 10);
    for (int i = 0; i < r->shape_count; i++)
        ck_assert_int_gt(r->verdicts[i].pairs, 0);
    sim_free(r);
}
END_TEST

START_TEST(repeats_from_a_seed_whenever_compiles_finish)
{
    sim *runs[3];
    for (int i = 0; i < 3; i++) {
        runs[i] = bowl_new(BOWL_TABLE, 5);
        runs[i]->options = (gt_tune_options){.seed = i / 2, .trials = 60, .compile_workers = 4};
        runs[i]->compile_random.seed = (uint64_t)i;
        runs[i]->compile_s = i ? 1 : 0.001;
        sim_run(runs[i]);
    }
    int same[3] = {0};
    for (int run = 1; run < 3; run++)
        for (int i = 0; i < 60; i++)
            same[run] += runs[0]->trials[i].shape == runs[run]->trials[i].shape &&
                         gt_fields_equal(&runs[0]->trials[i].config, &runs[run]->trials[i].config);
    ck_assert_int_eq(same[1], 60);
    ck_assert_int_lt(same[2], 60);
    for (int i = 0; i < 3; i++)
        sim_free(runs[i]);
}
END_TEST

START_TEST(resumes_without_repeating_trials)
{
    sim *r = bowl_new(BOWL_TABLE, 1);
    r->options.trials = 90;
    while (r->trial_count < 10 + 40 * _i || r->verdict_count < _i / 2)
        sim_step(r);
    gt_tuner_free(r->tuner);
    sim_start(r);
    sim_interrupt(r);
    for (int i = 0; i < r->trial_count; i++) {
        const gt_trial *trial = &r->trials[i];
        gt_tuner_know_trial(r->tuner, trial->shape, &trial->config, trial->why,
                            trial->timing.median_us);
    }
    if (r->verdict_count)
        gt_tuner_know_done(r->tuner, 0);
    sim_run(r); /* which aborts on a repeat */
    ck_assert_int_eq(r->counted_trials, 90);
    ck_assert(sim_is(&r->verdicts[2].winner, BOWL_BEST));
    sim_free(r);
}
END_TEST

START_TEST(starts_from_seeds_and_the_nearest_winners)
{
    sim *r = bowl_new("n=64", 1);
    r->options.trials = 4;
    sim_parse("a=4 b=4 mode=y", &r->seeds[r->seed_count++]);
    sim_start(r);
    static const char *const known[][2] = {
        {"n=1", "a=1 b=1 mode=x"}, {"n=48", BOWL_BEST}, {"n=128", "a=16 b=3 mode=x"}};
    for (int i = 0; i < 3; i++) {
        gt_shape shape;
        gt_config config;
        gt_tuner_know_neighbour(r->tuner, sim_parse(known[i][0], &shape),
                                sim_parse(known[i][1], &config));
    }
    sim_run(r);
    ck_assert(sim_is(&r->trials[1].config, BOWL_BEST));
    ck_assert(sim_is(&r->trials[2].config, "a=16 b=3 mode=x"));
    ck_assert(sim_is(&r->trials[3].config, "a=4 b=4 mode=y"));
    sim_free(r);
}
END_TEST

START_TEST(slow_candidates_get_one_sample)
{
    sim *r = bowl_new("n=4", 1);
    r->outlier_rate = 0;
    r->options.trials = 68;
    know_winner(r, BOWL_BEST, false);
    sim_run(r);
    ck_assert_double_gt(r->trials[0].timing.spread, 0);
    for (int i = 1; i < r->trial_count; i++) {
        const gt_timing *timing = &r->trials[i].timing;
        ck_assert_int_eq(timing->count == 1, timing->median_us > 104 * 1.25);
        ck_assert_double_lt(timing->spread, 0);
    }
    sim_free(r);
}
END_TEST

START_TEST(a_long_job_is_settled_table_by_table)
{
    sim *r = bowl_new("n=4", 1);
    for (r->shape_count = 0; r->shape_count < 60; r->shape_count++)
        gt_fields_set(&r->shapes[r->shape_count], "n", gt_value_int(r->shape_count + 1), NULL);
    r->options.trials = 300;
    while (!r->verdict_count)
        sim_step(r);
    ck_assert_int_lt(r->counted_trials, 300);
    sim_run(r);
    ck_assert_int_eq(r->counted_trials, 300);
    sim_free(r);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tuner");
    TCase *tests = tcase_create("jobs");
    tcase_add_loop_test(tests, finds_the_optimum_of_every_shape, 0, 6);
    tcase_add_loop_test(tests, a_slower_config_never_replaces_the_winner, 0, 20);
    tcase_add_test(tests, an_unbeaten_default_becomes_the_winner);
    tcase_add_test(tests, a_pinned_winner_stays);
    tcase_add_test(tests, bench_only_times);
    tcase_add_loop_test(tests, recheck_duels_without_searching, 0, 2);
    tcase_add_loop_test(tests, keeps_to_the_trial_limit, 0, 6);
    tcase_add_loop_test(tests, stops_when_the_space_is_used_up, 0, 2);
    tcase_add_test(tests, keeps_to_the_budget_and_still_duels);
    tcase_add_test(tests, repeats_from_a_seed_whenever_compiles_finish);
    tcase_add_loop_test(tests, resumes_without_repeating_trials, 0, 3);
    tcase_add_test(tests, starts_from_seeds_and_the_nearest_winners);
    tcase_add_test(tests, slow_candidates_get_one_sample);
    tcase_add_test(tests, a_long_job_is_settled_table_by_table);
    suite_add_tcase(suite, tests);
    return suite;
}
