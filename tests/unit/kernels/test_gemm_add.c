/* gemm_add's manifest, launch code and heuristic have to agree, which needs no GPU. */
#include <stdio.h>

#include "kernels/ops/gemm_add/launch.h"
#include "kernels/ops/gemm_add/settings.h"
#include "tests/unit/kernels/op_configs.h"

static const char *const architectures[] = {"sm_90a", "sm_80", "sm_86"};

static gt_shape make_shape(int64_t batch, int64_t m, int64_t n, int64_t k, const char *dtype)
{
    char text[128];
    gt_shape shape;
    snprintf(text, sizeof text, "batch=%ld m=%ld n=%ld k=%ld dtype=%s", (long)batch, (long)m,
             (long)n, (long)k, dtype);
    ck_assert(gt_fields_parse(text, &shape, NULL));
    return shape;
}

START_TEST(every_suggestion_is_in_the_manifest_and_can_run)
{
    gt_gpu gpu = make_gpu(architectures[_i]);
    uint64_t seed = 3;
    for (int i = 0; i < 300; i++) {
        gt_shape shape =
            make_shape(random_size(&seed, 4), random_size(&seed, 16), 4 * random_size(&seed, 14),
                       16 * random_size(&seed, 16), i % 2 ? "int8" : "bf16");
        gt_config configs[17];
        int count = GT_COUNT(configs);
        ck_assert_int_eq(gt_gemm_add.suggest(&gpu, &shape, configs, &count, NULL), GT_WHY_NONE);
        ck_assert_int_gt(count, 1);
        while (count-- > 0)
            assert_usable(&gt_gemm_add, &gpu, &shape, &configs[count]);
    }
}
END_TEST

START_TEST(whatever_the_manifest_allows_can_run_on_hopper)
{
    gt_gpu gpu = make_gpu("sm_90a");
    gt_shape shape = make_shape(2, 300, 512, 4096, "bf16");
    uint64_t seed = 5;
    int allowed = 0;
    for (int i = 0; i < 30000; i++) {
        gt_config config = {0};
        for (const gt_param *p = op->params; p < op->params + op->param_count; p++) {
            /* Few uniform draws would meet all the constraints. */
            int64_t last = random_between(&seed, 0, 2) ? p->value_count - 1 : 0;
            int64_t index = random_between(&seed, 0, strcmp(p->name, "heuristic") ? last : 0);
            gt_fields_set(&config, p->name, p->values[index], NULL);
        }
        if (!gt_constraints_broken(constraints, &shape, &config)) {
            assert_usable(&gt_gemm_add, &gpu, &shape, &config);
            allowed++;
        }
    }
    ck_assert_int_gt(allowed, 500);
}
END_TEST

static gt_gemm_config default_for(int64_t m, int64_t n, int64_t k)
{
    gt_gpu gpu = make_gpu("sm_90a");
    gt_shape shape = make_shape(1, m, n, k, "bf16");
    gt_config fields;
    gt_gemm_config config;
    ck_assert_int_eq(gt_gemm_add.suggest(&gpu, &shape, &fields, &(int){1}, NULL), GT_WHY_NONE);
    ck_assert(gt_gemm_read_config(&fields, &config, NULL));
    return config;
}

START_TEST(the_default_suits_the_kind_of_shape)
{
    gt_gemm_config large = default_for(20000, 20000, 4096);
    ck_assert_int_eq(large.kernel, GT_GEMM_WGMMA);
    ck_assert_int_ge(large.block_m * large.block_n, 128 * 256);
    ck_assert_int_eq(large.split_k, 1);
    ck_assert_int_eq(default_for(2, 20000, 4096).kernel, GT_GEMM_SKINNY);
    gt_gemm_config copying = default_for(20000, 4096, 128);
    ck_assert_int_le(copying.block_m * copying.block_n, 128 * 128);
    ck_assert_int_eq(copying.stages, 3);
    ck_assert_int_ge(default_for(128, 128, 1 << 18).split_k, 16);
}
END_TEST

START_TEST(partial_sums_never_take_over_256_mib)
{
    gt_gemm_config config = {.block_k_bytes = 128, .split_k = 64};
    ck_assert_int_eq(gt_gemm_splits(&(gt_gemm_shape){8, 1, 8, 1 << 20, GT_GEMM_BF16}, &config), 64);
    ck_assert_int_eq(gt_gemm_splits(&(gt_gemm_shape){8, 1, 8, 136, GT_GEMM_BF16}, &config), 3);
    for (int m = 4096, splits = 4; m <= 32768; m *= 2, splits = (splits + 1) / 2)
        ck_assert_int_eq(gt_gemm_splits(&(gt_gemm_shape){m, 1, 4096, 8192, GT_GEMM_BF16}, &config),
                         splits);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gemm_add");
    TCase *tests = add_case(suite, "configs");
    tcase_add_checked_fixture(tests, load_manifest, free_manifest);
    add_table_test(tests, every_suggestion_is_in_the_manifest_and_can_run, architectures);
    tcase_add_test(tests, whatever_the_manifest_allows_can_run_on_hopper);
    tcase_add_test(tests, the_default_suits_the_kind_of_shape);
    tcase_add_test(tests, partial_sums_never_take_over_256_mib);
    return suite;
}
