#include <string.h>

#include "schema/util/text.h"
#include "tests/unit/store/fixture.h"

enum { LOG_SIZE = 1024 };

static gt_shape shape;
static const gt_store_key key = {"gemm", TARGET, &shape};

static gt_stored_winner winner_at(int m)
{
    gt_stored_winner winner;
    shape = fields("m=%d n=64 dtype=bf16", m);
    MUST(gt_store_winner(fixture.store, &key, &winner, &fixture.error));
    return winner;
}

/* The id of the config that is served, or 0. */
static int64_t served(const char *text)
{
    gt_stored_winner winner;
    shape = fields("%s", text);
    MUST(gt_store_get(fixture.store, &key, &winner, &fixture.error));
    return gt_fields_int(&winner.config, "id", 0);
}

/* At m=8. A challenger of 0 is none. */
static bool duel(int incumbent, int challenger, bool replaced, int64_t revision)
{
    gt_config configs[] = {fields("id=%d", incumbent), fields("id=%d", challenger)};
    shape = fields("m=8 n=64 dtype=bf16");
    gt_stored_duel stored = {.key = key,
                             .env = fixture.env,
                             .incumbent = &configs[0],
                             .challenger = challenger ? &configs[1] : NULL,
                             .incumbent_us = 100 + incumbent,
                             .challenger_us = challenger ? 50 + challenger : 0,
                             .replaced = replaced};
    bool applied;
    MUST(gt_store_add_duel(fixture.store, &stored, revision, &applied, &fixture.error));
    return applied;
}

static void assert_winner(const char *config, gt_origin origin, double time_us)
{
    gt_stored_winner winner = winner_at(8);
    assert_fields(&winner.config, config);
    ck_assert_str_eq(gt_origin_name(winner.origin), gt_origin_name(origin));
    ck_assert_double_eq(winner.time_us, time_us);
}

static bool log_duel(void *log, const gt_stored_duel *stored)
{
    return gt_append(log, LOG_SIZE, "%d%s%d %s;", (int)gt_fields_int(stored->incumbent, "id", 0),
                     stored->replaced ? "<" : ">",
                     stored->challenger ? (int)gt_fields_int(stored->challenger, "id", 0) : 0,
                     stored->env.kernel);
}

static void assert_history(const char *expected)
{
    char log[LOG_SIZE] = "";
    MUST(gt_store_history(fixture.store, &key, log_duel, log, &fixture.error));
    ck_assert_str_eq(log, expected);
}

static bool log_winner(void *log, const gt_stored_winner *winner)
{
    return gt_append(log, LOG_SIZE, "%d ", (int)gt_fields_int(&winner->config, "id", 0));
}

static void put(const char *target, const char *text, int id, gt_origin origin)
{
    gt_config config = fields("id=%d", id);
    shape = fields("%s", text);
    MUST(gt_store_put_winner(fixture.store, &(gt_store_key){"gemm", target, &shape}, &config,
                             origin, NULL, &fixture.error));
}

static int hello(const char *target, const char *kernel, const char *toolchain)
{
    int flagged;
    fixture.env.kernel = kernel;
    fixture.env.toolchain = toolchain;
    MUST(gt_store_hello(fixture.store, "gemm", target, &fixture.env, &flagged, &fixture.error));
    return flagged;
}

static void assert_target(const char *asked, const char *expected, int expected_kinds)
{
    char target[GT_LABEL_SIZE];
    int kinds;
    MUST(gt_store_resolve_target(fixture.store, "gemm", asked, target, &kinds, &fixture.error));
    ck_assert_str_eq(target, expected);
    ck_assert_int_eq(kinds, expected_kinds);
}

START_TEST(only_a_won_duel_replaces)
{
    ck_assert(duel(1, 0, false, 0));
    assert_winner("id=1", GT_ORIGIN_DEFAULT, 101);
    ck_assert(duel(1, 2, true, winner_at(8).revision));
    ck_assert(duel(2, 3, false, winner_at(8).revision));
    fixture_close();
    fixture_open();
    assert_winner("id=2", GT_ORIGIN_TUNED, 102);
    assert_history("1>0 kernel-1;1<2 kernel-1;2>3 kernel-1;");
    gt_stored_winner winner = winner_at(8);
    ck_assert_str_eq(winner.device, GPU_UUID);
    ck_assert_str_eq(winner.toolchain, "nvrtc 13.0");
}
END_TEST

