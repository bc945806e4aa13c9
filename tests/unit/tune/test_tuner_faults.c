#include "tests/unit/suite.h"
#include "tests/unit/tune/bowl.h"

#include <math.h>
#include <string.h>

typedef struct {
    sim_request request;
    gt_why why;
} fault;

static const fault FAULTS[] = {
    {SIM_COMPILE, GT_WHY_COMPILE}, {SIM_COMPILE, GT_WHY_INVALID}, {SIM_CHECK, GT_WHY_INVALID},
    {SIM_CHECK, GT_WHY_WRONG},     {SIM_CHECK, GT_WHY_CRASH},     {SIM_CHECK, GT_WHY_TIMEOUT},
    {SIM_CHECK, GT_WHY_MEMORY},    {SIM_MEASURE, GT_WHY_CRASH},   {SIM_MEASURE, GT_WHY_ERROR},
};
enum { FAULT_COUNT = sizeof FAULTS / sizeof FAULTS[0] };

static gt_why fails_when_a_is_8(sim *r, sim_request request, const gt_shape *shape,
                                const gt_config *config)
{
    (void)shape;
    const fault *f = r->context;
    return request == f->request && gt_fields_int(config, "a", 0) == 8 ? f->why : GT_WHY_NONE;
}

static sim *faulty_bowl(const char *shapes, int which)
{
    sim *r = bowl_new(shapes, (uint64_t)which);
    r->fault = fails_when_a_is_8;
    r->context = (void *)&FAULTS[which];
    r->options.compile_workers = 3;
    return r;
}

START_TEST(failures_are_recorded_and_the_job_goes_on)
{
    sim *r = faulty_bowl(BOWL_TABLE, _i);
    sim_parse(BOWL_BEST, &r->seeds[r->seed_count++]);
    sim_run(r);
    int failed = 0;
    for (int i = 0; i < r->trial_count; i++) {
        bool guilty = gt_fields_int(&r->trials[i].config, "a", 0) == 8;
        ck_assert_int_eq(r->trials[i].why, guilty ? FAULTS[_i].why : GT_WHY_NONE);
        ck_assert_str_eq(r->trials[i].message, guilty ? "made up" : "");
        failed += guilty;
    }
    ck_assert_int_gt(failed, 0);
    for (int i = 0; i < r->shape_count; i++) {
        ck_assert_int_eq(r->verdicts[i].outcome, GT_OUTCOME_REPLACED);
        ck_assert_int_ne(gt_fields_int(&r->verdicts[i].winner, "a", 0), 8);
    }
    sim_free(r);
}
END_TEST

START_TEST(a_broken_winner_gives_way)
{
    sim *r = faulty_bowl("n=4", _i);
    gt_config winner;
    gt_tuner_know_winner(sim_start(r), 0, sim_parse(BOWL_BEST, &winner), false);
    sim_run(r);
    bool device_full = FAULTS[_i].why == GT_WHY_MEMORY;
    ck_assert_int_eq(r->verdicts[0].winner_broken, !device_full);
    ck_assert_int_eq(r->verdicts[0].outcome, device_full ? GT_OUTCOME_FAILED : GT_OUTCOME_REPLACED);
    sim_free(r);
}
END_TEST

START_TEST(a_broken_default_is_noted)
{
    sim *r = faulty_bowl("n=4", _i);
    sim_parse(BOWL_BEST, &r->default_config);
    sim_run(r);
    ck_assert_int_eq(r->verdicts[0].outcome, GT_OUTCOME_REPLACED);
    ck_assert_int_eq(r->verdicts[0].pairs, 0);
    ck_assert_ptr_nonnull(strstr(r->verdicts[0].note, "the default failed"));
    sim_free(r);
}
END_TEST

static gt_why always_fails(sim *r, sim_request request, const gt_shape *shape,
                           const gt_config *config)
{
    (void)shape, (void)config;
    const fault *f = r->context;
    return request == f->request ? f->why : GT_WHY_NONE;
}

START_TEST(a_shape_fails_if_nothing_works)
{
    sim *r = faulty_bowl(BOWL_TABLE, _i);
    r->fault = always_fails;
    sim_run(r);
    for (int i = 0; i < r->shape_count; i++) {
        ck_assert_int_eq(r->verdicts[i].outcome, GT_OUTCOME_FAILED);
        ck_assert_int_eq(r->verdicts[i].why, FAULTS[_i].why);
        ck_assert_ptr_nonnull(strstr(r->verdicts[i].message, "made up"));
    }
    sim_free(r);
}
END_TEST

