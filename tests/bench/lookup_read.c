/* Times lookups through the shared library, a private binary search and the socket, interleaved,
 * against a daemon that serves what bench-lookup-promote stored.
 *
 *     bench-lookup-read SOCKET
 */
#include <gputune.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/bench/lookup_data.h"

enum { REQUESTS = 1 << 16, CALLS = 1 << 19, ROUNDS = 21, THREADS = 4, ROUND_TRIPS = 101 };

static int32_t requests[REQUESTS]; /* each bucket equally often, in random order */

typedef struct {
    gputune_table *table;
    int64_t offset; /* added to each request */
    int expected;
    double ns;
} lookups;

static void must(bool ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "bench-lookup-read: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static void make_requests(void)
{
    unsigned seed = 1;
    for (int i = 0; i < REQUESTS; i++) {
        int bucket = rand_r(&seed) % BUCKETS;
        int64_t below = bucket ? bench_buckets[bucket - 1] : 0;
        requests[i] = (int32_t)(below + 1 + rand_r(&seed) % (bench_buckets[bucket] - below));
    }
}

static __attribute__((noinline)) int64_t search(int64_t value)
{
    int low = 0, high = BUCKETS - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (bench_buckets[middle] < value)
            low = middle + 1;
        else
            high = middle;
    }
    return bench_buckets[low];
}

/* Threads are timed by their own CPU clock, so that there may be more of them than cores. */
static double time_search(void)
{
    int64_t slack = 0;
    double start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < CALLS; i++)
        slack += search(requests[i % REQUESTS]) - requests[i % REQUESTS];
    must(slack > 0, "the search is wrong");
    return (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / CALLS;
}

static void *run_lookups(void *argument)
{
    lookups *run = argument;
    gputune_config config;
    int wrong = 0;
    double start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < CALLS; i++)
        wrong += gputune_lookup(run->table, requests[i % REQUESTS] + run->offset, &config) !=
                 run->expected;
    run->ns = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / CALLS;
    must(wrong == 0, "a lookup gave the wrong answer");
    return NULL;
}

/* The slowest thread's time for one lookup. */
static double time_lookups(lookups kind, int threads)
{
    pthread_t ids[THREADS];
    lookups runs[THREADS];
    double slowest = 0;
    for (int i = 0; i < threads; i++) {
        runs[i] = kind;
        must(pthread_create(&ids[i], NULL, run_lookups, &runs[i]) == 0, "cannot start a thread");
    }
    for (int i = 0; i < threads; i++) {
        pthread_join(ids[i], NULL);
        slowest = runs[i].ns > slowest ? runs[i].ns : slowest;
    }
    return slowest;
}

/* On an open connection, which is the socket at its best. */
static double time_round_trip(FILE *daemon)
{
    static const char request[] =
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"get\",\"params\":{\"op\":\"" BENCH_OP
        "\",\"target\":\"" BENCH_TARGET "\",\"shape\":{\"hidden\":4096,\"tokens\":100}}}\n";
    double samples[ROUND_TRIPS];
    for (int i = 0; i < ROUND_TRIPS; i++) {
        char reply[4096];
        double start = clock_ns(CLOCK_MONOTONIC);
        must(write(fileno(daemon), request, strlen(request)) > 0 &&
                 fgets(reply, sizeof reply, daemon),
             "the daemon hung up");
        samples[i] = clock_ns(CLOCK_MONOTONIC) - start;
        must(strstr(reply, "\"result\""), reply);
    }
    return median(samples, ROUND_TRIPS);
}

static FILE *connect_to(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    must(connect(fd, (struct sockaddr *)&address, sizeof address) == 0, "cannot connect");
    return fdopen(fd, "r");
}

int main(int argc, char **argv)
{
    must(argc == 2, "give the socket's path");
    make_requests();
    gputune *gt;
    gputune_table *tuned, *untuned;
    must(gputune_open(argv[1], 0, &gt) == GPUTUNE_OK &&
             gputune_bind(gt, BENCH_OP, "hidden=4096", BENCH_TARGET, &tuned) == GPUTUNE_OK &&
             gputune_bind(gt, BENCH_OP, "hidden=999999", BENCH_TARGET, &untuned) == GPUTUNE_OK,
         "cannot bind");
    gputune *asking;
    gputune_table *asked;
    must(gputune_open(argv[1], GPUTUNE_TUNE_MISSES, &asking) == GPUTUNE_OK &&
             gputune_bind(asking, BENCH_OP, "hidden=999999", BENCH_TARGET, &asked) == GPUTUNE_OK,
         "cannot bind");
    FILE *daemon = connect_to(argv[1]);

    enum { SEARCH, HIT, THREADED_HIT, BUCKET_MISS, TABLE_MISS, ASKED_MISS, ROUND_TRIP, FIGURES };
    const char *names[FIGURES] = {"search",     "hit",        "threaded_hit", "bucket_miss",
                                  "table_miss", "asked_miss", "round_trip"};
    double ns[FIGURES][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        ns[SEARCH][round] = time_search();
        ns[HIT][round] = time_lookups((lookups){.table = tuned}, 1);
        ns[THREADED_HIT][round] = time_lookups((lookups){.table = tuned}, THREADS);
        ns[BUCKET_MISS][round] = time_lookups((lookups){tuned, 4096, GPUTUNE_MISS, 0}, 1);
        ns[TABLE_MISS][round] = time_lookups((lookups){untuned, 0, GPUTUNE_MISS, 0}, 1);
        ns[ASKED_MISS][round] = time_lookups((lookups){asked, 0, GPUTUNE_MISS, 0}, 1);
        ns[ROUND_TRIP][round] = time_round_trip(daemon);
    }
    for (int i = 0; i < FIGURES; i++)
        printf("%s_ns %.1f\n", names[i], median(ns[i], ROUNDS));
    fclose(daemon);
    gputune_close(asking);
    gputune_close(gt);
    return EXIT_SUCCESS;
}
