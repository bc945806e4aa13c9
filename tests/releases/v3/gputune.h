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

enum {
    GPUTUNE_OK = 0,
    GPUTUNE_MISS = 1,
    GPUTUNE_INVALID = 2,
    GPUTUNE_NO_MEMORY = 3,
    GPUTUNE_NO_DAEMON = 4,
    GPUTUNE_TIMEOUT = 5,
    GPUTUNE_REFUSED = 6,
    GPUTUNE_PROTOCOL = 7,
    GPUTUNE_DENIED = 8,
    GPUTUNE_FAILED = 9
};

enum {

    GPUTUNE_TUNE_MISSES = 1,

    GPUTUNE_TUNE_DISTANT = 2
};

typedef struct gputune gputune;
typedef struct gputune_table gputune_table;

typedef struct gputune_config {
    int64_t bucket;
    uint64_t generation;
    uint32_t size;
    uint32_t reserved[3];
    unsigned char packed[2528];
} gputune_config;

enum { GPUTUNE_INTEGER = 0, GPUTUNE_BOOLEAN = 1, GPUTUNE_STRING = 2 };

typedef struct gputune_value {
    const char *name;
    const char *string;
    int64_t integer;
    int kind;
} gputune_value;

typedef struct gputune_job {
    int64_t id;
    int64_t reserved[3];
    char message[992];
} gputune_job;

GPUTUNE_API int gputune_open(const char *socket_path, unsigned flags, gputune **gt);

GPUTUNE_API void gputune_close(gputune *gt);

GPUTUNE_API const char *gputune_socket(const gputune *gt);

GPUTUNE_API const char *gputune_cache_dir(const gputune *gt);

GPUTUNE_API int gputune_bind(gputune *gt, const char *op, const char *shape, const char *target,
                             gputune_table **table);

GPUTUNE_API int gputune_lookup(gputune_table *table, int64_t value, gputune_config *config);

GPUTUNE_API int gputune_explain(gputune_table *table, int64_t value, char *why, size_t size);

GPUTUNE_API int gputune_tune(gputune_table *table, const int64_t *values, size_t count,
                             gputune_job *job);

GPUTUNE_API int gputune_wait(gputune *gt, gputune_job *job, int timeout_ms);

GPUTUNE_API int gputune_freeze(gputune *gt);
GPUTUNE_API int gputune_thaw(gputune *gt);

GPUTUNE_API uint64_t gputune_generation(gputune *gt);

GPUTUNE_API int64_t gputune_int(const gputune_config *config, const char *name, int64_t fallback);
GPUTUNE_API int gputune_bool(const gputune_config *config, const char *name, int fallback);
GPUTUNE_API const char *gputune_string(const gputune_config *config, const char *name,
                                       const char *fallback);

GPUTUNE_API int gputune_value_at(const gputune_config *config, int index, gputune_value *value);

GPUTUNE_API int gputune_equal(const gputune_config *a, const gputune_config *b);

GPUTUNE_API size_t gputune_format(const gputune_config *config, char *out, size_t size);

GPUTUNE_API int gputune_call(gputune *gt, const char *method, const char *params, int timeout_ms,
                             char **reply);
GPUTUNE_API void gputune_free(char *reply);

GPUTUNE_API const char *gputune_strerror(int code);

#ifdef __cplusplus
}
#endif

#endif
