#include <stdio.h>

#include "schema/ops/constraints.h"
#include "tests/unit/ops/sample.h"
#include "tests/unit/support.h"

static gt_op *op_with(const char *constraint, gt_error *error)
{
    char changes[512];
    snprintf(changes, sizeof changes, "{`constraints`: [`%s`]}", constraint);
    return sample_op(changes, error);
}

static gt_fields fields(const char *text)
{
    gt_fields parsed;
    ck_assert(gt_fields_parse(text, &parsed, NULL));
    return parsed;
}

static const struct {
    const char *text;
    bool holds;
} verdicts[] = {
    {"block * 2 <= 64 and hidden % block == 0", true},
    {"block != 32 or not (hidden > 1)", false},
    {"not block == 16", true},
    {"BLOCK = 32 AND Hidden <> 1", true},
    {"7 / 2 == 3 and 1 + 2 * 3 == 7 and -block < - -1", true},
    {"block & (block - 1) == 0", true},
    {"order == 'row' and in == 0 and select", true},
    {"order == \\`row\\`", true},
    {"order != \\`it's\\`", true},
    {"order == 'ROW'", false},
    {"dtype == 'torch.bfloat16'", true},
    {"select == true and causal == False", true},
    {"in in (0, 1) and block not in (8, 16) and dtype in ('fp16', 'bf16')", true},
    {"block between 8 and 16", false},
    {"min(block, 8) + max(1, abs(-3)) == 11", true},
    {"block / in > 0", false},
    {"not (block % in == 1)", false},
    {"in == 0 or block % in == 0", true},
    {"9223372036854775807 + in > 0", true},
    {"9223372036854775807 + block > 0", false},
    {"not (9223372036854775807 * block < 0)", false},
    {"9223372036854775807 * block % 7 >= 0", false},
    {"(9223372036854775807 * block) * in == 0", false},
    {"9223372036854775807 * block", false},
    {"order", false},
};

START_TEST(expressions_mean_what_they_say)
{
    gt_error error = {0};
    gt_op *op = op_with(verdicts[_i].text, &error);
    ck_assert_msg(op, "%s", error.message);
    gt_constraints *constraints = gt_constraints_compile(op, NULL);
    gt_shape shape = fields("tokens=1 hidden=4096 dtype=bf16 causal=false");
    gt_config config = fields("block=32 order=row in=0 Select=true");
    bool holds = !gt_constraints_broken(constraints, &shape, &config);
    ck_assert_msg(holds == verdicts[_i].holds, "%s", verdicts[_i].text);
    gt_constraints_free(constraints);
    gt_op_free(op);
}
END_TEST

static const char *const refused[][2] = {
    {"blok > 1", "did you mean 'block'?"},
    {"order == row", "strings need quotes"},
    {"tokens % block == 0", "bucket axis"},
    {"8 <= block <= 64", "do not chain"},
    {"block > 1 && in > 1", "at '&&'; accepted:"},
    {"block // 2 > 1", "at '//'"},
    {"block > 1.5", "at '1.5'"},
    {"block > 99999999999999999999", "64-bit"},
    {"order + 1 > 0", "strings can only be compared"},
    {"1 < dtype", "strings can only be compared"},
    {"order == 'row", "no closing quote"},
    {"(block > 1", "never closed"},
    {"block > 1)", "has no '('"},
    {"block >", "missing at the end"},
    {"", "missing at the end"},
    {"block in 1", "round brackets"},
    {"block, in", "at ','"},
    {"abs(block, in)", "not a valid expression"},
    {"(select 1)", "expected an operator"},
    {"(with recursive t as (select 1) select 1)", "unknown name 'with'"},
    {"random() > 0", "unknown function 'random'"},
    {"1; attach 'x' as y", "at ';'"},
    {"((((((((((((((((((1))))))))))))))))))", "nest more than"},
};

START_TEST(anything_else_is_refused_at_load)
{
    gt_error error;
    ck_assert_ptr_null(op_with(refused[_i][0], &error));
    assert_contains(error.message, refused[_i][1]);
}
END_TEST

START_TEST(arithmetic_agrees_with_checked_c)
{
    gt_op *op = op_with("(hidden * block + in) % 5 < 3", NULL);
    gt_constraints *constraints = gt_constraints_compile(op, NULL);
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        int64_t hidden = random_integer(&seed);
        int64_t block = random_integer(&seed);
        int64_t in = random_integer(&seed);
        gt_shape shape = {0};
        gt_config config = {0};
        gt_fields_set(&shape, "hidden", gt_value_int(hidden), NULL);
        gt_fields_set(&config, "block", gt_value_int(block), NULL);
        gt_fields_set(&config, "in", gt_value_int(in), NULL);
        int64_t sum;
        bool holds = !__builtin_mul_overflow(hidden, block, &sum) &&
                     !__builtin_add_overflow(sum, in, &sum) && sum % 5 < 3;
        ck_assert(holds == !gt_constraints_broken(constraints, &shape, &config));
    }
    gt_constraints_free(constraints);
    gt_op_free(op);
}
END_TEST

START_TEST(without_a_config_only_the_axes_are_judged)
{
    gt_op *op = sample_op("{}", NULL);
    gt_constraints *constraints = gt_constraints_compile(op, NULL);
    gt_shape good = fields("hidden=24");
    gt_shape odd = fields("hidden=25");
    ck_assert_ptr_null(gt_constraints_broken(constraints, &good, NULL));
    ck_assert_pstr_eq(gt_constraints_broken(constraints, &odd, NULL), "hidden % 8 == 0");
    ck_assert_pstr_eq(gt_constraints_broken(constraints, &good, &(gt_config){0}),
                      "hidden % block == 0");
    gt_constraints_free(constraints);
    gt_op_free(op);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("constraints");
    TCase *tests = add_case(suite, "constraints");
    add_table_test(tests, expressions_mean_what_they_say, verdicts);
    add_table_test(tests, anything_else_is_refused_at_load, refused);
    tcase_add_test(tests, arithmetic_agrees_with_checked_c);
    tcase_add_test(tests, without_a_config_only_the_axes_are_judged);
    return suite;
}
