/* The innermost loops of the product, for one instruction set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { GT_TILE_MAX_ROWS = 8, GT_TILE_COLUMN_STEP = 8, GT_TILE_MAX_COLUMNS = 32 };

/* Element (i, j) is data[i * row_step + j * column_step]. */
typedef struct {
    const float *data;
    int64_t row_step;
    int64_t column_step;
} gt_panel;

/* Adds A B to a tile of C, or overwrites it. The column step of B is 1. */
typedef void gt_tile_function(const gt_panel *a, const gt_panel *b, int64_t depth, float *c,
                              int64_t c_row_step, bool add);

typedef struct {
    const char *name;
    /* [rows - 1][columns / GT_TILE_COLUMN_STEP - 1] */
    gt_tile_function *tile[GT_TILE_MAX_ROWS][GT_TILE_MAX_COLUMNS / GT_TILE_COLUMN_STEP];
    /* These two find the core's limits. The first returns the flops that it did. */
    double (*multiply_registers)(int64_t rounds);
    void (*read_memory)(const float *data, int64_t count);
} gt_cpu_tiles;

extern const gt_cpu_tiles gt_cpu_tiles_portable;
extern const gt_cpu_tiles gt_cpu_tiles_avx2; /* x86-64 only */
