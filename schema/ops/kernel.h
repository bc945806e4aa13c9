/* What a manifest says about a kernel that its author brings (docs/authors/cuda.md). */
#pragma once

#include "schema/dtype.h"
#include "schema/ops/quantity.h"

enum { GT_MAX_ARGUMENTS = 64 };

typedef enum { GT_ROLE_IN, GT_ROLE_OUT, GT_ROLE_IN_OUT, GT_ROLE_SCRATCH, GT_ROLE_SCALAR } gt_role;
typedef enum { GT_FILL_RANDOM, GT_FILL_RANGE, GT_FILL_CONSTANT, GT_FILL_FILE } gt_fill;

typedef struct {
    char name[GT_NAME_SIZE];
    gt_role role;
    const gt_dtype *dtype;         /* or NULL, and then */
    char dtype_axis[GT_NAME_SIZE]; /* this axis gives it */
    gt_quantity amount;            /* a buffer's elements, or a scalar's value */
    gt_fill fill;
    gt_quantity fill_terms[3]; /* the constant; or the start, the end and a range's step */
    int fill_term_count;
    char *fill_file;
    char *expected_file;
    char *symbol;      /* a __constant__ or __device__ array that gets a copy */
    double rtol, atol; /* negative: the dtype's default */
} gt_argument;

/* Dimensions that are left out have no expression, and are 1. */
typedef struct {
    char *source;
    char *entry;
    char **include; /* both lists end with NULL, or are NULL */
    char **flags;
    gt_quantity grid[3], block[3], cluster[3];
    gt_quantity shared_bytes;
} gt_kernel_spec;

typedef enum { GT_REFERENCE_FILES, GT_REFERENCE_DEFAULT, GT_REFERENCE_KERNEL } gt_reference;

typedef struct gt_user_kernel {
    gt_kernel_spec tuned;
    gt_reference reference_kind; /* for the outputs that have no expected file */
    gt_kernel_spec reference;
    gt_argument arguments[GT_MAX_ARGUMENTS];
    int argument_count;
    gt_config defaults;
    gt_quantity flops, bytes;
} gt_user_kernel;

/* Sets `op->kernel` if the manifest has one. gt_op_free releases what a failure leaves. */
bool gt_user_kernel_read(const cJSON *manifest, gt_op *op, gt_constraints *evaluator,
                         gt_error *error);
void gt_user_kernel_free(gt_user_kernel *kernel);

bool gt_user_arguments_read(const cJSON *manifest, const gt_op *op, gt_constraints *evaluator,
                            gt_error *error);

const gt_dtype *gt_argument_dtype(const gt_argument *argument, const gt_shape *shape);
/* Whether it is compared with the reference. */
bool gt_argument_is_output(const gt_argument *argument);
