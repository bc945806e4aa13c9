#include <gputune.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "schema/util/text.h"
#include "tests/unit/store/fixture.h"

static gputune *gt;

static void open_handle(void)
{
    fixture_publish();
    ck_assert_int_eq(gputune_open(fixture.socket, 0, &gt), GPUTUNE_OK);
}

static void close_handle(void)
{
    gputune_close(gt);
}

static gputune_table *bind(const char *op, const char *shape, const char *target)
{
    gputune_table *table;
    ck_assert_int_eq(gputune_bind(gt, op, shape, target, &table), GPUTUNE_OK);
    return table;
}

/* The id of the config that is served, or 0. */
static int64_t served(gputune_table *table, int64_t value)
{
    gputune_config config;
    memset(&config, 0x5a, sizeof config);
    int code = gputune_lookup(table, value, &config);
    int64_t id = gputune_int(&config, "id", 0);
    ck_assert_int_eq(code, id ? GPUTUNE_OK : GPUTUNE_MISS);
    return id;
}

static void put(const char *op, const gt_shape *shape, const gt_config *config)
{
    MUST(gt_store_put_winner(fixture.store, &(gt_store_key){op, TARGET, shape}, config,
                             GT_ORIGIN_TUNED, NULL, &fixture.error));
}

enum { LARGEST = 40, FAMILIES = 3 };
enum { CEIL, CLAMP, NEAREST, RULES };

/* The rule as the manual words it. `ids` holds 0 where nothing is tuned. */
static int expected_bucket(const int ids[LARGEST], int rule, int value)
{
    int best = -1;
    for (int m = 0; m < LARGEST; m++) {
        if (!ids[m])
            continue;
        if (rule == NEAREST ? best < 0 || abs(m - value) < abs(best - value) : best < value)
            best = m;
    }
    return rule == CEIL && best < value ? -1 : best;
}

static void compare_with_model(gputune_table *table, const int ids[LARGEST], int rule, int n)
{
    for (int value = 0; value < LARGEST + 3; value++) {
        int bucket = expected_bucket(ids, rule, value);
        gputune_config config;
        ck_assert_int_eq(gputune_lookup(table, value, &config),
                         bucket < 0 ? GPUTUNE_MISS : GPUTUNE_OK);
        ck_assert_int_eq(gputune_int(&config, "id", 0), bucket < 0 ? 0 : ids[bucket]);
        ck_assert_int_eq(config.bucket, bucket < 0 ? 0 : bucket);

        gt_stored_winner winner;
        gt_shape shape = fields("m=%d n=%d", value, n);
        MUST(gt_store_get(fixture.store, &(gt_store_key){"any", TARGET, &shape}, &winner,
                          &fixture.error));
        ck_assert_int_eq(gt_fields_int(&winner.shape, "m", -1), bucket);
        ck_assert_int_eq(gt_fields_int(&winner.config, "id", 0), gputune_int(&config, "id", 0));
    }
}

START_TEST(lookup_and_get_follow_the_bucket_rule)
{
    const char *axes[] = {[CEIL] = "{'m': {'match': 'ceil'}, 'n': {}}",
                          [CLAMP] = "{'m': {'match': 'ceil', 'clamp': true}, 'n': {}}",
                          [NEAREST] = "{'m': {'match': 'nearest'}, 'n': {}}"};
    int rule = _i % RULES, ids[FAMILIES][LARGEST] = {0};
    uint64_t seed = _i;
    define_op("any", axes[rule]);
    fixture_publish();
    gputune_table *tables[] = {bind("any", "n=1", NULL), bind("any", "n=2", NULL),
                               bind("any", "n=3", NULL)};
    for (int id = 1; id <= 60; id++) {
        int family = (int)random_below(&seed, FAMILIES);
        int m = 1 + (int)random_below(&seed, LARGEST - 1);
        gt_shape shape = fields("m=%d n=%d", m, family + 1);
        gt_config config = fields("id=%d", id);
        put("any", &shape, &config);
        ids[family][m] = id;
        if (random_below(&seed, 10) == 0) {
            fixture_close();
            fixture_open();
        }
        if (random_below(&seed, 3) == 0) {
            fixture_publish();
            for (int i = 0; i < FAMILIES; i++)
                compare_with_model(tables[i], ids[i], rule, i + 1);
        }
    }
}
END_TEST

START_TEST(extreme_values_match)
{
    define_op("near", "{'m': {'match': 'nearest'}}");
    define_op("plain", "{'m': {}}");
    gt_fields small = fields("m=1"), huge = fields("m=9223372036854775807");
    gt_fields one = fields("id=1"), two = fields("id=2");
    put("near", &small, &one);
    put("near", &huge, &two);
    put("plain", &huge, &two);
    fixture_publish();
    gputune_table *near = bind("near", NULL, NULL);
    ck_assert_int_eq(served(near, INT64_MIN), 1);
    ck_assert_int_eq(served(near, INT64_C(1) << 62), 1);
    ck_assert_int_eq(served(near, (INT64_C(1) << 62) + 1), 2);
    ck_assert_int_eq(served(bind("plain", "m=9223372036854775807", NULL), 77), 2);
    ck_assert_int_eq(served(bind("plain", "m=9223372036854775806", NULL), 77), 0);
}
END_TEST

