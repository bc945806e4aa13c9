#include "daemon/runners/compilers.h"

#include <sys/resource.h>

#include "schema/util/text.h"

enum {
    NICENESS = 10,  /* below the runner that takes the timings, and below users' work */
    MAX_LOSSES = 8, /* a runner that cannot live without a GPU is left to compile for itself */
};

static void report(gt_compilers *pool, int ticket, gt_why why, const char *message)
{
    gt_compiled compiled = {.ticket = ticket, .why = why};
    gt_copy(compiled.message, sizeof compiled.message, message);
    gt_utf8_repair(compiled.message);
    pool->on_compiled(pool->owner, &compiled);
}

static void stop_worker(gt_compiler *worker)
{
    if (worker->runner)
        gt_runner_close(worker->runner);
    worker->runner = NULL;
}

static void on_answer(void *owner, const gt_answer *answer)
{
    gt_compiler *worker = owner;
    gt_compilers *pool = worker->pool;
    worker->busy = false;
    pool->busy_count--;
    pool->losses = answer->lost ? pool->losses + 1 : 0;
    if (answer->lost)
        stop_worker(worker);
    report(pool, worker->ticket, answer->why, answer->message);
}

static void start_worker(gt_compilers *pool, gt_compiler *worker)
{
    stop_worker(worker);
    worker->pool = pool;
    worker->runner = gt_runner_start(pool->setup, "");
    pid_t pid = gt_runner_pid(worker->runner);
    if (pid)
        setpriority(PRIO_PROCESS, (id_t)pid, NICENESS);
    gt_runner_freeze(worker->runner, pool->frozen);
}

void gt_compilers_give(gt_compilers *pool, gt_compile_order *order)
{
    if (pool->losses >= MAX_LOSSES) {
        report(pool, order->ticket, GT_WHY_ERROR, "compile workers keep dying");
        return;
    }
    gt_compiler *worker = pool->workers;
    while (worker->busy)
        worker++;
    if (!worker->runner || !gt_runner_pid(worker->runner))
        start_worker(pool, worker);
    worker->busy = true;
    worker->ticket = order->ticket;
    pool->busy_count++;
    gt_runner_ask(worker->runner, order->request, on_answer, worker);
    order->request = NULL;
}

void gt_compilers_freeze(gt_compilers *pool, bool frozen)
{
    pool->frozen = frozen;
    for (int i = 0; i < GT_MAX_COMPILE_WORKERS; i++)
        if (pool->workers[i].runner)
            gt_runner_freeze(pool->workers[i].runner, frozen);
}

void gt_compilers_close(gt_compilers *pool)
{
    for (int i = 0; i < GT_MAX_COMPILE_WORKERS; i++)
        stop_worker(&pool->workers[i]);
}
