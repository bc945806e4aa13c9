/* A store and its publisher in a temporary folder, for the tests of both ends of the snapshot. */
#pragma once

#include <limits.h>

#include "daemon/store/publisher.h"
#include "daemon/store/winners.h"
#include "tests/unit/suite.h"

#define TARGET "NVIDIA H200"
#define GPU_UUID "GPU-1b2c3d4e"

/* Asserts that a call which ends in `&fixture.error` succeeds. */
#define MUST(call) ck_assert_msg(call, "%s", fixture.error.message)

typedef struct {
    char folder[64];
    char database[PATH_MAX];
    char socket[PATH_MAX];
    char snapshot[PATH_MAX];
    gt_store *store;
    gt_publisher *publisher;
    gt_store_env env;
    gt_error error;
} store_fixture;

extern store_fixture fixture;

/* Opens a store with one GPU and the op "gemm": bucket axis m (ceil), n, and dtype (bf16). */
void fixture_start(void);
void fixture_stop(void);
/* A suite whose tests each get a fresh fixture. */
Suite *fixture_suite(const char *name, TCase **tests);

void fixture_open(void);
void fixture_close(void);
void fixture_publish(void);

/* `axes` is the "shape" object of a manifest, with ' for ". */
void define_op(const char *name, const char *axes);
gt_fields fields(const char *format, ...) __attribute__((format(printf, 1, 2)));
void assert_fields(const gt_fields *actual, const char *expected);

/* Makes "id=ID" the winner of gemm at n=64 dtype=bf16. */
void put_gemm(int64_t m, int64_t id);

/* The file's bytes, to be freed. */
unsigned char *read_file(const char *path, size_t *size);
/* By rename, so that whoever has the old file keeps it. */
void replace_file(const char *path, const void *bytes, size_t size);

/* Seeded; from 0 to `limit` - 1. */
uint32_t random_below(uint64_t *state, uint32_t limit);