static gt_why middle_shape_is_too_large(sim *r, sim_request request, const gt_shape *shape,
                                        const gt_config *config)
{
    (void)r, (void)config;
    return request == SIM_PREPARE && sim_is(shape, "n=16") ? GT_WHY_MEMORY : GT_WHY_NONE;
}

START_TEST(one_bad_shape_spares_the_others)
{
    sim *r = bowl_new(BOWL_TABLE, 1);
    r->fault = middle_shape_is_too_large;
    sim_run(r);
    ck_assert_int_eq(r->verdicts[0].outcome, GT_OUTCOME_REPLACED);
    ck_assert_int_eq(r->verdicts[1].why, GT_WHY_MEMORY);
    ck_assert_int_eq(r->verdicts[2].outcome, GT_OUTCOME_REPLACED);
    sim_free(r);
}
END_TEST

static gt_why best_crashes_after_its_trial(sim *r, sim_request request, const gt_shape *shape,
                                           const gt_config *config)
{
    (void)shape;
    bool guilty = request == SIM_MEASURE && sim_is(config, BOWL_BEST);
    return guilty && r->trial_count >= *(const int *)r->context ? GT_WHY_CRASH : GT_WHY_NONE;
}

START_TEST(a_crash_among_several_configs_is_traced)
{
    int from_trial = _i ? 20 : 2; /* in the race, or as another trial's anchor */
    sim *r = bowl_new("n=4", 1);
    r->fault = best_crashes_after_its_trial;
    r->context = &from_trial;
    r->options.trials = 20;
    sim_parse(BOWL_BEST, &r->seeds[r->seed_count++]);
    sim_run(r);
    for (int i = 0; i < r->trial_count; i++)
        ck_assert_int_eq(r->trials[i].why, GT_WHY_NONE);
    ck_assert_int_eq(r->verdicts[0].outcome, GT_OUTCOME_REPLACED);
    ck_assert(!sim_is(&r->verdicts[0].winner, BOWL_BEST));
    sim_free(r);
}
END_TEST

static gt_why crashes_at_random(sim *r, sim_request request, const gt_shape *shape,
                                const gt_config *config)
{
    (void)shape, (void)config;
    double rate = request == SIM_MEASURE ? 0.002 : 0.02;
    return gt_random_unit(&r->random) < rate ? GT_WHY_CRASH : GT_WHY_NONE;
}

START_TEST(accidents_and_interruptions_do_not_unseat_a_winner)
{
    sim *r = bowl_new(BOWL_TABLE, (uint64_t)_i);
    r->fault = crashes_at_random;
    r->options.compile_workers = _i % 3;
    gt_config winner;
    gt_tuner_know_winner(sim_start(r), 1, sim_parse(BOWL_BEST, &winner), false);
    while (sim_step(r) != GT_STEP_DONE)
        if (gt_random_below(&r->random, 25) == 0)
            sim_interrupt(r);
    ck_assert_int_eq(r->verdict_count, 3);
    ck_assert_int_eq(r->verdicts[1].outcome, GT_OUTCOME_KEPT);
    ck_assert(!r->verdicts[1].winner_broken);
    sim_free(r);
}
END_TEST

/* Each pair of shape and config has a fixed fate, drawn from the test's seed. */
static gt_why fails_by_lot(sim *r, sim_request request, const gt_shape *shape,
                           const gt_config *config)
{
    gt_random lot = {.seed = r->options.seed, .drawn = request};
    lot.drawn = gt_mix(lot.drawn, (uint64_t)gt_fields_int(shape, "n", 0));
    for (int i = 0; config && i < config->count; i++)
        lot.drawn = gt_mix(lot.drawn, (uint64_t)config->items[i].value.number);
    if (gt_random_unit(&lot) > 0.1 * (double)(r->options.seed % 4))
        return GT_WHY_NONE;
    return (gt_why)(GT_WHY_INVALID + gt_random_below(&lot, GT_WHY_TIMEOUT));
}

