#include "daemon/store/publisher.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "daemon/store/snapshot_file.h"
#include "daemon/store/snapshot_records.h"

struct gt_publisher {
    gt_store *store;
    char path[PATH_MAX];
    gt_snapshot_file file;
    gt_record_index index;
    int64_t generation;
    int64_t last_rows;
    bool unfinished; /* an append broke off, so the file takes no more */
};

gt_publisher *gt_publisher_open(gt_store *store, const char *socket_path, gt_error *error)
{
    gt_publisher *publisher = calloc(1, sizeof *publisher);
    if (!publisher) {
        gt_error_set(error, "out of memory");
        return NULL;
    }
    publisher->store = store;
    if (snprintf(publisher->path, PATH_MAX, "%s" GT_SNAPSHOT_SUFFIX, socket_path) < PATH_MAX)
        return publisher;
    gt_error_set(error, "the socket's path is too long");
    free(publisher);
    return NULL;
}

void gt_publisher_close(gt_publisher *publisher)
{
    if (!publisher)
        return;
    gt_snapshot_file_close(&publisher->file);
    gt_record_index_free(&publisher->index);
    free(publisher);
}

uint64_t gt_publisher_generation(const gt_publisher *publisher)
{
    return (uint64_t)publisher->generation;
}

int64_t gt_publisher_last_rows(const gt_publisher *publisher)
{
    return publisher->last_rows;
}

bool gt_publisher_skip_generations(gt_publisher *publisher, gt_error *error)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    /* The clock alone would do, unless it has been set back. */
    uint64_t shown = gt_snapshot_file_generation(publisher->path);
    gt_db_begin(publisher->store);
    gt_db_run(publisher->store, "UPDATE counters SET generation = max(generation, ?, ?) + 1", "ll",
              (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000,
              (int64_t)(shown < INT64_MAX / 2 ? shown : 0));
    return gt_db_commit(publisher->store, error);
}

/* Writes everything into a new file, and installs it unless it is over half full (`*cramped`). */
static bool try_rewrite(gt_publisher *publisher, size_t size, int64_t generation, bool *cramped,
                        gt_error *error)
{
    gt_snapshot_file file;
    gt_record_index index = {0};
    if (!gt_snapshot_file_create(publisher->path, size, &file, error))
        return false;
    gt_records_add_catalog(publisher->store, &file.image);
    gt_records_add_tables(publisher->store, &file.image, &index, 0, generation);
    gt_image_show_generation(&file.image, (uint64_t)generation);
    *cramped = file.image.full || file.image.used > size / 2;
    bool ok =
        gt_db_report(publisher->store, error) &&
        (*cramped || gt_snapshot_file_install(publisher->path, &file, &publisher->file, error));
    if (!ok || *cramped) {
        gt_snapshot_file_discard(publisher->path, &file);
        gt_record_index_free(&index);
        return ok;
    }
    gt_snapshot_file_close(&publisher->file);
    gt_record_index_free(&publisher->index);
    publisher->file = file;
    publisher->index = index;
    publisher->generation = generation;
    publisher->unfinished = false;
    return true;
}

static bool rewrite(gt_publisher *publisher, int64_t generation, gt_error *error)
{
    size_t wanted = gt_records_estimate(publisher->store) * 2;
    if (!gt_db_report(publisher->store, error))
        return false;
    for (int log2 = GT_SNAPSHOT_MIN_LOG2; log2 <= GT_SNAPSHOT_MAX_LOG2; log2++) {
        size_t size = (size_t)1 << log2;
        bool cramped = size < wanted;
        if (!cramped && !try_rewrite(publisher, size, generation, &cramped, error))
            return false;
        if (!cramped)
            return true;
    }
    return gt_fail(error, "the winners do not fit in a snapshot, which holds up to 1 GiB of them");
}

static bool append(gt_publisher *publisher, int64_t generation)
{
    gt_image *image = &publisher->file.image;
    int64_t rows_before = publisher->index.rows;
    gt_records_add_tables(publisher->store, image, &publisher->index, publisher->generation,
                          generation);
    publisher->last_rows = publisher->index.rows - rows_before;
    publisher->unfinished = !gt_db_report(publisher->store, NULL) || image->full;
    if (publisher->unfinished)
        return false;
    gt_image_show_generation(image, (uint64_t)generation);
    publisher->generation = generation;
    return true;
}

bool gt_publish(gt_publisher *publisher, gt_error *error)
{
    gt_store *store = publisher->store;
    if (store->depth > 0)
        return gt_fail(error, "cannot publish winners that are not committed yet");
    int64_t generation = gt_db_run(store, "SELECT generation FROM counters", "");
    int64_t catalog = gt_db_run(store, "SELECT catalog FROM counters", "");
    if (!gt_db_report(store, error))
        return false;
    if (publisher->unfinished || catalog > publisher->generation ||
        !gt_snapshot_file_in_place(publisher->path, &publisher->file))
        return rewrite(publisher, generation, error);
    if (generation == publisher->generation)
        return true;
    if (!append(publisher, generation))
        return rewrite(publisher, generation, error);
    /* Making room now, with the news already out, keeps a later promotion from waiting for it. */
    const gt_image *image = &publisher->file.image;
    if (image->used > image->size - image->size / 8)
        rewrite(publisher, generation, NULL);
    return true;
}
