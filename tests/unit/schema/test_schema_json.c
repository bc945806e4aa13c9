#include "schema/fields_json.h"
#include "schema/util/json.h"
#include "tests/unit/support.h"

static cJSON *parse(const char *text, gt_error *error)
{
    return gt_json_parse(text, strlen(text), error);
}

/* Digits, quotes and backslashes in strings must not be mistaken for the tokens around them. */
static gt_value random_text(uint64_t *seed)
{
    static const char *const pieces[] = {"\"", "\\", "12", "-", "{", "\n", "\xc3\xa9", "u0000"};
    gt_value value = {.kind = GT_TEXT};
    for (int64_t i = random_between(seed, 0, 6); i > 0; i--)
        gt_append(value.text, sizeof value.text, "%s",
                  pieces[random_bits(seed) % GT_COUNT(pieces)]);
    return value;
}

START_TEST(fields_read_back_exactly)
{
    uint64_t seed = 1;
    for (int round = 0; round < 1000; round++) {
        gt_fields wanted = {0};
        gt_fields got;
        gt_fields_set(&wanted, "a1", random_text(&seed), NULL);
        gt_fields_set(&wanted, "b2", gt_value_int(random_integer(&seed)), NULL);
        gt_fields_set(&wanted, "c", gt_value_bool(round % 2), NULL);
        gt_fields_set(&wanted, "d", gt_value_int(round % 2 ? INT64_MIN : INT64_MAX), NULL);
        cJSON *written = gt_json_from_fields(&wanted);
        char *text = cJSON_Print(written);
        cJSON *read = parse(text, NULL);
        ck_assert_msg(gt_json_to_fields(read, &got, NULL) && gt_fields_equal(&wanted, &got), "%s",
                      text);
        cJSON_Delete(read);
        cJSON_Delete(written);
        cJSON_free(text);
    }
}
END_TEST

static const char *const refusals[][2] = {
    {"", "ends too early"},
    {"{} x", "line 1, column 4"},
    {"{\"a\": 1,\n \"a\": 2}", "line 2, column 2: \"a\" is given twice"},
    {"[\"\xc3\xa9\xc3\xa9\", x]", "column 8"},
    {"\"a\\u0000b\"", "\\u needs"},
    {"\"\\uZZZZ\"", "\\u needs"},
    {"\"\xff\"", "not UTF-8"},
    {"\"a\tb\"", "control character"},
    {"{\"a\": 1,\n}", "no comma before"},
    {"[1, ]", "no comma before"},
    {"{ // note\n}", "no comments"},
    {"[1, NaN]", "no NaN"},
    {"{\"a\": Infinity}", "no NaN or Infinity"},
    {"[1 2]", "missing comma"},
    {"1e999", "too large"},
};

START_TEST(bad_json_is_refused)
{
    gt_error error;
    ck_assert_ptr_null(parse(refusals[_i][0], &error));
    assert_contains(error.message, refusals[_i][1]);
}
END_TEST

static const char *const inexact[] = {
    "1.5", "9223372036854775808", "9007199254740993.0", "1e30", "\"1\"", "true"};

START_TEST(only_exact_integers_are_integers)
{
    cJSON *item = parse(inexact[_i], NULL);
    int64_t value;
    ck_assert(item && !gt_json_int(item, &value));
    cJSON_Delete(item);
}
END_TEST

START_TEST(nesting_is_limited)
{
    char text[2 * (GT_JSON_MAX_DEPTH + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    ck_assert_ptr_null(gt_json_parse(text, sizeof text, NULL));
    cJSON *deepest = gt_json_parse(text + 1, sizeof text - 2, NULL);
    ck_assert_ptr_nonnull(deepest);
    cJSON_Delete(deepest);
}
END_TEST

START_TEST(damaged_text_parses_or_names_a_place)
{
    static const char clean[] =
        "{\"a\": [1, -2.5e3, 12345678901234567], \"b\\\"\": \"\\u00e9\\\\\"}";
    static const char damage[] = "\"\\{}[],:-.0eu \xc3";
    uint64_t seed = 2;
    for (int round = 0; round < 5000; round++) {
        char text[sizeof clean];
        memcpy(text, clean, sizeof clean);
        for (int i = 0; i <= round % 3; i++)
            text[random_bits(&seed) % sizeof text] = damage[random_bits(&seed) % sizeof damage];
        gt_error error = {0};
        cJSON *root = gt_json_parse(text, sizeof text - 1, &error);
        ck_assert(root || strstr(error.message, "column"));
        cJSON_Delete(root);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("json");
    TCase *tests = add_case(suite, "json");
    tcase_add_test(tests, fields_read_back_exactly);
    add_table_test(tests, bad_json_is_refused, refusals);
    add_table_test(tests, only_exact_integers_are_integers, inexact);
    tcase_add_test(tests, nesting_is_limited);
    tcase_add_test(tests, damaged_text_parses_or_names_a_place);
    return suite;
}
