// A lane's share of a panel of 4-bit weights (packed_layout.h), and the bits that it is made of.
//
// A lane has rows lane / 4 and that plus eight, which are its two halves. Word 2j + half has the
// four pairs of weights that the matrix instructions want from it in columns 32j to 32j + 31.
#pragma once

#include "kernels/ops/fused_moe/layer.cuh"

constexpr int PANEL_GROUPS = MOE_PANEL_GROUPS(GROUP);
constexpr int PANEL_BYTES = MOE_PANEL_BYTES(CODES, GROUP, ZERO_POINTS);
// Of two rows. The scale and zero point of a half's group g are number half * PANEL_GROUPS + g.
constexpr int SCALE_WORDS = ceil_div(PANEL_GROUPS * MOE_SCALE_BYTES(CODES), 2);
constexpr int ZERO_POINTS_AT = MOE_PANEL_CODE_BYTES + 8 * 4 * SCALE_WORDS;

DEVICE int strip_bytes(int depth)
{
    return depth / MOE_PANEL_DEPTH * PANEL_BYTES + MOE_ROW_SCALE_BYTES(CODES);
}

DEVICE u32 rotate_right(u32 word, int bits)
{
    return __funnelshift_r(word, word, bits);
}

// An fp4 code on these bits of a bf16 is its value times 2^-126, subnormals included. The packed
// scales are near 2^127, so that one exact multiplication undoes that, and the row's scale has the
// rest. A word's bits are dealt out so that its four pairs take nine instructions.
constexpr u32 FP4_BITS = 0x81c081c0;
constexpr u32 FP4_MANTISSAS = 0x00400040;

DEVICE u32 fp4_pair(u32 word, int pair)
{
    if (pair == 3)
        return (word & (FP4_BITS ^ FP4_MANTISSAS)) | (word >> 8 & FP4_MANTISSAS);
    return (pair == 0 ? word << 6 : pair == 1 ? word << 2 : rotate_right(word, 4)) & FP4_BITS;
}

// What a pair of codes adds to its word.
DEVICE u32 code_bits(u32 first, u32 second, int pair)
{
    u32 both = first | second << 16;
    if (CODES == MOE_INT4)
        return both << 4 * pair;
    u32 bits = (both << 12 & 0x80008000) | (both << 6 & 0x01c001c0);
    if (pair == 3)
        return (bits & ~FP4_MANTISSAS) | (bits & FP4_MANTISSAS) << 8;
    return pair == 0 ? bits >> 6 : pair == 1 ? bits >> 2 : rotate_right(bits, 28);
}

// An fp4 scale is eight bits of a bf16, from this one up: MXFP4's are its exponent, and NVFP4's are
// five bits of that, under three that are always set, and three of the mantissa.
constexpr int SCALE_SHIFT = CODES == MOE_MXFP4 ? 7 : 4;
constexpr u32 SCALE_FILL = CODES == MOE_MXFP4 ? 0 : 0x70007000;

// What scale `index` adds to its word.
DEVICE u32 scale_bits(u32 scale, int index)
{
    if (CODES == MOE_INT4)
        return scale << index % 2 * 16;
    return rotate_right(scale, 32 - (SCALE_SHIFT + index % 2 * 16 + index / 2 % 2 * 8));
}

// (word & mask) | fill, which the compiler would make two instructions of.
DEVICE u32 masked(u32 word, u32 mask, u32 fill)
{
    u32 result;
    asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(word), "r"(mask), "r"(fill));
    return result;
}

// `pair` OP one half of `two`, which the instruction repeats at no cost.
#define WITH_HALF(op, result, pair, two, half)                                                     \
    asm("{ .reg .b16 half0, half1; .reg .b32 both; mov.b32 {half0, half1}, %2;"                    \
        "mov.b32 both, {half%3, half%3};" op " %0, %1, both; }"                                    \
        : "=r"(result)                                                                             \
        : "r"(pair), "r"(two), "n"(half))

struct PackedPanel {
    uint4 codes = {};
    u32 scales[SCALE_WORDS] = {};
    u32 zero_points = 0;

    PackedPanel() = default;

    // `panel` is in shared or global memory, and `own_codes` are this lane's.
    DEVICE PackedPanel(const unsigned char *panel, uint4 own_codes, int row = lane_index() / 4)
        : codes(own_codes)
    {
        const unsigned char *own = panel + MOE_PANEL_CODE_BYTES + 4 * SCALE_WORDS * row;
        if constexpr (SCALE_WORDS == 2)
            reinterpret_cast<uint2 &>(scales) = *reinterpret_cast<const uint2 *>(own);
        else
            scales[0] = *reinterpret_cast<const u32 *>(own);
        if (ZERO_POINTS && PANEL_GROUPS == 2)
            zero_points = reinterpret_cast<const u32 *>(panel + ZERO_POINTS_AT)[row];
        else if (ZERO_POINTS)
            zero_points = reinterpret_cast<const unsigned short *>(panel + ZERO_POINTS_AT)[row];
    }

    template <int INDEX> DEVICE u32 fp4_weights(u32 word, int pair) const
    {
        u32 two = masked(rotate_right(scales[INDEX / 4], INDEX / 2 % 2 * 8),
                         0x00ff00ff << SCALE_SHIFT, SCALE_FILL);
        u32 weights;
        WITH_HALF("mul.rn.bf16x2", weights, fp4_pair(word, pair), two, INDEX % 2);
        if (DTYPE_BF16)
            return weights;
        return pack(__uint_as_float(weights << 16), __uint_as_float(weights & 0xffff0000));
    }

    // Under BASE, the last bit of the mantissa counts 1. Only the scaling rounds.
    template <int INDEX> DEVICE u32 int4_weights(u32 word, int pair) const
    {
        constexpr u32 BASE = DTYPE_BF16 ? 0x43004300 : 0x64006400;
        u32 zeros = ZERO_POINTS ? __byte_perm(zero_points, BASE, INDEX < 2 ? 0x5150 : 0x5352)
                                : BASE | 0x00080008;
        u32 centred, weights;
        WITH_HALF("sub.rn." DTYPE_PTX "x2", centred, masked(word >> 4 * pair, 0x000f000f, BASE),
                  zeros, INDEX % 2);
        WITH_HALF("mul.rn." DTYPE_PTX "x2", weights, centred, scales[INDEX / 2], INDEX % 2);
        return weights;
    }

    // The left operands of four instructions, each 16 deep, or their registers from I to END.
    template <int I = 0, int END = 16> DEVICE void unpack(u32 (&operands)[4][4]) const
    {
        constexpr int STEP = I / 4, HALF = I % 2;
        constexpr int INDEX = HALF * PANEL_GROUPS + STEP * PANEL_GROUPS / 4;
        u32 word = STEP < 2 ? (HALF ? codes.y : codes.x) : (HALF ? codes.w : codes.z);
        if constexpr (CODES == MOE_INT4)
            operands[STEP][I % 4] = int4_weights<INDEX>(word, I / 2 % 4);
        else
            operands[STEP][I % 4] = fp4_weights<INDEX>(word, I / 2 % 4);
        if constexpr (I + 1 < END)
            unpack<I + 1, END>(operands);
    }
};
