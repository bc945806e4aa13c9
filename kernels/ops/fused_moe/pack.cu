// Turns 4-bit matrices, as checkpoints hold them, into the packed layout. A block takes a strip.
#include "kernels/ops/fused_moe/panel.cuh"

constexpr int MXFP4_NAN = 255;

// One row of a checkpoint's matrix.
class StoredRow
{
    const moe_packing &job;
    u64 expert = blockIdx.y;
    int groups = job.depth / GROUP;
    int row;

    DEVICE static u32 nibble(const void *words, u64 word, int place)
    {
        return static_cast<const u32 *>(words)[word] >> 4 * place & 15;
    }

    // Of eight rows that share a word. AWQ puts the even ones first.
    DEVICE int row_place() const
    {
        return job.form == MOE_FROM_AWQ ? row % 8 / 2 + row % 2 * 4 : row % 8;
    }

  public:
    // `index` is the row's in this block's strip.
    DEVICE StoredRow(const moe_packing &job, int index) : job(job)
    {
        int feature = 8 * blockIdx.x + index % 8;
        row = job.order == MOE_GATE_FIRST        ? index / 8 * (job.rows / 2) + feature
              : job.order == MOE_GATE_ALTERNATES ? 2 * feature + index / 8
                                                 : MOE_STRIP_ROWS * blockIdx.x + index;
    }

    DEVICE u32 code(int k) const
    {
        if (job.form == MOE_FROM_ROWS)
            return nibble(job.codes, ((expert * job.rows + row) * job.depth + k) / 8, k % 8);
        if (job.form == MOE_FROM_AWQ)
            return nibble(job.codes, ((expert * job.depth + k) * job.rows + row) / 8, row_place());
        return nibble(job.codes, (expert * job.depth + k) / 8 * job.rows + row, k % 8);
    }

    DEVICE u32 scale(int k) const
    {
        u64 index = job.form == MOE_FROM_ROWS ? (expert * job.rows + row) * groups + k / GROUP
                                              : (expert * groups + k / GROUP) * job.rows + row;
        return CODES == MOE_INT4 ? static_cast<const element *>(job.scales)[index]
                                 : static_cast<const unsigned char *>(job.scales)[index];
    }

    DEVICE u32 zero_point(int k) const
    {
        u64 word = job.form == MOE_FROM_ROWS ? (expert * job.rows + row) / 8 * groups + k / GROUP
                                             : ((expert * groups + k / GROUP) * job.rows + row) / 8;
        return (nibble(job.zero_points, word, row_place()) + (job.form == MOE_FROM_GPTQ)) & 15;
    }
};

// A packed NVFP4 scale is positive, so a sign or a zero moves into the codes.
DEVICE u32 packed_code(const StoredRow &row, int k)
{
    if (CODES != MOE_NVFP4)
        return row.code(k);
    u32 scale = row.scale(k);
    return scale & 0x7f ? row.code(k) ^ scale >> 7 << 3 : 0;
}

// MXFP4's become 2^127 times their ratio to the row's largest, and NVFP4's 2^118 times themselves.
DEVICE u32 packed_scale(u32 scale, int largest)
{
    if (CODES == MOE_INT4)
        return scale;
    if (CODES == MOE_MXFP4)
        return scale == MXFP4_NAN ? MXFP4_NAN : int(scale) - largest + 254;
    if ((scale & 0x7f) == 0x7f)
        return 0xff;
    int exponent = scale >> 3 & 15;
    float value = ldexpf((exponent ? 8 : 0) + (scale & 7), max(exponent, 1) - 10 + 118);
    return __float_as_uint(value) >> (16 + SCALE_SHIFT) & 0xff;
}

// What is left for the sums of a row, after its packed scales and the codes' 2^-126.
DEVICE float packed_row_scale(const moe_packing &job, int index, int largest)
{
    if (CODES == MOE_MXFP4)
        return ldexpf(1, largest - 128);
    return 256 *
           job.global_scales[job.order == MOE_NO_GATE ? blockIdx.y : 2 * blockIdx.y + index / 8];
}

DEVICE int largest_exponent(const moe_packing &job, int index)
{
    StoredRow row(job, index);
    u32 largest = 0;
    for (int k = lane_index() * GROUP; k < job.depth; k += 32 * GROUP)
        if (u32 scale = row.scale(k); scale != MXFP4_NAN)
            largest = max(largest, scale);
    return __reduce_max_sync(ALL_LANES, largest);
}

DEVICE void pack_panel(const moe_packing &job, int first, const int *largest, unsigned char *panel)
{
    int own = lane_index() / 4;
    StoredRow rows[] = {{job, own}, {job, own + 8}};
    u32 words[4] = {};
#pragma unroll
    for (int i = 0; i < 16; i++) {
        int k = first + i / 8 * 32 + i % 4 * 8 + lane_index() % 4 * 2;
        const StoredRow &row = rows[i / 4 % 2];
        words[i / 4] |= code_bits(packed_code(row, k), packed_code(row, k + 1), i % 4);
    }
    reinterpret_cast<uint4 *>(panel)[lane_index()] = {words[0], words[1], words[2], words[3]};
    if (lane_index() % 4 > 0)
        return;
    u32 scales[SCALE_WORDS] = {};
#pragma unroll
    for (int i = 0; i < 2 * PANEL_GROUPS; i++) {
        int half = i / PANEL_GROUPS;
        int k = first + i % PANEL_GROUPS * GROUP;
        scales[i * MOE_SCALE_BYTES(CODES) / 4] |=
            scale_bits(packed_scale(rows[half].scale(k), largest[own + 8 * half]), i);
        if (ZERO_POINTS)
            panel[ZERO_POINTS_AT + 2 * PANEL_GROUPS * own + i] = rows[half].zero_point(k);
    }
    for (int i = 0; i < SCALE_WORDS; i++)
        reinterpret_cast<u32 *>(panel + MOE_PANEL_CODE_BYTES)[SCALE_WORDS * own + i] = scales[i];
}

extern "C" __global__ void __launch_bounds__(MOE_PACK_THREADS) moe_pack(moe_packing job)
{
    extern __shared__ int largest[];
    int warp = warp_index();
    int panels = job.depth / MOE_PANEL_DEPTH;
    unsigned char *strip = static_cast<unsigned char *>(job.packed) +
                           (u64(blockIdx.y) * gridDim.x + blockIdx.x) * strip_bytes(job.depth);
    int own = CODES == MOE_MXFP4 ? largest_exponent(job, warp) : 0;
    if (lane_index() == 0) {
        largest[warp] = own;
        if (FP4)
            reinterpret_cast<float *>(strip + panels * PANEL_BYTES)[warp] =
                packed_row_scale(job, warp, own);
    }
    __syncthreads();
    for (int panel = warp; panel < panels; panel += MOE_STRIP_ROWS)
        pack_panel(job, panel * MOE_PANEL_DEPTH, largest, strip + panel * PANEL_BYTES);
}
