#include "daemon/tune/stats.h"
#include "tests/unit/suite.h"
#include "tests/unit/tune/sim.h"

static void add(gt_timing *timing, double time_us)
{
    gt_timing_add(timing, &(gt_reply){.time_us = {time_us}}, 0);
}

START_TEST(median_and_midmean_ignore_an_outlier)
{
    static const double values[] = {4, 1000, 1, 2, 3, 9};
    ck_assert_double_eq(gt_stats_median(values, 0), 0);
    ck_assert_double_eq(gt_stats_median(values, 3), 4);
    ck_assert_double_eq(gt_stats_median(values, 6), 3.5);
    ck_assert_double_eq(gt_stats_midmean(values, 3), 4);
    ck_assert_double_eq(gt_stats_midmean(values, 6), 4.5);
}
END_TEST

START_TEST(few_samples_give_no_spread)
{
    gt_timing timing = {0};
    for (int count = 1; count <= GT_MAX_SAMPLES + 1; count++) {
        add(&timing, 100 + count);
        ck_assert_int_eq(timing.spread > 0, count >= GT_MIN_SPREAD_SAMPLES);
        ck_assert_int_eq(timing.variation > 0, count >= GT_MIN_SPREAD_SAMPLES);
    }
    ck_assert_int_eq(timing.count, GT_MAX_SAMPLES);
}
END_TEST

START_TEST(recovers_known_noise)
{
    enum { RUNS = 100 };
    gt_random random = {.seed = 1};
    double spread = 0;
    double variation = 0;
    for (int run = 0; run < RUNS; run++) {
        gt_timing timing = {0};
        for (int i = 0; i < GT_MAX_SAMPLES; i++)
            add(&timing, 250 * (1 + 0.02 * sim_gaussian(&random)));
        ck_assert_double_eq_tol(timing.median_us, 250, 3);
        spread += timing.spread / RUNS;
        variation += timing.variation / RUNS;
    }
    ck_assert_double_eq_tol(spread, 0.02, 0.001);
    ck_assert_double_eq_tol(variation, 0.02, 0.001);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("stats");
    TCase *tests = tcase_create("stats");
    tcase_add_test(tests, median_and_midmean_ignore_an_outlier);
    tcase_add_test(tests, few_samples_give_no_spread);
    tcase_add_test(tests, recovers_known_noise);
    suite_add_tcase(suite, tests);
    return suite;
}
