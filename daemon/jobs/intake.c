#include "daemon/jobs/intake.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#include "daemon/gpus/placement.h"
#include "daemon/node/repair.h"
#include "daemon/store/owners.h"
#include "schema/ops/shapes.h"

typedef struct {
    const char *op;
    gt_intake *intake;
    int pending;
} twin_search;

bool gt_intake_size_up(const gt_node *node, const gt_entry *entry, const gt_shape *shape,
                       gt_job_options *options, gt_error *error)
{
    const gt_op *op = entry->op;
    double device_bytes = gt_devices_memory(&node->devices, op->device);
    if (!gt_shape_tunable(op, entry->constraints, shape, device_bytes, error))
        return false;
    double gpus = op->device == GT_DEVICE_GPU ? gt_constraints_gpus(entry->constraints, shape) : 1;
    char words[GT_FIELDS_TEXT_SIZE];
    if (gpus < 1)
        return gt_fail(error, "the manifest's gpus is %.0f at %s; it must be at least 1", gpus,
                       gt_shape_format(op, shape, words));
    options->gpus = (int)fmin(fmax(options->gpus, gpus), INT_MAX);
    options->memory_bytes =
        fmax(options->memory_bytes, gt_constraints_memory(entry->constraints, shape));
    return true;
}

static bool has_devices(const gt_node *node, const gt_op *op, const gt_job_options *options)
{
    gt_slot slots[GT_MAX_DEVICES];
    int count = node->devices.count;
    for (int i = 0; i < count; i++) {
        const gt_device *device = &node->devices.items[i];
        slots[i] = (gt_slot){.kind = device->kind,
                             .name = device->info.name,
                             .memory_bytes = device->info.memory_bytes};
    }
    gt_need need = {.kind = op->device,
                    .count = options->gpus,
                    .memory_bytes = options->memory_bytes,
                    .name = options->kind[0] ? options->kind : NULL};
    return gt_place(slots, count, 0, &need).wait != GT_WAIT_IMPOSSIBLE;
}

bool gt_intake_can_start(const gt_node *node, const gt_entry *entry, const gt_job_options *options,
                         gt_error *error)
{
    gt_error cause;
    if (!gt_node_can_run(node, entry, &cause))
        return gt_fail(error, "%s is unavailable: %s", entry->name, cause.message);
    return has_devices(node, entry->op, options) ||
           gt_fail(error, "%s needs %d GPUs of one kind, and the daemon has %d in all", entry->name,
                   options->gpus, node->devices.gpu_count);
}

static bool look_for_twin(void *context, const gt_stored_job *other)
{
    twin_search *search = context;
    gt_intake *intake = search->intake;
    search->pending++;
    intake->shared =
        strcmp(other->op, search->op) == 0 && strcmp(other->request, intake->request) == 0;
    if (intake->shared)
        intake->id = other->id;
    return !intake->shared;
}

static bool within_quota(const gt_node *node, const gt_caller *caller, int shapes, gt_error *error)
{
    const gt_settings *settings = &node->settings;
    gt_backlog backlog;
    if (!caller || caller->is_operator)
        return true;
    if (!gt_store_backlog(node->store, caller->uid, &backlog, error))
        return false;
    if (backlog.jobs >= settings->max_user_jobs)
        return gt_fail(error,
                       "over quota: a user may have %d jobs pending (the setting max_user_jobs), "
                       "and uid %u has %" PRId64 "; wait for one, cancel one, or ask an operator",
                       settings->max_user_jobs, caller->uid, backlog.jobs);
    return backlog.shapes + shapes <= settings->max_user_shapes ||
           gt_fail(error,
                   "over quota: a user may have %d shapes pending (the setting max_user_shapes), "
                   "and uid %u would have %" PRId64 "; ask for fewer, wait, or ask an operator",
                   settings->max_user_shapes, caller->uid, backlog.shapes + shapes);
}

static bool add_job(gt_store *store, const char *op, int shapes, gt_intake *intake, gt_error *error)
{
    return gt_store_begin(store, error) &&
           gt_store_end(store,
                        gt_store_add_job(store, op, intake->request, &intake->id, error) &&
                            gt_store_own_job(store, intake->id, intake->owner, shapes, error),
                        error);
}

bool gt_intake_store(gt_node *node, const gt_entry *entry, const cJSON *shapes,
                     const gt_job_options *options, gt_intake *intake, gt_error *error)
{
    *intake = (gt_intake){.owner = options->caller ? (int64_t)options->caller->uid : GT_NO_OWNER,
                          .request = gt_job_request(shapes, options)};
    gt_repair_database(node); /* no job is accepted into a file that is gone */
    twin_search search = {.op = entry->name, .intake = intake};
    if (!gt_store_jobs(node->store, 0, look_for_twin, &search, error))
        return false;
    if (intake->shared)
        return gt_store_join_job(node->store, intake->id, intake->owner, error);
    int count = cJSON_GetArraySize(shapes);
    if (!within_quota(node, options->caller, count, error))
        return false;
    if (search.pending >= node->settings.max_pending_jobs)
        return gt_fail(error, "the queue is full at %d jobs; wait for one, or cancel one",
                       search.pending);
    return add_job(node->store, entry->name, count, intake, error);
}
