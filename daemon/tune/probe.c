/* A winner also serves bucket values that it was not tuned for. Before a config is promoted, it is
 * checked where tiled kernels tend to break: at the smallest value and at an odd one. It may also
 * be timed on each side of its own; see flanks.h. */
#include "daemon/tune/state.h"

/* More than one tile of any usual size, yet quick to prepare. */
enum { LARGEST_ODD_PROBE = 333 };

static int64_t bucket_value(const gt_tuner *tuner, int shape, const gt_axis *axis)
{
    return gt_fields_int(&tuner->ledger.shapes[shape].shape, axis->name, 0);
}

static bool related(const gt_tuner *tuner, int a, int b)
{
    return tuner->ledger.shapes[a].family == tuner->ledger.shapes[b].family;
}

static bool axis_takes(const gt_axis *axis, int64_t value)
{
    for (int i = 0; i < axis->value_count; i++)
        if (axis->values[i].number == value)
            return true;
    return !axis->value_count && value >= axis->min && value <= axis->max;
}

/* These two give 0 if the axis has no such value. */
static int64_t smallest_value(const gt_axis *axis)
{
    int64_t smallest = axis->value_count ? INT64_MAX : axis->min;
    for (int i = 0; i < axis->value_count; i++)
        if (axis->values[i].number < smallest)
            smallest = axis->values[i].number;
    return axis_takes(axis, 1) ? 1 : smallest;
}

/* The same for a whole table, so that each config is checked once, and within the table's range
 * if possible. */
static int64_t odd_value(const gt_tuner *tuner, int shape, const gt_axis *axis)
{
    int64_t largest = 0;
    for (int i = 0; i < tuner->task_count; i++)
        if (related(tuner, i, shape) && bucket_value(tuner, i, axis) > largest)
            largest = bucket_value(tuner, i, axis);
    int64_t odd = 0;
    for (int64_t value = 3; value <= LARGEST_ODD_PROBE; value += 2)
        if (axis_takes(axis, value) && (!odd || value <= largest))
            odd = value;
    return odd;
}

/* `gap`, which is 0 at first, or the distance to `value` if that is less and in `direction`. */
static int64_t narrowed(int64_t gap, int64_t own, int64_t value, int direction)
{
    int64_t distance = direction * (value - own);
    return distance > 0 && (!gap || distance < gap) ? distance : gap;
}

/* The middle of the values that a winner serves on one side; 0 if there are none, or no end. */
static int64_t flank_value(const gt_tuner *tuner, int shape, const gt_axis *axis, int direction)
{
    int64_t own = bucket_value(tuner, shape, axis);
    int64_t gap = 0;
    for (int i = 0; i < axis->sweep_count; i++)
        gap = narrowed(gap, own, axis->sweep[i], direction);
    for (int i = 0; i < tuner->task_count; i++)
        if (related(tuner, i, shape))
            gap = narrowed(gap, own, bucket_value(tuner, i, axis), direction);
    int64_t value = own + direction * (gap / 4);
    return axis->match == GT_MATCH_NEAREST && value != own && axis_takes(axis, value) ? value : 0;
}

static int64_t probe_value(const gt_tuner *tuner, int shape, const gt_axis *axis, gt_probe probe)
{
    if (gt_probe_is_flank(probe))
        return flank_value(tuner, shape, axis, probe == GT_PROBE_BELOW ? -1 : 1);
    return probe == GT_PROBE_ODD ? odd_value(tuner, shape, axis) : smallest_value(axis);
}

bool gt_probe_is_flank(gt_probe probe)
{
    return probe == GT_PROBE_BELOW || probe == GT_PROBE_ABOVE;
}

static bool passed_at(const gt_tuner *tuner, int shape, int config, const gt_shape *probe)
{
    for (int i = 0; i < tuner->task_count; i++)
        if (related(tuner, i, shape) && gt_fields_equal(&tuner->ledger.shapes[i].shape, probe))
            return gt_result_timed(gt_ledger_find(&tuner->ledger, i, config));
    return false;
}

int gt_probe_shape(gt_tuner *tuner, int shape, int config, gt_probe probe)
{
    const gt_op *op = tuner->ledger.space.op;
    if (op->bucket_axis < 0)
        return GT_NONE;
    const gt_axis *axis = &op->axes[op->bucket_axis];
    int64_t value = probe_value(tuner, shape, axis, probe);
    gt_shape other = tuner->ledger.shapes[shape].shape;
    gt_fields_set(&other, axis->name, gt_value_int(value), NULL);
    if (value && gt_probe_is_flank(probe))
        return gt_ledger_shape(&tuner->ledger, &other);
    if (!value || passed_at(tuner, shape, config, &other))
        return GT_NONE;
    int index = gt_ledger_shape(&tuner->ledger, &other);
    const gt_result *result = gt_ledger_find(&tuner->ledger, index, config);
    return result && result->checked_by ? GT_NONE : index;
}
