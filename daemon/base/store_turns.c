#include "daemon/base/store_turns.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "daemon/base/util.h"

enum { MAX_POSTED = 2 }; /* one at work and one ready, so that the thread never idles */

typedef struct turn {
    STAILQ_ENTRY(turn) link;
    gt_store_turns *turns;
    gt_worker *thread;
    gt_task_fn *work;
    gt_task_fn *done;
    void *data;
} turn;

typedef struct gt_lane {
    struct gt_lane *next;
    uid_t user;
    STAILQ_HEAD(, turn) waiting;
} lane;

/* The link to the user's lane, or else the one at the end. */
static lane **find_lane(gt_store_turns *turns, uid_t user)
{
    lane **link = &turns->lanes;
    while (*link && (*link)->user != user)
        link = &(*link)->next;
    return link;
}

static turn *take_next(gt_store_turns *turns)
{
    lane *first = turns->lanes;
    turn *next = STAILQ_FIRST(&first->waiting);
    STAILQ_REMOVE_HEAD(&first->waiting, link);
    turns->lanes = first->next;
    first->next = NULL;
    if (STAILQ_EMPTY(&first->waiting))
        free(first);
    else
        *find_lane(turns, first->user) = first;
    return next;
}

static void work_on(void *data)
{
    const turn *current = data;
    current->work(current->data);
}

static void post_waiting(gt_store_turns *turns);

static void end_turn(void *data)
{
    turn *ended = data;
    ended->turns->posted--;
    post_waiting(ended->turns);
    ended->done(ended->data);
    free(ended);
}

static void post_waiting(gt_store_turns *turns)
{
    for (; turns->lanes && turns->posted < MAX_POSTED; turns->posted++) {
        turn *next = take_next(turns);
        gt_worker_post(next->thread, work_on, end_turn, next);
    }
}

void gt_store_turns_post(gt_store_turns *turns, gt_worker *thread, uid_t user, gt_task_fn *work,
                         gt_task_fn *done, void *data)
{
    lane **own = find_lane(turns, user);
    if (!*own) {
        *own = gt_alloc(sizeof **own);
        (*own)->user = user;
        STAILQ_INIT(&(*own)->waiting);
    }
    turn *added = gt_alloc(sizeof *added);
    *added = (turn){.turns = turns, .thread = thread, .work = work, .done = done, .data = data};
    STAILQ_INSERT_TAIL(&(*own)->waiting, added, link);
    post_waiting(turns);
}
