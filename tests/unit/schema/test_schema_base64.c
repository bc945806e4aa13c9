#include <string.h>

#include "schema/util/base64.h"
#include "schema/util/text.h"
#include "tests/unit/suite.h"

START_TEST(every_length_of_padding_has_its_usual_spelling)
{
    const char *const pairs[][2] = {
        {"", ""}, {"g", "Zw=="}, {"gp", "Z3A="}, {"gpu", "Z3B1"}, {"\xfb\xff\xfe!", "+//+IQ=="}};
    for (size_t i = 0; i < GT_COUNT(pairs); i++) {
        char text[16];
        unsigned char bytes[16];
        size_t count;
        gt_base64_encode((const unsigned char *)pairs[i][0], strlen(pairs[i][0]), text);
        ck_assert_str_eq(text, pairs[i][1]);
        ck_assert(gt_base64_decode(text, bytes, &count));
        ck_assert_uint_eq(count, strlen(pairs[i][0]));
        ck_assert_mem_eq(bytes, pairs[i][0], count);
    }
}
END_TEST

START_TEST(malformed_text_is_refused)
{
    const char *const texts[] = {"Zw", "Z===", "Zw==Zw==", "Z3B ", "Z3B\xff"};
    unsigned char bytes[16];
    size_t count;
    for (size_t i = 0; i < GT_COUNT(texts); i++)
        ck_assert_msg(!gt_base64_decode(texts[i], bytes, &count), "%s", texts[i]);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("base64");
    TCase *cases = tcase_create("base64");
    tcase_add_test(cases, every_length_of_padding_has_its_usual_spelling);
    tcase_add_test(cases, malformed_text_is_refused);
    suite_add_tcase(suite, cases);
    return suite;
}
