/* Pinning winners, and going back to former ones. */
#include "daemon/store/keys.h"
#include "daemon/store/winners.h"

#define TOUCH "revision = revision + 1, generation = " GT_SQL_GENERATION ", at = " GT_SQL_NOW

/* Whether `config` is neither the winner of the shape ?1 nor ruled out for it. */
#define ELIGIBLE(config)                                                                           \
    config                                                                                         \
        " NOT IN (SELECT config FROM winners WHERE shape = ?1) AND NOT EXISTS"                     \
        " (SELECT 1 FROM (SELECT * FROM former_winners x WHERE x.shape = ?1 AND x.config "         \
        "= " config                                                                                \
        "  ORDER BY x.id DESC LIMIT 1) WHERE undone OR instr(checked_kernel, " GT_SQL_FAILED_CHECK \
        "))"

#define PIN_FROM                                                                                   \
    "UPDATE winners SET origin = 'pinned', stale = 0, withheld = 0, " TOUCH ","                    \
    " (config, time_us, environment, checked_kernel, provenance) = "

static bool change_origin(gt_store *store, const gt_store_key *key, const char *sql,
                          gt_error *error)
{
    gt_db_begin(store);
    gt_db_next_generation(store);
    gt_db_run(store, sql, "l", gt_key_find_shape(store, key));
    return gt_db_commit(store, error);
}

bool gt_store_pin(gt_store *store, const gt_store_key *key, gt_error *error)
{
    return change_origin(store, key,
                         "UPDATE winners SET origin = 'pinned', " TOUCH
                         " WHERE shape = ? AND origin != 'pinned'",
                         error);
}

/* A config that never was a winner of its own can only be the default, reached by a rollback. */
bool gt_store_unpin(gt_store *store, const gt_store_key *key, gt_error *error)
{
    return change_origin(
        store, key,
        "UPDATE winners SET origin = coalesce((SELECT f.origin FROM former_winners f"
        "  WHERE f.shape = ?1 AND f.config = winners.config AND f.origin != 'pinned'"
        "  ORDER BY f.id DESC LIMIT 1), 'default'), " TOUCH
        " WHERE shape = ?1 AND origin = 'pinned'",
        error);
}

static bool pin_former(gt_store *store, int64_t shape)
{
    int64_t former = gt_db_run(
        store,
        "SELECT max(f.id) FROM former_winners f WHERE f.shape = ?1 AND " ELIGIBLE("f.config"), "l",
        shape);
    return former &&
           gt_db_run(store,
                     PIN_FROM "(SELECT config, time_us, environment, checked_kernel, provenance"
                              " FROM former_winners WHERE id = ?) WHERE shape = ? RETURNING 1",
                     "ll", former, shape);
}

static bool pin_first_incumbent(gt_store *store, int64_t shape)
{
    int64_t duel = gt_db_run(
        store, "SELECT min(d.id) FROM duels d WHERE d.shape = ?1 AND " ELIGIBLE("d.incumbent"), "l",
        shape);
    return duel &&
           gt_db_run(store,
                     PIN_FROM
                     "(SELECT d.incumbent, d.incumbent_us, e.id, e.kernel, NULL FROM duels d"
                     " JOIN environments e ON e.id = d.environment WHERE d.id = ?) WHERE shape = ? "
                     "RETURNING 1",
                     "ll", duel, shape);
}

bool gt_store_rollback(gt_store *store, const gt_store_key *key, bool *found, gt_error *error)
{
    gt_db_begin(store);
    gt_db_next_generation(store);
    int64_t shape = gt_key_find_shape(store, key);
    *found = pin_former(store, shape) || pin_first_incumbent(store, shape);
    if (*found) {
        gt_db_run(store,
                  "UPDATE former_winners SET undone = 1"
                  " WHERE id = (SELECT max(id) FROM former_winners WHERE shape = ?)",
                  "l", shape);
        gt_key_mark_winners(store, key->op);
    }
    return gt_db_commit(store, error);
}
