#include "daemon/tune/search/surrogate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/tune/search/linear.h"

/* A focus takes all the shape's own trials that fit, and others up to the smaller figure. */
enum { MAX_OWN_ROWS = 200 };
static const double MAX_MIXED_ROWS = 80;
/* See `irrelevance`: what a doubling between shapes counts for. */
static const double SHAPE_RELEVANCE = 1;

/* See `score`. A shape's knee follows the typical lag at and around that shape. */
static const double KNEE_FADING = 0.9; /* of another shape's say, for each doubling */
static const double ASSUMED_LAG = 0.1;
static const double SMALLEST_LAG = 0.005;
static const double LARGEST_LAG = 0.25;

/* A shape's own surprises outweigh the model's expectation once they are more than this. */
static const double TRUSTED_SURPRISES = 3;
/* Gains are measured in knees, but a knee is itself a guess. So it is drawn towards a usual one. */
static const double USUAL_KNEE = 0.01;
static const double KNEE_TRUST = 0.65;

/* Keeps single precision stable. */
static const double LEAST_NOISE = 0.001;

void gt_surrogate_init(gt_surrogate *model, const gt_ledger *ledger)
{
    model->ledger = ledger;
    gt_covariance_init(&model->covariance, &ledger->space);
}

void gt_surrogate_set_strategy(gt_surrogate *model, const gt_strategy *strategy)
{
    model->strategy = *strategy;
    model->shape_count = 0;
    gt_covariance_expect(&model->covariance, strategy);
}

static double distance_between(const gt_ledger *ledger, int a, int b)
{
    return gt_shape_distance(ledger->space.op, &ledger->shapes[a].shape, &ledger->shapes[b].shape);
}

static void choose_shapes(gt_surrogate *model, int shape)
{
    const gt_ledger *ledger = model->ledger;
    gt_ranked *near = gt_alloc_array((size_t)ledger->shape_count, sizeof *near);
    int count = 0;
    for (int i = 0; i < ledger->shape_count; i++)
        if (i == shape || gt_ledger_best(ledger, i))
            near[count++] = (gt_ranked){i == shape ? -1 : distance_between(ledger, shape, i), i};
    gt_rank(near, count);
    model->shape_count = count < GT_SURROGATE_SHAPES ? count : GT_SURROGATE_SHAPES;
    for (int a = 0; a < model->shape_count; a++) {
        model->shapes[a] = near[a].index;
        for (int b = 0; b <= a; b++)
            model->distances[a][b] = model->distances[b][a] =
                distance_between(ledger, near[a].index, near[b].index);
    }
    free(near);
}

static int slot_of(const gt_surrogate *model, int shape)
{
    for (int slot = 0; slot < model->shape_count; slot++)
        if (model->shapes[slot] == shape)
            return slot;
    return GT_NONE;
}

static void append_row(gt_surrogate *model, int slot, int config)
{
    gt_row *row = &model->rows[model->count];
    row->slot = slot;
    row->config = config;
    gt_covariance_place(&model->covariance, &model->ledger->configs[config].point, &row->place);
    for (int i = 0; i < model->covariance.feature_count; i++)
        model->places.values[i][model->count] = row->place.values[i];
    model->count++;
}

/* Lower is better: near shapes come first, and within one its leaders and then a sample. */
static double irrelevance(const gt_surrogate *model, int slot, int index, const gt_result *best)
{
    const gt_ledger *ledger = model->ledger;
    gt_random dice = {.seed = (uint64_t)ledger->result_count, .drawn = (uint64_t)index};
    double lag = ledger->results[index].log_time - best->log_time;
    double slowness = lag / (lag + ASSUMED_LAG);
    return (slot ? 1 + SHAPE_RELEVANCE * model->distances[0][slot] : 0) +
           slowness * gt_random_unit(&dice);
}

static void choose_rows(gt_surrogate *model)
{
    const gt_ledger *ledger = model->ledger;
    gt_ranked *ranks = gt_alloc_array((size_t)ledger->result_count, sizeof *ranks);
    int count = 0;
    for (int slot = 0; slot < model->shape_count; slot++) {
        const gt_ints *results = &ledger->shapes[model->shapes[slot]].results;
        const gt_result *best = gt_ledger_best(ledger, model->shapes[slot]);
        for (int i = 0; i < results->count; i++) {
            int index = results->items[i];
            if (gt_result_timed(&ledger->results[index]))
                ranks[count++] = (gt_ranked){irrelevance(model, slot, index, best), index};
        }
    }
    gt_rank(ranks, count);
    model->count = 0;
    /* The shape's own trials come last, so that each is a test of what all the others predict. */
    for (int i = count - 1; i >= 0; i--) {
        const gt_result *result = &ledger->results[ranks[i].index];
        int slot = slot_of(model, result->shape);
        if (i < (slot ? MAX_MIXED_ROWS : MAX_OWN_ROWS))
            append_row(model, slot, result->config);
    }
    free(ranks);
}

