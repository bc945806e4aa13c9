#include "daemon/tune/search/covariance.h"

#include <math.h>
#include <string.h>

#include "daemon/tune/core/containers.h"
#include "daemon/tune/search/linear.h"

/* What is expected before any trial, beside the strategy's part. Scores have a variance of about 1.
 */
static const double IDENTITY_WEIGHT = 0.06; /* of a parameter that also has a size */
static const double ALIGNMENT_WEIGHT = 0.2;
static const double NOISE = 0.01;
static const double OFFSET = 0.01;
static const double TREND_HEIGHT = 0.4;
static const double LOCAL_HEIGHT = 0.35;
static const double TREND_SHARPNESS = 0.35;
static const double RESIDUAL_SHARPNESS = 3.5;
static const double TREND_FADING = 0.3;
static const double LOCAL_FADING = 0.35;
static const double RESIDUAL_FADING = 0.7;

/* A parameter that has not mattered so far may yet, so its weights fall only this far in log. */
static const double DEEPEST_FALL = 1.2;
/* The precision of the prior on each setting's logarithm. */
static const double PRIOR_PULL = 1.2;
static const double SHORTEST_STRIDE = 0.05;
static const double LONGEST_STRIDE = 0.4;

static int64_t number_at(const gt_ladder *ladder, int level)
{
    return ladder->values[level].number;
}

static int trailing_zeros(int64_t number)
{
    int zeros = 0;
    for (; number && number % 2 == 0; number /= 2)
        zeros++;
    return zeros;
}

/* Hardware favours powers of two, so in a list like 16, 32, 48, 64 that is a trait of its own. */
static bool alignment_varies(const gt_ladder *ladder)
{
    int falls = 0;
    for (int level = ladder->first_listed; level < ladder->last_listed; level++)
        falls +=
            trailing_zeros(number_at(ladder, level + 1)) < trailing_zeros(number_at(ladder, level));
    return falls > 1;
}

static void add_feature(gt_covariance *covariance, gt_feature_kind kind, int param, double weight)
{
    covariance->expected[GT_SET_WEIGHT + covariance->feature_count] = log(weight);
    covariance->features[covariance->feature_count++] = (gt_feature){kind, param};
}

static void add_features(gt_covariance *covariance, int param, const gt_strategy *strategy)
{
    const gt_ladder *ladder = &covariance->space->ladders[param];
    bool sized = ladder->ordered && ladder->count > 2;
    if (ladder->count > 1)
        add_feature(covariance, GT_FEATURE_IDENTITY, param,
                    sized ? IDENTITY_WEIGHT : strategy->choice_weight);
    if (sized)
        add_feature(covariance, GT_FEATURE_SIZE, param, strategy->size_weight);
    if (sized && alignment_varies(ladder))
        add_feature(covariance, GT_FEATURE_ALIGNMENT, param, ALIGNMENT_WEIGHT);
}

static void expect_term(gt_covariance *covariance, int term, double height, double sharpness,
                        double fading)
{
    covariance->expected[GT_SET_HEIGHT + term] = log(height / covariance->space->group_count);
    covariance->expected[GT_SET_SHARPNESS + term] = log(sharpness);
    covariance->expected[GT_SET_FADING + term] = log(fading);
}

static void apply_fit(gt_covariance *covariance)
{
    for (int i = 0; i < covariance->setting_count; i++)
        covariance->settings[i] = exp(covariance->expected[i] + covariance->learned[i]);
}

void gt_covariance_expect(gt_covariance *covariance, const gt_strategy *strategy)
{
    covariance->feature_count = 0;
    for (int param = 0; param < covariance->space->count; param++)
        add_features(covariance, param, strategy);
    covariance->setting_count = GT_SET_WEIGHT + covariance->feature_count;
    covariance->expected[GT_SET_NOISE] = log(NOISE);
    covariance->expected[GT_SET_OFFSET] = log(OFFSET);
    expect_term(covariance, 0, TREND_HEIGHT, TREND_SHARPNESS, TREND_FADING);
    expect_term(covariance, 1, LOCAL_HEIGHT, 1, LOCAL_FADING);
    expect_term(covariance, 2, strategy->residual_height, RESIDUAL_SHARPNESS, RESIDUAL_FADING);
    apply_fit(covariance);
}

