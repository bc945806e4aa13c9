#include "daemon/base/trim.h"

#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/util.h"

enum { BLOCK_BYTES = 512, HAS_FOLDERS = -1 };

typedef struct {
    char *path;
    int64_t bytes;
    time_t used_at;
} trim_entry;

typedef struct {
    trim_entry *items;
    size_t count;
    size_t capacity;
    int64_t bytes;
} folder_listing;

static FTS *walk(const char *path, int flags)
{
    char *roots[] = {(char *)path, NULL};
    return fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV | flags, NULL);
}

static time_t later(time_t a, time_t b)
{
    return a > b ? a : b;
}

static void add(folder_listing *found, trim_entry item)
{
    if (found->count == found->capacity) {
        found->capacity = 2 * found->capacity + 64;
        found->items = gt_resize(found->items, found->capacity * sizeof item);
    }
    found->items[found->count++] = item;
}

static void add_file(folder_listing *found, const FTSENT *file)
{
    const struct stat *info = file->fts_statp;
    int64_t on_disk = info->st_blocks * BLOCK_BYTES;
    int64_t bytes = on_disk > info->st_size ? on_disk : info->st_size;
    add(found, (trim_entry){gt_format("%s", file->fts_path), bytes,
                            later(info->st_atime, info->st_mtime)});
    found->bytes += bytes;
}

/* Puts one entry in the place of the folder's files, which are the last from `first` on. */
static void fold(folder_listing *found, const FTSENT *folder, size_t first)
{
    trim_entry whole = {gt_format("%s", folder->fts_path), 0, folder->fts_statp->st_mtime};
    while (found->count > first) {
        trim_entry *file = &found->items[--found->count];
        whole.bytes += file->bytes;
        whole.used_at = later(whole.used_at, file->used_at);
        free(file->path);
    }
    add(found, whole);
}

static void list(const char *folder, const gt_trim *trim, folder_listing *found)
{
    FTS *tree = walk(folder, FTS_COMFOLLOW); /* the folder itself may link to a larger disk */
    /* Read before stopping: glibc leaks a walk that is closed unread. */
    for (FTSENT *at; tree && (at = fts_read(tree)) && !*trim->stop;) {
        if (at->fts_info == FTS_D) {
            at->fts_number = (long)found->count;
            at->fts_parent->fts_number = HAS_FOLDERS;
        } else if (at->fts_level == FTS_ROOTLEVEL) {
            continue;
        } else if (at->fts_info == FTS_DP && at->fts_number != HAS_FOLDERS) {
            fold(found, at, (size_t)at->fts_number);
        } else if (at->fts_info == FTS_F) {
            add_file(found, at);
        }
    }
    if (tree)
        fts_close(tree);
}

/* A folder is first moved aside, so that nobody takes half of it for a whole entry. */
static bool discard(const char *path)
{
    if (unlink(path) == 0)
        return true;
    char *aside = gt_format("%s~", path);
    FTS *tree = rename(path, aside) == 0 ? walk(aside, 0) : NULL;
    bool moved = tree != NULL;
    for (FTSENT *at; tree && (at = fts_read(tree));)
        if (at->fts_info != FTS_D)
            remove(at->fts_path);
    if (tree)
        fts_close(tree);
    free(aside);
    return moved;
}

static int oldest_first(const void *left, const void *right)
{
    const trim_entry *a = left;
    const trim_entry *b = right;
    if (a->used_at != b->used_at)
        return a->used_at < b->used_at ? -1 : 1;
    return strverscmp(a->path, b->path);
}

static bool spared(const trim_entry *item, const gt_trim *trim)
{
    return (trim->spare_since && item->used_at >= trim->spare_since) ||
           (trim->spare && trim->spare(trim->context, strrchr(item->path, '/') + 1));
}

void gt_trim_folder(const char *folder, const gt_trim *trim)
{
    folder_listing found = {0};
    list(folder, trim, &found);
    if (found.count > 0 && found.bytes > trim->max_bytes)
        qsort(found.items, found.count, sizeof *found.items, oldest_first);
    for (size_t i = 0; i < found.count; i++) {
        trim_entry *item = &found.items[i];
        if (found.bytes > trim->max_bytes && !*trim->stop && !spared(item, trim) &&
            discard(item->path))
            found.bytes -= item->bytes;
        free(item->path);
    }
    free(found.items);
}
