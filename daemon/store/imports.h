/* Configs that came from files. An import never displaces a measured or pinned winner: it waits as
 * a challenger. Elsewhere the shape's highest-ranked import is the winner, as `imported`. */
#pragma once

#include "daemon/store/store.h"

/* Which row stays when a source already has one for the shape. */
typedef enum {
    GT_MERGE_REPLACE,  /* the new one */
    GT_MERGE_HIGHER,   /* the new one only if its rank is higher */
    GT_MERGE_GREATEST, /* by rank, then by content, so that the order of imports is irrelevant */
} gt_merge;

typedef enum {
    GT_IMPORT_SERVED,
    GT_IMPORT_WAITING,   /* the shape has a measured or pinned winner */
    GT_IMPORT_OUTRANKED, /* by another import */
    GT_IMPORT_FATES,
} gt_import_fate;

typedef struct {
    gt_store_key key;
    const gt_config *config;
    const char *source; /* NULL, when read, for a winner of this node */
    double rank;        /* of such a winner: its time of day */
    bool partial;       /* no lookup can name the shape, but it challenges those that it fits */
    /* A JSON object. Its time_us, device, kernel, toolchain and regime pass to the winner. */
    const char *provenance;
    bool served; /* only when read */
} gt_stored_import;

typedef bool gt_import_visitor(void *context, const gt_stored_import *import);

/* The next three belong between gt_store_begin and gt_store_end. Publish afterwards. */

bool gt_store_start_import(gt_store *store, int64_t *batch, gt_error *error);
bool gt_store_add_import(gt_store *store, int64_t batch, const gt_stored_import *import,
                         gt_merge merge, gt_import_fate *fate, gt_error *error);
/* Removes the older rows of `source` from the families that this batch gave rows of it. Where it
 * was imported both with partial shapes and with whole ones, the older form follows the new. */
bool gt_store_prune_imports(gt_store *store, int64_t batch, const char *source, gt_error *error);

/* The challengers of a job: the best `limit` imports of one shape, and all partial ones. */
bool gt_store_shape_imports(gt_store *store, const gt_store_key *key, int limit,
                            gt_import_visitor *visit, void *context, gt_error *error);
bool gt_store_partial_imports(gt_store *store, const char *op, const char *target,
                              gt_import_visitor *visit, void *context, gt_error *error);

/* Every import, and this node's own winners but for withheld ones, by op, target and shape. NULL
 * means any. */
bool gt_store_export(gt_store *store, const char *op, const char *target, gt_import_visitor *visit,
                     void *context, gt_error *error);
