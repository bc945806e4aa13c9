/* The arithmetic that fills and judges a user's buffers, and the .npy reader. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/runner/user/npy.h"
#include "tests/unit/support.h"

static const gt_type *type(const char *name)
{
    return gt_type_of(gt_dtype_find(name));
}

static const struct {
    const char *dtype;
    double value;
    gt_bits bits;
} known[] = {
    {"bf16", 1, 0x3f80},        {"bf16", -2.5, 0xc020},     {"fp16", 65504, 0x7bff},
    {"fp16", 0x1p-24, 1},       {"fp16", INFINITY, 0x7c00}, {"fp8_e4m3", 448, 0x7e},
    {"fp8_e4m3", 0x1p-9, 1},    {"fp8_e5m2", 57344, 0x7b},  {"int8", -128, 0x80},
    {"uint16", 65535, 0xffff},  {"int64", -1, ~0ULL},       {"uint64", 0x1p63, 1ULL << 63},
    {"fp64", -2, 0xcULL << 60},
};

START_TEST(known_values_have_their_bits)
{
    gt_format format = type(known[_i].dtype)->format;
    ck_assert_uint_eq(gt_encode(format, known[_i].value), known[_i].bits);
    ck_assert(gt_decode(format, known[_i].bits) == known[_i].value);
}
END_TEST

static const char *const narrow[] = {"bf16", "fp16", "fp8_e4m3", "fp8_e5m2", "int8", "uint16"};

START_TEST(every_narrow_value_survives_and_differs_from_its_poison)
{
    const gt_type *t = type(narrow[_i]);
    int faults = 0;
    for (gt_bits bits = 0; bits < 2 * gt_top_bit(t->format); bits++) {
        double value = gt_decode(t->format, bits);
        gt_tolerance usual = {t->rtol, t->rtol};
        faults += !isnan(value) && gt_encode(t->format, value) != bits;
        faults += gt_close(t->format, bits, bits, usual) == (bool)isnan(value);
        faults += gt_close(t->format, gt_poison(t->format, bits), bits, usual);
    }
    ck_assert_int_eq(faults, 0);
}
END_TEST

START_TEST(rounding_is_the_processors)
{
    uint64_t seed = 1;
    int faults = 0;
    for (int i = 0; i < 200000; i++) {
        /* Few bits make ties common. */
        double value = ldexp((double)random_between(&seed, -(1 << 26), 1 << 26),
                             (int)random_between(&seed, -180, 100));
        float rounded = (float)value;
        uint32_t bits;
        memcpy(&bits, &rounded, sizeof bits);
        faults += gt_encode(type("fp32")->format, value) != bits;
        faults += gt_decode(type("fp64")->format, gt_encode(type("fp64")->format, value)) != value;
    }
    ck_assert_int_eq(faults, 0);
}
END_TEST

START_TEST(closeness_has_its_edges)
{
    gt_format bf16 = type("bf16")->format;
    gt_tolerance usual = {type("bf16")->rtol, 0};
    ck_assert(gt_close(bf16, 0x3f82, 0x3f80, usual) && !gt_close(bf16, 0x3f83, 0x3f80, usual));
    ck_assert(!gt_close(bf16, 0x3f80, 0x7f80, usual) && !gt_close(bf16, 0xff80, 0x7f80, usual));
    ck_assert(!gt_close(type("int64")->format, 1ULL << 60, (1ULL << 60) + 1, (gt_tolerance){0}));
    ck_assert(gt_close(type("int8")->format, 0xff, 0, (gt_tolerance){0, 1}));
    double masked[] = {0, -1e30, 2, -3, NAN, 0, 1, INFINITY, 1e30};
    ck_assert(gt_typical_size(masked, GT_COUNT(masked)) == 3);
}
END_TEST

START_TEST(patterns_stay_within_their_bounds)
{
    gt_pattern random = {.start = -3, .end = 8};
    ck_assert(gt_pattern_value(random, 0, 0) == -3 && gt_pattern_value(random, 0, ~0ULL) < 8);
    gt_pattern range = {.start = 10, .step = -2, .period = 3};
    ck_assert(gt_pattern_value(range, 2, 0) == 6 && gt_pattern_value(range, 3, 0) == 10);
}
END_TEST

static const struct {
    const char *descr, *fortran, *shape, *data;
    size_t data_size;
    const char *dtype;
    const char *wanted; /* the bytes of six elements, or a part of the refusal */
    bool refused;
} arrays[] = {
    {"'|i1'", "False", "(6,)", "\1\2\3\4\5\6", 6, "uint8", "\1\2\3\4\5\6", false},
    {"'|i1'", "True", "(2, 3)", "\1\4\2\5\3\6", 6, "int8", "\1\2\3\4\5\6", false},
    {"'>i2'", "False", "(3L, 2L)", "\0\1\0\2\0\3\0\4\0\5\377\377", 12, "int8", "\1\2\3\4\5\377",
     false},
    {"'<f2'", "False", "(6,)", "\0\x3c\0\x40\0\x42\0\x44\0\x45\0\x46", 12, "int8", "\1\2\3\4\5\6",
     false},
    {"'<V1'", "False", "(6,)", "abcdef", 6, "fp8_e4m3", "abcdef", false},
    {"'<f2'", "False", "()", "\0\x38", 2, "int8", "element 0 is 0.5", true},
    {"'|i1'", "False", "(1,)", "\377", 1, "uint8", "uint8 cannot hold", true},
    {"'<u2'", "False", "(1,)", "\0\0", 2, "bf16", "the bits of bf16", true},
    {"'<c8'", "False", "(1,)", "12345678", 8, "fp32", "'<c8' cannot be read", true},
    {"[('a', '<i4')]", "False", "(1,)", "1234", 4, "int32", "records", true},
    {"'<i4'", "False", "(2,)", "1234567", 7, "int32", "1 of 2 elements", true},
    {"'<i4'", "False", "(4294967296, 4294967296)", "", 0, "int32", "damaged", true},
};

START_TEST(arrays_are_converted_or_refused)
{
    char file[256] = "\x93NUMPY\1";
    size_t header =
        (size_t)snprintf(file + 10, 200, "{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n",
                         arrays[_i].descr, arrays[_i].fortran, arrays[_i].shape);
    file[8] = (char)header;
    memcpy(file + 10 + header, arrays[_i].data, arrays[_i].data_size);
    size_t size = 10 + header + arrays[_i].data_size;
    size_t count = 0;
    gt_error error = {""};
    char *elements = gt_npy_convert(file, size, type(arrays[_i].dtype), &count, &error);
    if (arrays[_i].refused)
        assert_contains(error.message, arrays[_i].wanted);
    else
        ck_assert_msg(elements && count == 6 && memcmp(elements, arrays[_i].wanted, 6) == 0, "%s",
                      error.message);
    free(elements);
    while (size-- > 0)
        ck_assert_ptr_null(gt_npy_convert(file, size, type(arrays[_i].dtype), &count, NULL));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("user_data");
    TCase *tests = add_case(suite, "all");
    add_table_test(tests, known_values_have_their_bits, known);
    add_table_test(tests, every_narrow_value_survives_and_differs_from_its_poison, narrow);
    tcase_add_test(tests, rounding_is_the_processors);
    tcase_add_test(tests, closeness_has_its_edges);
    tcase_add_test(tests, patterns_stay_within_their_bounds);
    add_table_test(tests, arrays_are_converted_or_refused, arrays);
    return suite;
}
