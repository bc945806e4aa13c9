/* Duels, and what follows from them and from checks. */
#include "daemon/store/changes.h"
#include "daemon/store/keys.h"

/* An import that is the incumbent is measured from now on, and so gets another origin. */
static bool is_winner(gt_store *store, int64_t shape, int64_t config)
{
    return gt_db_run(store,
                     "SELECT origin != 'imported' FROM winners WHERE shape = ? AND config = ?",
                     "ll", shape, config);
}

static const char *reason_of(const gt_stored_duel *duel, bool replaced)
{
    if (replaced)
        return "the challenger won the duel";
    return duel->import_stays ? "nothing beat the import" : "nothing beat the default";
}

static void record_duel(gt_store *store, const gt_stored_duel *duel, int64_t shape)
{
    bool pinned =
        gt_db_run(store, "SELECT origin = 'pinned' FROM winners WHERE shape = ?", "l", shape);
    bool replaced = duel->replaced && duel->challenger && !pinned;
    int64_t environment = gt_key_environment(store, &duel->env);
    int64_t incumbent = gt_key_config(store, duel->incumbent);
    int64_t challenger = gt_key_config(store, duel->challenger);
    gt_db_run(store,
              "INSERT INTO duels (job, shape, environment, incumbent, challenger, incumbent_us,"
              " challenger_us, replaced, detail, at)"
              " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, " GT_SQL_NOW ")",
              "rllrrddin", duel->job, shape, environment, incumbent, challenger, duel->incumbent_us,
              duel->challenger_us, replaced, duel->detail);

    gt_db_next_generation(store);
    if (replaced || (!pinned && !is_winner(store, shape, incumbent)))
        gt_change_winner(
            store,
            &(gt_winner_change){.shape = shape,
                                .config = replaced ? challenger : incumbent,
                                .origin = replaced || duel->import_stays ? GT_ORIGIN_TUNED
                                                                         : GT_ORIGIN_DEFAULT,
                                .cause = duel->failure ? GT_CAUSE_FAILURE : GT_CAUSE_DUEL,
                                .reason = duel->failure ? duel->failure : reason_of(duel, replaced),
                                .job = duel->job});
    gt_db_run(store,
              "UPDATE winners SET time_us = ?, environment = ?, checked_kernel = ?, stale = 0,"
              " withheld = 0, generation = " GT_SQL_GENERATION ", at = " GT_SQL_NOW
              " WHERE shape = ? AND config = ?",
              "dlsll", replaced ? duel->challenger_us : duel->incumbent_us, environment,
              duel->env.kernel, shape, replaced ? challenger : incumbent);
}

bool gt_store_add_duel(gt_store *store, const gt_stored_duel *duel, int64_t revision, bool *applied,
                       gt_error *error)
{
    gt_db_begin(store);
    int64_t shape = gt_key_shape(store, &duel->key);
    bool unchanged =
        gt_db_run(store, "SELECT revision FROM winners WHERE shape = ?", "l", shape) == revision;
    if (unchanged)
        record_duel(store, duel, shape);
    bool ok = gt_db_commit(store, error);
    *applied = ok && unchanged;
    return ok;
}

bool gt_store_release(gt_store *store, const gt_store_key *key, int64_t revision,
                      const char *kernel, gt_error *error)
{
    gt_db_begin(store);
    gt_db_next_generation(store);
    gt_db_run(store,
              "UPDATE winners SET withheld = 0, checked_kernel = ?, generation = " GT_SQL_GENERATION
              " WHERE shape = ? AND revision = ?",
              "sll", kernel, gt_key_find_shape(store, key), revision);
    return gt_db_commit(store, error);
}

bool gt_store_withhold(gt_store *store, const gt_store_key *key, int64_t revision,
                       const char *reason, int64_t job, gt_error *error)
{
    gt_db_begin(store);
    gt_db_next_generation(store);
    int64_t shape = gt_key_find_shape(store, key);
    bool found = gt_db_run(
        store,
        "UPDATE winners SET withheld = 1, checked_kernel = " GT_SQL_FAILED_CHECK " ||"
        " coalesce((SELECT kernel FROM identities WHERE op = ? AND target = ?), ''),"
        " generation = " GT_SQL_GENERATION " WHERE shape = ? AND revision = ? RETURNING 1",
        "ssll", key->op, key->target, shape, revision);
    if (found && reason)
        gt_change_note_withheld(store, shape, reason, job);
    return gt_db_commit(store, error);
}
