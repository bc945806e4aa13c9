/* Small helpers for unit tests. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "schema/util/text.h"
#include "tests/unit/suite.h"

#define assert_contains(text, part)                                                                \
    ck_assert_msg(strstr((text), (part)), "\"%s\" lacks \"%s\"", (text), (part))

/* Runs `test` once for each row of `table`, with the row's index in _i. */
#define add_table_test(tests, test, table) tcase_add_loop_test(tests, test, 0, GT_COUNT(table))

/* SplitMix64. Seeded, so that a failure repeats. */
static inline uint64_t random_bits(uint64_t *seed)
{
    uint64_t bits = *seed += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static inline int64_t random_between(uint64_t *seed, int64_t low, int64_t high)
{
    return low + (int64_t)(random_bits(seed) % (uint64_t)(high - low + 1));
}

/* Any 64-bit integer, with each magnitude about as likely as another. */
static inline int64_t random_integer(uint64_t *seed)
{
    int64_t size = (int64_t)(random_bits(seed) >> random_between(seed, 1, 63));
    return random_between(seed, 0, 1) ? size : -size - 1;
}

static inline TCase *add_case(Suite *suite, const char *name)
{
    TCase *tests = tcase_create(name);
    suite_add_tcase(suite, tests);
    return tests;
}
