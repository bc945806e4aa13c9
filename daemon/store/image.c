#include "daemon/store/image.h"

#include <string.h>

#include "schema/util/text.h"

typedef struct {
    const void *data;
    size_t size;
} piece;

static gt_snapshot_header *header_of(const gt_image *image)
{
    return (gt_snapshot_header *)image->base;
}

static gt_snapshot_record *record_at(const gt_image *image, size_t offset)
{
    return (gt_snapshot_record *)(image->base + offset);
}

gt_image gt_image_start(unsigned char *base, size_t size)
{
    gt_snapshot_header *header = (gt_snapshot_header *)base;
    header->size = size;
    header->state = GT_SNAPSHOT_LIVE;
    return (gt_image){.base = base, .size = size, .used = gt_snapshot_first_record(size)};
}

static uint32_t append(gt_image *image, const piece *pieces, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].size;
    size_t padded = (size + GT_SNAPSHOT_ALIGNMENT - 1) & ~(size_t)(GT_SNAPSHOT_ALIGNMENT - 1);
    size_t offset = image->used;
    image->full |= sizeof(gt_snapshot_record) + padded > image->size - offset;
    if (image->full)
        return 0;
    gt_snapshot_record *record = record_at(image, offset);
    void *at = record + 1;
    for (size_t i = 0; i < count; i++)
        if (pieces[i].size)
            at = mempcpy(at, pieces[i].data, pieces[i].size);
    record->link = 0;
    record->size = (uint32_t)size;
    record->checksum = gt_snapshot_checksum(record + 1, size);
    image->used += sizeof *record + padded;
    return (uint32_t)offset;
}

uint32_t gt_image_add(gt_image *image, const void *body, size_t size)
{
    return append(image, &(piece){body, size}, 1);
}

uint32_t gt_image_add_named(gt_image *image, const char *key, const void *data, size_t size)
{
    _Atomic uint32_t *slot = (_Atomic uint32_t *)(image->base + gt_snapshot_slot(image->size, key));
    gt_snapshot_name name = {.next = *slot, .key_size = (uint32_t)strlen(key)};
    piece pieces[] = {{&name, sizeof name}, {key, name.key_size}, {data, size}};
    uint32_t offset = append(image, pieces, GT_COUNT(pieces));
    if (offset)
        *slot = offset;
    return offset;
}

uint32_t gt_image_add_version(gt_image *image, const gt_snapshot_version *version,
                              const int64_t *buckets, const gt_snapshot_entry *entries)
{
    piece pieces[] = {{version, sizeof *version},
                      {buckets, version->count * sizeof *buckets},
                      {entries, version->count * sizeof *entries}};
    uint32_t offset = append(image, pieces, GT_COUNT(pieces));
    if (!offset)
        return 0;
    record_at(image, version->table)->link = offset;
    if (version->previous)
        record_at(image, version->previous)->link = version->generation;
    return offset;
}

void gt_image_show_generation(gt_image *image, uint64_t generation)
{
    header_of(image)->generation = generation;
}

bool gt_image_intact(const gt_image *image)
{
    return header_of(image)->state == GT_SNAPSHOT_LIVE && header_of(image)->size == image->size;
}
