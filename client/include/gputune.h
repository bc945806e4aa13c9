/* libgputune: the fastest known config of a kernel, read from a mapped snapshot.
 *
 *     gputune *gt;  gputune_table *moe;  gputune_config config;
 *     gputune_open(NULL, 0, &gt);
 *     gputune_bind(gt, "fused_moe", "experts=8 topk=2 hidden=4096 intermediate=7168", NULL, &moe);
 *     if (gputune_lookup(moe, tokens, &config) == GPUTUNE_OK)
 *         block_m = gputune_int(&config, "block_m", 64);
 *     gputune_close(gt);
 *
 * The library starts no thread, installs no handler, prints nothing, never exits and never calls
 * CUDA. Every function but gputune_close is thread-safe. Handles keep working across fork. */
#ifndef GPUTUNE_H
#define GPUTUNE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define GPUTUNE_API __attribute__((visibility("default")))
#else
#define GPUTUNE_API
#endif

/* What calls return. Later releases may add codes. */
enum {
    GPUTUNE_OK = 0,
    GPUTUNE_MISS = 1,      /* no winner: use your fallback */
    GPUTUNE_INVALID = 2,   /* a bad argument */
    GPUTUNE_NO_MEMORY = 3, /* out of memory or descriptors */
    GPUTUNE_NO_DAEMON = 4, /* nothing listens on the socket, or the daemon hung up */
    GPUTUNE_TIMEOUT = 5,
    GPUTUNE_REFUSED = 6,  /* the daemon answered with an error */
    GPUTUNE_PROTOCOL = 7, /* the answer was not JSON-RPC */
    GPUTUNE_DENIED = 8,   /* this user may not open the socket */
    GPUTUNE_FAILED = 9    /* the job failed in some shape, or was cancelled */
};

/* Flags of gputune_open. Both let the daemon tune on this process's GPU while it works there. */
enum {
    /* A miss asks for its value, rounded up to a power of two, to be tuned: once for each table
     * and power, without waiting. */
    GPUTUNE_TUNE_MISSES = 1,
    /* So does a hit whose bucket rounds up to another power of two than its value. Without this,
     * a table's first winner may serve all sizes for good. */
    GPUTUNE_TUNE_DISTANT = 2
};

typedef struct gputune gputune;
typedef struct gputune_table gputune_table;

/* A copy with no pointers: keep it, assign it, send it to another rank. A lookup writes only the
 * part of `packed` that is in use, so compare configs with gputune_equal, not memcmp. */
typedef struct gputune_config {
    int64_t bucket;      /* the tuned value that matched; 0 if the op has no bucket axis */
    uint64_t generation; /* of the snapshot; it rises whenever a winner changes */
    uint32_t size;       /* private from here on */
    uint32_t reserved[3];
    unsigned char packed[2528];
} gputune_config;

enum { GPUTUNE_INTEGER = 0, GPUTUNE_BOOLEAN = 1, GPUTUNE_STRING = 2 };

/* One value of a config. The pointers lead into that config. */
typedef struct gputune_value {
    const char *name;
    const char *string; /* "" unless kind is GPUTUNE_STRING */
    int64_t integer;    /* 0 or 1 for a boolean */
    int kind;
} gputune_value;

/* What gputune_tune asked for. It has no pointers, so any process of the node may wait for it. */
typedef struct gputune_job {
    int64_t id; /* as tunectl shows it; 0 if there was nothing left to tune */
    int64_t reserved[3];
    char message[992]; /* why the last call on it did not return GPUTUNE_OK; else "" */
} gputune_job;

/* A NULL `socket_path` means $GPUTUNE_SOCKET, or else /run/gputune/socket. `flags` may be 0.
 * Succeeds with no daemon and no snapshot. */
GPUTUNE_API int gputune_open(const char *socket_path, unsigned flags, gputune **gt);

/* Frees the handle and its tables. No other thread may be using them. Accepts NULL. */
GPUTUNE_API void gputune_close(gputune *gt);

/* The socket that the handle uses. */
GPUTUNE_API const char *gputune_socket(const gputune *gt);

/* Where that daemon's compiled kernels are, for gputune_plan_create: $GPUTUNE_CACHE_DIR, or else a
 * link beside the socket. It need not exist. */
GPUTUNE_API const char *gputune_cache_dir(const gputune *gt);

