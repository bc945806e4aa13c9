#include <stdlib.h>

#include "schema/util/decode.h"
#include "tests/unit/support.h"

typedef struct {
    const char *bytes;
    size_t size;
    const char *text;
} saved_file;

#define BYTES(literal) literal, sizeof(literal) - 1
#define CLEAN "x\n\xc3\xa9\xf0\x9f\x98\x80"

static const saved_file files[] = {
    {BYTES(""), ""},
    {BYTES(CLEAN), CLEAN},
    {BYTES("\xef\xbb\xbf" CLEAN), CLEAN},
    {BYTES("x\r\ny\rz\r\n\x1a"), "x\ny\nz\n"},
    {BYTES("\xff\xfex\0\r\0\n\0\xe9\0\x3d\xd8\0\xde"), CLEAN},
    {BYTES("x\0\n\0\xe9\0\x3d\xd8\0\xde"), CLEAN},
    {BYTES("\xfe\xff\0x\0\n\0\xe9\xd8\x3d\xde\0"), CLEAN},
    {BYTES("\0x\0\n\0\xe9\xd8\x3d\xde\0"), CLEAN},
    {BYTES("\xff\xfe\0\0x\0\0\0\n\0\0\0\xe9\0\0\0\0\xf6\x01\0"), CLEAN},
    {BYTES("\0\0\0x\0\0\0\n\0\0\0\xe9\0\x01\xf6\0"), CLEAN},
    {BYTES("x\xe9 y"), "x\ufffd y"},
    {BYTES(CLEAN "\x92" CLEAN), CLEAN "\ufffd" CLEAN},
};

START_TEST(saved_files_read_like_clean_ones)
{
    size_t size;
    char *text = gt_decode_text(files[_i].bytes, files[_i].size, &size, NULL);
    ck_assert_pstr_eq(text, files[_i].text);
    ck_assert_uint_eq(size, strlen(files[_i].text));
    free(text);
}
END_TEST

static const saved_file broken[] = {
    {BYTES("one\ntwo\0"), "line 2"},
    {BYTES("\xff\xfex\0y"), "line 1"},
    {BYTES("\xff\xfex\0\x3d\xd8y\0"), "line 1"},
};

START_TEST(binary_data_is_refused)
{
    gt_error error;
    ck_assert_ptr_null(gt_decode_text(broken[_i].bytes, broken[_i].size, NULL, &error));
    assert_contains(error.message, broken[_i].text);
}
END_TEST

START_TEST(any_bytes_give_utf8_or_nothing)
{
    static const unsigned char alphabet[] = {0,    '\r', 'x',  0x80, 0xa9,
                                             0xc3, 0xd8, 0xdc, 0xfe, 0xff};
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        char bytes[8];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)alphabet[random_bits(&seed) % sizeof alphabet];
        char *text = gt_decode_text(bytes, (size_t)round % (sizeof bytes + 1), NULL, NULL);
        if (!text)
            continue;
        gt_utf8_repair(text);
        ck_assert_ptr_null(strpbrk(text, "?\r"));
        free(text);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("decode");
    TCase *tests = add_case(suite, "decode");
    add_table_test(tests, saved_files_read_like_clean_ones, files);
    add_table_test(tests, binary_data_is_refused, broken);
    tcase_add_test(tests, any_bytes_give_utf8_or_nothing);
    return suite;
}
