/* Pinning winners, and going back to former ones. */
#include "daemon/store/changes.h"
#include "daemon/store/keys.h"

/* Whether `config` is not the winner of the shape ?1, and its last time as winner did not end in a
 * rollback, nor (unless ?2) in a failed check. */
#define ELIGIBLE(config)                                                                           \
    config " NOT IN (SELECT config FROM winners WHERE shape = ?1) AND NOT EXISTS (SELECT 1 FROM"   \
           " (SELECT * FROM former_winners x WHERE x.shape = ?1 AND x.config = " config            \
           "  ORDER BY x.id DESC LIMIT 1)"                                                         \
           " WHERE undone OR (NOT ?2 AND instr(checked_kernel, " GT_SQL_FAILED_CHECK ")))"

#define RESTORE "UPDATE winners SET (time_us, environment, checked_kernel, provenance) = "

static int64_t winning_config(gt_store *store, int64_t shape)
{
    return gt_db_run(store, "SELECT config FROM winners WHERE shape = ?", "l", shape);
}

bool gt_store_pin(gt_store *store, const gt_store_key *key, gt_error *error)
{
    gt_db_begin(store);
    gt_db_next_generation(store);
    int64_t shape = gt_key_find_shape(store, key);
    gt_change_winner(store, &(gt_winner_change){.shape = shape,
                                                .config = winning_config(store, shape),
                                                .origin = GT_ORIGIN_PINNED,
                                                .cause = GT_CAUSE_PIN,
                                                .reason = "an operator pinned it"});
    return gt_db_commit(store, error);
}

/* A config that never was a winner of its own is the default, reached by a rollback. */
static gt_origin origin_before_pin(gt_store *store, int64_t shape, int64_t config)
{
    bool operators_own = gt_db_run(
        store, "SELECT 1 FROM winner_changes WHERE shape = ? AND new_config = ? AND cause = 'pin'",
        "ll", shape, config);
    gt_origin origin = operators_own ? GT_ORIGIN_TUNED : GT_ORIGIN_DEFAULT;
    sqlite3_stmt *row = gt_db_query(store,
                                    "SELECT origin FROM former_winners WHERE shape = ? AND"
                                    " config = ? AND origin != 'pinned' ORDER BY id DESC LIMIT 1",
                                    "ll", shape, config);
    while (gt_db_row(store, row))
        origin = gt_origin_named(gt_db_text(row, 0));
    return origin;
}

bool gt_store_unpin(gt_store *store, const gt_store_key *key, gt_error *error)
{
    gt_db_begin(store);
    gt_db_next_generation(store);
    int64_t shape = gt_key_find_shape(store, key);
    int64_t config = gt_db_run(
        store, "SELECT config FROM winners WHERE shape = ? AND origin = 'pinned'", "l", shape);
    if (config)
        gt_change_winner(store,
                         &(gt_winner_change){.shape = shape,
                                             .config = config,
                                             .origin = origin_before_pin(store, shape, config),
                                             .cause = GT_CAUSE_UNPIN,
                                             .reason = "an operator unpinned it"});
    return gt_db_commit(store, error);
}

static void roll_back_to(gt_store *store, int64_t shape, int64_t config)
{
    bool displaces = winning_config(store, shape) != 0;
    gt_change_winner(store, &(gt_winner_change){.shape = shape,
                                                .config = config,
                                                .origin = GT_ORIGIN_PINNED,
                                                .cause = GT_CAUSE_ROLLBACK,
                                                .reason = "an operator rolled back"});
    if (displaces)
        gt_db_run(store,
                  "UPDATE former_winners SET undone = 1"
                  " WHERE id = (SELECT max(id) FROM former_winners WHERE shape = ?)",
                  "l", shape);
}

