#include <inttypes.h>
#include <stdio.h>

#include "schema/choices.h"
#include "schema/dtype.h"
#include "schema/failure.h"
#include "schema/util/error.h"
#include "tests/unit/support.h"

START_TEST(integers_read_back)
{
    uint64_t seed = 1;
    for (int i = 0; i < 5000; i++) {
        int64_t wanted = i == 0 ? INT64_MIN : i == 1 ? INT64_MAX : random_integer(&seed);
        int64_t got = 0;
        char text[24];
        snprintf(text, sizeof text, "%" PRId64, wanted);
        ck_assert_msg(gt_parse_int(text, &got) && got == wanted, "%s", text);
    }
}
END_TEST

static const char *const not_integers[] = {"",
                                           "-",
                                           "+-1",
                                           " 1",
                                           "1 ",
                                           "1.0",
                                           "0x10",
                                           "1e3",
                                           "9223372036854775808",
                                           "-9223372036854775809"};

START_TEST(other_words_are_not_integers)
{
    int64_t value = 7;
    ck_assert(!gt_parse_int(not_integers[_i], &value));
    ck_assert_int_eq(value, 7);
}
END_TEST

START_TEST(copy_and_append_report_a_cut)
{
    char out[4];
    ck_assert(gt_copy(out, sizeof out, "abc"));
    ck_assert(!gt_copy(out, sizeof out, "wxyz"));
    ck_assert_str_eq(out, "wxy");
    ck_assert(gt_copy(out, sizeof out, "a") && gt_append(out, sizeof out, "%d", 12));
    ck_assert(!gt_append(out, sizeof out, "3"));
    ck_assert_str_eq(out, "a12");
}
END_TEST

static const struct {
    const char *bytes;
    size_t length;
} characters[] = {
    {"a", 1},        {"\xc3\xa9", 2}, {"\xe2\x82\xac", 3}, {"\xf4\x8f\xbf\xbf", 4}, {"\x80", 0},
    {"\xc0\xaf", 0}, {"\xe2\x82", 0}, {"\xed\xa0\x80", 0}, {"\xf4\x90\x80\x80", 0}, {"\xc3z", 0},
};

START_TEST(utf8_is_strict)
{
    const char *bytes = characters[_i].bytes;
    ck_assert_uint_eq(gt_utf8_length(bytes, strlen(bytes)), characters[_i].length);
}
END_TEST

START_TEST(repair_leaves_only_whole_characters)
{
    uint64_t seed = 2;
    for (int round = 0; round < 500; round++) {
        char text[17] = "";
        for (int i = 0; i < 16; i++)
            text[i] = (char)random_between(&seed, 0x70, 0xff);
        gt_utf8_repair(text);
        for (size_t at = 0, step; at < 16; at += step) {
            step = gt_utf8_length(text + at, 16 - at);
            ck_assert_uint_gt(step, 0);
        }
    }
}
END_TEST

START_TEST(the_hash_is_fnv1a)
{
    ck_assert_uint_eq(gt_hash(GT_HASH_START, "foobar", 6), UINT64_C(0x85944171f73967e8));
}
END_TEST

START_TEST(an_error_may_quote_itself_and_holds_no_escapes)
{
    gt_error error;
    gt_error_set(&error, "inner\x1b[2J\xc2\x9b\xe2\x80\xae\n°");
    gt_error_set(&error, "outer: %s", error.message);
    ck_assert_str_eq(error.message, "outer: inner?[2J??\n°");
}
END_TEST

START_TEST(failure_names_read_back)
{
    for (gt_why why = GT_WHY_INVALID; why <= GT_WHY_TIMEOUT; why++)
        ck_assert_int_eq(gt_why_parse(gt_why_name(why)), why);
    ck_assert_int_eq(gt_why_parse("ok"), GT_WHY_ERROR);
}
END_TEST

static const char *const spellings[][2] = {
    {"bf16", "bf16"},       {"torch.bfloat16", "bf16"}, {"half", "fp16"},
    {"tl.float16", "fp16"}, {"numpy.float32", "fp32"},  {"torch.float8_e4m3fn", "fp8_e4m3"},
};

START_TEST(dtypes_are_found_in_any_case)
{
    uint64_t seed = 3;
    for (int round = 0; round < 50; round++) {
        char typed[32];
        gt_copy(typed, sizeof typed, spellings[_i][0]);
        for (char *c = typed; *c; c++)
            if (*c >= 'a' && *c <= 'z' && random_between(&seed, 0, 1))
                *c = (char)(*c - 'a' + 'A');
        const gt_dtype *dtype = gt_dtype_find(typed);
        ck_assert_msg(dtype && strcmp(dtype->name, spellings[_i][1]) == 0, "%s", typed);
    }
}
END_TEST

static const char *const not_dtypes[] = {"", "torch.", "bf1", "bf166", "other.bf16", "tl.tl.bf16"};

START_TEST(other_words_are_not_dtypes)
{
    ck_assert_ptr_null(gt_dtype_find(not_dtypes[_i]));
}
END_TEST

static const char *const advice[][2] = {
    {"hiden", "did you mean 'hidden'? Accepted: m, hidden, intermediate"},
    {"HIDDNE", "did you mean 'hidden'? Accepted: m, hidden, intermediate"},
    {"intremedate", "did you mean 'intermediate'? Accepted: m, hidden, intermediate"},
    {"n", "accepted: m, hidden, intermediate"},
};

START_TEST(only_near_misses_are_suggested)
{
    gt_choices choices = {.typed = advice[_i][0]};
    gt_choices_offer(&choices, "m");
    gt_choices_offer(&choices, "hidden");
    gt_choices_offer(&choices, "intermediate");
    ck_assert_str_eq(gt_choices_advice(&choices), advice[_i][1]);
}
END_TEST

START_TEST(a_long_list_is_cut_between_names)
{
    gt_choices choices = {0};
    for (int i = 0; i < 100; i++)
        gt_choices_offer(&choices, "abcdefgh");
    assert_contains(gt_choices_advice(&choices), ", abcdefgh and 60 more");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("text");
    TCase *tests = add_case(suite, "text");
    tcase_add_test(tests, integers_read_back);
    add_table_test(tests, other_words_are_not_integers, not_integers);
    tcase_add_test(tests, copy_and_append_report_a_cut);
    add_table_test(tests, utf8_is_strict, characters);
    tcase_add_test(tests, repair_leaves_only_whole_characters);
    tcase_add_test(tests, the_hash_is_fnv1a);
    tcase_add_test(tests, an_error_may_quote_itself_and_holds_no_escapes);
    tcase_add_test(tests, failure_names_read_back);
    add_table_test(tests, dtypes_are_found_in_any_case, spellings);
    add_table_test(tests, other_words_are_not_dtypes, not_dtypes);
    add_table_test(tests, only_near_misses_are_suggested, advice);
    tcase_add_test(tests, a_long_list_is_cut_between_names);
    return suite;
}
