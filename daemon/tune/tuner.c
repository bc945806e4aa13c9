/* Drives the phases, and keeps the job's clock. */
#include "daemon/tune/tuner.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/tune/state.h"

/* A batch takes another table while it has fewer shapes than this. */
enum { BATCH_ROOM = 16 };

/* The part of a batch's time that goes to searching, for the progress bar. */
static const double SEARCH_WEIGHT = 0.8;

gt_tuner *gt_tuner_new(const gt_op *op, gt_constraints *constraints, const gt_shape *shapes,
                       int shape_count, const gt_tune_options *options)
{
    gt_tuner *tuner = gt_alloc_array(1, sizeof *tuner);
    tuner->options = *options;
    tuner->constraints = constraints;
    tuner->random.seed = options->seed;
    gt_ledger_init(&tuner->ledger, op, shapes, shape_count);
    tuner->builds = (gt_builds){.ledger = &tuner->ledger, .workers = options->compile_workers};
    gt_runner_session_init(&tuner->session, &tuner->ledger, &tuner->builds);
    tuner->search = gt_search_new(&tuner->builds, constraints, gt_mix(options->seed, 0));
    tuner->tasks = gt_alloc_array((size_t)shape_count, sizeof *tuner->tasks);
    tuner->task_count = shape_count;
    for (int i = 0; i < shape_count; i++) {
        gt_task *task = &tuner->tasks[i];
        task->winner = task->served_import = task->default_config = GT_NONE;
        task->disqualified = task->failed_probe = task->skipped_probe = GT_NONE;
        for (int j = 0; j < GT_NEIGHBOURS; j++)
            task->neighbours[j] = (gt_ranked){INFINITY, GT_NONE};
    }
    tuner->progress = (gt_tune_progress){.phase = "search", .left_s = -1};
    tuner->first_fraction = tuner->last_s = NAN;
    return tuner;
}

void gt_tuner_free(gt_tuner *tuner)
{
    if (!tuner)
        return;
    for (int i = 0; i < tuner->task_count; i++) {
        gt_ints_free(&tuner->tasks[i].imports);
        gt_ints_free(&tuner->tasks[i].starts);
        gt_ints_free(&tuner->tasks[i].retrying);
        gt_ints_free(&tuner->tasks[i].retried);
        gt_ints_free(&tuner->tasks[i].stalling);
        free(tuner->tasks[i].message);
    }
    free(tuner->tasks);
    gt_ints_free(&tuner->stalling);
    gt_ints_free(&tuner->batch);
    gt_ints_free(&tuner->effort.novelties);
    gt_hash_index_free(&tuner->tried_configs);
    gt_search_free(tuner->search);
    gt_runner_session_free(&tuner->session);
    gt_builds_free(&tuner->builds);
    gt_ledger_free(&tuner->ledger);
    free(tuner);
}

static void add_family(gt_tuner *tuner, int first)
{
    const gt_shape_record *shapes = tuner->ledger.shapes;
    for (int i = first; i < tuner->task_count && tuner->batch.count < GT_MAX_BATCH; i++)
        if (!tuner->tasks[i].done && shapes[i].family == shapes[first].family)
            gt_ints_add(&tuner->batch, i);
}

/* False when no shape is left. */
static bool begin_batch(gt_tuner *tuner)
{
    gt_ints_free(&tuner->batch);
    for (int i = 0; i < tuner->task_count && tuner->batch.count < BATCH_ROOM; i++)
        if (!tuner->tasks[i].done && !gt_ints_has(&tuner->batch, i))
            add_family(tuner, i);
    tuner->surveying = (gt_surveying){0};
    tuner->effort.start_s = tuner->search_s;
    tuner->exploring = (gt_exploring){.cursor = GT_NONE, .trial_shape = GT_NONE};
    tuner->concluding = (gt_concluding){0};
    return tuner->batch.count > 0;
}

