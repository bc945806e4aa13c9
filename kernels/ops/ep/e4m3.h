/* fp8 (e4m3) for GPUs that cannot convert it, as the later ones do. Both C and CUDA read this. */
#pragma once

typedef union {
    float value;
    unsigned bits;
} e4m3_float;

/* Scaling by 2^-120 lines fp32's exponents up with e4m3's, subnormals included. */

/* Rounds a bf16 value to the nearest, the even one on a tie, and saturates at 448. */
static inline unsigned e4m3_encode(float value)
{
    if (value != value)
        return 0x7f;
    e4m3_float number = {value};
    unsigned sign = number.bits >> 31 << 7;
    number.bits &= 0x7fffffff;
    number.value = (number.value < 448 ? number.value : 448) * 0x1p-120F;
    return sign | (number.bits + 0x7ffff + (number.bits >> 20 & 1)) >> 20;
}

static inline float e4m3_decode(unsigned byte)
{
    e4m3_float number;
    number.bits = (byte & 0x7f) == 0x7f ? 0x7fc00000 : (byte & 0x80) << 24 | (byte & 0x7f) << 20;
    return number.value * 0x1p120F;
}
