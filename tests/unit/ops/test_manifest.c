#include <stdlib.h>

#include "tests/unit/ops/sample.h"
#include "tests/unit/support.h"

static char *print(const gt_op *op)
{
    cJSON *json = gt_manifest_to_json(op);
    char *text = cJSON_Print(json);
    cJSON_Delete(json);
    return text;
}

static char *print_sample(const char *changes)
{
    gt_error error = {0};
    gt_op *op = sample_op(changes, &error);
    ck_assert_msg(op, "%s", error.message);
    char *text = print(op);
    gt_op_free(op);
    return text;
}

static void assert_reads_as(const char *bytes, size_t size, const char *wanted)
{
    gt_error error = {0};
    gt_op *op = gt_manifest_parse(bytes, size, ".", &error);
    ck_assert_msg(op, "%s", error.message);
    char *text = print(op);
    ck_assert_str_eq(text, wanted);
    cJSON_free(text);
    gt_op_free(op);
}

START_TEST(fields_and_defaults_are_read)
{
    gt_op *op = sample_op("{}", NULL);
    ck_assert_ptr_nonnull(op);
    ck_assert_str_eq(op->folder, "/ops/my_op");
    ck_assert_str_eq(op->command[1], "-v");
    ck_assert(!op->command[2] && !op->builtin_runner && op->device == GT_DEVICE_GPU);
    ck_assert(op->gpus == 1 && op->regime == GT_REGIME_RESTED && op->timeout_s == 120);
    ck_assert(op->bucket_axis == 0 && op->axes[0].match == GT_MATCH_CEIL);
    ck_assert(op->axes[0].sweep_count == 2 && op->axes[0].sweep[1] == 16);
    ck_assert_str_eq(op->axes[1].name, "hidden");
    ck_assert_str_eq(op->axes[2].values[0].text, "bf16");
    ck_assert_str_eq(op->axes[2].default_value.text, "bf16");
    const gt_param *block = &op->params[0];
    ck_assert(block->values[0].number == 16 && block->values[2].number == 64);
    ck_assert(block->grow == GT_GROW_DOUBLE && block->min == 8 && block->max == 256);
    ck_assert(op->params[1].runtime && strcmp(op->params[1].group, "walk") == 0);
    ck_assert_str_eq(op->params[3].name, "Select");
    gt_op_free(op);
}
END_TEST

#define NO_RULES "`constraints`: null, `memory_bytes`: null"
#define AXIS(spec) "{" NO_RULES ", `shape`: {`x`: " spec "}}"
#define PARAM(spec) "{" NO_RULES ", `params`: {`p`: " spec "}}"

static const char *const accepted[][2] = {
    {"{`runner`: `cpu`}", "\"cpu\""},
    {"{`gpus`: `HIDDEN`}", "\"gpus\":\t\"hidden\""},
    {"{`regime`: `sustained`, `timeout_s`: 0.5}", "0.5"},
    {"{`$schema`: `x`, `future_field`: {}, `names`: []}", "my_op"},
    {AXIS("{`default`: 0}"), "\"min\":\t0"},
    {AXIS("{`values`: [`single`, `double`]}"), "\"single\""},
    {AXIS("{`max`: 9223372036854775806}"), "9223372036854775806"},
    {PARAM("{`values`: [2], `grow`: `step`}"), "2147483647"},
};

START_TEST(what_is_printed_reads_back)
{
    char *text = print_sample(accepted[_i][0]);
    assert_contains(text, accepted[_i][1]);
    assert_reads_as(text, strlen(text), text);
    cJSON_free(text);
}
END_TEST

START_TEST(utf16_with_crlf_reads_like_a_clean_file)
{
    char *text = print_sample("{}");
    char wide[8192] = "\xff\xfe";
    size_t size = 2;
    for (const char *c = text; *c; c++, size += 2) {
        if (*c == '\n') {
            wide[size] = '\r';
            size += 2;
        }
        wide[size] = *c;
    }
    assert_reads_as(wide, size, text);
    cJSON_free(text);
}
END_TEST

