#include "tests/unit/store/fixture.h"

#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "schema/ops/manifest.h"
#include "schema/snapshot.h"

store_fixture fixture;

void fixture_open(void)
{
    MUST(fixture.store = gt_store_open(fixture.database, &fixture.error));
    MUST(fixture.publisher = gt_publisher_open(fixture.store, fixture.socket, &fixture.error));
}

void fixture_close(void)
{
    gt_publisher_close(fixture.publisher);
    gt_store_close(fixture.store);
    fixture.publisher = NULL;
    fixture.store = NULL;
}

void fixture_publish(void)
{
    MUST(gt_publish(fixture.publisher, &fixture.error));
}

void fixture_start(void)
{
    fixture = (store_fixture){.folder = "/tmp/gputune-test-XXXXXX",
                              .env = {GPU_UUID, "kernel-1", "nvrtc 13.0", GT_REGIME_RESTED}};
    ck_assert_ptr_nonnull(mkdtemp(fixture.folder));
    snprintf(fixture.database, PATH_MAX, "%s/gputune.db", fixture.folder);
    snprintf(fixture.socket, PATH_MAX, "%s/socket", fixture.folder);
    snprintf(fixture.snapshot, PATH_MAX, "%s/socket" GT_SNAPSHOT_SUFFIX, fixture.folder);
    fixture_open();
    define_op("gemm", "{'m': {'match': 'ceil'}, 'n': {},"
                      " 'dtype': {'values': ['bf16', 'fp16'], 'default': 'bf16'}}");
    gt_store_device gpu = {GT_DEVICE_GPU, GPU_UUID, TARGET};
    MUST(gt_store_set_devices(fixture.store, &gpu, 1, &fixture.error));
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *walk)
{
    (void)file, (void)type, (void)walk;
    return remove(path);
}

void fixture_stop(void)
{
    fixture_close();
    nftw(fixture.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

Suite *fixture_suite(const char *name, TCase **tests)
{
    Suite *suite = suite_create(name);
    *tests = tcase_create(name);
    tcase_add_checked_fixture(*tests, fixture_start, fixture_stop);
    suite_add_tcase(suite, *tests);
    return suite;
}

void define_op(const char *name, const char *axes)
{
    char text[1024];
    snprintf(text, sizeof text,
             "{'name': '%s', 'runner': 'cuda', 'device': 'gpu', 'shape': %s,"
             " 'params': {'id': {'values': [1]}}}",
             name, axes);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    gt_op *op = gt_manifest_parse(text, strlen(text), fixture.folder, &fixture.error);
    MUST(op && gt_store_define_op(fixture.store, op, &fixture.error));
    gt_op_free(op);
}

gt_fields fields(const char *format, ...)
{
    char text[GT_FIELDS_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    gt_fields parsed;
    MUST(gt_fields_parse(text, &parsed, &fixture.error));
    return parsed;
}

void assert_fields(const gt_fields *actual, const char *expected)
{
    char text[GT_FIELDS_TEXT_SIZE];
    ck_assert_str_eq(gt_fields_format(actual, text), expected);
}

void put_gemm(int64_t m, int64_t id)
{
    gt_shape shape = fields("m=%lld n=64 dtype=bf16", (long long)m);
    gt_config config = fields("id=%lld", (long long)id);
    MUST(gt_store_put_winner(fixture.store, &(gt_store_key){"gemm", TARGET, &shape}, &config,
                             GT_ORIGIN_IMPORTED, NULL, &fixture.error));
}

unsigned char *read_file(const char *path, size_t *size)
{
    struct stat status;
    ck_assert_int_eq(stat(path, &status), 0);
    *size = (size_t)status.st_size;
    unsigned char *bytes = malloc(*size + 1);
    FILE *file = fopen(path, "rb");
    ck_assert(bytes && file && fread(bytes, 1, *size, file) == *size);
    fclose(file);
    return bytes;
}

void replace_file(const char *path, const void *bytes, size_t size)
{
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.test", path);
    FILE *file = fopen(draft, "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size);
    ck_assert(fclose(file) == 0 && rename(draft, path) == 0);
}

uint32_t random_below(uint64_t *state, uint32_t limit)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((*state >> 32) * limit >> 32);
}
