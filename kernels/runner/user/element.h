/* One element of a buffer: its bits, its fill and its comparison. Both C and CUDA read this, so
 * that what runs on the device can be tested without one. */
#pragma once

#ifndef __CUDACC__
#include <math.h>
#include <stdbool.h>
#endif

typedef unsigned long long gt_bits;

typedef struct {
    int bytes;
    int mantissa_bits; /* 0 for integers */
    int is_signed;
    int finite_only; /* e4m3 spends its top exponent on numbers */
} gt_format;

/* Random: uniform from `start` up to `end`. Else start + step * (index % period). */
typedef struct {
    double start, end, step;
    gt_bits period; /* 0 means random */
} gt_pattern;

typedef struct {
    double rtol, atol;
} gt_tolerance;

static inline gt_bits gt_top_bit(gt_format format)
{
    return 1ULL << (8 * format.bytes - 1);
}

static inline int gt_exponent_bias(gt_format format)
{
    return (1 << (8 * format.bytes - format.mantissa_bits - 2)) - 1;
}

/* The bits of the largest finite float. Infinity, where there is one, comes next. */
static inline gt_bits gt_largest_float(gt_format format)
{
    return gt_top_bit(format) - 1 - (format.finite_only ? 1 : 1ULL << format.mantissa_bits);
}

typedef union {
    gt_bits bits;
    double number;
} gt_double;

static inline double gt_double_of(gt_bits bits)
{
    gt_double both;
    both.bits = bits;
    return both.number;
}

static inline double gt_decode(gt_format format, gt_bits bits)
{
    gt_bits top = gt_top_bit(format);
    if (!format.mantissa_bits)
        return format.is_signed ? (double)(long long)((bits ^ top) - top) : (double)bits;
    gt_bits size = bits & (top - 1);
    gt_bits one = 1ULL << format.mantissa_bits;
    int exponent = (int)(size >> format.mantissa_bits);
    double value =
        ldexp((double)(exponent ? one + size % one : size),
              (exponent ? exponent : 1) - gt_exponent_bias(format) - format.mantissa_bits);
    if (size > gt_largest_float(format)) {
        bool infinite = size == gt_largest_float(format) + 1 && !format.finite_only;
        value = gt_double_of(infinite ? 0x7ffULL << 52 : 0xfffULL << 51);
    }
    return bits & top ? -value : value;
}

/* Rounds to the nearest float, and down to an integer, which must fit. */
static inline gt_bits gt_encode(gt_format format, double value)
{
    gt_bits top = gt_top_bit(format);
    if (!format.mantissa_bits)
        return (value < 0 ? (gt_bits)(long long)floor(value) : (gt_bits)value) & (top - 1 + top);
    if (isnan(value))
        return top - 1;
    gt_bits sign = signbit(value) ? top : 0;
    gt_bits beyond = gt_largest_float(format) + !format.finite_only;
    int bias = gt_exponent_bias(format);
    int exponent = value == 0 || ilogb(value) < 1 - bias ? 1 - bias : ilogb(value);
    if (exponent > bias + 1 || isinf(value))
        return sign | beyond;
    gt_bits bits = ((gt_bits)(exponent + bias - 1) << format.mantissa_bits) +
                   (gt_bits)rint(ldexp(fabs(value), format.mantissa_bits - exponent));
    return sign | (bits < beyond ? bits : beyond);
}

static inline double gt_pattern_value(gt_pattern pattern, gt_bits index, gt_bits random)
{
    if (pattern.period)
        return pattern.start + pattern.step * (double)(index % pattern.period);
    double value =
        pattern.start + (pattern.end - pattern.start) * ldexp((double)(random >> 11), -53);
    return value < pattern.end ? value : pattern.start;
}

/* A NaN is close to nothing. */
static inline bool gt_close(gt_format format, gt_bits actual, gt_bits expected,
                            gt_tolerance tolerance)
{
    if (!format.mantissa_bits && tolerance.rtol == 0 && tolerance.atol == 0)
        return actual == expected;
    double got = gt_decode(format, actual);
    double wanted = gt_decode(format, expected);
    return got == wanted || (isfinite(wanted) &&
                             fabs(got - wanted) <= tolerance.atol + tolerance.rtol * fabs(wanted));
}

/* What an output holds before a launch. Any fixed integer could be the right answer. */
static inline gt_bits gt_poison(gt_format format, gt_bits expected)
{
    gt_bits top = gt_top_bit(format);
    return format.mantissa_bits ? top - 1 + top : expected ^ top;
}
