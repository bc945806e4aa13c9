#include "daemon/tune/duel.h"
#include "tests/bench/duel_model.h"
#include "tests/unit/suite.h"
#include "tests/unit/tune/sim.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { TRACE_LENGTH = 2000, DUELS = 2 * TRACE_LENGTH };

/* What one kernel would take, launch after launch. */
typedef struct {
    double time_us[TRACE_LENGTH];
} trace;

static gt_duel_state duel_on(const trace *device, int start, double challenger_share, bool brief,
                             gt_random *random)
{
    gt_duel duel = {.brief = brief};
    while (gt_duel_judge(&duel) == GT_DUEL_OPEN) {
        gt_duel_plan(&duel, random);
        gt_reply reply = {.sample_count = duel.side_count};
        for (int i = 0; i < duel.side_count; i++)
            reply.time_us[i] = device->time_us[start++ % TRACE_LENGTH] *
                               (duel.sides[i] == GT_CHALLENGER ? challenger_share : 1);
        gt_duel_record(&duel, &reply);
    }
    return gt_duel_judge(&duel);
}

static double win_rate(const trace *device, double challenger_share, bool brief)
{
    gt_random random = {.seed = 7};
    int won = 0;
    for (int i = 0; i < DUELS; i++)
        won += duel_on(device, i, challenger_share, brief, &random) == GT_DUEL_WON;
    return (double)won / DUELS;
}

static void expect_promised_rates(const char *name, const trace *device)
{
    for (int brief = 0; brief < 2; brief++) {
        double twin = win_rate(device, 1, brief);
        double faster = win_rate(device, 0.97, brief);
        printf("%s, %s duel: a twin wins %.2f%%, a 3%% gain %.2f%%\n", name,
               brief ? "brief" : "full", 100 * twin, 100 * faster);
        ck_assert_double_le(twin, 0.001);
        ck_assert_double_ge(faster, 0.95);
        ck_assert_double_eq(win_rate(device, 1.01, brief), 0);
    }
}

START_TEST(holds_on_a_recorded_trace)
{
    FILE *file = fopen("tests/data/drift.csv", "r");
    ck_assert_ptr_nonnull(file);
    trace device;
    char line[128];
    for (int i = -1; i < TRACE_LENGTH; i++) {
        ck_assert_ptr_nonnull(fgets(line, sizeof line, file));
        if (i >= 0)
            device.time_us[i] = strtod(line, NULL);
    }
    fclose(file);
    expect_promised_rates("drift.csv", &device);
}
END_TEST

enum { RISING, FALLING, STEPS, OUTLIERS, SECOND_IS_FASTER, SCENARIOS };

static double disturbance(int scenario, int launch, gt_random *random)
{
    switch (scenario) {
    case RISING:
        return 1 + 0.003 * (launch % 200);
    case FALLING:
        return 1.6 - 0.003 * (launch % 200);
    case STEPS:
        return launch / 25 % 2 ? 1.17 : 1;
    case OUTLIERS:
        return gt_random_below(random, 50) ? 1 : 1.2;
    default:
        return launch % 2 ? 1 : 1.01;
    }
}

static void make_trace(trace *device, int scenario)
{
    gt_random random = {.seed = (uint64_t)scenario};
    for (int i = 0; i < TRACE_LENGTH; i++)
        device->time_us[i] =
            100 * disturbance(scenario, i, &random) * (1 + 0.004 * sim_gaussian(&random));
}

START_TEST(holds_on_made_up_traces)
{
    static const char *const names[SCENARIOS] = {"rising", "falling", "steps", "outliers",
                                                 "second is faster"};
    trace device;
    make_trace(&device, _i);
    expect_promised_rates(names[_i], &device);
}
END_TEST

static void make_noise(trace *device, double noise)
{
    gt_random random = {.seed = 3};
    for (int i = 0; i < TRACE_LENGTH; i++)
        device->time_us[i] = 100 * exp(noise * sim_gaussian(&random));
}

START_TEST(small_gains_pass_and_trifles_do_not)
{
    trace device;
    make_noise(&device, 0.004);
    ck_assert_double_ge(win_rate(&device, 0.9925, false), 0.95);
    ck_assert_double_le(win_rate(&device, 0.9975, false), 0.02);
}
END_TEST

