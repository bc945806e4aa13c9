/* Fills a store with 100,000 winners, each with its own config of 12 values. Then times promotions
 * as the daemon makes them, from the commit of the duel until a running reader sees them.
 *
 *     bench-lookup-promote DATABASE SOCKET
 */
#include <gputune.h>
#include <stdio.h>

#include "daemon/store/publisher.h"
#include "daemon/store/winners.h"
#include "tests/bench/lookup_data.h"

enum { PROMOTIONS = 201 };

static gt_error error;

static void must(bool ok)
{
    if (!ok) {
        fprintf(stderr, "bench-lookup-promote: %s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

static gt_shape shape_of(int hidden, int64_t tokens)
{
    gt_shape shape = {0};
    must(gt_fields_set(&shape, "hidden", gt_value_int(hidden), &error) &&
         gt_fields_set(&shape, "tokens", gt_value_int(tokens), &error));
    return shape;
}

static gt_config config_of(int id)
{
    gt_config config;
    must(
        gt_fields_parse("block_m=64 up_block_n=128 up_block_k=64 up_stages=4 up_warps=8 group_m=1 "
                        "down_block_n=128 down_block_k=64 down_stages=3 down_warps=4 variant=wgmma",
                        &config, &error) &&
        gt_fields_set(&config, "id", gt_value_int(id), &error));
    return config;
}

static void fill(gt_store *store)
{
    static const gt_op op = {
        .name = BENCH_OP,
        .axis_count = 2,
        .axes = {{.name = "tokens", .match = GT_MATCH_CEIL, .min = 1, .max = INT64_MAX},
                 {.name = "hidden", .min = 1, .max = INT64_MAX}}};
    must(gt_store_begin(store, &error) && gt_store_define_op(store, &op, &error));
    for (int i = 0; i < TABLES * BUCKETS; i++) {
        gt_shape shape = shape_of(1 + i / BUCKETS, bench_buckets[i % BUCKETS]);
        gt_config config = config_of(i);
        must(gt_store_put_winner(store, &(gt_store_key){BENCH_OP, BENCH_TARGET, &shape}, &config,
                                 GT_ORIGIN_IMPORTED, NULL, &error));
    }
    must(gt_store_end(store, true, &error));
}

static double promote_ms(gt_store *store, gt_publisher *publisher, gputune_table *table, int id)
{
    gt_shape shape = shape_of(1, 64);
    gt_config challenger = config_of(id);
    gt_stored_winner winner;
    gt_stored_duel duel = {.key = {BENCH_OP, BENCH_TARGET, &shape},
                           .incumbent = &winner.config,
                           .challenger = &challenger,
                           .replaced = true};
    must(gt_store_winner(store, &duel.key, &winner, &error));
    bool applied;
    gputune_config seen;
    must(gt_store_add_duel(store, &duel, winner.revision, &applied, &error));
    double start = clock_ns(CLOCK_MONOTONIC);
    must(gt_publish(publisher, &error));
    gputune_lookup(table, 64, &seen);
    double elapsed = clock_ns(CLOCK_MONOTONIC) - start;
    must(gputune_int(&seen, "id", -1) == id || gt_fail(&error, "the reader missed a promotion"));
    return elapsed / 1e6;
}

int main(int argc, char **argv)
{
    must(argc == 3 || gt_fail(&error, "give a database and a socket path"));
    gt_store *store = gt_store_open(argv[1], &error);
    must(store);
    fill(store);
    gt_publisher *publisher = gt_publisher_open(store, argv[2], &error);
    double start = clock_ns(CLOCK_MONOTONIC);
    must(publisher && gt_publish(publisher, &error));
    printf("rewrite_ms %.1f\n", (clock_ns(CLOCK_MONOTONIC) - start) / 1e6);

    gputune *gt;
    gputune_table *table = NULL;
    must((gputune_open(argv[2], 0, &gt) == GPUTUNE_OK &&
          gputune_bind(gt, BENCH_OP, "hidden=1", BENCH_TARGET, &table) == GPUTUNE_OK) ||
         gt_fail(&error, "cannot bind"));
    double samples[PROMOTIONS];
    for (int i = 0; i < PROMOTIONS; i++)
        samples[i] = promote_ms(store, publisher, table, TABLES * BUCKETS + i);
    printf("promotion_ms %.2f\n", median(samples, PROMOTIONS));
    printf("worst_promotion_ms %.2f\n", samples[PROMOTIONS - 1]);
    gputune_close(gt);
    gt_publisher_close(publisher);
    gt_store_close(store);
    return EXIT_SUCCESS;
}
