#include "daemon/queue/part.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/base/util.h"

/* A split costs a new start of the runner, and the work on the current duel. */
static const double LEAST_LEFT_S = 2;
static const double LEAST_LEFT_STARTUPS = 6;

static int64_t unallotted_trials(const gt_job *job)
{
    int64_t left = job->options.trials - job->progress.trials;
    for (const gt_part *part = LIST_FIRST(&job->parts); part; part = LIST_NEXT(part, link))
        left -= part->allowance;
    return left > 0 ? left : 0;
}

gt_part *gt_part_new(gt_job *job, gt_device_set devices, int ways)
{
    int open = gt_job_count_shapes(job, GT_SHAPE_OPEN);
    int count = (open + ways - 1) / ways;
    gt_part *part = gt_alloc(sizeof *part);
    *part = (gt_part){.job = job,
                      .devices = devices,
                      .shapes = gt_alloc((size_t)(count + 1) * sizeof(int)),
                      .allowance = open ? unallotted_trials(job) * count / open : 0,
                      .left_s = -1,
                      .started_at = gt_now()};
    for (int i = 0; part->shape_count < count; i++) {
        if (job->shape_states[i] != GT_SHAPE_OPEN)
            continue;
        job->shape_states[i] = GT_SHAPE_TAKEN;
        part->shapes[part->shape_count++] = i;
    }
    if (LIST_EMPTY(&job->parts))
        job->running_since = gt_now();
    LIST_INSERT_HEAD(&job->parts, part, link);
    return part;
}

static void finish_shape(gt_part *part, int shape)
{
    part->job->shape_states[part->shapes[shape]] = GT_SHAPE_DONE;
    part->job->progress.shapes_done++;
    part->shapes_done++;
}

void gt_part_free(gt_part *part, bool complete)
{
    gt_job *job = part->job;
    for (int i = 0; i < part->shape_count; i++) {
        gt_shape_state *state = &job->shape_states[part->shapes[i]];
        if (*state == GT_SHAPE_TAKEN && complete)
            finish_shape(part, i);
        else if (*state == GT_SHAPE_TAKEN)
            *state = GT_SHAPE_OPEN;
    }
    double elapsed_s = gt_job_elapsed_s(job);
    LIST_REMOVE(part, link);
    if (LIST_EMPTY(&job->parts))
        job->earlier_runs_s = elapsed_s;
    free(part->shapes);
    free(part);
}

static void sum_up(gt_job *job)
{
    double shapes = job->progress.shapes_done;
    job->progress.left_s = -1;
    for (const gt_part *part = LIST_FIRST(&job->parts); part; part = LIST_NEXT(part, link)) {
        shapes += fmax(part->fraction * part->shape_count - part->shapes_done, 0);
        job->progress.left_s = fmax(job->progress.left_s, part->left_s);
    }
    job->progress.fraction = fmax(job->progress.fraction, fmin(shapes / job->shape_count, 1));
    job->progressed = true;
}

void gt_part_advance(gt_part *part, const gt_findings *findings, const gt_tune_progress *progress)
{
    gt_job *job = part->job;
    for (int i = 0; i < findings->trial_count; i++) {
        bool counts = findings->trials[i].why != GT_WHY_INVALID;
        job->progress.trials += counts;
        part->allowance -= counts && part->allowance > 0;
    }
    part->fraction = progress->fraction;
    part->left_s = progress->left_s;
    sum_up(job);
}

void gt_part_count_stored(gt_part *part, const gt_findings *stored)
{
    for (int i = 0; i < stored->verdict_count; i++) {
        finish_shape(part, stored->verdicts[i].shape);
        part->job->progress.shapes_failed += stored->verdicts[i].outcome == GT_OUTCOME_FAILED;
    }
    sum_up(part->job);
}

gt_part *gt_part_to_split(const gt_job *job)
{
    /* With a budget it would end no sooner, and with a seed it would not be repeatable. */
    if (job->options.budget_s > 0 || job->options.seed >= 0)
        return NULL;
    gt_part *slowest = NULL;
    for (gt_part *part = LIST_FIRST(&job->parts); part; part = LIST_NEXT(part, link)) {
        if (part->stopping)
            return NULL;
        if (part->shape_count - part->shapes_done >= 2 &&
            part->left_s > fmax(LEAST_LEFT_S, LEAST_LEFT_STARTUPS * part->startup_s) &&
            (!slowest || part->left_s > slowest->left_s))
            slowest = part;
    }
    return slowest;
}
