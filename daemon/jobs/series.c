#include "daemon/jobs/series.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/store/jobs.h"
#include "daemon/store/timings.h"
#include "schema/util/text.h"

/* The upper quartile of a normal step is 1.15 deviations, so this makes three. */
static const double DRIFT_TO_NOISE = 2.6;

/* Over the shapes that have an earlier time of one kind. */
typedef struct {
    int shared;
    double log_now;
    double log_before;
    double squared_noise;
} totals;

typedef struct {
    const cJSON *summary;
    cJSON **results; /* by shape index */
    int shape_count;
    cJSON *list;
    cJSON *series; /* the last in the list */
    int shapes;    /* these four are of that series */
    double log_sum;
    totals by_run;
    totals by_duel;
    double *drifts;       /* by shape index; 0 if unknown */
    cJSON *series_drifts; /* by dtype */
} comparison;

/* How far a median may be off, relative to it; NAN if that is unknown. Conditions differ between
 * runs, which more samples do not cure, so it is never less than the spread of single samples. */
static double uncertainty(const gt_timing_figures *timing)
{
    return timing->spread < 0 ? NAN : timing->spread * fmax(1, 5 / sqrt(timing->sample_count));
}

static void put_change(cJSON *object, double ratio, double noise, double drift)
{
    gt_put_figure(object, "change", ratio - 1, isfinite(ratio));
    gt_put_figure(object, "noise", fmax(noise, DRIFT_TO_NOISE * drift), isfinite(noise));
}

/* A geomean never mixes the two kinds. */
static void put_totals(const comparison *state, const char *dtype)
{
    cJSON *series = state->series;
    const totals *sums = state->by_run.shared ? &state->by_run : &state->by_duel;
    double shared = sums->shared ? (double)sums->shared : NAN;
    gt_put_int(series, "shapes", state->shapes);
    gt_put_positive(series, "geomean_us", exp(state->log_sum / state->shapes));
    gt_put_text(series, "compared_with",
                state->by_run.shared ? "run"
                : sums->shared       ? "duel"
                                     : NULL);
    gt_put_int(series, "shared_shapes", sums->shared);
    gt_put_figure(series, "shared_before_us", exp(sums->log_before / shared), sums->shared > 0);
    gt_put_figure(series, "shared_now_us", exp(sums->log_now / shared), sums->shared > 0);
    put_change(series, exp((sums->log_now - sums->log_before) / shared),
               sqrt(sums->squared_noise) / shared, gt_json_number(state->series_drifts, dtype, 0));
}

static void begin_series(comparison *state, const cJSON *result)
{
    cJSON *series = state->series = cJSON_CreateObject();
    state->shapes = 0;
    state->log_sum = 0;
    state->by_run = state->by_duel = (totals){0};
    cJSON_AddItemToArray(state->list, series);
    gt_put_text(series, "op", gt_json_text(state->summary, "op", NULL));
    gt_put_text(series, "dtype", gt_json_text(result, "dtype", NULL));
    gt_put_text(series, "regime", gt_json_text(result, "regime", NULL));
    gt_put_text(series, "target", gt_json_text(state->summary, "target", NULL));
    gt_put_positive(series, "baseline_job", 0);
    gt_put_text(series, "baseline_tag", NULL);
}

static void compare_shape(comparison *state, const gt_timing_pair *pair, cJSON *result)
{
    double noise = sqrt(pow(uncertainty(&pair->now), 2) + pow(uncertainty(&pair->before), 2));
    gt_put_positive(result, "before_us", pair->before.median_us);
    gt_put_text(result, "compared_with", pair->baseline_job ? "run" : "duel");
    put_change(result, pair->now.median_us / pair->before.median_us, noise,
               state->drifts[pair->shape_index]);
    if (pair->baseline_job) {
        gt_put_int(state->series, "baseline_job", pair->baseline_job);
        gt_put_text(state->series, "baseline_tag", pair->baseline_tag);
    }
    totals *sums = pair->baseline_job ? &state->by_run : &state->by_duel;
    sums->shared++;
    sums->log_now += log(pair->now.median_us);
    sums->log_before += log(pair->before.median_us);
    sums->squared_noise += noise * noise;
}

static void take_drift(void *context, const char *dtype, int shape_index, double step)
{
    comparison *state = context;
    if (shape_index == GT_WHOLE_SERIES)
        cJSON_AddNumberToObject(state->series_drifts, dtype, step);
    else if (shape_index < state->shape_count)
        state->drifts[shape_index] = step;
}

static bool take_pair(void *context, const gt_timing_pair *pair)
{
    comparison *state = context;
    cJSON *result =
        pair->shape_index < state->shape_count ? state->results[pair->shape_index] : NULL;
    if (!result)
        return true;
    if (!state->series || strcmp(gt_json_text(state->series, "dtype", ""), pair->dtype) != 0)
        begin_series(state, result);
    state->shapes++;
    state->log_sum += log(pair->now.median_us);
    gt_put_text(result, "compared_with", NULL);
    if (pair->before.median_us > 0)
        compare_shape(state, pair, result);
    else
        put_change(result, NAN, NAN, 0);
    put_totals(state, pair->dtype);
    return true;
}

static bool keep_result(void *context, int index, const char *text)
{
    comparison *state = context;
    if (index >= 0 && index < state->shape_count)
        state->results[index] = gt_parse_stored(text);
    return true;
}

static void put_uuid(cJSON *summary)
{
    unsigned char bytes[16] = {0};
    char text[40] = "";
    bool drawn = uv_random(NULL, NULL, bytes, sizeof bytes, 0, NULL) == 0;
    bytes[6] = (bytes[6] & 0x0f) | 0x40; /* version 4, variant 1 */
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    for (int i = 0; drawn && i < 16; i++)
        gt_append(text, sizeof text, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
                  bytes[i]);
    gt_put_text(summary, "run_uuid", text);
}

bool gt_series_compare(gt_store *store, int64_t job, cJSON *summary, gt_error *error)
{
    int64_t count = 0;
    gt_json_int(gt_json_get(summary, "shapes_total"), &count);
    comparison state = {.summary = summary,
                        .results = gt_alloc((size_t)(count + 1) * sizeof(cJSON *)),
                        .shape_count = (int)count,
                        .drifts = gt_alloc((size_t)(count + 1) * sizeof(double)),
                        .series_drifts = cJSON_CreateObject(),
                        .list = cJSON_AddArrayToObject(summary, "series")};
    put_uuid(summary);
    bool ok = gt_store_job_results(store, job, keep_result, &state, error) &&
              gt_store_timing_drift(store, job, take_drift, &state, error) &&
              gt_store_timing_pairs(store, job, gt_json_text(summary, "baseline", ""), take_pair,
                                    &state, error);
    for (int i = 0; i < state.shape_count; i++) {
        char *text = state.results[i] ? gt_print_json(state.results[i]) : NULL;
        ok = ok && (!text || gt_store_set_job_result(store, job, i, text, error));
        free(text);
    }
    free(state.results);
    free(state.drifts);
    cJSON_Delete(state.series_drifts);
    return ok;
}
