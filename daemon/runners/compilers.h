/* A job's compile workers: further copies of its runner that see no GPU, started on demand. */
#pragma once

#include "daemon/runners/runner.h"
#include "daemon/runners/turn.h"

typedef struct {
    struct gt_compilers *pool;
    gt_runner *runner;
    bool busy;
    int ticket;
} gt_compiler;

/* Fill in the first three; the rest starts zeroed. */
typedef struct gt_compilers {
    const gt_runner_setup *setup;
    void (*on_compiled)(void *owner, const gt_compiled *compiled);
    void *owner;
    gt_compiler workers[GT_MAX_COMPILE_WORKERS];
    int busy_count;
    int losses; /* workers that died since one last replied */
    bool frozen;
} gt_compilers;

/* Takes the order's request. Fewer than GT_MAX_COMPILE_WORKERS may be busy before. */
void gt_compilers_give(gt_compilers *pool, gt_compile_order *order);
void gt_compilers_freeze(gt_compilers *pool, bool frozen);
/* Nothing is reported afterwards. */
void gt_compilers_close(gt_compilers *pool);