static void advance(gt_tuner *tuner)
{
    switch (tuner->phase) {
    case GT_PHASE_BATCH:
        if (begin_batch(tuner)) {
            tuner->phase = GT_PHASE_SURVEY;
        } else {
            tuner->step = (gt_step){.kind = GT_STEP_DONE};
            tuner->posted = true;
        }
        break;
    case GT_PHASE_SURVEY:
        if (gt_survey(tuner)) {
            gt_effort_begin(tuner);
            tuner->phase = GT_PHASE_EXPLORE;
        }
        break;
    case GT_PHASE_EXPLORE:
        if (gt_explore(tuner))
            tuner->phase = GT_PHASE_CONCLUDE;
        break;
    case GT_PHASE_CONCLUDE:
        if (gt_conclude(tuner))
            tuner->phase = GT_PHASE_BATCH;
        break;
    }
}

static void tick(gt_tuner *tuner, double now_s)
{
    double passed_s = isnan(tuner->last_s) ? 0 : fmax(0, now_s - tuner->last_s);
    tuner->active_s += passed_s;
    if (tuner->phase == GT_PHASE_SURVEY || tuner->phase == GT_PHASE_EXPLORE)
        tuner->search_s += passed_s;
    tuner->last_s = now_s;
}

static void update_progress(gt_tuner *tuner)
{
    gt_tune_progress *progress = &tuner->progress;
    double searched = 0;
    if (tuner->phase == GT_PHASE_EXPLORE)
        searched = tuner->batch.count * gt_effort_fraction(tuner);
    else if (tuner->phase == GT_PHASE_CONCLUDE)
        searched = tuner->batch.count - tuner->concluding.cursor;
    double weight = tuner->options.mode == GT_TUNE_SEARCH ? SEARCH_WEIGHT : 0;
    double fraction = (progress->shapes_done + weight * searched) / tuner->task_count;

    progress->phase = tuner->phase == GT_PHASE_CONCLUDE ? "duel" : "search";
    progress->fraction = fmax(progress->fraction, fraction);
    if (isnan(tuner->first_fraction) && tuner->phase >= GT_PHASE_EXPLORE)
        tuner->first_fraction = fraction;
    double gained = progress->fraction - tuner->first_fraction;
    if (gained > 0.03)
        progress->left_s = tuner->active_s * (1 - progress->fraction) / gained;
}

const gt_step *gt_tuner_next(gt_tuner *tuner, double now_s)
{
    tick(tuner, now_s);
    if (tuner->awaiting_reply)
        return &tuner->step;
    tuner->posted = false;
    while (!tuner->posted && !gt_runner_session_step(&tuner->session, &tuner->step))
        advance(tuner);
    tuner->awaiting_reply = !tuner->posted && tuner->step.kind != GT_STEP_WAIT;
    tuner->asked_s = now_s;
    update_progress(tuner);
    return &tuner->step;
}

void gt_tuner_reply(gt_tuner *tuner, const gt_reply *reply, double now_s)
{
    if (!tuner->awaiting_reply)
        return;
    tick(tuner, now_s);
    tuner->awaiting_reply = false;
    gt_runner_session_reply(&tuner->session, &tuner->step, reply, now_s - tuner->asked_s);
}

void gt_tuner_runner_lost(gt_tuner *tuner, double now_s)
{
    tick(tuner, now_s);
    tuner->last_s = NAN;
    tuner->awaiting_reply = false;
    gt_runner_session_runner_lost(&tuner->session);
    if (tuner->phase == GT_PHASE_CONCLUDE) {
        tuner->session.state = GT_ACTION_DONE;
        tuner->concluding.stage = GT_STAGE_CHOOSE;
    }
}

bool gt_tuner_take_compile(gt_tuner *tuner, gt_compile *compile)
{
    return gt_builds_take(&tuner->builds, compile);
}

void gt_tuner_compiled(gt_tuner *tuner, int ticket, gt_why why, const char *message, double now_s)
{
    if (!isnan(tuner->last_s))
        tick(tuner, now_s);
    gt_builds_finish(&tuner->builds, ticket, why, message);
}

gt_tune_progress gt_tuner_progress(const gt_tuner *tuner)
{
    return tuner->progress;
}
