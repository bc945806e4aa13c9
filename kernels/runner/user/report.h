/* What the kernels in buffers.cu find out about one argument. Both C and CUDA read this. */
#pragma once

#include "kernels/runner/user/element.h"

enum { GT_GUARD_BYTES = 256 << 10, GT_SCALE_SAMPLES = 4096 };

/* Starts as zeros. It counts what is right, so that a kernel which never ran proves nothing. */
typedef struct {
    gt_bits close_elements;
    gt_bits wrong_from_end;        /* the element count less the first wrong index */
    gt_bits intact_guard_bytes[2]; /* before and after the buffer */
    gt_bits checksum;
} gt_report;
