#include "daemon/server/upkeep.h"

#include "daemon/base/util.h"
#include "daemon/node/publish.h"
#include "daemon/node/repair.h"

enum { EVERY_MS = 1000 };

static void repair(void *data)
{
    gt_node *node = ((const gt_upkeep *)data)->node;
    gt_repair_database(node);
    gt_repair_folders(node);
    gt_node_store_devices(node, NULL);
    gt_node_publish(node);
}

static bool listen_again(const gt_upkeep *upkeep, gt_error *error)
{
    const gt_settings *settings = &upkeep->node->settings;
    if (settings->activated_fd)
        return gt_fail(error, "the service manager made it, so restart gputuned's socket unit");
    if (!gt_remove_dead_socket(settings->socket, error) ||
        !gt_rpc_listen(upkeep->rpc, settings->socket, 0, error))
        return false;
    gt_warn("%s was deleted; listening there again", settings->socket);
    return true;
}

static void check_socket(void *data)
{
    gt_upkeep *upkeep = data;
    gt_node *node = upkeep->node;
    gt_error error;
    upkeep->working = false;
    if (!upkeep->rpc || node->claim.socket.taken)
        return;
    if (gt_rpc_reachable(upkeep->rpc) || listen_again(upkeep, &error)) {
        gt_problems_clear(&node->problems, GT_PROBLEM_SOCKET);
        return;
    }
    gt_error_set(&error, "the socket %s is gone, and no client can connect: %s",
                 node->settings.socket, error.message);
    gt_problems_set(&node->problems, GT_PROBLEM_SOCKET, error.message);
}

static void on_timer(uv_timer_t *timer)
{
    gt_upkeep *upkeep = timer->data;
    gt_devices_retry_unopened(&upkeep->node->devices);
    if (!upkeep->working)
        gt_worker_post(upkeep->node->store_thread, repair, check_socket, upkeep);
    upkeep->working = true;
}

void gt_upkeep_start(gt_upkeep *upkeep, gt_node *node, gt_rpc *rpc)
{
    *upkeep = (gt_upkeep){.node = node, .rpc = rpc};
    gt_repair_folders(node); /* for the link to the cache */
    uv_timer_init(&node->loop, &upkeep->timer);
    upkeep->timer.data = upkeep;
    uv_timer_start(&upkeep->timer, on_timer, EVERY_MS, EVERY_MS);
}

void gt_upkeep_stop(gt_upkeep *upkeep)
{
    if (upkeep->rpc)
        uv_timer_stop(&upkeep->timer);
    upkeep->rpc = NULL;
}

void gt_upkeep_finish(const gt_upkeep *upkeep)
{
    if (upkeep->node)
        gt_node_publish(upkeep->node);
}
