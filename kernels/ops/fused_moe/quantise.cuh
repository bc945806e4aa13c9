// Turns activations into e4m3, by vLLM's and SGLang's rules. A thread takes a piece: 16 values,
// which become 16 bytes.
#pragma once

#include "kernels/device/stream.cuh"
#include "kernels/ops/fused_moe/layer.cuh"

constexpr float E4M3_MAX = 448;

DEVICE u32 pack_e4m3(float first, float second, float third, float fourth)
{
    u32 word;
    asm("{ .reg .b16 low, high;"
        "cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;"
        "cvt.rn.satfinite.e4m3x2.f32 high, %4, %3;"
        "mov.b32 %0, {low, high}; }"
        : "=r"(word)
        : "f"(first), "f"(second), "f"(third), "f"(fourth));
    return word;
}

// Its loads go through L1, as each takes only part of a sector.
struct Piece {
    float values[16] = {};

    DEVICE void set(int quarter, float4 four)
    {
        float *target = values + 4 * quarter;
        target[0] = four.x, target[1] = four.y, target[2] = four.z, target[3] = four.w;
    }

    DEVICE void widen(int half, uint4 eight)
    {
        u32 pairs[] = {eight.x, eight.y, eight.z, eight.w};
#pragma unroll
        for (int i = 0; i < 8; i++)
            values[8 * half + i] = to_float(element(pairs[i / 2] >> i % 2 * 16));
    }

    DEVICE void load(const float *source, u64 index)
    {
#pragma unroll
        for (int i = 0; i < 4; i++)
            set(i, __ldca(reinterpret_cast<const float4 *>(source) + 4 * index + i));
    }

    DEVICE void load(const element *source, u64 index)
    {
#pragma unroll
        for (int half = 0; half < 2; half++)
            widen(half, __ldca(reinterpret_cast<const uint4 *>(source) + 2 * index + half));
    }

    DEVICE float magnitude() const
    {
        float most = 0;
#pragma unroll
        for (float value : values)
            most = fmaxf(most, fabsf(value));
        return most;
    }

