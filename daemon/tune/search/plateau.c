#include "daemon/tune/search/plateau.h"

#include <math.h>
#include <string.h>

/* Two trials whose log times are closer than this count as alike. */
static const double FLAT = 0.01;
/* Wrongly passing over a parameter costs more than a wasted trial, so steep steps count for more.
 */
static const float STEEP_WEIGHT = 4;
static const float SCEPTICISM = 0.5f;
/* The nearest shapes have a say too. */
enum { WITNESS_SHAPES = 3 };
static const float NEIGHBOUR_WEIGHT = 0.5f;

typedef struct {
    const gt_point *point;
    double log_time;
} trial;

static int latest_trials(const gt_ledger *ledger, int shape, trial *trials)
{
    const gt_ints *results = &ledger->shapes[shape].results;
    int count = 0;
    for (int i = results->count - 1; i >= 0 && count < GT_PLATEAU_TRIALS; i--) {
        const gt_result *result = &ledger->results[results->items[i]];
        if (gt_result_timed(result))
            trials[count++] = (trial){&ledger->configs[result->config].point, result->log_time};
    }
    return count;
}

/* A step speaks only for the values at its ends: 16 may equal 32 while 1 is far worse than both. */
static void note_step(gt_plateau *plateau, int param, trial a, trial b, float weight)
{
    bool flat = fabs(a.log_time - b.log_time) < FLAT;
    for (int i = 0; i < plateau->count; i++) {
        int level = plateau->points[i].levels[param];
        gt_slope *slope = &plateau->slopes[i][param];
        if (level == a.point->levels[param] || level == b.point->levels[param])
            *(flat ? &slope->flat : &slope->steep) += weight;
    }
}

void gt_plateau_survey(gt_plateau *plateau, const gt_surrogate *model)
{
    trial trials[GT_PLATEAU_TRIALS];
    plateau->count = latest_trials(model->ledger, model->shapes[0], trials);
    memset(plateau->slopes, 0, sizeof plateau->slopes);
    for (int i = 0; i < plateau->count; i++)
        plateau->points[i] = *trials[i].point;

    for (int slot = 0; slot < model->shape_count && slot < WITNESS_SHAPES; slot++) {
        int count = latest_trials(model->ledger, model->shapes[slot], trials);
        for (int a = 0; a < count; a++) {
            for (int b = 0; b < a; b++) {
                int param = gt_space_only_difference(&model->ledger->space, trials[a].point,
                                                     trials[b].point);
                if (param != GT_NONE)
                    note_step(plateau, param, trials[a], trials[b], slot ? NEIGHBOUR_WEIGHT : 1);
            }
        }
    }
}

double gt_plateau_sameness(const gt_plateau *plateau, const gt_space *space, const gt_point *point)
{
    double most = 0;
    for (int i = 0; i < plateau->count; i++) {
        double chance = 1;
        for (int param = 0; param < space->count && chance > most; param++) {
            gt_slope slope = plateau->slopes[i][param];
            if (point->levels[param] != plateau->points[i].levels[param])
                chance *= slope.flat / (slope.flat + STEEP_WEIGHT * slope.steep + SCEPTICISM);
        }
        most = fmax(most, chance);
    }
    return most;
}
