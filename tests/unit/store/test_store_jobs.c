#include "daemon/store/jobs.h"
#include "daemon/store/trials.h"
#include "schema/util/text.h"
#include "tests/unit/store/fixture.h"

enum { LOG_SIZE = 1024 };

static bool log_job(void *log, const gt_stored_job *job)
{
    ck_assert(job->created_at > 1.6e9);
    return gt_append(log, LOG_SIZE, "%d %s %s '%s' %d%d;", (int)job->id, job->request, job->state,
                     job->message, job->started_at > 0, job->finished_at > 0);
}

static bool log_result(void *log, int shape_index, const char *result)
{
    return gt_append(log, LOG_SIZE, "%d=%s;", shape_index, result);
}

static bool log_trial(void *log, const gt_stored_trial *trial)
{
    gt_append(log, LOG_SIZE, "%d %s '%s' %g %g %g %g [", (int)gt_fields_int(trial->config, "id", 0),
              gt_why_name(trial->why), trial->message, trial->median_us, trial->spread,
              trial->clock_mhz, trial->temperature_c);
    for (int i = 0; i < trial->sample_count; i++)
        gt_append(log, LOG_SIZE, " %g", trial->samples_us[i]);
    return gt_append(log, LOG_SIZE, "];");
}

START_TEST(jobs_survive_a_restart)
{
    const char *states[] = {"done", "running", "failed", "queued"};
    for (size_t i = 0; i < GT_COUNT(states); i++) {
        int64_t id = 0;
        MUST(gt_store_add_job(fixture.store, "gemm", "{}", &id, &fixture.error));
        MUST(gt_store_set_job_state(fixture.store, id, states[i], i == 2 ? "it's broken" : NULL,
                                    &fixture.error));
    }
    MUST(gt_store_set_job_result(fixture.store, 2, 5, "old", &fixture.error));
    MUST(gt_store_set_job_result(fixture.store, 2, 5, "new", &fixture.error));
    MUST(gt_store_set_job_result(fixture.store, 2, 0, "first", &fixture.error));
    ck_assert(!gt_store_set_job_state(fixture.store, 2, "asleep", NULL, &fixture.error));
    fixture_close();
    fixture_open();

    char jobs[LOG_SIZE] = "", one[LOG_SIZE] = "", results[LOG_SIZE] = "";
    MUST(gt_store_jobs(fixture.store, 1, log_job, jobs, &fixture.error));
    ck_assert_str_eq(jobs, "2 {} running '' 10;3 {} failed 'it's broken' 01;4 {} queued '' 00;");
    MUST(gt_store_job(fixture.store, 1, log_job, one, &fixture.error));
    ck_assert_str_eq(one, "1 {} done '' 01;");
    MUST(gt_store_job_results(fixture.store, 2, log_result, results, &fixture.error));
    ck_assert_str_eq(results, "0=first;5=new;");
    int64_t last;
    MUST(gt_store_last_job_id(fixture.store, &last, &fixture.error));
    ck_assert_int_eq(last, 4);
}
END_TEST

START_TEST(trials_come_back_by_job_and_by_shape)
{
    gt_shape shape = fields("m=8 n=64 dtype=bf16");
    gt_config configs[] = {fields("id=1"), fields("id=2"), fields("id=3")};
    gt_store_key key = {"gemm", TARGET, &shape};
    gt_stored_trial trials[] = {
        {1, key, fixture.env, &configs[0], GT_WHY_NONE, NULL, (double[]){2.5, 3}, 2, 2.75, 0.1,
         1980, 41, 0},
        {.job = 1, key, fixture.env, &configs[1], GT_WHY_WRONG, "NaN at 3"},
        {.job = 2, key, fixture.env, &configs[2], GT_WHY_CRASH},
    };
    trials[2].env.kernel = "kernel-2";
    MUST(gt_store_add_trials(fixture.store, trials, 3, &fixture.error));

    char of_job[LOG_SIZE] = "", of_shape[LOG_SIZE] = "";
    MUST(gt_store_job_trials(fixture.store, 1, log_trial, of_job, &fixture.error));
    ck_assert_str_eq(of_job, "1 ok '' 2.75 0.1 1980 41 [ 2.5 3];2 wrong 'NaN at 3' 0 0 0 0 [];");
    MUST(gt_store_shape_trials(fixture.store, &key, &fixture.env, 1, log_trial, of_shape,
                               &fixture.error));
    ck_assert_str_eq(of_shape, "2 wrong 'NaN at 3' 0 0 0 0 [];");
}
END_TEST

START_TEST(bad_trial_undoes_its_batch)
{
    gt_shape shape = fields("m=8 n=64 dtype=bf16");
    gt_config config = fields("id=1");
    gt_stored_trial trials[] = {{.job = 1, {"gemm", TARGET, &shape}, fixture.env, &config},
                                {.job = 1, {"other", TARGET, &shape}, fixture.env, &config}};
    ck_assert(!gt_store_add_trials(fixture.store, trials, 2, &fixture.error));
    ck_assert_str_eq(fixture.error.message, "op 'other' has never been loaded");
    char log[LOG_SIZE] = "";
    MUST(gt_store_job_trials(fixture.store, 1, log_trial, log, &fixture.error));
    ck_assert_str_eq(log, "");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = fixture_suite("store_jobs", &tests);
    tcase_add_test(tests, jobs_survive_a_restart);
    tcase_add_test(tests, trials_come_back_by_job_and_by_shape);
    tcase_add_test(tests, bad_trial_undoes_its_batch);
    return suite;
}