START_TEST(any_mix_of_limits_and_faults_ends_soundly)
{
    sim *r = bowl_new(_i % 5 ? "n=1,n=2,n=6,n=16,n=64" : "n=8", (uint64_t)_i);
    gt_random *random = &r->random;
    r->fault = fails_by_lot;
    r->options.mode = _i % 7 < 3 ? (gt_tune_mode)(_i % 7) : GT_TUNE_SEARCH;
    r->options.trials = gt_random_below(random, 2) * (20 + gt_random_below(random, 400));
    r->options.budget_s = gt_random_below(random, 3) ? 0 : 20 * gt_random_unit(random);
    r->options.compile_workers = gt_random_below(random, 9);
    r->op->axes[0].runtime = gt_random_below(random, 2);
    gt_config winner;
    sim_parse("a=4 b=2 mode=x", &winner);
    gt_tuner_know_winner(sim_start(r), 0, &winner, _i % 11 == 0);
    while (sim_step(r) != GT_STEP_DONE)
        if (gt_random_below(random, 60) == 0)
            sim_interrupt(r);

    ck_assert_int_eq(r->verdict_count, r->shape_count);
    if (r->options.trials) /* a broken winner's stand-in is timed whatever the cap */
        ck_assert_int_le(r->counted_trials, r->options.trials + 1);
    for (int i = 0; i < r->shape_count; i++) {
        const gt_verdict *verdict = &r->verdicts[i];
        if (verdict->outcome == GT_OUTCOME_FAILED)
            continue;
        ck_assert_int_eq(fails_by_lot(r, SIM_CHECK, &r->shapes[i], &verdict->winner), GT_WHY_NONE);
        ck_assert_double_le(bowl_time_us(r, &r->shapes[i], &verdict->winner),
                            bowl_time_us(r, &r->shapes[i], &verdict->incumbent));
    }
    sim_free(r);
}
END_TEST

static void spoil_samples(sim *r, gt_reply *samples)
{
    static const double nonsense[] = {0, -1, NAN, INFINITY};
    int which = *(const int *)r->context;
    if (which < 4)
        samples->time_us[0] = nonsense[which];
    else
        samples->sample_count--;
}

START_TEST(nonsense_times_are_errors)
{
    sim *r = bowl_new("n=4", 1);
    r->tamper = spoil_samples;
    r->context = &_i;
    sim_run(r);
    ck_assert_int_eq(r->verdicts[0].outcome, GT_OUTCOME_FAILED);
    ck_assert_int_eq(r->verdicts[0].why, GT_WHY_ERROR);
    sim_free(r);
}
END_TEST

static void disturb_all(sim *r, gt_reply *samples)
{
    (void)r;
    for (int i = 0; i < samples->sample_count; i++)
        samples->disturbed[i] = true;
}

START_TEST(disturbed_samples_replace_nothing)
{
    sim *r = bowl_new("n=4", 1);
    r->tamper = disturb_all;
    sim_run(r);
    ck_assert_int_eq(r->verdicts[0].outcome, GT_OUTCOME_DEFAULT);
    ck_assert_ptr_nonnull(strstr(r->verdicts[0].note, "disturbed"));
    sim_free(r);
}
END_TEST

static void throttle_every_fifth(sim *r, gt_reply *samples)
{
    (void)r;
    for (int i = 0; i < samples->sample_count; i++) {
        samples->clock_mhz[i] = i % 5 == 4 ? 1500 : 1980;
        samples->time_us[i] *= 1980 / samples->clock_mhz[i];
    }
    samples->temperature_c = 61;
}

START_TEST(throttled_samples_are_discarded)
{
    sim *r = bowl_new("n=4", 1);
    r->outlier_rate = 0;
    r->tamper = throttle_every_fifth;
    sim_run(r);
    const gt_timing *timing = &r->verdicts[0].challenger_timing;
    ck_assert_int_eq(r->verdicts[0].outcome, GT_OUTCOME_REPLACED);
    ck_assert_double_eq(timing->clock_mhz, 1980);
    ck_assert_double_eq(timing->temperature_c, 61);
    ck_assert_double_lt(timing->variation, 0.01);
    sim_free(r);
}
END_TEST

/* The fast configs draw the most power, and how far the clock falls varies from sample to sample.
 */
static void sag_under_load(sim *r, gt_reply *samples)
{
    for (int i = 0; i < samples->sample_count; i++)
        samples->clock_mhz[i] =
            samples->time_us[i] < 110 ? 1400 + 400 * gt_random_unit(&r->random) : 1980;
}

