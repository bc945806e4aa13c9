/* Lookups that ask for tuning. All but the first of each power of two cost one more load. */
#include <errno.h>

#include "client/lib/misses.h"
#include "client/lib/request.h"

enum { MAX_REQUESTS = 256, MAX_PER_SECOND = 64, COUNT_BITS = 8, LARGEST_POWER = 62 };

/* The exponent of the smallest power of two at or above the value. */
static int power_of(int64_t value)
{
    return value <= 1 ? 0 : 64 - __builtin_clzll((uint64_t)value - 1);
}

/* The form of `miss_second` before any request. */
static uint64_t this_second(void)
{
    return (uint64_t)time(NULL) << COUNT_BITS;
}

static bool take_turn(gputune *gt)
{
    if (gt->miss_requests >= MAX_REQUESTS)
        return false;
    uint64_t seen = gt->miss_second, second = this_second(), next;
    do {
        next = (seen >> COUNT_BITS == second >> COUNT_BITS ? seen : second) + 1;
        if (next > second + MAX_PER_SECOND)
            return false;
    } while (!atomic_compare_exchange_weak(&gt->miss_second, &seen, next));
    return true;
}

static __attribute__((noinline)) void ask(gputune_table *table, int power)
{
    gputune *gt = table->gt;
    uint64_t bit = UINT64_C(1) << power;
    if (!take_turn(gt) || atomic_fetch_or(&table->asked, bit) & bit)
        return;
    int callers_errno = errno;
    if (gt_request_miss(table, (int64_t)bit)) {
        gt->miss_requests++;
    } else {
        /* There is no daemon, or it is swamped: a miss in a later second tries again. */
        gt->miss_second = this_second() + MAX_PER_SECOND;
        table->asked &= ~bit;
    }
    errno = callers_errno;
}

void gt_ask_for_tuning(gputune_table *table, int64_t value, int code, const gputune_config *config)
{
    unsigned flags = table->gt->flags;
    if (!(flags & (code == GPUTUNE_OK ? GPUTUNE_TUNE_DISTANT : GPUTUNE_TUNE_MISSES)))
        return;
    int power = power_of(value);
    bool served = code == GPUTUNE_OK && (config->bucket == 0 || power_of(config->bucket) == power);
    if (!served && power <= LARGEST_POWER &&
        !(atomic_load_explicit(&table->asked, memory_order_relaxed) >> power & 1))
        ask(table, power);
}