/* No runner's kernel is called "(unchecked)", so such a config is withheld until it passes. */
static void restore_figures(gt_store *store, int64_t shape, int64_t former, bool unchecked)
{
    gt_db_run(store,
              RESTORE "(SELECT time_us, environment, iif(?, '(unchecked)', checked_kernel),"
                      " provenance FROM former_winners WHERE id = ?) WHERE shape = ?",
              "ill", unchecked, former, shape);
}

static bool pin_former(gt_store *store, int64_t shape, bool failed_too)
{
    int64_t former = gt_db_run(
        store,
        "SELECT max(f.id) FROM former_winners f WHERE f.shape = ?1 AND " ELIGIBLE("f.config"), "li",
        shape, failed_too);
    if (!former)
        return false;
    roll_back_to(store, shape,
                 gt_db_run(store, "SELECT config FROM former_winners WHERE id = ?", "l", former));
    restore_figures(store, shape, former, failed_too);
    return true;
}

static bool pin_first_incumbent(gt_store *store, int64_t shape)
{
    int64_t duel = gt_db_run(
        store, "SELECT min(d.id) FROM duels d WHERE d.shape = ?1 AND " ELIGIBLE("d.incumbent"),
        "li", shape, false);
    if (!duel)
        return false;
    roll_back_to(store, shape,
                 gt_db_run(store, "SELECT incumbent FROM duels WHERE id = ?", "l", duel));
    gt_db_run(store,
              RESTORE
              "(SELECT d.incumbent_us, e.id, e.kernel, NULL FROM duels d"
              " JOIN environments e ON e.id = d.environment WHERE d.id = ?) WHERE shape = ?",
              "ll", duel, shape);
    return true;
}

bool gt_store_rollback(gt_store *store, const gt_store_key *key, bool *found, gt_error *error)
{
    gt_db_begin(store);
    gt_db_next_generation(store);
    int64_t shape = gt_key_find_shape(store, key);
    *found = pin_former(store, shape, false) || pin_first_incumbent(store, shape) ||
             pin_former(store, shape, true);
    if (*found)
        gt_key_mark_winners(store, key->op);
    return gt_db_commit(store, error);
}

/* The config that a rollback to the present one displaced, or 0 if anything but rollbacks and their
 * undoing has changed the config since. */
static int64_t rolled_back_from(gt_store *store, int64_t shape)
{
    return gt_db_run(store,
                     "SELECT old_config FROM winner_changes WHERE shape = ?1"
                     " AND cause = 'rollback' AND new_config = ?2 AND id > (SELECT"
                     "  coalesce(max(id), 0) FROM winner_changes WHERE shape = ?1"
                     "  AND cause NOT IN ('rollback', 'undo') AND new_config IS NOT old_config)"
                     " ORDER BY id DESC LIMIT 1",
                     "ll", shape, winning_config(store, shape));
}

static bool undo_rollback(gt_store *store, int64_t shape)
{
    gt_winner_change change = {.shape = shape,
                               .config = rolled_back_from(store, shape),
                               .cause = GT_CAUSE_UNDO,
                               .reason = "an operator undid a rollback"};
    int64_t former = 0;
    sqlite3_stmt *row = gt_db_query(store,
                                    "SELECT id, origin FROM former_winners"
                                    " WHERE shape = ? AND config = ? ORDER BY id DESC LIMIT 1",
                                    "ll", shape, change.config);
    while (gt_db_row(store, row)) {
        former = sqlite3_column_int64(row, 0);
        change.origin = gt_origin_named(gt_db_text(row, 1));
    }
    if (!former)
        return false;
    gt_change_winner(store, &change);
    restore_figures(store, shape, former, false);
    return true;
}

bool gt_store_undo_rollback(gt_store *store, const gt_store_key *key, bool *found, gt_error *error)
{
    gt_db_begin(store);
    gt_db_next_generation(store);
    *found = undo_rollback(store, gt_key_find_shape(store, key));
    if (*found)
        gt_key_mark_winners(store, key->op);
    return gt_db_commit(store, error);
}