START_TEST(a_config_that_always_lowers_the_clock_gets_its_duel)
{
    sim *r = bowl_new("n=4", (uint64_t)_i);
    r->tamper = sag_under_load;
    sim_run(r);
    ck_assert_int_eq(r->verdicts[0].outcome, GT_OUTCOME_REPLACED);
    ck_assert(sim_is(&r->verdicts[0].winner, BOWL_BEST));
    ck_assert_double_lt(r->verdicts[0].challenger_timing.clock_mhz, 1800);
    sim_free(r);
}
END_TEST

/* By a compile worker or by the runner, with a stored winner or without. */
START_TEST(a_default_that_does_not_build_means_a_broken_toolchain)
{
    fault f = {_i % 2 ? SIM_COMPILE : SIM_CHECK, GT_WHY_COMPILE};
    sim *r = bowl_new(BOWL_TABLE, 1);
    r->fault = always_fails;
    r->context = &f;
    r->options.compile_workers = _i % 2 * 3;
    gt_config winner;
    sim_start(r);
    if (_i / 2)
        gt_tuner_know_winner(r->tuner, 0, sim_parse(BOWL_BEST, &winner), false);
    sim_run(r);
    ck_assert_int_eq(r->trial_count, 0);
    ck_assert_uint_le(r->configs.count, 2);
    for (int i = 0; i < r->shape_count; i++) {
        ck_assert_ptr_nonnull(strstr(r->verdicts[i].message, "toolchain"));
        ck_assert(!r->verdicts[i].winner_broken);
    }
    sim_free(r);
}
END_TEST

static double seconds_long(sim *r, const gt_shape *shape, const gt_config *config)
{
    return bowl_time_us(r, shape, config) / 104 * 1e6 * r->op->timeout_s * *(double *)r->context;
}

START_TEST(slow_kernels_duel_within_the_timeout)
{
    static double shares[] = {0.03, 0.1, 0.2};
    sim *r = bowl_new("n=4", 1);
    r->time_us = seconds_long;
    r->context = &shares[_i];
    sim_run(r);
    ck_assert(sim_is(&r->verdicts[0].winner, BOWL_BEST));
    ck_assert_int_eq(r->timeouts, 0);
    sim_free(r);
}
END_TEST

static gt_why best_fails_once(sim *r, sim_request request, const gt_shape *shape,
                              const gt_config *config)
{
    (void)shape;
    fault *f = r->context;
    gt_why why = request == f->request && sim_is(config, BOWL_BEST) ? f->why : GT_WHY_NONE;
    if (why)
        f->why = GT_WHY_NONE;
    return why;
}

START_TEST(one_accident_costs_no_candidate)
{
    static const gt_why kinds[] = {GT_WHY_CRASH, GT_WHY_TIMEOUT, GT_WHY_MEMORY, GT_WHY_ERROR};
    fault f = {_i % 2 ? SIM_CHECK : SIM_MEASURE, kinds[_i / 2]};
    sim *r = bowl_new("n=4", 1);
    r->fault = best_fails_once;
    r->context = &f;
    sim_run(r);
    ck_assert_int_eq(f.why, GT_WHY_NONE);
    ck_assert(sim_is(&r->verdicts[0].winner, BOWL_BEST));
    sim_free(r);
}
END_TEST

static void crash_if_mixed(sim *r, gt_reply *samples)
{
    (void)r;
    for (int i = 1; i < samples->sample_count; i++)
        if (samples->time_us[i] != samples->time_us[0])
            samples->why = GT_WHY_CRASH;
}

START_TEST(a_duel_that_cannot_finish_changes_nothing)
{
    sim *r = bowl_new("n=4", 1);
    r->noise = r->outlier_rate = 0;
    r->tamper = crash_if_mixed;
    r->options.mode = GT_TUNE_RECHECK;
    const char *text = _i ? BOWL_BEST : "a=1 b=6 mode=y";
    gt_config winner;
    gt_tuner_know_winner(sim_start(r), 0, sim_parse(text, &winner), false);
    sim_run(r);
    ck_assert_int_eq(r->verdicts[0].outcome, GT_OUTCOME_KEPT);
    ck_assert(sim_is(&r->verdicts[0].winner, text) && !r->verdicts[0].winner_broken);
    ck_assert_ptr_nonnull(strstr(r->verdicts[0].note, "the duel could not finish"));
    sim_free(r);
}
END_TEST

static double best_stalls(sim *r, const gt_shape *shape, const gt_config *config)
{
    bool stalls = sim_is(config, BOWL_BEST) && r->samples % 7 == 3;
    return bowl_time_us(r, shape, config) * (stalls ? 10 : 1);
}