static gt_comparison against_earlier_rows(const gt_surrogate *model, int index)
{
    const gt_row *row = &model->rows[index];
    return (gt_comparison){&row->place, &model->links[row->slot], &model->places, 0, index + 1};
}

static void factor_row(gt_surrogate *model, int index)
{
    int own = model->rows[index].slot;
    for (int slot = 0; slot < model->shape_count; slot++) {
        gt_links *links = &model->links[slot];
        links->distances[index] = (float)model->distances[slot][own];
        links->same[index] = (float)(slot == own);
        for (int term = 0; term < GT_TERMS; term++)
            links->heights[term][index] = model->heights[slot][own][term];
    }
    float *entries = model->factor + gt_triangle(index);
    gt_comparison comparison = against_earlier_rows(model, index);
    gt_covariance_compare(&model->covariance, &comparison, entries);
    entries[index] += (float)(model->covariance.settings[GT_SET_NOISE] + LEAST_NOISE);
    gt_cholesky_row(model->factor, index);
}

static void factor_all(gt_surrogate *model)
{
    for (int a = 0; a < model->shape_count; a++)
        for (int b = 0; b < model->shape_count; b++)
            for (int term = 0; term < GT_TERMS; term++)
                model->heights[a][b][term] =
                    (float)gt_covariance_height(&model->covariance, term, model->distances[a][b]);
    for (int i = 0; i < model->count; i++)
        factor_row(model, i);
}

/* Each row's log time behind its shape's best; NAN where there is no time. */
static void read_lags(const gt_surrogate *model, double *lags)
{
    const gt_result *bests[GT_SURROGATE_SHAPES] = {0};
    for (int slot = 0; slot < model->shape_count; slot++)
        bests[slot] = gt_ledger_best(model->ledger, model->shapes[slot]);
    for (int i = 0; i < model->count; i++) {
        const gt_row *row = &model->rows[i];
        const gt_result *best = bests[row->slot];
        const gt_result *result =
            gt_ledger_find(model->ledger, model->shapes[row->slot], row->config);
        lags[i] = best && gt_result_timed(result) ? result->log_time - best->log_time : NAN;
    }
}

static void choose_knees(gt_surrogate *model, const double *lags)
{
    double sums[GT_SURROGATE_SHAPES] = {0};
    int counts[GT_SURROGATE_SHAPES] = {0};
    for (int i = 0; i < model->count; i++) {
        if (lags[i] > 0) {
            sums[model->rows[i].slot] += log(fmin(lags[i], LARGEST_LAG) + SMALLEST_LAG);
            counts[model->rows[i].slot]++;
        }
    }
    for (int a = 0; a < model->shape_count; a++) {
        double sum = log(ASSUMED_LAG);
        double weight = 1;
        for (int b = 0; b < model->shape_count; b++) {
            double say = exp(-KNEE_FADING * model->distances[a][b]);
            sum += say * sums[b];
            weight += say * counts[b];
        }
        model->knees[a] = exp(sum / weight) * model->strategy.knee;
    }
}

/* What is modelled: a lag, linear up to the knee and logarithmic beyond. That keeps the leaders
 * apart beside configs that are ten times slower, and puts steep and flat shapes on one scale. */
static double score(const gt_surrogate *model, int row, double lag)
{
    return log1p(lag / model->knees[model->rows[row].slot]);
}

/* Turns the lags into scores about 0, and sets the scale and the target to match. */
static void standardise(gt_surrogate *model, double *values)
{
    double sum = 0;
    double squares = 0;
    int count = 0;
    for (int i = 0; i < model->count; i++) {
        values[i] = score(model, i, values[i]);
        if (!isnan(values[i])) {
            sum += values[i];
            squares += values[i] * values[i];
            count++;
        }
    }
    double mean = sum / fmax(count, 1);
    /* One imagined trial keeps the first few from setting a scale of nothing. */
    model->scale = sqrt((squares - count * mean * mean + 0.5) / (count + 1));
    model->target = -mean / model->scale - model->strategy.pessimism;
    for (int i = 0; i < model->count; i++)
        values[i] = values[i] / model->scale + model->target;
}

