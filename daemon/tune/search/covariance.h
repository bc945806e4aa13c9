/* How alike two trials are expected to turn out. Configs differ by a weighted sum over features
 * of their parameters. Groups add up, and likeness fades with the distance between shapes. The
 * weights are learned. There are three terms: broad trends, local structure, and residuals that
 * belong to few configs and shapes. */
#pragma once

#include "daemon/tune/core/space.h"
#include "daemon/tune/search/strategy.h"

enum { GT_MAX_FEATURES = 3 * GT_MAX_FIELDS, GT_TERMS = 3, GT_MAX_ROWS = 256 };

/* Indices of the settings. */
enum {
    GT_SET_NOISE,
    GT_SET_OFFSET,                               /* of a shape as a whole */
    GT_SET_HEIGHT,                               /* these three once for each term */
    GT_SET_SHARPNESS = GT_SET_HEIGHT + GT_TERMS, /* over configs */
    GT_SET_FADING = GT_SET_SHARPNESS + GT_TERMS, /* over shapes */
    GT_SET_WEIGHT = GT_SET_FADING + GT_TERMS,    /* once for each feature */
    GT_MAX_SETTINGS = GT_SET_WEIGHT + GT_MAX_FEATURES,
};

typedef enum { GT_FEATURE_SIZE, GT_FEATURE_IDENTITY, GT_FEATURE_ALIGNMENT } gt_feature_kind;

typedef struct {
    gt_feature_kind kind;
    int param;
} gt_feature;

/* A point's features. */
typedef struct {
    float values[GT_MAX_FEATURES];
} gt_feature_vector;

/* The features of many points, laid out for vector arithmetic. */
typedef struct {
    float values[GT_MAX_FEATURES][GT_MAX_ROWS];
} gt_feature_matrix;

/* How one shape stands to the shape of each row. */
typedef struct {
    float distances[GT_MAX_ROWS];
    float same[GT_MAX_ROWS];
    float heights[GT_TERMS][GT_MAX_ROWS];
} gt_links;

/* One trial, set against the rows from `first` up to `end`. */
typedef struct {
    const gt_feature_vector *place;
    const gt_links *links;
    const gt_feature_matrix *rows;
    int first;
    int end;
} gt_comparison;

typedef struct {
    const gt_space *space;
    gt_feature features[GT_MAX_FEATURES];
    int feature_count;
    int setting_count;
    double expected[GT_MAX_SETTINGS]; /* logarithms, before any trial */
    double learned[GT_MAX_SETTINGS];  /* added to those */
    double settings[GT_MAX_SETTINGS];
    double strides[GT_MAX_SETTINGS];
    double last_slopes[GT_MAX_SETTINGS];
} gt_covariance;

void gt_covariance_init(gt_covariance *covariance, const gt_space *space);
/* Needed before any other use. A later call keeps what has been learned. */
void gt_covariance_expect(gt_covariance *covariance, const gt_strategy *strategy);
void gt_covariance_place(const gt_covariance *covariance, const gt_point *point,
                         gt_feature_vector *place);
/* What a term contributes for one config at two shapes. */
double gt_covariance_height(const gt_covariance *covariance, int term, double distance);

/* These leave out the noise. */
double gt_covariance_variance(const gt_covariance *covariance);
void gt_covariance_compare(const gt_covariance *covariance, const gt_comparison *comparison,
                           float *covariances);
/* Adds each covariance's slope along the logarithm of each setting, times the row's factor. */
void gt_covariance_slopes(const gt_covariance *covariance, const gt_comparison *comparison,
                          const float *factors, double *slopes);
/* Takes one step uphill, given the slopes of the log likelihood. */
void gt_covariance_climb(gt_covariance *covariance, const double *slopes);
