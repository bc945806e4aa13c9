/* The software fp8 of GPUs before Ada, against the format's definition. */
#include <math.h>

#include "kernels/ops/ep/e4m3.h"
#include "tests/unit/suite.h"
#include "tests/unit/support.h"

enum { LARGEST = 0x7e, SIGN = 0x80 };

static double magnitude(unsigned byte)
{
    int exponent = (int)byte >> 3;
    return exponent == 0 ? ldexp(byte, -9) : ldexp(8 + byte % 8, exponent - 10);
}

static unsigned nearest(double value)
{
    unsigned best = 0;
    for (unsigned byte = 1; byte <= LARGEST; byte++) {
        double midpoint = (magnitude(byte - 1) + magnitude(byte)) / 2;
        if (value > midpoint || (value == midpoint && byte % 2 == 0))
            best = byte;
    }
    return best;
}

START_TEST(every_byte_decodes_to_its_value)
{
    ck_assert(magnitude(LARGEST) == 448);
    for (unsigned byte = 0; byte <= LARGEST; byte++) {
        ck_assert(e4m3_decode(byte) == magnitude(byte));
        ck_assert(e4m3_decode(0xff00 | SIGN | byte) == -magnitude(byte));
    }
    ck_assert(isnan(e4m3_decode(0x7f)) && isnan(e4m3_decode(0xff)));
}
END_TEST

START_TEST(every_bf16_value_goes_to_the_nearest_byte)
{
    int wrong = 0;
    for (unsigned bits = 0; bits < 1 << 16; bits++) {
        float value = (e4m3_float){.bits = bits << 16}.value;
        unsigned expected = isnan(value) ? 0x7f : (bits >> 8 & SIGN) | nearest(fabsf(value));
        wrong += e4m3_encode(value) != expected;
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("e4m3");
    TCase *tests = add_case(suite, "conversions");
    tcase_add_test(tests, every_byte_decodes_to_its_value);
    tcase_add_test(tests, every_bf16_value_goes_to_the_nearest_byte);
    return suite;
}
