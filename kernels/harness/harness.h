/* What checking and timing need of a GPU: a stream, loaded programs, and one shape's memory. */
#pragma once

#include "kernels/cuda/modules.h"
#include "kernels/harness/results.h"

enum { GT_HARNESS_BUFFERS = 256, GT_HARNESS_GPUS = 8 };

typedef struct {
    void *address;
    size_t bytes;
} gt_buffer;

typedef struct gt_harness {
    gt_gpu gpu;
    CUcontext context;
    gt_modules modules;
    CUstream stream;
    gt_buffer workspace;
    gt_buffer verdict;
    /* The n-th request of a shape reuses the n-th buffer of the one before: allocating is slow. */
    gt_buffer buffers[GT_HARNESS_BUFFERS];
    int buffers_used;
    int input; /* which of the problem's timed inputs a launch takes */
    /* A shape that spans GPUs has a harness on each, which the first one keeps. */
    int ordinal;
    int gpus; /* of this shape */
    struct gt_harness *peers[GT_HARNESS_GPUS];
} gt_harness;

/* Takes the first visible GPU until the process ends. */
gt_why gt_harness_open(gt_harness *harness, const char *cache_dir, gt_error *error);

/* All but the kernel's hash. */
gt_why gt_harness_identify(const gt_harness *harness, gt_identity *identity, gt_error *error);
/* After a fault in a kernel, every later call fails too. */
bool gt_harness_faulted(const gt_harness *harness);

/* Starts a new shape. With `release`, the old memory is freed, not reused. */
void gt_harness_reset(gt_harness *harness, bool release);

/* Makes that GPU's context current, as its harness needs. Go back to GPU 0 before returning. */
gt_harness *gt_harness_enter(const gt_harness *harness, int ordinal);

/* Makes `buffer` at least this large. Its contents are lost if it grows. */
gt_why gt_buffer_reserve(gt_buffer *buffer, size_t bytes, gt_error *error);
void gt_buffer_release(gt_buffer *buffer);

gt_why gt_harness_buffer(gt_harness *harness, size_t bytes, void **address, gt_error *error);
/* A buffer of 16-bit floats with mean 0 and a bell-shaped spread. */
gt_why gt_harness_random(gt_harness *harness, size_t count, bool bf16, double deviation,
                         void **address, gt_error *error);
/* Either side may be host memory. Returns when the copy is done. */
gt_why gt_harness_copy(gt_harness *harness, void *target, const void *source, size_t bytes,
                       gt_error *error);
/* Fills with bytes that are NaN in every float type. */
gt_why gt_harness_poison(gt_harness *harness, void *address, size_t bytes, gt_error *error);
gt_why gt_harness_run(gt_harness *harness, const gt_program *program, const char *entry,
                      gt_grid grid, void **arguments, gt_error *error);

/* GT_WHY_WRONG unless 16-bit `actual` is within rounding of fp32 `expected`. data.cu has the rule,
 * and the meaning of `variances`, which may be NULL. */
gt_why gt_harness_compare(gt_harness *harness, const void *actual, const void *expected,
                          const void *variances, bool bf16, int rows, int columns,
                          const char *label, gt_error *error);
