/* Arithmetic on sizes. */
#pragma once

#include <stdint.h>

static inline int64_t gt_smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t gt_larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t gt_ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}
