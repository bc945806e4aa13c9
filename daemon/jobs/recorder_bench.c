/* Stores what a bench measured. */
#include "daemon/jobs/recorder.h"

#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/store/timings.h"
#include "schema/ops/axis.h"
#include "schema/ops/manifest_fields.h"
#include "schema/util/text.h"

/* The values of all axes that name a dtype or a quantisation, such as "bf16" or "fp8_e4m3-none". */
static void name_dtype(const gt_op *op, const gt_shape *shape, char out[GT_LABEL_SIZE])
{
    out[0] = '\0';
    for (const gt_axis *axis = op->axes; axis < op->axes + op->axis_count; axis++) {
        const gt_value *value = gt_fields_get(shape, axis->name);
        if (value && value->kind == GT_TEXT && !gt_axis_hidden(axis, shape) &&
            (strstr(axis->name, "dtype") || strstr(axis->name, "quant")))
            gt_append(out, GT_LABEL_SIZE, "%s%s", out[0] ? "-" : "", value->text);
    }
}

static void put_figures(cJSON *result, const gt_verdict *verdict)
{
    const gt_timing *timing = &verdict->incumbent_timing;
    gt_put_positive(result, "before_us", 0); /* until the run is compared with its baseline */
    gt_put_positive(result, "gain", 0);
    gt_put_positive(result, "time_us", timing->median_us);
    gt_put_positive(result, "tflops", verdict->flops / timing->median_us / 1e6);
    gt_put_positive(result, "gbps", verdict->bytes / timing->median_us / 1e3);
    gt_put_figure(result, "cv", timing->variation, timing->variation >= 0);
    gt_put_figure(result, "spread", timing->spread, timing->spread >= 0);
    gt_put_int(result, "samples", timing->count);
    gt_put_positive(result, "clock_mhz", timing->clock_mhz);
    gt_put_positive(result, "temperature_c", timing->temperature_c);
}

bool gt_recorder_add_timing(const gt_recorder *recorder, const gt_verdict *verdict, cJSON *result,
                            gt_error *error)
{
    const gt_timing *timing = &verdict->incumbent_timing;
    const gt_op *op = recorder->entry->op;
    char dtype[GT_LABEL_SIZE];
    name_dtype(op, &recorder->shapes[verdict->shape], dtype);
    gt_put_text(result, "outcome", "timed");
    gt_put_text(result, "origin", recorder->per_shape[verdict->shape].origin);
    gt_put_text(result, "dtype", dtype);
    gt_put_text(result, "regime", gt_regime_words[op->regime]);
    gt_put_text(result, "kernel", recorder->hello.kernel);
    gt_put_text(result, "toolchain", recorder->hello.toolchain);
    put_figures(result, verdict);
    gt_stored_timing row = {.job = recorder->job,
                            .shape_index = recorder->indices[verdict->shape],
                            .key = gt_recorder_key(recorder, verdict->shape),
                            .env = gt_recorder_env(recorder),
                            .config = &verdict->incumbent,
                            .dtype = dtype,
                            .tag = recorder->options.tag,
                            .figures = {timing->count, timing->median_us, timing->spread},
                            .clock_mhz = timing->clock_mhz,
                            .temperature_c = timing->temperature_c};
    return gt_store_add_timing(recorder->node->store, &row, error);
}
