#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/runners/protocol.h"
#include "schema/util/text.h"
#include "tests/unit/suite.h"
#include "tests/unit/support.h"

static void read_reply(gt_step_kind kind, const char *text, gt_parsed_reply *parsed)
{
    cJSON *json = gt_parse_stored(text);
    ck_assert_ptr_nonnull(json);
    memset(parsed, 0, sizeof *parsed);
    gt_read_reply(kind, json, parsed);
    cJSON_Delete(json);
}

START_TEST(the_clock_is_one_figure_or_one_for_each_sample)
{
    gt_parsed_reply parsed;
    const gt_reply *reply = &parsed.reply;
    read_reply(GT_STEP_MEASURE, "{\"time_us\":[1.5,2],\"clock_mhz\":900,\"disturbed\":[1]}",
               &parsed);
    ck_assert(reply->why == GT_WHY_NONE && reply->sample_count == 2 && reply->time_us[0] == 1.5);
    ck_assert(reply->clock_mhz[0] == 900 && reply->clock_mhz[1] == 900);
    ck_assert(!reply->disturbed[0] && reply->disturbed[1]);
    read_reply(GT_STEP_MEASURE, "{\"time_us\":[1,2,3],\"clock_mhz\":[900,800]}", &parsed);
    ck_assert(reply->clock_mhz[1] == 800 && reply->clock_mhz[2] == 0);
}
END_TEST

START_TEST(a_bad_seed_is_passed_over)
{
    gt_parsed_reply parsed;
    read_reply(GT_STEP_PREPARE, "{\"default\":{\"a\":1},\"seeds\":[{\"a\":0.5},7,{\"a\":2}]}",
               &parsed);
    ck_assert_int_eq(gt_fields_int(parsed.reply.default_config, "a", 0), 1);
    ck_assert_int_eq(parsed.reply.seed_count, 1);
    ck_assert_int_eq(gt_fields_int(&parsed.reply.seeds[0], "a", 0), 2);
}
END_TEST

static const struct {
    gt_step_kind kind;
    const char *text;
    const char *names;
} MALFORMED[] = {
    {GT_STEP_PREPARE, "{}", "default"},
    {GT_STEP_PREPARE, "{\"default\":{\"a\":[1]}}", "default"},
    {GT_STEP_MEASURE, "{}", "time_us"},
    {GT_STEP_MEASURE, "{\"time_us\":3}", "time_us"},
    {GT_STEP_MEASURE, "{\"time_us\":[1,null]}", "time_us"},
    {GT_STEP_MEASURE, "{\"time_us\":[1],\"disturbed\":[1]}", "disturbed"},
    {GT_STEP_MEASURE, "{\"time_us\":[1],\"disturbed\":[-1]}", "disturbed"},
};

START_TEST(a_malformed_reply_is_an_error_that_names_the_field)
{
    gt_parsed_reply parsed;
    read_reply(MALFORMED[_i].kind, MALFORMED[_i].text, &parsed);
    ck_assert_int_eq(parsed.reply.why, GT_WHY_ERROR);
    ck_assert_ptr_nonnull(strstr(parsed.reply.message, MALFORMED[_i].names));
}
END_TEST

START_TEST(more_samples_than_can_be_asked_for_are_refused)
{
    char text[1024] = "{\"time_us\":[1";
    for (int i = 0; i < GT_MAX_MEASURE; i++)
        gt_append(text, sizeof text, ",1");
    gt_append(text, sizeof text, "]}");
    gt_parsed_reply parsed;
    read_reply(GT_STEP_MEASURE, text, &parsed);
    ck_assert_int_eq(parsed.reply.why, GT_WHY_ERROR);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("runner_replies");
    TCase *replies = add_case(suite, "replies");
    tcase_add_test(replies, the_clock_is_one_figure_or_one_for_each_sample);
    tcase_add_test(replies, a_bad_seed_is_passed_over);
    tcase_add_loop_test(replies, a_malformed_reply_is_an_error_that_names_the_field, 0,
                        GT_COUNT(MALFORMED));
    tcase_add_test(replies, more_samples_than_can_be_asked_for_are_refused);
    return suite;
}
