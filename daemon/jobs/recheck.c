#include "daemon/jobs/recheck.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/store/identities.h"
#include "daemon/store/winners.h"
#include "schema/fields_json.h"
#include "schema/ops/shapes.h"
#include "schema/util/text.h"

typedef struct {
    gt_node *node;
    const gt_entry *entry;
    bool share;
    const gt_caller *caller;
    bool only_flagged;
    char *pending; /* the requests of the op's pending jobs, if only flagged winners are wanted */
    cJSON *shapes; /* chosen, and in no job yet */
    gt_rechecks *made;
} survey;

static bool note_pending(void *context, const gt_stored_job *job)
{
    survey *state = context;
    cJSON *request =
        strcmp(job->op, state->entry->name) == 0 ? gt_parse_stored(job->request) : NULL;
    if (request && gt_job_options_of(request).mode != GT_TUNE_BENCH) {
        char *joined = gt_format("%s%s", state->pending, job->request);
        free(state->pending);
        state->pending = joined;
    }
    cJSON_Delete(request);
    return true;
}

/* A shape has one spelling, braces included, so its text is enough to find it. */
static bool is_pending(const survey *state, const gt_shape *shape)
{
    char *text = gt_print_json(gt_json_from_fields(shape));
    bool found = strstr(state->pending, text) != NULL;
    free(text);
    return found;
}

static bool choose_winner(void *context, const gt_stored_winner *winner)
{
    survey *state = context;
    bool wanted = winner->origin != GT_ORIGIN_IMPORTED;
    if (state->only_flagged)
        wanted = (winner->stale || winner->withheld) && !winner->broken &&
                 !is_pending(state, &winner->shape);
    if (wanted)
        cJSON_AddItemToArray(state->shapes, gt_json_from_fields(&winner->shape));
    return true;
}

/* Widens `options` for the shape, unless no job could then run. */
static bool fits(const survey *state, const cJSON *stored, gt_job_options *options)
{
    gt_shape shape;
    gt_error ignored;
    gt_job_options wider = *options;
    if (!gt_shape_read(state->entry->op, stored, true, &shape, &ignored) ||
        !gt_intake_size_up(state->node, state->entry, &shape, &wider, &ignored) ||
        !gt_intake_can_start(state->node, state->entry, &wider, &ignored))
        return false;
    *options = wider;
    return true;
}

/* Makes a job of as many of the chosen shapes as one may have. */
static bool make_job(survey *state, const char *device_name, gt_error *error)
{
    gt_job_options options = {.mode = GT_TUNE_RECHECK,
                              .seed = -1,
                              .share = state->share,
                              .caller = state->caller,
                              .gpus = 1};
    gt_copy(options.kind, sizeof options.kind, device_name);
    gt_recheck job = {.entry = state->entry};
    gt_rechecks *made = state->made;
    cJSON *shapes = cJSON_CreateArray();
    while (state->shapes->child && job.shape_count < GT_MAX_JOB_SHAPES) {
        cJSON *shape = cJSON_DetachItemFromArray(state->shapes, 0);
        if (fits(state, shape, &options)) {
            cJSON_AddItemToArray(shapes, shape);
            job.shape_count++;
        } else {
            cJSON_Delete(shape);
            made->unfit++;
        }
    }
    bool ok = job.shape_count == 0 ||
              gt_intake_store(state->node, state->entry, shapes, &options, &job.intake, error);
    cJSON_Delete(shapes);
    if (!ok || job.shape_count == 0) {
        free(job.intake.request);
        return ok;
    }
    made->items = gt_resize(made->items, (size_t)(made->count + 1) * sizeof job);
    made->items[made->count++] = job;
    return true;
}

static bool survey_device(survey *state, const gt_device *device, gt_error *error)
{
    gt_store *store = state->node->store;
    const char *op = state->entry->name;
    char target[GT_LABEL_SIZE];
    state->shapes = cJSON_CreateArray();
    bool ok = gt_store_device_target(store, op, device->info.uuid, target, error) &&
              (!target[0] || gt_store_list(store, op, target, choose_winner, state, error));
    while (ok && state->shapes->child)
        ok = make_job(state, device->info.name, error);
    cJSON_Delete(state->shapes);
    return ok;
}

static bool survey_node(survey *state, gt_error *error)
{
    const gt_devices *devices = &state->node->devices;
    for (int i = 0; i < devices->count; i++) {
        bool first_of_kind = true;
        for (int j = 0; j < i; j++)
            first_of_kind &= strcmp(devices->items[j].info.name, devices->items[i].info.name) != 0;
        if (first_of_kind && !survey_device(state, &devices->items[i], error))
            return false;
    }
    return true;
}

bool gt_recheck_all(gt_node *node, const gt_entry *entry, bool share, const gt_caller *caller,
                    gt_rechecks *made, gt_error *error)
{
    survey state = {.node = node, .entry = entry, .share = share, .caller = caller, .made = made};
    return survey_node(&state, error);
}

static void warn_of(const gt_entry *entry, const gt_error *error)
{
    gt_warn("cannot queue a recheck of %s: %s", entry->name, error->message);
}

void gt_recheck_flagged(gt_node *node, const gt_entry *entry, bool share, gt_rechecks *made)
{
    if (node->settings.private)
        return;
    survey state = {.node = node,
                    .entry = entry,
                    .share = share,
                    .only_flagged = true,
                    .pending = gt_format("%s", ""),
                    .made = made};
    gt_error error;
    if (!gt_store_jobs(node->store, 0, note_pending, &state, &error) ||
        !survey_node(&state, &error))
        warn_of(entry, &error);
    free(state.pending);
}

/* Only a runner knows its kernel and toolchain, but new files or a new driver are cause to ask. */
static uint64_t installation_stamp(const gt_entry *entry)
{
    uint64_t hash = GT_HASH_START;
    for (char *const *word = entry->command; *word; word++) {
        char *path =
            **word == '/' ? gt_format("%s", *word) : gt_format("%s/%s", entry->folder, *word);
        struct stat info;
        if (stat(path, &info) == 0 && S_ISREG(info.st_mode))
            hash = gt_hash(hash, (int64_t[]){info.st_size, info.st_mtime}, 2 * sizeof(int64_t));
        free(path);
    }
    FILE *driver =
        entry->op->device == GT_DEVICE_GPU ? fopen("/proc/driver/nvidia/version", "re") : NULL;
    if (driver) {
        char version[256];
        hash = gt_hash(hash, version, fread(version, 1, sizeof version, driver));
        fclose(driver);
    }
    return hash;
}

void gt_recheck_at_start(gt_node *node, gt_rechecks *made)
{
    for (int i = 0; i < node->catalog.count && !node->settings.private; i++) {
        const gt_entry *entry = node->catalog.entries[i];
        gt_error error;
        if (!entry->op || !gt_node_can_run(node, entry, &error))
            continue;
        char stamp[24];
        snprintf(stamp, sizeof stamp, "%016" PRIx64, installation_stamp(entry));
        bool changed;
        if (!gt_store_note_installation(node->store, entry->name, stamp, &changed, &error) ||
            (changed && !gt_recheck_all(node, entry, false, NULL, made, &error)))
            warn_of(entry, &error);
        gt_recheck_flagged(node, entry, false, made);
    }
}

void gt_rechecks_free(gt_rechecks *made)
{
    for (int i = 0; i < made->count; i++)
        free(made->items[i].intake.request);
    free(made->items);
    *made = (gt_rechecks){0};
}
