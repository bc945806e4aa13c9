/* What the two programs of the lookup benchmark agree on. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define BENCH_OP "bench_moe"
#define BENCH_TARGET "NVIDIA H200"

enum { BUCKETS = 18, TABLES = 5556 }; /* 100,008 winners; `hidden` runs from 1 to TABLES */

static const int64_t bench_buckets[BUCKETS] = {1,  2,   4,   8,   16,   24,   32,   48,   64,
                                               96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096};

static inline double clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static inline int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts the samples. */
static inline double median(double *samples, int count)
{
    qsort(samples, count, sizeof *samples, compare_doubles);
    return samples[count / 2];
}