/* By how much the shape's own trials have missed their predictions, over what was expected. */
static double measure_ruggedness(const gt_surrogate *model, const double *values)
{
    double squares = TRUSTED_SURPRISES;
    double count = TRUSTED_SURPRISES;
    for (int i = 0; i < model->count; i++) {
        if (model->rows[i].slot == 0 && !isnan(values[i])) {
            squares += model->whitened[i] * model->whitened[i];
            count++;
        }
    }
    return pow(squares / count, model->strategy.calibration / 2);
}

void gt_surrogate_update(gt_surrogate *model)
{
    double values[GT_MAX_ROWS] = {0};
    read_lags(model, values);
    choose_knees(model, values);
    standardise(model, values);
    for (int i = 0; i < model->count; i++) {
        const float *row = model->factor + gt_triangle(i);
        double surprise = values[i] - gt_dot(row, model->whitened, i);
        model->whitened[i] = isnan(values[i]) ? 0 : (float)surprise / row[i];
    }
    model->worth = model->scale * USUAL_KNEE * pow(model->knees[0] / USUAL_KNEE, KNEE_TRUST);
    model->ruggedness = measure_ruggedness(model, values);
}

/* One step towards the settings under which the trials are likeliest. */
static void learn(gt_surrogate *model)
{
    int count = model->count;
    float *inverse = gt_alloc_array(gt_triangle(count), sizeof *inverse);
    gt_cholesky_invert(model->factor, count, inverse);
    float weights[GT_MAX_ROWS];
    memcpy(weights, model->whitened, sizeof weights);
    gt_solve_upper(model->factor, weights, count);
    double slopes[GT_MAX_SETTINGS] = {0};
    for (int i = 0; i < count; i++) {
        float *factors = inverse + gt_triangle(i);
        for (int j = 0; j <= i; j++)
            factors[j] = weights[i] * weights[j] - factors[j];
        factors[i] /= 2; /* the others stand for their mirror images too */
        gt_comparison comparison = against_earlier_rows(model, i);
        gt_covariance_slopes(&model->covariance, &comparison, factors, slopes);
        slopes[GT_SET_NOISE] += factors[i] * model->covariance.settings[GT_SET_NOISE];
    }
    free(inverse);
    gt_covariance_climb(&model->covariance, slopes);
}

void gt_surrogate_focus(gt_surrogate *model, int shape, int fit_steps)
{
    choose_shapes(model, shape);
    choose_rows(model);
    factor_all(model);
    for (int i = 0; i < fit_steps; i++) {
        gt_surrogate_update(model);
        learn(model);
        factor_all(model);
    }
}

bool gt_surrogate_add(gt_surrogate *model, int shape, int config)
{
    int slot = slot_of(model, shape);
    if (slot == GT_NONE)
        return true;
    for (int i = 0; i < model->count; i++)
        if (model->rows[i].slot == slot && model->rows[i].config == config)
            return true;
    if (model->count == GT_MAX_ROWS)
        return false;
    append_row(model, slot, config);
    factor_row(model, model->count - 1);
    return true;
}

void gt_forecast_start(const gt_surrogate *model, const gt_point *point, gt_forecast *forecast)
{
    gt_covariance_place(&model->covariance, point, &forecast->place);
    forecast->solved = 0;
    forecast->variance = gt_covariance_variance(&model->covariance);
}

static void extend_forecast(const gt_surrogate *model, gt_forecast *forecast)
{
    int first = forecast->solved;
    float *solution = forecast->solution;
    gt_comparison comparison = {&forecast->place, &model->links[0], &model->places, first,
                                model->count};
    gt_covariance_compare(&model->covariance, &comparison, solution);
    gt_solve_lower(model->factor, solution, first, model->count);
    forecast->variance -= gt_dot(solution + first, solution + first, model->count - first);
    forecast->solved = model->count;
}

/* The mean of a normal variable, counting negative values as 0. */
static double expected_excess(double mean, double sigma)
{
    double z = mean / sigma;
    return mean * erfc(-z / M_SQRT2) / 2 + sigma * exp(-z * z / 2) / sqrt(2 * M_PI);
}

double gt_forecast_gain(const gt_surrogate *model, gt_forecast *forecast, double extra_variance)
{
    if (forecast->solved < model->count)
        extend_forecast(model, forecast);
    double lead = model->target - gt_dot(forecast->solution, model->whitened, model->count);
    double noise = model->covariance.settings[GT_SET_NOISE];
    double variance = fmax(forecast->variance, 0) + noise + extra_variance;
    double sigma = model->ruggedness * sqrt(variance);
    return expected_excess(lead, sigma) * model->worth;
}
