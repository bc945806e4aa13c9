/* Winners, and the duels that made them. After a write, call gt_publish (publisher.h). */
#pragma once

#include "daemon/store/store.h"

typedef enum {
    GT_ORIGIN_TUNED,
    GT_ORIGIN_DEFAULT,
    GT_ORIGIN_IMPORTED,
    GT_ORIGIN_PINNED,
} gt_origin;

/* Holds no pointers, so it may be copied and handed to another thread. */
typedef struct {
    int64_t revision; /* for gt_store_add_duel; 0 means that there is no winner */
    char op[GT_NAME_SIZE];
    char target[GT_LABEL_SIZE];
    gt_shape shape;
    gt_config config;
    gt_origin origin;
    double time_us; /* from its last duel; 0 if it has had none */
    bool stale;
    bool withheld;
    bool broken;                /* withheld for failing `check` under the present kernel */
    char device[GT_LABEL_SIZE]; /* these four: of its last duel; "" if it has had none */
    char kernel[GT_LABEL_SIZE];
    char toolchain[GT_LABEL_SIZE];
    gt_regime regime;
    double at;
} gt_stored_winner;

typedef struct {
    int64_t job; /* 0 if none */
    gt_store_key key;
    gt_store_env env;
    const gt_config *incumbent;
    const gt_config *challenger; /* NULL if the search found none: the incumbent was only timed */
    double incumbent_us;
    double challenger_us;
    bool replaced;       /* the challenger won */
    const char *detail;  /* a JSON object (pairs, wins, samples...), or NULL */
    const char *failure; /* how the former winner failed, if that is why it goes; else NULL */
    bool import_stays;   /* the incumbent is an import, and not the runner's default */

    /* The rest is set only when read. */
    double at;
    const char *reason; /* why the winner changed; NULL if it did not, or was the first */
    /* NULL for a duel. Else the cause of a change without one, from `incumbent` (empty if there
     * was no winner) to `challenger` (NULL if the config stays, or none takes its place). */
    const char *change;
} gt_stored_duel;

typedef bool gt_winner_visitor(void *context, const gt_stored_winner *winner);
typedef bool gt_duel_visitor(void *context, const gt_stored_duel *duel);

const char *gt_origin_name(gt_origin origin);
gt_origin gt_origin_named(const char *name);

/* The winner of exactly this shape, even if withheld. With none, `winner->revision` is 0. */
bool gt_store_winner(gt_store *store, const gt_store_key *key, gt_stored_winner *winner,
                     gt_error *error);

/* What a lookup serves: matched by the op's bucket rule, passing over withheld winners. The match
 * is exact if `winner->shape` equals the key's. With none, `winner->revision` is 0. */
bool gt_store_get(gt_store *store, const gt_store_key *key, gt_stored_winner *winner,
                  gt_error *error);

/* All winners, withheld ones too, by op, target, other axes and bucket. NULL means any. */
bool gt_store_list(gt_store *store, const char *op, const char *target, gt_winner_visitor *visit,
                   void *context, gt_error *error);
/* The targets for which the op has winners, in order. */
bool gt_store_winner_targets(gt_store *store, const char *op,
                             void (*visit)(void *context, const char *target), void *context,
                             gt_error *error);

typedef struct {
    bool any;
    int64_t least;
    int64_t most;
} gt_bucket_range;

/* Of the served winners whose shapes differ from the key's in the bucket axis alone. */
bool gt_store_served_range(gt_store *store, const gt_store_key *key, gt_bucket_range *range,
                           gt_error *error);
bool gt_store_count_winners(gt_store *store, int64_t *count, gt_error *error);

/* For seeding: up to `limit` winners of other shapes of the op and target, closest first. Those
 * that differ only in the bucket axis come before the rest. */
bool gt_store_neighbours(gt_store *store, const gt_store_key *key, int limit,
                         gt_winner_visitor *visit, void *context, gt_error *error);

/* Stores a duel and its outcome together, provided that the shape's winner still has `revision`
 * (as gt_store_winner gave it before the duel, 0 for none). If not, nothing is stored and
 * `*applied` is false.
 *
 * If `replaced`, the challenger becomes the winner, as `tuned`. Otherwise the incumbent does: it
 * keeps its origin if it was the winner already, and else is taken to be the runner's `default`.
 * Either way the winner gets the duel's time and environment, and is neither stale nor withheld.
 * A pinned winner stays whatever the outcome, and the duel is stored as not replaced. */
bool gt_store_add_duel(gt_store *store, const gt_stored_duel *duel, int64_t revision, bool *applied,
                       gt_error *error);

/* The duels and the changes of winner of exactly this shape, oldest first. */
bool gt_store_history(gt_store *store, const gt_store_key *key, gt_duel_visitor *visit,
                      void *context, gt_error *error);

/* The shapes of the op and target that have such a history, by other axes and bucket. Unlike other
 * visitors, this one may call the store. */
bool gt_store_shapes_with_history(gt_store *store, const char *op, const char *target,
                                  bool (*visit)(void *context, const gt_store_key *key),
                                  void *context, gt_error *error);

/* The winner with `revision` passed `check` under `kernel`: serve it again. It stays stale until
 * its next duel, and keeps its revision. */
bool gt_store_release(gt_store *store, const gt_store_key *key, int64_t revision,
                      const char *kernel, gt_error *error);

/* The winner with `revision` failed `check`: serve it no more until its next duel or release.
 * `reason` goes into the history. Pass NULL if a duel that replaces it follows at once. */
bool gt_store_withhold(gt_store *store, const gt_store_key *key, int64_t revision,
                       const char *reason, int64_t job, gt_error *error);

/* These three do nothing where there is no winner. */
bool gt_store_forget(gt_store *store, const gt_store_key *key, gt_error *error);
bool gt_store_pin(gt_store *store, const gt_store_key *key, gt_error *error);
/* The config stays, with the origin that it had before it was pinned. */
bool gt_store_unpin(gt_store *store, const gt_store_key *key, gt_error *error);

/* Pins the config that was served before the winner (or before it was removed), then the default
 * that the first one beat, and at last those that failed `check`. Passes over those that were
 * rolled back; if that leaves none, `*found` is false. The config is stale or withheld if things
 * have changed since its time, and withheld if it failed. */
bool gt_store_rollback(gt_store *store, const gt_store_key *key, bool *found, gt_error *error);
/* Puts back the winner that a rollback displaced, with its origin. `*found` is false unless a
 * rollback chose the present config. */
bool gt_store_undo_rollback(gt_store *store, const gt_store_key *key, bool *found, gt_error *error);

/* Makes `config` the winner without a duel, whatever was there, as an operator's choice.
 * If the config is the winner's already, only the origin
 * changes. `provenance` is a JSON object to keep with it, or NULL. */
bool gt_store_put_winner(gt_store *store, const gt_store_key *key, const gt_config *config,
                         gt_origin origin, const char *provenance, gt_error *error);