START_TEST(the_next_best_follows_a_challenger_that_stalls)
{
    sim *r = bowl_new("n=4", 1);
    r->time_us = best_stalls;
    sim_parse(BOWL_BEST, &r->seeds[r->seed_count++]);
    sim_run(r);
    ck_assert_double_eq_tol(r->verdicts[0].winner_us, 104 * 1.1, 1);
    ck_assert_ptr_nonnull(strstr(r->verdicts[0].note, "slower on average"));
    sim_free(r);
}
END_TEST

/* The best is 10% faster than the next, but its mean is over 20% worse. */
static double best_seldom_stalls(sim *r, const gt_shape *shape, const gt_config *config)
{
    bool stalls = sim_is(config, BOWL_BEST) && gt_random_below(&r->random, 25) == 0;
    return bowl_time_us(r, shape, config) * (stalls ? 10 : 1);
}

/* One quiet duel in ten meets no such stall. */
START_TEST(a_config_that_lost_by_stalls_is_watched_longer_at_other_shapes)
{
    int won = 0;
    for (uint64_t seed = 0; seed < 20; seed++) {
        sim *r =
            bowl_new("n=1,n=2,n=3,n=4,n=5,n=6,n=7,n=8,n=9,n=10,n=11,n=12,n=13,n=14,n=15", seed);
        r->time_us = best_seldom_stalls;
        sim_parse("a=8 b=4 mode=x", &r->default_config);
        sim_run(r);
        for (int i = 0; i < r->verdict_count; i++)
            won += sim_is(&r->verdicts[i].winner, BOWL_BEST);
        sim_free(r);
    }
    ck_assert_int_le(won, 6);
}
END_TEST

START_TEST(a_served_import_stays_until_it_is_beaten)
{
    sim *r = bowl_new("n=4", 1);
    r->options.trials = 1; /* which goes to the default */
    gt_config import;
    sim_parse(_i ? BOWL_BEST : "a=1 b=6 mode=y", &import);
    gt_tuner_know_served_import(sim_start(r), 0, &import);
    sim_run(r);
    ck_assert(sim_is(&r->verdicts[0].winner, _i ? BOWL_BEST : BOWL_DEFAULT));
    ck_assert_int_eq(r->verdicts[0].import_stays, _i);
    sim_free(r);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tuner faults");
    TCase *tests = tcase_create("faults");
    tcase_add_loop_test(tests, failures_are_recorded_and_the_job_goes_on, 0, FAULT_COUNT);
    tcase_add_loop_test(tests, a_broken_winner_gives_way, 0, FAULT_COUNT);
    tcase_add_loop_test(tests, a_broken_default_is_noted, 1, FAULT_COUNT);
    tcase_add_loop_test(tests, a_shape_fails_if_nothing_works, 0, FAULT_COUNT);
    tcase_add_test(tests, one_bad_shape_spares_the_others);
    tcase_add_loop_test(tests, a_crash_among_several_configs_is_traced, 0, 2);
    tcase_add_loop_test(tests, accidents_and_interruptions_do_not_unseat_a_winner, 0, 12);
    tcase_add_loop_test(tests, any_mix_of_limits_and_faults_ends_soundly, 0, 150);
    tcase_add_loop_test(tests, nonsense_times_are_errors, 0, 5);
    tcase_add_test(tests, disturbed_samples_replace_nothing);
    tcase_add_test(tests, throttled_samples_are_discarded);
    tcase_add_loop_test(tests, a_config_that_always_lowers_the_clock_gets_its_duel, 0, 5);
    tcase_add_loop_test(tests, a_default_that_does_not_build_means_a_broken_toolchain, 0, 4);
    tcase_add_loop_test(tests, slow_kernels_duel_within_the_timeout, 0, 3);
    tcase_add_loop_test(tests, one_accident_costs_no_candidate, 0, 8);
    tcase_add_loop_test(tests, a_duel_that_cannot_finish_changes_nothing, 0, 2);
    tcase_add_test(tests, the_next_best_follows_a_challenger_that_stalls);
    tcase_add_test(tests, a_config_that_lost_by_stalls_is_watched_longer_at_other_shapes);
    tcase_add_loop_test(tests, a_served_import_stays_until_it_is_beaten, 0, 2);
    suite_add_tcase(suite, tests);
    return suite;
}
