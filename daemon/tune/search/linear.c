#include "daemon/tune/search/linear.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/tune/core/containers.h"

/* Keeps a pivot positive where rounding would not. */
static const float SMALLEST_PIVOT = 1e-5F;

float gt_dot(const float *a, const float *b, int count)
{
    /* Separate sums, so that the compiler may vectorise without reordering. */
    float sums[8] = {0};
    int i = 0;
    for (; i + 8 <= count; i += 8)
        for (int lane = 0; lane < 8; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    float sum = 0;
    for (; i < count; i++)
        sum += a[i] * b[i];
    for (int lane = 0; lane < 4; lane++)
        sums[lane] += sums[lane + 4];
    return sum + (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

void gt_solve_lower(const float *factor, float *vector, int first, int count)
{
    for (int i = first; i < count; i++) {
        const float *row = factor + gt_triangle(i);
        vector[i] = (vector[i] - gt_dot(row, vector, i)) / row[i];
    }
}

void gt_solve_upper(const float *factor, float *vector, int count)
{
    for (int i = count - 1; i >= 0; i--) {
        const float *row = factor + gt_triangle(i);
        vector[i] /= row[i];
        for (int j = 0; j < i; j++)
            vector[j] -= row[j] * vector[i];
    }
}

void gt_cholesky_row(float *factor, int row)
{
    float *entries = factor + gt_triangle(row);
    gt_solve_lower(factor, entries, 0, row);
    entries[row] = sqrtf(fmaxf(entries[row] - gt_dot(entries, entries, row), SMALLEST_PIVOT));
}

void gt_cholesky_invert(const float *factor, int count, float *inverse)
{
    /* Row j holds column j of the factor's inverse, which is 0 before entry j. */
    float *columns = gt_alloc_array((size_t)count * (size_t)count, sizeof *columns);
    for (int j = 0; j < count; j++) {
        float *column = columns + (size_t)j * (size_t)count;
        for (int i = j; i < count; i++) {
            const float *row = factor + gt_triangle(i);
            column[i] = ((float)(i == j) - gt_dot(row + j, column + j, i - j)) / row[i];
        }
    }
    for (int i = 0; i < count; i++)
        for (int j = 0; j <= i; j++)
            inverse[gt_triangle(i) + (size_t)j] =
                gt_dot(columns + (size_t)i * (size_t)count + i,
                       columns + (size_t)j * (size_t)count + i, count - i);
    free(columns);
}
