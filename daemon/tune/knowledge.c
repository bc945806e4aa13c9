/* Takes in what the store knows before a job starts. */
#include "daemon/tune/tuner.h"

#include <math.h>

#include "daemon/tune/state.h"

enum { MAX_HISTORY_RESULTS = 20000, MAX_HISTORY_SHAPES = 1024 };

static bool believable(gt_why why, double median_us)
{
    return why || (isfinite(median_us) && median_us > 0);
}

void gt_tuner_know_winner(gt_tuner *tuner, int shape, const gt_config *config, bool pinned)
{
    tuner->tasks[shape].winner = gt_ledger_config(&tuner->ledger, config);
    tuner->tasks[shape].pinned = pinned;
}

void gt_tuner_know_import(gt_tuner *tuner, int shape, const gt_config *config)
{
    gt_ints_add(&tuner->tasks[shape].imports, gt_ledger_config(&tuner->ledger, config));
}

void gt_tuner_know_served_import(gt_tuner *tuner, int shape, const gt_config *config)
{
    tuner->tasks[shape].served_import = gt_ledger_config(&tuner->ledger, config);
    gt_tuner_know_import(tuner, shape, config);
}

void gt_tuner_know_proposal(gt_tuner *tuner, const gt_config *config, gt_proposal proposal)
{
    tuner->proposal = proposal;
    tuner->proposed = gt_ledger_config(&tuner->ledger, config);
}

void gt_tuner_know_neighbour(gt_tuner *tuner, const gt_shape *shape, const gt_config *config)
{
    gt_ledger *ledger = &tuner->ledger;
    for (int i = 0; i < tuner->task_count; i++) {
        gt_ranked *nearest = tuner->tasks[i].neighbours;
        gt_ranked *farthest = &nearest[GT_NEIGHBOURS - 1];
        double distance = gt_shape_distance(ledger->space.op, shape, &ledger->shapes[i].shape);
        if (distance < farthest->key) {
            *farthest = (gt_ranked){distance, gt_ledger_config(ledger, config)};
            gt_rank(nearest, GT_NEIGHBOURS);
        }
    }
}

void gt_tuner_know_history(gt_tuner *tuner, const gt_shape *shape, const gt_config *config,
                           gt_why why, double median_us)
{
    gt_ledger *ledger = &tuner->ledger;
    if (!believable(why, median_us) || ledger->result_count >= MAX_HISTORY_RESULTS ||
        ledger->shape_count - ledger->job_shape_count >= MAX_HISTORY_SHAPES)
        return;
    int shape_index = gt_ledger_shape(ledger, shape);
    int config_index = gt_ledger_config(ledger, config);
    if (!gt_ledger_tried(ledger, shape_index, config_index))
        gt_ledger_record(ledger, shape_index, config_index, why, why ? 0 : log(median_us));
}

void gt_tuner_know_trial(gt_tuner *tuner, int shape, const gt_config *config, gt_why why,
                         double median_us)
{
    int index = gt_ledger_config(&tuner->ledger, config);
    if (!believable(why, median_us) || gt_ledger_tried(&tuner->ledger, shape, index))
        return;
    gt_tuner_count_trial(tuner, shape, index, why, why ? 0 : log(median_us));
    if (!why)
        gt_builds_prove(&tuner->builds, shape, index);
}

void gt_tuner_know_done(gt_tuner *tuner, int shape)
{
    tuner->progress.shapes_done += !tuner->tasks[shape].done;
    tuner->tasks[shape].done = true;
}
