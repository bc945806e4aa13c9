/* What the whole daemon shares. main.c sets it up. */
#pragma once

#include <stdatomic.h>

#include "daemon/base/settings.h"
#include "daemon/gpus/devices.h"
#include "daemon/node/catalog.h"
#include "daemon/node/claim.h"
#include "daemon/node/problems.h"
#include "daemon/runners/reaper.h"
#include "daemon/store/publisher.h"

typedef struct {
    uv_loop_t loop;
    gt_settings settings;
    gt_catalog catalog;
    gt_devices devices;
    gt_reaper reaper;
    gt_claim claim;
    char *database;
    char *cache_dir;
    char *log_dir;
    _Atomic int64_t winner_count;
    gt_problems problems;
    atomic_bool database_lost; /* another file or daemon has taken its place */
    atomic_int database_moves; /* after each, other connections must be opened anew */

    /* Once the loop runs, only tasks on `store_thread` use the store and the publisher. Their
     * order there is what makes a reader see every write that was posted before it. */
    gt_worker *store_thread;
    gt_store *store;
    gt_publisher *publisher;
    int64_t unpublished_changes;
    int stored_devices;
    double rewrite_after; /* when to try again to save a deleted database */

    gt_worker *reader_thread; /* for short reads of what is committed; these two are its own */
    gt_store *reader;
    int reader_moves;
} gt_node;

/* Opens the store, tells it the ops and devices, and publishes the first snapshot. */
bool gt_node_open_store(gt_node *node, gt_error *error);
void gt_node_close_store(gt_node *node);

/* Tells the store about the ops, within the caller's transaction. */
bool gt_node_define_ops(gt_node *node, const gt_catalog *catalog, gt_error *error);

/* Tells the store about the devices, if a GPU has joined them since. */
bool gt_node_store_devices(gt_node *node, gt_error *error);

/* On the reader's thread. NULL if the database cannot be opened. */
gt_store *gt_node_reader(gt_node *node);

/* On the loop: what is wrong with its files and GPUs, as an array of strings. */
cJSON *gt_node_problems(gt_node *node);

/* Whether a job of this op could start here. Looks at the disk. */
bool gt_node_can_run(const gt_node *node, const gt_entry *entry, gt_error *error);
