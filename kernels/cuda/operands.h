/* The device arrays of a launch: checking their addresses, and describing them to TMA. */
#pragma once

#include "kernels/cuda/driver.h"

/* A larger struct has operands from a later release, which this one would leave out. */
gt_why gt_check_arguments_size(size_t given, size_t known, gt_error *error);

typedef struct {
    const char *name;
    const void *address;
    unsigned alignment;
} gt_operand;

/* GT_WHY_INVALID if one is NULL or misaligned. */
gt_why gt_check_operands(const gt_operand *operands, size_t count, gt_error *error);

/* One that only some shapes call for. */
typedef struct {
    gt_operand operand;
    bool wanted;
} gt_optional_operand;

/* As gt_check_operands, and those that are not wanted must be NULL. */
gt_why gt_check_optional_operands(const gt_optional_operand *operands, size_t count,
                                  gt_error *error);

/* Innermost dimension first. Strides are in bytes, and start with the second dimension's. */
typedef struct {
    cuuint64_t sizes[5];
    cuuint64_t strides[4];
    cuuint32_t rank;
    cuuint32_t box[5];
    bool wide;        /* elements have 32 bits, not 16 */
    bool unswizzled;  /* otherwise a box's rows have 128 bytes, as in device/copy.cuh */
    bool exact_fetch; /* a miss in L2 fetches 128 bytes, not 256 */
} gt_view;

gt_why gt_map_tensor(CUtensorMap *map, const void *address, gt_view view, gt_error *error);
