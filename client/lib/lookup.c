/* The hot path. A table remembers one word, `found`: the epoch in its upper half, and in the lower
 * either the offset of a version that was verified, or the generation in which there was none.
 * Threads that find it out of date each work it out again, so none waits for another. */
#include <stdio.h>

#include "client/lib/lookup.h"
#include "client/lib/misses.h"
#include "client/lib/records.h"
#include "client/lib/resolve.h"
#include "schema/packed.h"
#include "schema/util/text.h"

#define HOT static inline __attribute__((always_inline))

enum { OUT_OF_DATE = -1, HEAD = sizeof(gt_snapshot_record) };

/* Offsets are even, so the two forms cannot be confused. */
static uint64_t found_at(const gt_reading *reading, uint32_t offset)
{
    return (uint64_t)reading->epoch << 32 |
           (offset ? offset : (uint32_t)reading->generation * 2 + 1);
}

HOT int copy_config(gt_snapshot_view view, const gt_snapshot_entry *shared, uint64_t kernel,
                    gputune_config *config)
{
    gt_snapshot_entry entry;
    gt_fetch(&entry, shared, sizeof entry);
    if (entry.size > GT_PACKED_SIZE || !gt_view_has(view, entry.config, HEAD + entry.size) ||
        (kernel && entry.kernel && entry.kernel != kernel))
        return GPUTUNE_MISS;
    size_t size = entry.size;
    /* Hides the bound on the size, with which GCC picks a slow inline copy over libc's. */
    __asm__("" : "+r"(size));
    memcpy(config->packed, view.base + entry.config + HEAD, size);
    config->size = entry.size;
    return GPUTUNE_OK;
}

/* The version was verified once, but the memory may since have become anything. */
HOT int read_winner(const gputune_table *table, const gt_reading *reading, uint64_t found,
                    int64_t value, gputune_config *config)
{
    uint32_t offset = (uint32_t)found;
    if (offset & 1)
        return found == found_at(reading, 0) ? GPUTUNE_MISS : OUT_OF_DATE;
    uint64_t start = (uint64_t)offset + HEAD + sizeof(gt_snapshot_version);
    if (found >> 32 != reading->epoch || start > reading->view.size)
        return OUT_OF_DATE;
    const gt_snapshot_record *record = (const gt_snapshot_record *)(reading->view.base + offset);
    uint64_t replaced_at = atomic_load_explicit(&record->link, memory_order_relaxed);
    const volatile gt_snapshot_version *version = (const gt_snapshot_version *)(record + 1);
    if (replaced_at - 1 < reading->generation || version->generation > reading->generation)
        return OUT_OF_DATE;

    uint32_t count = version->count;
    if (!gt_view_has(reading->view, start, count * (sizeof(int64_t) + sizeof(gt_snapshot_entry))))
        return GPUTUNE_MISS;
    const int64_t *buckets = (const int64_t *)(reading->view.base + start);
    uint32_t match = gt_bucket_match(buckets, count, (gt_bucket_rule)version->rule, value);
    if (match >= count)
        return GPUTUNE_MISS;
    config->bucket = buckets[match];
    const gt_snapshot_entry *entries = (const gt_snapshot_entry *)(buckets + count);
    return copy_config(reading->view, &entries[match], table->kernel, config);
}

HOT int finish(int code, const gt_reading *reading, gputune_config *config)
{
    config->generation = reading->generation;
    memset(config->reserved, 0, sizeof config->reserved);
    if (code == GPUTUNE_OK)
        return code;
    config->bucket = 0;
    config->size = 0;
    return GPUTUNE_MISS;
}

/* Not remembered, since the table may get winners of its own at any time. */
static int read_widened(const gputune_table *table, const gt_reading *reading, int64_t value,
                        gputune_config *config)
{
    int code = GPUTUNE_MISS;
    for (gt_widenings next = {1, table->widenings};
         code != GPUTUNE_OK && next.wanted <= next.possible; next.wanted++)
        code =
            read_winner(table, reading, found_at(reading, gt_resolve(table, reading, &next, NULL)),
                        value, config);
    return code;
}

/* Starts again only if another thread has mapped a newer file meanwhile. */
static __attribute__((noinline)) int look_afresh(gputune_table *table, int64_t value,
                                                 gputune_config *config)
{
    gt_mapping *mapping = &table->gt->mapping;
    for (;;) {
        gt_reading reading = gt_reading_start(mapping);
        int code = GPUTUNE_MISS;
        if (gt_state_known(reading.state))
            code = read_winner(table, &reading, table->found, value, config);
        else
            reading.generation = 0;
        if (code == OUT_OF_DATE) {
            gt_widenings none = {0};
            uint64_t found = found_at(&reading, gt_resolve(table, &reading, &none, NULL));
            table->widenings = none.possible;
            table->found = found;
            code = read_winner(table, &reading, found, value, config);
        }
        if (code == GPUTUNE_MISS)
            code = read_widened(table, &reading, value, config);
        if (gt_reading_holds(mapping, &reading))
            return finish(code, &reading, config);
    }
}

HOT int look(gputune_table *table, int64_t value, gputune_config *config)
{
    gt_mapping *mapping = &table->gt->mapping;
    gt_reading reading = gt_reading_start(mapping);
    int code = OUT_OF_DATE;
    if (reading.state == GT_SNAPSHOT_LIVE) {
        uint64_t found = atomic_load_explicit(&table->found, memory_order_acquire);
        code = read_winner(table, &reading, found, value, config);
    }
    /* A miss may mean that the file was deleted and made anew, which nobody could tell us. */
    if (code == GPUTUNE_MISS || reading.state != GT_SNAPSHOT_LIVE)
        gt_mapping_poll(mapping, reading.state);
    if (code == OUT_OF_DATE || (code == GPUTUNE_MISS && table->widenings) ||
        !gt_reading_holds(mapping, &reading))
        return look_afresh(table, value, config);
    return finish(code, &reading, config);
}

int gt_lookup_quietly(gputune_table *table, int64_t value, gputune_config *config)
{
    return look(table, value, config);
}

static __attribute__((noinline)) int look_and_ask(gputune_table *table, int64_t value,
                                                  gputune_config *config)
{
    int code = gt_lookup_quietly(table, value, config);
    gt_ask_for_tuning(table, value, code, config);
    return code;
}

int gputune_lookup(gputune_table *table, int64_t value, gputune_config *config)
{
    if (!table || !config) {
        if (config)
            finish(GPUTUNE_MISS, &(gt_reading){0}, config);
        return GPUTUNE_INVALID;
    }
    if (table->gt->flags)
        return look_and_ask(table, value, config);
    return look(table, value, config);
}

int gputune_explain(gputune_table *table, int64_t value, char *why, size_t size)
{
    if (!table || !why || size == 0)
        return GPUTUNE_INVALID;
    gputune_config config;
    gt_error cause = {""};
    gt_mapping_refresh(&table->gt->mapping);
    int code = gt_lookup_quietly(table, value, &config);
    gt_reading reading = gt_reading_start(&table->gt->mapping);
    if (code == GPUTUNE_MISS && gt_resolve(table, &reading, &(gt_widenings){0}, &cause))
        gt_error_set(&cause, "no winner of %s %s%s covers %lld", table->op, table->axes,
                     table->kernel ? " for that kernel" : "", (long long)value);
    gt_copy(why, size, cause.message);
    gt_utf8_repair(why);
    return code;
}
