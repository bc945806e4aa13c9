#include "kernels/ops/cpu_gemm/tiles.h"

#ifdef __AVX2__
#define SET_NAME "avx2+fma"
enum { LANES = 8 };
#else
#define SET_NAME "128-bit vectors"
enum { LANES = 4 };
#endif

#define UNROLLED _Pragma("GCC unroll 16")

typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

/* Inlined with constant sizes, so that the sums live in registers. */
static inline __attribute__((always_inline)) void
multiply_tile(int rows, int vectors, const gt_panel *a, const gt_panel *b, int64_t depth, float *c,
              int64_t c_row_step, bool add)
{
    vector sums[GT_TILE_MAX_ROWS][GT_TILE_MAX_COLUMNS / LANES];
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            sums[i][j] = (vector){0};
        __builtin_prefetch(c + i * c_row_step, 1);
    }
    for (int64_t p = 0; p < depth; p++) {
        const float *a_column = a->data + p * a->column_step;
        const vector *b_row = (const vector *)(b->data + p * b->row_step);
        UNROLLED
        for (int i = 0; i < rows; i++) {
            float factor = a_column[i * a->row_step];
            UNROLLED
            for (int j = 0; j < vectors; j++)
                sums[i][j] += factor * b_row[j];
        }
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        vector *c_row = (vector *)(c + i * c_row_step);
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            if (add)
                sums[i][j] += c_row[j];
            c_row[j] = sums[i][j];
        }
    }
}

#define TILE(rows, columns)                                                                        \
    static void tile_##rows##x##columns(const gt_panel *a, const gt_panel *b, int64_t depth,       \
                                        float *c, int64_t c_row_step, bool add)                    \
    {                                                                                              \
        multiply_tile(rows, (columns) / LANES, a, b, depth, c, c_row_step, add);                   \
    }
#define TILES(rows) TILE(rows, 8) TILE(rows, 16) TILE(rows, 24) TILE(rows, 32)
#define TILE_NAMES(rows) tile_##rows##x8, tile_##rows##x16, tile_##rows##x24, tile_##rows##x32

TILES(1)
TILES(2)
TILES(3)
TILES(4)
TILES(5)
TILES(6)
TILES(7)
TILES(8)

/* Enough independent sums to hide the latency of an operation. */
enum { CHAINS = 14 };

/* Makes the sums needed, so that the compiler keeps their work. */
static inline __attribute__((always_inline)) void consume(const vector *sums)
{
    UNROLLED
    for (int i = 0; i < CHAINS; i++) {
        volatile vector sink = sums[i];
        (void)sink;
    }
}

static double multiply_registers(int64_t rounds)
{
    volatile vector unknown = (vector){0} + 0.5f;
    vector half = unknown;
    vector sums[CHAINS];
    UNROLLED
    for (int i = 0; i < CHAINS; i++)
        sums[i] = unknown;
    for (int64_t round = 0; round < rounds; round++) {
        UNROLLED
        for (int i = 0; i < CHAINS; i++)
            sums[i] = sums[i] * half + half;
    }
    consume(sums);
    return 2.0 * LANES * CHAINS * (double)rounds;
}

/* Reads several distant stretches at once, which gets more from the prefetchers than one. */
static void read_memory(const float *data, int64_t count)
{
    enum { STREAMS = CHAINS / 2 };
    const vector *vectors = (const vector *)data;
    int64_t length = count / LANES / STREAMS;
    vector sums[CHAINS] = {{0}};
    for (int64_t at = 0; at + 1 < length; at += 2) {
        UNROLLED
        for (int i = 0; i < CHAINS; i++)
            sums[i] += vectors[i / 2 * length + at + i % 2];
    }
    consume(sums);
}

const gt_cpu_tiles GT_TILES = {
    .name = SET_NAME,
    .tile = {{TILE_NAMES(1)},
             {TILE_NAMES(2)},
             {TILE_NAMES(3)},
             {TILE_NAMES(4)},
             {TILE_NAMES(5)},
             {TILE_NAMES(6)},
             {TILE_NAMES(7)},
             {TILE_NAMES(8)}},
    .multiply_registers = multiply_registers,
    .read_memory = read_memory,
};