void gt_covariance_init(gt_covariance *covariance, const gt_space *space)
{
    *covariance = (gt_covariance){.space = space};
    for (int i = 0; i < GT_MAX_SETTINGS; i++)
        covariance->strides[i] = LONGEST_STRIDE;
}

/* 0 at the first listed value and 1 at the last, by rank and by ratio alike. */
static double size_of(const gt_ladder *ladder, int level)
{
    double by_rank =
        (level - ladder->first_listed) / fmax(1, ladder->last_listed - ladder->first_listed);
    double low = (double)number_at(ladder, ladder->first_listed);
    double high = (double)number_at(ladder, ladder->last_listed);
    if (number_at(ladder, 0) <= 0 || high <= low)
        return by_rank;
    double by_log = log((double)number_at(ladder, level) / low) / log(high / low);
    return (by_log + by_rank) / 2;
}

void gt_covariance_place(const gt_covariance *covariance, const gt_point *point,
                         gt_feature_vector *place)
{
    for (int i = 0; i < covariance->feature_count; i++) {
        const gt_feature *feature = &covariance->features[i];
        const gt_ladder *ladder = &covariance->space->ladders[feature->param];
        int level = point->levels[feature->param];
        double value = level;
        if (feature->kind == GT_FEATURE_SIZE)
            value = size_of(ladder, level);
        else if (feature->kind == GT_FEATURE_ALIGNMENT)
            value = trailing_zeros(number_at(ladder, level)) / 4.0;
        place->values[i] = (float)value;
    }
}

double gt_covariance_height(const gt_covariance *covariance, int term, double distance)
{
    const double *settings = covariance->settings;
    return settings[GT_SET_HEIGHT + term] * exp(-settings[GT_SET_FADING + term] * distance);
}

double gt_covariance_variance(const gt_covariance *covariance)
{
    double sum = covariance->settings[GT_SET_OFFSET];
    for (int term = 0; term < GT_TERMS; term++)
        sum += covariance->space->group_count * covariance->settings[GT_SET_HEIGHT + term];
    return sum;
}

static void add_gaps(const gt_covariance *covariance, const gt_comparison *comparison, int feature,
                     float *restrict gaps)
{
    float weight = (float)covariance->settings[GT_SET_WEIGHT + feature];
    float own = comparison->place->values[feature];
    const float *others = comparison->rows->values[feature];
    int end = comparison->end;
    if (covariance->features[feature].kind == GT_FEATURE_IDENTITY)
        for (int row = comparison->first; row < end; row++)
            gaps[row] += own == others[row] ? 0 : weight;
    else
        for (int row = comparison->first; row < end; row++)
            gaps[row] += weight * (own - others[row]) * (own - others[row]);
}

static bool acts_in(const gt_covariance *covariance, int feature, int group)
{
    return gt_space_in_group(covariance->space, covariance->features[feature].param, group);
}

static void group_gaps(const gt_covariance *covariance, const gt_comparison *comparison, int group,
                       float *gaps)
{
    for (int row = comparison->first; row < comparison->end; row++)
        gaps[row] = 0;
    for (int feature = 0; feature < covariance->feature_count; feature++)
        if (acts_in(covariance, feature, group))
            add_gaps(covariance, comparison, feature, gaps);
}

/* Likeness is the square of this: a rational quadratic kernel. */
static float nearness(float gap)
{
    return 1 / (1 + gap / 2);
}

