/* What the whole daemon shares. main.c sets it up. */
#pragma once

#include <stdatomic.h>

#include "daemon/base/settings.h"
#include "daemon/gpus/devices.h"
#include "daemon/node/catalog.h"
#include "daemon/runners/reaper.h"
#include "daemon/store/publisher.h"

#define GT_DATABASE_NAME "gputune.db" /* in the state folder */

typedef struct {
    uv_loop_t loop;
    gt_settings settings;
    gt_catalog catalog;
    gt_devices devices;
    gt_reaper reaper;
    char *cache_dir;
    char *log_dir;
    _Atomic int64_t winner_count;
    _Atomic bool damaged; /* once it is set, any thread may read `damage` */
    gt_error damage;

    /* Once the loop runs, only tasks on `store_thread` use the store and the publisher. Their
     * order there is what makes a reader see every write that was posted before it. */
    gt_worker *store_thread;
    gt_store *store;
    gt_publisher *publisher;
} gt_node;

/* Opens the store, tells it the ops and devices, and publishes the first snapshot. */
bool gt_node_open_store(gt_node *node, gt_error *error);
void gt_node_close_store(gt_node *node);

/* Tells the store about the ops, within the caller's transaction. */
bool gt_node_define_ops(gt_node *node, const gt_catalog *catalog, gt_error *error);

/* On the store's thread, after winners changed. */
bool gt_node_publish(gt_node *node, gt_error *error);

/* Whether a job of this op could start here. Looks at the disk. */
bool gt_node_can_run(const gt_node *node, const gt_entry *entry, gt_error *error);
