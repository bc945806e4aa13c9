/* One runner process, with whatever it starts: a request in, an answer out. */
#pragma once

#include <cJSON.h>
#include <uv.h>

#include "daemon/runners/spawn.h"
#include "schema/failure.h"

typedef struct gt_runner gt_runner;

/* Valid during the callback. */
typedef struct {
    gt_why why;
    const char *message; /* "" unless it failed */
    const cJSON *reply;  /* NULL if none came */
    bool lost;           /* the process has ended: close this runner */
} gt_answer;

typedef void gt_answer_fn(void *owner, const gt_answer *answer);

/* A process that cannot start says so in its first answer. */
gt_runner *gt_runner_start(const gt_runner_setup *setup, const char *visible_devices);

/* Takes `request`. One at a time; the answer always comes later, from the loop. */
void gt_runner_ask(gt_runner *runner, cJSON *request, gt_answer_fn *on_answer, void *owner);

/* In place of a request: ends its input. The answer says that it is lost, once it has ended. */
void gt_runner_retire(gt_runner *runner, gt_answer_fn *on_answer, void *owner);

/* Also the id of its process group and session. 0 once it has ended or is being ended. */
pid_t gt_runner_pid(const gt_runner *runner);

/* Stops or continues the processes, and the clock of their timeout. */
void gt_runner_freeze(gt_runner *runner, bool frozen);

/* Goes on as if made from `setup`. For the former one it counts as closed. */
void gt_runner_move(gt_runner *runner, const gt_runner_setup *setup);

/* No answer follows. `on_closed` is called, from the loop, once the process has ended. */
void gt_runner_close(gt_runner *runner);
/* Likewise, with no time to leave by itself. */
void gt_runner_kill(gt_runner *runner);
