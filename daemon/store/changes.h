/* The one place where a winner's config or origin changes, for the rest of daemon/store. The
 * database refuses any such change that is not in the history (see winner_changes). */
#pragma once

#include "daemon/store/db.h"
#include "daemon/store/winners.h"

typedef enum {
    GT_CAUSE_DUEL,
    GT_CAUSE_FAILURE,  /* the old winner was shown not to work */
    GT_CAUSE_WITHHELD, /* likewise, and nothing takes its place */
    GT_CAUSE_IMPORT,
    GT_CAUSE_PIN,
    GT_CAUSE_UNPIN,
    GT_CAUSE_ROLLBACK,
    GT_CAUSE_UNDO, /* of a rollback */
    GT_CAUSE_FORGET,
} gt_cause;

typedef struct {
    int64_t shape;
    int64_t config; /* 0 removes the winner */
    gt_origin origin;
    gt_cause cause;
    const char *reason;
    int64_t job; /* 0 if none */
} gt_winner_change;

/* These need a transaction that has started a generation. */

/* Does nothing if config and origin are as asked already. What is known of the old winner, such as
 * its time, is kept only if the config stays. A rollback can return to it. */
void gt_change_winner(gt_store *store, const gt_winner_change *change);
/* Adds to the history that the winner, which stays in place, is no longer served. */
void gt_change_note_withheld(gt_store *store, int64_t shape, const char *reason, int64_t job);
