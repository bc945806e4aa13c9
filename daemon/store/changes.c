#include "daemon/store/changes.h"

#include "daemon/store/keys.h"

#define INSERT_CHANGE                                                                              \
    "INSERT INTO winner_changes"                                                                   \
    " (last_duel, generation, at, shape, cause, reason, job, old_config, new_config, origin)"      \
    " SELECT (SELECT coalesce(max(id), 0) FROM duels WHERE shape = ?1), " GT_SQL_GENERATION        \
    ", " GT_SQL_NOW ", ?1, ?2, ?3, ?4, "

static const char *const cause_names[] = {
    [GT_CAUSE_DUEL] = "duel",     [GT_CAUSE_FAILURE] = "failure",
    [GT_CAUSE_IMPORT] = "import", [GT_CAUSE_PIN] = "pin",
    [GT_CAUSE_UNPIN] = "unpin",   [GT_CAUSE_ROLLBACK] = "rollback",
    [GT_CAUSE_FORGET] = "forget", [GT_CAUSE_WITHHELD] = "withheld",
    [GT_CAUSE_UNDO] = "undo",
};

/* The revision must not repeat one from before the shape lost its winner. */
static void add_winner(gt_store *store, const gt_winner_change *change, int64_t change_id)
{
    gt_db_run(store,
              "INSERT INTO winners (shape, config, origin, revision, generation, at)"
              " VALUES (?, ?, ?, ? + 1, " GT_SQL_GENERATION ", " GT_SQL_NOW ")",
              "llsl", change->shape, change->config, gt_origin_name(change->origin), change_id);
}

static void replace_winner(gt_store *store, const gt_winner_change *change)
{
    gt_db_run(store,
              "UPDATE winners SET config = ?2, origin = ?3,"
              " provenance = iif(config = ?2, provenance, NULL),"
              " time_us = iif(config = ?2, time_us, NULL),"
              " environment = iif(config = ?2, environment, NULL),"
              " checked_kernel = iif(config = ?2, checked_kernel, NULL),"
              " stale = stale AND config = ?2, withheld = withheld AND config = ?2,"
              " revision = revision + 1, generation = " GT_SQL_GENERATION ", at = " GT_SQL_NOW
              " WHERE shape = ?1",
              "lls", change->shape, change->config, gt_origin_name(change->origin));
}

void gt_change_winner(gt_store *store, const gt_winner_change *change)
{
    const char *origin = change->config ? gt_origin_name(change->origin) : NULL;
    int64_t old =
        gt_db_run(store, "SELECT config FROM winners WHERE shape = ?", "l", change->shape);
    if (old == change->config &&
        (!old || gt_db_run(store, "SELECT origin = ? FROM winners WHERE shape = ?", "sl", origin,
                           change->shape)))
        return;
    /* A shape's very first winner displaces nothing. */
    int64_t id = 0;
    if (old || gt_db_run(store, "SELECT 1 FROM winner_changes WHERE shape = ? LIMIT 1", "l",
                         change->shape))
        id = gt_db_run(store, INSERT_CHANGE "?5, ?6, ?7 RETURNING id", "lssrrrn", change->shape,
                       cause_names[change->cause], change->reason, change->job, old, change->config,
                       origin);
    if (!change->config)
        gt_db_run(store, "DELETE FROM winners WHERE shape = ?", "l", change->shape);
    else if (old)
        replace_winner(store, change);
    else
        add_winner(store, change, id);
}

void gt_change_note_withheld(gt_store *store, int64_t shape, const char *reason, int64_t job)
{
    gt_db_run(store, INSERT_CHANGE "config, config, origin FROM winners WHERE shape = ?1", "lssr",
              shape, cause_names[GT_CAUSE_WITHHELD], reason, job);
}

bool gt_store_put_winner(gt_store *store, const gt_store_key *key, const gt_config *config,
                         gt_origin origin, const char *provenance, gt_error *error)
{
    gt_db_begin(store);
    gt_db_next_generation(store);
    gt_winner_change change = {.shape = gt_key_shape(store, key),
                               .config = gt_key_config(store, config),
                               .origin = origin,
                               .cause =
                                   origin == GT_ORIGIN_IMPORTED ? GT_CAUSE_IMPORT : GT_CAUSE_PIN,
                               .reason = "an operator chose this config"};
    gt_change_winner(store, &change);
    if (provenance)
        gt_db_run(store, "UPDATE winners SET provenance = ? WHERE shape = ?", "sl", provenance,
                  change.shape);
    return gt_db_commit(store, error);
}

bool gt_store_forget(gt_store *store, const gt_store_key *key, gt_error *error)
{
    gt_db_begin(store);
    gt_db_next_generation(store);
    gt_change_winner(store, &(gt_winner_change){.shape = gt_key_find_shape(store, key),
                                                .cause = GT_CAUSE_FORGET,
                                                .reason = "an operator removed it"});
    return gt_db_commit(store, error);
}
