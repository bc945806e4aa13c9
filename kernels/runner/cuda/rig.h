/* The runner's hold on its GPU: a stream, loaded programs, and memory for one shape at a time. */
#pragma once

#include "kernels/cuda/modules.h"
#include "kernels/runner/backend.h"

enum { GT_RIG_BUFFERS = 256, GT_RIG_GPUS = 8 };

typedef struct {
    void *address;
    size_t bytes;
} gt_buffer;

typedef struct gt_rig {
    gt_gpu gpu;
    CUcontext context;
    gt_modules modules;
    CUstream stream;
    gt_buffer workspace;
    gt_buffer verdict;
    /* The n-th request of a shape reuses the n-th buffer of the one before: allocating is slow. */
    gt_buffer buffers[GT_RIG_BUFFERS];
    int buffers_used;
    /* A shape that spans GPUs has a rig on each, which the first one keeps. */
    int ordinal;
    int gpus; /* of this shape */
    struct gt_rig *peers[GT_RIG_GPUS];
} gt_rig;

/* Takes the first visible GPU until the process ends. */
gt_why gt_rig_open(gt_rig *rig, const char *cache_dir, gt_error *error);

/* All but the kernel's hash. */
gt_why gt_rig_identify(const gt_rig *rig, gt_identity *identity, gt_error *error);
/* After a fault in a kernel, every later call fails too. */
bool gt_rig_faulted(const gt_rig *rig);

/* Starts a new shape. With `release`, the old memory is freed, not reused. */
void gt_rig_reset(gt_rig *rig, bool release);

/* Extends this shape to the first `gpus` visible GPUs, each able to reach the others' memory. */
gt_why gt_rig_span(gt_rig *rig, int gpus, gt_error *error);
/* Makes that GPU's context current, as its rig needs. Go back to GPU 0 before returning. */
gt_rig *gt_rig_enter(const gt_rig *rig, int ordinal);

/* Makes `buffer` at least this large. Its contents are lost if it grows. */
gt_why gt_buffer_reserve(gt_buffer *buffer, size_t bytes, gt_error *error);
void gt_buffer_release(gt_buffer *buffer);

gt_why gt_rig_buffer(gt_rig *rig, size_t bytes, void **address, gt_error *error);
/* A buffer of 16-bit floats with mean 0 and a bell-shaped spread. */
gt_why gt_rig_random(gt_rig *rig, size_t count, bool bf16, double deviation, void **address,
                     gt_error *error);
/* Either side may be host memory. Returns when the copy is done. */
gt_why gt_rig_copy(gt_rig *rig, void *target, const void *source, size_t bytes, gt_error *error);
/* Fills with bytes that are NaN in every float type. */
gt_why gt_rig_poison(gt_rig *rig, void *address, size_t bytes, gt_error *error);
gt_why gt_rig_run(gt_rig *rig, const gt_program *program, const char *entry, gt_grid grid,
                  void **arguments, gt_error *error);

/* GT_WHY_WRONG unless 16-bit `actual` is within rounding of fp32 `expected` (data.cu). */
gt_why gt_rig_compare(gt_rig *rig, const void *actual, const void *expected, bool bf16, int rows,
                      int columns, const char *label, gt_error *error);
