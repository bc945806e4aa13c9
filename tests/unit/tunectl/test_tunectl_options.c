#include <stdlib.h>
#include <string.h>

#include "client/tunectl/cli/axes.h"
#include "client/tunectl/cli/options.h"
#include "schema/util/text.h"
#include "tests/unit/suite.h"

enum { MAX_WORDS = 12 };

static bool parse(const char *const words[MAX_WORDS], gt_arguments *arguments, gt_error *error)
{
    int count = 0;
    while (count < MAX_WORDS && words[count])
        count++;
    return gt_arguments_parse(count, words, arguments, error);
}

static const char *const same_requests[][MAX_WORDS] = {
    {"tunectl", "--json", "--budget", "90s", "--ops", "a", "--ops", "b", "tune", "op", "m=1"},
    {"tunectl", "tune", "op", "m=1", "--json", "--budget=1.5m", "--ops=a", "--ops=b"},
    {"tunectl", "--ops=a", "tune", "--budget", "1m30s", "op", "--json", "--ops", "b", "--", "m=1"},
};

START_TEST(options_stand_anywhere)
{
    gt_arguments arguments;
    ck_assert(parse(same_requests[_i], &arguments, NULL));
    ck_assert_str_eq(arguments.command, "tune");
    ck_assert_int_eq(arguments.word_count, 2);
    ck_assert_str_eq(arguments.words[1], "m=1");
    ck_assert(gt_given(&arguments, GT_OPT_JSON) && !gt_given(&arguments, GT_OPT_WAIT));
    ck_assert_double_eq(arguments.options[GT_OPT_BUDGET].seconds, 90);
    ck_assert_int_eq(arguments.options[GT_OPT_OPS].count, 2);
    ck_assert_str_eq(arguments.options[GT_OPT_OPS].texts[1], "b");
    gt_arguments_free(&arguments);
}
END_TEST

static const struct {
    const char *words[MAX_WORDS];
    const char *message;
} bad_options[] = {
    {{"tunectl", "--wiat"}, "did you mean --wait?"},
    {{"tunectl", "--wai"}, "did you mean --wait?"},
    {{"tunectl", "-help"}, "did you mean --help?"},
    {{"tunectl", "--tp=2", "--tp-size", "4"}, "--tp is given twice"},
    {{"tunectl", "-json"}, "did you mean --json?"},
    {{"tunectl", "--dry_run"}, "did you mean --dry-run?"},
    {{"tunectl", "--frobnicate=1"}, "unknown option '--frobnicate'"},
    {{"tunectl", "--wait=no"}, "takes no value"},
    {{"tunectl", "--budget"}, "--budget TIME"},
    {{"tunectl", "--local", "--json"}, "--local needs a value"},
    {{"tunectl", "--socket="}, "--socket needs a value"},
    {{"tunectl", "--trials", "0"}, "from 1"},
    {{"tunectl", "--seed", "-1"}, "from 0"},
    {{"tunectl", "--trials", "99999999999999999999"}, "whole number"},
    {{"tunectl", "--trials=1", "--trials=2"}, "given twice"},
};

START_TEST(bad_options_name_the_cause)
{
    gt_arguments arguments;
    gt_error error;
    ck_assert(!parse(bad_options[_i].words, &arguments, &error));
    ck_assert_msg(strstr(error.message, bad_options[_i].message), "%s", error.message);
    gt_arguments_free(&arguments);
}
END_TEST

static const struct {
    const char *text;
    double seconds; /* 0 if refused */
} durations[] = {
    {"60", 60},     {"90s", 90},   {"2m", 120},   {"2 min", 120}, {"1h30m", 5400},
    {"500ms", 0.5}, {".5H", 1800}, {"", 0},       {"0s", 0},      {"-5s", 0},
    {"s", 0},       {"5x", 0},     {"1m30", 0},   {"inf", 0},     {"nan", 0},
    {"1e3", 0},     {"0x10", 0},   {"1.2.3s", 0}, {"999d", 0},
};

START_TEST(durations_are_read_or_refused)
{
    double seconds = 0;
    bool ok = gt_parse_duration(durations[_i].text, &seconds);
    ck_assert_double_eq(ok ? seconds : 0, durations[_i].seconds);
}
END_TEST

START_TEST(axes_keep_their_text)
{
    cJSON *axes = gt_axes_parse((const char *[]){"m=1,16 N=-3", "dtype=half"}, 2, true, NULL);
    char *text = cJSON_PrintUnformatted(axes);
    ck_assert_str_eq(text, "{\"m\":[\"1\",\"16\"],\"N\":\"-3\",\"dtype\":\"half\"}");
    free(text);
    cJSON_Delete(axes);
}
END_TEST

static const char *const bad_axes[][2] = {
    {"m", "expected AXIS=VALUE"},
    {"=4", "expected AXIS=VALUE"},
    {"m=", "has no value"},
    {"m=1 M=2", "repeated"},
    {"m=1, 2", "empty entry"},
    {"m=4,096", "write 4096"},
    {"m=1,n=2", "spaces between axes"},
};

START_TEST(bad_axes_name_the_cause)
{
    gt_error error;
    ck_assert_ptr_null(gt_axes_parse(bad_axes[_i], 1, true, &error));
    ck_assert_msg(strstr(error.message, bad_axes[_i][1]), "%s", error.message);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = tcase_create("options");
    tcase_add_loop_test(tests, options_stand_anywhere, 0, GT_COUNT(same_requests));
    tcase_add_loop_test(tests, bad_options_name_the_cause, 0, GT_COUNT(bad_options));
    tcase_add_loop_test(tests, durations_are_read_or_refused, 0, GT_COUNT(durations));
    tcase_add_test(tests, axes_keep_their_text);
    tcase_add_loop_test(tests, bad_axes_name_the_cause, 0, GT_COUNT(bad_axes));
    Suite *suite = suite_create("tunectl options");
    suite_add_tcase(suite, tests);
    return suite;
}
