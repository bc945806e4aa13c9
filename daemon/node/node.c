#include "daemon/node/node.h"

#include <stdlib.h>

#include "daemon/base/util.h"
#include "daemon/node/reserve.h"
#include "daemon/store/identities.h"
#include "daemon/store/winners.h"

bool gt_node_define_ops(gt_node *node, const gt_catalog *catalog, gt_error *error)
{
    for (int i = 0; i < catalog->count; i++) {
        gt_op *op = catalog->entries[i]->op;
        if (op && !(gt_store_chosen_regime(node->store, op->name, &op->regime, error) &&
                    gt_store_define_op(node->store, op, error)))
            return false;
    }
    return true;
}

bool gt_node_store_devices(gt_node *node, gt_error *error)
{
    int count = node->devices.count;
    if (count == node->stored_devices)
        return true;
    gt_store_device devices[GT_MAX_DEVICES];
    for (int i = 0; i < count; i++) {
        const gt_device *device = &node->devices.items[i];
        devices[i] = (gt_store_device){device->kind, device->info.uuid,
                                       device->kind == GT_DEVICE_GPU ? device->info.name : ""};
    }
    if (!gt_store_set_devices(node->store, devices, count, error))
        return false;
    node->stored_devices = count;
    return true;
}

static void on_damage(void *context, const gt_error *cause)
{
    gt_node *node = context;
    gt_problems_set(&node->problems, GT_PROBLEM_DATABASE, cause->message);
}

static bool describe_and_skip(gt_node *node, gt_error *error)
{
    return gt_publisher_skip_generations(node->publisher, error) &&
           gt_node_define_ops(node, &node->catalog, error) && gt_node_store_devices(node, error);
}

static bool open_store(gt_node *node, gt_error *error)
{
    const char *state_dir = node->settings.state_dir;
    if (gt_on_network_filesystem(state_dir))
        gt_warn("%s is on a network filesystem, where the database may be corrupted; keep the "
                "state folder on a local disk",
                state_dir);
    node->problems = GT_NO_PROBLEMS;
    node->database = gt_format("%s/gputune.db", state_dir);
    node->store = gt_store_open(node->database, error);
    if (!node->store)
        return false;
    node->cache_dir = gt_format("%s/cache", state_dir);
    node->log_dir = gt_format("%s/logs", state_dir);
    node->publisher = gt_publisher_open(node->store, node->settings.socket, error);
    int64_t count;
    if (!node->publisher || !gt_make_folder(node->cache_dir, error) ||
        !gt_make_folder(node->log_dir, error) || !gt_store_begin(node->store, error) ||
        !gt_store_end(node->store, describe_and_skip(node, error), error) ||
        !gt_publish(node->publisher, error) || !gt_store_count_winners(node->store, &count, error))
        return false;
    node->winner_count = count;
    node->store_thread = gt_worker_start(&node->loop);
    node->reader_thread = gt_worker_start(&node->loop);
    return true;
}

bool gt_node_open_store(gt_node *node, gt_error *error)
{
    gt_reserve_spend(&node->settings);
    bool ok = open_store(node, error);
    gt_reserve_keep(&node->settings);
    if (ok)
        gt_store_watch_damage(node->store, on_damage, node);
    return ok;
}

void gt_node_close_store(gt_node *node)
{
    if (node->store_thread)
        gt_worker_stop(node->store_thread);
    if (node->reader_thread)
        gt_worker_stop(node->reader_thread);
    gt_store_close(node->reader); /* first, so that the last to close folds the log in */
    if (node->publisher)
        gt_publisher_close(node->publisher);
    if (node->store)
        gt_store_close(node->store);
    free(node->database);
    free(node->cache_dir);
    free(node->log_dir);
}

gt_store *gt_node_reader(gt_node *node)
{
    int moves = node->database_moves;
    if (node->reader && node->reader_moves == moves)
        return node->reader;
    gt_store_close(node->reader);
    node->reader_moves = moves;
    return node->reader = gt_store_open_reader(node->database, NULL);
}

cJSON *gt_node_problems(gt_node *node)
{
    cJSON *problems = gt_problems_to_json(&node->problems);
    gt_error problem = node->devices.unopened;
    if (problem.message[0])
        cJSON_AddItemToArray(problems, cJSON_CreateString(problem.message));
    for (int i = 0; i < node->devices.count; i++)
        if (!gt_device_works(&node->devices, &node->devices.items[i], &problem))
            cJSON_AddItemToArray(problems, cJSON_CreateString(problem.message));
    return problems;
}

bool gt_node_can_run(const gt_node *node, const gt_entry *entry, gt_error *error)
{
    if (entry->op->device == GT_DEVICE_GPU && node->devices.gpu_count == 0)
        return gt_fail(error, "it needs a GPU, and %s", node->devices.no_gpu.message);
    return gt_entry_has_runner(entry, error);
}
