/* gputune-cuda-runner --self-test, for doctor. */
#pragma once

/* Answers one line of input with the state of NVRTC and the driver. Makes no CUDA context. */
int gt_self_test(void);
