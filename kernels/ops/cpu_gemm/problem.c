#include "kernels/ops/cpu_gemm/problem.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Limits on the reference that is compared element by element. */
#define REFERENCE_PRODUCTS 0x1p26
#define REFERENCE_ELEMENTS 0x1p22

static int64_t reference_rows(int64_t m, int64_t n, int64_t k)
{
    double rows = fmin(REFERENCE_PRODUCTS / (double)k, REFERENCE_ELEMENTS) / (double)n;
    return (int64_t)fmin(fmax(rows, 2), (double)m);
}

/* Spread evenly, from the first row to the last. */
static int64_t reference_row(const gt_cpu_gemm_problem *problem, int64_t index)
{
    return index == 0 ? 0 : index * (problem->operands.m - 1) / (problem->reference_rows - 1);
}

double gt_cpu_gemm_problem_bytes(int64_t m, int64_t n, int64_t k)
{
    double floats = (double)m * ((double)k + (double)n) + (double)k * (double)n;
    double doubles = (double)(reference_rows(m, n, k) + 1) * (double)n + (double)m + (double)k;
    return floats * sizeof(float) + doubles * sizeof(double);
}

float *gt_cpu_gemm_allocate(int64_t count)
{
    void *memory;
    return posix_memalign(&memory, 64, (size_t)count * sizeof(float)) == 0 ? memory : NULL;
}

/* Uniform from -1 to 1, from the high bits of Knuth's 64-bit linear generator. */
static float next_random(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (float)(*state >> 40) * 0x1p-23f - 1;
}

static void fill_random(gt_cpu_gemm_problem *problem)
{
    const gt_cpu_gemm_operands *x = &problem->operands;
    uint64_t state = 1;
    for (int64_t i = 0; i < x->m * x->k; i++)
        x->a[i] = next_random(&state);
    for (int64_t i = 0; i < x->k * x->n; i++)
        x->b[i] = next_random(&state);
    /* No weight is near 0, where it would hide its column. */
    for (int64_t j = 0; j < x->n; j++) {
        double random = next_random(&state);
        problem->weights[j] = (random + copysign(1, random)) / 2;
    }
}

static double dot(const float *values, const double *weights, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += values[i] * weights[i];
    return sum;
}

static bool compute_reference(gt_cpu_gemm_problem *problem)
{
    const gt_cpu_gemm_operands *x = &problem->operands;
    for (int64_t r = 0; r < problem->reference_rows; r++) {
        const float *a_row = x->a + reference_row(problem, r) * x->k;
        double *out = problem->reference + r * x->n;
        for (int64_t p = 0; p < x->k; p++)
            for (int64_t j = 0; j < x->n; j++)
                out[j] += (double)a_row[p] * x->b[p * x->n + j];
    }
    double *weighted_b = calloc((size_t)x->k, sizeof *weighted_b);
    if (!weighted_b)
        return false;
    for (int64_t p = 0; p < x->k; p++)
        weighted_b[p] = dot(x->b + p * x->n, problem->weights, x->n);
    for (int64_t i = 0; i < x->m; i++)
        problem->row_sums[i] = dot(x->a + i * x->k, weighted_b, x->k);
    free(weighted_b);
    return true;
}

gt_cpu_gemm_problem *gt_cpu_gemm_problem_new(int64_t m, int64_t n, int64_t k)
{
    if (gt_cpu_gemm_problem_bytes(m, n, k) > 0x1p46)
        return NULL;
    gt_cpu_gemm_problem *problem = calloc(1, sizeof *problem);
    if (!problem)
        return NULL;
    gt_cpu_gemm_operands *x = &problem->operands;
    *x = (gt_cpu_gemm_operands){.m = m, .n = n, .k = k};
    x->a = gt_cpu_gemm_allocate(m * k);
    x->b = gt_cpu_gemm_allocate(k * n);
    x->c = gt_cpu_gemm_allocate(m * n);
    problem->reference_rows = reference_rows(m, n, k);
    problem->reference = calloc((size_t)(problem->reference_rows * n), sizeof(double));
    problem->weights = calloc((size_t)n, sizeof(double));
    problem->row_sums = calloc((size_t)m, sizeof(double));
    if (x->a && x->b && x->c && problem->reference && problem->weights && problem->row_sums) {
        fill_random(problem);
        gt_cpu_gemm_poison(problem);
        if (compute_reference(problem))
            return problem;
    }
    gt_cpu_gemm_problem_free(problem);
    return NULL;
}

void gt_cpu_gemm_problem_free(gt_cpu_gemm_problem *problem)
{
    if (!problem)
        return;
    free(problem->operands.a);
    free(problem->operands.b);
    free(problem->operands.c);
    free(problem->reference);
    free(problem->weights);
    free(problem->row_sums);
    free(problem);
}

void gt_cpu_gemm_poison(gt_cpu_gemm_problem *problem)
{
    const gt_cpu_gemm_operands *x = &problem->operands;
    for (int64_t i = 0; i < x->m * x->n; i++)
        x->c[i] = NAN;
}

/* False for NaN. */
static bool within(double got, double wanted, double tolerance)
{
    return fabs(got - wanted) <= tolerance;
}

bool gt_cpu_gemm_verify(const gt_cpu_gemm_problem *problem, gt_error *error)
{
    const gt_cpu_gemm_operands *x = &problem->operands;
    /* Each of k additions rounds a sum of about sqrt(k), and the errors add like a random walk. */
    double tolerance = 2 * FLT_EPSILON * (double)(x->k + 8);
    for (int64_t r = 0; r < problem->reference_rows; r++) {
        int64_t i = reference_row(problem, r);
        for (int64_t j = 0; j < x->n; j++)
            if (!within(x->c[i * x->n + j], problem->reference[r * x->n + j], tolerance))
                return gt_fail(error, "C[%" PRId64 ",%" PRId64 "] is %.9g, not %.9g", i, j,
                               x->c[i * x->n + j], problem->reference[r * x->n + j]);
    }
    for (int64_t i = 0; i < x->m; i++) {
        double sum = dot(x->c + i * x->n, problem->weights, x->n);
        if (!within(sum, problem->row_sums[i], tolerance * sqrt((double)x->n)))
            return gt_fail(error, "the weighted sum of row %" PRId64 " of C is %.9g, not %.9g", i,
                           sum, problem->row_sums[i]);
    }
    return true;
}