void gt_covariance_compare(const gt_covariance *covariance, const gt_comparison *comparison,
                           float *restrict covariances)
{
    const gt_links *links = comparison->links;
    int end = comparison->end;
    float offset = (float)covariance->settings[GT_SET_OFFSET];
    for (int row = comparison->first; row < end; row++)
        covariances[row] = offset * links->same[row];
    for (int group = 0; group < covariance->space->group_count; group++) {
        float gaps[GT_MAX_ROWS];
        group_gaps(covariance, comparison, group, gaps);
        for (int term = 0; term < GT_TERMS; term++) {
            float sharpness = (float)covariance->settings[GT_SET_SHARPNESS + term];
            for (int row = comparison->first; row < end; row++) {
                float near = nearness(sharpness * gaps[row]);
                covariances[row] += links->heights[term][row] * near * near;
            }
        }
    }
}

static double sum_of_products(const gt_comparison *comparison, const float *a, const float *b)
{
    return gt_dot(a + comparison->first, b + comparison->first,
                  comparison->end - comparison->first);
}

static void add_group_slopes(const gt_covariance *covariance, const gt_comparison *comparison,
                             int group, const float *factors, double *slopes)
{
    const gt_links *links = comparison->links;
    int end = comparison->end;
    float gaps[GT_MAX_ROWS];
    float along_gap[GT_MAX_ROWS] = {0};
    group_gaps(covariance, comparison, group, gaps);
    for (int term = 0; term < GT_TERMS; term++) {
        float sharpness = (float)covariance->settings[GT_SET_SHARPNESS + term];
        float values[GT_MAX_ROWS];
        float weighted[GT_MAX_ROWS];
        float falls[GT_MAX_ROWS];
        for (int row = comparison->first; row < end; row++) {
            float near = nearness(sharpness * gaps[row]);
            values[row] = links->heights[term][row] * near * near;
            weighted[row] = factors[row] * values[row];
            falls[row] = -weighted[row] * near * sharpness;
            along_gap[row] += falls[row];
        }
        slopes[GT_SET_HEIGHT + term] += sum_of_products(comparison, factors, values);
        slopes[GT_SET_SHARPNESS + term] += sum_of_products(comparison, falls, gaps);
        slopes[GT_SET_FADING + term] -= covariance->settings[GT_SET_FADING + term] *
                                        sum_of_products(comparison, weighted, links->distances);
    }
    for (int feature = 0; feature < covariance->feature_count; feature++) {
        if (!acts_in(covariance, feature, group))
            continue;
        memset(gaps, 0, sizeof gaps);
        add_gaps(covariance, comparison, feature, gaps);
        slopes[GT_SET_WEIGHT + feature] += sum_of_products(comparison, along_gap, gaps);
    }
}

void gt_covariance_slopes(const gt_covariance *covariance, const gt_comparison *comparison,
                          const float *factors, double *slopes)
{
    slopes[GT_SET_OFFSET] += covariance->settings[GT_SET_OFFSET] *
                             sum_of_products(comparison, factors, comparison->links->same);
    for (int group = 0; group < covariance->space->group_count; group++)
        add_group_slopes(covariance, comparison, group, factors, slopes);
}

/* Resilient propagation: a setting's stride grows while its slope keeps its sign. The prior is
 * log-normal about the expected value. */
void gt_covariance_climb(gt_covariance *covariance, const double *slopes)
{
    for (int i = 0; i < covariance->setting_count; i++) {
        double slope = slopes[i] - PRIOR_PULL * covariance->learned[i];
        if (!isfinite(slope))
            continue;
        double stride =
            covariance->strides[i] * (slope * covariance->last_slopes[i] > 0 ? 1.3 : 0.5);
        stride = fmin(LONGEST_STRIDE, fmax(SHORTEST_STRIDE, stride));
        covariance->strides[i] = stride;
        covariance->last_slopes[i] = slope;
        covariance->learned[i] += fmax(-stride, fmin(stride, slope));
        if (i >= GT_SET_WEIGHT)
            covariance->learned[i] = fmax(covariance->learned[i], -DEEPEST_FALL);
    }
    apply_fit(covariance);
}
