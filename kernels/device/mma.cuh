// The warp-level matrix instructions of sm_80 and later.
#pragma once

#include "kernels/device/numeric.cuh"

// Lane l gives the address of row l % 8 of matrix l / 8.
DEVICE void load_matrices(u32 (&matrices)[4], u32 row_address)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                 : "r"(row_address)
                 : "memory");
}

// Stores four 8 x 8 matrices transposed. place(matrix, row) is the address of a stored row.
template <typename Place> DEVICE void store_transposed(const u32 (&matrices)[4], Place place)
{
    int lane = lane_index();
#if __CUDA_ARCH__ >= 900 && !PORTABLE
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(place(lane / 8, lane % 8)), "r"(matrices[0]), "r"(matrices[1]),
                   "r"(matrices[2]), "r"(matrices[3])
                 : "memory");
#else
#pragma unroll
    for (int i = 0; i < 4; i++)
        asm volatile("{ .reg .b32 turned; movmatrix.sync.aligned.m8n8.trans.b16 turned, %1;"
                     "st.shared.b32 [%0], turned; }"
                     :
                     : "r"(place(i, lane / 4) + lane % 4 * 4), "r"(matrices[i])
                     : "memory");
#endif
}

// From sm_90 on. Lane l gives the address of row l % 8 of matrix l / 8.
DEVICE void store_matrices(const u32 (&matrices)[4], u32 row_address)
{
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(row_address), "r"(matrices[0]), "r"(matrices[1]), "r"(matrices[2]),
                   "r"(matrices[3])
                 : "memory");
}

DEVICE float load_shared_float(u32 address)
{
    float value;
    asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(address) : "memory");
    return value;
}

DEVICE uint4 load_shared(u32 address)
{
    uint4 piece;
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(piece.x), "=r"(piece.y), "=r"(piece.z), "=r"(piece.w)
                 : "r"(address)
                 : "memory");
    return piece;
}

DEVICE void store_shared(u32 address, float value)
{
    asm volatile("st.shared.f32 [%0], %1;" ::"r"(address), "f"(value) : "memory");
}

// d[0 .. 4) += a (16 x 16) * b (16 x 8).
DEVICE void mma(float *d, const u32 (&a)[4], u32 b0, u32 b1)
{
    asm("mma.sync.aligned.m16n8k16.row.col.f32." DTYPE_PTX "." DTYPE_PTX ".f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// d[0 .. 4) += a (16 x 32) * b (32 x 8) in e4m3, from sm_89 on.
DEVICE void mma_fp8(float *d, const u32 (&a)[4], u32 b0, u32 b1)
{
    asm("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