START_TEST(shapes_and_targets_have_many_spellings)
{
    put_gemm(8, 1);
    fixture_publish();
    const char *shapes[] = {"n=64", " DType=torch.BFloat16\tN=+064\r\n", "dtype=BF16 n=64 m=999"};
    const char *targets[] = {NULL, "", TARGET, GPU_UUID, "gpu-1B2C3D4E"};
    for (size_t s = 0; s < GT_COUNT(shapes); s++)
        for (size_t t = 0; t < GT_COUNT(targets); t++)
            ck_assert_int_eq(served(bind("gemm", shapes[s], targets[t]), 5), 1);
    ck_assert_ptr_eq(bind("gemm", "n=64 dtype=bf16", NULL), bind("gemm", "dtype=bf16  N=64", NULL));
}
END_TEST

START_TEST(booleans_and_numbers_stand_for_each_other)
{
    define_op("flags", "{'causal': {'values': [false, true]}, 'bias': {'values': [0, 1]}}");
    gt_fields shape = fields("causal=true bias=0"), config = fields("id=1");
    put("flags", &shape, &config);
    fixture_publish();
    ck_assert_int_eq(served(bind("flags", "causal=1 bias=False", NULL), 0), 1);
    ck_assert_int_eq(served(bind("flags", "causal=0 bias=False", NULL), 0), 0);
}
END_TEST

START_TEST(misses_are_explained)
{
    const char *cases[][4] = {
        {"gem", "n=64", NULL, "no op 'gem'"},
        {"gemm", "", NULL, "lacks the axis 'n'"},
        {"gemm", "n=64 k=1", NULL, "an axis that gemm does not have"},
        {"gemm", "n=64 dtype=half", NULL, "nothing is tuned for gemm"},
        {"gemm", "n=64", "NVIDIA A100", "on NVIDIA A100"},
        {"gemm", "n=64", NULL, "covers 9"},
    };
    put_gemm(8, 1);
    fixture_publish();
    for (size_t i = 0; i < GT_COUNT(cases); i++) {
        char why[256];
        gputune_table *table = bind(cases[i][0], cases[i][1], cases[i][2]);
        ck_assert_int_eq(gputune_explain(table, 9, why, sizeof why), GPUTUNE_MISS);
        ck_assert_msg(strstr(why, cases[i][3]), "%s", why);
    }
}
END_TEST

START_TEST(two_kinds_of_gpu_need_a_target)
{
    put_gemm(8, 1);
    gt_store_device gpus[] = {{GT_DEVICE_GPU, GPU_UUID, TARGET}, {GT_DEVICE_GPU, "GPU-2", "A100"}};
    MUST(gt_store_set_devices(fixture.store, gpus, 2, &fixture.error));
    fixture_publish();
    ck_assert_int_eq(served(bind("gemm", "n=64", NULL), 8), 0);
    ck_assert_int_eq(served(bind("gemm", "n=64", "GPU-2"), 8), 0);
    ck_assert_int_eq(served(bind("gemm", "n=64", GPU_UUID), 8), 1);
}
END_TEST

START_TEST(malformed_arguments_are_refused)
{
    const char *shapes[] = {
        "n", "n=", "=4", "n=1 N=2", "n=99999999999999999999", "n-1=4", "kernel=a kernel=b"};
    gputune_table *table;
    for (size_t i = 0; i < GT_COUNT(shapes); i++)
        ck_assert_int_eq(gputune_bind(gt, "gemm", shapes[i], NULL, &table), GPUTUNE_INVALID);
    ck_assert_int_eq(gputune_bind(gt, NULL, "n=1", NULL, &table), GPUTUNE_INVALID);
    gputune_config config;
    ck_assert_int_eq(gputune_lookup(table, 1, &config), GPUTUNE_INVALID);
    ck_assert_int_eq(gputune_int(&config, "id", 7), 7);
    gputune *other;
    ck_assert_int_eq(gputune_open(fixture.socket, 1u << 31, &other), GPUTUNE_INVALID);
    ck_assert_str_eq(gputune_strerror(-1), "unknown code");
}
END_TEST

