// Fills, guards and compares the buffers of a user's kernel, whatever their dtype.
#include "kernels/device/random.cuh"
#include "kernels/runner/user/report.h"

#define FOR_EACH(i, count)                                                                         \
    for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += gridDim.x * blockDim.x)

DEVICE u64 load(const void *buffer, int bytes, u64 i)
{
    return bytes == 1   ? static_cast<const unsigned char *>(buffer)[i]
           : bytes == 2 ? static_cast<const unsigned short *>(buffer)[i]
           : bytes == 4 ? static_cast<const u32 *>(buffer)[i]
                        : static_cast<const u64 *>(buffer)[i];
}

DEVICE void store(void *buffer, int bytes, u64 i, u64 bits)
{
    if (bytes == 1)
        static_cast<unsigned char *>(buffer)[i] = bits;
    else if (bytes == 2)
        static_cast<unsigned short *>(buffer)[i] = bits;
    else if (bytes == 4)
        static_cast<u32 *>(buffer)[i] = bits;
    else
        static_cast<u64 *>(buffer)[i] = bits;
}

DEVICE void add_up(u64 *total, u64 value)
{
    for (int distance = 16; distance > 0; distance /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    if (lane_index() == 0 && value)
        atomicAdd(total, value);
}

extern "C" __global__ void fill(void *buffer, u64 count, gt_format format, gt_pattern pattern,
                                int seed)
{
    FOR_EACH(i, count)
    {
        double value = gt_pattern_value(pattern, i, random_bits(seed, i));
        store(buffer, format.bytes, i, gt_encode(format, value));
    }
}

extern "C" __global__ void poison(void *buffer, u64 count, gt_format format, const void *expected)
{
    FOR_EACH(i, count)
    {
        store(buffer, format.bytes, i, gt_poison(format, load(expected, format.bytes, i)));
    }
}

extern "C" __global__ void compare(const void *buffer, u64 count, gt_format format,
                                   const void *expected, gt_tolerance tolerance, gt_report *report)
{
    u64 close = 0;
    u64 wrong_from_end = 0;
    FOR_EACH(i, count)
    {
        u64 actual = load(buffer, format.bytes, i);
        if (gt_close(format, actual, load(expected, format.bytes, i), tolerance))
            close++;
        else if (!wrong_from_end)
            wrong_from_end = count - i;
    }
    add_up(&report->close_elements, close);
    if (wrong_from_end)
        atomicMax(&report->wrong_from_end, wrong_from_end);
}

extern "C" __global__ void add_checksum(const void *buffer, u64 count, gt_format format, int seed,
                                        gt_report *report)
{
    u64 sum = 0;
    FOR_EACH(i, count)
    {
        sum += random_bits(0, load(buffer, format.bytes, i) + random_bits(seed, i));
    }
    add_up(&report->checksum, sum);
}

extern "C" __global__ void sample(const void *buffer, u64 count, gt_format format, double *values)
{
    FOR_EACH(i, GT_SCALE_SAMPLES)
    {
        values[i] = gt_decode(format, load(buffer, format.bytes, random_bits(0, i) % count));
    }
}

// Guards hold a 16-bit `mark` over and over.
DEVICE unsigned char guard_byte(int mark, u64 i)
{
    return mark >> (i % 2 * 8);
}

extern "C" __global__ void lay_guards(unsigned char *buffer, u64 bytes, int mark)
{
    FOR_EACH(i, GT_GUARD_BYTES)
    {
        (buffer - GT_GUARD_BYTES)[i] = buffer[bytes + i] = guard_byte(mark, i);
    }
}

extern "C" __global__ void inspect_guards(const unsigned char *buffer, u64 bytes, int mark,
                                          gt_report *report)
{
    u64 before = 0;
    u64 after = 0;
    FOR_EACH(i, GT_GUARD_BYTES)
    {
        before += (buffer - GT_GUARD_BYTES)[i] == guard_byte(mark, i);
        after += buffer[bytes + i] == guard_byte(mark, i);
    }
    add_up(&report->intact_guard_bytes[0], before);
    add_up(&report->intact_guard_bytes[1], after);
}
