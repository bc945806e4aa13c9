/* The rows that stand for shapes, configs and environments. Ids are 0 for none or on failure. */
#pragma once

#include "daemon/store/db.h"
#include "schema/bucket.h"

/* Where a shape lies among the winners of its op and target. */
typedef struct {
    gt_shape axes; /* all but the bucket axis */
    int64_t family;
    int64_t bucket;
    bool has_bucket; /* false if the shape lacks the op's bucket axis */
    gt_bucket_rule rule;
} gt_key_position;

/* `place->family` is 0 if nothing is stored for these axes. */
void gt_key_place(gt_store *store, const gt_store_key *key, gt_key_position *place);
int64_t gt_key_find_shape(gt_store *store, const gt_store_key *key);

/* These add the row if it is missing, so they need a transaction. */
void gt_key_make_place(gt_store *store, const gt_store_key *key, gt_key_position *place);
int64_t gt_key_shape(gt_store *store, const gt_store_key *key);
int64_t gt_key_config(gt_store *store, const gt_config *config);
int64_t gt_key_environment(gt_store *store, const gt_store_env *env);

/* Once `after` is stored: gives the op's shapes the default of each axis that it has gained, takes
 * from them that of each it has lost, and sorts them into families anew. */
void gt_key_follow_axes(gt_store *store, const gt_op *before, const gt_op *after);

/* Sets `stale` and `withheld` on the op's winners, from what its runners last said. */
void gt_key_mark_winners(gt_store *store, const char *op);

/* From the columns `rule` and `clamp` of ops. */
gt_bucket_rule gt_key_read_rule(sqlite3_stmt *row, int column);
/* From the columns `device`, `kernel`, `toolchain` and `regime`. */
gt_store_env gt_key_read_environment(sqlite3_stmt *row, int column);

const char *gt_key_regime_name(gt_regime regime);
gt_regime gt_key_regime(const char *name);
