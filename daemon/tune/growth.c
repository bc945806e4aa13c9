/* Takes the search past the listed values when a shape's best config sits on their edge. */
#include "daemon/tune/state.h"

static void step_past(gt_tuner *tuner, int shape, gt_point point, int param, int direction)
{
    if (!gt_space_widen(&tuner->ledger.space, param, point.levels[param], direction))
        return;
    for (int i = 0; i < tuner->task_count; i++)
        tuner->tasks[i].exhausted = false;
    point.levels[param] = (uint16_t)(point.levels[param] + direction);
    gt_tuner_suggest(tuner, shape, gt_ledger_point(&tuner->ledger, &point));
}

void gt_grow_edges(gt_tuner *tuner, int shape)
{
    const gt_result *best = gt_ledger_best(&tuner->ledger, shape);
    if (!best || !gt_tuner_searches(tuner, shape) || gt_tuner_keeps_to_list(tuner))
        return;
    gt_point point = tuner->ledger.configs[best->config].point;
    for (int param = 0; param < tuner->ledger.space.count; param++) {
        step_past(tuner, shape, point, param, -1);
        step_past(tuner, shape, point, param, 1);
    }
}
