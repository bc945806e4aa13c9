/* Edits to a snapshot that the real publisher wrote. If the first byte is odd, the checksums are
 * made to fit, so that the damage gets past them. Otherwise no lookup may invent a config. */
#include <string.h>
#include <unistd.h>

#include "client/include/gputune.h"
#include "schema/snapshot.h"
#include "schema/util/text.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sample_snapshot.h"

enum { EDIT_SIZE = 7 }; /* the place in two bytes, how many bytes to write, and four of them */

static size_t next_record(const unsigned char *file, size_t offset)
{
    size_t end = offset + sizeof(gt_snapshot_record) +
                 ((const gt_snapshot_record *)(file + offset))->size + GT_SNAPSHOT_ALIGNMENT - 1;
    return end - end % GT_SNAPSHOT_ALIGNMENT;
}

static void fit_checksums(unsigned char *file, const sample_snapshot *sample)
{
    for (size_t offset = gt_snapshot_first_record(sample->size); offset < sample->used;
         offset = next_record(sample->bytes, offset)) {
        gt_snapshot_record *record = (gt_snapshot_record *)(file + offset);
        if (record->size <= sample->size - offset - sizeof *record)
            record->checksum = gt_snapshot_checksum(record + 1, record->size);
    }
}

static void read_config(const gputune_config *config, bool trusted)
{
    char text[256];
    gputune_value value;
    gputune_format(config, text, sizeof text);
    for (int i = 0; gputune_value_at(config, i, &value) == GPUTUNE_OK; i++)
        REQUIRE(strlen(value.name) + strlen(value.string) < sizeof config->packed);
    int64_t tokens = gputune_int(config, "tokens", 0);
    const char *kind = gputune_string(config, "kind", "");
    REQUIRE(!trusted || (tokens == config->bucket && strcmp(kind, "team") == 0));
}

static int count_hits(const char *socket, bool trusted)
{
    static const char *const targets[] = {NULL, SAMPLE_UUID, SAMPLE_TARGET};
    gputune *gt;
    int hits = 0;
    REQUIRE(gputune_open(socket, 0, &gt) == GPUTUNE_OK);
    for (size_t i = 0; i < GT_COUNT(targets); i++) {
        gputune_table *table;
        gputune_config config;
        char why[256];
        REQUIRE(gputune_bind(gt, "fused_moe", SAMPLE_AXES, targets[i], &table) == GPUTUNE_OK);
        for (int64_t tokens = 1; tokens < 1000; tokens *= 5) {
            if (gputune_lookup(table, tokens, &config) == GPUTUNE_OK) {
                read_config(&config, trusted);
                hits++;
            }
        }
        gputune_explain(table, 1, why, sizeof why);
        gputune_freeze(gt);
    }
    gputune_close(gt);
    return hits;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const sample_snapshot *sample = sample_snapshot_get();
    unsigned char *file = (unsigned char *)fuzz_text(sample->bytes, sample->size);
    for (size_t at = 1; at + EDIT_SIZE <= size; at += EDIT_SIZE)
        memcpy(file + (data[at] | data[at + 1] << 8) % sample->used, data + at + 3,
               data[at + 2] % 4 + 1);
    bool forged = size > 0 && data[0] % 2;
    if (forged)
        fit_checksums(file, sample);
    char *path = fuzz_write("socket" GT_SNAPSHOT_SUFFIX, file, sample->size);
    REQUIRE(path);
    char *socket = strndup(path, strlen(path) - strlen(GT_SNAPSHOT_SUFFIX));
    int hits = count_hits(socket, !forged);
    REQUIRE(hits > 0 || size > EDIT_SIZE);
    unlink(path);
    free(socket);
    free(path);
    free(file);
    return 0;
}
