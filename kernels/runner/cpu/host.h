/* What Linux says about this machine. */
#pragma once

#include <stddef.h>

/* The processor's model, such as "AMD EPYC 7763 64-Core Processor". */
void gt_host_cpu_name(char *out, size_t size);

/* Bytes that this process can take without swapping or passing its container's limit. */
double gt_host_free_memory(void);
