#include "client/lib/records.h"

#include "schema/packed.h"

/* False unless the record lies within the view and matches its checksum. */
static bool read_record(gt_snapshot_view view, uint64_t offset, gt_span *body, uint64_t *link)
{
    if (offset == 0 || offset >= view.size || offset % GT_SNAPSHOT_ALIGNMENT ||
        !gt_view_has(view, offset, sizeof(gt_snapshot_record)))
        return false;
    const gt_snapshot_record *record = (const gt_snapshot_record *)(view.base + offset);
    uint32_t size;
    gt_fetch(&size, &record->size, sizeof size);
    *body = (gt_span){(const unsigned char *)(record + 1), size};
    *link = record->link;
    return gt_view_has(view, offset + sizeof *record, size) &&
           gt_snapshot_checksum(body->at, size) == record->checksum;
}

static bool skip(gt_span *span, size_t size)
{
    if (size > span->size)
        return false;
    *span = (gt_span){span->at + size, span->size - size};
    return true;
}

static bool take(gt_span *span, void *out, size_t size)
{
    const unsigned char *front = span->at;
    if (!skip(span, size))
        return false;
    gt_fetch(out, front, size);
    return true;
}

bool gt_span_string(gt_span *span, char *out, size_t size)
{
    size_t length = strnlen((const char *)span->at, span->size);
    if (length >= size || !take(span, out, length + 1))
        return false;
    out[length] = '\0';
    return true;
}

uint32_t gt_find_named(gt_snapshot_view view, const char *key, gt_span *data)
{
    if (view.size < (size_t)1 << GT_SNAPSHOT_MIN_LOG2)
        return 0;
    size_t key_size = strlen(key);
    uint32_t offset = *(const _Atomic uint32_t *)(view.base + gt_snapshot_slot(view.size, key));
    gt_snapshot_name name;
    uint64_t link;
    while (read_record(view, offset, data, &link) && take(data, &name, sizeof name)) {
        const unsigned char *stored = data->at;
        if (name.key_size == key_size && skip(data, key_size) && memcmp(stored, key, key_size) == 0)
            return offset;
        offset = name.next < offset ? name.next : 0;
    }
    return 0;
}

static bool entries_intact(gt_snapshot_view view, gt_span rest, uint32_t count)
{
    if (!skip(&rest, count * sizeof(int64_t)))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        gt_snapshot_entry entry;
        gt_span config;
        uint64_t link;
        if (!take(&rest, &entry, sizeof entry) || entry.size > GT_PACKED_SIZE ||
            !read_record(view, entry.config, &config, &link) || config.size != entry.size)
            return false;
    }
    return true;
}

uint32_t gt_find_version(gt_snapshot_view view, uint32_t table, uint64_t generation)
{
    gt_span body;
    uint64_t offset, replaced_at;
    gt_snapshot_version version;
    if (!read_record(view, table, &body, &offset))
        return 0;
    while (read_record(view, offset, &body, &replaced_at) &&
           take(&body, &version, sizeof version) && version.table == table) {
        if (version.generation <= generation) {
            bool current = replaced_at == 0 || replaced_at > generation;
            return current && entries_intact(view, body, version.count) ? (uint32_t)offset : 0;
        }
        offset = version.previous < offset ? version.previous : 0;
    }
    return 0;
}