    DEVICE uint4 quantised(float scale) const
    {
        // One Newton step rounds as a division does, which decides the many ties of 16-bit input.
        float inverse = __frcp_rn(scale);
        auto divided = [&](int i) {
            float guess = values[i] * inverse;
            return fmaf(fmaf(-guess, scale, values[i]), inverse, guess);
        };
        u32 words[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            words[i] = pack_e4m3(divided(4 * i), divided(4 * i + 1), divided(4 * i + 2),
                                 divided(4 * i + 3));
        return {words[0], words[1], words[2], words[3]};
    }
};

// The maximum over each LANES neighbouring lanes.
template <int LANES> DEVICE float lanes_max(float value)
{
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2)
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

// For a per-tensor scale. The whole warp calls it. Magnitudes are ordered as their bits are.
DEVICE void raise_maximum(float *maxima, float magnitude)
{
    if (SCALING != MOE_PER_TENSOR)
        return;
    u32 most = __reduce_max_sync(ALL_LANES, __float_as_uint(magnitude));
    if (lane_index() == 0)
        atomicMax(reinterpret_cast<u32 *>(maxima) + blockIdx.x % MOE_MAXIMA, most);
}

DEVICE float scale_for(float magnitude, bool e8m0)
{
    if (SCALING == MOE_PER_CHANNEL)
        return fmaxf(magnitude / E4M3_MAX, 1 / (E4M3_MAX * 512));
    float scale = fmaxf(magnitude, 1e-10f) / E4M3_MAX;
    return e8m0 ? __uint_as_float((__float_as_uint(scale) + 0x7fffff) & 0x7f800000) : scale;
}

// The scale of the block that this lane's piece is part of. The whole warp calls it.
DEVICE float block_scale(const Piece &piece, bool e8m0)
{
    return scale_for(lanes_max<GROUP / 16>(piece.magnitude()), e8m0);
}

// The largest magnitude in the share of `pieces` that falls to warp `warp` of `warps`.
template <typename Value>
DEVICE float warp_magnitude(const Value *source, u64 pieces, int warp = 0, int warps = 1)
{
    float most = 0;
#pragma unroll 2
    for (u64 index = 32 * warp + lane_index(); index < pieces; index += 32 * warps) {
        Piece piece;
        piece.load(source, index);
        most = fmaxf(most, piece.magnitude());
    }
    return lanes_max<32>(most);
}

// As warp_magnitude, for block `block` of `blocks`. `maxima` is shared, with a place for each warp.
template <typename Value>
DEVICE float block_magnitude(const Value *source, u64 pieces, float *maxima, int block = 0,
                             int blocks = 1)
{
    int warps = blockDim.x / 32;
    maxima[warp_index()] =
        warp_magnitude(source, pieces, block * warps + warp_index(), blocks * warps);
    __syncthreads();
    return lanes_max<32>(lane_index() < warps ? maxima[lane_index()] : 0);
}

template <typename Value> struct RowsToQuantise {
    const Value *source;
    uint4 *target;
    float *scales;
    int rows;
    int depth;

    DEVICE void by_block(bool e8m0, int warp, int warps) const
    {
        u64 pieces = u64(rows) * (depth / 16);
#pragma unroll 1
        for (u64 first = 32 * warp; first < pieces; first += 32 * warps) {
            u64 index = first + lane_index();
            Piece piece;
            if (index < pieces)
                piece.load(source, index);
            float scale = block_scale(piece, e8m0);
            if (index < pieces)
                target[index] = piece.quantised(scale);
            if (index < pieces && index % (GROUP / 16) == 0)
                scales[index / (GROUP / 16)] = scale;
        }
    }

    // Where warps outnumber rows, several share one, and each finds its scale.
    DEVICE void by_row(float tensor_scale, int warp, int warps) const
    {
        int pieces = depth / 16;
        int parts = min(max(warps / max(rows, 1), 1), ceil_div(pieces, 32));
#pragma unroll 1
        for (int item = warp; item < rows * parts; item += warps) {
            u64 start = u64(item / parts) * pieces;
            float scale = SCALING == MOE_PER_CHANNEL
                              ? scale_for(warp_magnitude(source + 16 * start, pieces), false)
                              : tensor_scale;
#pragma unroll 2
            for (int index = item % parts * 32 + lane_index(); index < pieces;
                 index += 32 * parts) {
                Piece piece;
                piece.load(source, start + index);
                target[start + index] = piece.quantised(scale);
            }
            if (item % parts == 0 && lane_index() == 0)
                scales[item / parts] = scale;
        }
    }

    // Warp `warp` of `warps` does its share. Only per-tensor formats read `tensor_scale`.
    DEVICE void run(float tensor_scale, bool e8m0, int warp, int warps) const
    {
        if (BLOCK_SCALED)
            by_block(e8m0, warp, warps);
        else
            by_row(tensor_scale, warp, warps);
    }
};

DEVICE int row_count(const moe_quantisation &job)
{
    return job.row_count ? __ldcg(job.row_count) : job.rows;
}

// With one scale for all, no thread needs a whole piece, so a warp's loads can be contiguous. It
// takes 16 bytes a lane, which become four codes or eight.
template <typename Value>
DEVICE void quantise_tensor(const moe_quantisation &job, float scale, int warp, int warps)
{
    constexpr int BATCH = 4;
    u64 count = u64(row_count(job)) * job.depth * sizeof(Value) / 16;
    for (u64 first = 32 * BATCH * warp + lane_index(); first < count; first += 32 * BATCH * warps) {
        uint4 loaded[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if (u64 index = first + 32 * i; index < count)
                loaded[i] = load_last_use(static_cast<const uint4 *>(job.source) + index);
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            u64 index = first + 32 * i;
            if (index >= count)
                break;
            Piece piece;
            if constexpr (sizeof(Value) == sizeof(float)) {
                piece.set(0, reinterpret_cast<float4 &>(loaded[i]));
                static_cast<u32 *>(job.target)[index] = piece.quantised(scale).x;
            } else {
                piece.widen(0, loaded[i]);
                uint4 codes = piece.quantised(scale);
                static_cast<uint2 *>(job.target)[index] = {codes.x, codes.y};
            }
        }
    }
}

template <typename Value> DEVICE void quantise(const moe_quantisation &job, int warp, int warps)
{
    if (SCALING == MOE_STATIC)
        return quantise_tensor<Value>(job, *job.static_scale, warp, warps);
    if (SCALING == MOE_PER_TENSOR) {
        float most = 0;
#pragma unroll
        for (int first = 0; first < MOE_MAXIMA; first += 32)
            most = fmaxf(most, __ldcg(job.maxima + first + lane_index()));
        float scale = scale_for(lanes_max<32>(most), false);
        if (warp == 0 && lane_index() == 0)
            *job.scales = scale;
        return quantise_tensor<Value>(job, scale, warp, warps);
    }
    RowsToQuantise<Value> rows = {static_cast<const Value *>(job.source),
                                  static_cast<uint4 *>(job.target), job.scales, row_count(job),
                                  job.depth};
    rows.run(0, job.e8m0, warp, warps);
}
