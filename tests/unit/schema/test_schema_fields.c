#include <stdio.h>

#include "schema/fields.h"
#include "tests/unit/support.h"

static gt_field random_field(uint64_t *seed, int index)
{
    gt_field field = {.value = gt_value_int(random_integer(seed))};
    int width = (int)random_between(seed, 2, GT_NAME_SIZE - 2);
    snprintf(field.name, sizeof field.name, "%c%0*d", (char)random_between(seed, 'a', 'z'), width,
             index);
    if (index % 3 == 1)
        field.value = gt_value_bool(random_between(seed, 0, 1));
    if (index % 3 == 2)
        ck_assert(gt_value_text("a_text_of_the_greatest_length_35_ch", &field.value, NULL));
    return field;
}

START_TEST(order_is_irrelevant_and_text_reads_back)
{
    uint64_t seed = 1;
    for (int round = 0; round < 100; round++) {
        gt_field items[GT_MAX_FIELDS] = {0};
        int count = (int)random_between(&seed, 0, GT_MAX_FIELDS);
        for (int i = 0; i < count; i++)
            items[i] = random_field(&seed, i);
        gt_fields forward = {0};
        gt_fields backward = {0};
        for (int i = 0, j = count - 1; i < count; i++, j--)
            ck_assert(gt_fields_set(&forward, items[i].name, items[i].value, NULL) &&
                      gt_fields_set(&backward, items[j].name, items[j].value, NULL));
        ck_assert_int_eq(forward.count, count);
        char text[GT_FIELDS_TEXT_SIZE];
        gt_fields parsed;
        ck_assert(gt_fields_parse(gt_fields_format(&backward, text), &parsed, NULL));
        ck_assert(gt_fields_equal(&forward, &parsed));
        for (int i = 0; i < count; i++) {
            ck_assert(gt_value_equal(gt_fields_get(&parsed, items[i].name), &items[i].value));
            gt_fields_remove(&parsed, items[i].name);
            ck_assert(!gt_fields_get(&parsed, items[i].name) &&
                      !gt_fields_equal(&forward, &parsed));
        }
    }
}
END_TEST

START_TEST(kinds_stay_apart)
{
    gt_fields fields;
    ck_assert(gt_fields_parse(" a=1\tb=TRUE\r\nc=1x ", &fields, NULL));
    ck_assert(!gt_value_equal(gt_fields_get(&fields, "a"), gt_fields_get(&fields, "b")));
    ck_assert_int_eq(gt_fields_int(&fields, "b", 9), 1);
    ck_assert_int_eq(gt_fields_int(&fields, "c", 9), 9);
    ck_assert_str_eq(gt_fields_text(&fields, "c", "none"), "1x");
    ck_assert_str_eq(gt_fields_text(&fields, "a", "none"), "none");
}
END_TEST

START_TEST(a_full_set_takes_only_replacements)
{
    gt_fields fields = {0};
    gt_error error;
    for (int i = 0; i <= GT_MAX_FIELDS; i++) {
        char name[16];
        snprintf(name, sizeof name, "f%d", i);
        ck_assert(gt_fields_set(&fields, name, gt_value_int(i), &error) == (i < GT_MAX_FIELDS));
    }
    assert_contains(error.message, "at most 32");
    ck_assert(gt_fields_set(&fields, "f3", gt_value_int(99), NULL));
    ck_assert_int_eq(gt_fields_int(&fields, "f3", 0), 99);
}
END_TEST

static const char *const refusals[][2] = {
    {"a", "not NAME=VALUE"},
    {"a=", "not NAME=VALUE"},
    {"=1", "not NAME=VALUE"},
    {"a=1 a=1", "given twice"},
    {"1a=1", "not a name"},
    {"a=9223372036854775808", "64-bit"},
    {"a=a_text_just_past_the_greatest_length", "at most 35 bytes"},
};

START_TEST(bad_text_is_refused)
{
    gt_fields fields;
    gt_error error;
    ck_assert(!gt_fields_parse(refusals[_i][0], &fields, &error));
    assert_contains(error.message, refusals[_i][1]);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("fields");
    TCase *tests = add_case(suite, "fields");
    tcase_add_test(tests, order_is_irrelevant_and_text_reads_back);
    tcase_add_test(tests, kinds_stay_apart);
    tcase_add_test(tests, a_full_set_takes_only_replacements);
    add_table_test(tests, bad_text_is_refused, refusals);
    return suite;
}
