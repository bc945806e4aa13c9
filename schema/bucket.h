/* The rule by which a request matches a tuned value of the bucket axis. Inline, because it is most
 * of a lookup. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* These numbers are stored in the snapshot. */
typedef enum {
    GT_BUCKET_NONE = 0, /* no bucket axis: the one entry matches any value */
    GT_BUCKET_CEIL = 1,
    GT_BUCKET_CLAMP = 2, /* as ceil, but the largest also serves everything above it */
    GT_BUCKET_NEAREST = 3,
} gt_bucket_rule;

/* How many of `count` > 0 ascending buckets are below `value`. Requests are as good as random, so
 * this is written in the form that compiles to conditional moves, not branches. */
static inline uint32_t gt_buckets_below(const int64_t *buckets, size_t count, int64_t value)
{
    size_t below = 0;
    for (size_t half; (half = count / 2) > 0; count -= half) {
        size_t middle = below + half;
        below = buckets[middle] < value ? middle : below;
    }
    return (uint32_t)below + (buckets[below] < value);
}

/* The index of the match among `count` ascending buckets, or `count` if there is none. */
static inline uint32_t gt_bucket_match(const int64_t *buckets, uint32_t count, gt_bucket_rule rule,
                                       int64_t value)
{
    if (count == 0 || rule == GT_BUCKET_NONE)
        return 0;
    uint32_t above = gt_buckets_below(buckets, count, value);
    if (above == count)
        return rule == GT_BUCKET_CEIL ? count : count - 1;
    if (rule != GT_BUCKET_NEAREST || above == 0)
        return above;
    uint64_t down = (uint64_t)value - (uint64_t)buckets[above - 1];
    uint64_t up = (uint64_t)buckets[above] - (uint64_t)value;
    return above - (down <= up);
}
