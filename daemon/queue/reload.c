/* Both the loop and the store's thread read the catalog without a lock. So the thread loads the new
 * one, and then stands still while the loop puts it in place. */
#include "daemon/queue/reload.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "daemon/base/util.h"
#include "daemon/node/publish.h"

typedef struct {
    gt_queue *queue;
    gt_catalog fresh;
    bool loaded;
    gt_error error;
    uv_sem_t replaced;
} reload;

static atomic_bool asked;
static int pending;
static uv_async_t wake_loop; /* its data is the queue, or NULL once stopped */

static void load(void *data)
{
    reload *task = data;
    gt_node *node = task->queue->node;
    gt_error *error = &task->error;
    task->loaded = gt_catalog_load(&task->fresh, &node->settings, error) &&
                   gt_store_begin(node->store, error) &&
                   gt_store_end(node->store, gt_node_define_ops(node, &task->fresh, error), error);
    if (task->loaded)
        gt_node_publish(node);
}

static void replace(void *data)
{
    reload *task = data;
    gt_catalog *catalog = &task->queue->node->catalog;
    if (task->loaded)
        gt_catalog_replace(catalog, &task->fresh);
    pending--;
    uv_sem_post(&task->replaced);
    if (!task->loaded) {
        gt_warn("the ops stay as they were: %s", task->error.message);
        return;
    }
    gt_queue_follow_catalog(task->queue);
    int working = 0;
    for (int i = 0; i < catalog->count; i++)
        working += catalog->entries[i]->op != NULL;
    gt_warn("reloaded the ops: %d loaded, %d broken", working, catalog->count - working);
}

static void stand_still(void *data)
{
    reload *task = data;
    uv_sem_wait(&task->replaced);
}

static void finish(void *data)
{
    reload *task = data;
    gt_catalog_free(&task->fresh);
    uv_sem_destroy(&task->replaced);
    free(task);
}

void gt_reload_if_asked(void)
{
    gt_queue *queue = wake_loop.data;
    if (!queue || !atomic_exchange(&asked, false))
        return;
    reload *task = gt_alloc(sizeof *task);
    task->queue = queue;
    pending++;
    uv_sem_init(&task->replaced, 0);
    gt_worker_post(queue->node->store_thread, load, replace, task);
    gt_worker_post(queue->node->store_thread, stand_still, finish, task);
}

bool gt_reload_pending(void)
{
    return pending > 0;
}

static void on_woken(uv_async_t *handle)
{
    (void)handle;
    gt_reload_if_asked();
}

static void on_hangup(int number)
{
    (void)number;
    int saved = errno;
    asked = true;
    uv_async_send(&wake_loop);
    errno = saved;
}

void gt_reload_start(uv_loop_t *loop, gt_queue *queue)
{
    uv_async_init(loop, &wake_loop, on_woken);
    uv_unref((uv_handle_t *)&wake_loop);
    wake_loop.data = queue;
    sigaction(SIGHUP, &(struct sigaction){.sa_handler = on_hangup, .sa_flags = SA_RESTART}, NULL);
}

void gt_reload_stop(void)
{
    signal(SIGHUP, SIG_IGN);
    wake_loop.data = NULL;
}
