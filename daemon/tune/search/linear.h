/* The little linear algebra that a Gaussian process needs. A lower triangle is stored row after
 * row, so that rows can be appended. */
#pragma once

#include <stddef.h>

/* Where a row starts; also the size of a triangle with that many rows. */
static inline size_t gt_triangle(int row)
{
    return (size_t)row * (size_t)(row + 1) / 2;
}

float gt_dot(const float *a, const float *b, int count);
/* Solves `factor * x = vector` in place. The entries before `first` are solved already. */
void gt_solve_lower(const float *factor, float *vector, int first, int count);
/* Likewise with the factor's transpose, and from the start. */
void gt_solve_upper(const float *factor, float *vector, int count);
/* Turns the last row, which holds covariances, into that of the Cholesky factor above it. */
void gt_cholesky_row(float *factor, int row);
/* The inverse of the matrix that was factored, as a lower triangle. */
void gt_cholesky_invert(const float *factor, int count, float *inverse);
