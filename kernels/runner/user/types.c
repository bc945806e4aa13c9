#include "kernels/runner/user/types.h"

#include <stdlib.h>
#include <string.h>

#include "schema/util/text.h"

/* The narrow floats may differ by two steps (fp8: one), as results rounded once each can. The wide
 * ones leave room for summing in another order. */
static const gt_type types[] = {
    {"bf16", "__nv_bfloat16", {2, 7, 1, 0}, 0x1p-6},
    {"fp16", "__half", {2, 10, 1, 0}, 0x1p-9},
    {"fp32", "float", {4, 23, 1, 0}, 1e-4},
    {"fp64", "double", {8, 52, 1, 0}, 1e-11},
    {"fp8_e4m3", "__nv_fp8_e4m3", {1, 3, 1, 1}, 0x1p-3},
    {"fp8_e5m2", "__nv_fp8_e5m2", {1, 2, 1, 0}, 0x1p-2},
    {"int8", "signed char", {1, 0, 1, 0}, 0},
    {"uint8", "unsigned char", {1, 0, 0, 0}, 0},
    {"int16", "short", {2, 0, 1, 0}, 0},
    {"uint16", "unsigned short", {2, 0, 0, 0}, 0},
    {"int32", "int", {4, 0, 1, 0}, 0},
    {"uint32", "unsigned", {4, 0, 0, 0}, 0},
    {"int64", "long long", {8, 0, 1, 0}, 0},
    {"uint64", "unsigned long long", {8, 0, 0, 0}, 0},
};

const gt_type *gt_type_of(const gt_dtype *dtype)
{
    for (size_t i = 0; dtype && i < GT_COUNT(types); i++)
        if (strcmp(types[i].name, dtype->name) == 0)
            return &types[i];
    return NULL;
}

static double integer_end(gt_format format)
{
    return ldexp(1, 8 * format.bytes - format.is_signed);
}

double gt_type_largest(const gt_type *type)
{
    gt_format format = type->format;
    return format.mantissa_bits ? gt_decode(format, gt_largest_float(format))
                                : floor(nextafter(integer_end(format), 0));
}

bool gt_type_holds(const gt_type *type, double value)
{
    double end = integer_end(type->format);
    return type->format.mantissa_bits ||
           (value == floor(value) && value < end && value >= (type->format.is_signed ? -end : 0));
}

static int compare_sizes(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double gt_typical_size(double *values, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (values[i] != 0 && isfinite(values[i]))
            values[kept++] = fabs(values[i]);
    if (kept == 0)
        return 0;
    qsort(values, kept, sizeof *values, compare_sizes);
    return values[(kept - 1) / 2];
}
