#include "schema/ops/shapes.h"
#include "tests/unit/ops/sample.h"
#include "tests/unit/support.h"

static gt_op *op;
static gt_shape_list list;
static gt_error error;

static void set_up(void)
{
    op = sample_op("{}", NULL);
}

static void tear_down(void)
{
    gt_shape_list_free(&list);
    gt_op_free(op);
}

static bool read_shape(const char *request, bool need_bucket, gt_shape *shape)
{
    cJSON *json = sample_json(request);
    bool ok = gt_shape_read(op, json, need_bucket, shape, &error);
    cJSON_Delete(json);
    return ok;
}

static bool expand(const char *request)
{
    cJSON *json = sample_json(request);
    bool ok = gt_shapes_expand(op, json, &list, &error);
    cJSON_Delete(json);
    return ok;
}

static void assert_shape(const gt_shape *shape, const char *wanted)
{
    char text[GT_FIELDS_TEXT_SIZE];
    ck_assert_str_eq(gt_fields_format(shape, text), wanted);
}

static const char *const spellings[][2] = {
    {"{`hidden`: 8}", "causal=false dtype=bf16 hidden=8"},
    {"{`HIDDEN`: ` 8 `, `DType`: `torch.Float16`, `causal`: 1}", "causal=true dtype=fp16 hidden=8"},
    {"{`hidden`: 8.0, `dtype`: `half`, `causal`: `TRUE`}", "causal=true dtype=fp16 hidden=8"},
    {"{`hidden`: 9223372036854775807}", "causal=false dtype=bf16 hidden=9223372036854775807"},
    {"{`hidden`: 8, `tokens`: 200000}", "causal=false dtype=bf16 hidden=8 tokens=200000"},
};

START_TEST(any_spelling_is_stored_in_one)
{
    gt_shape shape;
    ck_assert_msg(read_shape(spellings[_i][0], false, &shape), "%s", error.message);
    assert_shape(&shape, spellings[_i][1]);
}
END_TEST

static const char *const refused[][2] = {
    {"[]", "is an object"},
    {"{`hiden`: 8}", "unknown axis 'hiden' for my_op; did you mean 'hidden'? Accepted: tokens,"},
    {"{`tokens`: 1}", "missing axis for my_op: hidden (a positive integer)"},
    {"{`hidden`: 8, `Hidden`: 8}", "'hidden' is given twice"},
    {"{`tokens`: 0, `hidden`: 8}", "tokens=0 is too small: tokens must be a positive integer"},
    {"{`tokens`: 1, `hidden`: `-8`}", "hidden=-8 is too small"},
    {"{`tokens`: 1, `hidden`: 9223372036854775808}", "does not fit in 64 bits"},
    {"{`tokens`: 1, `hidden`: `18446744073709551624`}", "does not fit in 64 bits"},
    {"{`tokens`: 1, `hidden`: 9007199254740993.0}", "not an integer"},
    {"{`tokens`: 1, `hidden`: 8.5}", "hidden=8.5 is not an integer"},
    {"{`tokens`: 1, `hidden`: 8.000000000000002}", "is not an integer"},
    {"{`tokens`: 1, `hidden`: `4k`}", "hidden=4k is not an integer"},
    {"{`tokens`: 1, `hidden`: true}", "not an integer"},
    {"{`tokens`: 1, `hidden`: ``}", "has no value"},
    {"{`tokens`: 1, `hidden`: null}", "not a single value"},
    {"{`tokens`: 1, `hidden`: 8, `dtype`: `fp32`}", "dtype must be one of bf16, fp16"},
};

START_TEST(bad_shapes_name_cause_and_remedy)
{
    gt_shape shape;
    ck_assert(!read_shape(refused[_i][0], true, &shape));
    assert_contains(error.message, refused[_i][1]);
    error = (gt_error){0};
    ck_assert(!expand(refused[_i][0]));
    assert_contains(error.message, refused[_i][1]);
}
END_TEST

START_TEST(lists_expand_with_the_bucket_fastest_and_no_repeats)
{
    ck_assert(expand("{`hidden`: [8, `16`, 8], `dtype`: [`half`, `fp16`]}"));
    ck_assert(expand("{`hidden`: 16, `dtype`: `fp16`, `tokens`: [16, 5]}"));
    ck_assert_int_eq(list.count, 5);
    assert_shape(&list.items[0], "causal=false dtype=fp16 hidden=8 tokens=1");
    assert_shape(&list.items[1], "causal=false dtype=fp16 hidden=8 tokens=16");
    assert_shape(&list.items[2], "causal=false dtype=fp16 hidden=16 tokens=1");
    assert_shape(&list.items[4], "causal=false dtype=fp16 hidden=16 tokens=5");
}
END_TEST

START_TEST(a_refused_request_adds_nothing)
{
    ck_assert(expand("{`hidden`: 1, `tokens`: 2}"));
    ck_assert(!expand("{`hidden`: [8, 0]}") && !expand("{`hidden`: []}"));
    ck_assert(!expand("{`hidden`: 8, `tokens`: 200000}"));
    assert_contains(error.message, "from 1 to 100000");
    char request[16384] = "{`hidden`: [1";
    for (int i = 2; i <= GT_MAX_JOB_SHAPES / 2; i++)
        gt_append(request, sizeof request, ",%d", i);
    gt_append(request, sizeof request, "]}");
    ck_assert(!expand(request));
    assert_contains(error.message, "at most 4096");
    ck_assert_int_eq(list.count, 1);
    gt_shape_list_free(&list);
    ck_assert(expand(request));
    ck_assert_int_eq(list.count, GT_MAX_JOB_SHAPES);
}
END_TEST

START_TEST(impossible_shapes_are_not_tunable)
{
    gt_constraints *constraints = gt_constraints_compile(op, NULL);
    ck_assert(expand("{`hidden`: [1024, 1023, 4611686018427387904], `tokens`: 4}"));
    ck_assert(gt_shape_tunable(op, constraints, &list.items[0], 8192, &error));
    ck_assert(!gt_shape_tunable(op, constraints, &list.items[0], 8191, &error));
    ck_assert(!gt_shape_tunable(op, constraints, &list.items[1], 0, &error));
    assert_contains(error.message, "it needs hidden % 8 == 0");
    ck_assert(!gt_shape_tunable(op, constraints, &list.items[2], 0x1p36, &error));
    assert_contains(error.message, "does not fit in memory");
    gt_constraints_free(constraints);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("shapes");
    TCase *tests = add_case(suite, "shapes");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    add_table_test(tests, any_spelling_is_stored_in_one, spellings);
    add_table_test(tests, bad_shapes_name_cause_and_remedy, refused);
    tcase_add_test(tests, lists_expand_with_the_bucket_fastest_and_no_repeats);
    tcase_add_test(tests, a_refused_request_adds_nothing);
    tcase_add_test(tests, impossible_shapes_are_not_tunable);
    return suite;
}
