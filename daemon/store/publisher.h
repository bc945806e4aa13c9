/* Keeps the snapshot (schema/snapshot.h) in step with the store. Use it on the store's thread. */
#pragma once

#include "daemon/store/store.h"

typedef struct gt_publisher gt_publisher;

/* Touches no file yet. The snapshot will lie beside `socket_path`. `store` must outlive it. */
gt_publisher *gt_publisher_open(gt_store *store, const char *socket_path, gt_error *error);
/* Leaves the snapshot in place, for lookups while there is no daemon. */
void gt_publisher_close(gt_publisher *publisher);

/* Shows readers everything that is committed. Call it at start, once ops and devices are defined,
 * and after each hello and each change of winners, outside gt_store_begin. The first call writes
 * a new file; later ones append only what changed, and cost next to nothing if nothing did. After
 * a failure readers keep what they had, and the next call makes up for it. */
bool gt_publish(gt_publisher *publisher, gt_error *error);

/* Of the last successful gt_publish. */
uint64_t gt_publisher_generation(const gt_publisher *publisher);
/* How many winners it wrote when it last appended. */
int64_t gt_publisher_last_rows(const gt_publisher *publisher);

/* Call at start. A database that is new or restored would count through generations that readers
 * have seen with other winners, so this moves on to the time of day in microseconds. */
bool gt_publisher_skip_generations(gt_publisher *publisher, gt_error *error);
