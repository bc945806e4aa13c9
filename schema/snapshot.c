#include "schema/snapshot.h"

#include <stdio.h>
#include <string.h>

#include "schema/util/text.h"

_Static_assert(sizeof(gt_snapshot_header) == 64 && sizeof(gt_snapshot_record) == 16 &&
                   sizeof(gt_snapshot_name) == 8 && sizeof(gt_snapshot_version) == 24 &&
                   sizeof(gt_snapshot_entry) == 16,
               "released clients read this layout");

const char *gt_snapshot_op_key(const char *op, char key[GT_SNAPSHOT_KEY_SIZE])
{
    snprintf(key, GT_SNAPSHOT_KEY_SIZE, "O%s", op);
    return key;
}

const char *gt_snapshot_target_key(const char *op, const char *device,
                                   char key[GT_SNAPSHOT_KEY_SIZE])
{
    snprintf(key, GT_SNAPSHOT_KEY_SIZE, "D%s\n%s", op, device);
    for (char *c = strchr(key, '\n'); c && *c; c++)
        *c = gt_lower(*c);
    return key;
}

const char *gt_snapshot_table_key(const char *op, const char *target, const gt_shape *axes,
                                  char key[GT_SNAPSHOT_KEY_SIZE])
{
    char text[GT_FIELDS_TEXT_SIZE];
    snprintf(key, GT_SNAPSHOT_KEY_SIZE, "T%s\n%s\n%s", op, target, gt_fields_format(axes, text));
    return key;
}

size_t gt_snapshot_slot(size_t file_size, const char *key)
{
    size_t slots = file_size / GT_SNAPSHOT_BYTES_PER_SLOT;
    size_t slot = gt_snapshot_checksum(key, strlen(key)) & (slots - 1);
    return sizeof(gt_snapshot_header) + slot * sizeof(uint32_t);
}

size_t gt_snapshot_first_record(size_t file_size)
{
    return sizeof(gt_snapshot_header) + file_size / GT_SNAPSHOT_BYTES_PER_SLOT * sizeof(uint32_t);
}

uint32_t gt_snapshot_checksum(const void *body, size_t size)
{
    uint64_t hash = gt_hash(GT_HASH_START, body, size);
    return (uint32_t)(hash ^ hash >> 32);
}

uint64_t gt_snapshot_kernel(const char *hash, size_t length)
{
    return gt_hash(GT_HASH_START, hash, length) | UINT64_C(1) << 63;
}