START_TEST(duel_against_a_former_winner_is_dropped)
{
    ck_assert(duel(1, 2, true, 0));
    int64_t revision = winner_at(8).revision;
    ck_assert(!duel(1, 3, true, 0));
    ck_assert(duel(2, 4, true, revision));
    ck_assert(!duel(2, 5, true, revision));
    assert_winner("id=4", GT_ORIGIN_TUNED, 54);
    assert_history("1<2 kernel-1;2<4 kernel-1;");
}
END_TEST

START_TEST(pinned_winner_stays)
{
    ck_assert(duel(1, 2, true, 0));
    put(TARGET, "m=8 n=64 dtype=bf16", 2, GT_ORIGIN_PINNED);
    assert_winner("id=2", GT_ORIGIN_PINNED, 52);
    ck_assert(duel(2, 3, true, winner_at(8).revision));
    ck_assert(duel(1, 3, false, winner_at(8).revision));
    assert_winner("id=2", GT_ORIGIN_PINNED, 102);
    assert_history("1<2 kernel-1;2>0 ;2>3 kernel-1;1>3 kernel-1;");
}
END_TEST

START_TEST(import_that_loses_gives_way_to_the_default)
{
    put_gemm(8, 9);
    assert_winner("id=9", GT_ORIGIN_IMPORTED, 0);
    ck_assert_int_eq(hello(TARGET, "kernel-2", "other"), 0);
    ck_assert(duel(1, 9, false, winner_at(8).revision));
    assert_winner("id=1", GT_ORIGIN_DEFAULT, 101);
}
END_TEST

START_TEST(hello_marks_and_unmarks)
{
    ck_assert(duel(1, 2, true, 0));
    put_gemm(16, 7);
    ck_assert_int_eq(hello("Another GPU", "kernel-2", "other"), 0);
    ck_assert_int_eq(hello(TARGET, "kernel-1", "nvrtc 14.0"), 1);
    ck_assert(winner_at(8).stale);
    ck_assert_int_eq(served("m=8 n=64 dtype=bf16"), 2);
    ck_assert_int_eq(hello(TARGET, "kernel-1", "nvrtc 13.0"), 0);

    ck_assert_int_eq(hello(TARGET, "kernel-2", "nvrtc 13.0"), 1);
    ck_assert_int_eq(served("m=8 n=64 dtype=bf16"), 7);
    int64_t revision = winner_at(8).revision;
    MUST(gt_store_release(fixture.store, &key, revision, "kernel-2", &fixture.error));
    ck_assert_int_eq(hello(TARGET, "kernel-2", "nvrtc 13.0"), 1);
    ck_assert_int_eq(served("m=8 n=64 dtype=bf16"), 2);
    ck_assert(duel(2, 0, false, revision));
    ck_assert(!winner_at(8).stale);

    fixture.env.regime = GT_REGIME_SUSTAINED;
    ck_assert_int_eq(hello(TARGET, "kernel-2", "nvrtc 13.0"), 1);
}
END_TEST

START_TEST(targets_follow_devices_and_runners)
{
    assert_target(NULL, TARGET, 1);
    assert_target("gpu-1B2C3D4E", TARGET, 1);
    assert_target("NVIDIA B200", "NVIDIA B200", 1);
    gt_store_device gpus[] = {{GT_DEVICE_GPU, GPU_UUID, TARGET},
                              {GT_DEVICE_GPU, "GPU-2", TARGET},
                              {GT_DEVICE_CPU, "cpu", "Xeon"},
                              {GT_DEVICE_GPU, "GPU-3", "NVIDIA A100"}};
    MUST(gt_store_set_devices(fixture.store, gpus, 3, &fixture.error));
    hello("H200, as the runner has it", "k", "t");
    assert_target(NULL, "H200, as the runner has it", 1);
    MUST(gt_store_set_devices(fixture.store, gpus, 4, &fixture.error));
    assert_target(NULL, "", 2);
    MUST(gt_store_set_devices(fixture.store, gpus, 0, &fixture.error));
    assert_target(NULL, "", 0);

    char target[GT_LABEL_SIZE];
    put_gemm(1, 1);
    MUST(gt_store_only_target(fixture.store, "gemm", target, NULL, &fixture.error));
    ck_assert_str_eq(target, TARGET);
}
END_TEST

