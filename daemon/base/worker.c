#include "daemon/base/worker.h"

#include <stdlib.h>

#include "daemon/base/util.h"

typedef struct task {
    struct task *next;
    gt_task_fn *work;
    gt_task_fn *done;
    void *data;
} task;

typedef struct {
    task *first;
    task *last;
} task_list;

struct gt_worker {
    uv_async_t wake_loop;
    uv_thread_t thread;
    int unfinished; /* the loop's own count */
    uv_mutex_t lock;
    uv_cond_t wake_thread;
    task_list waiting; /* these three are under `lock` */
    task_list finished;
    bool stopping;
};

static void push(task_list *list, task *item)
{
    item->next = NULL;
    if (list->first)
        list->last->next = item;
    else
        list->first = item;
    list->last = item;
}

static void serve(void *data)
{
    gt_worker *worker = data;
    uv_mutex_lock(&worker->lock);
    while (!worker->stopping) {
        task *item = worker->waiting.first;
        if (!item) {
            uv_cond_wait(&worker->wake_thread, &worker->lock);
            continue;
        }
        worker->waiting.first = item->next;
        uv_mutex_unlock(&worker->lock);
        if (item->work)
            item->work(item->data);
        uv_mutex_lock(&worker->lock);
        push(&worker->finished, item);
        uv_async_send(&worker->wake_loop);
    }
    uv_mutex_unlock(&worker->lock);
}

static void on_finished(uv_async_t *handle)
{
    gt_worker *worker = handle->data;
    uv_mutex_lock(&worker->lock);
    task *item = worker->finished.first;
    worker->finished.first = NULL;
    uv_mutex_unlock(&worker->lock);
    while (item) {
        task *next = item->next;
        if (item->done)
            item->done(item->data);
        free(item);
        item = next;
        if (--worker->unfinished == 0)
            uv_unref((uv_handle_t *)handle);
    }
}

gt_worker *gt_worker_start(uv_loop_t *loop)
{
    gt_worker *worker = gt_alloc(sizeof *worker);
    worker->wake_loop.data = worker;
    if (uv_mutex_init(&worker->lock) || uv_cond_init(&worker->wake_thread) ||
        uv_async_init(loop, &worker->wake_loop, on_finished) ||
        uv_thread_create(&worker->thread, serve, worker)) {
        gt_warn("cannot start a thread");
        abort();
    }
    uv_unref((uv_handle_t *)&worker->wake_loop);
    return worker;
}

void gt_worker_post(gt_worker *worker, gt_task_fn *work, gt_task_fn *done, void *data)
{
    task *item = gt_alloc(sizeof *item);
    *item = (task){.work = work, .done = done, .data = data};
    worker->unfinished++;
    uv_ref((uv_handle_t *)&worker->wake_loop);
    uv_mutex_lock(&worker->lock);
    push(&worker->waiting, item);
    uv_cond_signal(&worker->wake_thread);
    uv_mutex_unlock(&worker->lock);
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void gt_worker_stop(gt_worker *worker)
{
    uv_mutex_lock(&worker->lock);
    worker->stopping = true;
    uv_cond_signal(&worker->wake_thread);
    uv_mutex_unlock(&worker->lock);
    uv_thread_join(&worker->thread);
    uv_cond_destroy(&worker->wake_thread);
    uv_mutex_destroy(&worker->lock);
    uv_close((uv_handle_t *)&worker->wake_loop, on_closed);
}
