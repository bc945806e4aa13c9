#include "daemon/node/node.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/util.h"
#include "daemon/node/reserve.h"
#include "daemon/store/identities.h"
#include "daemon/store/winners.h"
#include "schema/snapshot.h"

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

static bool describe_node(gt_node *node, gt_error *error)
{
    if (!gt_node_define_ops(node, &node->catalog, error))
        return false;
    gt_store_device devices[GT_MAX_DEVICES];
    for (int i = 0; i < node->devices.count; i++) {
        const gt_device *device = &node->devices.items[i];
        devices[i] = (gt_store_device){device->kind, device->info.uuid,
                                       device->kind == GT_DEVICE_GPU ? device->info.name : ""};
    }
    return gt_store_set_devices(node->store, devices, node->devices.count, error);
}

/* Applications know only the socket. Without the link they compile for themselves. */
static void link_cache(const gt_node *node)
{
    char *link = gt_format("%s" GT_CACHE_SUFFIX, node->settings.socket);
    struct stat found;
    if (lstat(link, &found) == 0 && S_ISLNK(found.st_mode))
        unlink(link);
    if (symlink(node->cache_dir, link) != 0 && errno != EEXIST)
        gt_warn("cannot link %s to the compiled kernels: %s", link, strerror(errno));
    free(link);
}

static void on_damage(void *context, const gt_error *cause)
{
    gt_node *node = context;
    node->damage = *cause;
    node->damaged = true;
    gt_warn("%s", cause->message);
}

static bool open_store(gt_node *node, gt_error *error)
{
    char *path = gt_format("%s/" GT_DATABASE_NAME, node->settings.state_dir);
    node->store = gt_store_open(path, error);
    free(path);
    if (!node->store)
        return false;
    node->cache_dir = gt_format("%s/cache", node->settings.state_dir);
    node->log_dir = gt_format("%s/logs", node->settings.state_dir);
    if (!gt_make_folder(node->cache_dir, error) || !gt_make_folder(node->log_dir, error) ||
        !gt_store_begin(node->store, error) ||
        !gt_store_end(node->store, describe_node(node, error), error))
        return false;
    link_cache(node);
    node->publisher = gt_publisher_open(node->store, node->settings.socket, error);
    node->store_thread = gt_worker_start(&node->loop);
    return node->publisher && gt_node_publish(node, error);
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
    if (node->publisher)
        gt_publisher_close(node->publisher);
    if (node->store)
        gt_store_close(node->store);
    free(node->cache_dir);
    free(node->log_dir);
}

bool gt_node_publish(gt_node *node, gt_error *error)
{
    bool published = gt_publish(node->publisher, error);
    int64_t count;
    if (gt_store_count_winners(node->store, &count, NULL))
        node->winner_count = count;
    return published;
}

bool gt_node_can_run(const gt_node *node, const gt_entry *entry, gt_error *error)
{
    if (entry->op->device == GT_DEVICE_GPU && node->devices.gpu_count == 0)
        return gt_fail(error, "it needs a GPU, and %s", node->devices.no_gpu.message);
    return gt_entry_has_runner(entry, error);
}