START_TEST(neighbours_and_lists_are_ordered)
{
    put(TARGET, "m=64 n=64 dtype=bf16", 1, GT_ORIGIN_TUNED);
    put(TARGET, "m=4096 n=64 dtype=bf16", 2, GT_ORIGIN_TUNED);
    put(TARGET, "m=96 n=64 dtype=bf16", 3, GT_ORIGIN_TUNED);
    put(TARGET, "m=64 n=8192 dtype=bf16", 4, GT_ORIGIN_TUNED);
    put(TARGET, "m=64 n=64 dtype=fp16", 5, GT_ORIGIN_TUNED);
    put(TARGET, "m=64 n=128 dtype=bf16", 6, GT_ORIGIN_TUNED);
    put("Other", "m=65 n=64 dtype=bf16", 7, GT_ORIGIN_TUNED);
    char near[LOG_SIZE] = "", all[LOG_SIZE] = "", other[LOG_SIZE] = "";
    shape = fields("m=64 n=64 dtype=bf16");
    MUST(gt_store_neighbours(fixture.store, &key, 4, log_winner, near, &fixture.error));
    ck_assert_str_eq(near, "3 2 6 5 ");
    MUST(gt_store_list(fixture.store, NULL, NULL, log_winner, all, &fixture.error));
    ck_assert_str_eq(all, "6 1 3 2 4 5 7 ");
    MUST(gt_store_list(fixture.store, "gemm", "Other", log_winner, other, &fixture.error));
    ck_assert_str_eq(other, "7 ");
}
END_TEST

START_TEST(op_outlives_its_manifest)
{
    put_gemm(INT64_MAX, 1);
    fixture_close();
    fixture_open();
    ck_assert_int_eq(served("m=5 n=64 dtype=bf16"), 1);
    gt_op *op;
    MUST(gt_store_load_op(fixture.store, "gemm", &op, &fixture.error));
    ck_assert(op->axis_count == 3 && op->axes[op->bucket_axis].match == GT_MATCH_CEIL);
    ck_assert(op->axes[1].max == INT64_MAX && op->axes[2].value_count == 2);
    ck_assert_str_eq(op->axes[2].default_value.text, "bf16");
    gt_store_op_free(op);
    MUST(gt_store_load_op(fixture.store, "other", &op, &fixture.error));
    ck_assert_ptr_null(op);
}
END_TEST

START_TEST(winners_follow_a_new_bucket_axis)
{
    put_gemm(8, 1);
    put_gemm(16, 2);
    define_op("gemm", "{'m': {}, 'n': {'match': 'ceil'}, 'dtype': {'values': ['bf16']}}");
    ck_assert_int_eq(served("m=7 n=64 dtype=bf16"), 0);
    ck_assert_int_eq(served("m=16 n=3 dtype=bf16"), 2);
    define_op("gemm",
              "{'m': {}, 'n': {}, 'k': {'match': 'nearest'}, 'dtype': {'values': ['bf16']}}");
    ck_assert_int_eq(served("m=16 n=64 k=1 dtype=bf16"), 0);
    define_op("gemm", "{'m': {'match': 'ceil'}, 'n': {}, 'dtype': {'values': ['bf16']}}");
    ck_assert_int_eq(served("m=7 n=64 dtype=bf16"), 1);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = fixture_suite("store_winners", &tests);
    tcase_add_test(tests, only_a_won_duel_replaces);
    tcase_add_test(tests, duel_against_a_former_winner_is_dropped);
    tcase_add_test(tests, pinned_winner_stays);
    tcase_add_test(tests, import_that_loses_gives_way_to_the_default);
    tcase_add_test(tests, hello_marks_and_unmarks);
    tcase_add_test(tests, targets_follow_devices_and_runners);
    tcase_add_test(tests, neighbours_and_lists_are_ordered);
    tcase_add_test(tests, op_outlives_its_manifest);
    tcase_add_test(tests, winners_follow_a_new_bucket_axis);
    return suite;
}
