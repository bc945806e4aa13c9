#include <math.h>
#include <stdlib.h>

#include "kernels/ops/cpu_gemm/problem.h"
#include "kernels/runner/cpu/timing.h"
#include "tests/unit/support.h"

static void multiply(gt_cpu_gemm_problem *problem, const gt_cpu_tiles *tiles,
                     const gt_config *config)
{
    gt_cpu_gemm_plan plan;
    ck_assert(gt_cpu_gemm_make_plan(tiles, config, &plan, NULL));
    float *workspace = gt_cpu_gemm_allocate(gt_cpu_gemm_workspace(&plan));
    gt_cpu_gemm_poison(problem);
    gt_cpu_gemm_run(&plan, &problem->operands, workspace);
    free(workspace);
}

static gt_config random_config(uint64_t *seed)
{
    gt_config config = {0};
    gt_fields_set(&config, "tile_m", gt_value_int(random_between(seed, 1, 8)), NULL);
    gt_fields_set(&config, "tile_n", gt_value_int(8 * random_between(seed, 1, 4)), NULL);
    gt_fields_set(&config, "block_m", gt_value_int(random_between(seed, 1, 40)), NULL);
    gt_fields_set(&config, "block_n", gt_value_int(random_between(seed, 1, 100)), NULL);
    gt_fields_set(&config, "block_k", gt_value_int(random_between(seed, 1, 60)), NULL);
    gt_fields_set(&config, "pack_a", gt_value_bool(random_between(seed, 0, 1)), NULL);
    gt_fields_set(&config, "pack_b", gt_value_bool(random_between(seed, 0, 1)), NULL);
    return config;
}

START_TEST(any_config_is_right_for_any_sizes)
{
    const gt_cpu_tiles *tiles = _i ? gt_cpu_gemm_best_tiles() : &gt_cpu_tiles_portable;
    uint64_t seed = 1;
    for (int round = 0; round < 600; round++) {
        int64_t m = random_between(&seed, 1, 50);
        int64_t n = random_between(&seed, 1, 120);
        gt_cpu_gemm_problem *problem = gt_cpu_gemm_problem_new(m, n, random_between(&seed, 1, 70));
        gt_config config = random_config(&seed);
        multiply(problem, tiles, &config);
        gt_error error = {0};
        ck_assert_msg(gt_cpu_gemm_verify(problem, &error), "round %d: %s", round, error.message);
        gt_cpu_gemm_problem_free(problem);
    }
}
END_TEST

START_TEST(a_known_product)
{
    float a[] = {1, 2, 3, 4, 5, 6};
    float b[] = {7, 8, 9, 10, 11, 12};
    float c[4];
    gt_cpu_gemm_problem problem = {.operands = {.m = 2, .n = 2, .k = 3, .a = a, .b = b, .c = c}};
    multiply(&problem, gt_cpu_gemm_best_tiles(), &(gt_config){0});
    ck_assert(c[0] == 58 && c[1] == 64 && c[2] == 139 && c[3] == 154);
}
END_TEST

/* The last is too large for a full reference. */
static const int64_t sizes[][3] = {{1, 1, 1}, {9, 33, 20}, {3, 8, 100000}, {600, 500, 400}};

START_TEST(one_wrong_element_fails)
{
    gt_cpu_gemm_problem *problem =
        gt_cpu_gemm_problem_new(sizes[_i][0], sizes[_i][1], sizes[_i][2]);
    ck_assert(!gt_cpu_gemm_verify(problem, NULL));
    multiply(problem, gt_cpu_gemm_best_tiles(), &(gt_config){0});
    uint64_t seed = 2;
    for (int round = 0; round < 30; round++) {
        ck_assert(gt_cpu_gemm_verify(problem, NULL));
        float *element =
            problem->operands.c + random_between(&seed, 0, sizes[_i][0] * sizes[_i][1] - 1);
        float right = *element;
        *element = round % 2 ? NAN : right + 0.05f;
        ck_assert(!gt_cpu_gemm_verify(problem, NULL));
        *element = right;
    }
    gt_cpu_gemm_problem_free(problem);
}
END_TEST

static const char *const invalid[] = {"tile_m=9", "tile_n=12", "block_k=0", "block_n=9999999",
                                      "pack_a=maybe"};

START_TEST(invalid_configs_are_refused)
{
    gt_config config;
    gt_cpu_gemm_plan plan;
    gt_error error;
    ck_assert(gt_fields_parse(invalid[_i], &config, NULL));
    ck_assert(!gt_cpu_gemm_make_plan(&gt_cpu_tiles_portable, &config, &plan, &error));
    assert_contains(error.message, config.items[0].name);
}
END_TEST

START_TEST(a_sample_survives_a_few_slow_slices_but_not_most)
{
    gt_sample steady = gt_timing_summarize((double[]){90, 10.1, 10, 45, 10.2}, 5);
    ck_assert(steady.time_us == 10 && !steady.disturbed);
    ck_assert(gt_timing_summarize((double[]){90, 20, 10, 45, 10.2}, 5).disturbed);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cpu_gemm");
    TCase *tests = add_case(suite, "cpu_gemm");
    tcase_add_loop_test(tests, any_config_is_right_for_any_sizes, 0, 2);
    tcase_add_test(tests, a_known_product);
    add_table_test(tests, one_wrong_element_fails, sizes);
    add_table_test(tests, invalid_configs_are_refused, invalid);
    tcase_add_test(tests, a_sample_survives_a_few_slow_slices_but_not_most);
    return suite;
}