START_TEST(getters_know_each_kind)
{
    gt_fields shape = fields("m=8 n=64 dtype=bf16");
    gt_fields stored = fields("BLOCK=-9223372036854775808 swap=true variant=wgmma");
    put("gemm", &shape, &stored);
    fixture_publish();
    gputune_config config;
    ck_assert_int_eq(gputune_lookup(bind("gemm", "n=64", NULL), 8, &config), GPUTUNE_OK);
    ck_assert(gputune_int(&config, "BLOCK", 0) == INT64_MIN &&
              gputune_int(&config, "block", 5) == 5);
    ck_assert(gputune_bool(&config, "swap", 0) == 1 && gputune_int(&config, "variant", 5) == 5);
    ck_assert_str_eq(gputune_string(&config, "variant", ""), "wgmma");
    ck_assert_str_eq(gputune_string(&config, "swap", "none"), "none");
    gputune_value value;
    ck_assert(gputune_value_at(&config, 1, &value) == GPUTUNE_OK && value.kind == GPUTUNE_BOOLEAN);
    ck_assert_int_eq(gputune_value_at(&config, 3, &value), GPUTUNE_MISS);
    char cut[8];
    ck_assert_uint_eq(gputune_format(&config, cut, sizeof cut), 50);
    ck_assert_str_eq(cut, "BLOCK=-");
    ck_assert_uint_eq(config.generation, gt_publisher_generation(fixture.publisher));
}
END_TEST

START_TEST(largest_config_fits)
{
    gt_fields shape = fields("m=8 n=64 dtype=bf16"), stored = {0};
    for (int i = 0; i < GT_MAX_FIELDS; i++) {
        gt_fields one = fields("p%0*d=v%0*d", GT_NAME_SIZE - 2, i, GT_TEXT_SIZE - 2, i);
        stored.items[stored.count++] = one.items[0];
    }
    put("gemm", &shape, &stored);
    fixture_publish();
    gputune_config config;
    char text[GT_FIELDS_TEXT_SIZE];
    ck_assert_int_eq(gputune_lookup(bind("gemm", "n=64", NULL), 8, &config), GPUTUNE_OK);
    gputune_format(&config, text, sizeof text);
    assert_fields(&stored, text);
}
END_TEST

START_TEST(other_kernels_miss)
{
    gt_fields shape = fields("m=8 n=64 dtype=bf16"), config = fields("id=1");
    fixture.env.kernel = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
    gt_stored_duel duel = {
        .key = {"gemm", TARGET, &shape}, .env = fixture.env, .incumbent = &config};
    bool applied;
    MUST(gt_store_add_duel(fixture.store, &duel, 0, &applied, &fixture.error));
    fixture_publish();
    char text[128];
    snprintf(text, sizeof text, "kernel=%s n=64", fixture.env.kernel);
    ck_assert_int_eq(served(bind("gemm", text, NULL), 8), 1);
    ck_assert_int_eq(served(bind("gemm", "n=64 kernel=0123", NULL), 8), 0);

    gputune_table *any = bind("gemm", "n=64", NULL);
    fixture.env.kernel = "edited";
    MUST(gt_store_hello(fixture.store, "gemm", TARGET, &fixture.env, NULL, &fixture.error));
    fixture_publish();
    ck_assert_int_eq(served(any, 8), 0);
    MUST(gt_store_release(fixture.store, &duel.key, 1, "edited", &fixture.error));
    fixture_publish();
    ck_assert_int_eq(served(any, 8), 1);
}
END_TEST

START_TEST(freeze_holds_old_and_new_tables)
{
    put_gemm(8, 1);
    fixture_publish();
    gputune_table *early = bind("gemm", "n=64", NULL);
    ck_assert_int_eq(gputune_freeze(gt), GPUTUNE_OK);
    uint64_t generation = gputune_generation(gt);
    for (int id = 2; id < 8; id++) {
        put_gemm(8 * (id / 2), id);
        if (id > 4) {
            fixture_close();
            fixture_open();
        }
        fixture_publish();
        ck_assert(served(early, 8) == 1 && served(early, 9) == 0);
        ck_assert_int_eq(served(bind("gemm", "n=64", id > 3 ? TARGET : GPU_UUID), 8), 1);
        ck_assert_uint_eq(gputune_generation(gt), generation);
    }
    ck_assert_int_eq(gputune_thaw(gt), GPUTUNE_OK);
    ck_assert(served(early, 8) == 3 && served(early, 24) == 7);
    ck_assert_uint_gt(gputune_generation(gt), generation);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = fixture_suite("client_lookup", &tests);
    tcase_add_checked_fixture(tests, open_handle, close_handle);
    tcase_add_loop_test(tests, lookup_and_get_follow_the_bucket_rule, 0, 2 * RULES);
    tcase_add_test(tests, extreme_values_match);
    tcase_add_test(tests, shapes_and_targets_have_many_spellings);
    tcase_add_test(tests, booleans_and_numbers_stand_for_each_other);
    tcase_add_test(tests, misses_are_explained);
    tcase_add_test(tests, two_kinds_of_gpu_need_a_target);
    tcase_add_test(tests, malformed_arguments_are_refused);
    tcase_add_test(tests, getters_know_each_kind);
    tcase_add_test(tests, largest_config_fits);
    tcase_add_test(tests, other_kernels_miss);
    tcase_add_test(tests, freeze_holds_old_and_new_tables);
    return suite;
}
