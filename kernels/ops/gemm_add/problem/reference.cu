// gemm_add's reference, on the ordinary arithmetic units, and the comparison with it.
#include "kernels/device/random.cuh"
#include "kernels/ops/gemm_add/sums.cuh"

constexpr int TILE = 64;
constexpr int DEPTH = 16; // terms in a step; four bytes count as one
constexpr int PER_WORD = DTYPE_INT8 ? 1 : 2;

using ReferencePanel = Sum[DEPTH][TILE + 4];

// Each of the 256 threads brings four terms of one row.
DEVICE void fill(ReferencePanel &panel, const u32 *matrix, int rows, int first_row, int words,
                 int first_term)
{
    int row = threadIdx.x / 4;
    for (int term = threadIdx.x % 4 * 4, end = term + 4; term < end; term += PER_WORD) {
        int word = (first_term + term) / PER_WORD;
        bool inside = first_row + row < rows && word < words;
        u32 bits = inside ? matrix[u64(first_row + row) * words + word] : 0;
#if DTYPE_INT8
        panel[term][row] = bits;
#else
        panel[term][row] = to_float(bits);
        panel[term + 1][row] = to_float(bits >> 16);
#endif
    }
}

DEVICE Sum multiply_add(Sum a, Sum b, Sum total)
{
#if DTYPE_INT8
    return __dp4a(int(a), int(b), int(total));
#else
    return fmaf(a, b, total);
#endif
}

// One block for each tile. A row of A or B has `words` 32-bit words.
extern "C" __global__ void __launch_bounds__(256)
    reference(const u32 *a, const u32 *b, const Sum *c, Sum *d, int m, int n, int words)
{
    extern __shared__ __align__(16) ReferencePanel panels[];
    u32 tiles_m = ceil_div(m, TILE), tiles_n = ceil_div(n, TILE);
    int row = blockIdx.x % tiles_m * TILE;
    int column = blockIdx.x / tiles_m % tiles_n * TILE;
    u64 batch = blockIdx.x / tiles_m / tiles_n;
    int y = threadIdx.x / 16 * 4, x = threadIdx.x % 16 * 4;

    Sum sums[4][4] = {};
    for (int first = 0; first < words * PER_WORD; first += DEPTH) {
        fill(panels[0], a + batch * m * words, m, row, words, first);
        fill(panels[1], b + batch * n * words, n, column, words, first);
        __syncthreads();
        if (row + y < m)
#pragma unroll
            for (int term = 0; term < DEPTH; term++)
#pragma unroll
                for (int i = 0; i < 16; i++)
                    sums[i / 4][i % 4] = multiply_add(
                        panels[0][term][y + i / 4], panels[1][term][x + i % 4], sums[i / 4][i % 4]);
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 16; i++)
        if (row + y + i / 4 < m && column + x + i % 4 < n) {
            u64 index = (batch * m + row + y + i / 4) * n + column + x + i % 4;
            d[index] = sums[i / 4][i % 4] + c[index];
        }
}

// Integers must be equal. Floats may be off by `tolerance`; NaN fails.
DEVICE bool agrees(Sum actual, Sum expected, float tolerance)
{
    return DTYPE_INT8 ? actual == expected : fabsf(actual - expected) <= tolerance;
}

extern "C" __global__ void count_agreeing(const SumQuad *actual, const SumQuad *expected, u64 quads,
                                          float tolerance, u64 *total)
{
    u32 own = 0;
    for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < quads; i += gridDim.x * blockDim.x) {
        SumQuad got = actual[i], wanted = expected[i];
        own += agrees(got.x, wanted.x, tolerance) + agrees(got.y, wanted.y, tolerance) +
               agrees(got.z, wanted.z, tolerance) + agrees(got.w, wanted.w, tolerance);
    }
    own = __reduce_add_sync(ALL_LANES, own);
    if (lane_index() == 0)
        atomicAdd(total, own);
}

// Every bit is random, so bytes take all of their values and sums wrap around.
extern "C" __global__ void fill_bits(u64 *words, u64 count, int seed)
{
    for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        words[i] = random_bits(seed, i);
}

// Between -2 and 2, with every bit of the fraction in use.
extern "C" __global__ void fill_floats(float2 *pairs, u64 count, int seed)
{
    for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        u64 bits = random_bits(seed, i);
        pairs[i] = {int(bits) * 0x1p-30f, int(bits >> 32) * 0x1p-30f};
    }
}