START_TEST(holds_in_heavy_noise)
{
    trace device;
    make_noise(&device, 0.02);
    ck_assert_double_ge(win_rate(&device, 0.97, false), 0.95);
    make_noise(&device, 0.2);
    ck_assert_double_le(win_rate(&device, 1, _i), 0.001);
}
END_TEST

START_TEST(order_is_balanced_and_disturbed_pairs_go_whole)
{
    gt_random random = {.seed = (uint64_t)_i};
    gt_duel duel = {0};
    gt_duel_plan(&duel, &random);
    gt_reply reply = {.sample_count = duel.side_count, .disturbed = {[3] = true}};
    int challenger_first = 0;
    for (int i = 0; i < duel.side_count; i += 2) {
        ck_assert_int_ne(duel.sides[i], duel.sides[i + 1]);
        challenger_first += duel.sides[i] == GT_CHALLENGER;
        reply.time_us[i] = reply.time_us[i + 1] = i == 2 ? 999 : 100;
    }
    ck_assert_int_eq(4 * challenger_first, duel.side_count);
    gt_duel_record(&duel, &reply);
    for (int side = 0; side < 2; side++) {
        ck_assert_int_eq(duel.timings[side].count, duel.side_count / 2 - 1);
        ck_assert_double_eq(duel.timings[side].variation, 0);
    }
}
END_TEST

START_TEST(a_challenger_that_sometimes_stalls_loses)
{
    gt_random random = {.seed = 1};
    gt_duel duel = {0};
    for (int launches = 0; gt_duel_judge(&duel) == GT_DUEL_OPEN;) {
        gt_duel_plan(&duel, &random);
        gt_reply reply = {.sample_count = duel.side_count};
        for (int i = 0; i < duel.side_count; i++)
            reply.time_us[i] = duel.sides[i] == GT_INCUMBENT ? 100 : ++launches % 10 ? 98 : 200;
        gt_duel_record(&duel, &reply);
    }
    ck_assert_int_ge(duel.wins, 54);
    ck_assert_int_eq(gt_duel_judge(&duel), GT_DUEL_LOST);
}
END_TEST

static double won(int node, duel_rival rival, bool brief, int count)
{
    return run_duels(&INTERFERENCES[node], &rival, brief, count).won;
}

START_TEST(holds_under_interference)
{
    ck_assert_double_le(won(_i, (duel_rival){.gain = 0}, _i % 2, 10000), 1e-4);
    ck_assert_double_ge(won(_i, (duel_rival){.gain = 0.03}, false, 500), 0.8);
    ck_assert_double_ge(won(_i, (duel_rival){.gain = 0.05}, false, 1000), 0.97);
    ck_assert_double_ge(won(_i, (duel_rival){.gain = 0.1}, true, 500), 0.97);
    ck_assert_double_le(won(_i, (duel_rival){0.11, 0.04, 10}, true, 500), 0.15);
    ck_assert_double_le(won(_i, (duel_rival){0.11, 0.1, 3}, true, 500), 0.05);
}
END_TEST

START_TEST(a_quiet_duel_takes_few_samples)
{
    const interference *quiet = INTERFERENCES;
    ck_assert_double_eq(run_duels(quiet, &(duel_rival){.gain = 0.1}, true, 200).samples, 60);
    ck_assert_double_eq(run_duels(quiet, &(duel_rival){.gain = 0.03}, false, 200).samples, 120);
    ck_assert_double_le(run_duels(quiet, &(duel_rival){.gain = 0}, false, 200).samples, 70);
    ck_assert_double_eq(run_duels(quiet, &(duel_rival){.gain = -0.1}, false, 200).samples, 20);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("duel");
    TCase *tests = tcase_create("duel");
    tcase_add_test(tests, holds_on_a_recorded_trace);
    tcase_add_loop_test(tests, holds_on_made_up_traces, 0, SCENARIOS);
    tcase_add_test(tests, small_gains_pass_and_trifles_do_not);
    tcase_add_loop_test(tests, holds_in_heavy_noise, 0, 2);
    tcase_add_loop_test(tests, order_is_balanced_and_disturbed_pairs_go_whole, 0, 4);
    tcase_add_test(tests, a_challenger_that_sometimes_stalls_loses);
    tcase_add_loop_test(tests, holds_under_interference, 0, INTERFERENCE_COUNT);
    tcase_add_test(tests, a_quiet_duel_takes_few_samples);
    suite_add_tcase(suite, tests);
    return suite;
}