/* Names the winners of one op that differ only in the bucket axis.
 * `shape` is "AXIS=VALUE ..." for the other axes, in any order, case and dtype spelling; axes with
 * a default may be left out. With "kernel=HASH" among them, winners of any other kernel miss.
 * `target` is a name such as "NVIDIA H200", a GPU UUID, or NULL for the only local kind.
 * Only malformed text fails: the op need not be known yet. The table lives until gputune_close,
 * and binding the same arguments again returns the same table. */
GPUTUNE_API int gputune_bind(gputune *gt, const char *op, const char *shape, const char *target,
                             gputune_table **table);

/* GPUTUNE_OK with the winner for `value` of the bucket axis (ignored if the op has none), or
 * GPUTUNE_MISS with an empty config, whose getters return their fallbacks. Never blocks. */
GPUTUNE_API int gputune_lookup(gputune_table *table, int64_t value, gputune_config *config);

/* As gputune_lookup, and after a miss `why` holds the cause for a person: no snapshot, an unknown
 * op or axis, several kinds of GPU, nothing tuned. Slow; for logs. */
GPUTUNE_API int gputune_explain(gputune_table *table, int64_t value, char *why, size_t size);

/* Asks for up to 64 values of the table's bucket axis to be tuned, or for the op's sweep if `count`
 * is 0. Values that are tuned already are left out, and processes that ask alike share one job.
 * The job may run on this process's GPU: leave that idle, with memory free, until it is done.
 * Waits at most 10 s for the daemon to accept it. `job` may be NULL. */
GPUTUNE_API int gputune_tune(gputune_table *table, const int64_t *values, size_t count,
                             gputune_job *job);

/* GPUTUNE_OK once the job is done and lookups see its winners, or GPUTUNE_FAILED. After
 * GPUTUNE_TIMEOUT the job goes on, and its message says what holds it up. A negative `timeout_ms`
 * is no limit. The daemon gets at least 100 ms to answer, so 0 polls, and 5 s to restart. */
GPUTUNE_API int gputune_wait(gputune *gt, gputune_job *job, int timeout_ms);

/* Holds all of the handle's tables at the present generation until gputune_thaw, for graph capture
 * and for ranks that must agree. Freezes do not nest. */
GPUTUNE_API int gputune_freeze(gputune *gt);
GPUTUNE_API int gputune_thaw(gputune *gt);

/* The generation that lookups now see; 0 without a snapshot. */
GPUTUNE_API uint64_t gputune_generation(gputune *gt);

/* The named value, or `fallback` if it is absent or of another kind. Integers and booleans read as
 * each other. The string lives as long as `config`. */
GPUTUNE_API int64_t gputune_int(const gputune_config *config, const char *name, int64_t fallback);
GPUTUNE_API int gputune_bool(const gputune_config *config, const char *name, int fallback);
GPUTUNE_API const char *gputune_string(const gputune_config *config, const char *name,
                                       const char *fallback);

/* Values in the order of their names, from index 0. GPUTUNE_MISS past the last. */
GPUTUNE_API int gputune_value_at(const gputune_config *config, int index, gputune_value *value);

/* Whether both hold the same values, whatever their bucket and generation. */
GPUTUNE_API int gputune_equal(const gputune_config *a, const gputune_config *b);

/* Writes "block_m=64 stages=3" and returns its full length, as snprintf does. */
GPUTUNE_API size_t gputune_format(const gputune_config *config, char *out, size_t size);

/* Calls any method of the daemon, on a connection of its own. `params` is a JSON object, or NULL.
 * Waits at most `timeout_ms` in all, or without limit if that is negative. Signals do not end it.
 * `*reply` becomes JSON text to release with gputune_free: the result with GPUTUNE_OK, the error
 * object ({"code", "message", ...}) with GPUTUNE_REFUSED, and otherwise NULL. `reply` may be NULL.
 * A request of more than 1 MiB is GPUTUNE_INVALID. */
GPUTUNE_API int gputune_call(gputune *gt, const char *method, const char *params, int timeout_ms,
                             char **reply);
GPUTUNE_API void gputune_free(char *reply);

/* A constant sentence for any code. */
GPUTUNE_API const char *gputune_strerror(int code);

#ifdef __cplusplus
}
#endif

#endif