static const char *const refused[][2] = {
    {"{`name`: null}", "name is missing"},
    {"{`name`: `../x`}", "name: '../x' is not a name"},
    {"{`runner`: `./run.py`}", "runner: expected a command as a list"},
    {"{`runner`: []}", "runner: expected"},
    {"{`runner`: [1]}", "runner[0]: expected a string"},
    {"{`runner`: `cpu`, `device`: `gpu`}", "needs \"cpu\""},
    {"{`device`: `tpu`}", "ccepted: gpu, cpu"},
    {"{`regime`: `sustaind`}", "did you mean 'sustained'?"},
    {"{`gpus`: 0}", "gpus: expected a number from 1"},
    {"{`gpus`: `hiden / 2`}", "gpus: \"hiden / 2\": unknown name"},
    {"{`gpus`: `dtype`}", "accepted: hidden"},
    {"{`timeout_s`: `5`}", "timeout_s: expected"},
    {"{`constraints`: null, `constraint`: []}", "did you mean 'constraints'?"},
    {"{`constraints`: `block > 1`}", "constraints: expected a list"},
    {"{`params`: null}", "params is missing"},
    {"{`shape`: []}", "shape: expected an object"},
    {"{`shape`: {`a`: {}, `A`: {}}}", "shape.A: the name is used twice"},
    {"{`shape`: {`block`: {}}}", "params.block: the name is used twice"},
    {"{`shape`: {`a`: {`match`: `ceil`}, `b`: {`match`: `nearest`}}}", "at most one"},
    {"{`memory_bytes`: `block`}", "memory_bytes: \"block\": unknown name"},
    {AXIS("3"), "shape.x: expected an object"},
    {AXIS("{`match`: `floor`}"), "accepted: exact, ceil, nearest"},
    {AXIS("{`sweep`: [1]}"), "only to the bucket axis"},
    {AXIS("{`clamp`: true}"), "only to the bucket axis"},
    {AXIS("{`match`: `ceil`, `sweep`: [0]}"), "sweep: x=0 is too small"},
    {AXIS("{`match`: `ceil`, `values`: [`a`]}"), "must be integers"},
    {AXIS("{`values`: [`a`], `default`: `b`}"), "default: x=b is not supported"},
    {AXIS("{`values`: [`a b`]}"), "cannot be typed"},
    {AXIS("{`values`: [`a`, `A`]}"), "listed twice"},
    {AXIS("{`min`: 5, `max`: 4}"), "must not exceed"},
    {PARAM("{}"), "params.p: values is missing"},
    {PARAM("{`vaules`: [1]}"), "did you mean 'values'?"},
    {PARAM("{`values`: []}"), "1 to 4096 values"},
    {PARAM("{`values`: [1, `a`]}"), "values[1]: the values must be all"},
    {PARAM("{`values`: [1.5]}"), "values[0]: a value is"},
    {PARAM("{`values`: [1, 2, 1]}"), "1 is listed twice"},
    {PARAM("{`values`: [1, 9], `max`: 8}"), "9 is outside"},
    {PARAM("{`values`: [`a`], `grow`: `step`}"), "only to integers"},
    {PARAM("{`values`: [1], `runtime`: `yes`}"), "true or false"},
};

START_TEST(a_broken_manifest_names_field_and_cause)
{
    gt_error error;
    ck_assert_ptr_null(sample_op(refused[_i][0], &error));
    assert_contains(error.message, refused[_i][1]);
}
END_TEST

START_TEST(damaged_manifests_load_or_say_why)
{
    static const char damage[] = "0123456789-aeiou()'% ";
    char *clean = print_sample("{}");
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        char *text = strdup(clean);
        text[random_bits(&seed) % strlen(clean)] = damage[random_bits(&seed) % sizeof damage];
        gt_error error = {0};
        gt_op *op = gt_manifest_parse(text, strlen(clean), ".", &error);
        ck_assert(op || *error.message);
        gt_op_free(op);
        free(text);
    }
    cJSON_free(clean);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("manifest");
    TCase *tests = add_case(suite, "manifest");
    tcase_add_test(tests, fields_and_defaults_are_read);
    add_table_test(tests, what_is_printed_reads_back, accepted);
    tcase_add_test(tests, utf16_with_crlf_reads_like_a_clean_file);
    add_table_test(tests, a_broken_manifest_names_field_and_cause, refused);
    tcase_add_test(tests, damaged_manifests_load_or_say_why);
    return suite;
}
