/* The database. Every call in daemon/store is synchronous and may wait for the disk, and a store
 * serves one thread at a time (any thread).
 *
 * Calls return false with a message on failure, having changed nothing. Writes are committed on
 * return. Op names and shapes are in their stored spelling (schema/ops/shapes.h). Input strings
 * may be NULL for "". Times (`at`) are Unix seconds, stamped by the store. What a visitor is given
 * lives only during its call; it returns false to stop early, and must not call the store. */
#pragma once

#include "schema/ops/op.h"

enum { GT_LABEL_SIZE = 256 }; /* targets, device ids, kernel hashes, toolchains; counts the NUL */

typedef struct gt_store gt_store;

/* What a winner belongs to. The op must have been defined, now or in an earlier run. */
typedef struct {
    const char *op;
    const char *target;
    const gt_shape *shape;
} gt_store_key;

/* What a measurement ran on: the runner's hello, and what the daemon knows. */
typedef struct {
    const char *device; /* the GPU's UUID, or "cpu" */
    const char *kernel;
    const char *toolchain;
    gt_regime regime;
} gt_store_env;

typedef struct {
    gt_device_kind kind;
    const char *id;     /* as gt_store_env.device */
    const char *target; /* "" if only a runner can tell */
} gt_store_device;

/* Creates or upgrades the database file at `path`, whose folder must exist. One that is newer,
 * foreign or corrupt is refused and left as it is. Keeping a second daemon out is the caller's. */
gt_store *gt_store_open(const char *path, gt_error *error);
/* A second connection, for long reads on another thread. It cannot write, and all that it reads is
 * of one moment. Close it soon: until then the log only grows. */
gt_store *gt_store_open_reader(const char *path, gt_error *error);
/* Lets go of that moment. The next read takes a new one. */
bool gt_store_renew_reader(gt_store *store, gt_error *error);
void gt_store_close(gt_store *store);

/* Damage that shows after opening ends all writing. `notify` hears of it once, within that call. */
typedef void gt_damage_fn(void *context, const gt_error *cause);
void gt_store_watch_damage(gt_store *store, gt_damage_fn *notify, void *context);

/* Makes the writes up to gt_store_end one transaction, for bulk work. Pairs may nest. With `keep`
 * false, gt_store_end undoes them and returns false, leaving `error` alone. */
bool gt_store_begin(gt_store *store, gt_error *error);
bool gt_store_end(gt_store *store, bool keep, gt_error *error);

/* Call at start for each loaded op. Keeps its axes and bucket rule, so that its winners are still
 * served when the manifest is gone. An axis that is new and has a default is added to its shapes.
 */
bool gt_store_define_op(gt_store *store, const gt_op *op, gt_error *error);

/* The op as last defined, with only name, device, regime, axes (without sweeps) and bucket_axis
 * filled in: enough for gt_shape_read. `*op` is NULL if unknown; release it with
 * gt_store_op_free. */
bool gt_store_load_op(gt_store *store, const char *name, gt_op **op, gt_error *error);
void gt_store_op_free(gt_op *op);

/* Call at start: replaces the list of this node's devices. */
bool gt_store_set_devices(gt_store *store, const gt_store_device *devices, int count,
                          gt_error *error);

/* Call after each hello. Remembers what the op's runner calls this device, and marks the winners
 * of (op, target): withheld if they were last checked under another kernel, stale if their last
 * duel had another kernel, toolchain or regime. Marks are lifted if things change back. `flagged`
 * (may be NULL) gets how many are now stale or withheld. Publish afterwards. */
bool gt_store_hello(gt_store *store, const char *op, const char *target, const gt_store_env *env,
                    int *flagged, gt_error *error);

/* The target that a request means, by the rule that libgputune uses. A local device's UUID gives
 * its target, and any other name itself. NULL or "" gives the only local kind of the op's device,
 * or "" if there is none or more than one; `kinds` (may be NULL) gets how many there are. */
bool gt_store_resolve_target(gt_store *store, const char *op, const char *asked,
                             char target[GT_LABEL_SIZE], int *kinds, gt_error *error);

/* The same among the targets for which the op has winners, local or not. */
bool gt_store_only_target(gt_store *store, const char *op, char target[GT_LABEL_SIZE], int *kinds,
                          gt_error *error);
