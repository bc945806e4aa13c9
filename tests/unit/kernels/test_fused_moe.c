/* fused_moe's manifest, launch code and heuristic have to agree, which needs no GPU. */
#include <stdio.h>

#include "kernels/ops/fused_moe/cache_hints.h"
#include "kernels/ops/fused_moe/launch.h"
#include "kernels/ops/fused_moe/packing.h"
#include "tests/unit/kernels/op_configs.h"

static const char *const formats[] = {
    "quant=none zero_points=0",         "quant=fp8_block128 zero_points=0",
    "quant=fp8_channel zero_points=0",  "quant=mxfp4 zero_points=0",
    "quant=nvfp4 zero_points=0",        "quant=int4_group32 zero_points=1",
    "quant=int4_group128 zero_points=0"};

static gt_shape random_shape(uint64_t *seed, const char *format)
{
    static const char *const activations[] = {"silu", "relu2", "swiglu_oai"};
    int64_t experts = random_size(seed, 10);
    int64_t topk = random_between(seed, 1, experts < 10 ? experts : 10);
    int64_t tokens = random_size(seed, 14);
    int64_t hidden = 128 * random_size(seed, 6);
    int64_t intermediate = 128 * random_size(seed, 6);
    char text[512];
    snprintf(text, sizeof text,
             "tokens=%ld experts=%ld topk=%ld hidden=%ld intermediate=%ld activation=%s %s "
             "dtype=bf16 bias=0 weight_on_input=0 global_experts=0 e8m0=0 any_order=0",
             (long)tokens, (long)experts, (long)topk, (long)hidden, (long)intermediate,
             activations[random_between(seed, 0, 2)], format);
    gt_shape shape;
    ck_assert(gt_fields_parse(text, &shape, NULL));
    return shape;
}

START_TEST(every_suggestion_is_in_the_manifest_and_can_run)
{
    gt_gpu gpu = make_gpu("sm_90a");
    uint64_t seed = 7;
    for (int i = 0; i < 800; i++) {
        gpu.peak_bytes_per_s = i % 2 ? 3.35e12 : 4.8e12; /* an H100's, and an H200's */
        gt_shape shape = random_shape(&seed, formats[_i]);
        gt_config configs[17];
        int count = GT_COUNT(configs);
        ck_assert_int_eq(gt_fused_moe.suggest(&gpu, &shape, configs, &count, NULL), GT_WHY_NONE);
        while (count-- > 0)
            assert_usable(&gt_fused_moe, &gpu, &shape, &configs[count]);
    }
}
END_TEST

START_TEST(prefetches_stay_inside_the_weights)
{
    uint64_t seed = 11;
    int prefetches = 0;
    for (int i = 0; i < 4000; i++) {
        gt_shape fields = random_shape(&seed, formats[_i]);
        gt_moe_shape shape;
        ck_assert(gt_moe_read_shape(&fields, &shape, NULL));
        moe_prefetch plan = gt_moe_prefetch(&shape, i % 2);
        if (plan.pieces == 0)
            continue;
        prefetches++;
        ck_assert(plan.piece_bytes % 16 == 0 && plan.stride % 16 == 0);
        ck_assert_int_gt(plan.stride, plan.piece_bytes);
        ck_assert_uint_le((size_t)(plan.pieces - 1) * plan.stride + plan.piece_bytes,
                          shape.experts * gt_moe_matrix_bytes(&shape, true));
    }
    ck_assert_int_gt(prefetches, 500);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("fused_moe");
    TCase *tests = add_case(suite, "configs");
    tcase_add_checked_fixture(tests, load_manifest, free_manifest);
    add_table_test(tests, every_suggestion_is_in_the_manifest_and_can_run, formats);
    add_table_test(tests, prefetches_stay_inside_the_weights, formats);
    return suite;
}
